//! Uncommitted changes between a copy and the user's checkout, in both directions.
//!
//! The ledger's `synced` has what the user's files held at the last exchange, where that differs
//! from the accepted commit. It is the base of each three-way merge.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use ralph_model::checkout::{PatchDelivery, Undelivered};
use ralph_model::text::list;
use ralph_model::{Shelf, digest};

use super::limit::is_regenerated;
use super::mirror::Mirror;
use super::rebase::Rebase;
use super::repair;
use crate::patch::{Change, Patch};
use crate::path::RepoPath;
use crate::scan::{Files, status};
use crate::store::Content;
use crate::{Result, Workspace, ignored_writes};

/// The run's changes that the user's files lack.
fn outgoing(copy: &mut Workspace) -> Result<Patch> {
    copy.refresh()?;
    let git = copy.repository.git.clone();
    let pending = git.differences(copy.ledger.accepted.as_deref(), copy.scan.head.as_deref())?;
    let pending: BTreeMap<_, _> = pending.into_iter().map(|it| (it.path, it.old)).collect();
    let paths = copy
        .scan
        .dirty
        .keys()
        .chain(pending.keys())
        .chain(copy.ledger.synced.keys());
    let is_work = |path: &&RepoPath| {
        !copy.is_backlog(path) && !copy.is_own_file(path) && !copy.is_build_artifact(path)
    };
    let paths: BTreeSet<_> = paths.filter(is_work).cloned().collect();
    let mut patch = Patch::default();
    for path in paths {
        let after = copy.store.capture(&copy.files, &path)?;
        let edit = copy.ledger.user_edits.get(&path);
        if edit.is_some_and(|edit| edit.without.is_none() && edit.with == after) {
            continue;
        }
        let before = match (copy.ledger.synced.get(&path), pending.get(&path)) {
            (Some(synced), _) => synced.clone(),
            (None, Some(entry)) => copy.store.put_entry(&git, &path, entry)?,
            (None, None) => copy.head_content(&path)?,
        };
        if before != after && !matches!(before, Content::Repository { .. }) {
            patch.changes.insert(path, Change { before, after });
        }
    }
    Ok(patch)
}

/// Applies the run's uncommitted changes to the user's files.
pub(crate) fn deliver(copy: &mut Workspace) -> Result<PatchDelivery> {
    let Some(copies) = copy
        .origin
        .as_ref()
        .filter(|it| it.exchanges_files())
        .map(|it| Arc::clone(&it.copies))
    else {
        return Ok(PatchDelivery::NothingToDeliver);
    };
    let wanted = outgoing(copy)?;
    if wanted.changes.is_empty() {
        return Ok(PatchDelivery::NothingToDeliver);
    }
    if let Some(reason) = repair::undeliverable(copy)?.or(copies.why_elsewhere()?) {
        return Ok(PatchDelivery::Obstructed(reason));
    }
    let patch = match wanted.fit(&mut copy.store, &copies.files)? {
        Ok(patch) => patch,
        Err(conflicts) => {
            let reason = format!(
                "they conflict with yours in {}",
                list(copy.shown_all(&conflicts))
            );
            return Ok(PatchDelivery::Obstructed(reason));
        }
    };
    let id = copy.store.put_json(&patch)?;
    let mut replaced = Files::new();
    for (path, Change { before, after }) in &patch.changes {
        let Some(edit) = copy.ledger.user_edits.get(path).filter(|it| !it.is_rescued) else {
            continue;
        };
        if copy
            .store
            .merge(&copy.start_of(path, edit)?, after, &edit.with)?
            .as_ref()
            != Some(after)
        {
            replaced.insert(path.clone(), before.clone());
        }
    }
    let shelf = copy.save_shelf(&format!("patch-{}-yours", &id[..8]), &replaced)?;
    patch.write(&copy.store, &copies.files, Some(&copy.files))?;
    for path in replaced.keys() {
        copy.ledger
            .user_edits
            .entry(path.clone())
            .and_modify(|edit| edit.is_rescued = true);
    }
    copy.ledger.synced.extend(
        wanted
            .changes
            .into_iter()
            .map(|(path, it)| (path, it.after)),
    );
    Ok(PatchDelivery::Delivered {
        patch: id,
        replaced: shelf,
    })
}

