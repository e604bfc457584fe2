//! A checkout as the application and the engine see it. The work is done in `checkout`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::checkout::{
    CommitRequest, Commits, FileActivity, IgnoreRule, Isolation, OpenAttempt, PatchDelivery,
    PluginFiles, Proposal, Reconciled, Shelves, Snapshots, Trials, Uncommittable, Undelivered,
};
use ralph_model::text::list;
use ralph_model::{
    ChangedFile, Commit, CommitId, Fingerprint, Halt, Part, Patch, Shelf, Since, SnapshotId,
    TreeReport, WorkParts, Workflow,
};
use ralph_process::Sandbox;

use crate::activity::TreeActivity;
use crate::checkout::rebase::{self, Rebase};
use crate::checkout::state::Checkout;
use crate::checkout::undo::{self, Restored, UndoPlan};
use crate::checkout::{
    attribution, changes, commit, exchange, history, hooks, ignore, ignored_writes, reconcile,
    repair, setup, shelf, stage,
};
use crate::content::{Content, Files};
use crate::copy::checkout_copy::CheckoutCopy;
use crate::copy::notes::NoteSync;
use crate::error::Result;
use crate::files::ConfinedFiles;
use crate::git::repository::Repository;
use crate::path::RepoPath;
use crate::readable::ReadableFiles;
use crate::store::Store;
use crate::{open, trial};

/// A checkout in which a worker's agents run: a copy of the user's or, in place, the user's own.
///
/// The engine uses it through the traits in [`ralph_model::checkout`]. [`crate::Copies`] opens one
/// that is a copy.
pub struct Workspace(pub(crate) Checkout);

impl Workspace {
    /// Opens the user's own checkout for the run whose directory is `run_dir`: at its last snapshot
    /// or, for a new run, with all that is uncommitted taken for the user's.
    ///
    /// `was_at_rest` says that no agent has been at work unseen, as one may have been after a kill.
    pub fn open_in_place(
        repository: Repository,
        run_dir: &Path,
        workflow: &Workflow,
        snapshot: Option<&SnapshotId>,
        was_at_rest: bool,
    ) -> Result<Self> {
        open::in_place(repository, run_dir, workflow, snapshot, was_at_rest).map(Self)
    }

    /// Has a new run's snapshots share the files that an earlier run has stored.
    pub fn share_snapshots(run_dir: &Path, earlier_run_dir: &Path) -> Result<()> {
        Store::share(run_dir, earlier_run_dir)
    }

    /// Returns the project's directory in this checkout.
    pub fn project(&self) -> &Path {
        &self.0.repository.project
    }

    /// Opens the project's files. In a copy they still go by the paths that the user knows.
    pub fn project_files(&self) -> std::io::Result<ConfinedFiles> {
        let view = self.0.copy.as_ref().map(CheckoutCopy::view);
        Ok(ConfinedFiles::open(self.project())?.seen_through(view))
    }

    /// Opens the project's files for plugins, which may read only some of them.
    pub fn plugin_files(&self) -> std::io::Result<Arc<dyn PluginFiles>> {
        Ok(Arc::new(ReadableFiles {
            repository: self.0.repository.clone(),
            files: ConfinedFiles::open(self.project())?,
        }))
    }

    /// Returns what the watchdog asks for signs of progress.
    pub fn activity(&self) -> Arc<dyn FileActivity> {
        Arc::new(TreeActivity {
            repository: self.0.repository.clone(),
            own_files: self.0.own_files.clone(),
        })
    }

    /// Returns what keeps a copy's notes in step with the user's. In place there is none, since
    /// agents write the user's own.
    pub fn notes(&self) -> Result<Option<NoteSync>> {
        self.0.copy.as_ref().map(CheckoutCopy::notes).transpose()
    }

    /// Whether the backlog is tracked, and was unchanged when the run began.
    pub fn commits_backlog(&self) -> bool {
        self.0.ledger.commits_backlog
    }

    /// Returns the sandbox for this checkout's processes, which protects its repository.
    pub fn sandbox(&self) -> &Sandbox {
        &self.0.repository.sandbox
    }

