//! Undoes a run in place: brings back the branch, the index and the files of a snapshot.

use std::collections::BTreeSet;

use ralph_model::ports::ProjectFiles;
use ralph_model::{CommitId, Shelf};

use super::snapshot::Snapshot;
use super::state::Checkout;
use super::{attribution, history, shelf, stage};
use crate::error::{Result, UndoError};
use crate::path::RepoPath;

/// What an undo would change.
pub struct UndoPlan {
    /// The branch that it concerns, or `None` for a detached HEAD.
    pub branch: Option<String>,
    /// The commit that the branch would go to, or `None` if it would have none.
    pub head: Option<CommitId>,
    /// Whether the branch would move, or another would be checked out.
    pub moves_head: bool,
    /// The files that would change.
    pub paths: Vec<String>,
}

/// What an undo has done.
pub struct Restored {
    /// The reference that holds the commits which have left the branch.
    pub reference: Option<String>,
    /// The shelf that holds the files which were replaced or removed.
    pub shelf: Option<Shelf>,
    /// The files that were too large for a snapshot, or lie in a repository inside this one.
    pub not_restored: Vec<String>,
}

/// Works out what [`restore`] would change.
pub(crate) fn plan(checkout: &mut Checkout, target: Snapshot) -> Result<UndoPlan> {
    if let Some(head) = &target.head
        && !checkout.git().has_object(head.as_str())?
    {
        return Err(UndoError::LostCommit(head.clone()).into());
    }
    checkout.rescan()?;
    let mut paths = differing_paths(checkout, &target);
    paths.extend(checkout.committed_since(&target)?);
    Ok(UndoPlan {
        paths: checkout.shown_all(&paths),
        moves_head: target.head != checkout.scan.head || target.branch != checkout.scan.branch,
        branch: target.branch,
        head: target.head,
    })
}

/// Puts the checkout back to a snapshot. Files that git ignores are left as they are.
pub(crate) fn restore(checkout: &mut Checkout, label: &str, target: &Snapshot) -> Result<Restored> {
    history::quit_operation(checkout)?;
    let reference = restore_head(checkout, label, target)?;
    restore_index(checkout, target)?;
    checkout.ledger = target.ledger.clone();
    checkout.head_diff = None;
    checkout.rescan()?;
    attribution::attribute_unignored_to_user(checkout, &target.files);
    let paths = differing_paths(checkout, target);
    let shelf = shelf::shelve_paths(checkout, label, paths, &target.files)?;
    // Shelving has changed the index.
    restore_index(checkout, target)?;
    checkout.git().refresh_index()?;
    checkout.rescan()?;
    if target.index.file_blob().is_none() {
        stage::restore_staging(checkout)?;
    }
    let mut not_restored = Vec::new();
    for path in differing_paths(checkout, target) {
        let wanted = target.files.get(&path);
        let dirty = checkout.scan.dirty.get(&path);
        let is_tracked = dirty.is_some_and(|it| it.is_nested || it.in_head.is_some());
        if (wanted.is_some() || is_tracked) && wanted != Some(&checkout.capture(&path)?) {
            not_restored.push(checkout.shown(&path));
        }
    }
    Ok(Restored {
        reference,
        shelf,
        not_restored,
    })
}

/// Lists the paths that differ from a snapshot's, the backlog included.
fn differing_paths(checkout: &Checkout, target: &Snapshot) -> BTreeSet<RepoPath> {
    let mut paths = shelf::paths_to_reset(checkout, &target.files);
    let differs = |path: &RepoPath| target.files.get(path) != checkout.scan.files.get(path);
    paths.extend(checkout.backlog.clone().filter(differs));
    paths
}

/// Checks out the snapshot's branch at its commit, and leaves the files alone. Returns the
/// reference that keeps the commit which was checked out before.
fn restore_head(checkout: &Checkout, label: &str, target: &Snapshot) -> Result<Option<String>> {
    let git = checkout.git();
    let head = &checkout.scan.head;
    let reference = match head {
        Some(tip) if *head != target.head => Some(history::keep_commit(checkout, label, tip)?),
        _ => None,
    };
    let name = match &target.branch {
        Some(branch) => format!("refs/heads/{branch}"),
        None => "HEAD".to_owned(),
    };
    // That branch may have commits of its own, if another is checked out.
    let branch_tip = git.resolve(&name)?;
    if let Some(tip) = &branch_tip
        && branch_tip != target.head
        && branch_tip != *head
    {
        history::keep_commit(checkout, &format!("{label}-branch"), tip)?;
    }
    match &target.head {
        Some(id) => git.run(
            "update-ref --no-deref -m",
            &["ralph: undo", &name, id.as_str()],
        )?,
        None => git.run("update-ref -d", &[&name])?,
    };
    if target.branch.is_some() {
        git.run("symbolic-ref HEAD", &[&name])?;
    }
    Ok(reference)
}

/// Puts the snapshot's index file back or, if it has none, fills the index from its commit.
fn restore_index(checkout: &Checkout, target: &Snapshot) -> Result<()> {
    let git = checkout.git();
    match target.index.file_blob() {
        Some(blob) => checkout
            .git_files
            .write("index".as_ref(), &checkout.store.get(blob)?)?,
        None => _ = git.run("read-tree --reset -i", &[&git.tree_id(&target.head)?.0])?,
    }
    Ok(())
}
