//! The run's backlog. The journal has its last good content, and the user's file shows that.
//!
//! The user may edit their file at any time. Agents edit a copy, unless the run is in place.

use std::sync::Arc;

use jiff::Timestamp;
use ralph_model::checkout::Destination;
use ralph_model::text::list;
use ralph_model::{
    BACKLOG_LIMIT, BacklogSpec, Diagnostic, Halt, Status, Step, Story, StoryUpdate, WorkerId,
    digest,
};

use super::Recorder;
use super::vetting::{self, Review};
use crate::backlog::{BacklogFile, Parsed, Tracker, locate_fault};
use crate::run::Context;

/// What the coordinator knows of the backlog between requests.
pub(crate) struct BacklogCache {
    spec: BacklogSpec,
    /// Whether agents can write the user's own file, so that no edit of it can be trusted.
    is_exposed: bool,
    /// Whether the stories' commits include the file.
    is_committed: bool,
    current: Option<Arc<BacklogFile>>,
    /// The digest of the version in the latest commit, which `git stash` would bring back.
    committed: Option<String>,
    /// The digest of the version on the user's branch, as last seen.
    on_branch: Option<String>,
    /// Updates that the user's file has not had, because it could not be written.
    unshown: Vec<(Story, StoryUpdate)>,
    /// The fault of the user's file that was last reported.
    fault: Option<String>,
}

impl BacklogCache {
    pub(crate) fn new(spec: BacklogSpec, is_exposed: bool, is_committed: bool) -> Self {
        Self {
            spec,
            is_exposed,
            is_committed,
            current: None,
            committed: None,
            on_branch: None,
            unshown: Vec::new(),
            fault: None,
        }
    }
}

/// Reads and updates the backlog, for one request.
pub(crate) struct BacklogStore<'a> {
    cache: &'a mut BacklogCache,
    recorder: &'a mut Recorder,
    destination: &'a mut dyn Destination,
    context: Arc<Context>,
    spec: BacklogSpec,
}

impl<'a> BacklogStore<'a> {
    pub(super) fn new(
        cache: &'a mut BacklogCache,
        recorder: &'a mut Recorder,
        destination: &'a mut dyn Destination,
    ) -> Self {
        let context = Arc::clone(recorder.context());
        let spec = cache.spec.clone();
        Self {
            cache,
            recorder,
            destination,
            context,
            spec,
        }
    }

    /// Reads the backlog as the user has left it, when a run starts or is resumed after a stop.
    pub(crate) fn take_on_trust(&mut self) -> Result<(), Halt> {
        let known = self.recorder.state().backlog().current().map(String::from);
        let bytes = match (self.is_shown()?, &known) {
            (true, _) => self.read_file(),
            (false, Some(_)) => return Ok(()),
            (false, None) => self
                .on_users_branch()?
                .ok_or_else(|| "it is gone".to_owned()),
        };
        let file = match self.parse(bytes)? {
            Parsed::Valid(file) => file,
            Parsed::Invalid(fault) => {
                let message = locate_fault(&self.spec.path, &fault);
                return Err(Diagnostic::new(message, "Correct the file.").into());
            }
        };
        if known.is_some_and(|known| known != digest(&file.bytes)) {
            self.note_users_edit(&file.bytes)?;
        }
        self.keep(file)
    }

    /// The backlog, with any edits that the user's file has had.
    pub(crate) fn read(&mut self) -> Result<Arc<BacklogFile>, Halt> {
        self.refresh()?;
        self.current()
    }

    /// Gives a story a status.
    pub(crate) fn mark(
        &mut self,
        story: &Story,
        status: Status,
        reason: Option<String>,
    ) -> Result<(), Halt> {
        self.update(
            story,
            StoryUpdate {
                reason,
                ..status_at(status, self.recorder.now())
            },
        )
    }

    /// Gives a story back the status that it had before it was taken.
    pub(crate) fn reopen(&mut self, story: &Story) -> Result<(), Halt> {
        self.update(story, self.reopening(story))
    }

    /// Marks the worker's story done, with the very bytes that its commit has.
    pub(crate) fn mark_done(&mut self, story: &Story, worker: WorkerId) -> Result<(), Halt> {
        self.update(story, self.completion(worker))
    }

    /// Marks the stories that workers have in hand: as done if they have landed, else in progress.
    pub(crate) fn hold_open_stories(&mut self) -> Result<(), Halt> {
        for (story, landed_at) in self.open_stories() {
            match landed_at {
                Some(at) => self.update(&story, status_at(Status::Done, at))?,
                None => self.mark(&story, Status::InProgress, None)?,
            }
        }
        Ok(())
    }

