//! Puts right what an attempt did to the branch, the index and the user's files.

use std::collections::BTreeSet;

use ralph_model::checkout::{OpenAttempt, Reconciled};
use ralph_model::text::list;

use crate::copy::repair;
use crate::git::GitEntry;
use crate::ledger::UserEdit;
use crate::path::RepoPath;
use crate::scan::Files;
use crate::workspace::Snapshot;
use crate::{Result, Workspace, ignored_writes};

impl Workspace {
    pub(crate) fn reconcile_attempt(
        &mut self,
        label: &str,
        mut before: Snapshot,
        attempt: &OpenAttempt,
    ) -> Result<Reconciled> {
        let may_edit = attempt.may_edit;
        let mut remarks = Vec::new();
        if self.origin.is_some() {
            if self.repair_git(self.ledger.accepted.clone())? {
                remarks.push(
                    "The agent destroyed the repository of the run's checkout, \
                     which was made anew. Yours was not touched."
                        .to_owned(),
                );
            }
            let is_other = |head: &&String| Some(*head) != self.ledger.accepted.as_ref();
            if !before
                .head
                .as_ref()
                .filter(is_other)
                .map_or(Ok(true), |it| self.repository.git.has_object(it))?
            {
                before.head.clone_from(&self.ledger.accepted);
            }
        }
        self.forget_lost_cycle_start()?;
        self.disable_hooks_of_new_repositories()?;
        self.rescan()?;
        self.claim_unignored(&before.files);
        let floor = match self.origin {
            Some(_) => self.keep_to_the_runs_branch(label, &before, &mut remarks)?,
            None => self.follow_the_agents_branch(label, &before, &mut remarks)?,
        };
        let is_same_branch = self.scan.branch == before.branch;
        let mut shelf = None;
        if !may_edit {
            if is_same_branch
                && let Some(reference) = self.move_back(Some(label), floor.as_deref())?
            {
                remarks.push(format!(
                    "The agent committed in a phase that may not edit, so the branch \
                     was moved back. Its commits are at `{reference}`."
                ));
            }
            shelf = self.shelve_changes_since(label, &before)?;
        }
        ignored_writes::after_attempt(self, attempt.started_at, may_edit)?;
        if self.origin.is_some() {
            remarks.extend(repair::restore_baseline(self)?);
        } else {
            remarks.extend(self.note_lost_ignored());
            remarks.extend(self.rescue_user_edits(label)?);
        }
        self.restore_staging()?;
        self.disown_protected_files()?;
        Ok(Reconciled { remarks, shelf })
    }

    /// In a copy, only commits that the agent has added to the run's branch can be delivered. After
    /// anything else, the files stay and the branch goes back. Returns the commit that it was at.
    fn keep_to_the_runs_branch(
        &mut self,
        label: &str,
        before: &Snapshot,
        remarks: &mut Vec<String>,
    ) -> Result<Option<String>> {
        let git = self.repository.git.clone();
        let old = before.head.as_deref();
        if self.repository.operation_in_progress() == Some("rebase") {
            return Ok(before.head.clone());
        }
        if let Some(branch) = self
            .origin()?
            .branch()
            .filter(|it| Some(*it) != self.scan.branch.as_deref())
        {
            let name = format!("refs/heads/{branch}");
            remarks.push(format!(
                "The agent switched its checkout to `{}`. Its work goes to `{branch}` all the same.",
                self.scan.branch.as_deref().unwrap_or("HEAD")
            ));
            self.scan
                .head
                .iter()
                .try_for_each(|head| git.run(&["update-ref", &name, head]).map(drop))?;
            git.run(&["symbolic-ref", "HEAD", &name])?;
            self.rescan()?;
        }
        if self.scan.head == before.head {
            return Ok(before.head.clone());
        }
        let is_ahead = match (old, &self.scan.head) {
            (Some(old), Some(new)) => git.contains(new, old)?,
            (old, _) => old.is_none(),
        };
        if let Some(remark) = self.withdraw_what_is_not_the_agents(label, old)? {
            remarks.push(remark);
        } else if !is_ahead || self.newest_foreign_commit(old)?.is_some() {
            self.move_back(None, old)?;
            remarks.push("The agent rewrote the branch's history, so the branch was moved back and the files kept.".to_owned());
        }
        Ok(before.head.clone())
    }

