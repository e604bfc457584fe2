//! The paths that a pipeline takes: routing, counters, chains of agents and replay.

use ralph_model::{FailureKind, RunResult, Step};
use serde_json::json;

use super::harness::{
    Act, IN_BLOCKS, IN_PHASES, ScriptedPipeline, assert_has, initials, pipeline_workflow,
};
use crate::support::sample;

/// The trace of one cycle in which nothing goes wrong.
const CYCLE: &str = "P PA D CC C DA FCC FC";

/// Returns the phases entered, by their initials. `D:aab` means that development needed three
/// attempts, with the models `a`, `a` and `b`. A single attempt with `a` is not shown.
fn trace(run: &ScriptedPipeline) -> String {
    let mut words = Vec::new();
    for entry in run.entries() {
        let name = initials(&entry.phase);
        words.push(match entry.models.as_str() {
            "" | "a" => name.to_owned(),
            models => format!("{name}:{models}"),
        });
    }
    words.join(" ")
}

/// Runs a pipeline, and asserts its trace. It must succeed if the trace ends with `OK`, and
/// otherwise fail.
#[track_caller]
fn check_with(
    pipeline_file: &str,
    cycles: u32,
    models: &str,
    script: impl Fn(&str, &str, usize) -> Act + Send + Sync + 'static,
    expected: &str,
) -> ScriptedPipeline {
    let run = ScriptedPipeline::new(pipeline_workflow(cycles, models, pipeline_file), script);
    let ending = run.run().unwrap();
    assert_eq!(trace(&run), expected, "{}", ending.reason);
    let result = if expected.ends_with("OK") {
        RunResult::Success
    } else {
        RunResult::Failure
    };
    assert_eq!(ending.result, result, "{}", ending.reason);
    run
}

/// Calls [`check_with`] for the default pipeline.
#[track_caller]
fn check(
    cycles: u32,
    models: &str,
    script: impl Fn(&str, &str, usize) -> Act + Send + Sync + 'static,
    expected: &str,
) -> ScriptedPipeline {
    check_with("", cycles, models, script, expected)
}

fn decide(status: &str) -> Act {
    Act::Submit(json!({"status": status, "summary": "s", "how_to_fix": ["f"]}))
}

// Scripts that several tests use.

fn all_goes_well(_: &str, _: &str, _: usize) -> Act {
    Act::Succeed
}

fn plan_is_never_accepted(phase: &str, _: &str, _: usize) -> Act {
    match phase {
        "planning_analysis" => decide("request_changes"),
        _ => Act::Succeed,
    }
}

fn work_is_never_accepted(phase: &str, _: &str, _: usize) -> Act {
    match phase {
        "development_analysis" => decide("request_changes"),
        _ => Act::Succeed,
    }
}

fn work_is_accepted_at_the_third_time(phase: &str, _: &str, ended: usize) -> Act {
    match phase {
        "development_analysis" => decide(["request_changes", "FAILED", "Completed"][ended]),
        _ => Act::Succeed,
    }
}

fn cleanup_never_finishes(phase: &str, _: &str, _: usize) -> Act {
    match phase {
        "development_commit_cleanup" => {
            Act::Submit(json!({"analysis_complete": false, "actions": []}))
        }
        _ => Act::Succeed,
    }
}

fn development_fails_twelve_times(phase: &str, _: &str, ended: usize) -> Act {
    match (phase, ended) {
        ("development", 0..12) => Act::Fail(FailureKind::Agent),
        _ => Act::Succeed,
    }
}

#[test]
fn cycles_repeat_until_the_budget_is_spent() {
    let run = check(2, "a", all_goes_well, &format!("{CYCLE} {CYCLE} OK"));
    assert_eq!(run.commits().len(), 2);
}

