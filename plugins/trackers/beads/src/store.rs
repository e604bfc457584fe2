//! Where a project's issues are kept: in the database behind `bd`, or else in the export.

use ralph_plugin_sdk::service;
use ralph_task_data::{Remark, source};

use super::issues::Issues;

/// The names that the export has had.
const FILES: [&str; 2] = ["issues.jsonl", "beads.jsonl"];

/// The issues as they are now.
pub(crate) struct Store {
    /// The file that holds them, unless `bd` does.
    pub file: Option<&'static str>,
    text: String,
}

impl Store {
    pub(crate) fn open() -> Result<Self, String> {
        // `bd` finds only the directory of this name, at the top of the project.
        let is_usual = service::folder().is_some_and(|folder| folder == ".beads");
        if is_usual && source::uses_command(&service::settings()?)? {
            if let Some(output) = service::run_program("bd", &["export".to_owned()])? {
                let text = source::stdout("beads", "bd export", output)?;
                return Ok(Self { file: None, text });
            }
            if has_database()? {
                return Err(
                    "`bd` keeps these issues in a database, and is not on `PATH`. Put it \
                     there, or set `use_command = false` under `[trackers.beads]` to work \
                     on the export, which may be out of date"
                        .to_owned(),
                );
            }
        }
        for file in FILES {
            if let Some(text) = service::read_file(file)? {
                let file = Some(file);
                return Ok(Self { file, text });
            }
        }
        Err(
            "there is no `issues.jsonl`; install `bd`, or have `bd export` write that file"
                .to_owned(),
        )
    }

    /// Does something with the issues, and says where an error is.
    pub(crate) fn with<T>(
        &self,
        action: impl FnOnce(&Issues) -> Result<T, Remark>,
    ) -> Result<T, String> {
        let result = Issues::parse(&self.text).and_then(|issues| action(&issues));
        result.map_err(|error| error.locate_in(self.file.unwrap_or("bd export"), &self.text))
    }
}

/// Whether `bd` has been used in this checkout. It keeps these files out of git.
fn has_database() -> Result<bool, String> {
    let is_sign = |name: &String| name.ends_with(".db") || name == ".local_version";
    Ok(service::list_files("")?.iter().any(is_sign))
}

/// Runs `bd`, which must succeed.
pub(crate) fn run(arguments: &[String]) -> Result<(), String> {
    let output = service::run_program("bd", arguments)?.ok_or("`bd` is no longer installed")?;
    source::stdout("beads", &format!("bd {}", arguments[0]), output).map(drop)
}