    /// Reopens the stories that workers have in hand, since nobody works on a stopped run's.
    pub(crate) fn release_open_stories(&mut self) -> Result<(), Halt> {
        let mut unfinished = self
            .open_stories()
            .into_iter()
            .filter(|(_, at)| at.is_none());
        unfinished.try_for_each(|(story, _)| self.reopen(&story))
    }

    /// Whether the file's format can say that a story is blocked.
    pub(crate) fn can_block(&mut self, story: &Story) -> Result<bool, Halt> {
        let file = BacklogFile::clone(&*self.current()?);
        let blocked = status_at(Status::Blocked, self.recorder.now());
        let file = self.tracker().update(file, story, blocked)?;
        Ok(file.status_of(story) == Some(Status::Blocked))
    }

    /// The content for the commit that finishes the worker's story. `None` if commits leave the
    /// file out.
    pub(crate) fn content_for_commit(
        &mut self,
        story: &Story,
        worker: WorkerId,
        parent: Option<&ralph_model::CommitId>,
    ) -> Result<Option<Vec<u8>>, Halt> {
        if !self.cache.is_committed {
            return Ok(None);
        }
        let mut file = BacklogFile::clone(&*self.read()?);
        // The user's uncommitted edit is theirs to commit.
        if self.recorder.state().backlog().has_uncommitted_edit() {
            let committed = parent
                .map(|it| self.destination.backlog_at(it))
                .transpose()?
                .flatten();
            match self.parse(committed.ok_or_else(String::new))? {
                Parsed::Valid(committed) => file = committed,
                Parsed::Invalid(_) => return Ok(None),
            }
        }
        file = self
            .tracker()
            .update(file, story, self.completion(worker))?;
        // To whoever checks that commit out, nothing is in progress.
        for (other, _) in self.open_stories() {
            if file.status_of(&other) == Some(Status::InProgress) {
                file = self
                    .tracker()
                    .update(file, &other, self.reopening(&other))?;
            }
        }
        self.cache.committed = Some(digest(&file.bytes));
        Ok(Some(file.bytes))
    }

    /// Takes over what an agent has done to its copy, which held `before`. Only additions stand,
    /// and only if the backlog has not changed meanwhile.
    pub(crate) fn merge_copy(&mut self, before: &BacklogFile, found: Vec<u8>) -> Result<(), Halt> {
        let after = match self.tracker().parse(found.clone())? {
            Parsed::Valid(after) => after,
            Parsed::Invalid(fault) => return self.reject(&fault, Some(&found)),
        };
        let history = self.recorder.state().history();
        let review = match vetting::review_agents_edit(&before.backlog, &after.backlog, history) {
            Ok(review) => review,
            Err(fault) => return self.reject(&fault, Some(&found)),
        };
        if !review.altered.is_empty() {
            let fault = format!(
                "the terms or status of {} were changed",
                list(&review.altered)
            );
            return self.reject(&fault, Some(&found));
        }
        // A claim is the usual edit, and a `git checkout` of the file no edit at all.
        let has_new_stories = after.backlog.stories.len() > before.backlog.stories.len();
        if Some(&found) == self.on_users_branch()?.as_ref() {
            return Ok(());
        }
        let is_writable = self.refresh()?;
        let is_alone = self.recorder.state().history().open_stories().count() == 1;
        if !is_alone || self.current()?.bytes != before.bytes {
            let fault = "the backlog was changed elsewhere meanwhile";
            return if has_new_stories {
                self.reject(fault, Some(&found))
            } else {
                Ok(())
            };
        }
        if !self.cache.is_committed || self.recorder.state().backlog().has_uncommitted_edit() {
            self.save_copy("earlier", &before.bytes)?;
        }
        let corrected = self.correct(after, &review)?;
        self.keep(corrected)?;
        if is_writable { self.show() } else { Ok(()) }
    }

    fn update(&mut self, story: &Story, update: StoryUpdate) -> Result<(), Halt> {
        let is_writable = self.refresh()?;
        let before = self.current()?;
        if self.recorder.state().backlog().has_uncommitted_edit()
            && self.on_users_branch()?.as_ref() == Some(&before.bytes)
        {
            self.recorder
                .record(Step::BacklogEdited { uncommitted: false })?;
        }
        let file = self
            .tracker()
            .update(BacklogFile::clone(&before), story, update.clone())?;
        if file.bytes == before.bytes {
            return Ok(());
        }
        self.keep(file)?;
        // The tracker has taken a moment, in which the user may have saved.
        if is_writable && self.read_file().is_ok_and(|now| now == before.bytes) {
            return self.show();
        }
        self.cache.unshown.push((story.clone(), update));
        self.refresh().map(drop)
    }

