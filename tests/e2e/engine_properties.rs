//! Random graphs, outcomes and faults, on a clock that only counts.

use ralph_engine::CallBounds;
use ralph_model::{FailureKind, RunResult, Step, Workflow};
use serde_json::json;

use crate::support::policies::{phase, routes};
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

/// Each phase leads on to the next, so that all are reached; every other route is random.
fn random_policy(random: &mut fastrand::Rng, names: &[&str; 7]) -> String {
    let (count, [.., done, lost]) = (random.usize(2..=5), names);
    let mut text = format!(
        "entry_phase = '{}'\nbudget_counters.iteration.default_max = 2\nloop_counters.rounds.default_max = {}
        recovery = {{ cycle_cap = {}, failed_route = '{lost}' }}
        phases.{done} = {{ role = 'terminal', terminal_outcome = 'success' }}\nphases.{lost} = {{ role = 'terminal', terminal_outcome = 'failure' }}\n",
        names[0], random.u32(1..4), random.u32(1..6),
    );
    for (place, name) in names[..count].iter().enumerate() {
        let (role, has_fallback) = (
            if place == 0 { 0 } else { random.usize(0..3) },
            random.bool(),
        );
        let next = if place + 1 < count {
            names[place + 1]
        } else {
            done
        };
        let mut target = || {
            **random
                .choice(
                    names[..count]
                        .iter()
                        .chain([done, done, lost])
                        .collect::<Vec<_>>(),
                )
                .as_ref()
                .unwrap()
        };
        let fallback = if has_fallback {
            format!("transitions.on_failure = '{}'\n", target())
        } else {
            String::new()
        };
        text += &match role {
            0 => phase(name, "execution", "development", next, &fallback),
            1 => {
                let more = fallback + "commit_policy.increments_counter = 'iteration'";
                phase(name, "commit", "development_commit", next, &more)
                    + &routes(name, [target(), next, next])
            }
            _ => {
                let more = format!(
                    "{fallback}loop_policy.iteration_state_field = 'rounds'\ndecisions.completed.target = '{}'
                    decisions.request_changes.target = '{}'\ndecisions.failed.target = '{next}'", target(), target(),
                );
                phase(name, "analysis", "development_analysis", next, &more)
            }
        };
    }
    text
}

const NAMES: [&str; 7] = [
    "development",
    "p1",
    "p2",
    "p3",
    "p4",
    "done",
    "failed_terminal",
];

fn random_workflow(seed: u64) -> Workflow {
    let mut random = fastrand::Rng::with_seed(seed);
    let text = random_policy(&mut random, &NAMES);
    let mut workflow = workflow(random.u32(1..4), &"abc"[..random.usize(1..=3)], &text);
    workflow.budget.tokens = Some(random.u64(1..60) * 100).filter(|_| random.u8(..8) > 0);
    workflow.budget.time_ms = random.bool().then(|| random.u64(1..7_200_000));
    workflow
}

/// What an agent does depends only on where in the run it is, so a crash changes nothing.
fn random_world(seed: u64, workflow: &Workflow) -> World {
    World::new(workflow.clone(), move |phase, _, finished| {
        random_act(seed, phase.bytes().last().unwrap(), finished)
    })
}

fn random_act(seed: u64, phase: u8, finished: usize) -> Act {
    let mut random =
        fastrand::Rng::with_seed(seed << 32 | (finished as u64) << 8 | u64::from(phase));
    match random.u8(..12) {
        0..3 => Act::Fail(KINDS[random.usize(..KINDS.len())]),
        3 => Act::Break,
        4 => Act::Submit(json!({"status": "request_changes", "summary": "s", "how_to_fix": ["f"]})),
        5 => Act::Idle,
        _ => Act::Well,
    }
}

