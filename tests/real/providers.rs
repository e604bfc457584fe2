//! A provider's trouble never blocks a story, and a working agent is never ended.

use serde_json::{Value, json};

use crate::support::rig::Rig;
use crate::support::{RALPH, assert_has, tests_dir};

fn script(name: &str) -> Vec<Value> {
    let text = std::fs::read(tests_dir().join(format!("agent-rig/scripts/{name}.json"))).unwrap();
    let script: Value = serde_json::from_slice(&text).unwrap();
    script["turns"].as_array().unwrap().clone()
}

#[test]
fn paid_overage_is_told_of_or_waited_out() {
    let mut turns = script("overage-claude");
    turns[0]["text"] = "RALPH_COMPLETE".into();
    let mut working = turns[0].clone();
    working["tools"] = json!([{"shell": "sleep 2"}]);
    turns.insert(0, working);
    for setting in ["pay", "wait"] {
        let rig = Rig::new(vec![("claude", turns.clone())]);
        rig.env.write(
            ".agent/ralph-workflow.toml",
            format!("agents.claude.overage = '{setting}'"),
        );
        // Only a subscription has such limits.
        let login = [
            "--env",
            "ANTHROPIC_API_KEY=",
            "--env",
            "CLAUDE_CODE_OAUTH_TOKEN=sk-ant-oat01-dummy",
        ];
        let notify = "echo $RALPH_EVENT >>told";
        let output = rig.run(
            &login,
            &[RALPH, "run", "task", "--max-time", "1h", "--notify", notify],
        );
        if setting == "pay" {
            output.exits(0).says("now spends paid credits");
            assert_has(&rig.env.review(), "now spends paid credits");
            assert_eq!(rig.env.read("../home/told"), "provider\nended\n");
        } else {
            output
                .exits(3)
                .complains("can work again, in 2 h")
                .complains("set not to spend paid credits");
        }
    }
}

#[test]
fn an_answer_that_comes_through_the_sandboxs_proxy_is_evidence_too() {
    let slow = json!({"thinking": "word ".repeat(24), "text": "RALPH_COMPLETE", "pause": 0.5});
    let rig = Rig::new(vec![("gemini", vec![slow])]);
    rig.env.write(
        ".agent/ralph-workflow.toml",
        "sandbox.network = []\ngeneral.max_retries = 0",
    );
    rig.run(
        &[],
        &[RALPH, "run", "task", "-n", "1", "--idle-timeout", "6"],
    )
    .exits(0);
    let verdicts = rig.env.records("watchdog");
    assert!(!verdicts.is_empty() && verdicts.iter().all(|it| it["ends_attempt"] == false));
}

#[test]
fn subagents_count_and_their_silence_is_no_hang() {
    for agent in ["claude", "codex", "gemini", "opencode"] {
        let mut turns = script(&format!("subagent-{agent}"));
        turns[2]["thinking"] = "word ".repeat(16).into();
        turns[2]["pause"] = 0.5.into();
        turns[3]["text"] = "RALPH_COMPLETE".into();
        let rig = Rig::new(vec![(agent, turns)]);
        rig.run(
            &[],
            &[
                RALPH,
                "run",
                "task",
                "-n",
                "1",
                "--idle-timeout",
                "6",
                "--max-cost",
                "9",
            ],
        )
        .exits(0);
        let usage = &rig.env.receipt()["usage"][0];
        assert_eq!(
            [
                &usage["attempts"],
                &usage["input_tokens"],
                &usage["output_tokens"]
            ],
            [1, 2200, 660],
            "{agent}"
        );
        assert!(
            usage["cost_usd"]
                .as_f64()
                .or(usage["estimated_cost_usd"].as_f64())
                .unwrap()
                > 0.0
        );
    }
}

#[test]
fn a_budget_of_cost_stops_codex_and_gemini_in_the_middle_of_an_attempt_with_no_set_up() {
    for agent in ["codex", "gemini"] {
        let endless = json!({"tools": [{"shell": "seq $RANDOM 50000"}], "usage": {"input": 5000}});
        let rig = Rig::new(vec![(agent, vec![endless])]);
        let output = rig.run(&[], &[RALPH, "run", "task", "--max-cost", "0.03"]);
        output.exits(3).complains("it has spent an estimated $");
        assert_eq!(rig.env.records("attempt-ended").len(), 1);
    }
}

/// The model answers for longer than both the idle timeout and the limit on retrying.
fn outlives_a_retry_and_a_slow_answer(agent: &'static str) {
    let slow = json!({"thinking": "word ".repeat(24), "text": "RALPH_COMPLETE", "pause": 0.5});
    let rig = Rig::new(vec![(agent, vec![json!({"error": {"status": 529}}), slow])]);
    rig.env.write(
        ".agent/ralph-workflow.toml",
        "general.agent_retrying_seconds = 2\ngeneral.max_retries = 0",
    );
    let id = if agent == "droid" {
        "droid/custom:scripted-0"
    } else {
        agent
    };
    rig.run(
        &[],
        &[
            RALPH,
            "run",
            "task",
            "-n",
            "1",
            "--agent",
            id,
            "--idle-timeout",
            "9",
        ],
    )
    .exits(0);
    assert_eq!(rig.env.records("attempt-ended").len(), 1);
}

macro_rules! for_agents {
    ($($agent:ident),*) => {$(
        #[test]
        fn $agent() {
            super::outlives_a_retry_and_a_slow_answer(stringify!($agent));
        }
    )*};
}

mod a_slow_answer_after_a_retry_does_not_end {
    for_agents!(claude, codex, droid, gemini, opencode, pi);
}
