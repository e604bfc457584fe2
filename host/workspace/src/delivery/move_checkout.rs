//! Has git move the user's checkout to another commit, without touching their uncommitted work.

use std::os::unix::fs::PermissionsExt;

use ralph_model::CommitId;
use ralph_model::text::{headline, list};

use crate::error::Result;
use crate::git::command::GitCommand;
use crate::git::objects::{Difference, GitEntry, TreeIsh, text};
use crate::git::repository::Repository;
use crate::path::RepoPath;

/// Moves the user's checkout from `old` to `new` with `command`, which must refuse to touch a file
/// that they have changed. Returns git's words if it does refuse.
///
/// The backlog's file, and one that already has its new content, are no obstacle: git leaves a file
/// alone once the index has its new entry.
pub(super) fn move_checkout(
    repository: &Repository,
    backlog: Option<&RepoPath>,
    old: &Option<CommitId>,
    new: &impl TreeIsh,
    command: GitCommand<'_>,
) -> Result<Option<String>> {
    let git = &repository.git;
    let differences = git.differences(old, new)?;
    let mut candidates = hash_files(repository, &differences)?;
    candidates.retain(|(difference, id)| {
        let is_edited_backlog = Some(&difference.path) == backlog && difference.old.id != *id;
        (difference.new.id == *id && has_new_mode(repository, difference)) || is_edited_backlog
    });
    let staged = if candidates.is_empty() {
        Vec::new()
    } else {
        git.staged(old)?
    };
    let mut new_entries = Vec::new();
    let mut old_entries = Vec::new();
    for (Difference { path, old, new }, id) in candidates {
        let entry = staged.iter().find(|it| it.path == *path).map(|it| &it.new);
        // A staged version that is not the file's exists nowhere else.
        if entry.is_none_or(|entry| entry.id == id) {
            new_entries.push((path, new.clone()));
            old_entries.push((path, entry.unwrap_or(old).clone()));
        }
    }
    if let Err(error) = git.set_index_entries(new_entries) {
        return Ok(Some(error.to_string()));
    }
    let refusal = command.in_english().refusal()?;
    if refusal.is_some() {
        git.set_index_entries(old_entries)?;
    }
    Ok(refusal)
}

/// Returns each difference that has a plain file in the work tree, with that file's blob id.
fn hash_files<'a>(
    repository: &Repository,
    differences: &'a [Difference],
) -> Result<Vec<(&'a Difference, String)>> {
    let mut present = Vec::new();
    let mut lines = Vec::new();
    for difference in differences {
        let path = difference.path.bytes();
        let metadata = repository.root.join(&difference.path).symlink_metadata();
        // Git reads a path on each line, and unquotes one that begins with a quote.
        if metadata.is_ok_and(|it| it.is_file())
            && !path.contains(&b'\n')
            && !path.starts_with(b"\"")
        {
            present.push(difference);
            lines.extend([path, b"\n"].concat());
        }
    }
    if present.is_empty() {
        return Ok(Vec::new());
    }
    let ids = text(
        &repository
            .git
            .run_with_stdin("hash-object --stdin-paths", &lines)?,
    );
    Ok(present
        .into_iter()
        .zip(ids.lines().map(String::from))
        .collect())
}

/// Whether a file is already as executable as the difference would make it.
fn has_new_mode(repository: &Repository, Difference { path, old, new }: &Difference) -> bool {
    let metadata = repository.root.join(path).metadata();
    let is_executable = metadata.is_ok_and(|it| it.permissions().mode() & 0o100 != 0);
    old.mode == new.mode || is_executable == (new.mode == GitEntry::EXECUTABLE)
}

/// Turns git's refusal into a reason for a person.
pub(super) fn explain(refusal: &str) -> String {
    // Git lists the files that are in its way on lines that begin with a tab.
    let files = Vec::from_iter(refusal.lines().filter_map(|line| line.strip_prefix('\t')));
    if files.is_empty() {
        let words = headline(&refusal.replace('\n', " "), 300);
        return format!("git says \"{words}\"");
    }
    format!("your uncommitted changes to {} are in the way", list(files))
}
