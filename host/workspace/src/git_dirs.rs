//! Finds every git directory of a work tree, and disarms those that an agent has made.
//!
//! Git runs what a submodule's configuration names even for a `git status` above it, and any
//! other's for whoever changes into its directory.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ralph_model::ports::ProjectFiles;
use ralph_model::text::list;
use ralph_model::{Diagnostic, name_matches};
use ralph_process::Tier;
use serde::{Deserialize, Serialize};

use crate::git::{Git, fields};
use crate::{ConfinedFiles, Repository, Result};

pub(crate) const CONFIG_FILES: [&str; 2] = ["config", "config.worktree"];
/// What `git init`, `clone`, `worktree` and `submodule` write. None of it names a program.
const HARMLESS: &str = "core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase \
    core.symlinks core.precomposeunicode core.sparsecheckout* index.sparse extensions.* remote.*.url remote.*.fetch remote.*.promisor \
    remote.*.partialclonefilter remote.*.tagopt branch.*.remote branch.*.merge submodule.*.url submodule.*active user.name user.email lfs.repositoryformatversion";

/// The git directories that are the user's, named from the work tree's top so that it can be moved.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct KnownDirs(BTreeSet<String>);

pub(crate) struct GitDir {
    /// With its links followed.
    pub path: PathBuf,
    /// The `.git` or `commondir` that leads to it, unless that is the directory itself.
    pub pointer: Option<PathBuf>,
}

impl KnownDirs {
    /// False for those of a linked worktree, whose git directory lies elsewhere.
    pub(crate) fn has_own(&self) -> bool {
        self.0.contains(".git")
    }

    pub(crate) fn of(directories: &[GitDir], root: &Path) -> Self {
        Self(directories.iter().map(|it| it.name_from(root)).collect())
    }
}

impl GitDir {
    fn name_from(&self, root: &Path) -> String {
        self.path
            .strip_prefix(root)
            .unwrap_or(&self.path)
            .to_string_lossy()
            .into_owned()
    }
}

impl Repository {
    /// Those of `more_work_dirs` and, with `asks_git`, those that git sees. Each is visited before git is asked
    /// anything in it.
    pub(crate) fn visit_git_dirs(
        &self,
        more_work_dirs: Vec<PathBuf>,
        asks_git: bool,
        mut visit: impl FnMut(GitDir) -> Result<()>,
    ) -> Result<()> {
        let mut seen = BTreeSet::new();
        let mut explore = |start: GitDir| {
            let mut pending = vec![start];
            while let Some(directory) = pending.pop() {
                if seen.insert(directory.path.clone()) {
                    pending.extend(led_to_by(&directory.path.join("commondir"), b""));
                    pending.extend(
                        ["worktrees", "modules"]
                            .iter()
                            .flat_map(|it| kept_under(&directory.path.join(it))),
                    );
                }
                visit(directory)?;
            }
            Ok::<_, crate::Error>(())
        };
        explore(GitDir {
            path: self.git_dir.clone(),
            pointer: None,
        })?;
        let mut pending = more_work_dirs;
        if asks_git {
            pending.extend(work_dirs(&self.git)?);
        }
        while let Some(work_dir) = pending.pop() {
            let Some(directory) = led_to_by(&work_dir.join(".git"), b"gitdir: ") else {
                continue;
            };
            explore(directory)?;
            if asks_git && work_dir != self.root {
                pending.extend(
                    work_dirs(&self.git_in(&work_dir))?
                        .into_iter()
                        .filter(|it| *it != work_dir),
                );
            }
        }
        Ok(())
    }