    /// Names the user's uncommitted files that are too large for a snapshot, if there are any.
    pub fn unsaved_files(&self) -> Option<String> {
        let mut files = self.0.ledger.user_versions();
        files.retain(|_, content| matches!(content, Content::Unsaved { .. }));
        (!files.is_empty()).then(|| list(self.0.shown_all(files.keys())))
    }

    /// Names the user's ignored files, which no snapshot has, if there are any.
    pub fn ignored_files(&self) -> Option<String> {
        let Self(checkout) = self;
        let is_unsaved = |path: &&RepoPath| {
            !checkout.holds_own_files(path) && !checkout.scan.files.contains_key(path)
        };
        let names = checkout.shown_all(checkout.ledger.ignored.iter().filter(is_unsaved));
        (!names.is_empty()).then(|| list(names))
    }

    /// Works out what [`Self::restore`] would change.
    pub fn plan_undo(&mut self, snapshot: &SnapshotId) -> Result<UndoPlan> {
        let target = self.0.load(snapshot)?;
        undo::plan(&mut self.0, target)
    }

    /// Puts the user's own checkout back to a snapshot, all but the files that git ignores. `label`
    /// names the shelf and the reference that keep what is taken away.
    pub fn restore(&mut self, label: &str, snapshot: &SnapshotId) -> Result<Restored> {
        let target = self.0.load(snapshot)?;
        undo::restore(&mut self.0, label, &target)
    }

    /// Returns the checkout, with a scan that is up to date.
    fn refreshed(&mut self) -> Result<&mut Checkout> {
        self.0.refresh()?;
        Ok(&mut self.0)
    }
}

impl Snapshots for Workspace {
    fn snapshot(&mut self) -> Result<SnapshotId, Halt> {
        Ok(self.0.save_snapshot()?)
    }

    fn fingerprint(&mut self) -> Result<Fingerprint, Halt> {
        Ok(self.refreshed()?.fingerprint()?)
    }

    fn ignored_files_changed(&mut self, time: Timestamp) -> Result<bool, Halt> {
        Ok(ignore::has_changed_ignored_file(self.refreshed()?, time))
    }

    fn changes(&mut self, since: Since) -> Result<Vec<ChangedFile>, Halt> {
        Ok(changes::changed_files(self.refreshed()?, since)?)
    }

    fn patches(&mut self, since: Since) -> Result<Vec<Patch>, Halt> {
        Ok(changes::patches(self.refreshed()?, since)?)
    }

    fn begin_cycle(&mut self) -> Result<(), Halt> {
        let checkout = self.refreshed()?;
        checkout.ledger.cycle_start = Some(stage::run_tree(checkout)?);
        checkout.ledger.uncommittable_at_cycle_start = checkout.uncommittable_files()?;
        Ok(())
    }

    fn reconcile(&mut self, label: &str, attempt: &OpenAttempt) -> Result<Reconciled, Halt> {
        Ok(reconcile::reconcile(&mut self.0, label, attempt)?)
    }

    fn mark_check_output(&mut self, before: &SnapshotId) -> Result<(), Halt> {
        let Self(checkout) = self;
        checkout.disable_hooks_of_new_repositories()?;
        checkout.rescan()?;
        ignored_writes::after_checks(checkout);
        let before = checkout.load(before)?;
        if before.head != checkout.scan.head && !checkout.is_copy() {
            // Checks make no commits, so a person has been at work.
            attribution::attribute_changes_to_user(checkout, &before)?;
        } else {
            attribution::note_build_artifacts(checkout, &before);
        }
        Ok(())
    }

    fn ignore(&mut self, rule: &IgnoreRule<'_>) -> Result<Option<String>, Halt> {
        Ok(ignore::add_rule(&mut self.0, rule)?)
    }

    fn report(&mut self) -> Result<TreeReport, Halt> {
        Ok(changes::report(self.refreshed()?)?)
    }
}

