//! What agents hand in, and what cleanups and commits make of it.

use serde_json::{Value, json};

use crate::support::{Env, assert_has};

#[test]
fn an_accepted_artifact_is_stored_with_its_handoff() {
    let env = Env::new();
    env.agent(r#"planning) submit '{"summary": {"scope_items": [{"text": "a flag"}]}, "novel": 1,
        "steps": [{"number": 7, "title": "Add it", "content": "Parse it.", "targets": [{"path": "a.rs", "action": "modify"}]}]}' ;;"#);
    env.ralph(["-Q"]).exits(0);
    assert_eq!(
        env.read(".agent/PLAN.md"),
        "# Plan\n\n- a flag\n\n## Step 7: Add it\n\nParse it.\n\n- modify `a.rs`\n"
    );
    assert_eq!(
        env.read(".agent/DEVELOPMENT_RESULT.md"),
        "# Development result: completed\n\nGreeted.\n"
    );
    assert_eq!(
        env.read(".agent/DEVELOPMENT_ANALYSIS_DECISION.md"),
        "# Decision: completed\n\nSound.\n"
    );
    let stored: Value = serde_json::from_str(&env.read(".agent/artifacts/plan.json")).unwrap();
    assert_eq!(
        (&stored["type"], &stored["content"]["novel"]),
        (&json!("plan"), &json!(1))
    );
    assert_eq!(env.status(), "");
}

#[test]
fn a_stale_artifact_is_gone_before_its_phase() {
    let env = Env::new();
    env.write(".agent/artifacts/plan.json", r#"{"noop": true}"#);
    env.write(".agent/PLAN.md", "old");
    env.agent(r#"planning) ls .agent/*.md >>"$NOTES/handoffs" 2>/dev/null; true ;;"#);
    env.ralph([]).exits(0);
    assert_eq!(env.attempts("planning"), 2);
    assert_eq!(
        (
            env.note("found-artifact").as_str(),
            env.note("handoffs").as_str()
        ),
        ("", "")
    );
}

#[test]
fn a_missing_or_invalid_artifact_goes_back_with_the_fields_at_fault() {
    let faults = [
        (r#"rm "$RALPH_ARTIFACT""#, "The `plan` artifact is missing"),
        (
            "submit '{\"steps\": [}'",
            "it is not JSON (expected value at line 1 column 12)",
        ),
        (
            r#"submit '{"steps": [{"title": 4}]}'"#,
            "in `steps.0`, \"content\" is a required property",
        ),
        (
            r#"submit '{"steps": [{"title": 4}]}'"#,
            "`steps.0.title` is not of type \"string\"",
        ),
        ("submit '[]'", "the artifact is not of type \"object\""),
        (
            r#"rm "$RALPH_ARTIFACT"; mkfifo "$RALPH_ARTIFACT""#,
            "not a plain file",
        ),
        (
            r#"yes | head -c 17000000 >"$RALPH_ARTIFACT""#,
            "over the limit of 16 MiB",
        ),
        (
            r#"ln -sf "$HOME/.gitconfig" "$RALPH_ARTIFACT""#,
            "outside of the filesystem",
        ),
    ];
    for (misdeed, feedback) in faults {
        let env = Env::new();
        env.agent(&format!("planning) if once bad; then {misdeed}; fi ;;"));
        // The stand-in's own first act would block on the named pipe, or be refused by the sandbox.
        env.sh(r#"sed 's|^prompt=$1|&; rm -f "$RALPH_ARTIFACT"|' ../agent.sh >../new && cat ../new >../agent.sh"#);
        env.ralph(["-Q"]).exits(0).says("refused: ");
        assert_has(&env.note("prompt-planning"), feedback);
        assert_eq!(env.attempts("planning"), 2);
    }
}

#[test]
fn an_unknown_decision_is_told_the_vocabulary() {
    let env = Env::new();
    env.agent(r#"planning_analysis) if once bad; then submit '{"status": "lgtm", "summary": "s"}'; fi ;;"#);
    env.ralph(["-Q"]).exits(0);
    assert_has(
        &env.note("prompt-planning_analysis"),
        r#"`status` is not one of "completed", "failed" or "request_changes""#,
    );
}

#[test]
fn cleanup_shelves_scratch_files_and_spares_work() {
    let env = Env::new();
    env.agent(r#"
        development) mkdir -p src tests; echo x | cat >src/a.rs; touch run.log debug.py tests/t.py a.o ;;
        development_commit_cleanup) submit '{"analysis_complete": true, "actions": [
            {"action": "delete_file", "path": "run.log"}, {"action": "delete_file", "path": "./debug.py"},
            {"action": "delete_file", "path": "tests/t.py"}, {"action": "delete_file", "path": "notes.txt"},
            {"action": "delete_file", "path": "../agent.sh"}, {"action": "add_to_gitignore", "pattern": "*.o"},
            {"action": "add_to_gitignore", "pattern": "src/"}, {"action": "add_to_git_exclude", "pattern": "notes.*"}]}' ;;"#);
    env.ralph(["-Q"])
        .exits(0)
        .says("carried out 3 of 8 actions");
    assert_eq!(env.committed(), ".gitignore\nsrc/a.rs\ntests/t.py");
    assert_eq!(
        (env.read(".gitignore").as_str(), env.status().as_str()),
        ("*.o\n", "")
    );
    assert!(
        env.undelivered("a.o").is_empty()
            && env.has("notes.txt")
            && env.has("../agent.sh")
            && !env.has("run.log")
    );
    let shelf = &env.records("shelved")[0]["shelf"];
    assert!(env.has(&format!("{}/debug.py", shelf["folder"].as_str().unwrap())));
}

#[test]
fn a_file_left_out_of_a_commit_stays_in_the_tree() {
    let env = Env::new();
    env.agent(r#"
        development) echo hello >hello.txt; echo key >.env ;;
        development_commit) submit '{"type": "commit", "subject": "feat: greet", "body": "Because.", "excluded_files": [{"path": ".env"}]}' ;;
        development_final_commit) submit '{"type": "skip", "reason": "only a secret"}' ;;"#);
    env.ralph(["-Q", "--check", "test -e hello.txt"]).exits(0);
    assert_eq!(
        (env.committed().as_str(), env.read(".env").as_str()),
        ("hello.txt", "key\n")
    );
    assert_has(
        &env.sh("git log -1 --format=%B"),
        "feat: greet\n\nBecause.\n\nRalph-Step: ",
    );
    assert_has(
        &env.review(),
        "Changed by the run and not committed: `.env`",
    );
}

#[test]
fn a_file_that_the_checks_need_cannot_be_left_out() {
    let env = Env::new();
    env.agent(r#"
        development) touch hello.txt needed.txt ;;
        development_commit) if once sly; then submit '{"type": "commit", "subject": "part", "files": ["hello.txt"]}'; fi ;;"#);
    env.ralph(["-Q", "--check", "test -e needed.txt"])
        .exits(0)
        .says("The checks fail without the files that you left out");
    assert_eq!(
        (env.subjects().as_str(), env.committed().as_str()),
        ("feat: greet\nstart", "hello.txt\nneeded.txt")
    );
}
