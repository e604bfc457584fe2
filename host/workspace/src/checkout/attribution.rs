//! Records in the ledger which changes are the user's, and which are the output of checks. Whatever
//! is neither counts as the run's work.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;

use super::ledger::UserEdit;
use super::snapshot::Snapshot;
use super::state::Checkout;
use crate::content::Files;
use crate::disk;
use crate::error::Result;
use crate::path::RepoPath;

/// The endings of the lock files that a package manager may write during a check.
const LOCK_FILES: &str = "Cargo.lock Gemfile.lock go.sum package-lock.json pnpm-lock.yaml \
    poetry.lock uv.lock yarn.lock";

/// Records the present state of `paths` as the user's edits. `run_versions` has what they held
/// before, where that included a change of the run's, which then stays the run's.
pub(crate) fn attribute_to_user(
    checkout: &mut Checkout,
    paths: BTreeSet<RepoPath>,
    run_versions: &Files,
) -> Result<()> {
    for path in paths {
        checkout.ledger.build_artifacts.remove(&path);
        let earlier = checkout.ledger.user_edits.remove(&path);
        let Some(dirty) = checkout.scan.dirty.get(&path) else {
            continue;
        };
        let mut edit = UserEdit::over_head(checkout.scan.files[&path].clone());
        edit.staged.clone_from(&dirty.staged);
        edit.without = match (run_versions.get(&path), &earlier) {
            (Some(content), Some(earlier)) => checkout.without_edit(&path, earlier, content)?,
            (content, _) => content.cloned(),
        };
        checkout.ledger.user_edits.insert(path, edit);
    }
    Ok(())
}

/// Records every change since a snapshot as the user's. Returns what a reviewer should be told.
pub(crate) fn attribute_changes_to_user(
    checkout: &mut Checkout,
    before: &Snapshot,
) -> Result<Option<String>> {
    note_surroundings(checkout)?;
    let mut paths = checkout.changed_since(&before.files);
    // Until the user touches these again, there is nothing more of theirs to lose.
    let mut rescued = checkout.ledger.user_edits.clone();
    rescued.retain(|path, edit| edit.is_rescued && !paths.contains(path));
    paths.extend(checkout.ledger.user_edits.keys().cloned());
    let mut run_versions = before.files.clone();
    run_versions.retain(|path, _| before.run_paths.contains(path));
    if before.head != checkout.scan.head {
        checkout.ledger.accepted.clone_from(&checkout.scan.head);
        for path in checkout.committed_since(before)? {
            run_versions.remove(&path);
            paths.insert(path);
        }
    }
    attribute_to_user(checkout, paths, &run_versions)?;
    for (path, edit) in &mut checkout.ledger.user_edits {
        edit.is_rescued = rescued.contains_key(path);
    }
    let change = checkout.branch_change(before);
    Ok(change.map(|change| format!("The checkout was {change}.")))
}

/// Records the ignored files and the other branches as the user's. An agent may merge such a
/// branch, but has not made its commits.
pub(crate) fn note_surroundings(checkout: &mut Checkout) -> Result<()> {
    note_ignored(checkout);
    let words = "for-each-ref --format=%(if)%(HEAD)%(then)%(else)%(objectname)%(end) refs/heads \
        refs/remotes refs/tags";
    let tips = checkout.git().run(words, &[])?;
    checkout.ledger.known_tips = Some(checkout.store.put(&tips)?);
    Ok(())
}

/// Records the ignored files as the user's.
pub(crate) fn note_ignored(checkout: &mut Checkout) {
    checkout.ledger.ignored.clone_from(&checkout.scan.ignored);
    checkout.ledger.ignored_at = Timestamp::now();
}

/// Records as the user's edits those of their ignored files, such as `.env`, that git has come to
/// see since `before`: an agent may have dropped the rule that hid them, or added them by force.
pub(crate) fn attribute_unignored_to_user(checkout: &mut Checkout, before: &Files) {
    let ledger = &mut checkout.ledger;
    for (path, content) in &checkout.scan.files {
        if before.contains_key(path) {
            continue;
        }
        let was_ignored = |path: &Path| ledger.ignored.contains(&RepoPath::of(path));
        // A new file in an ignored directory is the agent's.
        let is_old = || !disk::has_changed(&checkout.repository.root.join(path), ledger.ignored_at);
        if was_ignored(path) || (path.parents().any(was_ignored) && is_old()) {
            let edit = UserEdit::over_head(content.clone());
            ledger.user_edits.entry(path.clone()).or_insert(edit);
        }
    }
}

/// Accounts for what the checks have done to the files since `before`.
///
/// A new file is a build artifact. A change to a tracked one belongs with the run's work, as does a
/// lock file which that work has brought about.
pub(crate) fn note_build_artifacts(checkout: &mut Checkout, before: &Snapshot) {
    let has_work = !before.run_paths.is_empty() || before.head != checkout.ledger.base;
    for path in checkout.changed_since(&before.files) {
        let Some(dirty) = checkout.scan.dirty.get(&path) else {
            continue;
        };
        let now = checkout.scan.files[&path].clone();
        let ledger = &mut checkout.ledger;
        let is_new = !before.files.contains_key(&path) && dirty.in_head.is_none();
        let has_ending = |ending: &str| path.bytes().ends_with(ending.as_bytes());
        let is_work = has_work && LOCK_FILES.split_whitespace().any(has_ending);
        if (is_new && !is_work) || ledger.build_artifacts.contains_key(&path) {
            ledger.build_artifacts.insert(path, now);
        } else if let Some(edit) = ledger.user_edits.get_mut(&path)
            && before.files.get(&path) == Some(&edit.with)
        {
            // A formatter has changed a file that only the user had edited.
            edit.with = now;
        }
    }
    if !has_work {
        note_ignored(checkout);
    }
}
