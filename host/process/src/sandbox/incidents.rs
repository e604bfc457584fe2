//! What the sandbox has refused or undone, until a run takes it into its journal.
//!
//! It is a file, since a keeper may have something to add when `ralph` is no more.

use std::io::Write;
use std::path::PathBuf;

use ralph_model::Diagnostic;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct IncidentLog(PathBuf);

impl IncidentLog {
    pub(super) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub(super) fn sibling(&self, ending: &str) -> Self {
        Self(self.0.with_added_extension(ending))
    }

    /// A full disk must not keep the sandbox from its work.
    pub(crate) fn add(&self, incident: &Diagnostic) {
        let _ = self.0.parent().map(std::fs::create_dir_all);
        let line = serde_json::to_string(incident).unwrap_or_default() + "\n";
        let _ = std::fs::File::options()
            .create(true)
            .append(true)
            .open(&self.0)
            .and_then(|mut it| it.write_all(line.as_bytes()));
    }

    pub(super) fn peek(&self) -> Vec<Diagnostic> {
        let mut incidents = Vec::new();
        for incident in std::fs::read_to_string(&self.0)
            .unwrap_or_default()
            .lines()
            .flat_map(serde_json::from_str)
        {
            if !incidents.contains(&incident) {
                incidents.push(incident);
            }
        }
        incidents
    }

    pub(super) fn take(&self) -> Vec<Diagnostic> {
        let taken = self.sibling("taken");
        let _ = std::fs::rename(&self.0, &taken.0);
        let incidents = taken.peek();
        let _ = std::fs::remove_file(&taken.0);
        incidents
    }
}