/// The files whose delivered changes the user has taken back, as with `git checkout FILE`, each
/// with the run's version. A file in which they have rewritten the run's lines is not among them.
pub(crate) fn taken_back(copy: &mut Workspace) -> Result<Files> {
    let mut taken_back = Files::new();
    let origin = copy.origin.as_ref().filter(|it| it.exchanges_files());
    let Some(copies) = origin.map(|it| Arc::clone(&it.copies)) else {
        return Ok(taken_back);
    };
    copy.refresh()?;
    let changes = copy.run_changes()?;
    let mut runs = changes.merged;
    runs.extend(
        changes
            .whole
            .into_iter()
            .map(|path| (path.clone(), copy.scan.files[&path].clone())),
    );
    runs.retain(|path, _| copy.ledger.synced.get(path) == copy.scan.files.get(path));
    if runs.is_empty() || copies.why_elsewhere()?.is_some() {
        return Ok(taken_back);
    }
    for (path, content) in runs.into_iter().filter(|(_, content)| content.is_saved()) {
        let users = copy.store.capture(&copies.files, &path)?;
        let merged = copy
            .store
            .merge(&copy.head_content(&path)?, &users, &content)?;
        if merged.is_some_and(|merged| merged != users) {
            taken_back.insert(path.clone(), copy.scan.files[&path].clone());
        }
    }
    Ok(taken_back)
}

/// The user's uncommitted changes that the copy lacks.
fn incoming(copy: &mut Workspace) -> Result<Patch> {
    let mut patch = Patch::default();
    let origin = copy.origin()?;
    let copies = Arc::clone(&origin.copies);
    if !origin.follows_files() || copies.why_elsewhere()?.is_some() {
        return Ok(patch);
    }
    let git = copies.users_git(&copy.repository);
    let users = status(&git, &RepoPath::default())?;
    if users.head != copy.ledger.accepted {
        return Ok(patch);
    }
    let paths = users.dirty.keys().chain(copy.ledger.synced.keys());
    let is_copied = |path: &&RepoPath| {
        let is_left_out = copies
            .excluded
            .iter()
            .any(|it| path.as_path().starts_with(it.as_path()));
        !copy.is_backlog(path) && !copy.is_own_file(path) && !is_left_out
    };
    for path in paths.filter(is_copied).cloned().collect::<BTreeSet<_>>() {
        let after = copy.store.capture(&copies.files, &path)?;
        let in_head = users
            .dirty
            .get(&path)
            .and_then(|dirty| dirty.in_head.as_ref());
        let before = match (copy.ledger.synced.get(&path), in_head) {
            (Some(synced), _) => synced.clone(),
            (None, Some(entry)) => copy.store.put_entry(&copy.repository.git, &path, entry)?,
            (None, None) => Content::Absent,
        };
        if before != after && before.is_saved() && after.is_saved() {
            patch.changes.insert(path, Change { before, after });
        }
    }
    Ok(patch)
}

/// The tip of the user's branch, if the copy's work does not lie on it.
fn newer_tip(copy: &Workspace) -> Result<Option<String>> {
    let tip = copy.origin()?.copies.users_tip()?;
    Ok(tip
        .filter(|_| !copy.repository.is_stand_in)
        .filter(|it| Some(it) != copy.ledger.accepted.as_ref()))
}

pub(crate) fn is_behind(copy: &mut Workspace) -> Result<bool> {
    // A loop may have waited for its turn, but does so before it makes its copy.
    if copy
        .origin
        .as_mut()
        .is_some_and(|origin| std::mem::take(&mut origin.is_new))
    {
        return Ok(false);
    }
    Ok(copy.origin()?.has_slept
        || newer_tip(copy)?.is_some()
        || !incoming(copy)?.changes.is_empty())
}

