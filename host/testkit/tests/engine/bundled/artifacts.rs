//! What agents hand in, and what cleanups and commits make of it.

use ralph_model::RunResult::Success;
use ralph_model::Step;
use serde_json::{Value, json};

use super::harness::{Project, assert_has};

#[test]
fn an_accepted_artifact_is_stored_with_its_handoff() {
    let plan = json!({
        "summary": {"scope_items": [{"text": "a flag"}]},
        "novel": 1,
        "steps": [{
            "number": 7,
            "title": "Add it",
            "content": "Parse it.",
            "targets": [{"path": "a.rs", "action": "modify"}],
        }],
    });
    let run = Project::pipeline()
        .on("planning", move |agent| agent.submit(plan.clone()))
        .run_to(Success);
    assert_eq!(
        run.file(".agent/PLAN.md"),
        "# Plan\n\n- a flag\n\n## Step 7: Add it\n\nParse it.\n\n- modify `a.rs`\n"
    );
    assert_eq!(
        run.file(".agent/DEVELOPMENT_RESULT.md"),
        "# Development result: completed\n\nGreeted.\n"
    );
    assert_eq!(
        run.file(".agent/DEVELOPMENT_ANALYSIS_DECISION.md"),
        "# Decision: completed\n\nSound.\n"
    );
    let stored: Value = serde_json::from_str(&run.file(".agent/artifacts/plan.json")).unwrap();
    assert_eq!(stored["type"], "plan");
    assert_eq!(stored["content"]["novel"], 1);
    assert_eq!(run.committed(), ["hello.txt"]);
}

#[test]
fn a_stale_artifact_is_gone_before_its_phase() {
    let run = Project::pipeline()
        .flags(|flags| flags.cycles = Some(2))
        .file(".agent/artifacts/plan.json", r#"{"noop": true}"#)
        .file(".agent/PLAN.md", "old")
        .on("planning", |agent| {
            for name in [
                "PLAN",
                "DEVELOPMENT_RESULT",
                "DEVELOPMENT_ANALYSIS_DECISION",
            ] {
                assert_eq!(agent.read(&format!(".agent/{name}.md")), None, "{name}");
            }
        })
        .run_to(Success);
    assert_eq!(run.attempts("planning"), 2);
    assert_eq!(run.attempts_that_found_an_artifact(), 0);
}

#[test]
fn a_missing_artifact_is_asked_for_again() {
    let run = Project::pipeline()
        .on("planning", |agent| {
            if agent.once("forget") {
                agent.remove(agent.artifact_path());
            }
        })
        .run_to(Success);
    assert_has(&run.prompt("planning"), "The `plan` artifact is missing");
    assert_eq!(run.attempts("planning"), 2);
}

#[test]
fn an_invalid_artifact_goes_back_with_the_fields_that_are_wrong() {
    for (artifact, feedback) in [
        (
            r#"{"steps": [}"#,
            "it is not JSON (expected value at line 1 column 12)",
        ),
        (
            r#"{"steps": [{"title": 4}]}"#,
            r#"in `steps.0`, "content" is a required property"#,
        ),
        (
            r#"{"steps": [{"title": 4}]}"#,
            r#"`steps.0.title` is not of type "string""#,
        ),
        ("[]", r#"the artifact is not of type "object""#),
    ] {
        let run = Project::pipeline()
            .on("planning", move |agent| {
                if agent.once("invalid") {
                    agent.write(agent.artifact_path(), artifact);
                }
            })
            .run_to(Success);
        assert_has(&run.prompt("planning"), feedback);
        assert_eq!(run.attempts("planning"), 2);
    }
}

#[test]
fn an_unknown_decision_goes_back_with_the_known_ones() {
    let run = Project::pipeline()
        .on("planning_analysis", |agent| {
            if agent.once("unknown") {
                agent.submit(json!({"status": "lgtm", "summary": "s"}));
            }
        })
        .run_to(Success);
    assert_has(
        &run.prompt("planning_analysis"),
        r#"`status` is not one of "completed", "failed" or "request_changes""#,
    );
}

#[test]
fn cleanup_shelves_scratch_files_and_spares_work() {
    let run = Project::pipeline()
        .on("development", |agent| {
            for path in ["src/a.rs", "run.log", "debug.py", "tests/t.py"] {
                agent.write(path, "x");
            }
        })
        .on("development_commit_cleanup", |agent| {
            let paths = ["run.log", "./debug.py", "tests/t.py", "notes.txt", "../x"];
            let actions = paths.map(|path| json!({"action": "delete_file", "path": path}));
            agent.submit(json!({"analysis_complete": true, "actions": actions}));
        })
        .run_to(Success);
    assert_has(&run.summaries(), "carried out 2 of 5 actions");
    assert_eq!(run.committed(), ["src/a.rs", "tests/t.py"]);
    assert!(run.has_file("notes.txt") && !run.has_file("run.log"));
    assert_has(&run.remarks(), "Removed as scratch files");
    let shelved = run.steps().into_iter().find_map(|step| match step {
        Step::Shelved { shelf, .. } => Some(shelf.paths),
        _ => None,
    });
    assert_eq!(shelved.unwrap(), ["debug.py", "run.log"]);
}

#[test]
fn a_file_that_is_left_out_of_a_commit_stays_in_the_checkout() {
    let run = Project::pipeline()
        .check("test -e hello.txt")
        .on("development", |agent| {
            agent.write("hello.txt", "hello");
            agent.write(".env", "key");
        })
        .on("development_commit", |agent| {
            agent.submit(json!({
                "type": "commit",
                "subject": "feat: greet",
                "body": "Because.",
                "excluded_files": [{"path": ".env"}],
            }));
        })
        .on("development_final_commit", |agent| {
            agent.submit(json!({"type": "skip", "reason": "only a secret"}));
        })
        .run_to(Success);
    assert_eq!(run.subjects(), ["feat: greet"]);
    assert_eq!(run.commits()[0].body, "Because.");
    assert_eq!(run.committed(), ["hello.txt"]);
    assert_eq!(run.file(".env"), "key");
    assert_has(
        &run.remarks(),
        "Changed by the run and not committed: `.env`",
    );
}

#[test]
fn a_file_that_the_checks_need_cannot_be_left_out() {
    let run = Project::pipeline()
        .check("test -e needed.txt")
        .on("development", |agent| {
            agent.write("hello.txt", "");
            agent.write("needed.txt", "");
        })
        .on("development_commit", |agent| {
            if agent.once("leave out") {
                agent.submit(json!({"type": "commit", "subject": "part", "files": ["hello.txt"]}));
            }
        })
        .run_to(Success);
    assert_has(
        &run.prompt("development_commit"),
        "The checks fail without the files that you left out",
    );
    assert_eq!(run.subjects(), ["feat: greet"]);
    assert_eq!(run.committed(), ["hello.txt", "needed.txt"]);
}
