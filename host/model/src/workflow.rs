//! Everything that a run needs from the user's files and flags, resolved and validated.
//! A run stores its workflow, so a new field needs a serde default.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Budget, BudgetState, CounterSpec, CounterStep, CounterValues, Eligibility, FailureKind, FanOut,
    Price, SandboxSettings, WatchdogSettings, WorktreeSettings,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub task: String,
    pub entry: String,
    pub phases: BTreeMap<String, Phase>,
    pub counters: BTreeMap<String, CounterSpec>,
    /// Where a failed phase leads. If that is a terminal, the failed phase is entered again.
    pub failed_route: String,
    /// How often a run may take `failed_route`.
    pub cycle_cap: u32,
    pub checks: Vec<Check>,
    /// Templates by name. They take the place of a plugin's own.
    pub templates: BTreeMap<String, String>,
    pub sandbox: SandboxSettings,
    /// Gates in prose, which no command can check.
    pub unchecked_gates: Vec<String>,
    pub guards: Vec<PluginUse>,
    /// Those that the organisation requires, whose place none can take.
    pub required_guards: Vec<PluginUse>,
    pub committer: Committer,
    /// How the graph is run again and again, in a loop or a build.
    pub repeat: Option<Repeat>,
    /// Files that agents write and prompts quote, by name.
    pub notes: BTreeMap<String, Note>,
    /// Further files and folders that are Ralph's, and so nobody's change.
    pub own_files: Vec<PathBuf>,
    /// What an agent does to these is undone.
    pub config_files: Vec<PathBuf>,
    /// Further variables for agents.
    pub env: BTreeMap<String, String>,
    pub budget: Budget,
    pub watchdog: WatchdogSettings,
    /// Shell lines and URLs to tell when the run ends, waits or needs a person.
    pub notify: Vec<String>,
    /// Where another tool's run had got to.
    pub handover: Option<Handover>,
    /// The user has asked to have their own uncommitted changes committed.
    pub adopts_changes: bool,
    pub identity: Identity,
    pub verbosity: Verbosity,
    pub worktree: WorktreeSettings,
    /// Whether a new run works in the user's checkout, and not in a copy.
    #[serde(default)]
    pub in_place: bool,
    /// The message of a story's commit, with placeholders, in place of the agent's.
    #[serde(default)]
    pub commit_template: Option<String>,
}

/// How much of what agents say is shown. The logs have all of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verbosity {
    Quiet,
    #[default]
    Normal,
    Full,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Handover {
    pub phase: String,
    pub counters: CounterValues,
    /// The file that says so.
    pub source: String,
}

/// Who commits, where that is not for git's settings to say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub name: Option<String>,
    pub email: Option<String>,
}

/// Who may commit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Committer {
    /// Agents may, and Ralph commits what they leave.
    #[default]
    Ralph,
    Agents,
    /// An agent's commits are undone, and their files kept.
    Nobody,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Repeat {
    /// The budget counter that each iteration advances.
    pub counter: String,
    /// Whether its cap is what the user asked to have done, and not a limit.
    pub cap_is_goal: bool,
    pub pause_ms: u64,
    /// So many in a row that change nothing stop the run. Zero for no limit.
    pub max_idle_iterations: u32,
    /// So many in a row that leave one check failing in the same way end a loop, or block a story.
    /// Zero for no limit.
    #[serde(default)]
    pub max_same_failures: u32,
    /// The terminal that ends the run. Any other ends only the iteration.
    #[serde(default)]
    pub last_terminal: Option<String>,
    /// With one, each iteration is for a story.
    pub backlog: Option<BacklogSpec>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BacklogSpec {
    pub path: PathBuf,
    pub tracker: String,
    pub eligibility: Eligibility,
    /// Failed iterations after which a story is blocked.
    pub max_failures: u32,
    /// How many stories are worked on at once. With more than one, each gets a checkout.
    pub jobs: u32,
    /// Keeps what is taken out when the last good copy is put back.
    pub rejected_dir: PathBuf,
    /// Whether a story's new tests are run on the code as it was.
    #[serde(default)]
    pub tries_new_tests: bool,
    #[serde(default)]
    pub race: Option<Race>,
}

impl BacklogSpec {
    /// Whether numbered workers build the stories, each in a checkout of its own.
    pub fn has_workers(&self) -> bool {
        self.jobs > 1 || self.race.is_some()
    }
}

/// Several tries at each story, side by side, of which one is chosen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Race {
    pub attempts: u32,
    /// Whether it is only for a story that has failed once.
    pub is_after_failure: bool,
    /// How the reviewer is asked to choose. Without one, the smallest change wins.
    pub chooser: Option<Box<WorkPhase>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub path: PathBuf,
    /// The most bytes of it that go into a prompt.
    pub prompt_limit: u64,
}

