//! Stores a copy's commits in the user's repository, without moving any branch.

use std::path::Path;

use ralph_process::real_path;

use super::mirror::list;
use super::pool::copy_whole;
use crate::git::{Difference, Git};
use crate::{Error, Repository, Result};

/// Fetches the copy's HEAD as `reference`, with the large files and the submodules' commits that
/// `differences` refer to.
pub(super) fn export_head(
    copy: &Repository,
    user: &Repository,
    reference: &str,
    differences: &[Difference],
) -> Result<()> {
    let large_files = copy.git_dir.join("lfs/objects");
    // An agent could have made it a link to files that are hidden from it.
    if real_path(&large_files) == large_files {
        copy_large_files(&large_files, &user.common_dir.join("lfs/objects"), 0)?;
    }
    for Difference { path, .. } in differences.iter().filter(|it| it.new.is_submodule()) {
        let [from, to] = [copy, user].map(|it| it.root.join(path.as_path()));
        if [&from, &to]
            .iter()
            .all(|it| it.join(".git").exists() && real_path(it) == **it)
        {
            fetch(&user.git_in(&to), &from, reference)?;
        }
    }
    fetch(&user.git, &copy.root, reference)
}

fn fetch(git: &Git, from: &Path, reference: &str) -> Result<()> {
    let refusal = git.fetch(from, &format!("+HEAD:{reference}"))?;
    refusal.map_or(Ok(()), |output| {
        Err(Error::Git {
            command: "fetch".to_owned(),
            output,
        })
    })
}

/// Moves on what Git LFS has stored. It keeps each file two directories down, named by its hash.
fn copy_large_files(from: &Path, to: &Path, depth: u8) -> Result<()> {
    for (name, metadata) in list(from).unwrap_or_default() {
        if metadata.is_dir() && depth < 2 {
            copy_large_files(&from.join(&name), &to.join(&name), depth + 1)?;
        } else if metadata.is_file() && depth == 2 && !to.join(&name).exists() {
            copy_whole(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}
