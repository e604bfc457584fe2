//! The state of a checkout: its latest scan and its ledger, and what follows from the two.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use ralph_model::{CommitId, Fingerprint, Shelf, SnapshotId, digest};
use ralph_process::Scratch;
use ralph_util::atomic::DRAFT_EXTENSION;
use ralph_util::lock;

use super::ledger::{Ledger, UserEdit};
use super::snapshot::Snapshot;
use crate::content::{Content, Files};
use crate::conventions::has_extension;
use crate::copy::checkout_copy::CheckoutCopy;
use crate::error::{Error, RepositoryError, Result};
use crate::files::ConfinedFiles;
use crate::git::command::Git;
use crate::git::objects::TreeId;
use crate::git::repository::Repository;
use crate::git::sign::Signer;
use crate::git::status::{Dirty, Status};
use crate::path::RepoPath;
use crate::shelves::ShelfDir;
use crate::store::Store;

/// A scan is reused for this many times as long as it took. One step of the engine makes several
/// queries in a row, and where a scan is slow, so are they.
const FRESH_FACTOR: u32 = 10;
const FRESH_AT_LEAST: Duration = Duration::from_millis(250);
/// A person's edit during a wait has to be in the next snapshot.
const FRESH_AT_MOST: Duration = Duration::from_secs(1);

/// A checkout in which a worker's agents run: a copy of the user's or, in place, the user's own.
pub(crate) struct Checkout {
    pub repository: Repository,
    /// The run's id.
    pub run: String,
    /// Where the project lies in the work tree.
    pub prefix: RepoPath,
    /// Ralph's artifacts, notes and logs, which are nobody's change.
    pub own_files: BTreeSet<RepoPath>,
    /// The backlog's file, if the run has one in the work tree.
    pub backlog: Option<RepoPath>,
    /// The folder of the run's work source, if it has one in the work tree.
    pub source_folder: Option<RepoPath>,
    /// Ralph's configuration, and hooks that lie in the work tree.
    pub protected: BTreeSet<RepoPath>,
    /// The files of the work tree.
    pub files: ConfinedFiles,
    /// The files of the git directory.
    pub git_files: ConfinedFiles,
    /// A directory for private indexes. Of all processes only git can write it.
    pub scratch: Scratch,
    pub scratch_files: ConfinedFiles,
    pub store: Store,
    pub shelves: ShelfDir,
    /// The directory for what a trial takes out of the checkout.
    pub trial_dir: PathBuf,
    /// The shell lines of the workflow's checks.
    pub check_commands: Vec<String>,
    /// `None` if the user does not sign commits.
    pub signer: Option<Signer>,
    pub ledger: Ledger,
    pub scan: Scan,
    /// The copy's slot and source, or `None` in place.
    pub copy: Option<CheckoutCopy>,
    pub shared: Shared,
    /// The files of the latest snapshot.
    pub saved: Option<Files>,
    /// How HEAD differs from the anchor. It has to be cleared when the anchor changes.
    pub head_diff: Option<HeadDiff>,
}

/// What the work tree held when it was last looked at.
#[derive(Debug, Default)]
pub(crate) struct Scan {
    pub head: Option<CommitId>,
    pub branch: Option<String>,
    /// The paths whose index entry or content differs from HEAD, less Ralph's own files.
    pub dirty: BTreeMap<RepoPath, Dirty>,
    /// The content of every path that is dirty or differs from the ledger's anchor. All others are
    /// as in that commit.
    pub files: Files,
    /// What git ignores. A directory is listed, and not walked.
    pub ignored: BTreeSet<RepoPath>,
    /// Whether the index differs from HEAD, even in one of Ralph's own files.
    pub has_staged: bool,
    /// The tree that was last built from the run's changes, with those changes.
    pub run_tree: RefCell<Option<(RunChanges, TreeId)>>,
    fresh_until: Option<Instant>,
}

/// The paths in which one HEAD differs from the anchor.
pub(crate) struct HeadDiff {
    head: Option<CommitId>,
    /// Each path, with its content if it is a submodule.
    paths: BTreeMap<RepoPath, Option<Content>>,
}

/// The run's uncommitted changes.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct RunChanges {
    /// Paths that only the run has changed.
    pub whole: Vec<RepoPath>,
    /// Paths that the user has changed too, with what they would hold without the user's part.
    pub merged: Files,
    /// Paths whose change cannot be told from the user's, or that lie in another repository.
    pub uncommittable: Vec<RepoPath>,
}

