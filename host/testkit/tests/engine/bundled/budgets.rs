//! Budgets of cost, tokens and time, and runs that make no progress.

use std::time::Duration;

use ralph_config::Mode;
use ralph_model::RunResult::{Stopped, Success};
use ralph_model::{Step, Usage};
use serde_json::json;

use super::harness::{Agent, CONFIG_SH, Project, Run, assert_has};

const TEN_MINUTES: Duration = Duration::from_secs(600);

fn total_usage(run: &Run) -> Usage {
    run.receipt().total().usage.unwrap()
}

/// Returns an amount of dollars in whole cents.
fn cents(dollars: Option<f64>) -> Option<u32> {
    dollars.map(|dollars| (dollars * 100.0).round() as u32)
}

#[test]
fn spending_stops_at_the_budget_retries_included_and_goes_on_when_it_is_raised() {
    let mut run = Project::looping()
        .agents("claude")
        .max_cost(1.0)
        .on("loop", |agent| {
            agent.append("work", "x\n");
            if agent.once("fail") {
                agent.print(json!({
                    "type": "result",
                    "is_error": true,
                    "api_error_status": 500,
                    "total_cost_usd": 0.4,
                }));
                agent.exit_with(1);
            } else {
                agent.answer("more", 0.4);
            }
        })
        .run_to(Stopped);
    assert_has(&run.reason(), "spent $1.20 of its budget of $1.00");
    assert_eq!(cents(run.requests()[2].cost_left), Some(20));

    run.run_to(Stopped);
    assert_eq!(run.attempts("loop"), 3);
    run.world.workflow_mut().budget.cost_usd = Some(1.5);
    run.run_to(Stopped);
    assert_eq!(run.attempts("loop"), 4);
}

/// Uses 600 tokens at a time for as long as the engine allows, up to a limit of its own.
fn use_tokens_until_stopped(agent: &Agent<'_>) {
    for _ in 0..10 {
        agent.use_tokens(600);
        if !agent.may_go_on() {
            return;
        }
    }
}

#[test]
fn a_budget_of_tokens_is_enforced_during_an_attempt() {
    let run = Project::looping()
        .agents("claude")
        .max_tokens(1000)
        .on("loop", use_tokens_until_stopped)
        .run_to(Stopped);
    assert_has(&run.reason(), "used 1200 tokens");
}

#[test]
fn a_budget_of_cost_is_enforced_during_an_attempt_by_an_estimate() {
    let run = Project::looping()
        .agents("claude/opus")
        .settings("prices.opus = { input = 1, output = 1000 }")
        .max_cost(1.0)
        .on("loop", use_tokens_until_stopped)
        .run_to(Stopped);
    assert_has(&run.reason(), "an estimated $1.20");
    assert_eq!(cents(total_usage(&run).estimated_cost_usd), Some(120));
    assert_eq!(total_usage(&run).cost_usd, None);
}

#[test]
fn attempts_that_crash_before_they_tell_a_cost_still_count() {
    let run = Project::looping()
        .agents("claude")
        .max_cost(1.0)
        .on("loop", |agent| {
            agent.append("work", "x\n");
            let usage = json!({"output_tokens": 30_000});
            let message = json!({"model": "claude-sonnet-4-5", "content": [], "usage": usage});
            agent.print(json!({"type": "assistant", "message": message}));
            agent.exit_with(137);
        })
        .run_to(Stopped);
    assert_has(&run.reason(), "an estimated $1.35");
}

#[test]
fn attempts_that_crash_before_they_tell_any_tokens_still_count() {
    // Droid reports its usage only at its end.
    let run = Project::looping()
        .agents("droid")
        .max_tokens(25_000)
        .on("loop", |agent| {
            agent.append("work", "x\n");
            agent.print(json!({"type": "system", "subtype": "init"}));
            agent.print(json!({"type": "tool_call", "id": "1"}));
            agent.exit_with(1);
        })
        .run_to(Stopped);
    assert_has(&run.reason(), "it has used an estimated 3");
}

