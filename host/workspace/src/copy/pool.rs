//! The *pool*: a directory of the user's git objects, from which copies borrow them.
//!
//! The pool has a hard link to each object file, so it costs no space and outlives the user's
//! `git gc`. Agents can only read it, and git never changes such a file.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use fs_err as fs;

use crate::disk::{self, is_absent};

/// The directories of objects in a `.git`. Git LFS looks for its own beside each directory that git
/// borrows from.
const STORES: [&str; 2] = ["objects", "lfs/objects"];

/// One project's pool.
pub(super) struct Pool {
    pub directory: PathBuf,
    /// The user's `.git`.
    source: PathBuf,
    /// A shared lock, which keeps other runs from removing objects.
    _lock: File,
}

impl Pool {
    /// Opens and updates the pool. With `may_shrink`, it also drops the objects that the user's
    /// repository no longer has, unless another run is using it.
    pub(super) fn open(directory: PathBuf, source: &Path, may_shrink: bool) -> io::Result<Self> {
        fs::create_dir_all(&directory)?;
        let lock = File::open(&directory)?;
        let should_shrink = may_shrink && lock.try_lock().is_ok();
        if !should_shrink {
            lock.lock_shared()?;
        }
        for store in STORES {
            link_missing(&source.join(store), &directory.join(store), should_shrink)?;
        }
        lock.lock_shared()?;
        Ok(Self {
            directory,
            source: source.to_owned(),
            _lock: lock,
        })
    }

    /// Adds the objects that the user's repository has gained.
    pub(super) fn update(&self) -> io::Result<()> {
        for store in STORES {
            link_missing(&self.source.join(store), &self.directory.join(store), false)?;
        }
        Ok(())
    }

    /// Returns the content of a copy's `objects/info/alternates`: the pool, and the directories
    /// that the user's repository borrows from.
    pub(super) fn alternates(&self) -> OsString {
        let objects = self.source.join("objects");
        let borrowed = std::fs::read_to_string(objects.join("info/alternates")).unwrap_or_default();
        let borrowed = borrowed.lines().filter(|line| !line.starts_with('#'));
        let mut directories = vec![self.directory.join("objects")];
        directories.extend(borrowed.map(|line| objects.join(line)));
        let line = |directory: PathBuf| [directory.into_os_string(), "\n".into()];
        directories.into_iter().flat_map(line).collect()
    }
}

/// Links each object under `from` that `to` lacks. With `should_shrink`, it removes those that only
/// `to` has.
fn link_missing(from: &Path, to: &Path, should_shrink: bool) -> io::Result<()> {
    let names = |directory| BTreeSet::from_iter(disk::entries(directory).map(|it| it.file_name()));
    let wanted = names(from);
    let present = names(to);
    if present.is_empty() {
        fs::create_dir_all(to)?;
    }
    if should_shrink {
        for name in present.difference(&wanted) {
            disk::remove_all(&to.join(name))?;
        }
    }
    // In this order a pack is there before its index, by which git finds it.
    for name in wanted.iter().rev().filter_map(|name| name.to_str()) {
        let is_hash = name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_object = is_hash || name.starts_with("pack-");
        if name == "pack" || (is_hash && name.len() == 2) {
            link_missing(&from.join(name), &to.join(name), should_shrink)?;
        } else if is_object && !present.contains(&OsString::from(name)) {
            match link(&from.join(name), &to.join(name)) {
                // The user's `git gc` has just packed it.
                Err(error) if is_absent(&error) => {}
                linked => linked?,
            }
        }
    }
    Ok(())
}

/// Makes a hard link or, where that cannot be done, a copy.
fn link(from: &Path, to: &Path) -> io::Result<()> {
    match std::fs::hard_link(from, to) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists && !is_absent(&error) => {
            disk::copy_atomically(from, to)
        }
        _ => Ok(()),
    }
}
