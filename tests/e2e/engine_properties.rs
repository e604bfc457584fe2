//! Random graphs, outcomes and faults, on a clock that only counts.

use ralph_model::{FailureKind, RunResult, Step, Workflow};
use serde_json::json;

use crate::support::world::{Act, World, workflow};

const SEEDS: u64 = 60;
const KINDS: [FailureKind; 9] = [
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

fn random_workflow(seed: u64) -> Workflow {
    let mut random = fastrand::Rng::with_seed(seed);
    let names: Vec<_> =
        ["development", "p1", "p2", "p3", "p4"].into_iter().take(random.usize(2..=5)).collect();
    let mut text = format!(
        "entry_phase = 'development'\nbudget_counters.iteration = {{}}\nloop_counters.rounds.default_max = {}\nrecovery.cycle_cap = {}
        phases.done.terminal_outcome = 'success'\nphases.failed_terminal.terminal_outcome = 'failure'\n",
        random.u32(1..4), random.u32(0..6),
    );
    for name in &names {
        let role = if *name == "development" { 0 } else { random.usize(0..3) };
        let has_fallback = random.bool();
        let mut target = || {
            *random
                .choice(
                    names.iter().chain(&["done", "done", "failed_terminal"]).collect::<Vec<_>>(),
                )
                .unwrap()
        };
        text += &format!("[phases.{name}]\ntransitions.on_success = '{}'\n", target());
        text += &match role {
            0 => "role = 'execution'\ndrain = 'development'\n".to_owned(),
            1 => "role = 'commit'\ndrain = 'development_commit'\ncommit_policy.increments_counter = 'iteration'\n".to_owned(),
            _ => format!(
                "role = 'analysis'\ndrain = 'development_analysis'\nloop_policy.iteration_state_field = 'rounds'
                decisions.completed.target = '{}'\ndecisions.request_changes.target = '{}'\n", target(), target(),
            ),
        };
        text.extend(has_fallback.then(|| format!("transitions.on_failure = '{}'\n", target())));
    }
    let mut workflow = workflow(random.u32(1..4), &"abc"[..random.usize(1..=3)], &text);
    workflow.budget.tokens = Some(random.u64(1..60) * 100).filter(|_| random.u8(..8) > 0);
    workflow.budget.time_ms = random.bool().then(|| random.u64(1..7_200_000));
    workflow
}

/// What an agent does depends only on where in the run it is, so a crash changes nothing.
fn random_world(seed: u64, workflow: &Workflow) -> World {
    World::new(workflow.clone(), move |phase, _, finished| {
        let mut random = fastrand::Rng::with_seed(
            seed << 32 | (finished as u64) << 8 | u64::from(phase.bytes().last().unwrap()),
        );
        match random.u8(..12) {
            0..3 => Act::Fail(KINDS[random.usize(..KINDS.len())]),
            3 => Act::Break,
            4 => Act::Submit(
                json!({"status": "request_changes", "summary": "s", "how_to_fix": ["f"]}),
            ),
            5 => Act::Idle,
            _ => Act::Well,
        }
    })
}

/// `World::run` itself asserts that replay reaches the same state, and that nothing red is committed.
#[test]
fn every_run_ends_within_its_caps() {
    let mut results = Vec::new();
    for seed in 0..SEEDS {
        let workflow = random_workflow(seed);
        let world = random_world(seed, &workflow);
        world.facts().room = Some(50_000);
        results.push(world.run().unwrap_or_else(|halt| panic!("seed {seed}: {halt}")).result);

        let facts = world.facts();
        let routes = facts
            .records
            .iter()
            .filter_map(|it| if let Step::Routed(route) = &it.step { Some(route) } else { None });
        let routes: Vec<_> = routes.collect();
        assert!(
            routes
                .iter()
                .flat_map(|it| it.counters.with_caps(&workflow.counters))
                .all(|it| it.value <= it.cap),
            "seed {seed}"
        );
        assert!(
            routes.iter().filter(|it| it.label == "failure").count() as u32
                <= workflow.cycle_cap + 1,
            "seed {seed}"
        );
        assert!(
            workflow.budget.tokens.is_none_or(|cap| facts.attempts_run as u64 * 100 <= cap),
            "seed {seed}"
        );
        assert!(
            workflow.budget.time_ms.is_none_or(|cap| facts.sleeps.iter().sum::<u64>() <= cap),
            "seed {seed}"
        );
    }
    for result in [RunResult::Success, RunResult::Failure, RunResult::Stopped] {
        assert!(results.contains(&result), "no seed ends as {result:?}");
    }
}

#[test]
fn a_crash_at_a_random_record_changes_neither_the_route_nor_the_commits() {
    let mut compared = 0;
    for seed in 0..SEEDS {
        let workflow = random_workflow(seed);
        let (calm, crashing) = (random_world(seed, &workflow), random_world(seed, &workflow));
        let result = calm.run().unwrap().result;
        let room = fastrand::Rng::with_seed(seed).usize(..calm.facts().records.len());
        // A resumed run tries at once where the other waits, so their clocks and agents differ.
        if calm.facts().sleeps.iter().any(|ms| *ms > 0)
            && (workflow.budget.time_ms.is_some()
                || workflow.agents().any(|it| it.model.as_deref() != Some("a")))
        {
            continue;
        }
        crashing.facts().room = Some(room);
        crashing.run().unwrap_err();
        crashing.facts().room = None;
        let last = crashing.facts().records.last().map(|it| it.step.clone());
        if matches!(
            last,
            Some(Step::RecoveryChosen { recovery: ralph_model::Recovery::Halt { .. }, .. })
        ) {
            continue;
        }
        assert_eq!(crashing.run().unwrap().result, result, "seed {seed}, after {last:?}");
        assert_eq!(crashing.entries(), calm.entries(), "seed {seed}, after {last:?}");
        assert_eq!(crashing.facts().commits, calm.facts().commits, "seed {seed}, after {last:?}");
        compared += 1;
    }
    assert!(compared >= SEEDS / 3, "only {compared} seeds were compared");
}
