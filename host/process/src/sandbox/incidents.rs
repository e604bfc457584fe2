//! The log of *incidents*: what the sandbox has refused or undone, until a run takes it into its
//! journal.
//!
//! It is a file of JSON lines, since a supervisor may have something to add after `ralph` has died.

use std::io::Write;
use std::path::PathBuf;

use ralph_model::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::files::create_parent;

/// The path of a log of incidents.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct IncidentLog(pub(super) PathBuf);

/// One line of the log.
#[derive(Serialize, Deserialize)]
struct Incident {
    #[serde(flatten)]
    diagnostic: Diagnostic,
    /// The host to which the proxy refused a connection, if that is what happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    refused_host: Option<String>,
}

impl IncidentLog {
    /// Returns a separate log, whose name has `ending` added.
    pub(super) fn sibling(&self, ending: &str) -> Self {
        Self(self.0.with_added_extension(ending))
    }

    /// Appends an incident.
    pub(crate) fn add(&self, diagnostic: &Diagnostic) {
        self.append(diagnostic, None);
    }

    /// Appends an incident, which may be the refusal of a host. A failure is ignored, since a full
    /// disk must not keep the sandbox from its work.
    pub(super) fn append(&self, diagnostic: &Diagnostic, refused_host: Option<String>) {
        let incident = Incident {
            diagnostic: diagnostic.clone(),
            refused_host,
        };
        let line = serde_json::to_string(&incident).unwrap_or_default() + "\n";
        let _ = create_parent(&self.0);
        let mut options = std::fs::File::options();
        if let Ok(mut file) = options.create(true).append(true).open(&self.0) {
            let _ = file.write_all(line.as_bytes());
        }
    }

    /// Returns the last refusal of a host that `output` speaks of, by its name or by the proxy's
    /// status.
    pub(super) fn host_refused_in(&self, output: &str) -> Option<Diagnostic> {
        let is_mentioned = |host: &str| output.contains(host) || output.contains("403");
        let mut incidents = self.read().into_iter();
        let found = incidents.rfind(|it| it.refused_host.as_deref().is_some_and(is_mentioned))?;
        Some(found.diagnostic)
    }

    /// Empties the log, and returns what was in it.
    pub(super) fn take(&self) -> Vec<Diagnostic> {
        let taken = self.sibling("taken");
        let _ = std::fs::rename(&self.0, &taken.0);
        let incidents = taken.read();
        let _ = std::fs::remove_file(&taken.0);
        incidents.into_iter().map(|it| it.diagnostic).collect()
    }

    /// Returns the incidents in order, without repeats.
    fn read(&self) -> Vec<Incident> {
        let text = std::fs::read_to_string(&self.0).unwrap_or_default();
        let mut incidents: Vec<Incident> = Vec::new();
        for new in text.lines().flat_map(serde_json::from_str::<Incident>) {
            if incidents.iter().all(|it| it.diagnostic != new.diagnostic) {
                incidents.push(new);
            }
        }
        incidents
    }
}
