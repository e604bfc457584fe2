//! The user's git objects, as copies borrow them.
//!
//! The pool has a hard link to each object file, so it costs no space and outlives the user's
//! `git gc`. Agents can only read it, and git never changes such a file.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use fs_err as fs;

use super::mirror::remove_all;
use crate::files::is_absent;

/// Git LFS looks for its objects beside each directory that git borrows from.
const STORES: [&str; 2] = ["objects", "lfs/objects"];

pub(super) struct Pool {
    pub directory: PathBuf,
    /// The user's `.git`.
    source: PathBuf,
    /// Shared by all who use the pool.
    _lock: File,
}

impl Pool {
    /// Opens and updates the pool. With `may_shrink`, it drops what the user's repository has,
    /// unless another run is using it.
    pub(super) fn open(directory: PathBuf, source: &Path, may_shrink: bool) -> io::Result<Self> {
        fs::create_dir_all(&directory)?;
        let lock = File::open(&directory)?;
        let shrinks = may_shrink && lock.try_lock().is_ok();
        if !shrinks {
            lock.lock_shared()?;
        }
        STORES
            .iter()
            .try_for_each(|it| link_missing(&source.join(it), &directory.join(it), shrinks))?;
        lock.lock_shared()?;
        Ok(Self {
            directory,
            source: source.to_owned(),
            _lock: lock,
        })
    }

    /// Adds the objects that the user's repository has gained.
    pub(super) fn update(&self) -> io::Result<()> {
        let link =
            |store| link_missing(&self.source.join(store), &self.directory.join(store), false);
        STORES.into_iter().try_for_each(link)
    }

    /// The content of a copy's `objects/info/alternates`: the pool, and what the user borrows from.
    pub(super) fn alternates(&self) -> OsString {
        let objects = self.source.join("objects");
        let borrowed = std::fs::read_to_string(objects.join("info/alternates")).unwrap_or_default();
        let borrowed = borrowed
            .lines()
            .filter(|it| !it.starts_with('#'))
            .map(|it| objects.join(it));
        let directories = [self.directory.join("objects")].into_iter().chain(borrowed);
        directories
            .flat_map(|directory| [directory.into_os_string(), "\n".into()])
            .collect()
    }
}

fn link_missing(from: &Path, to: &Path, shrinks: bool) -> io::Result<()> {
    let names = |directory: &Path| -> BTreeSet<OsString> {
        directory
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.file_name())
            .collect()
    };
    let wanted = names(from);
    let present = names(to);
    if present.is_empty() {
        fs::create_dir_all(to)?;
    }
    if shrinks {
        present
            .difference(&wanted)
            .try_for_each(|name| remove_all(&to.join(name)))?;
    }
    // In this order a pack is there before its index, by which git finds it.
    for name in wanted.iter().rev().filter_map(|name| name.to_str()) {
        let is_hash = name.bytes().all(|byte| byte.is_ascii_hexdigit());
        if name == "pack" || (is_hash && name.len() == 2) {
            link_missing(&from.join(name), &to.join(name), shrinks)?;
        } else if (is_hash || name.starts_with("pack-")) && !present.contains(&OsString::from(name))
        {
            match link(&from.join(name), &to.join(name)) {
                // The user's `git gc` has just packed it.
                Err(error) if is_absent(&error) => {}
                linked => linked?,
            }
        }
    }
    Ok(())
}

fn link(from: &Path, to: &Path) -> io::Result<()> {
    match std::fs::hard_link(from, to) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists && !is_absent(&error) => {
            copy_whole(from, to)
        }
        _ => Ok(()),
    }
}

/// Copies a file so that nobody finds a part of it under its name.
pub(super) fn copy_whole(from: &Path, to: &Path) -> io::Result<()> {
    let directory = to.parent().unwrap_or(to);
    fs::create_dir_all(directory)?;
    let draft = tempfile::NamedTempFile::new_in(directory)?;
    fs::copy(from, &draft)?;
    draft.persist(to).map(drop).map_err(|it| it.error)
}
