//! Builders of small workflows, and the names of the test doubles that serve as their plugins.

use ralph_model::{
    Agent, BacklogFileSpec, BacklogOrigin, BacklogSpec, Chain, Check, Contract, CounterSpec, Edge,
    Eligibility, Phase, PluginUse, Repeat, WorkPhase, Workflow,
};

/// The backlog's path. Each of its lines is `ID STATUS DEPENDENCY...`.
pub const BACKLOG: &str = "backlog";
/// The policy that only asks the agent. Any text in the answer is the label of the edge to take.
pub const ASK: &str = "ask";
/// The policy that also has the agent repair failing checks, and then commits as `feat: ID`.
pub const COMMIT: &str = "commit";
/// The policy that collects the agent's artifact. Its `verdict`, unless that is `accept`, is the
/// label of the edge to take.
pub const JUDGE: &str = "judge";
/// The policy that has workers do the units `x`, `y` and `z`, and then commits like [`COMMIT`]. The
/// unit `z` needs `x`.
pub const FAN_OUT: &str = "fan-out";
/// The router that answers every failed attempt with a cooldown of no length. A router of any other
/// name retries.
pub const PATIENT_ROUTER: &str = "patient";
/// The name of the success terminal.
pub const DONE: &str = "done";
/// The number of times that an answer may be refused, or a story sent back.
pub const MAX_REFUSALS: u32 = 2;
/// The number of failed iterations after which a story is blocked.
pub const MAX_FAILURES: u32 = 2;

const FAILED: &str = "failed";
const ITERATION: &str = "iteration";

/// Returns a phase that has one agent, and leads to `next` if it succeeds.
pub fn phase(policy: &str, next: &str) -> WorkPhase {
    let plugin = |name: &str| PluginUse {
        name: name.to_owned(),
        ..PluginUse::default()
    };
    let agent = Agent {
        name: "scripted".to_owned(),
        ..Agent::default()
    };
    WorkPhase {
        policy: plugin(policy),
        routers: vec![plugin("router")],
        chain: Chain {
            agents: vec![agent],
            max_refusals: MAX_REFUSALS,
            ..Chain::default()
        },
        edges: vec![edge("success", next), edge(Edge::FAILURE, FAILED)],
        may_edit: true,
        ..WorkPhase::default()
    }
}

/// Returns a phase whose agent may not edit, and hands in an artifact of the type `kind`.
pub fn judging_phase(kind: &str, next: &str) -> WorkPhase {
    let contract = Contract {
        kind: kind.to_owned(),
        path: format!("{kind}.json"),
        schema: true.into(),
        handoff_path: None,
        handoff_template: String::new(),
        is_deliverable: false,
        history: None,
    };
    WorkPhase {
        artifact: Some(contract),
        may_edit: false,
        ..phase(JUDGE, next)
    }
}

/// Returns an edge that has no condition and changes no counter.
pub fn edge(label: &str, target: &str) -> Edge {
    Edge {
        label: label.to_owned(),
        target: target.into(),
        ..Edge::default()
    }
}

/// Returns a check that must pass, and whose command is its name.
pub fn check(name: &str) -> Check {
    Check {
        name: name.to_owned(),
        command: name.to_owned(),
        timeout_ms: 60_000,
        advisory: false,
        retries: 0,
        at_finish: false,
        held_out: None,
    }
}

/// Returns a workflow that goes through these phases once, from the first, and has the check
/// `test`.
pub fn pipeline(phases: Vec<(&str, WorkPhase)>) -> Workflow {
    let entry = phases
        .first()
        .map(|(name, _)| (*name).to_owned())
        .unwrap_or_default();
    let work = phases
        .into_iter()
        .map(|(name, work)| (name, Phase::Work(Box::new(work))));
    let all = work.chain([(DONE, Phase::Success), (FAILED, Phase::Failure)]);
    Workflow {
        entry: entry.into(),
        phases: all.map(|(name, phase)| (name.into(), phase)).collect(),
        failed_route: FAILED.into(),
        checks: vec![check("test")],
        ..Workflow::default()
    }
}

/// Returns a workflow that goes through these phases for each story of [`BACKLOG`], `jobs` stories
/// at a time.
pub fn build(jobs: u32, phases: Vec<(&str, WorkPhase)>) -> Workflow {
    let backlog = BacklogSpec {
        origin: BacklogOrigin::File(BacklogFileSpec::new("lines", BACKLOG)),
        eligibility: Eligibility::default(),
        max_failures: MAX_FAILURES,
        jobs,
        rejected_dir: "rejected".into(),
        tries_new_tests: false,
        race: None,
    };
    let repeat = Repeat {
        counter: ITERATION.to_owned(),
        cap_is_goal: false,
        pause_ms: 0,
        max_idle_iterations: 0,
        max_same_failures: 0,
        last_terminal: None,
        backlog: Some(backlog),
    };
    let iterations = CounterSpec {
        cap: 100,
        is_budget: true,
    };
    Workflow {
        counters: [(ITERATION.to_owned(), iterations)].into(),
        repeat: Some(repeat),
        ..pipeline(phases)
    }
}
