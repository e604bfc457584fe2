//! Builds the tree that a commit of the run's changes would have, in a private index, and keeps the
//! checkout's own index as the user had it.

use super::state::{Checkout, RunChanges};
use crate::content::Content;
use crate::error::Result;
use crate::git::command::Git;
use crate::git::objects::{GitEntry, TreeId, TreeIsh, path_list};
use crate::path::RepoPath;

const INDEX: &str = "index";

/// HEAD with the run's changes, in a private index.
pub(crate) struct Stage {
    /// A git that uses that index.
    pub git: Git,
    pub tree: TreeId,
}

/// Returns a git with a private index that holds `tree`. Making another one replaces it.
pub(crate) fn private_index(checkout: &Checkout, tree: &impl TreeIsh) -> Result<Git> {
    let git = copy_of_index(checkout)?;
    git.run("read-tree --reset -i", &[&git.tree_id(tree)?.0])?;
    Ok(git)
}

/// Returns a git with a private copy of the index. Starting from the real one keeps what git knows
/// of each file, and so spares it reading them all.
fn copy_of_index(checkout: &Checkout) -> Result<Git> {
    checkout.scratch_files.remove(INDEX.as_ref())?;
    if let Ok(mut source) = checkout.git_files.open_file(INDEX.as_ref()) {
        let mut copy = checkout
            .scratch_files
            .create(INDEX.as_ref(), 0o600)?
            .into_std();
        std::io::copy(&mut source, &mut copy)?;
        copy.set_modified(source.metadata()?.modified()?.into_std())?;
    }
    Ok(checkout.git().with_index(checkout.scratch.path(), INDEX))
}

/// Stages `changes` on top of HEAD, in a private index.
pub(crate) fn stage(checkout: &Checkout, changes: &RunChanges) -> Result<Stage> {
    stage_in(
        checkout,
        private_index(checkout, &checkout.scan.head)?,
        changes,
    )
}

fn stage_in(checkout: &Checkout, git: Git, changes: &RunChanges) -> Result<Stage> {
    let is_gone = |path: &&RepoPath| checkout.scan.files[path].is_absent();
    let (mut gone, present): (Vec<_>, Vec<_>) = changes.whole.iter().partition(is_gone);
    let mut entries = Vec::new();
    for (path, content) in &changes.merged {
        match write_object(checkout, path, content)? {
            Some(entry) => entries.push((path, entry)),
            None if content.is_absent() => gone.push(path),
            None => {}
        }
    }
    for (paths, words) in [
        (gone, "update-index --force-remove --replace -z --stdin"),
        (present, "update-index --add --replace -z --stdin"),
    ] {
        if !paths.is_empty() {
            git.run_with_stdin(words, &path_list(paths))?;
        }
    }
    git.set_index_entries(entries)?;
    let tree = git.write_tree()?;
    Ok(Stage { git, tree })
}

/// Writes a file or a link to the checkout's repository, through the filters that `path` has.
fn write_object(
    checkout: &Checkout,
    path: &RepoPath,
    content: &Content,
) -> Result<Option<GitEntry>> {
    let (blob, mode, option) = match content {
        Content::File { blob, .. } if content.is_executable() => {
            (blob, GitEntry::EXECUTABLE, path.as_option())
        }
        Content::File { blob, .. } => (blob, GitEntry::FILE, path.as_option()),
        Content::Link { blob } => (blob, GitEntry::LINK, "--no-filters".into()),
        _ => return Ok(None),
    };
    let bytes = checkout.store.get(blob)?;
    let command = checkout
        .git()
        .command("hash-object -w --stdin")
        .args([option]);
    let id = command.with(|it| it.stdin(bytes)).run()?;
    Ok(Some(GitEntry::new(mode, id)))
}

/// Returns the *run's tree*: HEAD with the run's uncommitted changes, and without the user's.
pub(crate) fn run_tree(checkout: &Checkout) -> Result<TreeId> {
    let scan = &checkout.scan;
    let changes = checkout.run_changes()?;
    if changes.whole.is_empty() && changes.merged.is_empty() {
        return checkout.git().tree_id(&scan.head);
    }
    if let Some((known, tree)) = &*scan.run_tree.borrow()
        && *known == changes
    {
        return Ok(tree.clone());
    }
    // A commit cannot take this short cut: it would get what a person has staged since the scan.
    let git = if scan.has_staged {
        private_index(checkout, &scan.head)?
    } else {
        copy_of_index(checkout)?
    };
    let tree = stage_in(checkout, git, &changes)?.tree;
    scan.run_tree.replace(Some((changes, tree.clone())));
    Ok(tree)
}

/// Whether the present cycle has changed nothing yet.
pub(crate) fn is_cycle_new(checkout: &Checkout) -> Result<bool> {
    Ok(checkout.ledger.cycle_start == Some(run_tree(checkout)?))
}

/// Stages of the user's files what the user had staged, no more and no less.
pub(crate) fn restore_staging(checkout: &mut Checkout) -> Result<()> {
    let mut entries = Vec::new();
    for (path, edit) in &checkout.ledger.user_edits {
        let dirty = checkout.scan.dirty.get(path).cloned().unwrap_or_default();
        if edit.staged != dirty.staged
            && !dirty.is_nested
            && let Some(entry) = edit.staged.clone().or(dirty.unstaged_entry())
        {
            entries.push((path, entry));
        }
    }
    if entries.is_empty() {
        return Ok(());
    }
    checkout.git().set_index_entries(entries)?;
    checkout.rescan()
}
