//! The first commit of a *stand-in*: a repository of Ralph's own for a project that has none, so
//! that snapshots, shelves and guards work there as anywhere. Nothing is added to the project.

use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};

use super::command::Git;
use super::objects::{fields, path_list};
use crate::content::SIZE_LIMIT;
use crate::error::Result;
use crate::path::RepoPath;

/// Returns the git directory of a run's stand-in.
pub(super) fn git_dir(run_dir: &Path) -> PathBuf {
    run_dir.join("project.git")
}

/// Initialises the repository, and commits every file that a snapshot could hold.
pub(super) fn commit_everything(git: &Git) -> Result<()> {
    git.run("init --quiet --template=", &[])?;
    let is_small = |metadata: Metadata| metadata.is_file() && metadata.len() <= SIZE_LIMIT;
    let is_savable = |path: &RepoPath| {
        let full = git.directory.join(path);
        full.is_symlink() || (full.metadata().is_ok_and(is_small) && File::open(full).is_ok())
    };
    let listed = git.run("ls-files -z --others --exclude-standard", &[])?;
    let paths = Vec::from_iter(fields(&listed).map(RepoPath::new).filter(is_savable));
    git.run_with_stdin("update-index --add --remove -z --stdin", &path_list(&paths))?;
    let identity = ["user.name=ralph", "user.email=ralph@ralph.invalid"];
    let words = "commit --quiet --allow-empty --message=start";
    git.command_with(&identity, words).run().map(drop)
}
