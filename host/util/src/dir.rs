//! Lists a directory that may not exist.

use std::path::{Path, PathBuf};

/// The paths of a directory's entries, in no order. A directory that cannot be read has none.
pub fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = directory.read_dir().into_iter().flatten();
    entries.flatten().map(|entry| entry.path())
}
