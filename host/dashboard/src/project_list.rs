//! The list of projects, `dashboard.json`. Another tool's dashboard uses the same file, so keys
//! that are not known here are kept.

use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use ralph_model::ports::ProjectFiles;
use ralph_workspace::ConfinedFiles;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::auth::random_hex;
use crate::error::Error;

/// The version of the file's format, which is that of canivel/ralph.
const VERSION: u32 = 1;

/// The path of the list. It is read anew each time, since other processes change it.
pub(crate) struct ProjectList(pub PathBuf);

/// The content of the file.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    projects: Vec<ListedProject>,
    #[serde(flatten)]
    other_keys: Map<String, Value>,
}

/// One project's entry in the list.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ListedProject {
    /// The id by which routes name the project.
    pub id: String,
    pub path: PathBuf,
    pub name: String,
    #[serde(flatten)]
    other_keys: Map<String, Value>,
}

impl ProjectList {
    pub(crate) fn all(&self) -> Result<Vec<ListedProject>, Error> {
        Ok(self.read()?.projects)
    }

    /// Adds a project unless its path is listed already, and returns its name.
    pub(crate) fn add(&self, path: PathBuf) -> Result<String, Error> {
        let name = path.file_name().unwrap_or(path.as_os_str());
        let name = name.to_string_lossy().into_owned();
        let added_at = format!("{:.3}", Timestamp::now());
        let project = ListedProject {
            id: random_uuid()?,
            path,
            name: name.clone(),
            other_keys: Map::from_iter([("addedAt".to_owned(), added_at.into())]),
        };
        self.change(|projects| {
            if projects.iter().all(|it| it.path != project.path) {
                projects.push(project);
            }
        })?;
        Ok(name)
    }

    pub(crate) fn remove(&self, id: &str) -> Result<(), Error> {
        self.change(|projects| projects.retain(|it| it.id != id))
    }

    fn read(&self) -> Result<Stored, Error> {
        let text = ralph_config::read_text(&self.0).map_err(ralph_model::Diagnostic::from)?;
        let text = text.unwrap_or_default();
        if text.trim().is_empty() {
            return Ok(Stored {
                version: VERSION,
                ..Stored::default()
            });
        }
        let malformed = |error| Error::MalformedList(self.0.clone(), error);
        let value: Value = serde_json::from_str(&text).map_err(malformed)?;
        if value["version"].as_u64() > Some(VERSION.into()) {
            return Err(Error::NewerList(self.0.clone()));
        }
        serde_json::from_value(value).map_err(malformed)
    }

    /// Rewrites the list under a lock, since another dashboard may be changing it too.
    fn change(&self, change: impl FnOnce(&mut Vec<ListedProject>)) -> Result<(), Error> {
        let directory = self.0.parent().unwrap_or(&self.0);
        fs_err::create_dir_all(directory)?;
        let lock = std::fs::File::open(directory)?;
        lock.lock()?;
        let mut stored = self.read()?;
        change(&mut stored.projects);
        let text = serde_json::to_string_pretty(&stored).map_err(io::Error::other)? + "\n";
        Ok(ConfinedFiles::open(directory)?.write(&self.0, text.as_bytes())?)
    }
}

/// Makes a random UUID, of version 4.
fn random_uuid() -> io::Result<String> {
    let mut id = random_hex::<15>()?;
    for (position, text) in [(8, "-"), (13, "-4"), (18, "-8"), (23, "-")] {
        id.insert_str(position, text);
    }
    Ok(id)
}
