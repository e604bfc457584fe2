//! The small files that this crate keeps.

use std::path::Path;

use fs_err as fs;
use ralph_model::Diagnostic;
use ralph_model::ports::ProjectFiles;
use ralph_workspace::ConfinedFiles;
use serde::de::DeserializeOwned;

/// Of each of them, and of a registry's documents.
pub(crate) const FORMAT: u32 = 1;

/// `None` if there is no such file.
pub(crate) fn read_toml<T: DeserializeOwned>(
    path: &Path,
    hint: &str,
) -> Result<Option<T>, Diagnostic> {
    let Some(text) = ralph_config::read_text(path)? else {
        return Ok(None);
    };
    let format = text
        .parse::<toml::Table>()
        .ok()
        .and_then(|it| it.get("format")?.as_integer());
    if format.is_some_and(|it| it > FORMAT.into()) {
        return Err(Diagnostic::new(
            format!("`{}` was written for a newer ralph", path.display()),
            "Upgrade ralph.",
        ));
    }
    toml::from_str(&text).map(Some).map_err(|error| {
        Diagnostic::new(
            format!(
                "`{}` cannot be read: {}",
                path.display(),
                error.to_string().trim_end()
            ),
            hint,
        )
    })
}

/// A reader sees the old content or the new.
pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), Diagnostic> {
    let directory = path.parent().filter(|it| *it != "").unwrap_or(".".as_ref());
    fs::create_dir_all(directory)?;
    Ok(ConfinedFiles::open(directory)?.write(
        path.file_name().unwrap_or_default().as_ref(),
        bytes.as_ref(),
    )?)
}

pub(crate) fn to_toml(value: &impl serde::Serialize) -> String {
    toml::to_string(value).unwrap_or_default()
}