#[test]
fn a_phase_at_its_loop_cap_is_skipped() {
    let expected = "P PA P D CC C DA FCC FC ".repeat(2) + "OK";
    check(2, "a", plan_is_never_accepted, &expected);

    let expected = format!("P PA {}D CC C FCC FC OK", "D CC C DA ".repeat(10));
    check(1, "a", work_is_never_accepted, &expected);

    let expected = "P PA D CC CC CC C DA FCC FC OK";
    check(1, "a", cleanup_never_finishes, expected);
}

#[test]
fn decisions_follow_their_declared_routes() {
    let expected = format!("P PA {}FCC FC OK", "D CC C DA ".repeat(3));
    check(1, "a", work_is_accepted_at_the_third_time, &expected);
}

#[test]
fn an_empty_plan_ends_the_run() {
    let script = |phase: &str, _: &str, ended| match (phase, ended) {
        ("planning", 1) => Act::Submit(json!({"steps": []})),
        _ => Act::Succeed,
    };
    check(5, "a", script, &format!("{CYCLE} P OK"));
}

#[test]
fn a_cycle_that_changes_nothing_ends_the_run() {
    let script = |phase: &str, _: &str, ended| match (phase, ended) {
        ("development", 1) => Act::Idle,
        _ => Act::Succeed,
    };
    check(5, "a", script, &format!("{CYCLE} {CYCLE} OK"));
}

#[test]
fn a_used_up_chain_takes_the_failed_route_and_comes_back() {
    let expected = "P PA D:aaaabbbbcccc FAIL D:c CC:c C:c DA:c FCC FC OK";
    let sleeps = check(1, "abc", development_fails_twelve_times, expected).sleeps();

    let backoff = [1000, 2000, 4000, 1000, 2000, 4000, 1000, 2000, 4000, 1000];
    assert_ne!(sleeps, backoff, "there is no jitter");
    for (sleep, least) in sleeps.iter().zip(backoff) {
        assert!((least..=least * 5 / 4).contains(sleep), "{sleeps:?}");
    }
}

#[test]
fn a_phase_that_fails_three_times_in_a_row_ends_the_run() {
    let script = |phase: &str, _: &str, _| match phase {
        "development" => Act::BreakCheck,
        _ => Act::Succeed,
    };
    let run = check(5, "a", script, "P PA D:aaaa FAIL D:aaaa FAIL D:aaaa FAIL");
    assert_eq!(run.commits(), [""; 0]);
    assert_eq!(run.sleeps(), [1000, 2000], "a refusal goes straight back");
}

#[test]
fn an_agent_without_a_login_is_not_retried() {
    let script = |_: &str, model: &str, _| match model {
        "a" => Act::Fail(FailureKind::Auth),
        _ => Act::Succeed,
    };
    check(1, "ab", script, "P:ab PA:b D:b CC:b C:b DA:b FCC FC OK");
    check(1, "a", script, "P");
}

#[test]
fn a_decision_for_a_failure_terminal_ends_the_run() {
    let overlay = "phases.planning_analysis.decisions.failed.target = 'failed_terminal'";
    let script = |phase: &str, _: &str, _| match phase {
        "planning_analysis" => decide("failed"),
        _ => Act::Succeed,
    };
    check_with(overlay, 1, "a", script, "P PA FAIL");
}

#[test]
fn a_loop_that_no_counter_bounds_is_capped() {
    let overlay =
        "phases.planning.transitions = { on_success = 'planning', on_loopback = 'planning' }";
    let run = ScriptedPipeline::new(pipeline_workflow(1, "a", overlay), all_goes_well);
    let ending = run.run().unwrap();
    assert_eq!(ending.result, RunResult::Stopped);
    assert_has(&ending.reason, "`planning` was entered 114 times");
}