impl Commits for Workspace {
    fn head(&self) -> Option<CommitId> {
        self.0.scan.head.clone()
    }

    fn base_commit(&self) -> Option<CommitId> {
        self.0.ledger.base.clone()
    }

    fn accepted_commit(&self) -> Option<CommitId> {
        self.0.ledger.accepted.clone()
    }

    fn obstacle(&mut self) -> Result<Option<String>, Halt> {
        if let Some(operation) = self.0.repository.operation_in_progress() {
            let obstacle = format!("A {operation} is in progress. Finish or abort it.");
            return Ok(Some(obstacle));
        }
        if !self.refreshed()?.is_copy() {
            return Ok(None);
        }
        Ok(repair::undeliverable(&self.0)?)
    }

    fn pending_commits(&mut self) -> Result<Vec<Commit>, Halt> {
        Ok(history::pending_commits(&self.0)?)
    }

    fn pending_patches(&mut self) -> Result<Vec<Patch>, Halt> {
        Ok(changes::pending_patches(&self.0)?)
    }

    fn propose_commit(&mut self, request: &CommitRequest<'_>) -> Result<Proposal, Halt> {
        Ok(commit::propose(&mut self.0, request)?)
    }

    fn replay_through_hooks(&mut self, time_limit: Duration) -> Result<Option<String>, Halt> {
        Ok(hooks::replay(&mut self.0, time_limit)?)
    }

    fn keep_work(&mut self, label: &str) -> Result<Option<(String, CommitId)>, Halt> {
        Ok(rebase::keep_work(&mut self.0, label)?)
    }

    fn adopt(&mut self, commit: &CommitId) -> Result<(), Halt> {
        Ok(rebase::adopt(&mut self.0, commit)?)
    }

    fn amend_backlog(&mut self, content: Option<&[u8]>) -> Result<(), Halt> {
        Ok(commit::amend_backlog(&mut self.0, content)?)
    }

    fn accept_commits(&mut self) -> Result<Vec<Commit>, Halt> {
        Ok(commit::accept(&mut self.0)?)
    }

    fn withdraw_commits(&mut self, label: &str) -> Result<Option<String>, Halt> {
        let accepted = self.accepted_commit();
        Ok(history::move_back(
            self.refreshed()?,
            Some(label),
            &accepted,
        )?)
    }

    fn try_rebase(&mut self, tip: &CommitId) -> Result<bool, Halt> {
        Ok(Rebase::new(&mut self.0, tip)?.pick()?)
    }

    fn rebase_with_markers(&mut self, label: &str, tip: &CommitId) -> Result<CommitId, Halt> {
        Ok(Rebase::new(&mut self.0, tip)?.merge(label)?)
    }

    fn unresolved_conflicts(&mut self) -> Result<Vec<String>, Halt> {
        Ok(rebase::unresolved(&mut self.0)?)
    }

    fn advance(&mut self, tip: &CommitId, landed: &[CommitId]) -> Result<(), Halt> {
        let Self(checkout) = self;
        if checkout.is_copy() {
            // The checks may have changed tracked files, which would conflict.
            let changed = checkout.run_changes()?.whole.into_iter().collect();
            shelf::shelve_paths(checkout, "by-checks", changed, &Files::new())?;
            Rebase::new(checkout, tip)?.pick()?;
        } else {
            // No agent has worked here, so all that is uncommitted is the user's.
            checkout.rescan()?;
            checkout.ledger.accepted.clone_from(&checkout.scan.head);
            let paths = checkout
                .scan
                .dirty
                .keys()
                .chain(checkout.ledger.user_edits.keys());
            let paths = paths
                .filter(|it| !checkout.is_build_artifact(it))
                .cloned()
                .collect();
            attribution::attribute_to_user(checkout, paths, &Files::new())?;
        }
        let touched = checkout.git().touched(landed)?;
        checkout.ledger.committed.extend(touched);
        Ok(())
    }
}

impl Shelves for Workspace {
    fn shelve(&mut self, label: &str, paths: &[String]) -> Result<Option<Shelf>, Halt> {
        Ok(shelf::shelve_named(&mut self.0, label, paths)?)
    }

