//! `pipeline.toml` as it is written. `story.toml` and `loop.toml` have the same format.
//!
//! No key is required here, so that validation can report all that is missing at once. A field that
//! the schema skips is an obsolete key, which is read only to be reported. The doc comments of the
//! types and their fields are what an editor shows, through the schemas.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use ralph_model::{BudgetState, CheckRule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::document::schema::AnyTable;
use crate::retries::Retries;
use crate::units::TimeLimit;

/// The router that decides on retries and waits after a failure.
pub(crate) const RECOVERY_ROUTER: &str = "recovery";
/// The routers that every phase has, after its own.
pub(crate) const DEFAULT_ROUTERS: [&str; 2] = ["declared", RECOVERY_ROUTER];
/// The other bundled routers.
const OPTIONAL_ROUTERS: [&str; 2] = ["early-finish", "escalate"];

/// A graph of phases. With a success terminal it is a whole policy, and else laid over the default.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Pipeline {
    /// The first phase. Default: `"planning"`.
    pub entry_phase: Option<String>,
    /// The first block, which a whole policy in blocks needs. It beats `entry_phase`.
    pub entry_block: Option<String>,
    /// It must be a success terminal. Default: `"complete"`, if there is no success terminal.
    pub terminal_phase: Option<String>,
    /// The phases. A terminal needs only `role` and `terminal_outcome`.
    pub phases: BTreeMap<String, PhaseSpec>,
    /// Another way to write the phases, with groups of them.
    pub blocks: BTreeMap<String, Block>,
    /// Each caps how often a phase sends work back.
    pub loop_counters: BTreeMap<String, LoopCounter>,
    /// Each caps a run's cycles.
    pub budget_counters: BTreeMap<String, BudgetCounter>,
    /// Where a commit leads, by the state of its budget. A commit that routes by a budget needs one
    /// for each of the three states.
    pub post_commit_routes: Vec<PostCommitRoute>,
    /// Retries in every phase. A phase's own values, its chain's and those in `[general]` beat
    /// these.
    pub default_phase_retry_policy: RetryPolicy,
    /// What follows when a phase fails.
    pub recovery: Recovery,
    #[schemars(skip)]
    pub parallel_execution: Option<Value>,
}

impl Pipeline {
    /// Returns the name of the first phase.
    pub(crate) fn entry(&self) -> &str {
        self.entry_phase.as_deref().unwrap_or("planning")
    }

    /// Returns the phase that a failed phase leads to, unless it has a route of its own.
    pub(crate) fn failed_route(&self) -> &str {
        self.recovery
            .failed_route
            .as_deref()
            .unwrap_or("failed_terminal")
    }

    /// Whether `phase` is a terminal with this outcome.
    pub(crate) fn is_terminal(&self, phase: &str, outcome: TerminalOutcome) -> bool {
        let found = self.phases.get(phase);
        found.is_some_and(|it| it.is(Role::Terminal) && it.terminal_outcome == Some(outcome))
    }

    /// Returns the phases that are not terminals.
    pub(crate) fn work_phases(&self) -> impl Iterator<Item = (&String, &PhaseSpec)> {
        self.phases.iter().filter(|(_, it)| !it.is(Role::Terminal))
    }

    /// Returns the post-commit routes that leave `phase`, each with its index.
    pub(crate) fn routes_after(&self, phase: &str) -> Vec<(usize, &PostCommitRoute)> {
        let routes = self.post_commit_routes.iter().enumerate();
        routes
            .filter(|(_, route)| route.when.phase.as_deref() == Some(phase))
            .collect()
    }

    /// Whether a counter of either kind has this name.
    pub(crate) fn has_counter(&self, name: &str) -> bool {
        self.loop_counters.contains_key(name) || self.budget_counters.contains_key(name)
    }

