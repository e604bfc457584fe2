//! Cost, tokens, time and progress.

use serde_json::json;

use crate::support::{Env, assert_has};

#[test]
fn spending_stops_at_the_budget_retries_included_and_goes_on_when_it_is_raised() {
    let env = Env::new();
    env.fake_claude(r#"echo x >>work; once fail && { echo '{"type":"result","is_error":true,"api_error_status":500,"total_cost_usd":0.4}'; exit 1; }; result more 0.4"#);
    env.ralph([
        "run",
        "task",
        "-d",
        "0",
        "--agent",
        "claude",
        "--max-cost",
        "1",
    ])
    .exits(3)
    .complains("spent $1.20 of its budget of $1.00");
    assert_has(&env.note("args"), "--max-budget-usd 0.200000");
    env.ralph(["resume"]).exits(3);
    assert_eq!(env.read("work").lines().count(), 3);
    env.ralph(["resume", "--max-cost", "$1.50"]).exits(3);
    assert_eq!(
        (
            env.read("work").lines().count(),
            &env.records("run-resumed")[1]["reloaded"]
        ),
        (4, &json!(false))
    );
}

#[test]
fn a_budget_is_enforced_during_an_attempt_and_an_estimate_is_labelled() {
    let env = Env::new();
    env.fake_claude("used 600; used 600; sleep 600");
    env.ralph(["run", "task", "--agent", "claude", "--max-tokens", "1000"])
        .exits(3)
        .complains("used 1200 tokens");
    env.write(
        ".agent/ralph-workflow.toml",
        "prices.opus = { input = 1, output = 1000 }",
    );
    env.ralph(["run", "task", "--agent", "claude/opus", "--max-cost", "1"])
        .exits(3)
        .complains("an estimated $1.20")
        .says("$1.20 estimated");
    assert_eq!(env.receipt()["usage"][0]["cost_usd"], json!(null));
}

#[test]
fn attempts_that_crash_before_they_tell_a_cost_still_count() {
    let env = Env::new();
    let reply = r#"{"type":"assistant","message":{"model":"claude-sonnet-4-5","content":[],"usage":{"output_tokens":30000}}}"#;
    env.fake_claude(&format!("echo x >>work; echo '{reply}'; kill -9 $$"));
    env.ralph([
        "run",
        "task",
        "-d",
        "0",
        "--agent",
        "claude",
        "--max-cost",
        "1",
    ])
    .exits(3)
    .complains("an estimated $1.35");

    // Droid tells nothing before its end.
    let lines = [
        json!({"type": "system", "subtype": "init"}),
        json!({"type": "tool_call", "id": "1"}),
    ];
    env.script(
        "../bin/droid",
        &format!(
            "echo x >>work; echo '{}'; echo '{}'; exit 1",
            lines[0], lines[1]
        ),
    );
    env.ralph([
        "run",
        "task",
        "-d",
        "0",
        "--agent",
        "droid",
        "--max-tokens",
        "25000",
    ])
    .exits(3)
    .complains("it has used an estimated 3");
}

#[test]
fn a_cost_of_zero_is_estimated_and_an_estimate_is_not_counted_again_with_the_sessions_total() {
    let env = Env::new();
    env.general("retry_delay_ms = 0");
    let total = r#"echo '{"type":"result","session_id":"s","result":"RALPH_COMPLETE","total_cost_usd":0.5}'"#;
    env.fake_claude(&format!(
        "once fail && {{ used 10000; fail Overloaded; }}; {total}"
    ));
    env.ralph(["run", "task", "--agent", "claude/claude-sonnet-4-5"])
        .exits(0)
        .says("$0.35 + $0.15 estimated");
    env.fake_claude("used 10000; result RALPH_COMPLETE 0");
    env.ralph(["run", "task", "--agent", "claude/claude-sonnet-4-5"])
        .exits(0)
        .says(" $0.15 estimated");
}

#[test]
fn an_answer_that_takes_the_last_of_the_budget_still_counts() {
    let env = Env::with_prd();
    env.fake_claude("touch A.txt; result '<promise>COMPLETE</promise>' 5");
    env.run("build --agent claude --review off --max-cost 1")
        .exits(3);
    assert_eq!(env.buckets(), "B:ready A:done C:ready");
}

#[test]
fn time_runs_out_in_an_attempt_a_check_or_a_pause() {
    for (agent, check) in [
        ("sleep 600", "true"),
        ("true", "sleep 600"),
        ("true", "true"),
    ] {
        let env = Env::new();
        env.agent(&format!("loop) {agent} ;;"));
        env.ralph([
            "run",
            "task",
            "-d",
            "600",
            "--check",
            check,
            "--max-time",
            "1",
        ])
        .exits(3)
        .complains("its time budget of 1.0 s");
    }
}

#[test]
fn unknown_cost_is_shown_as_unknown_and_a_budget_that_cannot_hold_is_refused() {
    let env = Env::new();
    env.ralph(["run", "task", "--max-cost", "1"])
        .exits(2)
        .complains("the cost of `custom` is unknown");
    env.ralph(["run", "task", "--max-tokens", "1"])
        .exits(2)
        .complains("reports no tokens");
    assert_eq!(env.attempts("loop"), 0);
    env.ralph(["run", "task"]).exits(0);
    env.fake_claude("used 70; result RALPH_COMPLETE 0.25");
    assert_eq!(
        env.ralph(["run", "task", "--agent", "claude", "--max-cost", "1"])
            .exits(0)
            .stderr,
        ""
    );
    env.ralph(["usage"])
        .exits(0)
        .says("custom  1         unknown  unknown")
        .says("$0.25 + unknown");
    let usage = env.ralph(["usage", "--since", "1d", "--json"]).json();
    assert_eq!(
        [
            &usage["by_agent"][0]["cost_usd"],
            &usage["by_agent"][1]["cost_usd"]
        ],
        [&json!(0.25), &json!(null)]
    );
    assert_eq!(
        [
            &usage["by_project"][0]["attempts"],
            &usage["total"]["output_tokens"]
        ],
        [2, 70]
    );
    assert_eq!(
        env.ralph(["usage", "--since", "0.001", "--json"]).json()["by_day"],
        json!([])
    );
}

#[test]
fn iterations_that_change_nothing_stop_the_run_with_the_evidence_and_a_new_start_needs_no_reset() {
    let env = Env::new();
    env.agent("loop) echo thinking ;;");
    env.ralph(["run", "task", "-d", "0"])
        .exits(3)
        .complains("the last 4 iterations changed no file, and not the memory either");
    env.agent(r#"loop) echo more >>"$(grep -o '/.*memory.md' "$prompt")" ;;"#);
    env.ralph(["resume"])
        .exits(3)
        .complains("the last 12 iterations changed nothing but the memory");
}

#[test]
fn work_on_a_file_that_was_already_uncommitted_is_progress() {
    let env = Env::with_prd();
    env.agent("loop | story) echo x >>app.py ;;");
    env.write("app.py", "mine\n");
    env.ralph(["run", "task", "-d", "0", "-n", "6"])
        .exits(3)
        .complains("reached its cap");
    env.ralph(["build", "--no-commit"]).exits(0);
}

#[test]
fn a_backlog_does_not_fail_the_same_way_all_night() {
    let env = Env::new();
    env.write("prd.json", format!("[{}{{}}]", "{},".repeat(50)));
    env.write(".agents/ralph/config.sh", "MAX_STORY_FAILURES=1");
    env.general("max_same_agent_retries = 0");
    env.ralph(["build", "--check", "false"])
        .exits(3)
        .complains("`1`, `2`, `3` were blocked in a row");
}

#[test]
fn what_a_killed_attempt_had_used_still_counts() {
    let env = Env::new();
    env.fake_claude("used 900; sleep 600");
    let mut run = env.spawn([
        "run",
        "task",
        "--agent",
        "claude",
        "--max-tokens",
        "1000",
        "--json",
    ]);
    let mut records = std::io::BufRead::lines(std::io::BufReader::new(run.stdout.take().unwrap()));
    assert!(records.any(|line| line.unwrap().contains("attempt-progress")));
    run.kill().unwrap();
    run.wait().unwrap();
    env.ralph(["receipt"])
        .says("it was killed")
        .says("`ralph undo`");
    env.ralph(["resume"]).exits(3).complains("used 1800 tokens");
}