    /// Takes out of every other git directory what would run a program, and reports that.
    pub fn disable_hooks_except(&self, known: &KnownDirs) -> Result<(), Diagnostic> {
        let mut done = known.0.clone();
        let disable_hooks = |directory: GitDir| {
            let is_inside = directory.path.starts_with(&self.root)
                || directory.path.starts_with(&self.common_dir);
            let name = directory.name_from(&self.root);
            if known.0.contains(&name) || (is_inside && !done.insert(name)) {
                return Ok(());
            }
            let (place, taken) = match &directory.pointer {
                Some(pointer) if !is_inside => (pointer, self.cut_off(pointer, &directory.path)?),
                _ if !is_inside => return Ok(()),
                _ => (&directory.path, self.disable_hooks(&directory.path)?),
            };
            if !taken.is_empty() {
                let message = format!(
                    "the sandbox took {} out of the new repository at `{}`",
                    list(taken),
                    place.display()
                );
                self.sandbox.report(&Diagnostic::new(message, "Git would have run that outside the sandbox. Each file is kept there as it was, as `NAME.disabled`."));
            }
            Ok(())
        };
        if *self.sandbox.tier() == Tier::Off {
            Ok(())
        } else {
            Ok(self.visit_git_dirs(Vec::new(), true, disable_hooks)?)
        }
    }

    /// For one that lies elsewhere, perhaps where it could be changed unseen.
    fn cut_off(&self, pointer: &Path, target: &Path) -> Result<Vec<String>> {
        if !pointer.starts_with(&self.root) && !pointer.starts_with(&self.common_dir) {
            return Ok(Vec::new());
        }
        fs_err::remove_file(pointer)?;
        Ok(vec![format!("gitdir: {}", target.display())])
    }

    fn disable_hooks(&self, directory: &Path) -> Result<Vec<String>> {
        let (files, git, mut taken) = (
            ConfinedFiles::open(directory)?,
            Git::new(self.sandbox.clone(), "/".as_ref()),
            Vec::new(),
        );
        let kind = |name: &str| {
            files
                .dir
                .symlink_metadata(name)
                .ok()
                .map(|it| it.file_type())
        };
        for name in CONFIG_FILES
            .into_iter()
            .chain(["hooks"])
            .filter(|it| kind(it).is_some_and(|kind| !kind.is_file() && !kind.is_dir()))
        {
            files.remove(name.as_ref())?;
            taken.push(name.to_owned());
        }
        for file in CONFIG_FILES
            .into_iter()
            .filter(|it| kind(it).is_some_and(|it| it.is_file()))
        {
            let config = |args: &[&OsStr]| {
                git.run(
                    &[
                        &[
                            "config".as_ref(),
                            "--file".as_ref(),
                            directory.join(file).as_os_str(),
                        ],
                        args,
                    ]
                    .concat(),
                )
            };
            let stripped = config(&["--list".as_ref(), "-z".as_ref()]).and_then(|settings| {
                let unset = |key: &[u8]| {
                    config(&[
                        "--unset-all".as_ref(),
                        "--".as_ref(),
                        OsStr::from_bytes(key),
                    ])
                    .map(|_| String::from_utf8_lossy(key).into_owned())
                };
                let keys = fields(&settings).filter_map(|it| self.harmful_key(directory, it));
                let keys = BTreeSet::from_iter(keys);
                if let Some(bytes) = files
                    .read(file.as_ref(), ralph_model::DOCUMENT_LIMIT)?
                    .filter(|_| !keys.is_empty())
                {
                    files.write(format!("{file}.disabled").as_ref(), &bytes)?;
                }
                keys.into_iter().map(unset).collect::<Result<Vec<_>>>()
            });
            // A lock file is enough to keep git from changing it.
            taken.extend(stripped.or_else(|_| {
                files
                    .dir
                    .rename(file, &files.dir, format!("{file}.disabled"))
                    .map(|()| vec![file.to_owned()])
            })?);
        }
        if kind("hooks").is_some_and(|it| it.is_dir()) {
            fs_err::set_permissions(
                directory.join("hooks"),
                std::os::unix::fs::PermissionsExt::from_mode(0o755),
            )?;
        }
        // No hook has a dot in its name.
        for hook in files
            .list("hooks".as_ref())
            .iter()
            .filter(|it| !it.contains('.'))
            .map(|it| format!("hooks/{it}"))
        {
            files
                .dir
                .rename(&hook, &files.dir, format!("{hook}.disabled"))
                .or_else(|_| files.remove(hook.as_ref()))?;
            taken.push(hook);
        }
        Ok(taken)
    }

