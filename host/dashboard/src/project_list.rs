//! `dashboard.json`, in the format of canivel/ralph. Keys that it does not know are kept.

use std::path::PathBuf;

use jiff::Timestamp;
use ralph_model::Diagnostic;
use ralph_model::ports::ProjectFiles;
use ralph_workspace::ConfinedFiles;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const VERSION: u32 = 1;

pub(crate) struct ProjectList(PathBuf);

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    projects: Vec<Entry>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub id: String,
    pub path: PathBuf,
    pub name: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl ProjectList {
    pub(crate) fn at(file: PathBuf) -> Self {
        Self(file)
    }

    pub(crate) fn all(&self) -> Result<Vec<Entry>, Diagnostic> {
        Ok(self.read()?.projects)
    }

    fn read(&self) -> Result<Stored, Diagnostic> {
        let Some(text) = ralph_config::read_text(&self.0)?.filter(|it| !it.trim().is_empty())
        else {
            return Ok(Stored {
                version: VERSION,
                projects: Vec::new(),
                rest: Map::new(),
            });
        };
        let broken = |error| {
            Diagnostic::new(
                format!("`{}` cannot be read: {error}", self.0.display()),
                "Correct it, or delete it and add your projects again.",
            )
        };
        let value: Value = serde_json::from_str(&text).map_err(broken)?;
        if value["version"].as_u64() > Some(VERSION.into()) {
            return Err(Diagnostic::new(
                format!("`{}` was written by a newer ralph", self.0.display()),
                "Upgrade ralph.",
            ));
        }
        serde_json::from_value(value).map_err(broken)
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Entry>)) -> Result<(), Diagnostic> {
        let directory = self.0.parent().unwrap_or(&self.0);
        fs_err::create_dir_all(directory)?;
        // Another dashboard may be changing it too.
        let turn = std::fs::File::open(directory)?;
        turn.lock()?;
        let mut stored = self.read()?;
        change(&mut stored.projects);
        let text =
            serde_json::to_string_pretty(&stored).map_err(|it| Diagnostic::from_error(&it))? + "\n";
        Ok(ConfinedFiles::open(directory)?.write(&self.0, text.as_bytes())?)
    }

    pub(crate) fn add(&self, path: PathBuf) -> Result<String, Diagnostic> {
        let (name, digits) = (
            path.file_name()
                .unwrap_or(path.as_os_str())
                .to_string_lossy()
                .into_owned(),
            crate::random_hex::<16>()?,
        );
        let id = format!(
            "{}-{}-4{}-8{}-{}",
            &digits[..8],
            &digits[8..12],
            &digits[13..16],
            &digits[17..20],
            &digits[20..]
        );
        let entry = Entry {
            id,
            path,
            name: name.clone(),
            rest: Map::from_iter([(
                "addedAt".to_owned(),
                json!(format!("{:.3}", Timestamp::now())),
            )]),
        };
        self.change(|all| all.extend(all.iter().all(|it| it.path != entry.path).then_some(entry)))
            .map(|()| name)
    }

    pub(crate) fn remove(&self, id: &str) -> Result<(), Diagnostic> {
        self.change(|all| all.retain(|it| it.id != id))
    }
}
