//! Finds every git directory of a work tree: its own, and those of submodules, linked worktrees and
//! nested repositories. Each has hooks and settings that can make git run a program.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ralph_process::Sandbox;
use serde::{Deserialize, Serialize};

use super::command::Git;
use super::objects::{GitEntry, fields};
use crate::disk;
use crate::error::Result;

/// The files of a git directory that hold its settings.
pub(super) const CONFIG_FILES: [&str; 2] = ["config", "config.worktree"];

/// The git directories that are the user's, and were not made by an agent. They are named from the
/// top of the work tree, so that it can be moved.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct KnownDirs(pub(super) BTreeSet<String>);

impl KnownDirs {
    /// Whether the work tree had a `.git` directory. A linked worktree's lies elsewhere.
    pub(crate) fn has_own(&self) -> bool {
        self.0.contains(".git")
    }
}

/// A git directory that has been found.
pub(crate) struct GitDir {
    /// The directory, with its links followed.
    pub path: PathBuf,
    /// The `.git` or `commondir` that leads to it, unless that is the directory itself.
    pub pointer: Option<PathBuf>,
}

impl GitDir {
    /// Finds the git directory of the work tree at `directory`.
    pub(crate) fn of_work_dir(directory: &Path) -> Option<Self> {
        Self::follow(&directory.join(".git"), b"gitdir: ")
    }

    /// Follows `pointer`, which is a directory, a link to one, or a file with `prefix` and a path.
    fn follow(pointer: &Path, prefix: &[u8]) -> Option<Self> {
        let metadata = pointer.metadata().ok()?;
        let target = if metadata.is_file() && metadata.len() < 1 << 20 {
            let text = std::fs::read(pointer).ok()?;
            let named = text.strip_prefix(prefix)?.split(|byte| *byte == 0).next()?;
            let end = named.iter().rposition(|byte| !b"\r\n".contains(byte))?;
            pointer.parent()?.join(OsStr::from_bytes(&named[..=end]))
        } else {
            pointer.to_owned()
        };
        let path = target.canonicalize().ok().filter(|it| it.is_dir())?;
        let pointer = (path != pointer).then(|| pointer.to_owned());
        Some(Self { path, pointer })
    }

    /// Returns the directory's name in [`KnownDirs`].
    pub(super) fn name_from(&self, root: &Path) -> String {
        let path = self.path.strip_prefix(root).unwrap_or(&self.path);
        path.to_string_lossy().into_owned()
    }
}

/// The parts of a repository that the search for git directories needs.
pub(super) struct Layout<'a> {
    /// The top of the work tree.
    pub root: &'a Path,
    pub git_dir: &'a Path,
    pub common_dir: &'a Path,
    pub git: &'a Git,
    pub sandbox: &'a Sandbox,
}

impl Layout<'_> {
    /// Visits the repository's own git directories, those of the directories in `work_dirs` and,
    /// with `asks_git`, those of every repository that git sees in the work tree.
    ///
    /// Each is visited before git runs in it, so that `visit` can make that safe.
    pub(super) fn visit_git_dirs(
        &self,
        mut work_dirs: Vec<PathBuf>,
        asks_git: bool,
        mut visit: impl FnMut(GitDir) -> Result<()>,
    ) -> Result<()> {
        let mut seen = BTreeSet::new();
        let mut explore = |start: GitDir| -> Result<()> {
            let mut pending = vec![start];
            while let Some(directory) = pending.pop() {
                if seen.insert(directory.path.clone()) {
                    pending.extend(GitDir::follow(&directory.path.join("commondir"), b""));
                    pending.extend(git_dirs_under(&directory.path.join("worktrees")));
                    pending.extend(git_dirs_under(&directory.path.join("modules")));
                }
                visit(directory)?;
            }
            Ok(())
        };
        explore(GitDir {
            path: self.git_dir.to_owned(),
            pointer: None,
        })?;
        if asks_git {
            work_dirs.extend(visible_work_dirs(self.git)?);
        }
        while let Some(work_dir) = work_dirs.pop() {
            let Some(directory) = GitDir::of_work_dir(&work_dir) else {
                continue;
            };
            explore(directory)?;
            if asks_git && work_dir != self.root {
                let inner = visible_work_dirs(&self.git.nested(self.sandbox, &work_dir))?;
                work_dirs.extend(inner.into_iter().filter(|it| *it != work_dir));
            }
        }
        Ok(())
    }

    /// Whether a path lies in the work tree or in the repository's own git directory.
    pub(super) fn contains(&self, path: &Path) -> bool {
        path.starts_with(self.root) || path.starts_with(self.common_dir)
    }
}

/// Lists the directories with a `.git` among those that git sees, or in which it sees a file.
fn visible_work_dirs(git: &Git) -> Result<BTreeSet<PathBuf>> {
    let command = git.command("ls-files -z --stage --others --exclude-standard -t");
    let listed = command.runs_users_programs(false).output()?.stdout;
    let mut directories = BTreeSet::from([Path::new("")]);
    for line in fields(&listed) {
        // A line is `? PATH` if the path is untracked, and otherwise `TAG MODE ID STAGE\tPATH`.
        let tab = line.iter().position(|byte| *byte == b'\t');
        let (details, name) = match line.strip_prefix(b"? ") {
            Some(name) => (&line[..0], name),
            None => line.split_at(tab.map_or(0, |index| index + 1)),
        };
        let is_submodule = details.get(2..8) == Some(GitEntry::SUBMODULE.as_bytes());
        let is_file = !is_submodule && !name.ends_with(b"/");
        let path = Path::new(OsStr::from_bytes(name));
        for directory in path.ancestors().skip(usize::from(is_file)) {
            if !directories.insert(directory) {
                break;
            }
        }
    }
    let full = |inner: &Path| {
        git.directory
            .components()
            .chain(inner.components())
            .collect()
    };
    // The index can name anything, and a link can lead anywhere.
    let is_work_dir = |path: &PathBuf| {
        disk::exists(&path.join(".git")) && path.canonicalize().is_ok_and(|real| real == *path)
    };
    Ok(directories
        .into_iter()
        .map(full)
        .filter(is_work_dir)
        .collect())
}

/// Finds the git directories below `worktrees` or `modules`. A submodule's name can have slashes.
fn git_dirs_under(directory: &Path) -> Vec<GitDir> {
    let mut found = Vec::new();
    for path in disk::entries(directory).map(|entry| entry.path()) {
        if path.join("HEAD").exists() {
            found.extend(GitDir::follow(&path, b""));
        } else if !path.is_symlink() {
            found.extend(git_dirs_under(&path));
        }
    }
    found
}