/// A handle on the part of a checkout's state that other threads read, even after it is dropped.
#[derive(Clone, Default)]
pub(crate) struct Shared(Arc<Mutex<SharedState>>);

/// What [`Shared`] holds.
#[derive(Default)]
pub(crate) struct SharedState {
    /// The ledger, as of the latest snapshot.
    pub ledger: Ledger,
    /// The copy of a numbered worker that has ended, if a snapshot has all its work.
    pub released_copy: Option<CheckoutCopy>,
}

impl Shared {
    pub(crate) fn lock(&self) -> MutexGuard<'_, SharedState> {
        lock(&self.0)
    }
}

/// Parts of the checkout, and kinds of path.
impl Checkout {
    pub(crate) fn git(&self) -> &Git {
        &self.repository.git
    }

    pub(crate) fn is_copy(&self) -> bool {
        self.copy.is_some()
    }

    /// Returns the copy's slot and source. In place, that is an error.
    pub(crate) fn copy(&self) -> Result<&CheckoutCopy> {
        self.copy.as_ref().ok_or(Error::InPlace)
    }

    pub(crate) fn full_path(&self, path: &Path) -> PathBuf {
        self.repository.root.join(path)
    }

    pub(crate) fn holds_own_files(&self, directory: &RepoPath) -> bool {
        self.own_files.iter().any(|own| own.starts_with(directory))
    }

    /// Whether a path is one of Ralph's own files, or a draft that a crash has left.
    pub(crate) fn is_own_file(&self, path: &RepoPath) -> bool {
        has_extension(path, DRAFT_EXTENSION) || path.is_under_any(&self.own_files)
    }

    pub(crate) fn is_protected(&self, path: &RepoPath) -> bool {
        path.is_under_any(&self.protected)
    }

    /// Whether a path is the backlog's file, or lies in its folder.
    pub(crate) fn is_backlog(&self, path: &RepoPath) -> bool {
        self.backlog.as_ref() == Some(path) || self.is_in_source_folder(path)
    }

    pub(crate) fn is_in_source_folder(&self, path: &RepoPath) -> bool {
        self.source_folder.iter().any(|it| path.starts_with(it))
    }

    pub(crate) fn is_dirty(&self, path: &RepoPath) -> bool {
        self.scan.dirty.contains_key(path)
    }

    pub(crate) fn has_user_edit(&self, path: &RepoPath) -> bool {
        self.ledger.user_edits.contains_key(path)
    }

    /// Whether a file is still as a check has left it.
    pub(crate) fn is_build_artifact(&self, path: &RepoPath) -> bool {
        let left = self.ledger.build_artifacts.get(path);
        let (Some(left), Some(now)) = (left, self.scan.files.get(path)) else {
            return false;
        };
        // An agent that runs the tests rewrites their binary files too.
        left == now || (self.store.is_binary(left) && self.store.is_binary(now))
    }

    /// Returns a path as it is shown to a person or an agent: from the project's directory.
    pub(crate) fn shown(&self, path: &RepoPath) -> String {
        path.seen_from(&self.prefix)
    }

    pub(crate) fn shown_all<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a RepoPath>,
    ) -> Vec<String> {
        paths.into_iter().map(|path| self.shown(path)).collect()
    }

    /// Saves what is at a path in the store, and describes it.
    pub(crate) fn capture(&mut self, path: &RepoPath) -> Result<Content> {
        self.store.capture(&self.files, path)
    }

    /// Puts `content` at a path. Returns false if the store does not have it.
    pub(crate) fn restore(&self, path: &RepoPath, content: &Content) -> Result<bool> {
        self.store.restore(&self.files, path, content)
    }

    /// Copies these contents onto a shelf. The work tree stays as it is.
    pub(crate) fn save_shelf(&self, name: &str, contents: &Files) -> Result<Option<Shelf>> {
        self.shelves.save(name, contents, &self.store, &self.files)
    }

    /// Disables the hooks of any repository that has appeared in the work tree. It has to be called
    /// after anything has run that an agent could have written, and before git runs again.
    pub(crate) fn disable_hooks_of_new_repositories(&self) -> Result<()> {
        self.repository.disable_hooks_except(&self.ledger.git_dirs)
    }
}

/// Scanning.
impl Checkout {
    /// Scans the work tree, unless that has just been done. Whatever runs an agent, a check or a
    /// hook, or changes files, has to [`Self::rescan`]. So this can miss only a person's last edit.
    pub(crate) fn refresh(&mut self) -> Result<()> {
        if self.scan.fresh_until.is_some_and(|it| Instant::now() < it) {
            return self.capture_backlog();
        }
        self.rescan()
    }

