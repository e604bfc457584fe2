//! A workspace as the engine sees it.

use std::time::Duration;

use jiff::Timestamp;
use ralph_model::checkout::{
    CommitRequest, Commits, IgnoreRule, Isolation, OpenAttempt, PatchDelivery, Proposal,
    Reconciled, Shelves, Snapshots, Trials, Uncommittable, Undelivered,
};
use ralph_model::{
    ChangedFile, Commit, CommitId, Fingerprint, Halt, Part, Patch, Shelf, Since, SnapshotId,
    TreeReport, WorkParts,
};

use crate::copy::rebase::{self, Rebase};
use crate::copy::{exchange, repair, setup};
use crate::scan::Files;
use crate::{Workspace, hooks, ignored_writes, trial};

impl Snapshots for Workspace {
    fn snapshot(&mut self) -> Result<SnapshotId, Halt> {
        Ok(self.save_state()?)
    }

    fn fingerprint(&mut self) -> Result<Fingerprint, Halt> {
        self.refresh()?;
        Ok(Fingerprint::new(self.digest_of_files()?))
    }

    fn ignored_files_changed(&mut self, time: Timestamp) -> Result<bool, Halt> {
        self.refresh()?;
        Ok(self.has_newer_ignored_file(time))
    }

    fn changes(&mut self, since: Since) -> Result<Vec<ChangedFile>, Halt> {
        self.refresh()?;
        Ok(self.list_changes(since)?)
    }

    fn patches(&mut self, since: Since) -> Result<Vec<Patch>, Halt> {
        self.refresh()?;
        Ok(self.list_patches(since)?)
    }

    fn begin_cycle(&mut self) -> Result<(), Halt> {
        self.refresh()?;
        self.ledger.cycle_start = Some(self.run_tree()?);
        self.ledger.uncommittable_at_cycle_start = self.uncommittable_files()?;
        Ok(())
    }

    fn reconcile(&mut self, label: &str, attempt: &OpenAttempt) -> Result<Reconciled, Halt> {
        let before = self.load(&attempt.snapshot_before)?;
        Ok(self.reconcile_attempt(label, before, attempt)?)
    }

    fn mark_check_output(&mut self, before: &SnapshotId) -> Result<(), Halt> {
        self.disable_hooks_of_new_repositories()?;
        self.rescan()?;
        ignored_writes::after_checks(self);
        let before = self.load(before)?;
        // Checks make no commits, so a person has been at work.
        if before.head != self.scan.head && self.is_in_place() {
            return Ok(self.give_changes_to_user(before).map(drop)?);
        }
        Ok(self.note_build_artifacts(&before)?)
    }

    fn ignore(&mut self, rule: &IgnoreRule<'_>) -> Result<Option<String>, Halt> {
        Ok(self
            .add_ignore_pattern(rule.pattern, rule.is_shared, rule.keep)?
            .err())
    }

    fn report(&mut self) -> Result<TreeReport, Halt> {
        let uncommitted = self
            .changes(Since::LastCommit)?
            .into_iter()
            .map(|file| file.path)
            .collect();
        let users = self.ledger.user_edits.keys();
        let users =
            users.filter(|path| self.scan.dirty.contains_key(path) && !self.is_backlog(path));
        let build_artifacts = self
            .ledger
            .build_artifacts
            .keys()
            .filter(|path| self.is_build_artifact(path));
        Ok(TreeReport {
            changed: self.list_changes(Since::Run)?,
            uncommitted,
            uncommittable: self.shown_all(&self.run_changes()?.uncommittable),
            user_files: self.shown_all(users),
            build_artifacts: self.shown_all(build_artifacts),
            new_ignored: self.shown_all(&self.newly_ignored()),
            unchecked_commits: self.unaccepted_commits()?,
        })
    }
}

impl Commits for Workspace {
    fn head(&self) -> Option<CommitId> {
        self.scan.head.as_ref().map(CommitId::new)
    }

    fn base_commit(&self) -> Option<CommitId> {
        self.ledger.base.as_ref().map(CommitId::new)
    }

    fn accepted_commit(&self) -> Option<CommitId> {
        self.ledger.accepted.as_ref().map(CommitId::new)
    }

    fn obstacle(&mut self) -> Result<Option<String>, Halt> {
        if let Some(operation) = self.repository.operation_in_progress() {
            return Ok(Some(format!(
                "A {operation} is in progress. Finish or abort it."
            )));
        }
        self.refresh()?;
        Ok(if self.is_in_place() {
            None
        } else {
            repair::undeliverable(self)?
        })
    }

    fn pending_commits(&mut self) -> Result<Vec<Commit>, Halt> {
        Ok(self.unaccepted_commits()?)
    }

    fn pending_patches(&mut self) -> Result<Vec<Patch>, Halt> {
        Ok(self.list_pending_patches()?)
    }

    fn propose_commit(&mut self, request: &CommitRequest<'_>) -> Result<Proposal, Halt> {
        Ok(self.propose(request)?)
    }

    fn replay_through_hooks(&mut self, time_limit: Duration) -> Result<Option<String>, Halt> {
        Ok(hooks::replay(self, time_limit)?)
    }

    fn keep_work(&mut self, label: &str) -> Result<Option<(String, CommitId)>, Halt> {
        Ok(rebase::keep_work(self, label)?
            .map(|(reference, commit)| (reference, CommitId::new(commit))))
    }

    fn adopt(&mut self, commit: &CommitId) -> Result<(), Halt> {
        Ok(rebase::adopt(self, commit.as_str())?)
    }

    fn amend_backlog(&mut self, content: Option<&[u8]>) -> Result<(), Halt> {
        Ok(self.amend(content)?)
    }

