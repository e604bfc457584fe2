//! Undoes a run that worked in a copy: takes what it has delivered out of the user's checkout, or
//! puts that back, and leaves the user's own work alone.

use std::collections::BTreeSet;
use std::path::Path;

use ralph_model::CommitId;

use super::move_checkout::{explain, move_checkout};
use crate::checkout::undo::{Restored, UndoPlan};
use crate::content::Content;
use crate::disk::file_name;
use crate::error::{Result, UndoError};
use crate::files::ConfinedFiles;
use crate::git::command::Git;
use crate::git::objects::{TreeId, run_reference};
use crate::git::repository::Repository;
use crate::patch::{Change, Patch};
use crate::path::RepoPath;
use crate::store::Store;

/// What a run has delivered between two of its steps.
#[derive(Debug, Default)]
pub struct Deliveries {
    /// The accepted commits, oldest first, each with whether it is known to be on the branch.
    pub commits: Vec<(CommitId, bool)>,
    /// The ids of the delivered patches in the snapshot store, oldest first.
    pub patches: Vec<String>,
}

/// What an undo is to do in the user's checkout.
pub struct RevertRequest<'a> {
    /// The run's directory, whose name is its id.
    pub run_dir: &'a Path,
    /// The label of the reference for the commits that leave the branch.
    pub label: &'a str,
    /// The user's repository, or `None` outside git.
    pub repository: Option<&'a Repository>,
    /// The top of the user's checkout.
    pub root: &'a Path,
    /// The branch that got the run's commits, or `None` for a detached HEAD.
    pub branch: Option<&'a str>,
    /// What is to be taken out.
    pub removed: Deliveries,
    /// What an earlier undo has taken out, and is to be put back.
    pub added: Deliveries,
    /// The backlog's file, and the changes to make to it, each as its content before and after.
    pub backlog: Option<(&'a Path, Vec<[Vec<u8>; 2]>)>,
}

/// An undo that has been worked out, and has changed nothing yet.
pub struct Revert<'a> {
    request: RevertRequest<'a>,
    store: Store,
    files: ConfinedFiles,
    branch_move: Option<BranchMove<'a>>,
    /// The changes to uncommitted files.
    patch: Patch,
    /// The files that are left alone, since the store lacks one of their versions.
    too_large: Vec<String>,
    backlog: Option<RepoPath>,
}

/// A move of the run's branch. `None` stands for a branch without commits.
struct BranchMove<'a> {
    repository: &'a Repository,
    old: Option<CommitId>,
    new: Option<CommitId>,
}

/// Which way a commit's change is applied.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Revert,
    Reapply,
}

impl<'a> Revert<'a> {
    /// Works the undo out. It is an error if it conflicts with the user's later work.
    pub fn plan(request: RevertRequest<'a>) -> Result<Self> {
        let backlog = request.backlog.as_ref().map(|(path, _)| path);
        let mut revert = Self {
            store: Store::open(request.run_dir)?,
            files: ConfinedFiles::open(request.root)?,
            branch_move: plan_commits(&request)?,
            patch: Patch::default(),
            too_large: Vec::new(),
            backlog: backlog.and_then(|path| RepoPath::inside(request.root, path)),
            request,
        };
        revert.plan_patches()?;
        revert.plan_backlog()?;
        Ok(revert)
    }

    /// Describes what [`Self::apply`] would change.
    pub fn summary(&self) -> Result<UndoPlan> {
        let mut paths = BTreeSet::from_iter(self.patch.changes.keys().cloned());
        if let Some(moved) = &self.branch_move {
            paths.extend(
                moved
                    .repository
                    .git
                    .differing_paths(&moved.old, &moved.new)?,
            );
        }
        Ok(UndoPlan {
            branch: self.request.branch.map(String::from),
            head: self.branch_move.as_ref().and_then(|it| it.new.clone()),
            moves_head: self.branch_move.is_some(),
            paths: paths.iter().map(|it| it.display().to_string()).collect(),
        })
    }

    /// Moves the branch, and then changes the uncommitted files.
    pub fn apply(self) -> Result<Restored> {
        let mut reference = None;
        if let Some(moved) = &self.branch_move {
            tracing::debug!(from = ?moved.old, to = ?moved.new, "undoing commits");
            if let Some(old) = &moved.old {
                let name = run_reference(&file_name(self.request.run_dir), self.request.label);
                moved
                    .repository
                    .git
                    .run("update-ref", &[&name, old.as_str()])?;
                reference = Some(name);
            }
            if let Some(refusal) = self.move_branch(moved)? {
                return Err(UndoError::Obstructed(explain(&refusal)).into());
            }
        }
        self.patch.write(&self.store, &self.files, None)?;
        Ok(Restored {
            reference,
            shelf: None,
            not_restored: self.too_large,
        })
    }

    /// Moves the branch, and the files if it is checked out. Returns git's words if it refuses.
    fn move_branch(&self, moved: &BranchMove<'_>) -> Result<Option<String>> {
        let repository = moved.repository;
        let git = &repository.git;
        let name = self.request.branch;
        let new = moved.new.as_ref().map(CommitId::as_str);
        if repository.branch()?.as_deref() != name {
            let args = [name.unwrap_or_default(), new.unwrap_or_default()];
            return git
                .command("branch --quiet --force")
                .args(args)
                .in_english()
                .refusal();
        }
        let tree = git.tree_id(&moved.new)?;
        let checkout = git.command("checkout --quiet --no-overwrite-ignore");
        let command = match (name, new) {
            (Some(name), Some(new)) => checkout.args(["-B", name, new]),
            (None, Some(new)) => checkout.args(["--detach", new]),
            (_, None) => git.command("read-tree -m -u HEAD").args([&tree.0]),
        };
        git.try_run("update-index -q --refresh", &[])?;
        let refusal = move_checkout(
            repository,
            self.backlog.as_ref(),
            &moved.old,
            &tree,
            command,
        )?;
        if refusal.is_none() && new.is_none() {
            git.run("update-ref -d HEAD", &[])?;
        }
        Ok(refusal)
    }

