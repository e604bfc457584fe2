//! Makes one directory like another, and copies only what differs.
//!
//! The standard library's `copy` makes a reflink or a clone where the file system can. There are
//! no hard links, through which a write would reach the user's file.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::time::SystemTime;

use fs_err as fs;
use ralph_process::replace_dir;
use rayon::prelude::*;

use crate::disk::{changed_at, file_name, is_unreachable, list, remove_all};

/// Installers write the project's path into files of these names, and into scripts in `bin`.
const NAMES_WITH_PATHS: [&str; 5] = [
    ".pth",
    ".egg-link",
    "__editable__",
    "direct_url.json",
    ".pnpm-workspace-state",
];
/// The size of the largest file in which that path is replaced.
const LARGEST_SCRIPT: u64 = 1 << 20;

/// One pass that makes the directory `to` like `from`, as `rsync --delete` would. All other paths
/// are relative to those two.
#[derive(Clone, Copy)]
pub(crate) struct TreeSync<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
    /// The paths that are neither copied nor removed.
    pub skipped: &'a [PathBuf],
    /// Directories in whose links and launcher scripts `from` is replaced with `to`.
    pub relocated: &'a [PathBuf],
    /// When the last pass ended. A file of the target that has changed since is copied again.
    pub last_pass: Option<SystemTime>,
    /// Whether a replaced file gets the present time, so that the build output which stays counts
    /// as out of date.
    pub should_touch: bool,
    /// A time before which changes to the source are not copied. With one, nothing is removed.
    pub changed_since: Option<SystemTime>,
    /// A channel that gets each directory of the target that has a `.git`.
    pub repositories: Option<&'a Sender<PathBuf>>,
}

impl<'a> TreeSync<'a> {
    pub(crate) fn new(from: &'a Path, to: &'a Path) -> Self {
        Self {
            from,
            to,
            skipped: &[],
            relocated: &[],
            last_pass: None,
            should_touch: false,
            changed_since: None,
            repositories: None,
        }
    }

    /// Syncs one file or directory. Returns whether any file was written.
    pub(crate) fn copy(&self, path: &Path) -> io::Result<bool> {
        let target = join(self.to, path);
        if let Some(parent) = target.parent() {
            fs::create_dir_all(parent)?;
        }
        match join(self.from, path).symlink_metadata() {
            Ok(source) => self.entry(path, &source, target.symlink_metadata().ok().as_ref()),
            Err(_) if self.changed_since.is_some() => Ok(false),
            Err(_) => remove_all(&target).map(|()| false),
        }
    }

    /// Syncs `from` itself, which may be a file. Returns whether any file was written.
    pub(crate) fn copy_all(&self) -> io::Result<bool> {
        self.copy("".as_ref())
    }

    fn entry(&self, path: &Path, source: &Metadata, target: Option<&Metadata>) -> io::Result<bool> {
        if source.is_dir() {
            return self.directory(path, source, target);
        }
        let is_current = match (self.changed_since, target) {
            (Some(time), _) => changed_at(source) < time,
            (None, Some(target)) => {
                self.is_same(source, target) && !self.may_name_project(path, source)
            }
            (None, None) => false,
        };
        if is_current {
            return Ok(false);
        }
        let to = join(self.to, path);
        if target.is_some() {
            remove_all(&to)?;
        }
        let written = match source.file_type() {
            kind if kind.is_symlink() => self.link(path, &to),
            kind if kind.is_file() => self.file(path, &to, source, target.is_some()),
            _ => return Ok(false),
        };
        match written {
            // The user has just removed it, or cannot read it either.
            Err(error) if is_unreachable(&error) => Ok(false),
            written => written.map(|()| true),
        }
    }

    fn directory(
        &self,
        path: &Path,
        source: &Metadata,
        target: Option<&Metadata>,
    ) -> io::Result<bool> {
        let to = join(self.to, path);
        let mode = PermissionsExt::from_mode(source.mode() | 0o700);
        let mut present = HashMap::new();
        match target {
            Some(target) if target.is_dir() => {
                if target.mode() != source.mode() | 0o700 {
                    fs::set_permissions(&to, mode)?;
                }
                present.extend(list(&to)?);
            }
            _ => {
                if target.is_some() {
                    remove_all(&to)?;
                }
                fs::create_dir(&to)?;
                fs::set_permissions(&to, mode)?;
            }
        }
        let entries = match list(&join(self.from, path)) {
            Err(error) if is_unreachable(&error) => Vec::new(),
            listed => listed?,
        };
        if let Some(repositories) = self.repositories
            && entries.iter().any(|(name, _)| name == ".git")
        {
            let _ = repositories.send(to.clone());
        }
        let skipped = Vec::from_iter(self.skipped.iter().filter(|it| it.parent() == Some(path)));
        let is_skipped = |name: &OsStr| skipped.iter().any(|it| it.file_name() == Some(name));
        let pairs: Vec<_> = entries
            .into_iter()
            .map(|(name, source)| (present.remove(&name), name, source))
            .filter(|(_, name, _)| !is_skipped(name))
            .collect();
        // What is left in `present` is only in the target.
        let removes = self.changed_since.is_none();
        for name in present.keys().filter(|name| removes && !is_skipped(name)) {
            remove_all(&to.join(name))?;
        }
        pairs
            .par_iter()
            .map(|(target, name, source)| self.entry(&path.join(name), source, target.as_ref()))
            .try_reduce(|| false, |one, other| Ok(one || other))
    }

