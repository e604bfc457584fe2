//! A backlog in a file. The journal has its last good content, and the user's file *shows* that.
//!
//! The user may edit their file at any time. Agents edit a copy, unless the run is in place.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use ralph_model::checkout::Destination;
use ralph_model::text::list;
use ralph_model::{
    BACKLOG_LIMIT, Backlog, BacklogFileSpec, CommitId, Halt, Status, Step, Story, StoryUpdate,
    WorkerId, digest,
};
use serde_json::Value;

use super::{BacklogStore, blocking, vetting};
use crate::backlog::{BacklogFile, Parsed, Tracker, locate_error, unreadable_backlog};
use crate::coordinator::recorder::Recorder;
use crate::state::{BacklogState, History};

/// What the coordinator knows of the backlog between requests.
pub(crate) struct FileCache {
    spec: BacklogFileSpec,
    /// The directory that keeps copies of rejected versions.
    rejected_dir: PathBuf,
    /// Whether agents can write the user's own file, so that no edit of it can be trusted.
    is_exposed: bool,
    /// The last good content, once it has been parsed.
    current: Option<Arc<BacklogFile>>,
    /// The digest of the version in the latest commit, which `git stash` would bring back.
    committed: Option<String>,
    /// The digest of the version on the user's branch, as last seen.
    on_branch: Option<String>,
    /// Updates that the user's file has not had, because it could not be written.
    unshown: Vec<(Story, StoryUpdate)>,
    /// Whether the receipt says already that the user's file has been invalid.
    has_reported_invalid: bool,
}

impl FileCache {
    /// Makes the cache of a backlog that has not been read yet.
    pub(crate) fn new(spec: BacklogFileSpec, rejected_dir: PathBuf, is_exposed: bool) -> Self {
        Self {
            spec,
            rejected_dir,
            is_exposed,
            current: None,
            committed: None,
            on_branch: None,
            unshown: Vec::new(),
            has_reported_invalid: false,
        }
    }
}

/// Reads and updates the backlog's file, for one request.
pub(crate) struct FileStore<'a> {
    pub cache: &'a mut FileCache,
    pub recorder: &'a mut Recorder,
    pub destination: &'a mut dyn Destination,
}

