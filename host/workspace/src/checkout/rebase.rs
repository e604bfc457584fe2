//! Moves a copy's work onto another commit. The user's uncommitted edits are taken off first, and
//! applied again afterwards.

use std::collections::{BTreeMap, BTreeSet};

use ralph_model::ports::ProjectFiles;
use ralph_model::{CommitId, DOCUMENT_LIMIT};

use super::ledger::UserEdit;
use super::state::Checkout;
use super::{attribution, history, repair, setup, stage};
use crate::content::{Content, Files};
use crate::error::{CommitError, Error, Result};
use crate::git::command::Git;
use crate::git::objects::{Difference, TreeId, fields, range, text};
use crate::path::RepoPath;

/// The labels of the two sides in conflict markers.
const OURS: &str = "this story";
const THEIRS: &str = "landed";

/// A move of the work onto the commit `tip`, which has been prepared.
pub(crate) struct Rebase<'a> {
    checkout: &'a mut Checkout,
    git: Git,
    tip: &'a CommitId,
    /// How `tip` differs from the commit that the work lies on.
    incoming: BTreeMap<RepoPath, Difference>,
    /// The present content of each file that has a user's edit.
    edited: Files,
    /// Whether the present cycle has changed nothing yet.
    is_cycle_new: bool,
}

impl<'a> Rebase<'a> {
    pub(crate) fn new(checkout: &'a mut Checkout, tip: &'a CommitId) -> Result<Self> {
        tracing::debug!(%tip, "rebasing a copy");
        checkout.rescan()?;
        let git = checkout.git().clone();
        checkout.copy()?.source.provide(&git, tip)?;
        let differences = git.differences(&checkout.ledger.accepted, tip)?;
        let incoming = BTreeMap::from_iter(differences.into_iter().map(|it| (it.path.clone(), it)));
        let is_cycle_new = stage::is_cycle_new(checkout)?;
        // What was delivered uncommitted is the user's, once they commit to that file.
        for (path, content) in &checkout.ledger.synced {
            if incoming.contains_key(path) && checkout.scan.files.get(path) == Some(content) {
                let edit = UserEdit::over_head(content.clone());
                checkout.ledger.user_edits.insert(path.clone(), edit);
            }
        }
        let mut edited = checkout.scan.files.clone();
        edited.retain(|path, _| checkout.has_user_edit(path));
        Ok(Self {
            checkout,
            git,
            tip,
            incoming,
            edited,
            is_cycle_new,
        })
    }

    /// Cherry-picks each pending commit, and the uncommitted work. On a conflict it changes
    /// nothing, and returns false.
    pub(crate) fn pick(self) -> Result<bool> {
        let uncommittable = self.checkout.run_changes()?.uncommittable;
        if uncommittable
            .iter()
            .any(|it| self.incoming.contains_key(it))
        {
            return Ok(false);
        }
        let uncommitted = commit_uncommitted(self.checkout)?;
        let work = uncommitted.clone().or(self.checkout.scan.head.clone());
        let Some(range) = range(&self.checkout.ledger.accepted, &work) else {
            self.git.reset("--hard", self.tip.as_str())?;
            return self.finish(&BTreeSet::new()).map(|()| true);
        };
        let before = self.checkout.snapshot()?;
        // Once the work's new files are tracked, the hard reset removes them too.
        self.git
            .reset("--mixed", work.unwrap_or_default().as_str())?;
        self.git.reset("--hard", self.tip.as_str())?;
        let words = "cherry-pick --keep-redundant-commits --allow-empty-message";
        let command = self.git.command_with(&["rerere.enabled=false"], words);
        // A merge driver is one of the user's programs.
        if command
            .args([range])
            .runs_users_programs(true)
            .refusal()?
            .is_some()
        {
            tracing::debug!("the work does not fit on the tip");
            return repair::roll_back(self.checkout, before).map(|()| false);
        }
        if uncommitted.is_some() {
            self.git.reset("--mixed", "HEAD~")?;
        }
        self.finish(&BTreeSet::new()).map(|()| true)
    }

