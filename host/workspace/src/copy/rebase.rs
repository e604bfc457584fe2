//! Moves a copy's work onto another commit. The user's uncommitted edits are taken off first, and
//! laid on again afterwards.

use std::collections::{BTreeMap, BTreeSet};

use ralph_model::ports::ProjectFiles;
use ralph_model::{DOCUMENT_LIMIT, Diagnostic};

use super::{repair, setup};
use crate::git::{Difference, Git, fields, text};
use crate::ledger::UserEdit;
use crate::path::RepoPath;
use crate::scan::Files;
use crate::store::Content;
use crate::{Error, Result, Workspace};

const OURS: &str = "this story";
const THEIRS: &str = "landed";

/// A move that has been prepared.
pub(crate) struct Rebase<'a> {
    copy: &'a mut Workspace,
    git: Git,
    tip: &'a str,
    /// How `tip` differs from the commit that the work lies on.
    incoming: BTreeMap<RepoPath, Difference>,
    /// The files with edits that no commit holds.
    unconfined: Files,
    /// Whether the present cycle has changed nothing yet.
    is_cycle_new: bool,
}

impl<'a> Rebase<'a> {
    pub(crate) fn new(copy: &'a mut Workspace, tip: &'a str) -> Result<Self> {
        copy.rescan()?;
        let git = copy.repository.git.clone();
        copy.origin()?.copies.provide(&git, tip)?;
        let differences = git.differences(copy.ledger.accepted.as_deref(), Some(tip))?;
        let incoming: BTreeMap<_, _> = differences
            .into_iter()
            .map(|it| (it.path.clone(), it))
            .collect();
        let is_cycle_new = copy.ledger.cycle_start == Some(copy.run_tree()?);
        // What was delivered uncommitted is the user's, once they commit to that file.
        for (path, content) in copy
            .ledger
            .synced
            .iter()
            .filter(|it| incoming.contains_key(it.0))
        {
            if copy.scan.files.get(path) == Some(content) {
                copy.ledger
                    .user_edits
                    .insert(path.clone(), UserEdit::over_head(content.clone()));
            }
        }
        let mut unconfined = copy.scan.files.clone();
        unconfined.retain(|path, _| copy.ledger.user_edits.contains_key(path));
        Ok(Self {
            copy,
            git,
            tip,
            incoming,
            unconfined,
            is_cycle_new,
        })
    }

    /// Moves each pending commit, and the uncommitted work. On a conflict it changes nothing, and
    /// returns false.
    pub(crate) fn pick(self) -> Result<bool> {
        let changes = self.copy.run_changes()?;
        if changes
            .uncommittable
            .iter()
            .any(|path| self.incoming.contains_key(path))
        {
            return Ok(false);
        }
        let base = self.copy.ledger.accepted.clone();
        let mut work = self.copy.scan.head.clone();
        let tree = self
            .git
            .line(&["rev-parse", &format!("{}^{{tree}}", self.copy.run_tree()?)])?;
        let has_uncommitted = !self
            .git
            .differences(work.as_deref(), Some(&tree))?
            .is_empty();
        if has_uncommitted {
            work = Some(commit_tree(&self.git, &tree, work.as_deref())?);
        }
        let Some(range) = crate::git::range(base.as_deref(), work.as_deref()) else {
            self.reset("--hard", self.tip)?;
            return self.finish(&BTreeSet::new()).map(|()| true);
        };
        let before = self.copy.capture_state()?;
        self.reset("--mixed", &work.unwrap_or_default())?;
        self.reset("--hard", self.tip)?;
        let options = ["--keep-redundant-commits", "--allow-empty-message", &range];
        let command = self
            .git
            .command(&["-c", "rerere.enabled=false", "cherry-pick"])
            .args(options);
        // A merge driver is one of the user's programs.
        if !self
            .git
            .output(&command.runs_users_programs(true))?
            .succeeded()
        {
            return repair::roll_back(self.copy, before).map(|()| false);
        }
        if has_uncommitted {
            self.reset("--mixed", "HEAD~")?;
        }
        self.finish(&BTreeSet::new()).map(|()| true)
    }