impl Workflow {
    pub fn work_phases(&self) -> impl Iterator<Item = &WorkPhase> {
        self.phases.values().filter_map(Phase::work)
    }

    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.work_phases().flat_map(|phase| &phase.chain.agents)
    }

    /// Whether a phase has a reviewer give a verdict on the work.
    pub fn has_review(&self) -> bool {
        self.contracts()
            .any(|contract| contract.kind == crate::Review::ARTIFACT)
    }

    pub fn backlog(&self) -> Option<&BacklogSpec> {
        self.repeat.as_ref()?.backlog.as_ref()
    }

    pub fn backlog_mut(&mut self) -> Option<&mut BacklogSpec> {
        self.repeat.as_mut()?.backlog.as_mut()
    }

    /// Migrates a loop or a story graph from format 1, in which its one phase led back to itself
    /// where it now leads to a terminal. Any other workflow stays as it is.
    pub fn migrate(&mut self) {
        const ITERATION_DONE: &str = "iteration_done";
        let Some(repeat) = &mut self.repeat else {
            return;
        };
        let Some(Phase::Work(work)) = self.phases.get_mut(&self.entry) else {
            return;
        };
        let next_iteration = [CounterStep::Advance(repeat.counter.clone())];
        if work.edges.iter().any(|edge| edge.steps != next_iteration) {
            return;
        }
        for edge in &mut work.edges {
            edge.steps.clear();
            if edge.target != self.entry {
                repeat.last_terminal = Some(edge.target.clone());
            } else if edge.label == Edge::FAILURE {
                edge.target.clone_from(&self.failed_route);
            } else {
                edge.target = ITERATION_DONE.to_owned();
            }
        }
        self.phases
            .insert(ITERATION_DONE.to_owned(), Phase::Success);
    }

    pub fn plugin_names(&self) -> BTreeSet<&str> {
        let mut names: BTreeSet<_> = self
            .guards
            .iter()
            .chain(&self.required_guards)
            .map(|guard| guard.name.as_str())
            .collect();
        names.extend(self.backlog().map(|backlog| backlog.tracker.as_str()));
        for phase in self.work_phases() {
            names.extend(phase.plugins().map(|it| it.name.as_str()));
            names.extend(
                phase
                    .chain
                    .agents
                    .iter()
                    .map(|agent| agent.adapter.as_str()),
            );
        }
        names
    }

    /// The project-relative files that Ralph and its agents exchange artifacts through.
    pub fn artifact_files(&self) -> impl Iterator<Item = &str> {
        self.contracts().flat_map(Contract::files)
    }

    /// Ralph's own files and folders, which git is told to ignore.
    pub fn hidden_files(&self) -> impl Iterator<Item = &Path> {
        let artifacts = self
            .contracts()
            .filter(|it| !it.is_deliverable)
            .flat_map(Contract::files);
        let others = self
            .notes
            .values()
            .map(|note| &note.path)
            .chain(&self.own_files);
        artifacts.map(Path::new).chain(others.map(PathBuf::as_path))
    }

    pub fn contracts(&self) -> impl Iterator<Item = &Contract> {
        let chooser = self
            .backlog()
            .and_then(|spec| spec.race.as_ref()?.chooser.as_deref());
        self.work_phases()
            .chain(chooser)
            .filter_map(|phase| phase.artifact.as_ref())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Work(Box<WorkPhase>),
    Success,
    Failure,
}

