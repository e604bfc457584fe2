//! Where a backlog is, and which plugin reads it.
//!
//! A run stores this with its workflow, so a new field needs a serde default.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A backlog's file, with its tracker and all that the tracker may know besides the file's text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BacklogFileSpec {
    /// The file's path.
    pub path: PathBuf,
    /// The name of the plugin that knows the file's format.
    pub tracker: String,
    /// The file's path from the project, if it lies there.
    #[serde(default)]
    pub relative_path: Option<PathBuf>,
    /// The tracker's table in the user's configuration.
    #[serde(default)]
    pub settings: Map<String, Value>,
    /// The text of those of the manifest's `companions` that exist, by their names there. It is
    /// read once, so that a change during a run cannot redirect an update.
    #[serde(default)]
    pub companions: BTreeMap<String, String>,
    /// The paths of the manifest's `documents`, from the project if they lie there.
    #[serde(default)]
    pub documents: Vec<PathBuf>,
}

impl BacklogFileSpec {
    /// Describes a file whose tracker has no settings, companions or documents.
    pub fn new(tracker: &str, path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            tracker: tracker.to_owned(),
            ..Self::default()
        }
    }

    /// Returns the file's name, without its directory.
    pub fn file_name(&self) -> String {
        let name = self.path.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    /// Returns the file's path, from the project if it lies there.
    pub fn shown_path(&self) -> String {
        let path = self.relative_path.as_ref().unwrap_or(&self.path);
        path.to_string_lossy().into_owned()
    }
}
