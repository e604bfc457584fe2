//! Puts right what an attempt did to the branch, the index and the user's files.

use std::collections::BTreeSet;

use ralph_model::ports::{Settled, Unsettled};
use ralph_model::text::list;

use crate::git::GitEntry;
use crate::ledger::UserEdit;
use crate::path::RepoPath;
use crate::scan::Files;
use crate::workspace::Snapshot;
use crate::{Result, Workspace};

impl Workspace {
    pub(crate) fn settle_attempt(
        &mut self,
        label: &str,
        before: &Snapshot,
        attempt: &Unsettled,
    ) -> Result<Settled> {
        self.disarm_new_repositories()?;
        self.rescan()?;
        self.claim_unignored(&before.files);
        let mut remarks =
            Vec::from_iter(self.branch_change(before).map(|it| format!("The agent {it}.")));
        let floor =
            self.accept_foreign_commits(before, attempt.is_after_crash || !attempt.may_edit)?;
        if self.scan.head != floor {
            remarks.extend(self.settle_history(label, before, floor.as_deref())?);
        }
        let mut shelf = None;
        if !attempt.may_edit {
            if self.scan.branch == before.branch
                && let Some(reference) = self.move_back(label, floor.as_deref())?
            {
                remarks.push(format!("The agent committed in a phase that may not edit, so the branch was moved back. Its commits are at `{reference}`."));
            }
            shelf = self.shelve_changes_since(label, before, |_| true)?;
        }

        remarks.extend(self.note_lost_ignored());
        remarks.extend(self.rescue_user_edits(label)?);
        self.restore_staging()?;
        self.disown_protected_files()?;
        Ok(Settled { remarks, shelf })
    }

    /// Gives the commit after which the attempt's own begin.
    fn accept_foreign_commits(
        &mut self,
        before: &Snapshot,
        user_may_have_committed: bool,
    ) -> Result<Option<String>> {
        let old = before.head.as_deref();
        let Some(foreign) = self.newest_foreign_commit(old, user_may_have_committed)? else {
            return Ok(before.head.clone());
        };
        let committed = self.repository.git.differences(old, Some(&foreign))?;
        let users = committed
            .into_iter()
            .map(|it| it.path)
            .filter(|it| user_may_have_committed && self.ledger.user_edits.contains_key(it));
        self.give_to_user(users.collect(), &Files::new())?;
        self.ledger.accepted = Some(foreign.clone());
        Ok(Some(foreign))
    }

    fn settle_history(
        &mut self,
        label: &str,
        before: &Snapshot,
        old: Option<&str>,
    ) -> Result<Option<String>> {
        let (git, new) = (self.repository.git.clone(), self.scan.head.clone());
        let shared = match (old, &new) {
            (Some(old), Some(new)) => git.ask(&["merge-base", old, new])?,
            _ => None,
        };
        let (is_ahead, is_same_branch) =
            (shared.as_deref() == old, self.scan.branch == before.branch);

        // Moving any other branch back would take away commits that are not the agent's.
        if is_ahead || is_same_branch {
            let mut held = BTreeSet::from_iter(git.touched(&self.own_commits(old)?)?);
            // A backlog that differs from HEAD's has had to be put right.
            let is_bad_backlog = |path: &RepoPath| {
                !self.ledger.commits_backlog || self.scan.dirty.contains_key(path)
            };
            held.retain(|path| match self.is_backlog(path) {
                true => is_bad_backlog(path),
                false => self.ledger.user_edits.contains_key(path) || self.is_protected(path),
            });
            if !held.is_empty() {
                let reference = self.move_back(label, old)?.unwrap_or_default();
                return Ok(Some(format!(
                    "The agent committed what is not its to commit ({}), so the branch was moved back and \
 the files kept. Its commits are at `{reference}`.",
                    list(held.iter().map(|path| self.shown(path))),
                )));
            }
        }
        if is_ahead {
            return Ok(None);
        }
        let kept = old.map(|old| self.keep_commit(label, old)).transpose()?.unwrap_or_default();
        self.ledger.accepted = match (&self.ledger.accepted, &new) {
            _ if !is_same_branch => new,
            (Some(accepted), Some(new)) => git.ask(&["merge-base", accepted, new])?,
            _ => None,
        };
        Ok(is_same_branch.then(|| {
            format!("The agent rewrote the branch's history. The old tip is at `{kept}`.")
        }))
    }

    /// The sandbox has put these back as the user had them, so they are never the run's to commit.
    fn disown_protected_files(&mut self) -> Result<()> {
        let is_strayed = |path: &&RepoPath| {
            self.is_protected(path) && !self.ledger.user_edits.contains_key(path)
        };
        let strayed: BTreeSet<_> = self.scan.dirty.keys().filter(is_strayed).cloned().collect();
        for path in &strayed {
            self.ledger
                .user_edits
                .insert(path.clone(), UserEdit::over_head(self.scan.files[path].clone()));
        }
        self.restore_staging()?;
        self.give_to_user(strayed, &Files::new())
    }

    /// Saves the user's uncommitted files that the attempt has removed, reset or written over.
    fn rescue_user_edits(&mut self, label: &str) -> Result<Option<String>> {
        let mut lost = Files::new();
        for (path, edit) in self.ledger.user_edits.clone() {
            if self.is_backlog(&path) {
                continue;
            }
            if self.scan.dirty.contains_key(&path) {
                if !edit.is_rescued && !self.holds_edit(&path, &edit)? {
                    lost.insert(path.clone(), edit.with.clone());
                    self.ledger.user_edits.insert(path, UserEdit { is_rescued: true, ..edit });
                }
            // A file that git has merely come to ignore is still there, and still the user's.
            } else if self.store.capture(&self.files, &path)? != edit.with {
                self.ledger.user_edits.remove(&path);
                lost.insert(path, edit.with);
            }
        }

        let Some(shelf) = self.save_shelf(&format!("{label}-yours"), &lost)? else {
            return Ok(None);
        };
        Ok(Some(format!(
            "The agent altered or discarded your uncommitted changes to {}. Copy your versions back from `{}`, or use `ralph undo`.",
            list(&shelf.paths),
            shelf.folder.display(),
        )))
    }

    /// Stages of the user's files what the user had staged, no more and no less.
    pub(crate) fn restore_staging(&mut self) -> Result<()> {
        let mut entries = Vec::new();
        for (path, edit) in &self.ledger.user_edits {
            let dirty = self.scan.dirty.get(path).cloned().unwrap_or_default();
            let entry = match (&edit.staged, &dirty.staged) {
                (wanted, found) if wanted == found || dirty.is_nested => continue,
                (Some(wanted), _) => Some(wanted.clone()),
                (None, found) => {
                    dirty.in_head.or(found.as_ref().map(|it| GitEntry::absent_like(&it.id)))
                }
            };
            entries.extend(entry.map(|entry| (path, entry)));
        }
        if entries.is_empty() {
            return Ok(());
        }
        self.repository
            .git
            .set_index_entries(entries.iter().map(|(path, entry)| (*path, entry)))?;
        self.rescan()
    }
}