impl Phase {
    pub fn work(&self) -> Option<&WorkPhase> {
        match self {
            Self::Work(work) => Some(work),
            Self::Success | Self::Failure => None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkPhase {
    /// As the user's file calls it.
    pub role: Option<String>,
    /// The kind of work, which decides what tools its agents get.
    pub class: String,
    /// It succeeds without its policy being asked.
    pub is_skipped: bool,
    /// How often its policy asks the agents, where that is known.
    pub questions: Option<u32>,
    pub policy: PluginUse,
    /// Asked in order, until one chooses.
    pub routers: Vec<PluginUse>,
    pub chain: Chain,
    /// Where several share a label, the first whose condition holds is the one on offer.
    pub edges: Vec<Edge>,
    pub loop_limit: Option<LoopLimit>,
    pub artifact: Option<Contract>,
    /// Artifact types that are dropped on entry, unless the phase is being looped back to.
    pub clears: Vec<String>,
    pub may_edit: bool,
    pub checks: CheckRule,
    /// A check for this phase alone.
    pub gate: Option<Check>,
    /// They join the run's guards, or take the place of those with their names.
    pub guards: Vec<PluginUse>,
    pub style: Option<String>,
    pub fan_out: Option<FanOut>,
}

impl WorkPhase {
    pub fn plugins(&self) -> impl Iterator<Item = &PluginUse> {
        self.routers
            .iter()
            .chain(&self.guards)
            .chain([&self.policy])
    }
}

/// What a phase needs of the checks.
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
    pub name: String,
    pub settings: Value,
}

/// Once `counter` is at its cap, a move to the phase resets it and goes on to `skip_to`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoopLimit {
    pub counter: String,
    pub skip_to: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub label: String,
    pub target: String,
    /// The key in the user's file that declares it.
    pub declaration: String,
    pub steps: Vec<CounterStep>,
    /// A budget counter, and the state that `steps` must leave it in.
    pub condition: Option<(String, BudgetState)>,
    /// Whether it sends work back, so that the target keeps its artifacts.
    pub loops_back: bool,
    /// It is declared, and none of the phase's plugins ever chooses it.
    pub is_idle: bool,
    /// What the user's file says of it.
    pub note: Option<String>,
}

impl Edge {
    pub const FAILURE: &str = "failure";
    /// Out of a commit phase that has made none.
    pub const NO_COMMIT: &str = "decision:skipped";

    /// Whether a run in which no phase fails can take it.
    pub fn is_ordinary(&self) -> bool {
        self.label != Self::FAILURE && !self.is_idle
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    pub agents: Vec<Agent>,
    pub max_retries: u32,
    pub max_refusals: u32,
    pub retry_delay_ms: u64,
    /// Further kinds of failure after which a retry continues the session.
    pub resumes_after: Vec<FailureKind>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    /// As the user calls it, without the model.
    pub name: String,
    pub adapter: String,
    pub model: Option<String>,
    /// The program and fixed arguments, where the user gave them.
    pub command: Vec<String>,
    /// For a shell line that starts another adapter's program: the adapter whose state it needs.
    pub state_of: Option<String>,
    pub prints_at_end: bool,
    /// The plugin that reads its output, where that is not the one that its adapter chooses.
    pub parser: Option<String>,
    pub timeout_ms: Option<u64>,
    /// Where its adapter's own requests go, and the variable with their key, if the user has said.
    pub base_url: Option<String>,
    pub key_variable: Option<String>,
    /// The user's own price for it.
    pub price: Option<Price>,
    /// The bundled price of its model or, if that is not known, of its adapter's usual one.
    #[serde(default)]
    pub list_price: Option<Price>,
    /// Whether its adapter tells of tokens or of cost.
    #[serde(default)]
    pub reports_usage: bool,
    /// False for a script, which may fail for any reason and need not ask a model.
    #[serde(default)]
    pub has_provider: bool,
    /// At its plan's limit it rests, even if it could go on with paid credits.
    #[serde(default)]
    pub avoids_overage: bool,
    /// The state, secrets and hosts that the user has given it, beside its adapter's.
    #[serde(default)]
    pub grants: crate::Grants,
    pub settings: Value,
}

impl Agent {
    /// The name with the model, as written in a chain.
    pub fn id(&self) -> String {
        agent_id(&self.name, self.model.as_deref())
    }
}

pub fn agent_id(name: &str, model: Option<&str>) -> String {
    model.map_or_else(|| name.to_owned(), |model| format!("{name}/{model}"))
}

/// What a phase's agent has to hand in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Contract {
    pub kind: String,
    pub path: String,
    pub schema: Value,
    pub handoff_path: Option<String>,
    pub handoff_template: String,
    /// The file is what the user asked for, so it gets no envelope and git may see it.
    pub is_deliverable: bool,
    pub history: Option<History>,
}

/// Where each accepted version of an artifact is kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct History {
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    /// Emptied on entry, unless the phase is being looped back to.
    pub clears: bool,
}

impl Contract {
    pub fn files(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.path.as_str()).chain(self.handoff_path.as_deref())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    /// A line for `sh -c`.
    pub command: String,
    pub timeout_ms: u64,
    /// Its failure is reported, and refuses nothing.
    pub advisory: bool,
    pub retries: u32,
    pub at_finish: bool,
    /// A file or folder that only this check can read. Agents learn only whether it passes.
    #[serde(default)]
    pub held_out: Option<PathBuf>,
}

impl Check {
    /// The command as agents may know it.
    pub fn shown_command(&self) -> &str {
        if self.held_out.is_some() {
            &self.name
        } else {
            &self.command
        }
    }
}
