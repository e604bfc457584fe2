//! The command that runs a pipeline: its flags, what its agent's process gets, and its output.

use serde_json::json;

use crate::support::{Env, assert_has};

#[test]
fn a_spec_becomes_a_checked_commit_and_a_receipt() {
    let env = Env::new();
    env.ralph(["-Q", "--check", "grep -q hello hello.txt"])
        .exits(0)
        .says("Done, verified")
        .says("== Development");

    let author = env.sh("git log -1 --format='%an <%ae>'");
    assert_eq!(author, "Ada <ada@example.com>");
    let message = env.sh("git log -1 --format=%B");
    assert_has(&message, "feat: greet\n\nRalph-Step: ");
    assert_eq!(env.committed(), "hello.txt");
    assert!(env.has(".agent/PLAN.md"));
    assert_eq!(env.status(), "");

    let receipt = env.receipt();
    assert_eq!(receipt["result"], "success");
    assert_eq!(receipt["verified"], true);
    assert_eq!(receipt["repository"], json!(env.project));
    let commit = json!({"id": env.sh("git rev-parse HEAD"), "subject": "feat: greet"});
    assert_eq!(receipt["commits"], json!([commit]));
    let file = json!({"path": "hello.txt", "kind": "added", "lines_added": 1, "lines_removed": 0});
    assert_eq!(receipt["changed_files"], json!([file]));
    assert_eq!(receipt["outcome"], json!(["Greeted."]));
    assert_eq!(receipt["checks"][0]["passed_at_start"], false);
    assert_eq!(receipt["usage"][0]["cost_usd"], json!(null));
}

#[test]
fn a_script_gets_an_inline_task_and_the_runs_variables_and_a_check_is_suggested() {
    let env = Env::new();
    env.agent(
        r#"planning) echo "$# $RALPH_RUN $RALPH_ARTIFACT_TYPE $RALPH_ARTIFACT" >"$NOTES/told" ;;"#,
    );
    env.sh("mv ../agent.sh '../my agent.sh'; git rm -q PROMPT.md; git commit -qm drop");
    env.write("go.mod", "");
    let task = "fix $(touch x) `touch y` 'it\"s' {{ 7 * 7 }} <&> é";
    env.ralph([
        "-Q",
        task,
        "--agent",
        "custom",
        "--agent-cmd",
        "../my agent.sh",
    ])
    .exits(0)
    .says("--check 'go test ./...'")
    .says("Done, unverified");

    assert_has(&env.note("prompt-development"), task);
    assert!(!env.has("x") && !env.has("y") && !env.has("PROMPT.md"));
    let receipt = env.receipt();
    let run = receipt["run"].as_str().unwrap();
    let artifact = env.copy().join(".agent/artifacts/plan.json");
    let expected = format!("1 {run} plan {}\n", artifact.display());
    assert_eq!(env.note("told"), expected);
}

#[test]
fn a_missing_agent_and_a_fallback_are_shown() {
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
    env.ralph(["-Q"])
        .exits(0)
        .complains("agent `codex` is not installed")
        .says("exited with status 3: x is out of order")
        .says("falling back from broken/x");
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
    env.agent(
        r#"planning) printf 'a\033[2J\033]0;x\007b\377\n'
        yes "$(printf 'fl\nod')" | head -n 200000 ;;"#,
    );
    let output = env
        .ralph(["-Q"])
        .exits(0)
        .says("| ab\u{fffd}")
        .says("more lines in the attempt's log");
    assert!(output.stdout.lines().count() < 500);
    assert!(!output.stdout.contains('\x1b'));
    let log = env.run_dir().join("attempts/1/stdout");
    assert_eq!(log.metadata().unwrap().len(), 600_014);
}
