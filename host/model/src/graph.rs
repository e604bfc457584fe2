//! The parts of a workflow's graph: its phases and edges, and each phase's agents, artifact and
//! checks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{BudgetState, CounterStep, FailureKind, FanOut, PhaseName, Price};

/// A node of the graph. `Success` and `Failure` are *terminals*, at which the graph ends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// A phase that a policy carries out.
    Work(Box<WorkPhase>),
    /// The graph has succeeded.
    Success,
    /// The graph has failed.
    Failure,
}

impl Phase {
    /// Returns the phase's settings, unless it is a terminal.
    pub fn work(&self) -> Option<&WorkPhase> {
        match self {
            Self::Work(work) => Some(work),
            Self::Success | Self::Failure => None,
        }
    }
}

/// A phase that a policy carries out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkPhase {
    /// The phase's role, as the pipeline file calls it.
    pub role: Option<String>,
    /// The kind of work, which decides what tools the phase's agents get.
    pub class: String,
    /// Whether the phase succeeds at once, without its policy being run.
    pub is_skipped: bool,
    /// How many prompts the policy sends to the agents, if that is known.
    #[serde(rename = "questions")]
    pub prompts: Option<u32>,
    /// The plugin that carries the phase out.
    pub policy: PluginUse,
    /// The plugins that choose the next phase. They are asked in order, until one chooses.
    pub routers: Vec<PluginUse>,
    /// The agents that the policy prompts.
    pub chain: Chain,
    /// The user's chains by name, if the policy may ask them. One whose agents cannot run has none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub other_chains: BTreeMap<String, Chain>,
    /// The ways out. Of several with one label, the first whose condition holds is on offer.
    pub edges: Vec<Edge>,
    /// How often the phase may be entered before it is passed over.
    pub loop_limit: Option<LoopLimit>,
    /// What the agent has to hand in.
    pub artifact: Option<Contract>,
    /// Artifact types that are dropped on entry, unless the phase is being looped back to.
    pub clears: Vec<String>,
    /// Whether the agents' edits are kept.
    pub may_edit: bool,
    /// What the phase needs of the checks.
    pub checks: CheckRule,
    /// A check for this phase alone.
    pub gate: Option<Check>,
    /// Guards for this phase alone. Each replaces any of the run's guards that has its name.
    pub guards: Vec<PluginUse>,
    /// The colour in which the display shows the phase.
    pub style: Option<String>,
    /// How the phase hands work units to workers, if it does.
    pub fan_out: Option<FanOut>,
}

impl WorkPhase {
    /// Returns the phase's routers, guards and policy.
    pub fn plugins(&self) -> impl Iterator<Item = &PluginUse> {
        self.routers
            .iter()
            .chain(&self.guards)
            .chain([&self.policy])
    }

    /// Whether the phase's agent hands in a verdict on the work.
    pub fn is_review(&self) -> bool {
        let kind = self
            .artifact
            .as_ref()
            .map(|contract| contract.kind.as_str());
        kind == Some(crate::Review::ARTIFACT)
    }
}

/// What a phase needs of the checks.
#[expect(missing_docs, reason = "doc comments here become the JSON schema")]
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum CheckRule {
    #[default]
    Pass,
    /// As when tests are written first.
    Fail,
    Skip,
}

/// A plugin, with its settings for one phase.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PluginUse {
    /// The plugin's name.
    pub name: String,
    /// The plugin's table in the user's configuration.
    pub settings: Value,
}

impl PluginUse {
    /// Returns the address that a work source or an observer may reach beyond its grants.
    pub fn base_url(&self) -> Option<&str> {
        self.settings["base_url"].as_str()
    }

    /// Returns the variable that the settings name for a work source's or an observer's key.
    pub fn key_variable(&self) -> Option<&str> {
        self.settings["api_key_env"].as_str()
    }
}

/// A bound on the entries into a phase. At the bound, a move to the phase resets the counter and
/// goes on to another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoopLimit {
    /// The loop counter whose cap is the bound.
    pub counter: String,
    /// The phase to go on to.
    pub skip_to: PhaseName,
}

/// A way out of a phase.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// The name by which a router chooses the edge, such as `success` or `decision:revise`.
    pub label: String,
    /// The phase that the edge leads to.
    pub target: PhaseName,
    /// The key in the pipeline file that declares the edge.
    pub declaration: String,
    /// What taking the edge does to the counters.
    pub steps: Vec<CounterStep>,
    /// A budget counter, and the state that `steps` must leave it in for the edge to be on offer.
    pub condition: Option<(String, BudgetState)>,
    /// Whether the edge sends work back, so that the target keeps its artifacts.
    pub loops_back: bool,
    /// Whether the edge is declared although none of the phase's plugins ever chooses it.
    pub is_idle: bool,
    /// The pipeline file's remark on the edge, which is shown when it is taken.
    pub note: Option<String>,
}

