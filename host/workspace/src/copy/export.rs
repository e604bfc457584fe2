//! Stores a copy's commits in the user's repository, without moving any branch.

use std::path::Path;

use crate::disk;
use crate::error::Result;
use crate::git::objects::Difference;
use crate::git::repository::Repository;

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
    if disk::has_no_links(&large_files) {
        copy_large_files(&large_files, &user.common_dir.join("lfs/objects"), 0)?;
    }
    let refspec = format!("+HEAD:{reference}");
    let is_repository = |path: &Path| path.join(".git").exists() && disk::has_no_links(path);
    for Difference { path, .. } in differences.iter().filter(|it| it.new.is_submodule()) {
        let from = copy.root.join(path);
        let to = user.root.join(path);
        if is_repository(&from) && is_repository(&to) {
            user.git_in(&to).fetch(&from, &refspec).run()?;
        }
    }
    user.git.fetch(&copy.root, &refspec).run().map(drop)
}

/// Copies what Git LFS has stored. It keeps each file two directories down, named by its hash.
fn copy_large_files(from: &Path, to: &Path, depth: u8) -> Result<()> {
    for (name, metadata) in disk::list(from).unwrap_or_default() {
        if metadata.is_dir() && depth < 2 {
            copy_large_files(&from.join(&name), &to.join(&name), depth + 1)?;
        } else if metadata.is_file() && depth == 2 && !to.join(&name).exists() {
            disk::copy_atomically(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}