    /// Brings the user's file and the journal's copy into line. Returns whether they are.
    fn refresh(&mut self) -> Result<bool, Halt> {
        let current = self.current()?;
        let found = self.read_file();
        let found_digest = found.as_ref().map(digest).unwrap_or_default();
        self.watch_users_branch(&found_digest)?;
        let state = self.recorder.state().backlog();
        let is_ours = state.is_known(&found_digest) || state.current() == Some(&found_digest);
        let has_edit = state.has_uncommitted_edit();
        if !self.is_shown()? {
            // An uncommitted status would be in the way of the user's switch or merge.
            if is_ours && !has_edit && self.cache.committed.as_ref() != Some(&found_digest) {
                self.destination.reset_backlog()?;
            }
            return Ok(false);
        }
        let is_committed_version = !has_edit && self.cache.committed == Some(found_digest);
        if is_ours || is_committed_version {
            if found.as_ref() != Ok(&current.bytes) {
                self.show()?;
            }
            return Ok(true);
        }
        match self.parse(found.clone())? {
            Parsed::Valid(edited) if self.cache.is_exposed => self.vet(&current, edited)?,
            Parsed::Valid(edited) => self.adopt(&current, edited)?,
            Parsed::Invalid(fault) if self.cache.is_exposed => {
                self.reject(&fault, found.ok().as_deref())?;
                self.show()?;
            }
            Parsed::Invalid(fault) => {
                if self.cache.fault.replace(fault.clone()).is_none() {
                    let fault = locate_fault(&self.spec.path, &fault);
                    let remark =
                        format!("The run left the backlog's file alone for a time. {fault}.");
                    self.recorder.tell_reviewer(remark)?;
                }
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Notices when an edit becomes uncommitted although the file stays, as by `git reset HEAD~`.
    fn watch_users_branch(&mut self, file: &str) -> Result<(), Halt> {
        if !self.cache.is_committed || self.cache.is_exposed {
            return Ok(());
        }
        let found = self.on_users_branch()?.map(digest).unwrap_or_default();
        let has_moved = self
            .cache
            .on_branch
            .replace(found.clone())
            .is_some_and(|it| it != found);
        let is_expected = found == file || self.cache.committed.as_ref() == Some(&found);
        if has_moved && !is_expected && self.recorder.state().backlog().is_known(file) {
            self.recorder
                .record(Step::BacklogEdited { uncommitted: true })?;
        }
        Ok(())
    }

    /// Takes over an edit of the user's.
    fn adopt(&mut self, before: &BacklogFile, mut file: BacklogFile) -> Result<(), Halt> {
        self.note_users_edit(&file.bytes)?;
        self.keep(file.clone())?;
        let history = self.recorder.state().history();
        let corrections = vetting::reopened(&before.backlog, &file.backlog, history);
        let found = file.bytes.clone();
        file = self.correct(
            file,
            &Review {
                corrections,
                ..Review::default()
            },
        )?;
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
        let history = self.recorder.state().history();
        let review = match vetting::review_agents_edit(&before.backlog, &edited.backlog, history) {
            Ok(review) => review,
            Err(fault) => {
                return self
                    .reject(&fault, Some(&edited.bytes))
                    .and_then(|()| self.show());
            }
        };
        if !review.altered.is_empty() {
            self.recorder.tell_reviewer(format!(
                "The description, criteria, dependencies or status of {} changed during the run. \
                 See that this was you.",
                list(&review.altered)
            ))?;
        }
        let corrected = self.correct(edited, &review)?;
        self.keep(corrected)?;
        if review.corrections.is_empty() {
            Ok(())
        } else {
            self.show()
        }
    }

    fn correct(&mut self, mut file: BacklogFile, review: &Review) -> Result<BacklogFile, Halt> {
        for story in &review.corrections {
            if !vetting::is_in_hand(story, self.recorder.state().history()) {
                self.recorder.tell_reviewer(format!(
                    "The status of `{}` was changed during an attempt, and was put back.",
                    story.id
                ))?;
            }
            let update = status_at(story.status, self.recorder.now());
            let update = StoryUpdate {
                word: story.word.clone(),
                ..update
            };
            file = self.tracker().update(file, story, update)?;
        }
        Ok(file)
    }

    /// Reports an edit that does not stand, and keeps a copy of it.
    fn reject(&mut self, fault: &str, content: Option<&[u8]>) -> Result<(), Halt> {
        let fault = locate_fault(&self.spec.path, fault);
        let mut remark = format!("The last good copy of the backlog was put back. {fault}.");
        if let Some(content) = content {
            remark += &format!(
                " What it held is in `{}`.",
                self.save_copy("rejected", content)?
            );
        }
        self.recorder.tell_reviewer(remark)
    }

    fn save_copy(&self, kind: &str, content: &[u8]) -> Result<String, Halt> {
        let name = format!(
            "{kind}-{}-{}",
            &digest(content)[..8],
            self.tracker().file_name()
        );
        let path = self.spec.rejected_dir.join(name);
        self.context.project_files.write(&path, content)?;
        Ok(path.display().to_string())
    }

    fn note_users_edit(&mut self, content: &[u8]) -> Result<(), Halt> {
        let uncommitted = self.on_users_branch()?.as_deref() != Some(content);
        self.recorder.record(Step::BacklogEdited { uncommitted })
    }

    /// Whether the user's file is to show the run's statuses. One that goes into the commits does
    /// so only while the user's checkout has those commits.
    fn is_shown(&mut self) -> Result<bool, Halt> {
        if !self.cache.is_committed {
            return Ok(true);
        }
        let is_waiting = self.recorder.state().branch().deferred().is_some();
        Ok(!is_waiting && self.destination.is_checked_out()?)
    }

    fn show(&mut self) -> Result<(), Halt> {
        self.cache.unshown.clear();
        let current = self.current()?;
        Ok(self
            .context
            .project_files
            .write(&self.spec.path, &current.bytes)?)
    }

    /// Makes this the last good content.
    fn keep(&mut self, file: BacklogFile) -> Result<(), Halt> {
        let blob = self.context.journal.put_blob(&file.bytes)?;
        self.cache.current = Some(Arc::new(file));
        let state = self.recorder.state().backlog();
        if state.current() == Some(&blob) && state.is_known(&blob) {
            return Ok(());
        }
        self.recorder.record(Step::BacklogRead { blob })
    }

    fn current(&mut self) -> Result<Arc<BacklogFile>, Halt> {
        if let Some(current) = &self.cache.current {
            return Ok(Arc::clone(current));
        }
        let digest = self
            .recorder
            .state()
            .backlog()
            .current()
            .unwrap_or_default();
        let file = self
            .tracker()
            .parse_own(self.context.journal.blob(digest)?)?;
        Ok(Arc::clone(self.cache.current.insert(Arc::new(file))))
    }

    /// The user's file. The error says why it cannot be read.
    fn read_file(&self) -> Result<Vec<u8>, String> {
        let read = self
            .context
            .project_files
            .read(&self.spec.path, BACKLOG_LIMIT);
        read.map_err(|error| error.to_string())?
            .ok_or_else(|| "it is gone".to_owned())
    }

    fn on_users_branch(&mut self) -> Result<Option<Vec<u8>>, Halt> {
        match self.destination.tip()? {
            Some(tip) => self.destination.backlog_at(&tip),
            None => Ok(None),
        }
    }

    fn parse(&self, read: Result<Vec<u8>, String>) -> Result<Parsed, Halt> {
        read.map_or_else(
            |fault| Ok(Parsed::Invalid(fault)),
            |bytes| self.tracker().parse(bytes),
        )
    }

    fn tracker(&self) -> Tracker<'_> {
        Tracker::new(&*self.context.plugins, &self.spec)
    }

    /// The stories in hand, each with the time of its completion if it has landed.
    fn open_stories(&self) -> Vec<(Story, Option<Timestamp>)> {
        let open = self.recorder.state().history().open_stories();
        open.map(|(story, it)| (story.clone(), it.has_landed.then_some(it.worked_until)))
            .collect()
    }

    /// A story that was abandoned in progress is open again.
    fn reopening(&self, story: &Story) -> StoryUpdate {
        let now = self.recorder.now();
        match story.status {
            Status::InProgress => status_at(Status::Open, now),
            status => StoryUpdate {
                word: story.word.clone(),
                ..status_at(status, now)
            },
        }
    }

    /// It is timed by the last attempt, so that the commit and the file get the same bytes.
    fn completion(&self, worker: WorkerId) -> StoryUpdate {
        let iteration = self.recorder.state().history().open_iteration(worker);
        status_at(
            Status::Done,
            iteration.map(|it| it.worked_until).unwrap_or_default(),
        )
    }
}

fn status_at(status: Status, at: Timestamp) -> StoryUpdate {
    StoryUpdate {
        status,
        word: None,
        reason: None,
        at: format!("{at:.3}"),
    }
}