#[test]
fn an_estimate_is_not_counted_again_with_the_sessions_total() {
    let run = Project::looping()
        .agents("claude/claude-sonnet-4-5")
        .on("loop", |agent| {
            if agent.once("fail") {
                agent.use_tokens(10_000);
                agent.fail("Overloaded");
            } else {
                agent.answer(agent.signal(), 0.5);
            }
        })
        .run_to(Success);
    assert_eq!(cents(total_usage(&run).cost_usd), Some(35));
    assert_eq!(cents(total_usage(&run).estimated_cost_usd), Some(15));
}

#[test]
fn a_cost_of_zero_is_estimated() {
    let run = Project::looping()
        .agents("claude/claude-sonnet-4-5")
        .on("loop", |agent| {
            agent.use_tokens(10_000);
            agent.answer(agent.signal(), 0.0);
        })
        .run_to(Success);
    assert_eq!(cents(total_usage(&run).estimated_cost_usd), Some(15));
}

#[test]
fn an_answer_that_takes_the_last_of_the_budget_still_counts() {
    let run = Project::three_stories()
        .agents("claude")
        .reviewer("off")
        .max_cost(1.0)
        .on("story", |agent| {
            agent.do_usual_work();
            agent.answer(agent.signal(), 5.0);
        })
        .run_to(Stopped);
    assert_eq!(run.buckets(), "B:ready A:done C:ready");
}

#[test]
fn what_a_killed_attempt_had_used_still_counts() {
    let run = Project::looping()
        .agents("claude")
        .max_tokens(1000)
        .on("loop", |agent| {
            agent.use_tokens(900);
            if agent.may_go_on() {
                agent.user().kill();
            }
        })
        .run_until_killed();
    run.run_to(Stopped);
    assert_has(&run.reason(), "used 1800 tokens");
}

#[test]
fn time_runs_out_in_an_attempt() {
    let run = Project::looping()
        .max_seconds(1)
        .on("loop", |agent| {
            agent.user().wait(TEN_MINUTES);
            assert!(!agent.may_go_on());
        })
        .run_to(Stopped);
    assert_has(&run.reason(), "its time budget of 1.0 s");
}

#[test]
fn time_runs_out_in_a_check() {
    let mut run = Project::looping().max_seconds(1).check("slow").prepare();
    let user = run.user();
    run.world = run.world.with_checks(move |check, _| {
        assert_eq!(check.timeout_ms, 1000, "a check gets only the time left");
        user.wait(Duration::from_millis(check.timeout_ms));
        Err("it was ended".to_owned())
    });
    run.run_to(Stopped);
    assert_has(&run.reason(), "its time budget of 1.0 s");
    assert_eq!(run.count(|step| matches!(step, Step::CheckEnded { .. })), 0);
}

#[test]
fn time_runs_out_in_a_pause() {
    let run = Project::looping()
        .max_seconds(1)
        .flags(|flags| {
            if let Mode::Loop(flags) = &mut flags.mode {
                flags.delay_seconds = TEN_MINUTES.as_secs();
            }
        })
        .on("loop", |_| {})
        .run_to(Stopped);
    assert_has(&run.reason(), "its time budget of 1.0 s");
    assert_eq!(run.world.sleeps(), [Duration::from_secs(1)]);
}

#[test]
fn iterations_that_change_nothing_stop_the_run_and_resuming_needs_no_reset() {
    let run = Project::looping()
        .on("loop", |agent| {
            if agent.request.number > 4 {
                agent.append(agent.request.notes[0].to_str().unwrap(), "more\n");
            }
        })
        .run_to(Stopped);
    assert_has(
        &run.reason(),
        "the last 4 iterations changed no file, and not the memory either",
    );
    run.run_to(Stopped);
    assert_has(
        &run.reason(),
        "the last 12 iterations changed nothing but the memory",
    );
}

#[test]
fn a_backlog_does_not_fail_the_same_way_all_night() {
    let run = Project::build(json!(vec![json!({}); 51]))
        .config(CONFIG_SH, "MAX_STORY_FAILURES=1")
        .settings("general.max_same_agent_retries = 0")
        .check("false")
        .run_to(Stopped);
    assert_has(&run.reason(), "`1`, `2`, `3` were blocked in a row");
}
