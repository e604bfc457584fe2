//! The workflow: everything that a run needs from the user's files and flags, resolved and
//! validated.
//!
//! A run stores its workflow and reads it back to resume, so a new field needs a serde default.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    Agent, BacklogFileSpec, BacklogOrigin, Budget, Check, Contract, CounterSpec, CounterStep,
    CounterValues, Edge, Eligibility, Phase, PhaseName, PluginUse, SandboxSettings,
    WatchdogSettings, WorkPhase, WorkSourceSpec, WorktreeSettings,
};

/// What a run is to do, and within which limits.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    /// What the user has asked for: the spec, the loop's task or the backlog's title.
    pub task: String,
    /// The name of the first phase.
    pub entry: PhaseName,
    /// The graph's phases, by name.
    pub phases: BTreeMap<PhaseName, Phase>,
    /// The graph's counters, by name.
    pub counters: BTreeMap<String, CounterSpec>,
    /// Where a failed phase leads. If that is a terminal, the failed phase is entered again.
    pub failed_route: PhaseName,
    /// How often a run may take `failed_route`.
    pub cycle_cap: u32,
    /// The user's checks, which decide whether work is done.
    pub checks: Vec<Check>,
    /// Templates by name. They take the place of a plugin's own.
    pub templates: BTreeMap<String, String>,
    /// What the user allows inside the sandbox.
    pub sandbox: SandboxSettings,
    /// Quality gates that are written in prose, which no command can check.
    pub unchecked_gates: Vec<String>,
    /// The guards that inspect the work in every phase.
    pub guards: Vec<PluginUse>,
    /// The guards that the user's organisation requires, which no phase can replace.
    pub required_guards: Vec<PluginUse>,
    /// Who may commit.
    pub committer: Committer,
    /// How the graph is run again and again, in a loop or a build.
    pub repeat: Option<Repeat>,
    /// Files that agents write and prompts quote, by name.
    pub notes: BTreeMap<String, Note>,
    /// Further files and directories that are Ralph's, and so count as nobody's change.
    pub own_files: Vec<PathBuf>,
    /// The files that configure the run. What an agent does to them is undone.
    pub config_files: Vec<PathBuf>,
    /// Further variables for agents.
    pub env: BTreeMap<String, String>,
    /// The most that the run may use.
    pub budget: Budget,
    /// When to end an agent that is stuck.
    pub watchdog: WatchdogSettings,
    /// Shell lines and URLs to notify when the run ends, waits or needs a person.
    pub notify: Vec<String>,
    /// Where another tool's run had got to, if this run is to go on from there.
    #[serde(rename = "handover")]
    pub checkpoint: Option<ImportedCheckpoint>,
    /// Whether the user has asked to have their own uncommitted changes committed.
    pub adopts_changes: bool,
    /// Whether artifacts stay in the run's copy, and are not written to the user's checkout too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_artifacts: bool,
    /// The author of the run's commits.
    pub identity: Identity,
    /// How much of what agents say is shown.
    pub verbosity: Verbosity,
    /// How the run's own checkout is made.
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
    /// Nothing that agents say is shown.
    Quiet,
    /// Long messages are cut short.
    #[default]
    Normal,
    /// Messages are shown whole.
    Full,
}

/// The point that another tool's run had reached, from which a new run goes on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ImportedCheckpoint {
    /// The phase to enter.
    pub phase: PhaseName,
    /// The counters at that point.
    pub counters: CounterValues,
    /// The path of the checkpoint's file.
    pub source: String,
}

/// The author of commits. What is not given here comes from git's settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// The author's name.
    pub name: Option<String>,
    /// The author's email address.
    pub email: Option<String>,
}

/// Who may commit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Committer {
    /// Agents may commit, and Ralph commits what they leave.
    #[default]
    Ralph,
    /// Only agents commit.
    Agents,
    /// An agent's commits are undone, and their files kept.
    Nobody,
}

/// How a loop or a story build takes the graph again and again, once for each *iteration*.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Repeat {
    /// The budget counter that each iteration advances.
    pub counter: String,
    /// Whether that counter's cap is what the user asked to have done, and not a limit.
    pub cap_is_goal: bool,
    /// How long to wait between a loop's iterations.
    pub pause_ms: u64,
    /// How many iterations in a row may change nothing before the run stops. Zero is no limit.
    pub max_idle_iterations: u32,
    /// How many iterations in a row may leave one check failing in the same way, before a loop ends
    /// or a story is blocked. Zero is no limit.
    #[serde(default)]
    pub max_same_failures: u32,
    /// The terminal that ends the run. Any other ends only the iteration.
    #[serde(default)]
    pub last_terminal: Option<PhaseName>,
    /// The backlog, if each iteration is for a story.
    pub backlog: Option<BacklogSpec>,
}

