//! Properties that hold for random pipeline files, random agents and random kills.

use std::collections::BTreeSet;

use fastrand::Rng;
use ralph_engine::CallBounds;
use ralph_model::{FailureKind, Recovery, RunResult, Step, Workflow};
use serde_json::json;

use super::harness::{Act, ScriptedPipeline, phase, pipeline_workflow, routes};
use crate::support::{count, seeds};

const SEEDS: usize = 60;
const FAILURE_KINDS: [FailureKind; 9] = [
    FailureKind::Transient,
    FailureKind::UsageLimit,
    FailureKind::Offline,
    FailureKind::Auth,
    FailureKind::Misconfigured,
    FailureKind::ContextOverflow,
    FailureKind::BadSession,
    FailureKind::Stalled,
    FailureKind::Agent,
];

/// The names of up to five working phases, the success terminal and the failure terminal.
type Names = [&'static str; 7];

const NAMES: Names = [
    "development",
    "p1",
    "p2",
    "p3",
    "p4",
    "done",
    "failed_terminal",
];

/// Returns a pipeline file in which each phase leads to the next, so that all are reached. Every
/// other route is random.
fn random_pipeline_file(random: &mut Rng, names: &Names) -> String {
    let [entry, .., done, failed] = *names;
    let phases = &names[..random.usize(2..=5)];
    let rounds = random.u32(1..4);
    let cycle_cap = random.u32(1..6);
    let mut text = format!(
        "entry_phase = '{entry}'
        budget_counters.iteration.default_max = 2
        loop_counters.rounds.default_max = {rounds}
        recovery = {{ cycle_cap = {cycle_cap}, failed_route = '{failed}' }}
        phases.{done} = {{ role = 'terminal', terminal_outcome = 'success' }}
        phases.{failed} = {{ role = 'terminal', terminal_outcome = 'failure' }}\n"
    );
    let targets = [phases, &[done, done, failed]].concat();
    for (index, name) in phases.iter().enumerate() {
        let role = if index == 0 { 0 } else { random.usize(0..3) };
        let has_failure_route = random.bool();
        let next = phases.get(index + 1).copied().unwrap_or(done);
        let mut target = || *random.choice(&targets).unwrap();

        let mut keys = String::new();
        if has_failure_route {
            keys += &format!("transitions.on_failure = '{}'\n", target());
        }
        match role {
            0 => text += &phase(name, "execution", "development", next, &keys),
            1 => {
                keys += "commit_policy.increments_counter = 'iteration'";
                text += &phase(name, "commit", "development_commit", next, &keys);
                text += &routes(name, [target(), next, next]);
            }
            _ => {
                keys += "loop_policy.iteration_state_field = 'rounds'\n";
                keys += &format!("decisions.completed.target = '{}'\n", target());
                keys += &format!("decisions.request_changes.target = '{}'\n", target());
                keys += &format!("decisions.failed.target = '{next}'");
                text += &phase(name, "analysis", "development_analysis", next, &keys);
            }
        }
    }
    text
}

/// Returns a random pipeline with random agents and budgets.
fn random_workflow(seed: u64) -> Workflow {
    let mut random = Rng::with_seed(seed);
    let file = random_pipeline_file(&mut random, &NAMES);
    let cycles = random.u32(1..4);
    let models = &"abc"[..random.usize(1..=3)];
    let mut workflow = pipeline_workflow(cycles, models, &file);
    let tokens = random.u64(1..60) * 100;
    workflow.budget.tokens = (random.u8(..8) > 0).then_some(tokens);
    workflow.budget.time_ms = random.bool().then(|| random.u64(1..7_200_000));
    workflow
}

/// Returns a random pipeline of two cycles, with two agents and a budget of so many tokens.
fn workflow_with_budget(seed: u64, names: &Names, tokens: u64) -> Workflow {
    let file = random_pipeline_file(&mut Rng::with_seed(seed), names);
    let mut workflow = pipeline_workflow(2, "ab", &file);
    workflow.budget.tokens = Some(tokens);
    workflow
}

/// Chooses an act by the place in the run alone, so that a kill changes no later act.
fn random_act(seed: u64, phase_number: u8, ended: usize) -> Act {
    let mut random = Rng::with_seed(seed << 32 | (ended as u64) << 8 | u64::from(phase_number));
    match random.u8(..12) {
        0..3 => Act::Fail(FAILURE_KINDS[random.usize(..FAILURE_KINDS.len())]),
        3 => Act::BreakCheck,
        4 => Act::Submit(json!({"status": "request_changes", "summary": "s", "how_to_fix": ["f"]})),
        5 => Act::Idle,
        _ => Act::Succeed,
    }
}

fn random_run(seed: u64, workflow: &Workflow) -> ScriptedPipeline {
    ScriptedPipeline::new(workflow.clone(), move |phase, _, ended| {
        random_act(seed, phase.bytes().last().unwrap(), ended)
    })
}

/// [`ScriptedPipeline::run`] also asserts that every commit passes the check.
#[test]
fn every_run_ends_within_its_caps() {
    let mut results = Vec::new();
    for seed in seeds(SEEDS) {
        let workflow = random_workflow(seed);
        let run = random_run(seed, &workflow);
        // A run that would never end is killed, and so fails the test.
        run.kill_after(50_000);
        match run.run() {
            Ok(ending) => results.push(ending.result),
            Err(halt) => panic!("seed {seed}: {halt}"),
        }

        let mut failures = 0;
        for record in run.world.records() {
            let Step::Routed(route) = record.step else {
                continue;
            };
            failures += u32::from(route.label == "failure");
            for counter in route.counters.with_caps(&workflow.counters) {
                assert!(counter.value <= counter.cap, "seed {seed}");
            }
        }
        assert!(failures <= workflow.cycle_cap + 1, "seed {seed}");
        if let Some(cap) = workflow.budget.tokens {
            assert!(run.attempts_started() as u64 * 100 <= cap, "seed {seed}");
        }
        if let Some(cap) = workflow.budget.time_ms {
            assert!(run.sleeps().iter().sum::<u64>() <= cap, "seed {seed}");
        }
    }
    for result in [RunResult::Success, RunResult::Failure, RunResult::Stopped] {
        assert!(results.contains(&result), "no seed ends as {result:?}");
    }
}

#[test]
fn a_kill_at_a_random_record_changes_neither_the_route_nor_the_commits() {
    let mut compared = 0;
    for seed in seeds(SEEDS) {
        let workflow = random_workflow(seed);
        let undisturbed = random_run(seed, &workflow);
        let result = undisturbed.run().unwrap().result;

        // A resumed run tries at once where the other waits, so their clocks and agents differ.
        let has_waited = !undisturbed.sleeps().is_empty();
        let has_other_agents = workflow.agents().any(|it| it.model.as_deref() != Some("a"));
        if has_waited && (workflow.budget.time_ms.is_some() || has_other_agents) {
            continue;
        }
        let run = random_run(seed, &workflow);
        run.kill_after(Rng::with_seed(seed).usize(..undisturbed.world.records().len()));
        run.run().unwrap_err();
        let last = run.last_step();
        // Resuming after a halt tries the agent again, which the other run never does.
        if let Some(Step::RecoveryChosen { recovery, .. }) = &last
            && matches!(recovery, Recovery::Halt { .. })
        {
            continue;
        }

        let case = format!("seed {seed}, after {last:?}");
        assert_eq!(run.run().unwrap().result, result, "{case}");
        assert_eq!(run.entries(), undisturbed.entries(), "{case}");
        assert_eq!(run.commits(), undisturbed.commits(), "{case}");
        compared += 1;
    }
    let least = seeds(SEEDS).len() / 3;
    assert!(compared >= least, "only {compared} seeds were compared");
}

/// All that a run comes to, with each phase given by its index in the names.
#[derive(Debug, PartialEq)]
struct Course {
    entries: Vec<(usize, String)>,
    result: RunResult,
    commits: Vec<String>,
    bounds: CallBounds,
}

fn course_with_names(seed: u64, names: Names) -> Course {
    let workflow = workflow_with_budget(seed, &names, 6000);
    let bounds = CallBounds::of(&workflow);
    let index_of = move |phase: &str| names.iter().position(|name| *name == phase).unwrap();
    let run = ScriptedPipeline::editing_in(names[0], workflow, move |phase, _, ended| {
        random_act(seed, index_of(phase) as u8, ended)
    });
    let result = run.run().unwrap().result;
    let entries = run.entries().into_iter();
    Course {
        entries: entries.map(|it| (index_of(&it.phase), it.models)).collect(),
        result,
        commits: run.commits(),
        bounds,
    }
}

#[test]
fn renaming_every_phase_changes_nothing_else() {
    // Most of these mean something else in the default pipeline.
    let mut other_names = [
        "complete",
        "planning",
        "failed_terminal",
        "commit",
        "review",
        "zebra",
        "development_analysis",
    ];
    let mut lengths = BTreeSet::new();
    for seed in seeds(SEEDS / 2) {
        Rng::with_seed(seed).shuffle(&mut other_names);
        let course = course_with_names(seed, NAMES);
        assert_eq!(course, course_with_names(seed, other_names), "seed {seed}");
        lengths.insert(course.entries.len());
    }
    let least = (seeds(SEEDS / 2).len() / 6).max(1);
    assert!(lengths.len() > least, "the runs are too alike: {lengths:?}");
}

/// Returns an act whose artifact is valid in any phase. Only with `may_fail` is it a failure.
fn valid_act(seed: u64, phase: &str, ended: usize, may_fail: bool) -> Act {
    match random_act(seed, phase.len() as u8, ended) {
        Act::Fail(_) | Act::BreakCheck if may_fail => Act::Fail(FailureKind::Agent),
        Act::Submit(_) => Act::Submit(json!({
            "type": "commit",
            "subject": "s",
            "summary": "s",
            "how_to_fix": ["f"],
            "status": if phase == "development" { "partial" } else { "request_changes" },
        })),
        _ => Act::Succeed,
    }
}

#[test]
fn no_run_makes_more_calls_than_its_bound() {
    for seed in seeds(SEEDS / 2) {
        let workflow = workflow_with_budget(seed, &NAMES, 20_000);
        let bounds = CallBounds::of(&workflow);
        for may_fail in [false, true] {
            let run = ScriptedPipeline::new(workflow.clone(), move |phase, _, ended| {
                valid_act(seed, phase, ended, may_fail)
            });
            run.run().unwrap();
            let refusals = count(&run.world, |step| {
                matches!(step, Step::AnswerRefused { .. })
            });
            let bound = if may_fail || refusals > 0 {
                bounds.with_failures
            } else {
                bounds.without_retries
            };
            assert!(run.attempts_started() as u64 <= bound, "seed {seed}");
        }
    }
}