#[test]
fn a_kill_at_any_record_changes_nothing_but_repeats_the_attempt_in_flight() {
    let script = |phase: &str, model: &str, ended| match (phase, model, ended) {
        ("planning", _, 0) => Act::Submit(json!({"steps": 3})),
        ("development", _, 0) => Act::BreakCheck,
        ("development", "a", _) => Act::Fail(FailureKind::UsageLimit),
        ("development_analysis", _, 0) => decide("request_changes"),
        _ => Act::Succeed,
    };
    let expected = "P:aa PA D:aab CC:b C:b DA:b D:b CC:b C:b DA:b FCC FC OK";
    let undisturbed = check(1, "ab", script, expected);

    let workflow = pipeline_workflow(1, "ab", "");
    for records in sample(undisturbed.world.records().len(), 0, 23) {
        let run = ScriptedPipeline::new(workflow.clone(), script);
        run.kill_after(records);
        run.run().unwrap_err();
        let last = run.last_step();
        let repeated = usize::from(matches!(last, Some(Step::AttemptStarted { .. })));

        let result = run.run().unwrap().result;
        assert_eq!(result, RunResult::Success, "after {last:?}");
        assert_eq!(trace(&run), expected, "after {last:?}");
        assert_eq!(run.commits(), undisturbed.commits(), "after {last:?}");
        let attempts = undisturbed.attempts_started() + repeated;
        assert_eq!(run.attempts_started(), attempts, "after {last:?}");
    }
}

#[test]
fn a_usage_limit_is_slept_out_and_uses_up_no_retry() {
    let script = |phase: &str, _: &str, ended| match (phase, ended) {
        ("development", 0) => Act::HitLimit("You've hit your limit · resets 3am (UTC)"),
        ("development", 1..9) => Act::HitLimit("Monthly usage limit reached"),
        _ => Act::Succeed,
    };
    let run = check(1, "a", script, "P PA D:aaaaaaaaaa CC C DA FCC FC OK");
    let minutes = Vec::from_iter(run.sleeps().iter().map(|ms| ms / 60_000));
    assert_eq!(minutes[..2], [182, 2]);
    assert!((30..38).contains(&minutes[8]), "{minutes:?}");
}

#[test]
fn the_next_agent_covers_a_limit_and_the_preferred_one_comes_back() {
    let script = |phase: &str, model: &str, ended| match (phase, model, ended) {
        ("planning", "a", 0) => Act::HitLimit("Usage limit reached. Resets in 1 hour."),
        ("development", "b", _) => Act::HitLimit("Usage limit reached. Resets in 5 hours."),
        _ => Act::Succeed,
    };
    let run = check(1, "ab", script, "P:ab PA:b D:ba CC C DA FCC FC OK");
    assert_eq!(run.sleeps(), [62 * 60_000], "it waits for the first reset");
}

#[test]
fn an_outage_or_being_offline_pauses_the_run_but_not_for_ever() {
    let passing = |phase: &str, _: &str, ended| match (phase, ended) {
        ("development", 0..20) => Act::Fail(FailureKind::Offline),
        ("development", 20..40) => Act::Fail(FailureKind::Transient),
        _ => Act::Succeed,
    };
    let expected = format!("P PA D:{} CC C DA FCC FC OK", "a".repeat(41));
    check(1, "a", passing, &expected);

    let lasting = |_: &str, _: &str, _| Act::Fail(FailureKind::Offline);
    check(1, "a", lasting, &format!("P:{}", "a".repeat(201)));
}

#[test]
fn a_wait_that_would_outlast_the_time_budget_is_not_begun() {
    let mut workflow = pipeline_workflow(1, "a", "");
    workflow.budget.time_ms = Some(3_600_000);
    let run = ScriptedPipeline::new(workflow, |_, _, _| {
        Act::HitLimit("Usage limit reached. Resets in 2 hours.")
    });
    assert_eq!(run.run().unwrap().result, RunResult::Stopped);
    assert_eq!(run.sleeps(), [0_u64; 0]);
}

