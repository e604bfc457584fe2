//! Walks files that a confined process has had its hands on. Nothing here follows a link.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use fs_err as fs;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Entry {
    /// Any change to it changes `stamp`.
    File {
        stamp: String,
        mode: u32,
    },
    Link(OsString),
    Other,
}

/// Tells a directory under whatever name. A number alone would not, since numbers are used again.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    inode: u64,
    born: Option<SystemTime>,
}

impl Identity {
    /// `None` if it is no directory.
    pub(super) fn of(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok().filter(|it| it.is_dir())?;
        Some(Self {
            inode: metadata.ino(),
            born: metadata.created().ok(),
        })
    }

    pub(super) fn find_in(&self, roots: &[PathBuf]) -> Option<PathBuf> {
        self.born?;
        roots
            .iter()
            .flat_map(|root| walk(root.to_owned(), |_| ()))
            .find(|it| Self::of(it).as_ref() == Some(self))
    }
}

/// All that is at or under `root`, but for the directories themselves.
pub(super) fn entries(root: &Path) -> BTreeMap<PathBuf, Entry> {
    let entry = |path: PathBuf| {
        let it = path.symlink_metadata().ok().filter(|it| !it.is_dir())?;
        let entry = match path.read_link() {
            Ok(target) => Entry::Link(target.into()),
            _ if it.is_file() => Entry::File {
                stamp: format!(
                    "{}-{}-{}.{}",
                    it.ino(),
                    it.len(),
                    it.ctime(),
                    it.ctime_nsec()
                ),
                mode: it.mode() & 0o777,
            },
            _ => Entry::Other,
        };
        Some((path, entry))
    };
    walk(root.to_owned(), |_| ()).filter_map(entry).collect()
}

/// The regular files at or under `root`.
pub(crate) fn files_under(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    walk(root.to_owned(), |_| ()).filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_file()))
}

/// Git would still find a hook in a directory that cannot be listed.
pub(crate) fn open_up(root: &Path) {
    walk(root.to_owned(), open_dir).for_each(drop);
}

pub(super) fn open_dir(path: &Path) {
    if let Some(metadata) = path
        .symlink_metadata()
        .ok()
        .filter(|it| it.is_dir() && it.mode() & 0o700 != 0o700)
    {
        let _ = fs::set_permissions(
            path,
            std::fs::Permissions::from_mode(metadata.mode() | 0o700),
        );
    }
}

pub(super) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    for (path, entry) in entries(from) {
        let place: PathBuf = to
            .components()
            .chain(
                path.strip_prefix(from)
                    .unwrap_or(Path::new(""))
                    .components(),
            )
            .collect();
        place.parent().map_or(Ok(()), fs::create_dir_all)?;
        match entry {
            Entry::File { mode, .. } => {
                let _ = (mode & 0o400 == 0).then(|| {
                    fs::set_permissions(&path, std::fs::Permissions::from_mode(mode | 0o400))
                });
                fs::copy(path, place).map(drop)?
            }
            Entry::Link(target) => std::os::unix::fs::symlink(target, place)?,
            Entry::Other => {}
        }
    }
    Ok(())
}

fn walk(root: PathBuf, before_listing: impl Fn(&Path)) -> impl Iterator<Item = PathBuf> {
    let mut pending = vec![root];
    std::iter::from_fn(move || {
        let path = pending.pop()?;
        if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            before_listing(&path);
            pending.extend(
                path.read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|it| it.path()),
            );
        }
        Some(path)
    })
}
