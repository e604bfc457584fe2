//! The SQLite databases beside an agent's settings, such as an index of its sessions.
//!
//! A database cannot be mirrored while it is in use. So the agents that Ralph starts have their
//! own, which they share with each other.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_model::digest;

use super::layout::Layout;
use super::links;
use super::mirror::database_of;
use crate::files::list_dir;
use crate::paths::real_path;

/// Returns the directory in which Ralph keeps the databases for one of an agent's directories.
fn own_dir(ralph_home: &Path, directory: &Path) -> PathBuf {
    let id = digest(directory.as_os_str().as_encoded_bytes());
    ralph_home.join("sandbox/databases").join(&id[..16])
}

/// Returns the database's name for each file in `directory` that is part of one.
fn databases_in(directory: &Path) -> impl Iterator<Item = String> + use<> {
    list_dir(directory).filter_map(|it| database_of(&it.file_name()))
}

/// Links Ralph's databases into the copy of `directory`, and returns the directory that then has to
/// be writable. SQLite follows such a link, and keeps its other files beside the target.
pub(super) fn link(
    ralph_home: &Path,
    directory: &Path,
    layout: &Layout,
) -> io::Result<Option<PathBuf>> {
    let store = own_dir(ralph_home, directory);
    let names = BTreeSet::from_iter(databases_in(directory).chain(databases_in(&store)));
    if names.is_empty() {
        return Ok(None);
    }
    fs::create_dir_all(&store)?;
    for name in names {
        let link = layout.counterpart(&directory.join(&name));
        links::make(&store.join(name), &link)?;
    }
    Ok(Some(store))
}

/// Moves the databases that a process has created in the copy of `directory` to where the next
/// process finds them.
pub(super) fn keep_new(ralph_home: &Path, directory: &Path, layout: &Layout) -> io::Result<()> {
    let copy = layout.counterpart(directory);
    let entries = copy.read_dir()?.flatten();
    let files = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_file()));
    let parts = Vec::from_iter(files.filter_map(|it| Some((database_of(&it.file_name())?, it))));
    if parts.is_empty() || real_path(&copy) != copy {
        return Ok(());
    }
    let store = own_dir(ralph_home, directory);
    fs::create_dir_all(&store)?;
    // A database and its log must come from one process.
    let lock = std::fs::File::open(&store)?;
    lock.lock()?;
    let taken = BTreeSet::from_iter(databases_in(&store));
    for (database, file) in parts {
        if !taken.contains(&database) {
            fs::rename(file.path(), store.join(file.file_name()))?;
        }
    }
    Ok(())
}
