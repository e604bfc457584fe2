//! Where a backlog is, and which plugin reads it.
//!
//! A run stores this with its workflow, so a new field needs a serde default.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Diagnostic, PluginUse};

/// Where a backlog is, and which plugin reads it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum BacklogOrigin {
    /// One file, which a tracker reads and edits.
    File(BacklogFileSpec),
    /// A folder, a program's data or a service, which a work source keeps.
    Source(WorkSourceSpec),
}

impl Default for BacklogOrigin {
    fn default() -> Self {
        Self::File(BacklogFileSpec::default())
    }
}

impl BacklogOrigin {
    /// Returns the name of the tracker or the work source.
    pub fn plugin(&self) -> &str {
        match self {
            Self::File(file) => &file.tracker,
            Self::Source(spec) => &spec.source.name,
        }
    }

    /// Returns the path of the file or the folder, which is absolute or from the project. A service
    /// has none.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(file) => Some(&file.path),
            Self::Source(spec) => spec.folder.as_deref(),
        }
    }

    /// Returns the paths of the documents that a prompt points to, if they exist.
    pub fn documents(&self) -> &[PathBuf] {
        match self {
            Self::File(file) => &file.documents,
            Self::Source(spec) => &spec.documents,
        }
    }

    /// Returns where the backlog is, for people: its path from `project`, or else its source.
    pub fn place(&self, project: &Path) -> String {
        match self.path() {
            Some(path) => path
                .strip_prefix(project)
                .unwrap_or(path)
                .display()
                .to_string(),
            None => format!("the work source `{}`", self.plugin()),
        }
    }
}

/// A work source, and what it works on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkSourceSpec {
    /// The plugin, with its table in the user's configuration.
    pub source: PluginUse,
    /// The source's folder, from the project, if it has one.
    pub folder: Option<PathBuf>,
    /// The paths of the manifest's `documents`, from the project.
    pub documents: Vec<PathBuf>,
}

impl WorkSourceSpec {
    /// Makes the error for a call that the source has answered with `error`.
    pub fn failure(&self, error: &str, hint: &str) -> Diagnostic {
        let name = &self.source.name;
        Diagnostic::new(
            format!("the work source `{name}` has failed: {error}"),
            hint,
        )
    }
}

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