    /// Moves all the work as uncommitted changes, with conflict markers. Returns a commit that has
    /// the work as it was.
    pub(crate) fn merge(self, label: &str) -> Result<String> {
        let base = self.copy.ledger.accepted.clone();
        let tree = format!("{}^{{tree}}", self.copy.run_tree()?);
        let work = commit_tree(&self.git, &tree, base.as_deref())?;
        self.reset("--mixed", &work)?;
        self.copy.keep_commit(&format!("{label}-conflict"), &work)?;
        // An untracked file would be in the way.
        for path in self
            .incoming
            .keys()
            .filter(|path| self.copy.scan.dirty.contains_key(path))
        {
            self.copy.files.remove(path.as_path())?;
        }
        self.reset("--hard", &work)?;
        let git = self.git.with_env(format!("GITHEAD_{work}"), OURS);
        let git = git.with_env(format!("GITHEAD_{}", self.tip), THEIRS);
        let args = [
            "merge-recursive",
            &git.tree_ish(base.as_deref())?,
            "--",
            &work,
            self.tip,
        ];
        let output = git.output(&git.command(&args).runs_users_programs(true))?;
        let unmerged = git.run(&[
            "diff",
            "-z",
            "--name-only",
            "--diff-filter=U",
            "--no-ext-diff",
        ])?;
        let mut conflicts: BTreeSet<_> = fields(&unmerged).map(RepoPath::new).collect();
        if !output.succeeded() && conflicts.is_empty() {
            let said = text(&[output.stdout, output.stderr].concat());
            let message = format!("git cannot merge a story with what has landed: {said}");
            return Err(Diagnostic::new(message, "Run the build again with `--jobs 1`.").into());
        }
        conflicts.retain(|path| !self.copy.is_backlog(path));
        self.reset("--mixed", self.tip)?;
        self.finish(&conflicts).map(|()| work)
    }

    fn reset(&self, mode: &str, commit: &str) -> Result<()> {
        self.git
            .run(&[
                "reset",
                "--quiet",
                mode,
                "--no-recurse-submodules",
                commit,
                "--",
            ])
            .map(drop)
    }

    /// Lays the user's edits on again, and brings the ledger up to date.
    fn finish(mut self, conflicts: &BTreeSet<RepoPath>) -> Result<()> {
        for (path, content) in std::mem::take(&mut self.unconfined) {
            let Some(edit) = self.copy.ledger.user_edits.remove(&path) else {
                continue;
            };
            // An edit that no longer fits stays in the user's checkout, and is not needed here.
            let moved = self
                .move_edit(&path, edit, content)?
                .filter(|_| !conflicts.contains(&path));
            if let Some((edit, content)) = moved {
                if self.copy.store.capture(&self.copy.files, &path)? != content {
                    self.copy.store.restore(&self.copy.files, &path, &content)?;
                }
                self.copy.ledger.user_edits.insert(path, edit);
            }
        }
        for path in self.incoming.keys() {
            if let Some(content) = self.copy.ledger.synced.remove(path) {
                let moved = self.move_content(path, &content)?;
                self.copy
                    .ledger
                    .synced
                    .extend(moved.map(|content| (path.clone(), content)));
            }
        }
        let Self {
            copy,
            tip,
            incoming,
            is_cycle_new,
            ..
        } = self;
        copy.ledger.accepted = Some(tip.to_owned());
        copy.set_anchor()?;
        let scan = &copy.scan;
        let ledger = &mut copy.ledger;
        ledger
            .user_edits
            .retain(|it, _| scan.dirty.contains_key(it) || !incoming.contains_key(it));
        ledger.conflicts.extend(
            conflicts
                .iter()
                .map(|it| (it.clone(), scan.files.get(it).cloned())),
        );
        // Git leaves a submodule where it was, which must not pass for the run's change.
        let is_behind =
            |it: &&RepoPath| matches!(scan.files.get(it), Some(Content::Repository { .. }));
        let submodules = incoming.keys().filter(is_behind).cloned().collect();
        copy.give_to_user(submodules, &Files::new())?;
        copy.restore_staging()?;
        copy.ledger.cycle_start = Some(if is_cycle_new {
            copy.run_tree()?
        } else {
            tip.to_owned()
        });
        if incoming.keys().any(setup::is_lock_file) {
            let installed = setup::run_configured(copy).and_then(|_| setup::install_locked(copy));
            match installed {
                // The checks will show whether it matters.
                Err(Error::Diagnostic(problem)) => copy.repository.sandbox.report(&problem),
                other => _ = other?,
            }
        }
        Ok(())
    }