    fn harmful_key<'a>(&self, directory: &Path, setting: &'a [u8]) -> Option<&'a [u8]> {
        let mut parts = setting.splitn(2, |it| *it == b'\n');
        let (key, value) = (
            parts.next()?,
            OsStr::from_bytes(parts.next().unwrap_or_default()),
        );
        let is_harmless = match key {
            // Anywhere else, it would be where the next run may write.
            b"core.worktree" => directory
                .join(value)
                .canonicalize()
                .is_ok_and(|it| it.starts_with(&self.root)),
            _ => HARMLESS
                .split_whitespace()
                .any(|it| name_matches(it, &String::from_utf8_lossy(key))),
        };
        (!is_harmless).then_some(key)
    }
}

/// Every directory in which git sees a file, and every repository that it sees.
fn work_dirs(git: &Git) -> Result<BTreeSet<PathBuf>> {
    let arguments = [
        "ls-files",
        "-z",
        "--stage",
        "--others",
        "--exclude-standard",
        "-t",
    ];
    let listed = git
        .output(&git.command(&arguments).runs_users_programs(false))?
        .stdout;
    let mut directories = BTreeSet::from([Path::new("")]);
    for line in fields(&listed) {
        let (details, name) = match line.strip_prefix(b"? ") {
            Some(name) => (&line[..0], name),
            None => line.split_at(
                line.iter()
                    .position(|it| *it == b'\t')
                    .map_or(0, |it| it + 1),
            ),
        };
        let is_repository = name.ends_with(b"/") || details.get(2..8) == Some(b"160000");
        let above = Path::new(OsStr::from_bytes(name))
            .ancestors()
            .skip(usize::from(!is_repository));
        above.take_while(|it| directories.insert(it)).for_each(drop);
    }
    let full = directories.into_iter().map(|it| {
        git.directory
            .components()
            .chain(it.components())
            .collect::<PathBuf>()
    });
    // The index can name anything, and a link can lead anywhere.
    Ok(full
        .filter(|it| {
            it.join(".git").symlink_metadata().is_ok()
                && it.canonicalize().is_ok_and(|real| real == *it)
        })
        .collect())
}

/// From a directory, a link to one, or a file with `prefix` and a path.
pub(crate) fn led_to_by(pointer: &Path, prefix: &[u8]) -> Option<GitDir> {
    let metadata = pointer.metadata().ok()?;
    let target = match metadata.is_file() && metadata.len() < 1 << 20 {
        true => {
            let text = std::fs::read(pointer).ok()?;
            let named = text.strip_prefix(prefix)?.split(|it| *it == 0).next()?;
            let end = named.iter().rposition(|it| !b"\r\n".contains(it))?;
            pointer.parent()?.join(OsStr::from_bytes(&named[..=end]))
        }
        false => pointer.to_owned(),
    };
    let path = target.canonicalize().ok().filter(|it| it.is_dir())?;
    Some(GitDir {
        pointer: (path != pointer).then(|| pointer.to_owned()),
        path,
    })
}

/// Those of linked worktrees, or of submodules, whose names can have slashes.
fn kept_under(directory: &Path) -> Vec<GitDir> {
    let entries = directory
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path());
    let found = |path: PathBuf| match path.join("HEAD").exists() {
        true => Vec::from_iter(led_to_by(&path, b"")),
        false if path.is_symlink() => Vec::new(),
        false => kept_under(&path),
    };
    entries.flat_map(found).collect()
}