    /// Merges the delivered patches, each forwards or in reverse, with the files as they are now.
    fn plan_patches(&mut self) -> Result<()> {
        let mut patches = Vec::new();
        for id in self.request.removed.patches.iter().rev() {
            patches.push(self.store.get_json::<Patch>(id)?.reversed());
        }
        for id in &self.request.added.patches {
            patches.push(self.store.get_json(id)?);
        }
        let mut conflicts = Vec::new();
        for (path, Change { before, after }) in patches.into_iter().flat_map(|it| it.changes) {
            let now = self.store.capture(&self.files, &path)?;
            let name = path.display().to_string();
            let change = self.patch.changes.entry(path).or_insert(Change {
                before: now.clone(),
                after: now,
            });
            match self.store.merge(&before, &change.after, &after)? {
                // A file too large for the store cannot be brought back, so it is not taken away.
                _ if !before.is_saved() || !after.is_saved() => self.too_large.push(name),
                Some(merged) => change.after = merged,
                None => conflicts.push(name),
            }
        }
        if !conflicts.is_empty() {
            return Err(UndoError::FileConflict(conflicts).into());
        }
        self.patch.changes.retain(|_, it| it.before != it.after);
        Ok(())
    }

    /// Merges the changes to the stories' statuses with the backlog as it is now.
    fn plan_backlog(&mut self) -> Result<()> {
        let (Some(path), Some((_, changes))) = (&self.backlog, &self.request.backlog) else {
            return Ok(());
        };
        let now = self.store.capture(&self.files, path)?;
        let file = |bytes| {
            self.store
                .put(bytes)
                .map(|it| Content::file(it, now.is_executable()))
        };
        let mut after = now.clone();
        for [from, to] in changes {
            // The user's own edits of the backlog count for more than the statuses.
            after = self
                .store
                .merge(&file(from)?, &after, &file(to)?)?
                .unwrap_or(after);
        }
        if after != now {
            self.patch.insert(path.clone(), now, after);
        }
        Ok(())
    }
}

/// Works out where the branch goes. If the run's commits are at its tip, it simply moves. If the
/// user has committed since, it gets a commit that reverts them.
fn plan_commits<'a>(request: &RevertRequest<'a>) -> Result<Option<BranchMove<'a>>> {
    let Some(repository) = request.repository else {
        return Ok(None);
    };
    let git = &repository.git;
    let old = repository.tip_of(request.branch)?;
    let mut tip = old.clone();
    let mut to_apply = Vec::new();
    for (commit, is_delivered) in request.removed.commits.iter().rev() {
        let is_on_branch = |tip: &Option<CommitId>| match tip {
            Some(tip) => git.contains(tip, commit),
            None => Ok(false),
        };
        if to_apply.is_empty() && tip.as_ref() == Some(commit) {
            tip = git.parent(commit)?;
        } else if *is_delivered || is_on_branch(&tip)? {
            to_apply.push((commit, Direction::Revert));
        }
    }
    for (commit, _) in request
        .added
        .commits
        .iter()
        .filter(|(_, is_delivered)| *is_delivered)
    {
        if to_apply.is_empty() && git.parent(commit)? == tip {
            tip = Some(commit.clone());
        } else {
            to_apply.push((commit, Direction::Reapply));
        }
    }
    let new = match tip {
        Some(parent) if !to_apply.is_empty() => Some(commit_on(
            git,
            &file_name(request.run_dir),
            parent,
            &to_apply,
        )?),
        tip => tip,
    };
    Ok((new != old).then_some(BranchMove {
        repository,
        old,
        new,
    }))
}

/// Makes one commit on `parent` of these commits' changes. Returns `parent` if they change nothing.
fn commit_on(
    git: &Git,
    run: &str,
    parent: CommitId,
    commits: &[(&CommitId, Direction)],
) -> Result<CommitId> {
    let scratch = git.sandbox.scratch()?;
    let git = git.with_index(scratch.path(), "index");
    git.run("read-tree", &[parent.as_str()])?;
    for &(commit, direction) in commits {
        let before = git.tree_id(&git.parent(commit)?)?;
        let after = TreeId::from(commit);
        let diff = match direction {
            Direction::Revert => git.patch(&after, &before, None)?,
            Direction::Reapply => git.patch(&before, &after, None)?,
        };
        let succeeds = |words| git.run_with_stdin(words, &diff).is_ok();
        // The user may have dropped the commit, and not just rebased it.
        let is_dropped = direction == Direction::Revert
            && !git.contains(&parent, commit)?
            && succeeds("apply --cached --check --reverse");
        if !is_dropped && !diff.is_empty() && !succeeds("apply --cached --3way --whitespace=nowarn")
        {
            return Err(UndoError::CommitConflict(commit.clone()).into());
        }
    }
    let tree = git.write_tree()?;
    if git.differences(&parent, &tree)?.is_empty() {
        return Ok(parent);
    }
    let reverts = commits.iter().any(|(_, it)| *it == Direction::Revert);
    let verb = if reverts { "Revert" } else { "Reapply" };
    let message = format!("{verb} the work of run {run}");
    let id = git.text(
        "commit-tree -p",
        &[parent.as_str(), "-m", &message, &tree.0],
    )?;
    Ok(CommitId::new(id))
}
