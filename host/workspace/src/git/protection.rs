//! Works out which of a repository's files could make git run a program, so that the sandbox can
//! protect them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ralph_process::{Part, Protected, expand};

use super::command::Git;
use super::dirs::{CONFIG_FILES, GitDir, Layout};
use super::objects::{fields, split_setting};
use crate::conventions::is_cache;
use crate::disk;
use crate::error::Result;
use crate::path::RepoPath;

/// What a repository's settings say about the programs that git runs.
#[derive(Default)]
pub(super) struct Programs {
    /// The further files that settings are read from, and the directory of hooks.
    pub paths: Vec<PathBuf>,
    /// Whether a setting names a program, other than LFS, that git runs unasked.
    pub has_filters: bool,
}

impl Programs {
    /// Reads the settings of the repository whose work tree is at `root`.
    pub(super) fn read(git: &Git, root: &Path) -> Result<Self> {
        let command = git.command_with_hooks("config --list --show-origin -z");
        let listed = command.output()?.stdout;
        let as_path = |bytes| Path::new(OsStr::from_bytes(bytes));
        let mut programs = Self::default();
        for [origin, setting] in Vec::from_iter(fields(&listed)).as_chunks().0 {
            let file = root.join(as_path(origin.strip_prefix(b"file:").unwrap_or_default()));
            let (key, value) = split_setting(setting);
            let key = String::from_utf8_lossy(key);
            let is_filter = key.starts_with("filter.") && !key.starts_with("filter.lfs.");
            programs.has_filters |= is_filter || key.starts_with("hook.");
            let Some(path) = value.map(as_path).and_then(expand) else {
                continue;
            };
            if key.starts_with("include") && key.ends_with(".path") {
                programs.paths.extend(file.parent().map(|it| it.join(path)));
            } else if key == "core.hookspath" {
                let mut hooks = root.join(path);
                // Husky's `_` only passes each hook on to the directory above.
                if hooks.ends_with("_") {
                    hooks.set_file_name("");
                }
                programs.paths.push(hooks);
            }
        }
        // Hooks at the top of the work tree would make all of it protected.
        let holds_root = |path: &Path| path.canonicalize().is_ok_and(|it| root.starts_with(it));
        programs.paths.retain(|path| !holds_root(path));
        Ok(programs)
    }
}

/// Finds all of a repository's git directories. `work_dirs` lists every directory that has a
/// `.git`, if that is known without asking git.
pub(super) fn find_git_dirs(
    layout: &Layout<'_>,
    work_dirs: Option<Vec<PathBuf>>,
) -> Result<Vec<GitDir>> {
    let asks_git = work_dirs.is_none();
    let work_dirs = work_dirs.map_or_else(|| ignored_work_dirs(layout), Ok)?;
    let mut directories = Vec::new();
    layout.visit_git_dirs(work_dirs, asks_git, |directory| {
        directories.push(directory);
        Ok(())
    })?;
    Ok(directories)
}

/// Lists the repositories that git ignores, or that lie directly in a directory that it ignores.
fn ignored_work_dirs(layout: &Layout<'_>) -> Result<Vec<PathBuf>> {
    let words = "ls-files -z --others --ignored --exclude-standard --directory";
    let listed = layout.git.command(words).output()?.stdout;
    let ignored = fields(&listed).filter(|path| path.ends_with(b"/"));
    let mut found = Vec::new();
    for path in ignored.map(RepoPath::new).filter(|path| !is_cache(path)) {
        let directory = layout.root.join(path);
        let is_dir = |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|it| it.is_dir());
        found.extend(disk::entries(&directory).filter(is_dir).map(|it| it.path()));
        found.push(directory);
    }
    found.retain(|directory| directory.join(".git").exists());
    Ok(found)
}

/// Lists what to protect in these git directories, other than in the common one.
pub(super) fn protected_in(layout: &Layout<'_>, directories: &[GitDir]) -> Vec<Protected> {
    let mut protected = Vec::new();
    for GitDir { path, pointer } in directories {
        // Git has to be able to remove another worktree or a submodule, so those are not frozen.
        let is_own = path == layout.git_dir;
        if let Some(pointer) = pointer {
            protected.push(Protected::new(pointer).with_its_dir().frozen(is_own));
        }
        if path != layout.common_dir {
            let freeze_config = is_own && layout.sandbox.is_strict();
            protected.extend(hooks_and_settings(path, is_own, freeze_config));
        }
    }
    protected
}

/// Lists what to protect in one git directory. A frozen file is read-only; any other is put back
/// after it has been changed.
///
/// The settings are frozen only on request, since that fails `git branch -m`,
/// `git submodule update --init` and many an `npm install`, which change nothing that matters.
pub(super) fn hooks_and_settings(
    git_dir: &Path,
    freeze_hooks: bool,
    freeze_config: bool,
) -> Vec<Protected> {
    let file = |name| Protected::new(git_dir.join(name)).with_its_dir();
    let whole = ["hooks", "commondir"].map(|name| file(name).frozen(freeze_hooks));
    let configs = CONFIG_FILES.map(|name| file(name).only(Part::GitConfig).frozen(freeze_config));
    [whole, configs].concat()
}

/// Whether a git directory's own settings define a filter other than LFS.
pub(super) fn defines_filter(directory: &GitDir) -> bool {
    let file = directory.path.join("config");
    if !file.is_file() {
        return false;
    }
    let config = std::fs::read_to_string(file).unwrap_or_default();
    let without_lfs = config.to_lowercase().replace("[filter \"lfs\"]", "");
    without_lfs.contains("[filter")
}