impl Edge {
    /// The label of the edge out of a phase that has failed.
    pub const FAILURE: &str = "failure";
    /// The label of the edge out of a commit phase that has made no commit.
    pub const NO_COMMIT: &str = "decision:skipped";

    /// Whether a run in which no phase fails can take the edge.
    pub fn is_ordinary(&self) -> bool {
        self.label != Self::FAILURE && !self.is_idle
    }
}

/// The agents of a phase, each of which takes over when the one before has failed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    /// The agents, in the order in which they are tried.
    pub agents: Vec<Agent>,
    /// How often one agent is retried after a failure.
    pub max_retries: u32,
    /// How often one agent is retried after its answer was turned down.
    pub max_refusals: u32,
    /// The first delay between retries.
    pub retry_delay_ms: u64,
    /// Further kinds of failure after which a retry continues the session.
    pub resumes_after: Vec<FailureKind>,
}

/// An agent as the user has configured it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    /// The user's name for the agent, without the model.
    pub name: String,
    /// The name of the plugin that starts the agent.
    pub adapter: String,
    /// The model, as the user wrote it after the slash in `AGENT/MODEL`.
    pub model: Option<String>,
    /// The program and fixed arguments, where the user gave them.
    pub command: Vec<String>,
    /// The adapter whose state the agent needs, if it is a shell line that starts that adapter's
    /// program.
    pub state_of: Option<String>,
    /// Whether the agent prints nothing until it has finished, so that silence is no sign of a
    /// hang.
    pub prints_at_end: bool,
    /// The plugin that reads the output, if that is not the one that the adapter chooses.
    pub parser: Option<String>,
    /// How long one launch may take, in place of the watchdog's ceiling.
    pub timeout_ms: Option<u64>,
    /// Where the adapter's own requests go, if the user has said.
    pub base_url: Option<String>,
    /// The variable that holds the key for those requests, if the user has said.
    pub key_variable: Option<String>,
    /// The user's own price for the agent's tokens.
    pub price: Option<Price>,
    /// The bundled price of the model or, if that is not known, of the adapter's usual one.
    #[serde(default)]
    pub list_price: Option<Price>,
    /// Whether the adapter reports tokens or cost.
    #[serde(default)]
    pub reports_usage: bool,
    /// Whether the agent asks a model. A script need not, and may fail for any reason.
    #[serde(default)]
    pub has_provider: bool,
    /// Whether the agent waits at its plan's limit, even if it could go on with paid credits.
    #[serde(default)]
    pub avoids_overage: bool,
    /// The state, secrets and hosts that the user has granted, besides the adapter's own.
    #[serde(default)]
    pub grants: crate::Grants,
    /// The agent's table in the user's configuration.
    pub settings: Value,
}

impl Agent {
    /// Returns the name with the model, as written in a chain.
    pub fn id(&self) -> String {
        agent_id(&self.name, self.model.as_deref())
    }
}

/// Joins an agent's name and its model, if it has one, as `AGENT/MODEL`.
pub fn agent_id(name: &str, model: Option<&str>) -> String {
    model.map_or_else(|| name.to_owned(), |model| format!("{name}/{model}"))
}

/// The type, schema and files of an *artifact*: the JSON document that a phase's agent hands in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Contract {
    /// The artifact's type.
    pub kind: String,
    /// The artifact's file, from the project.
    pub path: String,
    /// The JSON Schema that the artifact must fit.
    pub schema: Value,
    /// The file of the *handoff*, which is the artifact's copy in Markdown.
    pub handoff_path: Option<String>,
    /// The Jinja template that makes the handoff.
    pub handoff_template: String,
    /// Whether the file is what the user asked for, so that it gets no envelope and git may see it.
    pub is_deliverable: bool,
    /// Where earlier versions are kept, if they are.
    pub history: Option<ArtifactHistory>,
}

impl Contract {
    /// The type of the artifact that the plan tools read.
    pub const PLAN: &str = "plan";

    /// Returns the paths of the artifact and of any handoff.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.path.as_str()).chain(self.handoff_path.as_deref())
    }
}

/// Where each accepted version of an artifact is kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ArtifactHistory {
    /// The directory, from the project.
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    /// Whether the directory is emptied on entry, unless the phase is being looped back to.
    pub clears: bool,
}

/// A command of the user's that decides whether work is done, such as their test suite.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The check's name, for people and agents.
    pub name: String,
    /// A line for `sh -c`.
    pub command: String,
    /// How long the command may take.
    pub timeout_ms: u64,
    /// Whether a failure is only reported, and refuses nothing.
    pub advisory: bool,
    /// How often a failure is retried on the same files.
    pub retries: u32,
    /// Whether the check runs only when the run is about to finish.
    pub at_finish: bool,
    /// A file or directory that only this check can read. Agents learn only whether it passes.
    #[serde(default)]
    pub held_out: Option<PathBuf>,
}

impl Check {
    /// Returns the command as agents may know it: only the name, for a held-out check.
    pub fn shown_command(&self) -> &str {
        if self.held_out.is_some() {
            &self.name
        } else {
            &self.command
        }
    }
}
