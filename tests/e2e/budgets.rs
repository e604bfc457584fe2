//! The flags that set budgets, how spending is shown, and `ralph usage`.

use serde_json::json;

use crate::support::pauses::run;
use crate::support::{Env, assert_has};

#[test]
fn the_agent_is_told_what_is_left_of_the_budget_and_resume_can_raise_it() {
    let env = Env::new();
    env.fake_claude("echo x >>work; result more 0.6");
    run(&env, "run task -d 0 --agent claude --max-cost 1")
        .exits(3)
        .complains("of its budget of $1.00");
    assert_has(&env.note("args"), "--max-budget-usd 0.400000");
    assert_eq!(env.read("work").lines().count(), 2);
    run(&env, "resume --max-cost $1.50").exits(3);
    assert_eq!(env.read("work").lines().count(), 3);
    assert_eq!(env.records("run-resumed")[0]["reloaded"], false);
}

#[test]
fn a_budget_ends_the_agents_process_and_an_estimate_is_labelled() {
    let env = Env::new();
    env.fake_claude("used 600; used 600; sleep 600");
    run(&env, "run task --agent claude --max-tokens 1000")
        .exits(3)
        .complains("used 1200 tokens");
    run(&env, "run task --agent claude --max-time 1")
        .exits(3)
        .complains("its time budget of 1.0 s");
    env.write(
        ".agent/ralph-workflow.toml",
        "prices.opus = { input = 1, output = 1000 }",
    );
    run(&env, "run task --agent claude/opus --max-cost 1")
        .exits(3)
        .says("$1.20 estimated");

    let total = json!({
        "type": "result",
        "session_id": "s",
        "result": "RALPH_COMPLETE",
        "total_cost_usd": 0.5,
    });
    env.general("retry_delay_ms = 0");
    env.fake_claude(&format!(
        "once fail && {{ used 10000; fail Overloaded; }}; echo '{total}'"
    ));
    run(&env, "run task --agent claude/claude-sonnet-4-5")
        .exits(0)
        .says("$0.35 + $0.15 estimated");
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
