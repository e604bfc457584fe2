//! The bundled trackers: they read any PRD, and change only one story's bytes.

use jiff::Timestamp;
use ralph_model::Eligibility;
use ralph_model::RunResult::{self, Paused, Stopped, Success};
use serde_json::json;

use super::harness::{Project, assert_has, read_backlog};

/// Asserts that building one story of a PRD replaces `old` with `new`, and changes nothing else.
#[track_caller]
fn check_update(before: &str, old: &str, new: &str, result: RunResult) {
    let project = Project::build_from("prd.json", before).iterations(1);
    let after = project.run_to(result).file("prd.json");
    assert_eq!(after, before.replace(old, new));
}

#[test]
fn each_dialect_is_updated_in_its_own_words_and_no_other_byte_changes() {
    check_update(
        r#"{"userStories":[{"id":"A","passes":false,"priority":2},
            {"id":"B","passes":false,"priority":1,"x":"é\u00e9"}]}"#,
        r#""B","passes":false"#,
        r#""B","passes":true"#,
        Paused,
    );
    check_update(
        r#"[{"description": "a", "steps": ["b"], "passes": false}]"#,
        "false",
        "true",
        Success,
    );
    check_update(
        r#"{"tasks": [{"id": 1, "status": "Completed"},
            {"id": 2, "status": " TODO ", "depends_on": [1]}]}"#,
        " TODO ",
        "Completed",
        Success,
    );
    check_update(
        r#"{"user_stories": [{"id": "A", "status": "open", "passes": false}]}"#,
        r#""open", "passes": false"#,
        r#""done", "passes": true"#,
        Success,
    );
    check_update(
        "{ // mine\r\n\t\"userStories\": [{\r\n\t\t\"id\": \"A\",\r\n\t},],\r\n}",
        "\"A\"",
        "\"A\",\r\n\t\t\"passes\": true",
        Success,
    );
}

#[test]
fn the_next_story_has_the_lowest_priority_and_its_dependencies_done() {
    let prd = json!({"stories": [
        {"id": "none"},
        {"id": "low", "priority": "low"},
        {"id": "p1", "priority": "P1 - soon"},
        {"id": "waits", "priority": 0, "dependencies": ["low"]},
        {"id": "odd", "status": "parked", "priority": 0},
        {"id": "flag", "passes": true, "status": "needs review"},
    ]});
    let backlog = read_backlog("prd.json", &prd.to_string()).unwrap();
    let next = backlog.next(&Eligibility::default(), Timestamp::UNIX_EPOCH, |_| false);
    assert_eq!(next.unwrap().id, "p1");
    assert_eq!(
        Project::build(prd).prepare().buckets(),
        "none:ready low:ready p1:ready waits:blocked odd:attention flag:attention"
    );
}

#[test]
fn a_prd_that_cannot_be_used_says_why() {
    let too_deep = "[".repeat(100_000);
    let too_long = format!("[{}{{}}]", "{},".repeat(100_000));
    for (text, error) in [
        (
            "{\"stories\": [\n  {\"id\": \"A\" \"title\": 1}]}",
            "2:13: expected comma",
        ),
        ("", "it is empty"),
        (r#"{"stories": []}"#, "it has no stories"),
        (r#"{"name": "shop"}"#, "no story list"),
        (r#"[{"id": "A"}, {"id": "A"}]"#, "repeats the id `A`"),
        (&too_deep, "limit of 128 levels"),
        (&too_long, "limit of 100000 stories"),
    ] {
        assert_has(&read_backlog("prd.json", text).unwrap_err(), error);
    }
}

#[test]
fn cycles_and_unknown_dependencies_are_named_and_the_rest_is_built() {
    let prd = json!([
        {"id": "A", "dependsOn": ["B"]},
        {"id": "B", "dependsOn": ["A"]},
        {"id": "C", "dependsOn": ["Z"]},
        {"id": "D"},
    ]);
    let backlog = read_backlog("prd.json", &prd.to_string()).unwrap();
    let warnings = backlog.warnings().join("\n");
    assert_has(&warnings, "dependency cycle: `A`, `B`");
    assert_has(&warnings, "`C` depends on the unknown story `Z`");
    assert_eq!(Project::build(prd).run_to(Stopped).stories(), "D");
}

#[test]
fn a_storys_own_file_goes_into_its_prompt() {
    let prd = json!({"stories": [{
        "id": "US-015",
        "acceptance": [{"text": "It routes"}],
        "notes": "Mind {{STORY_ID}}",
    }]});
    let run = Project::build_from(".scratch/net/prd.json", &prd.to_string())
        .file(".scratch/net/issues/01-other.md", "Not this")
        .file(".scratch/net/issues/15-runner.md", "The long form")
        .run_to(Success);
    let prompt = run.prompt("story");
    assert_has(&prompt, "The long form");
    assert_has(&prompt, "- [ ] It routes");
    assert_has(&prompt, "notes: Mind {{STORY_ID}}");
}

#[test]
fn a_markdown_checklist_is_a_backlog_too() {
    let lines = [
        "# Plan",
        "",
        "- [x] Old",
        "* [ ] T2: Second (depends on: T1)",
        "- [ ] T1: First",
        "  - [ ] a detail",
        "",
        "```",
        "- [ ] an example",
        "```",
        "## Quality gates",
        "- `test -e T1.txt`",
        "",
    ];
    let checklist = lines.join("\r\n");
    let run = Project::build_from("TODO.md", &checklist).run_to(Success);
    assert!(run.receipt().verified);
    assert_eq!(run.stories(), "T1T2");
    let ticked = checklist.replace("[ ] T", "[x] T");
    assert_eq!(run.file("TODO.md"), ticked.replace("[ ] a d", "[x] a d"));
}