    /// Moves all the work as uncommitted changes, with conflict markers. Returns a commit that has
    /// the work as it was.
    pub(crate) fn merge(self, label: &str) -> Result<CommitId> {
        let base = self.checkout.ledger.accepted.clone();
        let work = commit_tree(&self.git, &stage::run_tree(self.checkout)?, &base)?;
        self.git.reset("--mixed", work.as_str())?;
        history::keep_commit(self.checkout, &format!("{label}-conflict"), &work)?;
        // An untracked file would be in the way.
        for path in self.incoming.keys().filter(|it| self.checkout.is_dirty(it)) {
            self.checkout.files.remove(path)?;
        }
        self.git.reset("--hard", work.as_str())?;
        let git = self.git.with_env(format!("GITHEAD_{work}"), OURS);
        let git = git.with_env(format!("GITHEAD_{}", self.tip), THEIRS);
        let args = [
            &git.tree_id(&base)?.0,
            "--",
            work.as_str(),
            self.tip.as_str(),
        ];
        let command = git.command("merge-recursive").args(args);
        let output = command.runs_users_programs(true).output()?;
        let unmerged = git.run("diff -z --name-only --diff-filter=U --no-ext-diff", &[])?;
        let mut conflicts = BTreeSet::from_iter(fields(&unmerged).map(RepoPath::new));
        if !output.succeeded() && conflicts.is_empty() {
            return Err(CommitError::Merge(text(&[output.stdout, output.stderr].concat())).into());
        }
        conflicts.retain(|path| !self.checkout.is_backlog(path));
        self.git.reset("--mixed", self.tip.as_str())?;
        self.finish(&conflicts).map(|()| work)
    }

    /// Applies the user's edits again, and brings the ledger up to date.
    fn finish(mut self, conflicts: &BTreeSet<RepoPath>) -> Result<()> {
        for (path, content) in std::mem::take(&mut self.edited) {
            // An edit that no longer fits stays in the user's checkout, and is not needed here.
            if let Some(edit) = self.checkout.ledger.user_edits.remove(&path)
                && let Some((edit, content)) = self.move_edit(&path, edit, content)?
                && !conflicts.contains(&path)
            {
                if self.checkout.capture(&path)? != content {
                    self.checkout.restore(&path, &content)?;
                }
                self.checkout.ledger.user_edits.insert(path, edit);
            }
        }
        for path in self.incoming.keys() {
            if let Some(content) = self.checkout.ledger.synced.remove(path)
                && let Some(moved) = self.move_content(path, &content)?
            {
                self.checkout.ledger.synced.insert(path.clone(), moved);
            }
        }
        let checkout = self.checkout;
        checkout.ledger.accepted = Some(self.tip.clone());
        checkout.set_anchor()?;
        let Checkout { scan, ledger, .. } = checkout;
        for path in self
            .incoming
            .keys()
            .filter(|it| !scan.dirty.contains_key(it))
        {
            ledger.user_edits.remove(path);
        }
        for path in conflicts {
            ledger
                .conflicts
                .insert(path.clone(), scan.files.get(path).cloned());
        }
        // Git leaves a submodule where it was, which must not pass for the run's change.
        let is_behind = |path: &&RepoPath| scan.files.get(path).is_some_and(Content::is_repository);
        let submodules = self.incoming.keys().filter(is_behind).cloned().collect();
        attribution::attribute_to_user(checkout, submodules, &Files::new())?;
        stage::restore_staging(checkout)?;
        checkout.ledger.cycle_start = Some(self.tip.into());
        if self.is_cycle_new {
            checkout.ledger.cycle_start = Some(stage::run_tree(checkout)?);
        }
        if self.incoming.keys().any(setup::is_lock_file) {
            match setup::run_configured(checkout).and_then(|_| setup::install_locked(checkout)) {
                // The checks will show whether it matters.
                Err(error @ (Error::SetupFailed { .. } | Error::SetupRefused(_))) => {
                    checkout.repository.sandbox.report(&error.into());
                }
                other => _ = other?,
            }
        }
        Ok(())
    }

    /// Returns a user's edit, and the content of its file, as they are on top of the new commit.
    /// Returns `None` on a conflict.
    fn move_edit(
        &self,
        path: &RepoPath,
        edit: UserEdit,
        content: Content,
    ) -> Result<Option<(UserEdit, Content)>> {
        if !self.incoming.contains_key(path) {
            return Ok(Some((edit, content)));
        }
        if self.checkout.is_backlog(path) {
            return Ok(Some((UserEdit::over_head(edit.with), content)));
        }
        let without = match &edit.without {
            Some(start) => self.move_content(path, start)?,
            None => None,
        };
        let start_fits = without.is_some() == edit.without.is_some();
        match (
            self.move_content(path, &edit.with)?,
            self.move_content(path, &content)?,
        ) {
            (Some(with), Some(content)) if start_fits => {
                let mut moved = UserEdit::over_head(with);
                moved.without = without;
                Ok(Some((moved, content)))
            }
            _ => Ok(None),
        }
    }