    /// Finds out what the work tree holds, at the cost of a `git status` for each repository in it.
    pub(crate) fn rescan(&mut self) -> Result<()> {
        self.scan.fresh_until = None;
        let started = Instant::now();
        let status = Status::read(self.git(), &RepoPath::default());
        let mut status = status.map_err(|error| self.explain_git_failure(error))?;
        let has_staged = status.dirty.values().any(|dirty| dirty.staged.is_some());
        let mut files = self.scan_nested_repositories(&mut status)?;
        status.dirty.retain(|path, _| !self.is_own_file(path));
        status.ignored.retain(|path| !self.is_own_file(path));

        let head_diff = match self.head_diff.take() {
            Some(known) if known.head == status.head => known,
            _ => self.compare_with_anchor(&status.head)?,
        };
        let committed = head_diff.paths.keys().filter(|it| !self.is_own_file(it));
        for path in BTreeSet::from_iter(status.dirty.keys().chain(committed)) {
            let content = match head_diff.paths.get(path) {
                _ if files.contains_key(path) => continue,
                Some(Some(submodule)) if !status.dirty.contains_key(path) => submodule.clone(),
                _ => self.capture(path)?,
            };
            files.insert(path.clone(), content);
        }
        self.head_diff = Some(head_diff);
        let fresh_for = (started.elapsed() * FRESH_FACTOR).clamp(FRESH_AT_LEAST, FRESH_AT_MOST);
        self.scan = Scan {
            head: status.head,
            branch: status.branch,
            dirty: status.dirty,
            files,
            ignored: status.ignored,
            has_staged,
            run_tree: RefCell::default(),
            fresh_until: Some(Instant::now() + fresh_for),
        };
        self.attribute_source_folder_to_user();
        self.capture_backlog()
    }

    /// Records each change in a work source's folder as an edit of the user's, whoever has made it.
    /// Like the backlog's file, it is then not committed, staged or shelved.
    fn attribute_source_folder_to_user(&mut self) {
        let Some(folder) = &self.source_folder else {
            return;
        };
        let Scan { dirty, files, .. } = &self.scan;
        let edits = &mut self.ledger.user_edits;
        edits.retain(|path, _| !path.starts_with(folder) || dirty.contains_key(path));
        for (path, found) in dirty.iter().filter(|(path, _)| path.starts_with(folder)) {
            let mut edit = UserEdit::over_head(files[path].clone());
            edit.staged.clone_from(&found.staged);
            edits.insert(path.clone(), edit);
        }
    }

    /// Adds to `status` the dirty paths of the repositories inside this one. Returns those
    /// repositories, each with its HEAD.
    fn scan_nested_repositories(&self, status: &mut Status) -> Result<Files> {
        let mut repositories = Files::new();
        let mut pending = Vec::from_iter(status.repositories());
        while let Some(path) = pending.pop() {
            // With its `.git` gone, git would answer for the repository around it.
            if !self.files.has(&path.join(".git")) {
                continue;
            }
            let inner = Status::read(&self.repository.git_in(&self.full_path(&path)), &path)?;
            pending.extend(inner.repositories());
            repositories.insert(path, Content::Repository { head: inner.head });
            for (path, mut dirty) in inner.dirty {
                dirty.is_nested = true;
                status.dirty.insert(path, dirty);
            }
        }
        Ok(repositories)
    }

    fn compare_with_anchor(&self, head: &Option<CommitId>) -> Result<HeadDiff> {
        let anchor = self.ledger.anchor.clone().or(self.ledger.base.clone());
        let differences = self.git().differences(&anchor, head);
        let mut paths = BTreeMap::new();
        for difference in differences.map_err(|error| self.explain_git_failure(error))? {
            let is_submodule = difference.new.is_submodule();
            let head = Some(CommitId::new(difference.new.id));
            paths.insert(
                difference.path,
                is_submodule.then_some(Content::Repository { head }),
            );
        }
        let head = head.clone();
        Ok(HeadDiff { head, paths })
    }

    /// Returns a better error than git's, if the cause is that the run's first commit is gone.
    fn explain_git_failure(&self, error: Error) -> Error {
        self.require_base().err().unwrap_or(error)
    }

