//! `ralph simulate`.

use serde_json::{Value, json};

use crate::support::policies::{TERMINALS, in_blocks, in_phases, initials, phase, routes};
use crate::support::{Env, strings};

fn simulate(policy: &str, outcomes: Value) -> Value {
    let env = Env::empty();
    env.write("policy/pipeline.toml", policy);
    env.write("policy/ralph-workflow.toml", "general.developer_iters = 1");
    env.write("outcomes.json", outcomes.to_string());
    let found = env
        .ralph([
            "simulate",
            "--policy-dir",
            "policy",
            "--outcomes",
            "outcomes.json",
            "--json",
        ])
        .exits(0)
        .json();
    assert!(!env.has("../home/.ralph/runs"));
    found
}

#[track_caller]
fn check(policy: &str, outcomes: Value, expected: &str) {
    let found = simulate(policy, outcomes);
    assert_eq!(strings(&found["phases"]).join(" "), expected);
    assert_eq!(
        found["result"],
        if expected.ends_with("complete") {
            "success"
        } else {
            "failure"
        }
    );
}

#[test]
fn it_follows_decisions_and_caps_and_stops_at_the_first_terminal() {
    for (policy, outcomes, expected) in [
        (
            in_blocks(),
            json!({"development_analysis": ["request_changes", "FAILED"]}),
            "P PA D CC C DA D CC C DA D CC C DA FCC FC OK",
        ),
        (
            in_blocks(),
            json!({"planning_analysis": "request_changes", "development": ["failure"]}),
            "P PA P D FAIL",
        ),
        (
            in_blocks(),
            json!({"development_commit_cleanup": vec!["loopback"; 9]}),
            "P PA D CC CC CC C DA FCC FC OK",
        ),
        (
            in_phases(),
            json!({"planning_analysis": vec!["request_changes"; 9]}),
            "P PA P PA P PA P PA P PA P D DA C OK",
        ),
        (String::new(), json!({"planning": ["noop"]}), "P OK"),
        (
            "phases.planning_analysis.skip_invocation = true".to_owned(),
            json!({"planning_analysis": ["failed"]}),
            "P PA D CC C DA FCC FC OK",
        ),
    ] {
        let found = simulate(&policy, outcomes);
        assert_eq!(
            strings(&found["phases"])
                .into_iter()
                .map(initials)
                .collect::<Vec<_>>()
                .join(" "),
            expected
        );
    }
}

#[test]
fn a_failure_takes_the_fallback_then_on_failure_then_the_failed_route() {
    let others =
        phase("b", "execution", "job", "c", "") + &phase("c", "execution", "job", "complete", "");
    for (keys, expected) in [
        (
            "workflow_fallback.target = 'c'\ntransitions.on_failure = 'b'",
            "a c complete",
        ),
        ("transitions.on_failure = 'b'", "a b c complete"),
        ("", "a failed_terminal"),
    ] {
        check(
            &format!(
                "entry_phase = 'a'\n{}{others}{TERMINALS}",
                phase("a", "execution", "job", "b", keys)
            ),
            json!({"a": ["failure"]}),
            expected,
        );
    }
}

#[test]
fn two_budgets_go_through_all_three_states() {
    let commit = |name: &str, counter: &str| {
        phase(
            name,
            "commit",
            "development_commit",
            "complete",
            &format!(
                "commit_policy = {{ increments_counter = '{counter}', skipped_advances_progress = false }}"
            ),
        )
    };
    let policy = [
        "entry_phase = 'a'\nbudget_counters = { builds.default_max = 2, reviews.default_max = 1 }\n",
        &commit("a", "builds"),
        &commit("b", "reviews"),
        TERMINALS,
        &routes("a", ["a", "b", "failed_terminal"]),
        &routes("b", ["b", "failed_terminal", "complete"]),
    ];
    check(&policy.concat(), json!({}), "a a b complete");
    check(
        &policy.concat(),
        json!({"a": ["skipped"]}),
        "a a a b complete",
    );
}

#[test]
fn it_gives_the_most_calls_that_a_policy_can_make() {
    // Six plans and five reviews of them, as many for the work, and a commit; seven tries at each.
    let bounds =
        json!({"without_retries": 23, "with_retries": 161, "with_failures": 161 + 200 * 7});
    assert_eq!(simulate(&in_phases(), json!({}))["max_agent_calls"], bounds);
}

#[test]
fn a_word_or_a_phase_that_the_policy_lacks_is_refused() {
    let env = Env::empty();
    for (outcomes, words) in [
        ("planing = ['success']", "Did you mean `planning`?"),
        (
            "planning_analysis = ['approve']",
            "Use one of `completed`, `failed`, `failure`, `request_changes`, `success`.",
        ),
        ("{\"planning\": 3}", "a word, or a list of words"),
    ] {
        env.write("outcomes", outcomes);
        env.ralph(["simulate", "--outcomes", "outcomes"])
            .exits(2)
            .complains(words);
    }
    env.write("outcomes", "\u{feff}planning = 'noop'\r\n");
    insta::assert_snapshot!(env.ralph(["simulate", "--outcomes", "outcomes"]).exits(0).stdout, @r#"
    Phase     Edge    Next      Decided by
    planning  finish  complete  phases.planning.transitions.on_finish, by early-finish

    Result: success; it ends at `complete`.
    Most agent calls: 360 if each first answer is accepted, 2520 with every retry and fallback, 3920 if phases fail as often as they may.
    "#);
}
