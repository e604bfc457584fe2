//! The SQLite databases beside an agent's settings, such as Codex's index of its sessions.
//!
//! A database cannot be mirrored while it is in use. So Ralph's agents have their own, which they share.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_model::digest;

use super::layout::Layout;
use super::links;
use super::mirror::database_of;
use crate::sandbox::paths::real_path;

fn own_dir(ralph_home: &Path, directory: &Path) -> PathBuf {
    ralph_home
        .join("sandbox/databases")
        .join(&digest(directory.as_os_str().as_encoded_bytes())[..16])
}

fn databases_in(directory: &Path) -> impl Iterator<Item = String> + use<> {
    directory
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|it| database_of(&it.file_name()))
}

/// Links them into the copy of `folder`, and gives the directory that then has to be writable. SQLite
/// follows such a link, and keeps its other files beside the target.
pub(super) fn link(
    ralph_home: &Path,
    directory: &Path,
    layout: &Layout,
) -> io::Result<Option<PathBuf>> {
    let own = own_dir(ralph_home, directory);
    let names = BTreeSet::from_iter(databases_in(directory).chain(databases_in(&own)));
    if names.is_empty() {
        return Ok(None);
    }
    fs::create_dir_all(&own)?;
    for name in names {
        links::make(&own.join(&name), &layout.place_of(&directory.join(name)))?;
    }
    Ok(Some(own))
}

/// Moves those that a process has begun in the copy of `folder` to where the next one finds them.
pub(super) fn keep_new(ralph_home: &Path, directory: &Path, layout: &Layout) -> io::Result<()> {
    let copy = layout.place_of(directory);
    let files = copy
        .read_dir()?
        .flatten()
        .filter(|it| it.file_type().is_ok_and(|it| it.is_file()));
    let parts = Vec::from_iter(files.filter_map(|it| database_of(&it.file_name()).zip(Some(it))));
    if parts.is_empty() || real_path(&copy) != copy {
        return Ok(());
    }
    let own = own_dir(ralph_home, directory);
    fs::create_dir_all(&own)?;
    // A database and its log must come from one process.
    let turn = std::fs::File::open(&own)?;
    turn.lock()?;
    let taken = BTreeSet::from_iter(databases_in(&own));
    for (_, file) in parts
        .iter()
        .filter(|(database, _)| !taken.contains(database))
    {
        fs::rename(file.path(), own.join(file.file_name()))?;
    }
    Ok(())
}
