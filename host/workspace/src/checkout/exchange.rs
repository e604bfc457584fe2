//! Passes uncommitted changes between a copy and the user's checkout, in both directions.
//!
//! The ledger's `synced` has what the user's files held at the last exchange, where that differs
//! from the accepted commit. It is the base of each three-way merge.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use ralph_model::checkout::{PatchDelivery, Undelivered};
use ralph_model::text::list;
use ralph_model::{CommitId, Shelf};

use super::rebase::Rebase;
use super::state::Checkout;
use super::{attribution, ignored_writes, repair, shelf, stage};
use crate::content::{Content, Files};
use crate::conventions::is_regenerated;
use crate::copy::source::CopySource;
use crate::disk::system_time;
use crate::error::Result;
use crate::git::status::Status;
use crate::patch::{Change, Merged, Patch};
use crate::path::RepoPath;
use crate::tree_sync::TreeSync;

/// Returns the user's checkout, if uncommitted changes pass between it and this one.
fn exchange_partner(checkout: &Checkout) -> Option<Arc<CopySource>> {
    let copy = checkout.copy.as_ref().filter(|it| it.exchanges_files())?;
    Some(Arc::clone(&copy.source))
}

/// Returns the run's changes that the user's files lack.
fn outgoing(checkout: &mut Checkout) -> Result<Patch> {
    checkout.refresh()?;
    let pending = checkout
        .git()
        .differences(&checkout.ledger.accepted, &checkout.scan.head)?;
    let pending = BTreeMap::from_iter(pending.into_iter().map(|it| (it.path, it.old)));
    let mut paths = BTreeSet::from_iter(checkout.scan.dirty.keys().cloned());
    paths.extend(pending.keys().chain(checkout.ledger.synced.keys()).cloned());
    let is_ralphs = |path: &RepoPath| checkout.is_backlog(path) || checkout.is_own_file(path);
    paths.retain(|path| !is_ralphs(path) && !checkout.is_build_artifact(path));
    let mut patch = Patch::default();
    for path in paths {
        let after = checkout.capture(&path)?;
        let ledger = &checkout.ledger;
        if ledger
            .user_edits
            .get(&path)
            .is_some_and(|it| it.is_all_of(&after))
        {
            continue;
        }
        let before = match (ledger.synced.get(&path), pending.get(&path)) {
            (Some(synced), _) => synced.clone(),
            (None, Some(entry)) => checkout.store.put_entry(checkout.git(), &path, entry)?,
            (None, None) => checkout.head_content(&path)?,
        };
        if before != after && !before.is_repository() {
            patch.insert(path, before, after);
        }
    }
    Ok(patch)
}

/// Applies the run's uncommitted changes to the user's files: all of them, or none.
pub(crate) fn deliver(checkout: &mut Checkout) -> Result<PatchDelivery> {
    let Some(source) = exchange_partner(checkout) else {
        return Ok(PatchDelivery::NothingToDeliver);
    };
    let wanted = outgoing(checkout)?;
    if wanted.changes.is_empty() {
        return Ok(PatchDelivery::NothingToDeliver);
    }
    if let Some(reason) = repair::undeliverable(checkout)?.or(source.why_not_on_branch()?) {
        return Ok(PatchDelivery::Obstructed(reason));
    }
    let patch = match wanted.merge(&mut checkout.store, &source.files)? {
        Merged::Clean(patch) => patch,
        Merged::Conflicts(paths) => {
            let names = list(checkout.shown_all(&paths));
            return Ok(PatchDelivery::Obstructed(format!(
                "they conflict with yours in {names}"
            )));
        }
    };
    let id = checkout.store.put_json(&patch)?;
    tracing::debug!(
        patch = id,
        files = patch.changes.len(),
        "delivering changes"
    );
    // Where the run replaces lines that the user has not committed, their version is saved first.
    let mut replaced = Files::new();
    for (path, Change { before, after }) in &patch.changes {
        if let Some(edit) = checkout.ledger.user_edits.get(path)
            && !edit.is_rescued
            && !checkout.holds_edit(path, edit, after)?
        {
            replaced.insert(path.clone(), before.clone());
        }
    }
    let shelf = checkout.save_shelf(&format!("patch-{}-yours", &id[..8]), &replaced)?;
    patch.write(&checkout.store, &source.files, Some(&checkout.files))?;
    for (path, edit) in &mut checkout.ledger.user_edits {
        edit.is_rescued |= replaced.contains_key(path);
    }
    checkout.ledger.synced.extend(wanted.into_results());
    Ok(PatchDelivery::Delivered {
        patch: id,
        replaced: shelf,
    })
}