    /// Applies the incoming change of a file to `content`. Returns `None` on a conflict.
    fn move_content(&self, path: &RepoPath, content: &Content) -> Result<Option<Content>> {
        let Some(Difference { old, new, .. }) = self.incoming.get(path) else {
            return Ok(None);
        };
        let store = &self.checkout.store;
        let old = store.put_entry(&self.git, path, old)?;
        store.merge(&old, &store.put_entry(&self.git, path, new)?, content)
    }
}

/// Makes a commit on HEAD of the run's uncommitted changes, if it has any. No branch moves.
fn commit_uncommitted(checkout: &Checkout) -> Result<Option<CommitId>> {
    let tree = stage::run_tree(checkout)?;
    if checkout
        .git()
        .differences(&checkout.scan.head, &tree)?
        .is_empty()
    {
        return Ok(None);
    }
    commit_tree(checkout.git(), &tree, &checkout.scan.head).map(Some)
}

/// Makes a commit of a tree, without any hook.
fn commit_tree(git: &Git, tree: &TreeId, parent: &Option<CommitId>) -> Result<CommitId> {
    let tree = format!("{}^{{tree}}", tree.0);
    let mut args = vec!["Work that has not landed", &tree];
    if let Some(parent) = parent {
        args.extend(["-p", parent.as_str()]);
    }
    let commit = |settings| {
        git.command_with(settings, "commit-tree -m")
            .args(&args)
            .run()
    };
    // A run that makes no commits may have no identity.
    let id = commit(&[]).or_else(|_| commit(&["user.name=ralph", "user.email=ralph@localhost"]))?;
    Ok(CommitId::new(text(&id)))
}

/// Commits what is uncommitted, without any hook, and stores all pending commits in the user's
/// repository. Returns the reference to them and the last of them.
pub(crate) fn keep_work(
    checkout: &mut Checkout,
    label: &str,
) -> Result<Option<(String, CommitId)>> {
    checkout.refresh()?;
    let Some(mut tip) = checkout.scan.head.clone() else {
        return Ok(None);
    };
    if let Some(commit) = commit_uncommitted(checkout)? {
        checkout.git().reset("--mixed", commit.as_str())?;
        checkout.rescan()?;
        tip = commit;
    }
    Ok(Some((history::keep_commit(checkout, label, &tip)?, tip)))
}

/// Gives a copy that has no work another worker's commits, as its own pending ones.
pub(crate) fn adopt(checkout: &mut Checkout, commit: &CommitId) -> Result<()> {
    let base = checkout.ledger.accepted.clone();
    Rebase::new(checkout, commit)?.pick()?;
    checkout.ledger.cycle_start = base.as_ref().map(TreeId::from);
    checkout.ledger.accepted = base;
    checkout.ledger.hooked = Some(commit.clone());
    checkout.set_anchor()
}

/// Lists the files in conflict that the agent has not resolved yet.
pub(crate) fn unresolved(checkout: &mut Checkout) -> Result<Vec<String>> {
    checkout.refresh()?;
    let markers = [format!("<<<<<<< {OURS}"), format!(">>>>>>> {THEIRS}")];
    let is_marker = |line: &[u8]| markers.iter().any(|it| line.starts_with(it.as_bytes()));
    let has_markers = |path: &RepoPath| {
        let bytes = checkout.files.read(path, DOCUMENT_LIMIT).ok().flatten();
        bytes
            .unwrap_or_default()
            .split(|byte| *byte == b'\n')
            .any(is_marker)
    };
    // A binary file gets no markers, and nor does one that either side has deleted. Such a conflict
    // stands until the file changes.
    let conflicts = &mut checkout.ledger.conflicts;
    conflicts
        .retain(|path, left| checkout.scan.files.get(path) == left.as_ref() || has_markers(path));
    Ok(checkout.shown_all(checkout.ledger.conflicts.keys()))
}