/// The backlog of a story build, and how its stories are worked on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BacklogSpec {
    /// Where the backlog is, and which plugin reads it.
    #[serde(flatten)]
    pub origin: BacklogOrigin,
    /// Which stories may be taken.
    pub eligibility: Eligibility,
    /// How many iterations at a story may fail before it is blocked.
    pub max_failures: u32,
    /// How many stories are worked on at once. With more than one, each gets a checkout.
    pub jobs: u32,
    /// The directory that keeps copies of the backlog's rejected versions.
    pub rejected_dir: PathBuf,
    /// Whether a story's new tests are run on the code as it was.
    #[serde(default)]
    pub tries_new_tests: bool,
    /// Whether, and how, several tries are made at each story.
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
    /// How many tries are made.
    pub attempts: u32,
    /// Whether a race is held only for a story that has failed before.
    pub is_after_failure: bool,
    /// How the reviewer is asked to choose. Without one, the smallest change wins.
    pub chooser: Option<Box<WorkPhase>>,
}

/// A file that agents keep and prompts quote, such as a loop's memory.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// The note's file.
    pub path: PathBuf,
    /// The most bytes of the note that go into a prompt.
    pub prompt_limit: u64,
}

impl Workflow {
    /// Returns the phases that are not terminals.
    pub fn work_phases(&self) -> impl Iterator<Item = &WorkPhase> {
        self.phases.values().filter_map(Phase::work)
    }

    /// Returns the agents of every phase, and then those of the other chains that its policy may
    /// ask. One that serves several phases is repeated.
    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        let own = self.work_phases().map(|phase| &phase.chain);
        let others = self.work_phases().flat_map(|it| it.other_chains.values());
        own.chain(others).flat_map(|chain| &chain.agents)
    }

    /// Returns the phase of this name, unless it is a terminal.
    pub fn work_phase(&self, name: &str) -> Option<&WorkPhase> {
        self.phases.get(name)?.work()
    }

    /// Whether a phase has a reviewer give a verdict on the work.
    pub fn has_review(&self) -> bool {
        self.contracts()
            .any(|contract| contract.kind == crate::Review::ARTIFACT)
    }

    /// Whether Ralph commits the work that agents leave uncommitted.
    pub fn ralph_commits(&self) -> bool {
        self.committer == Committer::Ralph
    }

    /// Returns the backlog's settings, if the run builds stories.
    pub fn backlog(&self) -> Option<&BacklogSpec> {
        self.repeat.as_ref()?.backlog.as_ref()
    }

    /// Returns the backlog's file, if the run builds the stories of one.
    pub fn backlog_file(&self) -> Option<&BacklogFileSpec> {
        match &self.backlog()?.origin {
            BacklogOrigin::File(file) => Some(file),
            BacklogOrigin::Source(_) => None,
        }
    }

    /// Returns the work source, if the run builds the items of one.
    pub fn work_source(&self) -> Option<&WorkSourceSpec> {
        match &self.backlog()?.origin {
            BacklogOrigin::Source(spec) => Some(spec),
            BacklogOrigin::File(_) => None,
        }
    }

    /// Returns the backlog's settings, for changing.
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
                edge.target = ITERATION_DONE.into();
            }
        }
        self.phases.insert(ITERATION_DONE.into(), Phase::Success);
    }

    /// Returns the name of every plugin that the workflow uses.
    pub fn plugin_names(&self) -> BTreeSet<&str> {
        let guards = self.guards.iter().chain(&self.required_guards);
        let plugins = guards.chain(self.work_phases().flat_map(WorkPhase::plugins));
        let mut names: BTreeSet<_> = plugins.map(|plugin| plugin.name.as_str()).collect();
        names.extend(self.agents().map(|agent| agent.adapter.as_str()));
        names.extend(self.backlog().map(|backlog| backlog.origin.plugin()));
        names
    }

    /// Returns the files through which Ralph and its agents exchange artifacts.
    pub fn artifact_files(&self) -> impl Iterator<Item = &str> {
        self.contracts().flat_map(Contract::files)
    }

    /// Returns Ralph's own files and directories, which git is told to ignore.
    pub fn hidden_files(&self) -> impl Iterator<Item = &Path> {
        let internal = self.contracts().filter(|contract| !contract.is_deliverable);
        let artifacts = internal.flat_map(Contract::files).map(Path::new);
        let notes = self.notes.values().map(|note| &note.path);
        artifacts.chain(notes.chain(&self.own_files).map(PathBuf::as_path))
    }

    /// Returns the contract of every artifact that an agent may hand in.
    pub fn contracts(&self) -> impl Iterator<Item = &Contract> {
        let race = self.backlog().and_then(|spec| spec.race.as_ref());
        let chooser = race.and_then(|race| race.chooser.as_deref());
        let phases = self.work_phases().chain(chooser);
        phases.filter_map(|phase| phase.artifact.as_ref())
    }
}
