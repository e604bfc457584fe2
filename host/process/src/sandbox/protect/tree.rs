//! Reads and copies trees of files that a confined process could have changed. Nothing here follows
//! a link.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use fs_err as fs;
use serde::{Deserialize, Serialize};

use crate::files::{create_parent, walk};
use crate::paths::rebase;

/// The state of anything but a directory.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Entry {
    /// A regular file. Any change to it changes `stamp`, which is its inode, size and change time.
    File { stamp: String, mode: u32 },
    /// A symbolic link, with its target.
    Link(OsString),
    /// A socket, a pipe or a device.
    Other,
}

/// What identifies a directory under any name: its inode and its time of creation. The inode alone
/// would not, since inodes are reused.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    inode: u64,
    born: Option<SystemTime>,
}

impl Identity {
    /// Returns the identity of `path`, or `None` if it is no directory.
    pub(super) fn of(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok().filter(|it| it.is_dir())?;
        Some(Self {
            inode: metadata.ino(),
            born: metadata.created().ok(),
        })
    }

    /// Searches `roots` for the directory. Returns `None` on a file system with no times of
    /// creation.
    pub(super) fn find_in(&self, roots: &[PathBuf]) -> Option<PathBuf> {
        self.born?;
        roots
            .iter()
            .flat_map(|root| walk(root.to_owned(), |_| ()))
            .find(|it| Self::of(it).as_ref() == Some(self))
    }
}

/// Returns all that is at or under `root`, but for the directories themselves.
pub(super) fn entries(root: &Path) -> BTreeMap<PathBuf, Entry> {
    let entry = |path: PathBuf| {
        let metadata = path.symlink_metadata().ok().filter(|it| !it.is_dir())?;
        let changed = format!("{}.{}", metadata.ctime(), metadata.ctime_nsec());
        let entry = match path.read_link() {
            Ok(target) => Entry::Link(target.into()),
            _ if metadata.is_file() => Entry::File {
                stamp: format!("{}-{}-{changed}", metadata.ino(), metadata.len()),
                mode: metadata.mode() & 0o777,
            },
            _ => Entry::Other,
        };
        Some((path, entry))
    };
    walk(root.to_owned(), |_| ()).filter_map(entry).collect()
}

/// Copies the files and links at or under `from`, even files that the owner may not read.
pub(super) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    for (path, entry) in entries(from) {
        let place = rebase(&path, from, to);
        create_parent(&place)?;
        match entry {
            Entry::File { mode, .. } => {
                if mode & 0o400 == 0 {
                    let _ = fs::set_permissions(&path, PermissionsExt::from_mode(mode | 0o400));
                }
                fs::copy(path, place)?;
            }
            Entry::Link(target) => std::os::unix::fs::symlink(target, place)?,
            Entry::Other => {}
        }
    }
    Ok(())
}
