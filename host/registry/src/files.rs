//! The small files that this crate keeps.

use std::path::Path;

use fs_err as fs;
use ralph_model::Problem;
use ralph_model::ports::ProjectFiles;
use ralph_workspace::ConfinedFiles;
use serde::de::DeserializeOwned;

/// Of each of them, and of a registry's documents.
pub(crate) const FORMAT: u32 = 1;

/// `None` if there is no such file.
pub(crate) fn read_toml<T: DeserializeOwned>(
    path: &Path,
    remedy: &str,
) -> Result<Option<T>, Problem> {
    let Some(text) = ralph_config::read_text(path)? else {
        return Ok(None);
    };
    let format = text
        .parse::<toml::Table>()
        .ok()
        .and_then(|it| it.get("format")?.as_integer());
    if format.is_some_and(|it| it > FORMAT.into()) {
        return Err(Problem::new(
            format!("`{}` was written for a newer ralph", path.display()),
            "Upgrade ralph.",
        ));
    }
    toml::from_str(&text).map(Some).map_err(|error| {
        Problem::new(
            format!(
                "`{}` cannot be read: {}",
                path.display(),
                error.to_string().trim_end()
            ),
            remedy,
        )
    })
}

/// A reader sees the old content or the new.
pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), Problem> {
    let folder = path.parent().filter(|it| *it != "").unwrap_or(".".as_ref());
    fs::create_dir_all(folder)?;
    Ok(ConfinedFiles::open(folder)?.write(
        path.file_name().unwrap_or_default().as_ref(),
        bytes.as_ref(),
    )?)
}

pub(crate) fn to_toml(value: &impl serde::Serialize) -> String {
    toml::to_string(value).unwrap_or_default()
}