/// Returns the run's version of each file whose delivered changes the user has reverted, as with
/// `git checkout FILE`. A file in which they have rewritten the run's lines is not among them.
pub(crate) fn reverted_by_user(checkout: &mut Checkout) -> Result<Files> {
    let mut reverted = Files::new();
    let Some(source) = exchange_partner(checkout) else {
        return Ok(reverted);
    };
    checkout.refresh()?;
    let changes = checkout.run_changes()?;
    let mut delivered = changes.merged;
    delivered.extend(checkout.contents(changes.whole));
    delivered.retain(|path, _| checkout.ledger.synced.get(path) == checkout.scan.files.get(path));
    if delivered.is_empty() || source.why_not_on_branch()?.is_some() {
        return Ok(reverted);
    }
    for (path, content) in delivered.into_iter().filter(|(_, it)| it.is_saved()) {
        let users = checkout.store.capture(&source.files, &path)?;
        let reapplied = checkout
            .store
            .merge(&checkout.head_content(&path)?, &users, &content)?;
        if reapplied.is_some_and(|it| it != users) {
            reverted.extend(checkout.contents([path]));
        }
    }
    Ok(reverted)
}

/// Returns the user's uncommitted changes that the copy lacks.
fn incoming(checkout: &mut Checkout) -> Result<Patch> {
    let mut patch = Patch::default();
    let source = Arc::clone(&checkout.copy()?.source);
    if !checkout.copy()?.follows_files() || source.why_not_on_branch()?.is_some() {
        return Ok(patch);
    }
    let users = Status::read(
        &source.users_git(&checkout.repository),
        &RepoPath::default(),
    )?;
    if users.head != checkout.ledger.accepted {
        return Ok(patch);
    }
    let mut paths = BTreeSet::from_iter(users.dirty.keys().cloned());
    paths.extend(checkout.ledger.synced.keys().cloned());
    let is_ralphs = |path: &RepoPath| checkout.is_backlog(path) || checkout.is_own_file(path);
    paths.retain(|path| !is_ralphs(path) && !path.is_under_any(&source.excluded));
    for path in paths {
        let after = checkout.store.capture(&source.files, &path)?;
        let in_head = users.dirty.get(&path).and_then(|it| it.in_head.as_ref());
        let before = match (checkout.ledger.synced.get(&path), in_head) {
            (Some(synced), _) => synced.clone(),
            (None, Some(entry)) => checkout.store.put_entry(checkout.git(), &path, entry)?,
            (None, None) => Content::Absent,
        };
        if before != after && before.is_saved() && after.is_saved() {
            patch.insert(path, before, after);
        }
    }
    Ok(patch)
}

/// Returns the tip of the user's branch, if the copy's work does not lie on it.
fn newer_tip(checkout: &Checkout) -> Result<Option<CommitId>> {
    let tip = checkout.copy()?.source.users_tip()?;
    let is_newer = !checkout.repository.is_stand_in && tip != checkout.ledger.accepted;
    Ok(tip.filter(|_| is_newer))
}

/// Whether the user may have changed something that [`follow`] would take in.
pub(crate) fn is_behind(checkout: &mut Checkout) -> Result<bool> {
    // A loop may have waited for its turn, but does so before it makes its copy.
    if let Some(copy) = &mut checkout.copy
        && std::mem::take(&mut copy.is_new)
    {
        return Ok(false);
    }
    Ok(checkout.copy()?.is_resumed
        || newer_tip(checkout)?.is_some()
        || !incoming(checkout)?.changes.is_empty())
}