    /// Whether `counter` is a budget that decides where a commit leads.
    pub(crate) fn is_tracked_budget(&self, counter: &str) -> bool {
        let budget = self.budget_counters.get(counter);
        budget.is_some_and(|it| it.tracks_budget != Some(false))
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Recovery {
    /// Where a failed phase leads. It must be declared. From a terminal, the phase is tried again.
    /// Default: `"failed_terminal"`.
    pub failed_route: Option<String>,
    /// The most failures of phases in a run. Default: `200`.
    pub cycle_cap: Option<NonZeroU32>,
    /// It must be a failure terminal.
    pub terminal_failure_phase: Option<String>,
    /// The failures that `retry_in_session` is for. `agent` covers the kinds `agent` and `stalled`,
    /// and `ambiguous` only the first. The others add none. Default: `["agent"]`.
    pub preserve_session_on_categories: Option<Vec<FailureCategory>>,
    #[schemars(skip)]
    pub terminal_recovery_route: Option<Value>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FailureCategory {
    Agent,
    Ambiguous,
    Environmental,
    ArtifactValidation,
    UserConfig,
}

#[derive(Debug, Default, Clone, Copy, Deserialize, JsonSchema)]
pub(crate) struct RetryPolicy {
    /// Retries of one agent, after failed attempts.
    pub max_retries: Option<u32>,
    /// The delay before the first retry.
    pub retry_delay_ms: Option<u64>,
    /// Continue the agent's session even after a failure of its own. Default: `false`.
    pub retry_in_session: Option<bool>,
}

impl RetryPolicy {
    /// Returns the number and the delay of retries, as far as they are set.
    pub(crate) fn retries(self) -> Retries {
        Retries::new(self.max_retries, self.retry_delay_ms)
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct LoopCounter {
    /// Its cap. There the phase is skipped, so 0 turns the phase off. Default: `3`.
    pub default_max: Option<u32>,
    /// What it counts, for people.
    pub description: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct BudgetCounter {
    /// Required. Its cap, unless `--counter NAME=N` gives another.
    pub default_max: Option<u32>,
    /// Whether it decides where a commit leads. Default: `true`.
    pub tracks_budget: Option<bool>,
    /// What it counts, for people.
    pub description: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct PostCommitRoute {
    /// When the route is taken.
    pub when: When,
    /// The phase that it leads to.
    pub target: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub(crate) struct When {
    /// The commit phase that is being left.
    pub phase: Option<String>,
    /// `remaining` if its budget is not used up, `exhausted` if it is and another is not, and
    /// `no_review` if every budget is.
    pub budget_state: Option<BudgetState>,
}

/// One phase, or a group of blocks whose last commit completes a cycle.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Block {
    /// Required. Whether it is one phase, or a group of blocks.
    pub kind: Option<BlockKind>,
    /// For an individual block: what routes call its phase.
    pub phase_name: Option<String>,
    /// For an individual block: its phase.
    phase: Option<PhaseSpec>,
    /// For a group: its members, which may be groups. It starts at the first.
    pub child_blocks: Vec<String>,
    /// For a group: the member whose commit completes a cycle.
    pub completion_block: Option<String>,
    /// For a group: the counter that is advanced at that commit, even with nothing to commit, in
    /// place of the `commit_policy`'s.
    pub increments_counter: Option<String>,
    /// For a group: the loop counters that are reset there, in place of the `commit_policy`'s.
    pub loop_resets: Vec<String>,
    /// For a group: members that `--explain-policy` lists as coming before its completion.
    pub before_complete: Vec<String>,
    /// For a group: members that it lists as coming after.
    pub after_complete: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BlockKind {
    Individual,
    Group,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Phase")]
pub(crate) struct PhaseSpec {
    /// What it does. Required, unless it has a `policy`.
    pub role: Option<Role>,
    /// Picks its chain of agents and its artifact. Required, but for a terminal.
    pub drain: Option<String>,
    /// Required for `terminal`: how the run ends there.
    pub terminal_outcome: Option<TerminalOutcome>,
    /// The plugin that carries it out, in place of its role's. The phase can then have a
    /// `loop_policy` and any `decisions`.
    pub policy: Option<String>,
    /// Routers to ask before `declared` and `recovery`.
    pub routers: Vec<String>,
    /// Guards that join the run's in this phase. One that the run has too gets the phase's settings
    /// here.
    pub guards: Vec<String>,
    /// A table for each of those plugins, or for `recovery`, by its name.
    #[schemars(with = "BTreeMap<String, AnyTable>")]
    pub settings: BTreeMap<String, Table>,
    /// Where it leads.
    pub transitions: Transitions,
    /// Go to `on_success` without any agent.
    pub skip_invocation: bool,
    /// Where to go when its chain is used up. It beats `on_failure`.
    pub workflow_fallback: Option<Fallback>,
    /// Retries in this phase. Its values beat the chain's.
    pub retry_policy: RetryPolicy,
    /// Required for `analysis` and `commit_cleanup`: what caps how often it sends work back.
    pub loop_policy: Option<LoopPolicy>,
    /// Required for `analysis`: a route for each word of the drain's `decision_vocabulary`, and no
    /// other.
    pub decisions: BTreeMap<String, Decision>,
    /// Required for `commit`, but may be `{}`: what leaving the phase does to the counters.
    pub commit_policy: Option<CommitPolicy>,
    /// Required for `verification`: the gate.
    pub verification: Option<Verification>,
    /// For `review`: a phase for each outcome. A review that has nothing new to look at goes to
    /// that of its `clean_outcome`.
    pub bypass_routes: BTreeMap<String, String>,
    /// For `review`: the word for having nothing new to look at.
    pub clean_outcome: Option<String>,
    /// Required for `review`: a word that is shown when there are issues.
    pub issues_outcome: Option<String>,
    /// For `execution`: the planning agent is told that it may split its plan into `work_units`,
    /// and this phase has them done side by side.
    pub parallelization: Option<Parallelization>,
    /// Keeps each accepted version of its artifact under `.agent/artifacts/history/`.
    pub artifact_history: Option<ArtifactHistory>,
    /// For `execution`: what the agent must prove in its artifact.
    pub artifact_proof_policy: Option<ProofPolicy>,
    /// For `execution`: `false` accepts an answer with no artifact. Default: `true`.
    pub artifact_required: Option<bool>,
    /// Drains whose artifacts are dropped on a fresh entry, which is one that does not send work
    /// back.
    pub clear_drains_on_fresh_entry: Vec<String>,
    /// The template of its prompt.
    pub prompt_template: Option<String>,
    /// For `execution`: the prompt when there is feedback.
    pub loopback_prompt_template: Option<String>,
    /// For `execution`: the prompt when there is no feedback, and the run has changed files.
    pub continuation_template: Option<String>,
    /// What it needs of the checks: all to `pass`; at least one to `fail`, as when tests are
    /// written first; or to `skip` them. Guards apply regardless, and success still needs a pass.
    pub checks: CheckRule,
    /// Any word. Phases with the same one get banners of the same colour.
    pub display_style: Option<String>,
    #[schemars(skip)]
    pub embeds_analysis: bool,
    #[schemars(skip)]
    pub requires_commit: bool,
}

impl PhaseSpec {
    /// Whether the phase has this role.
    pub(crate) fn is(&self, role: Role) -> bool {
        self.role == Some(role)
    }

    /// Whether only bundled plugins decide how the phase is left, so that the routes which it can
    /// take are known.
    pub(crate) fn is_predictable(&self) -> bool {
        let is_bundled = |it: &str| DEFAULT_ROUTERS.contains(&it) || OPTIONAL_ROUTERS.contains(&it);
        self.policy.is_none() && self.routers.iter().all(|router| is_bundled(router))
    }

    /// Returns the name of the plugin that carries the phase out: its own, or else its role's.
    pub(crate) fn policy_name(&self) -> String {
        match (&self.policy, self.role) {
            (Some(policy), _) => policy.clone(),
            (None, Some(Role::FanoutJoin)) => Role::Verification.to_string(),
            (None, Some(role)) => role.to_string().replace('_', "-"),
            (None, None) => String::new(),
        }
    }

    /// Returns the name of the phase's drain, which is empty only in an invalid file.
    pub(crate) fn drain(&self) -> &str {
        self.drain.as_deref().unwrap_or_default()
    }

    /// Returns the gate, if the phase has the role that reads one.
    pub(crate) fn gate(&self) -> Option<&Verification> {
        self.verification
            .as_ref()
            .filter(|_| self.is(Role::Verification))
    }

    /// Returns the gate, if it runs commands and so needs no agent.
    pub(crate) fn command_gate(&self) -> Option<&Verification> {
        self.gate()
            .filter(|gate| gate.kind == Some(VerificationKind::Command))
    }

    /// Returns the number of prompts that one entry of the phase gives an agent, or `None` if only
    /// the phase's own policy knows.
    pub(crate) fn prompt_count(&self) -> Option<u32> {
        match self.policy {
            _ if self.skip_invocation => Some(0),
            Some(_) => None,
            None if self.command_gate().is_some() || self.is(Role::FanoutJoin) => Some(0),
            None => Some(1),
        }
    }

    /// Whether the phase's policy is granted the asking of any chain.
    pub(crate) fn may_ask_chains(&self, inventory: &dyn crate::Inventory) -> bool {
        let manifest = inventory.manifest(&self.policy_name());
        manifest.is_some_and(|it| it.grants.actions.contains(&ralph_model::Action::AskChain))
    }

    /// Whether the phase may start an agent.
    pub(crate) fn needs_agent(&self) -> bool {
        self.prompt_count() != Some(0)
    }

    /// Returns each key that can name a template, with its value.
    pub(crate) fn templates(&self) -> [(&'static str, &Option<String>); 3] {
        [
            ("prompt_template", &self.prompt_template),
            ("loopback_prompt_template", &self.loopback_prompt_template),
            ("continuation_template", &self.continuation_template),
        ]
    }

    /// Returns the counter that caps how many times the phase sends work back.
    pub(crate) fn loop_counter(&self) -> Option<&String> {
        self.loop_policy.as_ref()?.iteration_state_field.as_ref()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Execution,
    Analysis,
    Review,
    Commit,
    CommitCleanup,
    Verification,
    FanoutJoin,
    Terminal,
}

impl std::fmt::Display for Role {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TerminalOutcome {
    Success,
    Failure,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub(crate) struct Transitions {
    /// Where to go when it succeeds. Required, but for a terminal.
    pub on_success: Option<String>,
    /// Where to go when its chain is used up.
    pub on_failure: Option<String>,
    /// Where work is sent back to.
    pub on_loopback: Option<String>,
    /// For a router, such as `early-finish`, to end the run by.
    pub on_finish: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Fallback {
    /// The phase to go to.
    pub target: Option<String>,
    /// Shown when the route is taken.
    pub note: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct LoopPolicy {
    /// Its counter, which is one of `loop_counters`.
    pub iteration_state_field: Option<String>,
    /// Shown when work is sent back.
    pub loopback_review_outcome: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Decision {
    /// The phase that the word leads to.
    pub target: Option<String>,
    /// Reset the phase's loop counter, which is otherwise advanced.
    pub reset_loop: bool,
    /// A counter that the decision advances.
    pub increments_counter: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct CommitPolicy {
    /// With `false`, a missing message is made from the task's first line. Default: `true`.
    pub requires_artifact: Option<bool>,
    /// Whether `increments_counter` goes up with nothing to commit. Default: `true`.
    pub skipped_advances_progress: Option<bool>,
    /// The counter that it advances.
    pub increments_counter: Option<String>,
    /// The budget that picks from `post_commit_routes`. Default: `increments_counter`.
    pub route_counter: Option<String>,
    /// The loop counters that it resets.
    pub loop_resets: Vec<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Verification {
    /// Required. The gate passes if a command does, if the agent writes an artifact, or once the
    /// agent has answered.
    pub kind: Option<VerificationKind>,
    /// What it is a gate for, as the agent is told. Required, but for the kind `command`.
    pub gate_for: Option<GateFor>,
    /// Where a failed gate leads.
    pub on_failure_route: Option<String>,
    /// For the kind `command`: a shell line that must pass, as must the run's checks.
    pub command: Option<String>,
    /// The longest that the command may take. Default: `"30m"`.
    pub timeout: Option<TimeLimit>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum VerificationKind {
    Artifact,
    Command,
    None,
}

#[derive(Debug, Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GateFor {
    Advancement,
    Completion,
    Release,
}

/// How a plan's work units are carried out.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Parallelization {
    /// It changes nothing.
    pub mode: ParallelMode,
    /// `ralph_fan_out` starts a worker for each unit. `agent_subagents` tells the one developing
    /// agent to give the units to its sub-agents.
    pub dispatch_mode: DispatchMode,
    /// How many work at a time.
    pub max_parallel_workers: NonZeroU32,
    /// The most units in a plan; no less than the workers.
    pub max_work_units: NonZeroU32,
    /// Each unit must name its folders.
    pub require_allowed_directories: bool,
    /// Folders that every worker may write besides its own, such as `target`.
    pub build_directories: Vec<String>,
    /// It changes nothing: the checks always run once the units are done.
    pub post_fanout_verification: bool,
}

impl Default for Parallelization {
    fn default() -> Self {
        Self {
            mode: ParallelMode::SameWorkspace,
            dispatch_mode: DispatchMode::RalphFanOut,
            max_parallel_workers: NonZeroU32::MIN.saturating_add(7),
            max_work_units: NonZeroU32::MIN.saturating_add(49),
            require_allowed_directories: true,
            build_directories: Vec::new(),
            post_fanout_verification: false,
        }
    }
}

#[derive(Debug, Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ParallelMode {
    SameWorkspace,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DispatchMode {
    RalphFanOut,
    AgentSubagents,
}

/// Keeps each accepted version under `.agent/artifacts/history/`.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct ArtifactHistory {
    /// Whether they are kept. Phases of one drain must agree on it.
    #[serde(default)]
    pub enabled: bool,
    /// Whether a fresh entry drops them. Default: `true`.
    pub clear_on_fresh_entry: Option<bool>,
}

/// What the agent must prove in its artifact.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub(crate) struct ProofPolicy {
    /// A proof for each step of the plan. Default: `true`.
    pub require_plan_proof: Option<bool>,
    /// A proof for each fix that an analysis or a review has asked for. Default: `true`.
    pub require_analysis_proof: Option<bool>,
}
