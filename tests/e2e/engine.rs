//! Routing, counters, chains and replay: the real engine and plugins in a world in memory.

use ralph_model::{FailureKind, RunResult};
use serde_json::json;

use crate::support::assert_has;
use crate::support::policies::{in_blocks, in_phases, initials};
use crate::support::world::{Act, World, workflow};

const CYCLE: &str = "P PA D CC C DA FCC FC";

/// The phases entered, by their initials. `D:aab` means that three attempts were needed.
fn trace(world: &World) -> String {
    let short = |(phase, models): (String, String)| {
        let name = initials(&phase);
        if ["", "a"].contains(&models.as_str()) {
            name
        } else {
            format!("{name}:{models}")
        }
    };
    world
        .entries()
        .into_iter()
        .map(short)
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn check(
    cycles: u32,
    models: &str,
    script: fn(&str, &str, usize) -> Act,
    expected: &str,
    result: RunResult,
) -> World {
    let world = World::new(workflow(cycles, models, ""), script);
    let ending = world.run().unwrap();
    assert_eq!(
        (trace(&world).as_str(), ending.result),
        (expected, result),
        "{}",
        ending.reason
    );
    world
}

fn decide(status: &str) -> Act {
    Act::Submit(json!({"status": status, "summary": "s", "how_to_fix": ["f"]}))
}

#[test]
fn cycles_repeat_until_the_budget_is_spent() {
    let world = check(
        2,
        "a",
        |_, _, _| Act::Well,
        &format!("{CYCLE} {CYCLE} OK"),
        RunResult::Success,
    );
    assert_eq!(world.commits().len(), 2);
}

#[test]
fn a_phase_at_its_loop_cap_is_skipped() {
    let script = |phase: &str, _: &str, _| {
        if phase == "planning_analysis" {
            decide("request_changes")
        } else {
            Act::Well
        }
    };
    check(
        2,
        "a",
        script,
        "P PA P D CC C DA FCC FC P PA P D CC C DA FCC FC OK",
        RunResult::Success,
    );

    let script = |phase: &str, _: &str, _| {
        if phase == "development_analysis" {
            decide("request_changes")
        } else {
            Act::Well
        }
    };
    check(
        1,
        "a",
        script,
        &format!("P PA {}D CC C FCC FC OK", "D CC C DA ".repeat(10)),
        RunResult::Success,
    );

    let script = |phase: &str, _: &str, _| match phase {
        "development_commit_cleanup" => {
            Act::Submit(json!({"analysis_complete": false, "actions": []}))
        }
        _ => Act::Well,
    };
    check(
        1,
        "a",
        script,
        "P PA D CC CC CC C DA FCC FC OK",
        RunResult::Success,
    );
}

#[test]
fn decisions_follow_their_declared_routes() {
    let script = |phase: &str, _: &str, n: usize| match phase {
        "development_analysis" => decide(["request_changes", "FAILED", "Completed"][n]),
        _ => Act::Well,
    };
    check(
        1,
        "a",
        script,
        "P PA D CC C DA D CC C DA D CC C DA FCC FC OK",
        RunResult::Success,
    );
}

#[test]
fn an_empty_plan_or_an_idle_cycle_ends_the_run() {
    let script = |phase: &str, _: &str, n| {
        if (phase, n) == ("planning", 1) {
            Act::Submit(json!({"steps": []}))
        } else {
            Act::Well
        }
    };
    check(5, "a", script, &format!("{CYCLE} P OK"), RunResult::Success);

    let script = |phase: &str, _: &str, n| {
        if (phase, n) == ("development", 1) {
            Act::Idle
        } else {
            Act::Well
        }
    };
    check(
        5,
        "a",
        script,
        &format!("{CYCLE} {CYCLE} OK"),
        RunResult::Success,
    );
}

#[test]
fn a_used_up_chain_takes_the_failed_route_and_comes_back() {
    let script = |phase: &str, _: &str, n| {
        if phase == "development" && n < 12 {
            Act::Fail(FailureKind::Agent)
        } else {
            Act::Well
        }
    };
    let expected = "P PA D:aaaabbbbcccc FAIL D:c CC:c C:c DA:c FCC FC OK";
    let world = check(1, "abc", script, expected, RunResult::Success);
    let (sleeps, plain) = (
        world.sleeps(),
        [1000, 2000, 4000, 1000, 2000, 4000, 1000, 2000, 4000, 1000],
    );
    assert!(
        sleeps != plain
            && sleeps
                .iter()
                .zip(plain)
                .all(|(it, plain)| (plain..=plain * 5 / 4).contains(it)),
        "backoff with jitter: {sleeps:?}"
    );
}

#[test]
fn a_phase_that_fails_three_times_in_a_row_ends_the_run() {
    let script = |phase: &str, _: &str, _| {
        if phase == "development" {
            Act::Break
        } else {
            Act::Well
        }
    };
    let world = check(
        5,
        "a",
        script,
        "P PA D:aaaa FAIL D:aaaa FAIL D:aaaa FAIL",
        RunResult::Failure,
    );
    assert_eq!(world.commits(), [""; 0]);
    assert_eq!(world.sleeps(), [1000, 2000], "a refusal goes straight back");
}

#[test]
fn an_agent_without_a_login_is_not_retried() {
    let script = |_: &str, model: &str, _| {
        if model == "a" {
            Act::Fail(FailureKind::Auth)
        } else {
            Act::Well
        }
    };
    check(
        1,
        "ab",
        script,
        "P:ab PA:b D:b CC:b C:b DA:b FCC FC OK",
        RunResult::Success,
    );
    check(1, "a", script, "P", RunResult::Failure);
}

#[test]
fn a_decision_for_a_failure_terminal_ends_the_run() {
    let overlay = "phases.planning_analysis.decisions.failed.target = 'failed_terminal'";
    let script = |phase: &str, _: &str, _| {
        if phase == "planning_analysis" {
            decide("failed")
        } else {
            Act::Well
        }
    };
    let world = World::new(workflow(1, "a", overlay), script);
    assert_eq!(
        (world.run().unwrap().result, trace(&world).as_str()),
        (RunResult::Failure, "P PA FAIL")
    );
}

#[test]
fn a_loop_that_no_counter_bounds_is_capped() {
    let world = World::new(
        workflow(
            1,
            "a",
            "phases.planning.transitions = { on_success = 'planning', on_loopback = 'planning' }",
        ),
        |_, _, _| Act::Well,
    );
    let ending = world.run().unwrap();
    assert_eq!(ending.result, RunResult::Stopped);
    assert_has(&ending.reason, "`planning` was entered 114 times");
}

#[test]
fn a_crash_at_any_record_changes_nothing_but_repeats_the_attempt_in_flight() {
    let eventful = |phase: &str, model: &str, n| match (phase, model, n) {
        ("planning", _, 0) => Act::Submit(json!({"steps": 3})),
        ("development", _, 0) => Act::Break,
        ("development", "a", _) => Act::Fail(FailureKind::UsageLimit),
        ("development_analysis", _, 0) => decide("request_changes"),
        _ => Act::Well,
    };
    let workflow = workflow(1, "ab", "");
    let calm = World::new(workflow.clone(), eventful);
    calm.run().unwrap();
    assert_eq!(
        trace(&calm),
        "P:aa PA D:aab CC:b C:b DA:b D:b CC:b C:b DA:b FCC FC OK"
    );
    let records = calm.records().len();
    let attempts = calm.attempts_run();

    for room in 0..records {
        let world = World::new(workflow.clone(), eventful);
        world.crash_after(room);
        world.run().unwrap_err();
        let last = world.records().last().map(|record| record.step.clone());
        let was_in_flight = matches!(last, Some(ralph_model::Step::AttemptStarted { .. }));

        assert_eq!(
            world.run().unwrap().result,
            RunResult::Success,
            "after {last:?}"
        );
        assert_eq!(trace(&world), trace(&calm), "after {last:?}");
        assert_eq!(world.commits(), calm.commits(), "after {last:?}");
        assert_eq!(
            world.attempts_run(),
            attempts + usize::from(was_in_flight),
            "after {last:?}"
        );
    }
}

#[test]
fn a_usage_limit_is_slept_out_and_uses_up_no_retry() {
    let script = |phase: &str, _: &str, n| match (phase, n) {
        ("development", 0) => Act::Limit("You've hit your limit · resets 3am (UTC)"),
        ("development", 1..9) => Act::Limit("Monthly usage limit reached"),
        _ => Act::Well,
    };
    let world = check(
        1,
        "a",
        script,
        "P PA D:aaaaaaaaaa CC C DA FCC FC OK",
        RunResult::Success,
    );
    let minutes: Vec<_> = world.sleeps().iter().map(|ms| ms / 60_000).collect();
    assert!(
        minutes[0] == 182 && minutes[1] == 2 && (30..38).contains(&minutes[8]),
        "{minutes:?}"
    );
}

#[test]
fn the_next_agent_covers_a_limit_and_the_preferred_one_comes_back() {
    let script = |phase: &str, model: &str, n| match (phase, model, n) {
        ("planning", "a", 0) => Act::Limit("Usage limit reached. Resets in 1 hour."),
        ("development", "b", _) => Act::Limit("Usage limit reached. Resets in 5 hours."),
        _ => Act::Well,
    };
    let world = check(
        1,
        "ab",
        script,
        "P:ab PA:b D:ba CC C DA FCC FC OK",
        RunResult::Success,
    );
    assert_eq!(
        world.sleeps(),
        [62 * 60_000],
        "it waits for the first to reset"
    );
}

#[test]
fn an_outage_or_being_offline_pauses_the_run_but_not_for_ever() {
    let passing = |phase: &str, _: &str, n| match (phase, n) {
        ("development", 0..20) => Act::Fail(FailureKind::Offline),
        ("development", 20..40) => Act::Fail(FailureKind::Transient),
        _ => Act::Well,
    };
    check(
        1,
        "a",
        passing,
        &format!("P PA D:{} CC C DA FCC FC OK", "a".repeat(41)),
        RunResult::Success,
    );
    check(
        1,
        "a",
        |_, _, _| Act::Fail(FailureKind::Offline),
        &format!("P:{}", "a".repeat(201)),
        RunResult::Failure,
    );
}

#[test]
fn a_wait_that_would_outlast_the_time_budget_is_not_begun() {
    let mut workflow = workflow(1, "a", "");
    workflow.budget.time_ms = Some(3_600_000);
    let world = World::new(workflow, |_, _, _| {
        Act::Limit("Usage limit reached. Resets in 2 hours.")
    });
    assert_eq!(
        (world.run().unwrap().result, world.sleeps().len()),
        (RunResult::Stopped, 0)
    );
}

/// Those of Ralph Workflow's default policies. Ours sends a refused answer back three times, not ten.
#[test]
fn the_traces_of_ralph_workflow_come_out_the_same() {
    type Script = fn(&str, &str, usize) -> Act;
    fn only(name: &str, phase: &str, act: Act) -> Act {
        if phase == name { act } else { Act::Well }
    }
    let well: Script = |_, _, _| Act::Well;
    let bad_plan: Script =
        |phase, _, _| only("planning_analysis", phase, decide("request_changes"));
    let bad_work: Script =
        |phase, _, _| only("development_analysis", phase, decide("request_changes"));
    let third_time: Script = |phase, _, n| {
        only(
            "development_analysis",
            phase,
            decide(["request_changes", "failed", "completed"][n.min(2)]),
        )
    };
    let untidy: Script = |phase, _, _| {
        only(
            "development_commit_cleanup",
            phase,
            Act::Submit(json!({"analysis_complete": false, "actions": []})),
        )
    };
    let idle: Script = |phase, _, _| only("development", phase, Act::Idle);
    let crashes: Script = |phase, _, n| {
        only(
            "development",
            phase,
            if n < 12 {
                Act::Fail(FailureKind::Agent)
            } else {
                Act::Well
            },
        )
    };
    let no_plan: Script = |phase, _, n| {
        only(
            "planning",
            phase,
            if n < 4 {
                Act::Submit(json!({}))
            } else {
                Act::Well
            },
        )
    };
    let no_commit: Script = |phase, _, n| {
        only(
            "development_commit",
            phase,
            if n < 4 {
                Act::Submit(json!({}))
            } else {
                Act::Well
            },
        )
    };
    let (new, old) = (in_blocks(), in_phases());
    for (policy, cycles, models, script, expected) in [
        (&new, 2, "a", well, format!("{CYCLE} {CYCLE} OK")),
        (
            &new,
            2,
            "a",
            bad_plan,
            "P PA P D CC C DA FCC FC ".repeat(2) + "OK",
        ),
        (
            &new,
            1,
            "a",
            third_time,
            format!("P PA {}FCC FC OK", "D CC C DA ".repeat(3)),
        ),
        (
            &new,
            1,
            "a",
            bad_work,
            format!("P PA {}D CC C FCC FC OK", "D CC C DA ".repeat(10)),
        ),
        (
            &new,
            1,
            "a",
            untidy,
            "P PA D CC CC CC C DA FCC FC OK".to_owned(),
        ),
        (&new, 2, "a", idle, format!("{CYCLE} {CYCLE} OK")),
        (
            &new,
            1,
            "abc",
            crashes,
            "P PA D:aaaabbbbcccc FAIL D:c CC:c C:c DA:c FCC FC OK".to_owned(),
        ),
        (&new, 1, "a", no_plan, format!("P:aaaa FAIL {CYCLE} OK")),
        (
            &new,
            1,
            "a",
            no_commit,
            "P PA D CC C:aaaa FAIL C DA FCC FC OK".to_owned(),
        ),
        (&old, 2, "a", well, "P PA D DA C P PA D DA C OK".to_owned()),
        (&old, 1, "a", bad_plan, "P PA ".repeat(5) + "P D DA C OK"),
        (
            &old,
            1,
            "a",
            bad_work,
            format!("P PA {}D C OK", "D DA ".repeat(5)),
        ),
    ] {
        let world = World::new(workflow(cycles, models, policy), script);
        assert_eq!(world.run().unwrap().result, RunResult::Success);
        assert_eq!(trace(&world), expected);
    }
}

#[test]
fn escalation_hands_twice_refused_work_to_the_next_agent_for_that_phase_alone() {
    let script = |phase: &str, model: &str, _| {
        if (phase, model) == ("development", "a") {
            Act::Break
        } else {
            Act::Well
        }
    };
    for (overlay, attempts) in [
        ("", "aaaab"),
        ("routers = ['escalate']", "aab"),
        ("routers = ['escalate']\nsettings.escalate.after = 1", "ab"),
    ] {
        let world = World::new(
            workflow(1, "ab", &format!("[phases.development]\n{overlay}")),
            script,
        );
        world.run().unwrap();
        assert_eq!(
            trace(&world),
            format!("P PA D:{attempts} CC C DA FCC FC OK")
        );
    }
}

#[test]
fn retries_follow_the_phases_policy_and_then_the_default_one() {
    let script = |phase: &str, _: &str, n| {
        if phase.len() <= 11 && n < 2 {
            Act::Fail(FailureKind::Agent)
        } else {
            Act::Well
        }
    };
    let overlay = "default_phase_retry_policy = { max_retries = 0, retry_delay_ms = 0 }\nphases.development.retry_policy.max_retries = 1";
    let world = World::new(workflow(1, "a", overlay), script);
    world.run().unwrap();
    assert_eq!(
        trace(&world),
        "P FAIL P FAIL P PA D:aa FAIL D CC C DA FCC FC OK"
    );
    assert_eq!(world.sleeps(), [0; 0]);
}
