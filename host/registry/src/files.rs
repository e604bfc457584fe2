//! Reads and writes the small files that this crate keeps.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{FileError, Result};

/// The format version of each of these files, and of a registry's documents.
pub(crate) const FORMAT: u32 = 1;

/// Reads a TOML file, or returns `None` if there is none. `hint` is for one that does not parse.
pub(crate) fn read_toml<T: DeserializeOwned>(path: &Path, hint: &'static str) -> Result<Option<T>> {
    let Some(text) = ralph_config::read_text(path).map_err(ralph_model::Diagnostic::from)? else {
        return Ok(None);
    };
    let table: toml::Table = text.parse().unwrap_or_default();
    if table.get("format").and_then(toml::Value::as_integer) > Some(FORMAT.into()) {
        return Err(FileError::NewerFormat(path.to_owned()).into());
    }
    toml::from_str(&text).map(Some).map_err(|error| {
        let reason = error.to_string().trim_end().to_owned();
        FileError::Malformed(path.to_owned(), reason, hint).into()
    })
}

/// Replaces a file atomically, with the mode that it had. A new one gets the usual mode, since
/// lock files are committed and a registry's files are served.
pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let mode = path.metadata().map_or(0o666, |it| it.permissions().mode());
    ralph_util::atomic::replace(path, mode & 0o777, |file| {
        file.write_all(bytes.as_ref())?;
        file.sync_data()
    })
}

/// Replaces a file with `value` as TOML.
pub(crate) fn write_toml(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write(path, toml::to_string(value).map_err(io::Error::other)?)
}