    /// A user's edit, and the content of its file, as they are on top of the new commit.
    fn move_edit(
        &self,
        path: &RepoPath,
        edit: UserEdit,
        content: Content,
    ) -> Result<Option<(UserEdit, Content)>> {
        if !self.incoming.contains_key(path) {
            return Ok(Some((edit, content)));
        }
        if self.copy.is_backlog(path) {
            return Ok(Some((UserEdit::over_head(edit.with), content)));
        }
        let without = edit
            .without
            .map(|it| self.move_content(path, &it))
            .transpose()?;
        let moved = (
            self.move_content(path, &edit.with)?,
            self.move_content(path, &content)?,
        );
        let ((Some(with), Some(content)), None | Some(Some(_))) = (moved, &without) else {
            return Ok(None);
        };
        Ok(Some((
            UserEdit {
                without: without.flatten(),
                ..UserEdit::over_head(with)
            },
            content,
        )))
    }

    /// `content` with the incoming change to its file. `None` on a conflict.
    fn move_content(&self, path: &RepoPath, content: &Content) -> Result<Option<Content>> {
        let Some(Difference { old, new, .. }) = self.incoming.get(path) else {
            return Ok(None);
        };
        let store = &self.copy.store;
        store.merge(
            &store.put_entry(&self.git, path, old)?,
            &store.put_entry(&self.git, path, new)?,
            content,
        )
    }
}

fn commit_tree(git: &Git, tree: &str, parent: Option<&str>) -> Result<String> {
    let mut args = vec!["commit-tree", "-m", "Work that has not landed", tree];
    args.extend(parent.into_iter().flat_map(|parent| ["-p", parent]));
    // A run that makes no commits may have no identity.
    let identity = ["-c", "user.name=ralph", "-c", "user.email=ralph@localhost"];
    git.line(&args)
        .or_else(|_| git.line(&[&identity[..], &args].concat()))
}

/// Commits what is uncommitted, without any hook, and stores all pending commits in the user's
/// repository. Returns the reference to them and the last of them.
pub(crate) fn keep_work(copy: &mut Workspace, label: &str) -> Result<Option<(String, String)>> {
    copy.refresh()?;
    let Some(head) = copy.scan.head.clone() else {
        return Ok(None);
    };
    let git = copy.repository.git.clone();
    let tree = git.line(&["rev-parse", &format!("{}^{{tree}}", copy.run_tree()?)])?;
    let mut commit = head.clone();
    if !git.differences(Some(&head), Some(&tree))?.is_empty() {
        commit = commit_tree(&git, &tree, Some(&head))?;
        git.run(&[
            "reset",
            "--quiet",
            "--mixed",
            "--no-recurse-submodules",
            &commit,
            "--",
        ])?;
        copy.rescan()?;
    }
    Ok(Some((copy.keep_commit(label, &commit)?, commit)))
}

/// Gives a copy that has no work another worker's commits, as its own pending ones.
pub(crate) fn adopt(copy: &mut Workspace, commit: &str) -> Result<()> {
    let base = copy.ledger.accepted.clone();
    Rebase::new(copy, commit)?.pick()?;
    copy.ledger.cycle_start.clone_from(&base);
    copy.ledger.accepted = base;
    copy.ledger.hooked = Some(commit.to_owned());
    copy.set_anchor()
}

/// The files in conflict that the agent has not resolved yet.
pub(crate) fn unresolved(copy: &mut Workspace) -> Result<Vec<String>> {
    copy.refresh()?;
    let has_markers = |path: &RepoPath| {
        let bytes = copy
            .files
            .read(path.as_path(), DOCUMENT_LIMIT)
            .ok()
            .flatten()
            .unwrap_or_default();
        let markers = [format!("<<<<<<< {OURS}"), format!(">>>>>>> {THEIRS}")];
        let mut lines = bytes.split(|byte| *byte == b'\n');
        lines.any(|line| {
            markers
                .iter()
                .any(|marker| line.starts_with(marker.as_bytes()))
        })
    };
    // A binary file gets no markers, and nor does one that either side has deleted.
    let mut conflicts = copy.ledger.conflicts.clone();
    conflicts.retain(|path, left| copy.scan.files.get(path) == left.as_ref() || has_markers(path));
    copy.ledger.conflicts = conflicts;
    Ok(copy.shown_all(copy.ledger.conflicts.keys()))
}
