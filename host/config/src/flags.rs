//! What the command line can set. It beats every file. A run stores its flags.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ralph_model::{Handover, Identity, SandboxMode};
use serde::{Deserialize, Serialize};

use crate::{LimitFlags, TASK_FILE};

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
    /// The reviewers of stories or of a loop's completion, or `off`.
    pub review: Option<String>,
    pub cycles: Option<u32>,
    /// Caps of budgets, by name.
    pub counters: BTreeMap<String, u32>,
    /// The agents and the model for development alone.
    pub developers: Vec<String>,
    pub developer_model: Option<String>,
    pub identity: Identity,
    pub handover: Option<Handover>,
    /// In place of `PROMPT.md`, from the project.
    pub task_file: Option<PathBuf>,
    pub sandbox: Option<SandboxMode>,
    /// Work in the user's checkout, and not in a copy.
    pub in_place: bool,
    pub limits: LimitFlags,
    pub delivery: Option<Delivery>,
}

/// Where a run's commits go.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub branch: String,
    /// The branch that the checkout was on before.
    pub base: Option<String>,
    pub opens_request: bool,
    /// The top of the run's own worktree, if it has one.
    pub worktree: Option<PathBuf>,
}

impl Flags {
    pub fn task_file(&self) -> &Path {
        self.task_file.as_deref().unwrap_or(Path::new(TASK_FILE))
    }

    pub fn worktree(&self) -> Option<&Path> {
        self.delivery.as_ref()?.worktree.as_deref()
    }

    pub fn names_agents(&self) -> bool {
        !self.agents.is_empty() || self.agent_command.is_some()
    }

    /// Whether going from `earlier` to these needs the files to be read anew.
    pub fn reshapes(&self, earlier: &Self) -> bool {
        *self
            != Self {
                limits: self.limits.clone(),
                delivery: self.delivery.clone(),
                ..earlier.clone()
            }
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
    /// Writing a message for the user's own changes, and perhaps committing them.
    Message {
        commits: bool,
    },
    /// Turning an idea into a task.
    Spec,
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
    /// How many tries at each story are made side by side.
    pub attempts: Option<u32>,
    /// Whether that is only for a story that has failed once.
    pub after_failure: bool,
}

impl Mode {
    /// How many iterations a loop had done before this run, or zero for any other kind of run.
    pub fn iterations_before(&self) -> u32 {
        match self {
            Self::Loop(flags) => flags.done_before,
            _ => 0,
        }
    }
}
