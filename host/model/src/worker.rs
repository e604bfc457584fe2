//! Work that goes on side by side: stories in checkouts of their own, and a plan's units in one checkout.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CommitId, Outcome, Record, Step, Stored, Story};

/// The most workers of one run.
pub const JOBS_LIMIT: u32 = 256;
/// Has a directory for each work unit's artifacts.
pub const WORKERS_DIR: &str = ".agent/workers";

/// What one worker is to do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Assignment {
    /// One iteration at it.
    Story {
        story: Story,
        details: Stored,
    },
    Unit {
        unit: WorkUnit,
    },
    /// One of several tries at the story of the worker `parent`.
    Candidate {
        story: Story,
        details: Stored,
        parent: u32,
        /// Counted from 1.
        number: u32,
        base: CommitId,
    },
}

impl Assignment {
    pub fn id(&self) -> &str {
        match self {
            Self::Story { story, .. } | Self::Candidate { story, .. } => &story.id,
            Self::Unit { unit } => &unit.id,
        }
    }

    pub fn title(&self) -> &str {
        match self {
            Self::Story { story, .. } | Self::Candidate { story, .. } => &story.title,
            Self::Unit { unit } => &unit.description,
        }
    }
}

/// `wit/host.wit` documents each field.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkUnit {
    pub id: String,
    pub description: String,
    #[serde(rename = "folders")]
    pub directories: Vec<String>,
    pub needs: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UnitResult {
    pub id: String,
    pub outcome: Outcome,
    pub artifact: Option<Value>,
}

/// How a phase hands work units to workers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FanOut {
    pub workers: u32,
    pub most_units: u32,
    /// Every worker may write these.
    #[serde(rename = "build_folders")]
    pub build_dirs: Vec<String>,
}

/// How a run's own checkout is made from yours.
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

/// Tells which worker each record is about. The run itself records a worker's start and its landing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Attribution {
    /// The worker whose commit comes next.
    landing: Option<u32>,
}

impl Attribution {
    /// It must be given every record, in order.
    pub fn worker_of(&mut self, record: &Record) -> Option<u32> {
        match record.step {
            Step::WorkerStarted { number, .. } => Some(number),
            Step::Landing { iteration, .. } => Some(*self.landing.insert(iteration)),
            Step::Committed { .. } | Step::NotLanded => self.landing.take(),
            _ => record.worker,
        }
    }
}