    fn shelve_since(&mut self, label: &str, snapshot: &SnapshotId) -> Result<Option<Shelf>, Halt> {
        let Self(checkout) = self;
        // A rebase has left the branch, and only going back brings the run onto it again.
        if checkout.repository.operation_in_progress() == Some("rebase") {
            checkout.git().try_run("rebase --abort", &[])?;
        }
        history::quit_operation(checkout)?;
        let shelf = shelf::shelve_since(checkout, label, &checkout.load(snapshot)?)?;
        checkout.ledger.conflicts.clear();
        if checkout.is_copy() {
            repair::restore_user_files(checkout)?;
        }
        Ok(shelf)
    }

    fn shelve_uncommittable(&mut self, label: &str) -> Result<Option<Uncommittable>, Halt> {
        // In place they stay where they are, for the user to commit.
        if self.is_in_place() {
            return Ok(None);
        }
        Ok(shelf::shelve_uncommittable(&mut self.0, label)?)
    }

    fn unshelve(&mut self, shelf: &str) -> Result<bool, Halt> {
        let Self(checkout) = self;
        let exists = checkout
            .shelves
            .restore(shelf, &checkout.store, &checkout.files)?;
        if exists {
            checkout.rescan()?;
        }
        Ok(exists)
    }
}

impl Trials for Workspace {
    fn parts(&mut self, since: Since) -> Result<WorkParts, Halt> {
        Ok(trial::parts(self.refreshed()?, since)?)
    }

    fn ignored_version(&self) -> u32 {
        self.0.ledger.writes.version
    }

    fn undone_build_output(&self) -> Vec<String> {
        self.0.shown_all(&self.0.ledger.writes.undone)
    }

    fn begin_trial(&mut self, since: Since, without: &[Part]) -> Result<(), Halt> {
        Ok(trial::begin(&mut self.0, since, without)?)
    }

    fn end_trial(&mut self) -> Result<(), Halt> {
        Ok(trial::end(&mut self.0)?)
    }
}

impl Isolation for Workspace {
    fn is_in_place(&self) -> bool {
        !self.0.is_copy()
    }

    fn has_copy_of(&self, path: &Path) -> bool {
        self.0.is_copy() && self.0.repository.locate(path).is_some()
    }

    fn is_behind_user(&mut self) -> Result<bool, Halt> {
        Ok(self.is_in_place() || exchange::is_behind(&mut self.0)?)
    }

    fn follow_user(&mut self, since: &SnapshotId) -> Result<Option<String>, Halt> {
        let Self(checkout) = self;
        if checkout.is_copy() {
            exchange::follow(checkout)?;
            return Ok(None);
        }
        checkout.rescan()?;
        let before = checkout.load(since)?;
        Ok(attribution::attribute_changes_to_user(checkout, &before)?)
    }

    fn roll_back(&mut self, snapshot: &SnapshotId) -> Result<(), Halt> {
        let target = self.0.load(snapshot)?;
        Ok(repair::roll_back(&mut self.0, target)?)
    }

    fn lacks_dependencies(&mut self) -> Result<bool, Halt> {
        Ok(self.0.is_copy() && setup::is_uninstalled(&self.0)?)
    }

    fn install_dependencies(&mut self) -> Result<bool, Halt> {
        Ok(self.0.is_copy() && setup::install_locked(&mut self.0)?)
    }

    fn deliver_changes(&mut self) -> Result<PatchDelivery, Halt> {
        Ok(exchange::deliver(&mut self.0)?)
    }

    fn changes_taken_back(&mut self) -> Result<Vec<String>, Halt> {
        let files = exchange::reverted_by_user(&mut self.0)?;
        Ok(self.0.shown_all(files.keys()))
    }

    fn keep_undelivered(&mut self, label: &str) -> Result<Undelivered, Halt> {
        if self.is_in_place() {
            return Ok(Undelivered::default());
        }
        Ok(exchange::keep_undelivered(&mut self.0, label)?)
    }
}