    /// Fails if the commit on which the run began is gone. Nothing can be compared without it, but
    /// the user's uncommitted files are still saved to a shelf.
    fn require_base(&self) -> Result<()> {
        let Some(commit) = self.ledger.base.clone() else {
            return Ok(());
        };
        if self.git().has_object(commit.as_str())? {
            return Ok(());
        }
        let mut hint = "Fetch it from a remote or a backup.".to_owned();
        if let Some(shelf) = self.save_shelf("all-yours", &self.ledger.user_versions())? {
            let directory = shelf.directory.display();
            hint += &format!(" What you had not committed is in `{directory}`.");
        }
        Err(RepositoryError::LostBase { commit, hint }.into())
    }

    /// Saves the backlog, even if git ignores it, and records it as an edit of the user's. It
    /// changes all the time and is never the run's work, so it is not committed, staged or shelved.
    fn capture_backlog(&mut self) -> Result<()> {
        if let Some(path) = self.backlog.clone() {
            let now = self.capture(&path)?;
            self.scan.files.insert(path.clone(), now.clone());
            let edit = self.ledger.user_edits.entry(path);
            let edit = edit.or_insert(UserEdit::over_head(Content::Absent));
            edit.without = None;
            edit.with = now;
        }
        Ok(())
    }

    /// Compares the files with the accepted commit from here on. Otherwise each scan would cover
    /// all that the run has ever committed.
    pub(crate) fn set_anchor(&mut self) -> Result<()> {
        self.ledger.anchor.clone_from(&self.ledger.accepted);
        self.ledger.fingerprint_alias = None;
        self.head_diff = None;
        self.rescan()
    }
}

/// Whose each change is, as of the latest scan.
impl Checkout {
    /// Sorts the run's uncommitted changes by how they can be committed.
    pub(crate) fn run_changes(&self) -> Result<RunChanges> {
        let mut changes = RunChanges::default();
        for (path, dirty) in &self.scan.dirty {
            let now = &self.scan.files[path];
            match self.ledger.user_edits.get(path) {
                _ if self.is_build_artifact(path) => {}
                Some(edit) if edit.is_all_of(now) => {}
                _ if dirty.is_nested => changes.uncommittable.push(path.clone()),
                None => changes.whole.push(path.clone()),
                Some(edit) => match self.without_edit(path, edit, now)? {
                    Some(content) => _ = changes.merged.insert(path.clone(), content),
                    None => changes.uncommittable.push(path.clone()),
                },
            }
        }
        Ok(changes)
    }

    /// Returns the run's changes that no commit can hold.
    pub(crate) fn uncommittable_files(&self) -> Result<Files> {
        Ok(self.contents(self.run_changes()?.uncommittable))
    }

    /// Returns the scanned content of these dirty paths.
    pub(crate) fn contents(&self, paths: impl IntoIterator<Item = RepoPath>) -> Files {
        let with_content = |path| (RepoPath::clone(&path), self.scan.files[&path].clone());
        paths.into_iter().map(with_content).collect()
    }

    /// Takes a user's edit out of `content`. Returns `None` if the two cannot be told apart.
    pub(crate) fn without_edit(
        &self,
        path: &RepoPath,
        edit: &UserEdit,
        content: &Content,
    ) -> Result<Option<Content>> {
        self.store
            .merge(&edit.with, &self.start_of(path, edit)?, content)
    }

    /// Applies a user's edit to `content`. Returns `None` on a conflict.
    pub(crate) fn with_edit(
        &self,
        path: &RepoPath,
        edit: &UserEdit,
        content: &Content,
    ) -> Result<Option<Content>> {
        self.store
            .merge(&self.start_of(path, edit)?, content, &edit.with)
    }

    /// Whether a user's edit is part of `content`.
    pub(crate) fn holds_edit(
        &self,
        path: &RepoPath,
        edit: &UserEdit,
        content: &Content,
    ) -> Result<bool> {
        Ok(*content == edit.with || self.with_edit(path, edit, content)?.as_ref() == Some(content))
    }

    /// Returns the content from which a user's edit started.
    pub(crate) fn start_of(&self, path: &RepoPath, edit: &UserEdit) -> Result<Content> {
        match &edit.without {
            Some(content) => Ok(content.clone()),
            None => self.head_content(path),
        }
    }

    /// Returns a dirty path as a checkout of HEAD would write it.
    pub(crate) fn head_content(&self, path: &RepoPath) -> Result<Content> {
        let dirty = self.scan.dirty.get(path).cloned().unwrap_or_default();
        let Some(entry) = &dirty.in_head else {
            return Ok(Content::Absent);
        };
        let is_repository = |directory: &&Path| self.full_path(directory).join(".git").exists();
        if dirty.is_nested
            && let Some(top) = path.parents().find(is_repository)
        {
            let git = self.repository.git_in(&self.full_path(top));
            let inner = RepoPath::inside(top, path).unwrap_or_default();
            return self.store.put_entry(&git, &inner, entry);
        }
        self.store.put_entry(self.git(), path, entry)
    }

