//! What the command line can set. A flag overrides every file.
//!
//! A run's journal stores its flags, so the fields' names are a stored format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ralph_model::{Budget, Identity, ImportedCheckpoint, SandboxMode, Verbosity, Workflow};
use serde::{Deserialize, Serialize};

use crate::project::TASK_FILE;

/// The flags of a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flags {
    /// The kind of run, with the flags that only that kind has.
    pub mode: Mode,
    /// The task's text, in place of the task file.
    pub task: Option<String>,
    /// A settings file to read in place of the project's.
    pub config: Option<PathBuf>,
    /// The agents in fallback order, each `NAME` or `NAME/MODEL`, in place of every chain.
    pub agents: Vec<String>,
    /// The model for agents that `agents` gives none.
    pub model: Option<String>,
    /// The script that the script adapter runs.
    pub agent_command: Option<String>,
    /// Commands that are added to the declared checks.
    pub checks: Vec<String>,
    /// The reviewers of stories or of a loop's completion, or `off`.
    pub review: Option<String>,
    /// The most cycles of a pipeline.
    pub cycles: Option<u32>,
    /// The caps of budget counters, by name.
    pub counters: BTreeMap<String, u32>,
    /// The agents of development phases alone.
    pub developers: Vec<String>,
    /// The model of development phases alone.
    pub developer_model: Option<String>,
    /// The author and committer of the run's commits.
    pub identity: Identity,
    /// The point that another tool's run had reached, for this run to go on from.
    #[serde(rename = "handover")]
    pub checkpoint: Option<ImportedCheckpoint>,
    /// The task file in place of `PROMPT.md`, relative to the project.
    pub task_file: Option<PathBuf>,
    /// The sandbox's mode.
    pub sandbox: Option<SandboxMode>,
    /// Whether the run works in the user's checkout, and not in a copy.
    pub in_place: bool,
    /// The flags that a resumed run can change freely.
    pub limits: LimitFlags,
    /// The branch that gets the run's commits, if that is not the current one.
    pub delivery: Option<BranchFlags>,
}

impl Flags {
    /// Returns the task file's path, relative to the project.
    pub fn task_file(&self) -> &Path {
        self.task_file.as_deref().unwrap_or(Path::new(TASK_FILE))
    }

    /// Returns the top of the run's own git worktree, if it has one.
    pub fn worktree(&self) -> Option<&Path> {
        self.delivery.as_ref()?.worktree.as_deref()
    }

    /// Whether the run builds a story that ralph has assigned.
    pub fn is_assigned(&self) -> bool {
        matches!(&self.mode, Mode::Stories(flags) if flags.is_assigned)
    }

    /// Whether the flags name an agent or a script.
    pub fn names_agents(&self) -> bool {
        !self.agents.is_empty() || self.agent_command.is_some()
    }

    /// Whether a run that had the `earlier` flags needs a new workflow to resume with these.
    pub fn needs_reload(&self, earlier: &Self) -> bool {
        let mut unchanged = earlier.clone();
        unchanged.limits.clone_from(&self.limits);
        unchanged.delivery.clone_from(&self.delivery);
        *self != unchanged
    }
}

/// The branch that gets a run's commits, and whether a pull request follows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BranchFlags {
    /// The branch's name.
    pub branch: String,
    /// The branch that the checkout was on before.
    pub base: Option<String>,
    /// Whether a pull request is opened when the run ends.
    pub opens_request: bool,
    /// The forge's plugin, if the user has named it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forge: Option<String>,
    /// The top of the run's own git worktree, if it has one.
    pub worktree: Option<PathBuf>,
}

/// A kind of run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Takes one task through the phases of `pipeline.toml`.
    #[default]
    Pipeline,
    /// Gives an agent the same task again and again.
    Loop(LoopFlags),
    /// Builds the stories of a backlog.
    Stories(StoryFlags),
    /// Writes a PRD, to this absolute path.
    Prd(PathBuf),
    /// Writes a commit message for the user's own changes.
    Message {
        /// Whether the changes are committed too.
        commits: bool,
    },
    /// Turns an idea into a task.
    Spec,
}

impl Mode {
    /// Returns the number of iterations that a loop had done before this run, or 0 for other kinds.
    pub fn iterations_before(&self) -> u32 {
        match self {
            Self::Loop(flags) => flags.done_before,
            _ => 0,
        }
    }
}

/// The flags of a loop.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoopFlags {
    /// The loop's name.
    pub id: String,
    /// The file in which the agent keeps notes between iterations.
    pub memory: PathBuf,
    /// The number of iterations that the loop had done before this run.
    pub done_before: u32,
    /// The most iterations, `done_before` included.
    pub max_iterations: u32,
    /// The pause between iterations.
    pub delay_seconds: u64,
    /// Whether Ralph commits each iteration's work.
    pub commit: bool,
}

/// The flags of a story build.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoryFlags {
    /// The backlog's file or folder. A service has none.
    pub prd: Option<PathBuf>,
    /// The tracker or work source that reads the backlog, if the user has named one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tracker: Option<String>,
    /// The progress log, in place of the configured one.
    pub progress: Option<PathBuf>,
    /// The number of iterations to do.
    pub iterations: Option<u32>,
    /// The number of iterations that the run had done before this command resumed it.
    pub done_before: u32,
    /// Whether finished stories are left uncommitted.
    pub no_commit: bool,
    /// Whether stories that are marked for revision are built too.
    pub include_revise: bool,
    /// The number of tries at each story that are made side by side.
    pub attempts: Option<u32>,
    /// Whether several tries are made only at a story that has failed once.
    pub after_failure: bool,
    /// Whether the backlog is one story that ralph has assigned, such as an issue.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_assigned: bool,
}

/// The flags that can change when a run is resumed, without its phase starting again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LimitFlags {
    /// The limits on cost, tokens and time.
    pub budget: Budget,
    /// The silence after which the watchdog ends an agent.
    pub idle_ms: Option<u64>,
    /// Commands and URLs to notify, in place of the configured ones.
    pub notify: Vec<String>,
    /// How much of agents' output is shown.
    pub verbosity: Option<Verbosity>,
    /// The number of stories that are built at once.
    pub jobs: Option<u32>,
}

impl LimitFlags {
    /// Overrides the workflow's limits with those that are set here.
    pub fn apply(&self, workflow: &mut Workflow) {
        workflow.budget = self.budget.or(workflow.budget);
        workflow.verbosity = self.verbosity.unwrap_or(workflow.verbosity);
        if let Some(spec) = workflow.backlog_mut() {
            spec.jobs = self.jobs.unwrap_or(spec.jobs);
        }
        if let Some(idle) = self.idle_ms {
            workflow.watchdog.idle = idle;
            workflow.watchdog.session_ceiling = workflow.watchdog.session_ceiling.max(idle);
        }
        if !self.notify.is_empty() {
            workflow.notify.clone_from(&self.notify);
        }
    }
}
