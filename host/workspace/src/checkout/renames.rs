//! Follows an agent that renames or deletes a file in which the user has uncommitted edits.
//!
//! Under its new name, the user's lines would pass for the run's.

use std::collections::BTreeSet;

use super::state::Checkout;
use crate::content::Content;
use crate::error::Result;
use crate::path::RepoPath;

/// Takes the user's lines out of each renamed file, in a run that commits. Without commits, it lets
/// the renaming stand, since the user gets their lines back under the new name.
pub(super) fn follow(checkout: &mut Checkout) -> Result<()> {
    let commits = checkout.copy()?.source.workflow.ralph_commits();
    let mut has_changed = false;
    for (path, edit) in checkout.ledger.user_edits.clone() {
        let is_file = edit.with.file_blob().is_some() && !checkout.is_backlog(&path);
        if !is_file || !checkout.capture(&path)?.is_absent() {
            continue;
        }
        let committed = checkout.start_of(&path, &edit)?;
        let new_names = similar_new_files(checkout, &edit.with)?;
        if !commits {
            if !new_names.is_empty() {
                checkout.ledger.user_edits.remove(&path);
            }
            continue;
        }
        // `git clean` and `git reset` remove no committed file, so that was done on purpose.
        if !committed.is_absent() {
            checkout.ledger.user_edits.remove(&path);
        }
        for (name, content) in checkout.contents(new_names) {
            let stripped = checkout.store.merge(&edit.with, &committed, &content)?;
            checkout.save_shelf("renamed", &[(name.clone(), content)].into())?;
            checkout.restore(&name, stripped.as_ref().unwrap_or(&committed))?;
            has_changed = true;
        }
    }
    if has_changed {
        checkout.rescan()?;
    }
    Ok(())
}

/// Lists the run's new files that share at least half of their lines with `content`.
fn similar_new_files(checkout: &Checkout, content: &Content) -> Result<Vec<RepoPath>> {
    let lines = |content: &Content| -> Result<BTreeSet<Vec<u8>>> {
        let Some(blob) = content.file_blob() else {
            return Ok(BTreeSet::new());
        };
        let bytes = checkout.store.get(blob)?;
        let lines = bytes.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
        Ok(lines.filter(|it| !it.is_empty()).map(Vec::from).collect())
    };
    let wanted = lines(content)?;
    let mut similar = Vec::new();
    for (path, dirty) in &checkout.scan.dirty {
        if dirty.in_head.is_some() || checkout.has_user_edit(path) || wanted.is_empty() {
            continue;
        }
        let found = lines(&checkout.scan.files[path])?;
        if 2 * found.intersection(&wanted).count() >= wanted.len().max(found.len()) {
            similar.push(path.clone());
        }
    }
    Ok(similar)
}
