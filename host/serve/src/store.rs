//! The service's files under `$RALPH_HOME/serve`, which several processes may share.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_model::Diagnostic;
use ralph_util::atomic;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Returns the path of one of the service's files or directories.
pub(crate) fn path(home: &Path, name: &str) -> PathBuf {
    home.join("serve").join(name)
}

/// Reads a JSON file. One that is missing reads as the default.
pub(crate) fn read<T: DeserializeOwned + Default>(file: &Path) -> Result<T, Diagnostic> {
    match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
        bytes => serde_json::from_slice(&bytes?).map_err(|error| {
            let message = format!("`{}` cannot be read: {error}", file.display());
            Diagnostic::new(message, "Mend it, or remove it to start anew.")
        }),
    }
}

/// Replaces a JSON file.
pub(crate) fn write(file: &Path, value: &impl Serialize) -> Result<(), Diagnostic> {
    let bytes = serde_json::to_vec(value).map_err(|error| Diagnostic::from_error(&error))?;
    Ok(atomic::write(file, &bytes)?)
}

/// Keeps other threads and processes from changing `file`, until the result is dropped.
pub(crate) fn lock_file(file: &Path) -> Result<fs::File, Diagnostic> {
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    let lock = fs::File::create(file.with_extension("lock"))?;
    lock.file().lock()?;
    Ok(lock)
}

/// Removes a directory with all that is in it, if it exists.
pub(crate) fn remove_dir(directory: &Path) -> std::io::Result<()> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