    /// In place, the run goes on wherever the agent has left the checkout. Returns the commit after
    /// which the agent's own begin.
    fn follow_the_agents_branch(
        &mut self,
        label: &str,
        before: &Snapshot,
        remarks: &mut Vec<String>,
    ) -> Result<Option<String>> {
        remarks.extend(
            self.branch_change(before)
                .map(|it| format!("The agent {it}.")),
        );
        let mut floor = before.head.clone();
        if let Some(foreign) = self.newest_foreign_commit(floor.as_deref())? {
            floor = Some(foreign);
            self.ledger.accepted.clone_from(&floor);
        }
        if self.scan.head == floor {
            return Ok(floor);
        }
        let git = self.repository.git.clone();
        let new = self.scan.head.clone();
        let fork = |old: &Option<String>| match (old, &new) {
            (Some(old), Some(new)) => git.ask(&["merge-base", old, new]),
            _ => Ok(None),
        };
        let is_ahead = fork(&floor)? == floor;
        let is_same_branch = self.scan.branch == before.branch;
        // Moving any other branch back would take away commits that are not the agent's.
        if (is_ahead || is_same_branch)
            && let Some(remark) = self.withdraw_what_is_not_the_agents(label, floor.as_deref())?
        {
            remarks.push(remark);
        } else if !is_ahead {
            let kept = floor
                .as_ref()
                .map(|old| self.keep_commit(label, old))
                .transpose()?
                .unwrap_or_default();
            self.ledger.accepted = if is_same_branch {
                fork(&self.ledger.accepted)?
            } else {
                new.clone()
            };
            let remark =
                format!("The agent rewrote the branch's history. The old tip is at `{kept}`.");
            remarks.extend(is_same_branch.then_some(remark));
        }
        Ok(floor)
    }

    /// Moves the branch back to `old` if a commit since has the user's edits or a protected file.
    fn withdraw_what_is_not_the_agents(
        &mut self,
        label: &str,
        old: Option<&str>,
    ) -> Result<Option<String>> {
        let commits = self.own_commits(old)?;
        let mut held = BTreeSet::from_iter(
            self.repository
                .git
                .touched(commits.iter().map(|it| it.id.as_str()))?,
        );
        held.retain(|path| {
            if self.is_backlog(path) {
                // A backlog that differs from HEAD's has had to be put right.
                return !self.ledger.commits_backlog || self.scan.dirty.contains_key(path);
            }
            self.ledger.user_edits.contains_key(path) || self.is_protected(path)
        });
        if held.is_empty() {
            return Ok(None);
        }
        // From a copy, a commit with the user's secrets is never stored in their repository.
        let reference = self.move_back(self.origin.is_none().then_some(label), old)?;
        Ok(Some(format!(
            "The agent committed what is not its to commit ({}), so the branch was moved back and the files kept.{}",
            list(held.iter().map(|path| self.shown(path))),
            reference
                .map(|it| format!(" Its commits are at `{it}`."))
                .unwrap_or_default(),
        )))
    }

    /// The sandbox has put these back as the user had them, so they are never the run's to commit.
    fn disown_protected_files(&mut self) -> Result<()> {
        let is_strayed = |path: &&RepoPath| {
            self.is_protected(path) && !self.ledger.user_edits.contains_key(path)
        };
        let strayed: BTreeSet<_> = self.scan.dirty.keys().filter(is_strayed).cloned().collect();
        for path in &strayed {
            self.ledger.user_edits.insert(
                path.clone(),
                UserEdit::over_head(self.scan.files[path].clone()),
            );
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
                    self.ledger.user_edits.insert(
                        path,
                        UserEdit {
                            is_rescued: true,
                            ..edit
                        },
                    );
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
            shelf.directory.display(),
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
                (None, found) => dirty
                    .in_head
                    .or(found.as_ref().map(|it| GitEntry::absent_like(&it.id))),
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
