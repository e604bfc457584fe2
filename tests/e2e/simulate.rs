//! `ralph simulate`: its flags, the words that it takes as outcomes, and its output.

use serde_json::{Value, json};

use crate::support::pauses::run;
use crate::support::policies::initials;
use crate::support::{Env, strings};

/// Simulates one cycle of the default pipeline with an overlay, and returns the JSON report.
fn simulate(overlay: &str, outcomes: &Value) -> Value {
    let env = Env::empty();
    env.write("policy/pipeline.toml", overlay);
    env.write("policy/ralph-workflow.toml", "general.developer_iters = 1");
    env.write("outcomes.json", outcomes.to_string());
    let args = [
        "simulate",
        "--policy-dir=policy",
        "--outcomes=outcomes.json",
        "--json",
    ];
    let report = env.ralph(args).exits(0).json();
    assert!(!env.has("../home/.ralph/runs"));
    report
}

#[test]
fn each_kind_of_word_is_taken_as_an_outcome() {
    for (overlay, outcomes, path, result) in [
        (
            "",
            json!({"development_analysis": ["request_changes", "FAILED"]}),
            "P PA D CC C DA D CC C DA D CC C DA FCC FC OK",
            "success",
        ),
        (
            "",
            json!({"planning_analysis": "request_changes", "development": ["failure"]}),
            "P PA P D FAIL",
            "failure",
        ),
        (
            "phases.planning_analysis.skip_invocation = true",
            json!({"planning_analysis": ["failed"], "development_commit_cleanup": ["loopback"]}),
            "P PA D CC CC C DA FCC FC OK",
            "success",
        ),
    ] {
        let report = simulate(overlay, &outcomes);
        let phases = strings(&report["phases"]).into_iter().map(initials);
        assert_eq!(Vec::from_iter(phases).join(" "), path);
        assert_eq!(report["result"], result);
    }
}

#[test]
fn presets_set_the_number_of_cycles() {
    let env = Env::empty();
    let bounds = |flags: &str| {
        let report = run(&env, &format!("simulate --json {flags}")).exits(0);
        report.json()["max_agent_calls"].take()
    };
    let five_cycles = json!({"without_retries": 360, "with_retries": 2520, "with_failures": 3920});
    assert_eq!(bounds("-D5"), five_cycles);
    assert_ne!(bounds("-D1"), five_cycles);
    assert_eq!(bounds("-Q -D3"), bounds("-D1"));
    assert_eq!(bounds("-T"), bounds("-D10"));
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
    let output = env.ralph(["simulate", "--outcomes", "outcomes"]).exits(0);
    insta::assert_snapshot!(output.stdout, @r#"
    Phase     Edge    Next      Decided by
    planning  finish  complete  phases.planning.transitions.on_finish, by early-finish

    Result: success; it ends at `complete`.
    Most agent calls: 360 if each first answer is accepted, 2520 with every retry and fallback, 3920 if phases fail as often as they may.
    "#);
}
