//! The description of one protected file or directory.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::parts::Part;

/// A file or a directory that has to stay as it is, or stay absent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Protected {
    /// The file or the directory.
    pub(crate) path: PathBuf,
    /// Whether the path is also read-only, where the tier can make it so.
    pub(crate) is_frozen: bool,
    /// Whether the path is [tied to its directory](Self::with_its_dir).
    #[serde(rename = "goes_with_folder")]
    pub(crate) goes_with_dir: bool,
    /// Whether a change is expected, and so is undone with no report.
    pub(crate) is_transient: bool,
    /// The part of the path that is protected.
    pub(crate) part: Part,
}

impl Protected {
    /// Protects all of `path`, by restoring it after each process.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            is_frozen: false,
            goes_with_dir: false,
            is_transient: false,
            part: Part::Whole,
        }
    }

    /// Makes the path read-only too, where the tier can. Do not freeze what git or an installer may
    /// rewrite.
    #[must_use]
    pub fn frozen(self, is_frozen: bool) -> Self {
        Self { is_frozen, ..self }
    }

    /// Ties the path to its directory. If that is moved it is moved back, and if that is deleted
    /// the path is not restored.
    #[must_use]
    pub fn with_its_dir(mut self) -> Self {
        self.goes_with_dir = true;
        self
    }

    /// Marks changes to the path as expected. They are undone with no report, and even with the
    /// sandbox off.
    #[must_use]
    pub fn transient(mut self) -> Self {
        self.is_frozen = false;
        self.is_transient = true;
        self
    }

    /// Protects only `part` of the path.
    #[must_use]
    pub fn only(self, part: Part) -> Self {
        Self { part, ..self }
    }
}
