//! Repairs a copy that an agent has damaged or a crash has left half changed, and finds work in it
//! that would damage the user's checkout.

use std::collections::BTreeSet;
use std::path::Path;

use ralph_model::CommitId;
use ralph_model::text::list;
use ralph_process::real_path;

use super::snapshot::Snapshot;
use super::state::Checkout;
use super::{history, renames, stage};
use crate::content::{Content, removals_first};
use crate::conventions::is_build_output;
use crate::disk;
use crate::error::Result;
use crate::files::ConfinedFiles;
use crate::path::RepoPath;

/// Makes a copy's `.git` usable again. Returns whether it had to be made anew, at `accepted`.
pub(crate) fn repair_git(checkout: &mut Checkout, accepted: Option<&CommitId>) -> Result<bool> {
    let is_new = checkout
        .copy()?
        .repair_git(&checkout.repository, accepted)?;
    checkout.git_files = ConfinedFiles::open(&checkout.repository.git_dir)?;
    Ok(is_new)
}

/// Gives a copy the commit, the files and the ledger of a snapshot. Ignored files stay as they are.
pub(crate) fn roll_back(checkout: &mut Checkout, target: Snapshot) -> Result<()> {
    tracing::debug!(head = ?target.head, "rolling a copy back");
    let git = checkout.git().clone();
    repair_git(checkout, target.ledger.accepted.as_ref())?;
    history::quit_operation(checkout)?;
    let head = match target.head {
        Some(commit) if checkout.copy()?.source.provide(&git, &commit)? => Some(commit),
        // The files of a pending commit that is lost are in the snapshot all the same.
        _ => target.ledger.accepted.clone(),
    };
    checkout.ledger = target.ledger;
    history::forget_lost_cycle_start(checkout)?;
    if let Some(head) = head {
        git.reset("--hard", head.as_str())?;
    } else {
        git.run("update-ref -d HEAD", &[])?;
        git.run("read-tree --empty", &[])?;
    }
    checkout.head_diff = None;
    checkout.rescan()?;
    let mut wanted = target.files;
    for path in checkout.scan.dirty.keys() {
        if !checkout.is_backlog(path) && !wanted.contains_key(path) {
            wanted.insert(path.clone(), checkout.head_content(path)?);
        }
    }
    for (path, content) in removals_first(&wanted) {
        let now = checkout.capture(path)?;
        if now == *content || checkout.restore(path, content)? {
            continue;
        }
        // A file too large to be saved is known by its inode, which is another in a new copy.
        if let Some(edit) = checkout.ledger.user_edits.get_mut(path) {
            edit.with = now.clone();
            checkout.ledger.synced.insert(path.clone(), now);
        }
    }
    checkout.rescan()?;
    stage::restore_staging(checkout)
}

/// Brings back what an agent has discarded of the user's uncommitted edits and ignored files, which
/// the checks may need. Returns what a reviewer should be told.
pub(crate) fn restore_user_files(checkout: &mut Checkout) -> Result<Option<String>> {
    renames::follow(checkout)?;
    let mut restored = BTreeSet::new();
    for (path, edit) in checkout.ledger.user_edits.clone() {
        let now = checkout.capture(&path)?;
        if checkout.is_backlog(&path) || now == edit.with || edit.with.is_repository() {
            continue;
        }
        let wanted = if checkout.is_dirty(&path) && !now.is_absent() {
            checkout.with_edit(&path, &edit, &now)?
        } else {
            Some(edit.with)
        };
        // After a conflict the agent has changed those very lines, which may be its task.
        let Some(wanted) = wanted.filter(|wanted| *wanted != now) else {
            continue;
        };
        match checkout.restore(&path, &wanted) {
            Ok(true) => _ = restored.insert(path),
            result => {
                tracing::debug!(path = %path.display(), ?result, "cannot restore a user's edit");
                checkout.ledger.forget_edit(&path);
            }
        }
    }
    let copy = checkout.copy()?;
    for path in &checkout.ledger.ignored {
        // With a file or a link in place of one of its directories, it cannot be put back.
        let is_blocked = path.parents().any(|it| checkout.files.is_non_directory(it));
        let place = checkout.full_path(path);
        let is_gone = !is_blocked && !disk::exists(&place) && disk::has_no_links(&place);
        if is_gone && !is_build_output(path) && copy.copy_again(path)? {
            restored.insert(path.clone());
        }
    }
    if restored.is_empty() {
        return Ok(None);
    }
    checkout.rescan()?;
    Ok(Some(format!(
        "The agent discarded its copy of your uncommitted or ignored {}, and got that back. Yours \
         was not touched.",
        list(checkout.shown_all(&restored))
    )))
}

/// Returns what to tell the agent if its work has a link or a file that may never be delivered.
pub(crate) fn undeliverable(checkout: &Checkout) -> Result<Option<String>> {
    let original = &checkout.copy()?.source.root;
    let ledger = &checkout.ledger;
    for (path, content) in &checkout.scan.files {
        let is_link = matches!(content, Content::Link { .. });
        let is_present = is_link || content.file_blob().is_some();
        let is_users = ledger
            .user_edits
            .get(path)
            .is_some_and(|it| it.with == *content);
        if !is_present || is_users || checkout.is_build_artifact(path) {
            continue;
        }
        let name = checkout.shown(path);
        if has_any_under(&ledger.ignored, path) && disk::is_plain_dir(&original.join(path)) {
            return Ok(Some(format!(
                "`{name}` takes the place of a folder that git ignores, which would destroy the \
                 user's files. Remove it."
            )));
        }
        if is_link && leads_out(&checkout.repository.root, path) {
            return Ok(Some(format!(
                "`{name}` is a link that is absolute or leads out of the project, and cannot be \
                 delivered. Remove it, or make it a relative link to a file of the project's."
            )));
        }
    }
    Ok(None)
}

/// Whether any of `paths` is `top`, or lies below it.
fn has_any_under(paths: &BTreeSet<RepoPath>, top: &RepoPath) -> bool {
    let mut candidates = paths
        .range(top..)
        .take_while(|it| it.bytes().starts_with(top.bytes()));
    candidates.any(|path| path.starts_with(top))
}

/// Whether a link is absolute, leaves the work tree at `root` on its way, or ends in `.git`.
fn leads_out(root: &Path, link: &Path) -> bool {
    let link = root.join(link);
    let Ok(target) = link.read_link() else {
        return false;
    };
    // Through the copy's own name, a path could leave the project and come back.
    let mut depth = link.iter().count() - root.iter().count() - 1;
    for part in &target {
        match part.as_encoded_bytes() {
            b".." if depth == 0 => return true,
            b".." => depth -= 1,
            b"." => {}
            _ => depth += 1,
        }
    }
    let end = real_path(&link.parent().unwrap_or(root).join(&target));
    target.is_absolute() || !end.starts_with(root) || end.starts_with(root.join(".git"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_leads_out_by_its_text_or_through_another_link() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap().join("shop");
        std::fs::create_dir_all(root.join("docs")).unwrap();
        for (link, target, expected) in [
            ("docs/a", "../README.md", false),
            ("docs/top", "..", false),
            ("docs/b", "../../shop/README.md", true),
            ("docs/c", "top/../secret", true),
            ("docs/d", "/etc/passwd", true),
            ("docs/e", "../.git/config", true),
        ] {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
            assert_eq!(leads_out(&root, link.as_ref()), expected, "{target}");
        }
    }
}
