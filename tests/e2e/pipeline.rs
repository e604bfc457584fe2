//! A spec goes in, and checked commits come out.

use serde_json::json;

use crate::support::{Env, assert_has, strings};

#[test]
fn a_spec_becomes_a_checked_commit_and_a_receipt() {
    let env = Env::new();
    env.ralph(["--check", "grep -q hello hello.txt"])
        .exits(0)
        .says("Done, verified")
        .says("== Development");

    assert_eq!(
        env.sh("git log -1 --format='%s, %an <%ae>'"),
        "feat: greet, Ada <ada@example.com>"
    );
    assert_eq!(
        (env.committed().as_str(), env.status().as_str()),
        ("hello.txt", "")
    );
    let receipt = env.receipt();
    assert_eq!(
        (&receipt["result"], &receipt["verified"]),
        (&json!("success"), &json!(true))
    );
    assert_eq!(receipt["repository"], json!(env.project));
    assert_eq!(
        receipt["commits"],
        json!([{"id": env.sh("git rev-parse HEAD"), "subject": "feat: greet"}])
    );
    assert_eq!(
        receipt["changed_files"],
        json!([{"path": "hello.txt", "kind": "added", "lines_added": 1, "lines_removed": 0}])
    );
    assert_eq!(strings(&receipt["outcome"]), ["Greeted."]);
    assert_eq!(
        (
            &receipt["checks"][0]["passed_at_start"],
            &receipt["checks"][0]["passed"]
        ),
        (&json!(false), &json!(true))
    );
    assert_eq!(
        (
            &receipt["usage"][0]["agent"],
            &receipt["usage"][0]["cost_usd"]
        ),
        (&json!("custom"), &json!(null))
    );
    assert_eq!(receipt["plugins"].as_array().unwrap().len(), 10);
    assert_eq!(
        env.attempts("planning"),
        2,
        "the second cycle changes nothing, and is the last"
    );
}

#[test]
fn without_a_check_the_run_suggests_one_and_is_unverified() {
    let env = Env::new();
    env.write("go.mod", "");
    env.ralph(["-Q"])
        .exits(0)
        .says("--check 'go test ./...'")
        .says("Done, unverified");
    assert_eq!(env.receipt()["verified"], false);
}

#[test]
fn presets_set_the_number_of_cycles() {
    for (flags, cycles) in [(["-Q", "-D3"], 1), (["-D", "2"], 2), (["-T", "--json"], 10)] {
        let env = Env::new();
        env.agent("development) echo more >>hello.txt ;;");
        env.ralph(flags).exits(0);
        assert_eq!(env.subjects().lines().count(), 1 + cycles, "{flags:?}");
    }
}

#[test]
fn an_inline_task_reaches_the_agent_byte_for_byte() {
    let (env, task) = (
        Env::new(),
        "fix $(touch x) `touch y` 'it\"s' {{ 7 * 7 }} <&> é",
    );
    env.sh("git rm -q PROMPT.md && git commit -qm drop");
    env.ralph(["-Q", task]).exits(0);
    assert_has(&env.note("prompt-development"), task);
    assert!(!env.has("x") && !env.has("y") && !env.has("PROMPT.md"));
}

#[test]
fn a_script_gets_the_prompt_file_and_the_runs_variables() {
    let env = Env::new();
    env.agent(
        r#"planning) echo "$# $RALPH_RUN $RALPH_ARTIFACT_TYPE $RALPH_ARTIFACT" >"$NOTES/told" ;;"#,
    );
    env.sh("mv ../agent.sh '../my agent.sh'");
    env.ralph(["-Q", "--agent", "custom", "--agent-cmd", "../my agent.sh"])
        .exits(0);
    let run = env.receipt()["run"].clone();
    let project = env.copy().display().to_string();
    assert_eq!(
        env.note("told"),
        format!(
            "1 {} plan {project}/.agent/artifacts/plan.json\n",
            run.as_str().unwrap()
        )
    );
}

#[test]
fn each_drain_can_have_its_own_chain_and_a_missing_agent_is_passed_over() {
    let env = Env::new();
    env.script(
        "../broken.sh",
        r#"echo "$RALPH_MODEL is out of order" >&2; exit 3"#,
    );
    env.write_trusted(
        ".agent/ralph-workflow.toml",
        "
        [agents.broken]
        plugin = 'custom'
        cmd = '../broken.sh'
        [agent_chains]
        development = { agents = ['codex', 'broken/x', 'custom'], max_retries = 1 }
    ",
    );
    let output = env
        .ralph(["-Q"])
        .exits(0)
        .complains("agent `codex` is not installed");
    output
        .says("exited with status 3: x is out of order")
        .says("falling back from broken/x");
    let usage = &env.receipt()["usage"][1];
    assert_eq!(
        (&usage["agent"], &usage["model"], &usage["attempts"]),
        (&json!("broken"), &json!("x"), &json!(2))
    );
    assert_eq!(env.committed(), "hello.txt");
}

#[test]
fn feedback_reaches_the_phase_that_work_is_sent_back_to() {
    let env = Env::new();
    env.agent(r#"*_analysis) if once "$RALPH_PHASE"; then
        submit "{\"status\": \"request_changes\", \"summary\": \"No.\", \"how_to_fix\": [\"Heed $RALPH_PHASE\"]}"; fi ;;"#);
    env.ralph(["-Q"]).exits(0);
    assert_has(&env.note("prompt-planning"), "- Heed planning_analysis");
    assert_has(&env.note("prompt-planning"), "## Step 1: Greet");
    assert_has(
        &env.note("prompt-development"),
        "- Heed development_analysis",
    );
    assert_has(&env.note("prompt-development"), "# Work so far");
    assert_has(
        &env.review(),
        "`planning_analysis` reached its cap, so nobody saw whether its last objection was met: No.",
    );
}

#[test]
fn a_projects_template_takes_the_place_of_the_plugins() {
    let env = Env::new();
    env.write(
        ".agent/prompts/planning.jinja",
        "Mine: {{ task }} to {{ artifact.type }}",
    );
    env.ralph(["-Q"]).exits(0);
    assert!(
        env.note("prompt-planning")
            .starts_with("Mine: Write hello.txt. to plan\n\n# If it cannot be done")
    );
}

#[test]
fn json_mode_prints_the_journal_and_nothing_else() {
    let env = Env::new();
    let output = env.ralph(["-Q", "--json"]).exits(0);
    assert_eq!(output.stdout, env.read(env.run_dir().join("journal.jsonl")));
    assert_has(
        output.stdout.lines().next().unwrap(),
        r#""type":"run-started","format":2"#,
    );
}

#[test]
fn an_agents_output_is_only_text_and_a_flood_is_condensed() {
    let env = Env::new();
    env.agent(r#"planning) printf 'a\033[2J\033]0;x\007b\377\n'; yes "$(printf 'fl\nod')" | head -n 200000 ;;"#);
    let output = env
        .ralph(["-Q"])
        .exits(0)
        .says("| ab\u{fffd}")
        .says("more lines in the attempt's log");
    assert!(output.stdout.lines().count() < 500);
    assert!(!output.stdout.contains('\x1b'));
    assert_eq!(
        std::fs::metadata(env.run_dir().join("attempts/1/stdout"))
            .unwrap()
            .len(),
        600_014
    );
}