    /// Lists the paths, other than the backlog, whose content differs from that in `before`.
    pub(crate) fn changed_since(&self, before: &Files) -> BTreeSet<RepoPath> {
        let now = &self.scan.files;
        let differs =
            |path: &&RepoPath| before.get(path) != now.get(path) && !self.is_backlog(path);
        before
            .keys()
            .chain(now.keys())
            .filter(differs)
            .cloned()
            .collect()
    }

    /// Lists the paths in which HEAD differs from a snapshot's.
    pub(crate) fn committed_since(&self, before: &Snapshot) -> Result<BTreeSet<RepoPath>> {
        self.git().differing_paths(&before.head, &self.scan.head)
    }

    /// Describes a change of branch since a snapshot, to follow "It was" or "The agent".
    pub(crate) fn branch_change(&self, before: &Snapshot) -> Option<String> {
        let old = before.branch.as_deref().unwrap_or("HEAD");
        let new = self.scan.branch.as_deref().unwrap_or("HEAD");
        (old != new).then(|| format!("switched from `{old}` to `{new}`, and the run went on there"))
    }
}

/// Snapshots and fingerprints.
impl Checkout {
    pub(crate) fn load(&self, id: &SnapshotId) -> Result<Snapshot> {
        Snapshot::load(&self.store, id)
    }

    /// Describes the checkout as of the latest scan.
    pub(crate) fn snapshot(&mut self) -> Result<Snapshot> {
        let is_runs = |path: &&RepoPath| match self.ledger.user_edits.get(path) {
            Some(edit) => !edit.is_all_of(&self.scan.files[path]),
            None => !self.is_build_artifact(path),
        };
        let run_paths = self.scan.dirty.keys().filter(is_runs).cloned().collect();
        let index = match self.copy {
            Some(_) => Content::Absent,
            // The `./` keeps it apart, in the store's cache, from a project's file named `index`.
            None => self
                .store
                .capture(&self.git_files, &RepoPath::of("./index"))?,
        };
        Ok(Snapshot {
            head: self.scan.head.clone(),
            branch: self.scan.branch.clone(),
            index,
            files: self.scan.files.clone(),
            run_paths,
            ledger: self.ledger.clone(),
        })
    }

    /// Takes a snapshot, and stores it.
    pub(crate) fn save_snapshot(&mut self) -> Result<SnapshotId> {
        self.refresh()?;
        let snapshot = self.snapshot()?;
        let id = self.store.put_json(&snapshot)?;
        self.saved = Some(snapshot.files);
        self.shared.lock().ledger = snapshot.ledger;
        Ok(SnapshotId::new(id))
    }

    /// Returns a digest of the scanned files. Committing them does not change it, and nor does
    /// moving the anchor.
    pub(crate) fn fingerprint(&self) -> Result<Fingerprint> {
        let mut files = Vec::from_iter(&self.scan.files);
        files.retain(|(path, _)| !self.is_build_artifact(path) && !self.is_backlog(path));
        let anchor = self.ledger.anchor.as_ref().map_or("", CommitId::as_str);
        let bytes = [anchor.as_bytes(), &serde_json::to_vec(&files)?].concat();
        let found = Fingerprint::new(digest(bytes));
        match &self.ledger.fingerprint_alias {
            Some(alias) if alias.found == found => Ok(alias.earlier.clone()),
            _ => Ok(found),
        }
    }

    /// Whether the latest snapshot has all the work that a copy holds.
    fn is_all_saved(&mut self, copy: &CheckoutCopy) -> bool {
        if self.trial_dir.exists() || self.refresh().is_err() {
            return false;
        }
        let has_no_other_changes = match &self.saved {
            Some(saved) => self.changed_since(saved).is_empty(),
            // A resumed copy may hold work from before a kill.
            None => !copy.is_resumed,
        };
        self.scan.head == self.ledger.accepted && has_no_other_changes
    }
}

impl Drop for Checkout {
    /// Frees a copy's slot for others, if the latest snapshot has all of its work.
    fn drop(&mut self) {
        let Some(copy) = self.copy.take() else {
            return;
        };
        let is_freed = self.is_all_saved(&copy) && copy.slot.set_free().is_ok();
        tracing::debug!(slot = %copy.slot.directory().display(), is_freed, "leaving a copy");
        if is_freed && copy.worker.number().is_some() {
            self.shared.lock().released_copy = Some(copy);
        }
    }
}
