//! What the command line can set. It beats every file. A run stores its flags.

use std::path::PathBuf;

use ralph_model::SandboxMode;
use serde::{Deserialize, Serialize};

use crate::LimitFlags;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flags {
    pub mode: Mode,
    pub task: Option<String>,
    pub config: Option<PathBuf>,
    pub agents: Vec<String>,
    pub model: Option<String>,
    pub agent_command: Option<String>,
    pub checks: Vec<String>,
    pub cycles: Option<u32>,
    pub sandbox: Option<SandboxMode>,
    pub limits: LimitFlags,
}

impl Flags {
    /// Whether going from `earlier` to these needs the files to be read anew.
    pub fn reshapes(&self, earlier: &Self) -> bool {
        *self != Self { limits: self.limits.clone(), ..earlier.clone() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Pipeline,
    Loop(LoopFlags),
    Stories(StoryFlags),
    /// Writing a PRD, to this absolute path.
    Prd(PathBuf),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoopFlags {
    pub id: String,
    pub memory: PathBuf,
    /// Iterations that the loop had done before this run.
    pub done_before: u32,
    pub max_iterations: u32,
    pub delay_seconds: u64,
    pub commit: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoryFlags {
    pub prd: Option<PathBuf>,
    pub progress: Option<PathBuf>,
    /// How many to do.
    pub iterations: Option<u32>,
    /// Iterations that the run had done before this command took it up.
    pub done_before: u32,
    pub no_commit: bool,
    pub include_revise: bool,
}
