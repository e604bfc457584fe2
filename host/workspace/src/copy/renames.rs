//! Follows an agent that renames or deletes a file in which the user has uncommitted edits.
//!
//! Under its new name, the user's lines would pass for the run's.

use std::collections::BTreeSet;

use ralph_model::Committer;

use crate::path::RepoPath;
use crate::store::Content;
use crate::{Result, Workspace};

/// In a run that commits, takes the user's lines out of each renamed file. Without commits, it lets
/// the renaming stand, since the user gets their lines back under the new name.
pub(super) fn follow(copy: &mut Workspace) -> Result<()> {
    let commits = copy.origin()?.copies.workflow.committer == Committer::Ralph;
    let mut has_changed = false;
    for (path, edit) in copy.ledger.user_edits.clone() {
        let is_file = matches!(edit.with, Content::File { .. }) && !copy.is_backlog(&path);
        if !is_file || copy.store.capture(&copy.files, &path)? != Content::Absent {
            continue;
        }
        let committed = copy.start_of(&path, &edit)?;
        let new_names = similar_new_files(copy, &edit.with)?;
        // `git clean` and `git reset` remove no committed file, so that was done on purpose.
        let stands = if commits {
            committed != Content::Absent
        } else {
            !new_names.is_empty()
        };
        if stands {
            copy.ledger.user_edits.remove(&path);
        }
        for name in new_names.iter().filter(|_| commits) {
            let content = copy.scan.files[name].clone();
            let stripped = copy.store.merge(&edit.with, &committed, &content)?;
            copy.save_shelf("renamed", &[(name.clone(), content)].into())?;
            copy.store
                .restore(&copy.files, name, &stripped.unwrap_or(committed.clone()))?;
            has_changed = true;
        }
    }
    if has_changed { copy.rescan() } else { Ok(()) }
}

/// The run's new files that have at least half of these lines.
fn similar_new_files(copy: &Workspace, content: &Content) -> Result<Vec<RepoPath>> {
    let lines = |content: &Content| -> Result<BTreeSet<Vec<u8>>> {
        let Content::File { blob, .. } = content else {
            return Ok(BTreeSet::new());
        };
        let bytes = copy.store.get(blob)?;
        let lines = bytes.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
        Ok(lines
            .filter(|line| !line.is_empty())
            .map(Vec::from)
            .collect())
    };
    let wanted = lines(content)?;
    let mut similar = Vec::new();
    for (path, dirty) in &copy.scan.dirty {
        if dirty.in_head.is_some() || copy.ledger.user_edits.contains_key(path) || wanted.is_empty()
        {
            continue;
        }
        let found = lines(&copy.scan.files[path])?;
        if 2 * found.intersection(&wanted).count() >= wanted.len().max(found.len()) {
            similar.push(path.clone());
        }
    }
    Ok(similar)
}
