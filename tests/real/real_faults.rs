//! The real agent programs, when their provider fails them.

use serde_json::{Value, json};

use crate::support::rig::Rig;
use crate::support::{Output, RALPH};

fn done() -> Value {
    json!({"text": "RALPH_COMPLETE"})
}

/// One iteration with the default settings. `--max-time` ends a wait, or a test that would hang.
fn run(agent: &'static str, turns: Vec<Value>, options: &[&str]) -> (Rig, Output) {
    let rig = Rig::new(vec![(agent, turns)]);
    rig.env.sh("rm -r .agent");
    let output = rig.run(
        &[],
        &[
            &[RALPH, "run", "task", "-n", "1", "--model", "some-model"],
            options,
        ]
        .concat(),
    );
    (rig, output)
}

fn failures(rig: &Rig) -> Vec<String> {
    rig.env
        .records("attempt-ended")
        .iter()
        .filter_map(|it| Some(it["verdict"]["failed"]["kind"].as_str()?.to_owned()))
        .collect()
}

fn requests(rig: &Rig, agent: &str) -> usize {
    rig.requests(agent)
        .lines()
        .filter(|line| line.contains("some-model"))
        .count()
}

fn stops_at_a_refused_key(agent: &'static str) {
    let (rig, output) = run(agent, vec![json!({"error": {"status": 401}})], &[]);
    output
        .exits(1)
        .complains("Log in to it, or set its API key");
    assert_eq!(failures(&rig), ["auth"]);
    assert!(requests(&rig, agent) <= 3, "it was left to retry");
}

fn gets_past_a_passing_fault(agent: &'static str, error: Value, count: usize) {
    let turns = [vec![json!({ "error": error }); count], vec![done()]].concat();
    let (rig, output) = run(agent, turns, &["--idle-timeout", "15", "--max-time", "200"]);
    output.exits(0);
    let failures = failures(&rig);
    assert!(
        !failures.is_empty() && failures.iter().all(|it| it == "transient"),
        "{failures:?}"
    );
}

fn pauses_while_offline(agent: &'static str) {
    let rig = Rig::new(vec![(agent, Vec::new())]);
    let script = format!(
        "'{RALPH}' run task --max-time 200 | while read -r line; do echo \"$line\"; \
         case $line in paused*) '{RALPH}' stop ;; esac; done"
    );
    rig.run(&[], &["sh", "-c", &script])
        .says("waiting until")
        .says(": offline: ");
    assert_eq!(
        (failures(&rig)[0].as_str(), rig.env.loop_state().as_str()),
        ("offline", "stopped 0")
    );
}

fn ends_a_stall(agent: &'static str) {
    let turns = vec![json!({"stall": 3600, "text": "Late."}), done()];
    let (rig, output) = run(agent, turns, &["--idle-timeout", "4", "--max-time", "200"]);
    output.exits(0).says("and no other sign of work");
    assert_eq!(failures(&rig)[0], "transient");
}

macro_rules! for_agent {
    ($agent:ident, $overloads:literal) => {
        mod $agent {
            use super::*;
            const AGENT: &str = stringify!($agent);

            #[test]
            fn a_refused_key_stops_the_run() {
                stops_at_a_refused_key(AGENT);
            }

            #[test]
            fn a_long_429_is_not_sat_out() {
                gets_past_a_passing_fault(AGENT, json!({"status": 429, "headers": {"retry-after": "3600"}}), 1);
            }

            #[test]
            fn an_overload_is_retried() {
                gets_past_a_passing_fault(AGENT, json!({"status": 529}), $overloads);
            }

            #[test]
            fn a_refused_connection_pauses_the_run() {
                pauses_while_offline(AGENT);
            }

            #[test]
            fn a_stall_is_ended() {
                ends_a_stall(AGENT);
            }
        }
    };
}

for_agent!(claude, 4);

for_agent!(codex, 16);

#[test]
fn claude_at_its_plans_limit_is_waited_for_until_the_reset() {
    let headers = json!({
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
        "anthropic-ratelimit-unified-reset": "@NOW+7200@", "retry-after": "7200",
    });
    let rig = Rig::new(vec![(
        "claude",
        vec![json!({"error": {"status": 429, "headers": headers}})],
    )]);
    let options = [
        "--env",
        "ANTHROPIC_API_KEY=",
        "--env",
        "CLAUDE_CODE_OAUTH_TOKEN=dummy-token",
    ];
    rig.run(&options, &[RALPH, "run", "task", "--max-time", "1h"])
        .exits(3)
        .says("(2 h 01 min) for claude: usage-limit");
}

#[test]
fn claude_is_held_to_a_budget_in_the_middle_of_an_attempt() {
    for budget in ["--max-cost=0.01", "--max-tokens=500"] {
        let turns = [
            vec![json!({"tools": [{"shell": "echo x >>steps"}]}); 60],
            vec![done()],
        ]
        .concat();
        let (rig, output) = run("claude", turns, &[budget]);
        output.exits(3).complains("of its budget of");
        assert!(
            rig.env.undelivered("steps").lines().count() < 20,
            "{budget}"
        );
    }
}