    fn accept_commits(&mut self) -> Result<Vec<Commit>, Halt> {
        Ok(self.accept()?)
    }

    fn withdraw_commits(&mut self, label: &str) -> Result<Option<String>, Halt> {
        self.refresh()?;
        Ok(self.move_back(Some(label), self.ledger.accepted.clone().as_deref())?)
    }

    fn try_rebase(&mut self, tip: &CommitId) -> Result<bool, Halt> {
        Ok(Rebase::new(self, tip.as_str())?.pick()?)
    }

    fn rebase_with_markers(&mut self, label: &str, tip: &CommitId) -> Result<CommitId, Halt> {
        Ok(CommitId::new(
            Rebase::new(self, tip.as_str())?.merge(label)?,
        ))
    }

    fn unresolved_conflicts(&mut self) -> Result<Vec<String>, Halt> {
        Ok(rebase::unresolved(self)?)
    }

    fn advance(&mut self, tip: &CommitId, landed: &[CommitId]) -> Result<(), Halt> {
        if self.is_in_place() {
            // No agent has worked here, so all that is uncommitted is the user's.
            self.rescan()?;
            self.ledger.accepted.clone_from(&self.scan.head);
            let users = self.scan.dirty.keys().chain(self.ledger.user_edits.keys());
            let users = users
                .filter(|path| !self.is_build_artifact(path))
                .cloned()
                .collect();
            self.give_to_user(users, &Files::new())?;
        } else {
            // The checks may have changed tracked files, which would conflict.
            let changed = self.run_changes()?.whole.into_iter().collect();
            self.shelve_paths("by-checks", changed, &Files::new())?;
            self.try_rebase(tip)?;
        }
        let ids = landed.iter().map(CommitId::as_str);
        self.ledger
            .committed
            .extend(self.repository.git.touched(ids)?);
        Ok(())
    }
}

impl Shelves for Workspace {
    fn shelve(&mut self, label: &str, paths: &[String]) -> Result<Option<Shelf>, Halt> {
        Ok(self.shelve_named(label, paths)?)
    }

    fn shelve_since(&mut self, label: &str, snapshot: &SnapshotId) -> Result<Option<Shelf>, Halt> {
        // A rebase has left the branch, and only going back brings the run onto it again.
        if self.repository.operation_in_progress() == Some("rebase") {
            self.repository.git.ask(&["rebase", "--abort"])?;
        }
        self.quit_operation()?;
        let shelf = self.shelve_changes_since(label, &self.load(snapshot)?)?;
        self.ledger.conflicts.clear();
        if !self.is_in_place() {
            repair::restore_baseline(self)?;
        }
        Ok(shelf)
    }

    fn shelve_uncommittable(&mut self, label: &str) -> Result<Option<Uncommittable>, Halt> {
        // In place they stay where they are, for the user to commit.
        let shelved = if self.is_in_place() {
            None
        } else {
            exchange::shelve_uncommittable(self, label)?
        };
        Ok(shelved.map(|(shelf, reset)| Uncommittable { shelf, reset }))
    }

    fn unshelve(&mut self, shelf: &str) -> Result<bool, Halt> {
        Ok(self.put_back(shelf)?)
    }
}

impl Trials for Workspace {
    fn parts(&mut self, since: Since) -> Result<WorkParts, Halt> {
        Ok(trial::parts(self, since)?)
    }

    fn ignored_version(&self) -> u32 {
        self.ledger.writes.version
    }

    fn undone_build_output(&self) -> Vec<String> {
        self.shown_all(&self.ledger.writes.undone)
    }

    fn begin_trial(&mut self, since: Since, without: &[Part]) -> Result<(), Halt> {
        Ok(trial::begin(self, since, without)?)
    }

    fn end_trial(&mut self) -> Result<(), Halt> {
        Ok(trial::end(self)?)
    }
}

impl Isolation for Workspace {
    fn is_in_place(&self) -> bool {
        self.origin.is_none()
    }

    fn has_copy_of(&self, path: &std::path::Path) -> bool {
        !self.is_in_place() && self.repository.locate(path).is_some()
    }

    fn is_behind_user(&mut self) -> Result<bool, Halt> {
        Ok(self.is_in_place() || exchange::is_behind(self)?)
    }

    fn follow_user(&mut self, since: &SnapshotId) -> Result<Option<String>, Halt> {
        if !self.is_in_place() {
            return Ok(exchange::follow(self).map(|()| None)?);
        }
        self.rescan()?;
        Ok(self.give_changes_to_user(self.load(since)?)?)
    }

    fn roll_back(&mut self, snapshot: &SnapshotId) -> Result<(), Halt> {
        Ok(repair::roll_back(self, self.load(snapshot)?)?)
    }

    fn lacks_dependencies(&mut self) -> Result<bool, Halt> {
        Ok(!self.is_in_place() && setup::is_uninstalled(self)?)
    }

    fn install_dependencies(&mut self) -> Result<bool, Halt> {
        Ok(!self.is_in_place() && setup::install_locked(self)?)
    }

    fn deliver_changes(&mut self) -> Result<PatchDelivery, Halt> {
        Ok(exchange::deliver(self)?)
    }

    fn changes_taken_back(&mut self) -> Result<Vec<String>, Halt> {
        let files = exchange::taken_back(self)?;
        Ok(self.shown_all(files.keys()))
    }

    fn keep_undelivered(&mut self, label: &str) -> Result<Undelivered, Halt> {
        Ok(if self.is_in_place() {
            Undelivered::default()
        } else {
            exchange::keep_undelivered(self, label)?
        })
    }
}
