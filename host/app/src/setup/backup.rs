//! Keeps a copy of a file of the user's before it is replaced.

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_model::DOCUMENT_LIMIT;
use ralph_model::ports::ProjectFiles;
use ralph_workspace::ConfinedFiles;

/// Copies a file to `NAME.bak` or, since no backup is written over, to `NAME.bak.2` and so on.
pub(crate) fn back_up(files: &ConfinedFiles, path: &Path) -> io::Result<PathBuf> {
    let mut backup = path.with_added_extension("bak");
    for number in 2.. {
        if files.absolute(&backup).symlink_metadata().is_err() {
            break;
        }
        backup = path.with_added_extension(format!("bak.{number}"));
    }
    files.write(
        &backup,
        &files.read(path, DOCUMENT_LIMIT)?.unwrap_or_default(),
    )?;
    // The file may hold keys.
    let permissions = fs::metadata(files.absolute(path))?.permissions();
    fs::set_permissions(files.absolute(&backup), permissions)?;
    Ok(backup)
}

/// Writes a file, after backing it up if `keeps_old`. Returns a line that says so, in which `name`
/// gives each path its name.
pub(super) fn replace(
    files: &ConfinedFiles,
    path: &Path,
    text: &str,
    keeps_old: bool,
    name: impl Fn(&Path) -> String,
) -> io::Result<String> {
    let mut report = format!("Wrote `{}`", name(path));
    if keeps_old {
        report += &format!(", and kept yours as `{}`", name(&back_up(files, path)?));
    }
    if let Some(directory) = path.parent().filter(|it| it.is_absolute()) {
        fs::create_dir_all(directory)?;
    }
    files.write(path, text.as_bytes())?;
    Ok(report)
}
