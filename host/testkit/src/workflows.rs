//! Workflows for the plugins' test doubles.

use ralph_model::{
    Agent, BacklogSpec, Chain, Check, Contract, CounterSpec, Edge, Eligibility, Phase, PluginUse,
    Repeat, WorkPhase, Workflow,
};

/// The backlog's path. Each of its lines is `ID STATUS DEPENDENCY...`.
pub const BACKLOG: &str = "backlog";
/// The policy that only asks the agent. What that says, if anything, is the label of the way out.
pub const ASK: &str = "ask";
/// The policy that also has the agent mend what fails, and commits as `feat: ID`.
pub const COMMIT: &str = "commit";
/// The policy that takes the agent's artifact. Any `verdict` in it but `accept` is the way out.
pub const JUDGE: &str = "judge";
/// Like [`COMMIT`], but workers do the units `x`, `y` and `z`, of which the last needs the first.
pub const FAN_OUT: &str = "fan-out";
/// A router that meets every setback with a rest of no length. Any other retries.
pub const PATIENT_ROUTER: &str = "patient";
/// The success terminal.
pub const DONE: &str = "done";
/// How often an answer may be refused, or a story sent back.
pub const MAX_REFUSALS: u32 = 2;
/// The failed iterations after which a story is blocked.
pub const MAX_FAILURES: u32 = 2;

const FAILED: &str = "failed";
const ITERATION: &str = "iteration";

/// A phase with one agent, that leads to `next` if it succeeds.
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

/// A phase whose agent may not edit, and hands in an artifact of this type.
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

pub fn edge(label: &str, target: &str) -> Edge {
    Edge {
        label: label.to_owned(),
        target: target.to_owned(),
        ..Edge::default()
    }
}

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

/// A graph that is gone through once, from its first phase, with the check `test`.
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
        entry,
        phases: all.map(|(name, phase)| (name.to_owned(), phase)).collect(),
        failed_route: FAILED.to_owned(),
        checks: vec![check("test")],
        ..Workflow::default()
    }
}

/// The same graph for each story of [`BACKLOG`].
pub fn build(jobs: u32, phases: Vec<(&str, WorkPhase)>) -> Workflow {
    let backlog = BacklogSpec {
        path: BACKLOG.into(),
        tracker: "lines".to_owned(),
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
    Workflow {
        counters: [(
            ITERATION.to_owned(),
            CounterSpec {
                cap: 100,
                is_budget: true,
            },
        )]
        .into(),
        repeat: Some(repeat),
        ..pipeline(phases)
    }
}
