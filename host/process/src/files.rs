//! Lists and walks directories that a confined process may have changed.

use std::fs::{DirBuilder, DirEntry, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Returns the entries of a directory, or none if it cannot be read.
pub(crate) fn list_dir(directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    directory.read_dir().into_iter().flatten().flatten()
}

/// Returns the paths of the symbolic links directly in a directory.
pub(crate) fn links_in(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    list_dir(directory)
        .filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink()))
        .map(|entry| entry.path())
}

/// Creates the directories above `path`.
pub(crate) fn create_parent(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(parent) => fs_err::create_dir_all(parent),
        None => Ok(()),
    }
}

/// Creates a directory, and any missing above it, that only this user can open.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Returns the regular files at or under `root`, following no link.
pub(crate) fn files_under(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    walk(root.to_owned(), |_| ())
        .filter(|path| path.symlink_metadata().is_ok_and(|it| it.is_file()))
}

/// Gives the owner full access to every directory at or under `root`, following no link.
pub(crate) fn make_accessible(root: &Path) {
    walk(root.to_owned(), make_dir_accessible).for_each(drop);
}

/// Gives the owner full access to `path`, if it is a directory and not a link to one.
pub(crate) fn make_dir_accessible(path: &Path) {
    if let Ok(metadata) = path.symlink_metadata()
        && metadata.is_dir()
        && metadata.mode() & 0o700 != 0o700
    {
        let _ = std::fs::set_permissions(path, Permissions::from_mode(metadata.mode() | 0o700));
    }
}

/// Yields `root` and everything under it, following no link. Calls `before_listing` on each
/// directory.
pub(crate) fn walk(root: PathBuf, before_listing: impl Fn(&Path)) -> impl Iterator<Item = PathBuf> {
    let mut pending = vec![root];
    std::iter::from_fn(move || {
        let path = pending.pop()?;
        if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            before_listing(&path);
            pending.extend(list_dir(&path).map(|it| it.path()));
        }
        Some(path)
    })
}