/// Takes in the user's commits, uncommitted changes and, after a stop, ignored files, as far as
/// they fit with the run's work.
pub(crate) fn follow(copy: &mut Workspace) -> Result<()> {
    if let Some(tip) = newer_tip(copy)? {
        Rebase::new(copy, &tip)?.pick()?;
    }
    let changes = incoming(copy)?.changes;
    let is_cycle_new = copy.ledger.cycle_start == Some(copy.run_tree()?);
    let run = copy.run_changes()?;
    let mut runs = copy.scan.files.clone();
    runs.retain(|path, _| run.whole.contains(path) || run.merged.contains_key(path));
    let mut taken = BTreeSet::new();
    for (path, change) in changes {
        let after = change.after.clone();
        let single = Patch {
            changes: [(path.clone(), change)].into(),
        };
        if let Ok(patch) = single.fit(&mut copy.store, &copy.files)? {
            patch.write(&copy.store, &copy.files, None)?;
            copy.ledger.synced.insert(path.clone(), after);
            taken.insert(path);
        }
    }
    copy.rescan()?;
    copy.give_to_user(taken, &runs)?;
    if is_cycle_new {
        copy.ledger.cycle_start = Some(copy.run_tree()?);
    }
    let origin = copy.origin()?;
    if origin.has_slept && origin.update_ignored()? {
        // Build output of the user's must not pass for newer than the run's sources.
        for path in copy.scan.dirty.keys().chain(&copy.ledger.committed) {
            let file = copy.files.open_file(path.as_path()).map(|it| it.into_std());
            let _ = file.and_then(|file: File| file.set_modified(SystemTime::now()));
        }
        copy.rescan()?;
        copy.note_ignored();
    }
    copy.origin
        .iter_mut()
        .for_each(|origin| origin.has_slept = false);
    Ok(())
}

/// Copies onto shelves what the user's checkout has not received.
pub(crate) fn keep_undelivered(copy: &mut Workspace, label: &str) -> Result<Undelivered> {
    let mut changes = taken_back(copy)?;
    changes.extend(
        outgoing(copy)?
            .changes
            .into_iter()
            .map(|(path, it)| (path, it.after)),
    );
    // A run that is resumed stops again, with other changes.
    let name = format!("{label}-{}", &digest(serde_json::to_vec(&changes)?)[..8]);
    Ok(Undelivered {
        changes: copy.save_shelf(&name, &changes)?,
        ignored: keep_ignored(copy, label)?,
        build_output: ignored_writes::shelved_output(copy),
    })
}

fn keep_ignored(copy: &mut Workspace, label: &str) -> Result<Option<Shelf>> {
    let since = copy.ledger.ignored_at.max(copy.ledger.ignored_kept_at);
    copy.ledger.ignored_kept_at = jiff::Timestamp::now();
    let mut ignored: Vec<_> = copy.scan.ignored.iter().cloned().collect();
    // Outside git, an agent may have made a repository of the project.
    ignored.extend(copy.repository.is_stand_in.then(|| RepoPath::new(b".git")));
    let shared = &copy.origin()?.copies.left_out.shared;
    let mut skipped: Vec<PathBuf> = copy
        .own_files
        .iter()
        .map(|it| it.as_path().to_owned())
        .collect();
    skipped.extend(
        copy.backlog
            .iter()
            .map(|it| it.as_path().to_owned())
            .chain(shared.clone()),
    );
    let name = format!("{label}-ignored");
    let directory = copy.shelves.join(&name);
    let mirror = Mirror {
        skipped: &skipped,
        changed_since: Some(ignored_writes::system_time(since)),
        ..Mirror::new(&copy.repository.root, &directory)
    };
    let is_wanted =
        |path: &Path| !path.ancestors().any(is_regenerated) && !skipped.iter().any(|it| it == path);
    let mut paths = Vec::new();
    for path in ignored.iter().filter(|path| is_wanted(path.as_path())) {
        if mirror.copy(path.as_path())? {
            paths.push(copy.shown(path));
        }
    }
    Ok((!paths.is_empty()).then_some(Shelf {
        name,
        directory,
        paths,
    }))
}

/// Shelves the changes that no commit can hold. Each file goes back to the user's version or, if
/// the agent can make its change again without that, to the committed one.
pub(crate) fn shelve_uncommittable(
    copy: &mut Workspace,
    label: &str,
) -> Result<Option<(Shelf, Vec<String>)>> {
    copy.refresh()?;
    let uncommittable = copy.uncommittable_files()?;
    let name = format!(
        "{label}-{}",
        &digest(serde_json::to_vec(&uncommittable)?)[..8]
    );
    let Some(shelf) = copy.save_shelf(&name, &uncommittable)? else {
        return Ok(None);
    };
    let mut reset = Vec::new();
    for path in uncommittable.keys() {
        let dirty = &copy.scan.dirty[path];
        if dirty.in_head.is_some() && !dirty.is_nested {
            copy.ledger.user_edits.remove(path);
            copy.ledger.synced.remove(path);
            reset.push(copy.shown(path));
        }
        let content = match copy.ledger.user_edits.get(path) {
            Some(edit) => edit.with.clone(),
            None => copy.head_content(path)?,
        };
        copy.store.restore(&copy.files, path, &content)?;
    }
    copy.rescan()?;
    Ok(Some((shelf, reset)))
}
