//! Identifiers that must not be mixed up with each other, or with other text.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            /// Wraps the text of an id.
            pub fn new(id: impl Into<String>) -> Self {
                Self(id.into())
            }

            /// Returns the id's text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(&self.0)
            }
        }
    };
}

text_id! {
    /// A git commit, by its full hash.
    CommitId
}

text_id! {
    /// A saved state of a checkout, in the run's snapshot store.
    SnapshotId
}

text_id! {
    /// A digest of a checkout's files. Committing them does not change it.
    Fingerprint
}

/// One of a run's workers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkerId {
    /// The worker that every run has. Its records carry no number.
    #[default]
    Lead,
    /// A worker that runs beside others, for one story or work unit.
    Numbered(u32),
}

impl WorkerId {
    /// Returns the `worker` field of this worker's records.
    pub fn number(self) -> Option<u32> {
        match self {
            Self::Lead => None,
            Self::Numbered(number) => Some(number),
        }
    }

    /// Returns the directory, within the run's, for the output of this worker's checks and set-up.
    pub fn check_logs(self, run_dir: &Path) -> PathBuf {
        match self {
            Self::Lead => run_dir.join("checks"),
            Self::Numbered(number) => run_dir.join(format!("checks/worker-{number}")),
        }
    }
}

impl From<Option<u32>> for WorkerId {
    fn from(number: Option<u32>) -> Self {
        number.map_or(Self::Lead, Self::Numbered)
    }
}