#[test]
fn a_pipeline_in_blocks_takes_the_same_paths_as_in_ralph_workflow() {
    let two_cycles = format!("{CYCLE} {CYCLE} OK");
    check_with(IN_BLOCKS, 2, "a", all_goes_well, &two_cycles);
    let idle = |phase: &str, _: &str, _| match phase {
        "development" => Act::Idle,
        _ => Act::Succeed,
    };
    check_with(IN_BLOCKS, 2, "a", idle, &two_cycles);

    let expected = "P PA P D CC C DA FCC FC ".repeat(2) + "OK";
    check_with(IN_BLOCKS, 2, "a", plan_is_never_accepted, &expected);

    let expected = format!("P PA {}FCC FC OK", "D CC C DA ".repeat(3));
    let script = work_is_accepted_at_the_third_time;
    check_with(IN_BLOCKS, 1, "a", script, &expected);

    let expected = format!("P PA {}D CC C FCC FC OK", "D CC C DA ".repeat(10));
    check_with(IN_BLOCKS, 1, "a", work_is_never_accepted, &expected);

    let expected = "P PA D CC CC CC C DA FCC FC OK";
    check_with(IN_BLOCKS, 1, "a", cleanup_never_finishes, expected);
}

/// One number differs from Ralph Workflow: a refused answer goes back three times, not ten.
#[test]
fn a_pipeline_in_blocks_recovers_as_in_ralph_workflow() {
    let expected = "P PA D:aaaabbbbcccc FAIL D:c CC:c C:c DA:c FCC FC OK";
    let script = development_fails_twelve_times;
    check_with(IN_BLOCKS, 1, "abc", script, expected);

    for (failing_phase, expected) in [
        ("planning", "P:aaaa FAIL P PA D CC C DA FCC FC OK"),
        ("development_commit", "P PA D CC C:aaaa FAIL C DA FCC FC OK"),
    ] {
        let script = move |phase: &str, _: &str, ended| match ended {
            0..4 if phase == failing_phase => Act::Submit(json!({})),
            _ => Act::Succeed,
        };
        check_with(IN_BLOCKS, 1, "a", script, expected);
    }
}

#[test]
fn a_pipeline_in_phases_takes_the_same_paths_as_in_ralph_workflow() {
    let expected = "P PA D DA C P PA D DA C OK";
    check_with(IN_PHASES, 2, "a", all_goes_well, expected);

    let expected = "P PA ".repeat(5) + "P D DA C OK";
    check_with(IN_PHASES, 1, "a", plan_is_never_accepted, &expected);

    let expected = format!("P PA {}D C OK", "D DA ".repeat(5));
    check_with(IN_PHASES, 1, "a", work_is_never_accepted, &expected);
}

#[test]
fn escalation_hands_twice_refused_work_to_the_next_agent_for_that_phase_alone() {
    let script = |phase: &str, model: &str, _| match (phase, model) {
        ("development", "a") => Act::BreakCheck,
        _ => Act::Succeed,
    };
    for (keys, models) in [
        ("", "aaaab"),
        ("routers = ['escalate']", "aab"),
        ("routers = ['escalate']\nsettings.escalate.after = 1", "ab"),
    ] {
        let overlay = format!("[phases.development]\n{keys}");
        let expected = format!("P PA D:{models} CC C DA FCC FC OK");
        check_with(&overlay, 1, "ab", script, &expected);
    }
}

#[test]
fn a_phases_retry_policy_overrides_the_default_one() {
    let overlay = "
        default_phase_retry_policy = { max_retries = 0, retry_delay_ms = 0 }
        phases.development.retry_policy.max_retries = 1";
    let script = |phase: &str, _: &str, ended| match (phase, ended) {
        ("planning" | "development", 0..2) => Act::Fail(FailureKind::Agent),
        _ => Act::Succeed,
    };
    let expected = "P FAIL P FAIL P PA D:aa FAIL D CC C DA FCC FC OK";
    let run = check_with(overlay, 1, "a", script, expected);
    assert_eq!(run.sleeps(), [0_u64; 0]);
}