impl BacklogStore for FileStore<'_> {
    fn take_on_trust(&mut self) -> Result<(), Halt> {
        let known = self.versions().current().map(String::from);
        let bytes = if self.is_shown()? {
            self.read_file()
        } else if known.is_none() {
            self.on_users_branch()?.ok_or_else(gone)
        } else {
            return Ok(());
        };
        let file = match self.parse(&bytes)? {
            Parsed::Valid(file) => file,
            Parsed::Invalid(error) => {
                return Err(unreadable_backlog(&self.cache.spec, &error).into());
            }
        };
        if known.is_some_and(|known| known != digest(&file.bytes)) {
            self.note_users_edit(&file.bytes)?;
        }
        self.keep(file)
    }

    fn read(&mut self) -> Result<Arc<Backlog>, Halt> {
        Ok(Arc::clone(&self.file()?.backlog))
    }

    fn describe(&mut self, story: &Story) -> Result<Option<Value>, Halt> {
        let file = self.current()?;
        let plugins = &self.recorder.context.plugins;
        let describe = |it: &Story| plugins.describe_story(&self.cache.spec, &file.text(), &it.id);
        file.find(story).map(describe).transpose()
    }

    fn text(&mut self) -> Result<String, Halt> {
        Ok(self.file()?.text())
    }

    fn mark_begun(&mut self, story: &Story) -> Result<(), Halt> {
        self.update(
            story,
            StoryUpdate::new(Status::InProgress, self.recorder.now()),
        )
    }

    fn block(&mut self, story: &Story, reason: &str) -> Result<(), Halt> {
        self.update(story, blocking(reason, self.recorder.now()))
    }

    fn reopen(&mut self, story: &Story) -> Result<(), Halt> {
        self.update(story, StoryUpdate::reopening(story, self.recorder.now()))
    }

    fn mark_done(&mut self, story: &Story, worker: WorkerId) -> Result<(), Halt> {
        self.update(story, self.completion(worker))
    }

    fn hold_open_stories(&mut self) -> Result<(), Halt> {
        for (story, landed_at) in self.open_stories() {
            match landed_at {
                Some(at) => self.update(&story, StoryUpdate::new(Status::Done, at))?,
                None => self.mark_begun(&story)?,
            }
        }
        Ok(())
    }

    fn release_open_stories(&mut self) -> Result<(), Halt> {
        for (story, landed_at) in self.open_stories() {
            if landed_at.is_none() {
                self.reopen(&story)?;
            }
        }
        Ok(())
    }

    fn can_block(&mut self, story: &Story) -> Result<bool, Halt> {
        let file = Arc::unwrap_or_clone(self.current()?);
        let blocked = StoryUpdate::new(Status::Blocked, self.recorder.now());
        let file = self.tracker().update(file, story, blocked)?;
        Ok(file.status_of(story) == Some(Status::Blocked))
    }

    fn content_for_commit(
        &mut self,
        story: &Story,
        worker: WorkerId,
        parent: Option<&CommitId>,
    ) -> Result<Option<Vec<u8>>, Halt> {
        if !self.is_committed() {
            return Ok(None);
        }
        let mut file = Arc::unwrap_or_clone(self.file()?);
        // The user's uncommitted edit is theirs to commit.
        if self.versions().has_uncommitted_edit {
            let committed = self.content_at(parent)?.ok_or_else(gone);
            match self.parse(&committed)? {
                Parsed::Valid(committed) => file = committed,
                Parsed::Invalid(_) => return Ok(None),
            }
        }
        let tracker = self.tracker();
        file = tracker.update(file, story, self.completion(worker))?;
        // To whoever checks that commit out, nothing is in progress.
        for (other, _) in self.open_stories() {
            if file.status_of(&other) == Some(Status::InProgress) {
                file = tracker.update(
                    file,
                    &other,
                    StoryUpdate::reopening(&other, self.recorder.now()),
                )?;
            }
        }
        self.cache.committed = Some(digest(&file.bytes));
        Ok(Some(file.bytes))
    }
}