    /// Whether the target was copied after the source's last change, and has not changed since.
    fn is_same(&self, source: &Metadata, target: &Metadata) -> bool {
        let looks = |it: &Metadata| (it.mode(), it.len(), it.modified().ok());
        let copied_at = changed_at(target);
        // Links are cheap to make anew, and their times are not kept.
        !source.is_symlink()
            && looks(source) == looks(target)
            && changed_at(source) < copied_at
            && Some(copied_at) <= self.last_pass
    }

    fn is_relocated(&self, path: &Path) -> bool {
        self.relocated.iter().any(|it| path.starts_with(it))
    }

    /// Whether an installer may have written the project's path into this file.
    fn may_name_project(&self, path: &Path, source: &Metadata) -> bool {
        if self.relocated.is_empty() || source.len() > LARGEST_SCRIPT {
            return false;
        }
        let name = file_name(path);
        let directory = path.parent().unwrap_or(path);
        let is_script = directory.ends_with("bin") || directory.ends_with(".bin");
        let is_named = |part: &&str| name.starts_with(part) || name.ends_with(part);
        (is_script || NAMES_WITH_PATHS.iter().any(is_named)) && self.is_relocated(path)
    }

    fn link(&self, path: &Path, to: &Path) -> io::Result<()> {
        let mut target = fs::read_link(join(self.from, path))?;
        if let Ok(inside) = target.strip_prefix(self.from)
            && self.is_relocated(path)
        {
            target = self.to.join(inside);
        }
        fs::os::unix::fs::symlink(target, to)
    }

    fn file(&self, path: &Path, to: &Path, source: &Metadata, is_replaced: bool) -> io::Result<()> {
        let from = join(self.from, path);
        if self.may_name_project(path, source)
            && let text = fs::read(&from)?
            && !text.contains(&0)
        {
            fs::write(to, replace_dir(&text, self.from, self.to))?;
            fs::set_permissions(to, source.permissions())?;
        } else {
            fs::copy(&from, to)?;
        }
        if is_replaced && self.should_touch {
            Ok(())
        } else {
            File::open(to)?.set_modified(source.modified()?)
        }
    }
}

/// Joins two paths. Unlike `Path::join`, it adds no slash for an empty one, which would make a file
/// a directory.
fn join(top: &Path, path: &Path) -> PathBuf {
    if path.as_os_str().is_empty() {
        top.to_owned()
    } else {
        top.join(path)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::os::unix::ffi::OsStrExt;
    use std::time::Duration;

    use super::*;

    /// Every entry below a directory, with its mode and its content or target.
    fn contents(top: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let mut found = BTreeMap::new();
        for (name, metadata) in list(top).unwrap() {
            let path = top.join(&name);
            let content = match path.read_link() {
                Ok(target) => target.into_os_string().into_encoded_bytes(),
                Err(_) => std::fs::read(&path).unwrap_or_default(),
            };
            if metadata.is_dir() {
                found.extend(
                    contents(&path)
                        .into_iter()
                        .map(|(it, all)| (Path::new(&name).join(it), all)),
                );
            }
            found.insert(name.into(), (metadata.mode(), content));
        }
        found
    }

    /// Puts a file, a link, a directory or nothing at a random path. All files have the same size
    /// and time.
    fn disturb(top: &Path, outside: &Path, random: &mut fastrand::Rng) {
        let names = (0..random.usize(1..4)).map(|_| random.choice(["a", "b"]).unwrap());
        let path = top.join(PathBuf::from_iter(names));
        let is_plain = |it: &Path| it.symlink_metadata().is_ok_and(|it| it.is_dir());
        if !path
            .ancestors()
            .skip(1)
            .take_while(|it| *it != top)
            .all(is_plain)
        {
            return;
        }
        remove_all(&path).unwrap();
        match random.u8(..5) {
            0 => std::os::unix::fs::symlink(outside, &path).unwrap(),
            1 | 2 => std::fs::create_dir(&path).unwrap(),
            3 => {
                std::fs::write(&path, [random.u8(..)]).unwrap();
                File::open(&path)
                    .unwrap()
                    .set_modified(SystemTime::UNIX_EPOCH)
                    .unwrap();
                let mode = random.choice([0o600, 0o755]).unwrap();
                std::fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
            }
            _ => {}
        }
    }

    #[test]
    fn after_any_changes_on_both_sides_the_copy_is_like_the_original() {
        let [from, to, outside] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        let mut sync = TreeSync::new(from.path(), to.path());
        for _ in 0..200 {
            for top in [&from, &to, &from, &to] {
                disturb(top.path(), outside.path(), &mut random);
            }
            sync.copy_all().unwrap();
            assert_eq!(contents(to.path()), contents(from.path()));
            assert!(
                contents(outside.path()).is_empty(),
                "something was written through a link"
            );
            // The file system's clock moves in steps, and an agent starts more than one later.
            sync.last_pass = Some(SystemTime::now() - Duration::from_millis(20));
        }
    }

    #[test]
    fn an_environment_is_pointed_at_the_copy_and_tracked_scripts_are_not() {
        let [from, to] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let files = ["venv/bin/tool", "venv/lib/shop.pth", "bin/tracked"];
        for file in files.map(|it| from.path().join(it)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, from.path().as_os_str().as_bytes()).unwrap();
        }
        let relocated = &["venv".into()];
        TreeSync {
            relocated,
            ..TreeSync::new(from.path(), to.path())
        }
        .copy("".as_ref())
        .unwrap();
        let named =
            files.map(|it| PathBuf::from(std::fs::read_to_string(to.path().join(it)).unwrap()));
        assert_eq!(named, [to.path(), to.path(), from.path()]);
    }
}