/// `World::run` itself asserts that nothing red is committed.
#[test]
fn every_run_ends_within_its_caps() {
    let mut results = Vec::new();
    for seed in 0..SEEDS {
        let workflow = random_workflow(seed);
        let world = random_world(seed, &workflow);
        world.crash_after(50_000);
        results.push(
            world
                .run()
                .unwrap_or_else(|halt| panic!("seed {seed}: {halt}"))
                .result,
        );

        let records = world.records();
        let routes = records.iter().filter_map(|it| {
            if let Step::Routed(route) = &it.step {
                Some(route)
            } else {
                None
            }
        });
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
            workflow
                .budget
                .tokens
                .is_none_or(|cap| world.attempts_run() as u64 * 100 <= cap),
            "seed {seed}"
        );
        assert!(
            workflow
                .budget
                .time_ms
                .is_none_or(|cap| world.sleeps().iter().sum::<u64>() <= cap),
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
        let room = fastrand::Rng::with_seed(seed).usize(..calm.records().len());
        // A resumed run tries at once where the other waits, so their clocks and agents differ.
        if calm.sleeps().iter().any(|ms| *ms > 0)
            && (workflow.budget.time_ms.is_some()
                || workflow.agents().any(|it| it.model.as_deref() != Some("a")))
        {
            continue;
        }
        crashing.crash_after(room);
        crashing.run().unwrap_err();
        let last = crashing.records().last().map(|it| it.step.clone());
        if matches!(
            last,
            Some(Step::RecoveryChosen {
                recovery: ralph_model::Recovery::Halt { .. },
                ..
            })
        ) {
            continue;
        }
        assert_eq!(
            crashing.run().unwrap().result,
            result,
            "seed {seed}, after {last:?}"
        );
        assert_eq!(
            crashing.entries(),
            calm.entries(),
            "seed {seed}, after {last:?}"
        );
        assert_eq!(
            crashing.commits(),
            calm.commits(),
            "seed {seed}, after {last:?}"
        );
        compared += 1;
    }
    assert!(compared >= SEEDS / 3, "only {compared} seeds were compared");
}

#[test]
fn renaming_every_phase_changes_nothing_else() {
    // Among them the names that the default policy gives to other things.
    let mut others = [
        "complete",
        "planning",
        "failed_terminal",
        "commit",
        "review",
        "zebra",
        "development_analysis",
    ];
    let mut lengths = std::collections::BTreeSet::new();
    for seed in 0..SEEDS / 2 {
        fastrand::Rng::with_seed(seed).shuffle(&mut others);
        let [one, other] = [NAMES, others].map(|names| {
            let mut workflow = workflow(
                2,
                "ab",
                &random_policy(&mut fastrand::Rng::with_seed(seed), &names),
            );
            workflow.budget.tokens = Some(6000);
            let place = move |phase: &str| names.iter().position(|it| *it == phase).unwrap();
            let bounds = CallBounds::of(&workflow);
            let world = World::editing_in(names[0], workflow, move |phase, _, finished| {
                random_act(seed, place(phase) as u8, finished)
            });
            let result = world.run().unwrap().result;
            let entries: Vec<_> = world
                .entries()
                .into_iter()
                .map(|(phase, models)| (place(&phase), models))
                .collect();
            (entries, result, world.commits(), bounds)
        });
        assert_eq!(one, other, "seed {seed}");
        lengths.insert(one.0.len());
    }
    assert!(
        lengths.len() > 5,
        "the runs are too much alike: {lengths:?}"
    );
}

#[test]
fn no_run_makes_more_calls_than_its_bound() {
    for seed in 0..SEEDS / 2 {
        let mut workflow = workflow(
            2,
            "ab",
            &random_policy(&mut fastrand::Rng::with_seed(seed), &NAMES),
        );
        workflow.budget.tokens = Some(20_000);
        let bounds = CallBounds::of(&workflow);
        for (fails, bound) in [
            (false, bounds.without_retries),
            (true, bounds.with_failures),
        ] {
            let world = World::new(
                workflow.clone(),
                move |phase, _, finished| match random_act(seed, phase.len() as u8, finished) {
                    Act::Fail(_) | Act::Break if fails => Act::Fail(FailureKind::Agent),
                    Act::Submit(verdict) => Act::Submit(
                        json!({"type": "commit", "subject": "s", "summary": "s", "how_to_fix": ["f"], "status": if phase == "development" { json!("partial") } else { verdict["status"].clone() }}),
                    ),
                    _ => Act::Well,
                },
            );
            world.run().unwrap();
            let has_retried = world
                .records()
                .iter()
                .any(|it| matches!(it.step, Step::AnswerRefused { .. }));
            assert!(
                world.attempts_run() as u64
                    <= if has_retried {
                        bounds.with_failures
                    } else {
                        bound
                    },
                "seed {seed}"
            );
        }
    }
}
