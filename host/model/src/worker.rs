//! Work that goes on side by side: stories in checkouts of their own, and a plan's work units in
//! one checkout.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CommitId, Outcome, Stored, Story};

/// The most workers of one run.
pub const JOBS_LIMIT: u32 = 256;
/// The directory that has a subdirectory for each work unit's artifacts.
pub const WORKERS_DIR: &str = ".agent/workers";

/// What a numbered worker is to do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Assignment {
    /// One iteration at a story.
    Story {
        /// The story, as it was when it was taken.
        story: Story,
        /// What a prompt needs of the story.
        details: Stored,
    },
    /// One work unit of a plan.
    Unit {
        /// The work unit.
        unit: WorkUnit,
    },
    /// One of several tries at a story.
    Candidate {
        /// The story, as it was when it was taken.
        story: Story,
        /// What a prompt needs of the story.
        details: Stored,
        /// The number of the worker whose story it is.
        parent: u32,
        /// The try's number, counted from 1.
        number: u32,
        /// The commit from which the try starts.
        base: CommitId,
    },
}

impl Assignment {
    /// Returns the id of the story or work unit.
    pub fn id(&self) -> &str {
        match self {
            Self::Story { story, .. } | Self::Candidate { story, .. } => &story.id,
            Self::Unit { unit } => &unit.id,
        }
    }

    /// Returns the number of the worker whose story a candidate tries.
    pub fn parent(&self) -> Option<u32> {
        match self {
            Self::Candidate { parent, .. } => Some(*parent),
            Self::Story { .. } | Self::Unit { .. } => None,
        }
    }

    /// Returns the story's title, or the work unit's description.
    pub fn title(&self) -> &str {
        match self {
            Self::Story { story, .. } | Self::Candidate { story, .. } => &story.title,
            Self::Unit { unit } => &unit.description,
        }
    }
}

/// A part of a plan that one worker can do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkUnit {
    /// The unit's name: up to 64 letters, digits, `_` and `-`.
    pub id: String,
    /// What is to be done.
    pub description: String,
    /// The project's directories that the unit's worker can write.
    #[serde(rename = "folders")]
    pub directories: Vec<String>,
    /// The ids of the units that must have succeeded first.
    pub needs: Vec<String>,
}

/// What came of a work unit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UnitResult {
    /// The unit's id.
    pub id: String,
    /// How the unit's phase ended.
    pub outcome: Outcome,
    /// What the unit's worker handed in, if it succeeded.
    pub artifact: Option<Value>,
}

/// How a phase hands work units to workers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FanOut {
    /// The most workers at once.
    pub workers: u32,
    /// The most work units that a policy may hand out.
    pub most_units: u32,
    /// Directories that every worker may write.
    #[serde(rename = "build_folders")]
    pub build_dirs: Vec<String>,
}

/// How a run's own checkout is made from the user's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorktreeSettings {
    /// A shell line that runs in each new checkout, in the sandbox.
    pub setup: Option<String>,
    /// Untracked files, directories or patterns that are copied whatever their size.
    pub copy: Vec<String>,
    /// The most bytes of other untracked and ignored files to copy, if not the default.
    pub copy_limit: Option<u64>,
}
