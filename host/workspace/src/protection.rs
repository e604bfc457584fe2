//! Tells the sandbox which of a repository's files would have git run a program.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ralph_model::Diagnostic;
use ralph_process::{Part, Protected, expand};

use crate::git::fields;
use crate::git_dirs::{CONFIG_FILES, GitDir, KnownDirs};
use crate::ignore::is_cache;
use crate::path::RepoPath;
use crate::{Repository, Result};

impl Repository {
    /// Protects its hooks and configuration from here on, and gives the git directories that it has now.
    pub fn protect(&mut self) -> Result<KnownDirs, Diagnostic> {
        // First, lest what another run's agent has planted be read as the user's.
        let is_strict = self.sandbox.is_strict();
        self.protect_group(own_files(&self.common_dir, true, is_strict).collect());
        self.sandbox.restore_protected()?;

        let (mut directories, mut others) = (Vec::new(), Vec::new());
        let known = self.work_dirs.take();
        let asks_git = known.is_none();
        self.visit_git_dirs(
            known.map_or_else(|| self.ignored_work_dirs(), Ok)?,
            asks_git,
            |directory| {
                directories.push(directory);
                Ok(())
            },
        )?;
        for GitDir { path, pointer } in &directories {
            // Git has to be able to remove another worktree, or a submodule.
            let is_own = *path == self.git_dir;
            others.extend(
                pointer
                    .iter()
                    .map(|it| Protected::new(it).with_its_dir().frozen(is_own)),
            );
            others.extend(
                own_files(path, is_own, is_own && is_strict).filter(|_| *path != self.common_dir),
            );
        }
        let has_filter = |directory: &GitDir| {
            let config = std::fs::read_to_string(directory.path.join("config")).unwrap_or_default();
            config
                .to_lowercase()
                .replace("[filter \"lfs\"]", "")
                .contains("[filter")
        };
        self.git.has_filters = directories
            .iter()
            .filter(|it| it.path.join("config").is_file())
            .any(has_filter);
        let named = self.read_configuration()?;
        others.extend(named.into_iter().map(Protected::new));
        self.protect_group(others);
        Ok(KnownDirs::of(&directories, &self.root))
    }

    /// Finds out whether git would run programs of the user's unasked, and so needs confining.
    pub fn note_filters(&mut self) -> Result<(), Diagnostic> {
        self.read_configuration()?;
        Ok(())
    }

    /// Repositories that git ignores, or that lie directly in a directory that it ignores.
    fn ignored_work_dirs(&self) -> Result<Vec<PathBuf>> {
        let command = self.git.command(&[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ]);
        let listed = self.git.output(&command)?.stdout;
        let directories = fields(&listed)
            .filter(|it| it.ends_with(b"/"))
            .map(RepoPath::new)
            .filter(|it| !is_cache(it.as_path()));
        let with_children =
            directories
                .map(|it| self.root.join(it.as_path()))
                .flat_map(|directory| {
                    let children = directory
                        .read_dir()
                        .into_iter()
                        .flatten()
                        .flatten()
                        .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
                    children.map(|it| it.path()).chain([directory])
                });
        Ok(with_children
            .filter(|it| it.join(".git").exists())
            .collect())
    }

    /// Keeps agents, checks and hooks from leaving these changed.
    pub fn protect_group(&mut self, group: Vec<Protected>) {
        self.sandbox = self.sandbox.protecting(group.clone());
        self.git.sandbox = self.git.sandbox.protecting(group);
    }

    /// Gives the further files that the configuration is read from, and the directory of hooks.
    fn read_configuration(&mut self) -> Result<Vec<PathBuf>> {
        let listed = self
            .git
            .output(
                &self
                    .git
                    .with_hooks(&["config", "--list", "--show-origin", "-z"]),
            )?
            .stdout;
        let (listed, mut paths) = (fields(&listed).collect::<Vec<_>>(), Vec::new());
        let path = |bytes| Path::new(OsStr::from_bytes(bytes));
        for pair in listed.chunks_exact(2) {
            let origin = self
                .root
                .join(path(pair[0].strip_prefix(b"file:").unwrap_or_default()));
            let mut setting = pair[1].splitn(2, |it| *it == b'\n');
            let (key, value) = (
                String::from_utf8_lossy(setting.next().unwrap_or_default()),
                setting.next().and_then(|it| expand(path(it))),
            );
            if key.starts_with("include") && key.ends_with(".path") {
                paths.extend(
                    origin
                        .parent()
                        .zip(value)
                        .map(|(directory, it)| directory.join(it)),
                );
            } else if key == "core.hookspath" {
                // Husky's `_` only passes each hook on to the directory above.
                paths.extend(value.map(|it| self.root.join(it)).map(|it| {
                    if it.ends_with("_") {
                        it.with_file_name("")
                    } else {
                        it
                    }
                }));
            }
            let names_program = key.starts_with("hook.")
                || (key.starts_with("filter.") && !key.starts_with("filter.lfs."));
            self.git.has_filters |= names_program;
        }
        // Hooks at the top of the work tree would make all of it protected.
        paths.retain(|it| {
            it.canonicalize()
                .ok()
                .is_none_or(|it| !self.root.starts_with(it))
        });
        Ok(paths)
    }
}

/// A read-only configuration fails `git branch -m`, `git submodule update --init` and many an
/// `npm install`, though they change nothing that matters.
fn own_files(
    git_dir: &Path,
    freeze_hooks: bool,
    freeze_config: bool,
) -> impl Iterator<Item = Protected> {
    let whole =
        ["hooks", "commondir"].map(|name| Protected::new(git_dir.join(name)).frozen(freeze_hooks));
    let configs = CONFIG_FILES.map(|name| {
        Protected::new(git_dir.join(name))
            .only(Part::GitConfig)
            .frozen(freeze_config)
    });
    whole
        .into_iter()
        .chain(configs)
        .map(Protected::with_its_dir)
}
