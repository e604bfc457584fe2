//! Saves a value as a JSON file that people may read and edit.

use std::io;
use std::path::Path;

use ralph_model::ports::ProjectFiles;

use crate::files::ConfinedFiles;

/// Replaces the file at `path` atomically, and makes its directory if need be.
pub fn save_json(path: &Path, value: &impl serde::Serialize) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs_err::create_dir_all(directory)?;
    let json = serde_json::to_string_pretty(value)? + "\n";
    ConfinedFiles::open(directory)?.write(path, json.as_bytes())
}