impl FileStore<'_> {
    /// Returns the file, with any edits that the user's has had.
    pub(crate) fn file(&mut self) -> Result<Arc<BacklogFile>, Halt> {
        self.refresh()?;
        self.current()
    }

    /// Takes over what an agent has done to its copy, which held `before`. Only additions stand,
    /// and only if the backlog has not changed meanwhile.
    pub(crate) fn merge_copy(&mut self, before: &BacklogFile, found: Vec<u8>) -> Result<(), Halt> {
        let after = match self.tracker().parse(found.clone())? {
            Parsed::Valid(after) => after,
            Parsed::Invalid(error) => return self.reject(&error, Some(&found)),
        };
        if self.is_only_progress(before, &after)? {
            return Ok(());
        }
        let vetted = match vetting::vet_agents_edit(&before.backlog, &after.backlog, self.history())
        {
            Ok(vetted) => vetted,
            Err(rejection) => return self.reject(&rejection.to_string(), Some(&found)),
        };
        if !vetted.altered.is_empty() {
            let ids = list(&vetted.altered);
            let reason = format!("the terms or status of {ids} were changed");
            return self.reject(&reason, Some(&found));
        }
        // A `git checkout` of the file is no edit.
        if Some(&found) == self.on_users_branch()?.as_ref() {
            return Ok(());
        }
        let is_in_step = self.refresh()?;
        let is_alone = self.history().open_stories().count() == 1;
        if !is_alone || self.current()?.bytes != before.bytes {
            // The usual edit is only a claim to be done, whose loss needs no report.
            if after.backlog.stories.len() > before.backlog.stories.len() {
                self.reject("the backlog was changed elsewhere meanwhile", Some(&found))?;
            }
            return Ok(());
        }
        if !self.is_committed() || self.versions().has_uncommitted_edit {
            self.save_copy("earlier", &before.bytes)?;
        }
        let corrected = self.correct(after, &vetted.corrections)?;
        self.keep(corrected)?;
        if is_in_step { self.show() } else { Ok(()) }
    }

    /// Changes one story in the journal's copy and, as soon as possible, in the user's file.
    fn update(&mut self, story: &Story, update: StoryUpdate) -> Result<(), Halt> {
        let is_in_step = self.refresh()?;
        let before = self.current()?;
        if self.versions().has_uncommitted_edit
            && self.on_users_branch()?.as_ref() == Some(&before.bytes)
        {
            self.record_edit(false)?;
        }
        let file = BacklogFile::clone(&before);
        let file = self.tracker().update(file, story, update.clone())?;
        if file.bytes == before.bytes {
            return Ok(());
        }
        self.keep(file)?;
        // The tracker has taken a moment, in which the user may have saved.
        if is_in_step && self.read_file().is_ok_and(|now| now == before.bytes) {
            return self.show();
        }
        self.cache.unshown.push((story.clone(), update));
        self.refresh().map(drop)
    }

    /// Brings the user's file and the journal's copy into step. Returns whether they are.
    fn refresh(&mut self) -> Result<bool, Halt> {
        let current = self.current()?;
        let found = self.read_file();
        let found_digest = found.as_ref().map(digest).unwrap_or_default();
        self.watch_users_branch(&found_digest)?;
        let versions = self.versions();
        let is_ours = versions.is_known(&found_digest) || versions.current() == Some(&found_digest);
        let has_edit = versions.has_uncommitted_edit;
        let is_committed_version = self.cache.committed == Some(found_digest);
        if !self.is_shown()? {
            // An uncommitted status would be in the way of the user's switch or merge.
            if is_ours && !has_edit && !is_committed_version {
                self.destination.reset_backlog()?;
            }
            return Ok(false);
        }
        if is_ours || (is_committed_version && !has_edit) {
            if !found.is_ok_and(|found| found == current.bytes) {
                self.show()?;
            }
            return Ok(true);
        }
        match self.parse(&found)? {
            Parsed::Valid(edited) if self.cache.is_exposed => self.vet(&current, edited)?,
            Parsed::Valid(edited) => self.adopt(&current, edited)?,
            Parsed::Invalid(error) if self.cache.is_exposed => {
                self.reject(&error, found.ok().as_deref())?;
                self.show()?;
            }
            Parsed::Invalid(error) => {
                if !std::mem::replace(&mut self.cache.has_reported_invalid, true) {
                    let error = locate_error(&self.cache.spec.path, &error);
                    self.recorder.note_in_receipt(format!(
                        "The run left the backlog's file alone for a time. {error}."
                    ))?;
                }
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Notices when an edit becomes uncommitted although the file stays, as by `git reset HEAD~`.
    /// `file` is the digest of the user's file.
    fn watch_users_branch(&mut self, file: &str) -> Result<(), Halt> {
        if !self.is_committed() || self.cache.is_exposed {
            return Ok(());
        }
        let found = self.on_users_branch()?.map(digest).unwrap_or_default();
        let earlier = self.cache.on_branch.replace(found.clone());
        let has_moved = earlier.is_some_and(|earlier| earlier != found);
        let is_expected = found == file || self.cache.committed.as_ref() == Some(&found);
        if has_moved && !is_expected && self.versions().is_known(file) {
            self.record_edit(true)?;
        }
        Ok(())
    }

    /// Takes over an edit of the user's, and applies the updates that their file has missed.
    fn adopt(&mut self, before: &BacklogFile, mut file: BacklogFile) -> Result<(), Halt> {
        self.note_users_edit(&file.bytes)?;
        self.keep(file.clone())?;
        let reopened = vetting::reopened(&before.backlog, &file.backlog, self.history());
        let found = file.bytes.clone();
        file = self.correct(file, &reopened)?;
        for (story, update) in std::mem::take(&mut self.cache.unshown) {
            file = self.tracker().update(file, &story, update)?;
        }
        if file.bytes == found {
            return Ok(());
        }
        self.keep(file)?;
        self.show()
    }

    /// Takes over an edit that may be an agent's, after putting right what may not stand.
    fn vet(&mut self, before: &BacklogFile, edited: BacklogFile) -> Result<(), Halt> {
        if self.is_only_progress(before, &edited)? {
            return self.show();
        }
        let vetted =
            match vetting::vet_agents_edit(&before.backlog, &edited.backlog, self.history()) {
                Ok(vetted) => vetted,
                Err(rejection) => {
                    self.reject(&rejection.to_string(), Some(&edited.bytes))?;
                    return self.show();
                }
            };
        if !vetted.altered.is_empty() {
            self.recorder.note_in_receipt(format!(
                "The description, criteria, dependencies or status of {} changed during the run. \
                 See that this was you.",
                list(&vetted.altered)
            ))?;
        }
        let corrected = self.correct(edited, &vetted.corrections)?;
        self.keep(corrected)?;
        if !vetted.corrections.is_empty() {
            self.show()?;
        }
        Ok(())
    }

    /// Whether an edit does no more than finishing the story in hand would, such as ticking its
    /// steps. Such an edit is dropped, since its ticks would be false if the work were then
    /// shelved.
    fn is_only_progress(&self, before: &BacklogFile, after: &BacklogFile) -> Result<bool, Halt> {
        // With several stories in hand, this would cost two passes over the file for each.
        let [(story, _)] = &self.open_stories()[..] else {
            return Ok(false);
        };
        let status = after.status_of(story);
        if !matches!(
            status,
            Some(Status::Open | Status::InProgress | Status::Done)
        ) {
            return Ok(false);
        }
        let done = StoryUpdate::new(Status::Done, self.recorder.now());
        let finish = |file: &BacklogFile| self.tracker().update(file.clone(), story, done.clone());
        Ok(finish(before)?.bytes == finish(after)?.bytes)
    }

    /// Returns the file with the statuses of these stories put back to what they were.
    fn correct(&mut self, mut file: BacklogFile, stories: &[Story]) -> Result<BacklogFile, Halt> {
        for story in stories {
            if !vetting::is_in_hand(story, self.history()) {
                self.recorder.note_in_receipt(format!(
                    "The status of `{}` was changed during an attempt, and was put back.",
                    story.id
                ))?;
            }
            file = self.tracker().update(
                file,
                story,
                StoryUpdate::restoring(story, self.recorder.now()),
            )?;
        }
        Ok(file)
    }

    /// Reports an edit that does not stand, and keeps a copy of it.
    fn reject(&mut self, reason: &str, content: Option<&[u8]>) -> Result<(), Halt> {
        let reason = locate_error(&self.cache.spec.path, reason);
        let mut remark = format!("The last good copy of the backlog was put back. {reason}.");
        if let Some(content) = content {
            let copy = self.save_copy("rejected", content)?;
            remark += &format!(" What it held is in `{copy}`.");
        }
        self.recorder.note_in_receipt(remark)
    }

    /// Saves a version of the backlog for the user, and returns the copy's path.
    fn save_copy(&self, kind: &str, content: &[u8]) -> Result<String, Halt> {
        let file_name = self.cache.spec.file_name();
        let name = format!("{kind}-{}-{file_name}", &digest(content)[..8]);
        let path = self.cache.rejected_dir.join(name);
        self.recorder.context.project_files.write(&path, content)?;
        Ok(path.display().to_string())
    }

    /// Records that the user has given the backlog this content.
    fn note_users_edit(&mut self, content: &[u8]) -> Result<(), Halt> {
        let uncommitted = self.on_users_branch()?.as_deref() != Some(content);
        self.record_edit(uncommitted)
    }

    fn record_edit(&mut self, uncommitted: bool) -> Result<(), Halt> {
        self.recorder.record(Step::BacklogEdited { uncommitted })
    }

    /// Whether the user's file is to show the run's statuses. One that goes into the commits does
    /// so only while the user's checkout has those commits.
    fn is_shown(&mut self) -> Result<bool, Halt> {
        let is_waiting = self.recorder.state.branch.deferred().is_some();
        Ok(!self.is_committed() || (!is_waiting && self.destination.is_checked_out()?))
    }

    /// Writes the last good content to the user's file.
    fn show(&mut self) -> Result<(), Halt> {
        self.cache.unshown.clear();
        let current = self.current()?;
        let files = &self.recorder.context.project_files;
        Ok(files.write(&self.cache.spec.path, &current.bytes)?)
    }

    /// Makes this file the last good content.
    fn keep(&mut self, file: BacklogFile) -> Result<(), Halt> {
        let blob = self.recorder.context.journal.put_blob(&file.bytes)?;
        self.cache.current = Some(Arc::new(file));
        if self.versions().current() == Some(&blob) && self.versions().is_known(&blob) {
            return Ok(());
        }
        self.recorder.record(Step::BacklogRead { blob })
    }

    /// Returns the last good content, without looking at the user's file.
    fn current(&mut self) -> Result<Arc<BacklogFile>, Halt> {
        if let Some(current) = &self.cache.current {
            return Ok(Arc::clone(current));
        }
        let digest = self.versions().current().unwrap_or_default();
        let bytes = self.recorder.context.journal.blob(digest)?;
        let file = Arc::new(self.tracker().parse_own(bytes)?);
        Ok(Arc::clone(self.cache.current.insert(file)))
    }

    /// Reads the user's file.
    fn read_file(&self) -> io::Result<Vec<u8>> {
        let files = &self.recorder.context.project_files;
        let content = files.read(&self.cache.spec.path, BACKLOG_LIMIT)?;
        content.ok_or_else(gone)
    }

    /// Returns the backlog's content at the tip of the user's branch.
    fn on_users_branch(&mut self) -> Result<Option<Vec<u8>>, Halt> {
        let tip = self.destination.tip()?;
        self.content_at(tip.as_ref())
    }

    fn content_at(&mut self, commit: Option<&CommitId>) -> Result<Option<Vec<u8>>, Halt> {
        match commit {
            Some(commit) => self.destination.backlog_at(commit),
            None => Ok(None),
        }
    }

    /// Parses what has been read. A file that could not be read is invalid.
    fn parse(&self, read: &io::Result<Vec<u8>>) -> Result<Parsed, Halt> {
        match read {
            Ok(bytes) => self.tracker().parse(bytes.clone()),
            Err(error) => Ok(Parsed::Invalid(error.to_string())),
        }
    }

    fn tracker(&self) -> Tracker<'_> {
        Tracker::new(&*self.recorder.context.plugins, &self.cache.spec)
    }

    /// Whether the stories' commits include the backlog's file.
    fn is_committed(&self) -> bool {
        self.recorder.context.commits_backlog
    }

    fn versions(&self) -> &BacklogState {
        &self.recorder.state.backlog
    }

    fn history(&self) -> &History {
        &self.recorder.state.history
    }

    /// Returns the stories in hand, each with the time of its completion if it has landed.
    fn open_stories(&self) -> Vec<(Story, Option<Timestamp>)> {
        let open = self.history().open_stories();
        open.map(|(story, it)| (story.clone(), it.has_landed.then_some(it.worked_until)))
            .collect()
    }

    /// Returns the update that marks the worker's story done. It has the time of the last attempt,
    /// so that the commit and the file get the same bytes.
    fn completion(&self, worker: WorkerId) -> StoryUpdate {
        let iteration = self.history().open_iteration(worker);
        let at = iteration.map(|it| it.worked_until).unwrap_or_default();
        StoryUpdate::new(Status::Done, at)
    }
}

/// Makes the error for a backlog whose file does not exist.
fn gone() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "it is gone")
}
