//! Takes changes out of the work tree, after copying them onto a shelf.

use std::collections::BTreeSet;

use ralph_model::checkout::Uncommittable;
use ralph_model::{Shelf, digest};

use super::snapshot::Snapshot;
use super::stage;
use super::state::Checkout;
use crate::content::{Content, Files};
use crate::error::Result;
use crate::git::objects::path_list;
use crate::path::RepoPath;

/// Shelves the run's changes to the files that are shown by these names.
pub(crate) fn shelve_named(
    checkout: &mut Checkout,
    label: &str,
    names: &[String],
) -> Result<Option<Shelf>> {
    checkout.rescan()?;
    let names = BTreeSet::from_iter(names);
    let changes = checkout.run_changes()?;
    let mut paths =
        BTreeSet::from_iter(changes.whole.into_iter().chain(changes.merged.into_keys()));
    paths.retain(|path| names.contains(&checkout.shown(path)));
    shelve_paths(checkout, label, paths, &checkout.ledger.user_versions())
}

/// Shelves every uncommitted change since a snapshot. What has been committed since stays.
pub(crate) fn shelve_since(
    checkout: &mut Checkout,
    label: &str,
    before: &Snapshot,
) -> Result<Option<Shelf>> {
    checkout.rescan()?;
    let committed = checkout.committed_since(before)?;
    let mut targets = before.files.clone();
    targets.retain(|path, _| !committed.contains(path));
    // The user's edits are theirs again, even if the agent had discarded them.
    for (path, edit) in &before.ledger.user_edits {
        if targets.contains_key(path) {
            checkout
                .ledger
                .user_edits
                .insert(path.clone(), edit.clone());
        }
    }
    let mut paths = paths_to_reset(checkout, &targets);
    // An agent that only ran the tests has edited nothing, so their output stays as it is now.
    for path in std::mem::take(&mut checkout.ledger.build_artifacts).into_keys() {
        paths.remove(&path);
        if let Some(now) = checkout.scan.files.get(&path) {
            checkout.ledger.build_artifacts.insert(path, now.clone());
        }
    }
    shelve_paths(checkout, label, paths, &targets)
}

/// Lists the paths that differ from `targets`. A file of the user's that has only come into git's
/// view since is not among them.
pub(crate) fn paths_to_reset(checkout: &Checkout, targets: &Files) -> BTreeSet<RepoPath> {
    let mut paths = checkout.changed_since(targets);
    paths.retain(|path| targets.contains_key(path) || !checkout.has_user_edit(path));
    paths
}

/// Shelves these paths, and gives each the content in `targets`, or else that in HEAD. A path that
/// cannot be given that content is left alone.
pub(crate) fn shelve_paths(
    checkout: &mut Checkout,
    label: &str,
    mut paths: BTreeSet<RepoPath>,
    targets: &Files,
) -> Result<Option<Shelf>> {
    paths.retain(
        |path| match (targets.get(path), checkout.scan.dirty.get(path)) {
            (Some(target), _) => target.is_saved(),
            (None, Some(dirty)) => !dirty.is_nested && !checkout.scan.files[path].is_repository(),
            (None, None) => false,
        },
    );
    let mut contents = Files::new();
    for path in &paths {
        contents.insert(path.clone(), checkout.capture(path)?);
    }
    let shelf = checkout.save_shelf(label, &contents)?;

    let mut to_write = Vec::new();
    let mut from_head = Vec::new();
    let mut to_unstage = Vec::new();
    for path in &paths {
        let dirty = checkout.scan.dirty.get(path).cloned().unwrap_or_default();
        match (targets.get(path), &dirty.in_head) {
            // Removals come first, since a file may have to take the place of a directory.
            (Some(Content::Absent), _) | (None, None) => {
                checkout.restore(path, &Content::Absent)?;
            }
            (Some(content), _) => to_write.push((path, content)),
            (None, Some(_)) => from_head.push(path),
        }
        to_unstage.extend(dirty.unstaged_entry().map(|entry| (path, entry)));
    }
    for (path, content) in to_write {
        checkout.restore(path, content)?;
    }
    if !from_head.is_empty() {
        let git = stage::private_index(checkout, &checkout.scan.head)?;
        git.run_with_stdin(
            "checkout-index --force -z --stdin",
            &path_list(from_head.clone()),
        )?;
    }
    // Git knows of no permissions but that to execute.
    for path in from_head {
        if let Some(content) = checkout.capture(path)?.with_permissions_of(&contents[path]) {
            checkout.restore(path, &content)?;
        }
    }
    checkout.git().set_index_entries(to_unstage)?;
    if !paths.is_empty() {
        checkout.rescan()?;
        stage::restore_staging(checkout)?;
    }
    Ok(shelf)
}

/// Shelves a copy's changes that no commit can hold. Each file goes back to the user's version or,
/// if the agent can make its change again without that, to the committed one.
pub(crate) fn shelve_uncommittable(
    checkout: &mut Checkout,
    label: &str,
) -> Result<Option<Uncommittable>> {
    checkout.refresh()?;
    let uncommittable = checkout.uncommittable_files()?;
    let Some(shelf) = save_by_content(checkout, label, &uncommittable)? else {
        return Ok(None);
    };
    let mut reset = Vec::new();
    for path in uncommittable.keys() {
        let dirty = &checkout.scan.dirty[path];
        if dirty.in_head.is_some() && !dirty.is_nested {
            checkout.ledger.forget_edit(path);
            reset.push(checkout.shown(path));
        }
        let content = match checkout.ledger.user_edits.get(path) {
            Some(edit) => edit.with.clone(),
            None => checkout.head_content(path)?,
        };
        checkout.restore(path, &content)?;
    }
    checkout.rescan()?;
    Ok(Some(Uncommittable { shelf, reset }))
}

/// Copies files onto a shelf that is named for their content too. A resumed run may use the same
/// label again, for other changes.
pub(crate) fn save_by_content(
    checkout: &Checkout,
    label: &str,
    files: &Files,
) -> Result<Option<Shelf>> {
    let digest = digest(serde_json::to_vec(files)?);
    checkout.save_shelf(&format!("{label}-{}", &digest[..8]), files)
}
