//! What the tools work with: the project, the sandbox, the settings and the artifacts to hand in.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use ralph_model::{Contract, ToolSettings};
use ralph_process::Sandbox;
use serde_json::Value;

use crate::access::Access;
use crate::activity::Activity;
use crate::media::references::References;
use crate::media::support::ModelInfo;
use crate::upstream::Upstreams;

/// The tools of one attempt, or of `ralph mcp`.
pub struct Toolbox {
    /// The project's directory, with its links followed.
    pub project: PathBuf,
    /// The sandbox for commands. The other tools keep to its rules too.
    pub sandbox: Sandbox,
    /// The tools' settings, and the user's MCP servers.
    pub services: Arc<Services>,
    /// The variables to set for commands. `None` withholds one.
    pub env: Vec<(String, Option<String>)>,
    /// Which tools may be used, and where they may write.
    pub access: Access,
    /// The artifacts that can be handed in.
    pub artifacts: ArtifactContext,
    /// Files that may be used though they lie outside the project.
    pub notes: Vec<PathBuf>,
    /// About the most bytes of one result.
    pub result_limit: usize,
    /// The model that calls the tools, which decides how media reach it.
    pub model_info: ModelInfo,
    /// Called after each command, to undo what it should not have changed.
    pub after_command: Option<Box<dyn Fn() + Send + Sync>>,
    /// What changes as the tools are used. It starts as `State::default()`.
    pub state: State,
}

/// What all the toolboxes of a run share.
#[derive(Default)]
pub struct Services {
    /// The settings from `mcp.toml`.
    pub settings: ToolSettings,
    /// The user's own MCP servers.
    pub upstreams: Upstreams,
}

/// The parts of a [`Toolbox`] that change as it is used.
#[derive(Default)]
pub struct State {
    /// The calls that are in progress.
    pub activity: Arc<Activity>,
    /// A lock that is held from the reading of a file to its writing, since calls can overlap.
    pub(crate) editing: Mutex<()>,
    /// The media that results have referred to.
    pub(crate) media: Mutex<References>,
}

/// Which artifacts can be handed in, and where they go.
pub struct ArtifactContext {
    /// The contract of each type of artifact. In a run there is at most one: the phase's.
    pub contracts: Vec<Contract>,
    /// Whether the tools serve a run. If so, the engine takes an artifact from its file and stores
    /// it. If not, the tools store it themselves.
    pub is_in_run: bool,
    /// The run's last accepted plan.
    pub plan: Option<Value>,
    /// The file of the plan's draft.
    pub draft: PathBuf,
    /// The drain that a client of `ralph mcp` works for, such as `review_analysis`. The artifact
    /// type `analysis_decision` stands for that drain's decision.
    pub drain: String,
}

impl ArtifactContext {
    /// Returns the contract for one type of artifact, if that can be handed in.
    pub(crate) fn contract(&self, kind: &str) -> Option<&Contract> {
        self.contracts.iter().find(|it| it.kind == kind)
    }

    /// Returns the contract of the artifact that the run is waiting for.
    pub(crate) fn awaited(&self) -> Option<&Contract> {
        self.contracts.first().filter(|_| self.is_in_run)
    }
}