/// Takes in the user's commits, uncommitted changes and, after a stop, ignored files, as far as
/// they fit with the run's work.
pub(crate) fn follow(checkout: &mut Checkout) -> Result<()> {
    if let Some(tip) = newer_tip(checkout)? {
        Rebase::new(checkout, &tip)?.pick()?;
    }
    let changes = incoming(checkout)?.changes;
    let is_cycle_new = stage::is_cycle_new(checkout)?;
    let run = checkout.run_changes()?;
    let run_versions = checkout.contents(run.whole.into_iter().chain(run.merged.into_keys()));
    let mut taken = BTreeSet::new();
    // Each file is merged by itself, so that one in conflict does not keep the others out.
    for (path, Change { before, after }) in changes {
        let mut single = Patch::default();
        single.insert(path.clone(), before, after.clone());
        if let Merged::Clean(patch) = single.merge(&mut checkout.store, &checkout.files)? {
            patch.write(&checkout.store, &checkout.files, None)?;
            checkout.ledger.synced.insert(path.clone(), after);
            taken.insert(path);
        }
    }
    tracing::debug!(files = taken.len(), "took in the user's changes");
    checkout.rescan()?;
    attribution::attribute_to_user(checkout, taken, &run_versions)?;
    if is_cycle_new {
        checkout.ledger.cycle_start = Some(stage::run_tree(checkout)?);
    }
    if checkout.copy()?.is_resumed && checkout.copy()?.update_ignored()? {
        // Build output of the user's must not pass for newer than the run's sources.
        for path in checkout.scan.dirty.keys().chain(&checkout.ledger.committed) {
            checkout.files.set_modified(path, SystemTime::now());
        }
        checkout.rescan()?;
        attribution::note_ignored(checkout);
    }
    if let Some(copy) = &mut checkout.copy {
        copy.is_resumed = false;
    }
    Ok(())
}

/// Copies onto shelves what the user's checkout has not received.
pub(crate) fn keep_undelivered(checkout: &mut Checkout, label: &str) -> Result<Undelivered> {
    let mut changes = reverted_by_user(checkout)?;
    changes.extend(outgoing(checkout)?.into_results());
    Ok(Undelivered {
        changes: shelf::save_by_content(checkout, label, &changes)?,
        ignored: keep_ignored(checkout, label)?,
        build_output: ignored_writes::shelved_output(checkout),
    })
}

/// Copies onto a shelf the ignored files that the run has written, other than those that a build or
/// an installer would make again.
fn keep_ignored(checkout: &mut Checkout, label: &str) -> Result<Option<Shelf>> {
    let since = checkout
        .ledger
        .ignored_at
        .max(checkout.ledger.ignored_kept_at);
    checkout.ledger.ignored_kept_at = jiff::Timestamp::now();
    // Outside git, an agent may have made a repository of the project.
    let new_repository = checkout
        .repository
        .is_stand_in
        .then(|| RepoPath::of(".git"));
    let ralphs = checkout
        .own_files
        .iter()
        .chain(&checkout.backlog)
        .chain(&checkout.source_folder);
    let mut skipped = checkout.copy()?.source.left_out.shared.clone();
    skipped.extend(ralphs.map(|path| path.to_path_buf()));
    let name = format!("{label}-ignored");
    let directory = checkout.shelves.directory.join(&name);
    let sync = TreeSync {
        skipped: &skipped,
        changed_since: Some(system_time(since)),
        ..TreeSync::new(&checkout.repository.root, &directory)
    };
    let mut paths = Vec::new();
    for path in checkout.scan.ignored.iter().chain(&new_repository) {
        let is_skipped = skipped.iter().any(|it| *it == **path);
        if !is_skipped && !path.ancestors().any(is_regenerated) && sync.copy(path)? {
            paths.push(checkout.shown(path));
        }
    }
    Ok(checkout.shelves.describe(&name, paths))
}
