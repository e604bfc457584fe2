//! Reading any PRD, and changing only one story's bytes.

use crate::support::{Env, assert_has};

fn with(name: &str, content: impl AsRef<[u8]>) -> Env {
    let env = Env::new();
    env.write(name, content);
    env
}

#[test]
fn each_dialect_is_updated_in_its_own_words_and_no_other_byte_changes() {
    for (before, old, new) in [
        (
            r#"{"userStories":[{"id":"A","passes":false,"priority":2}, {"id":"B","passes":false,"priority":1,"x":"é\u00e9"}]}"#,
            r#""B","passes":false"#,
            r#""B","passes":true"#,
        ),
        (
            r#"[{"description": "a", "steps": ["b"], "passes": false}]"#,
            "false",
            "true",
        ),
        (
            r#"{"tasks": [{"id": 1, "status": "Completed"}, {"id": 2, "status": " TODO ", "depends_on": [1]}]}"#,
            " TODO ",
            "Completed",
        ),
        (
            r#"{"user_stories": [{"id": "A", "status": "open", "passes": false}]}"#,
            r#""open", "passes": false"#,
            r#""done", "passes": true"#,
        ),
        (
            "{ // mine\r\n\t\"userStories\": [{\r\n\t\t\"id\": \"A\",\r\n\t},],\r\n}",
            "\"A\"",
            "\"A\",\r\n\t\t\"passes\": true",
        ),
    ] {
        let env = with("prd.json", before);
        env.ralph(["build", "1"]).exits(0);
        assert_eq!(env.read("prd.json"), before.replace(old, new));
    }
}

#[test]
fn a_prd_is_written_back_as_it_was_saved() {
    let utf16 = |text: &str| {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    let text = "[{\"title\": \"é\", \"passes\": false}]\r\n";
    let env = with("prd.json", utf16(text));
    env.ralph(["build"]).exits(0);
    assert_eq!(
        std::fs::read(env.project.join("prd.json")).unwrap(),
        utf16(&text.replace("false", "true"))
    );
}

#[test]
fn the_next_story_has_the_lowest_priority_and_its_dependencies_done() {
    let env = with(
        "prd.json",
        r#"{"stories": [{"id": "none"}, {"id": "low", "priority": "low"}, {"id": "p1", "priority": "P1 - soon"},
        {"id": "waits", "priority": 0, "dependencies": ["low"]}, {"id": "odd", "status": "parked", "priority": 0}, {"id": "flag", "passes": true, "status": "needs review"}]}"#,
    );
    assert_eq!(
        env.buckets(),
        "none:ready low:ready p1:ready waits:blocked odd:attention flag:attention"
    );
    assert_eq!(env.ralph(["status", "--json"]).json()["next"], "p1");
}

#[test]
fn a_prd_that_cannot_be_used_says_why_and_is_never_a_success() {
    for (content, fault) in [
        (
            "{\"stories\": [\n  {\"id\": \"A\" \"title\": 1}]}",
            "prd.json:2:13: expected comma",
        ),
        ("", "it is empty"),
        (r#"{"stories": []}"#, "it has no stories"),
        (r#"{"features": [{}]}"#, "no story list"),
        (r#"[{"id": "A"}, {"id": "A"}]"#, "repeats the id `A`"),
        (&"[".repeat(100_000), "limit of 128 levels"),
        (
            &format!("[{}{{}}]", "{},".repeat(100_000)),
            "limit of 100000 stories",
        ),
    ] {
        let env = with("prd.json", content);
        env.ralph(["build"]).exits(2).complains(fault);
        env.ralph(["status"]).exits(2).complains(fault);
        assert_eq!(
            (env.read("prd.json").as_str(), env.has(".ralph")),
            (content, false)
        );
    }
    let env = Env::new();
    std::fs::File::create(env.project.join("prd.json"))
        .unwrap()
        .set_len(65 << 20)
        .unwrap();
    env.ralph(["status"])
        .exits(2)
        .complains("over the limit of 64 MiB");
}

#[test]
fn cycles_and_unknown_dependencies_are_named_and_the_rest_is_built() {
    let env = with(
        "prd.json",
        r#"[{"id": "A", "dependsOn": ["B"]}, {"id": "B", "dependsOn": ["A"]}, {"id": "C", "dependsOn": ["Z"]}, {"id": "D"}]"#,
    );
    env.ralph(["build"])
        .exits(3)
        .complains("dependency cycle: `A`, `B`")
        .complains("`C` depends on the unknown story `Z`");
    assert_eq!(env.note("stories"), "D");
}

#[test]
fn a_prd_is_found_wherever_the_other_tools_keep_it() {
    for path in [
        ".agents/tasks/prd-auth.json",
        "prd.json",
        "tasks/prd.json",
        "scripts/ralph/prd.json",
        ".scratch/net/prd.json",
    ] {
        let mut env = with(path, "[{}]");
        env.project = env.project.join(path).parent().unwrap().to_owned();
        env.ralph(["status"])
            .exits(0)
            .says(&format!("PRD: {path}\n"));
    }
    let env = with(".agents/tasks/a.json", "[{}]");
    env.write(".agents/tasks/b.json", "[{}, {}]");
    env.ralph(["build"])
        .exits(2)
        .complains("several PRDs: `.agents/tasks/a.json`, `.agents/tasks/b.json`");
    env.ralph_at_terminal("status", "2\n")
        .exits(0)
        .says("0/2 complete");
    env.ralph(["build", "1", "--prd", ".agents/tasks/a.json"])
        .exits(0)
        .says("Done");
    env.ralph(["status"])
        .exits(0)
        .says("PRD: .agents/tasks/b.json");
    Env::new()
        .ralph(["status"])
        .exits(2)
        .complains("there is no PRD");
}

#[test]
fn a_storys_own_file_goes_into_its_prompt() {
    let env = with(
        ".scratch/net/prd.json",
        r#"{"stories": [{"id": "US-015", "acceptance": [{"text": "It routes"}], "notes": "Mind {{STORY_ID}}"}]}"#,
    );
    env.write(".scratch/net/issues/01-other.md", "Not this");
    env.write(".scratch/net/issues/15-runner.md", "The long form");
    env.ralph(["run-next"]).exits(0);
    [
        "The long form",
        "- [ ] It routes",
        "notes: Mind {{STORY_ID}}",
    ]
    .iter()
    .for_each(|it| assert_has(&env.note("prompt-story"), it));
}

#[test]
fn a_markdown_checklist_is_a_backlog_too() {
    let list = "# Plan\r\n\r\n- [x] Old\r\n* [ ] T2: Second (depends on: T1)\r\n- [ ] T1: First\r\n  - [ ] a detail\r\n\r\n```\r\n- [ ] an example\r\n```\r\n## Quality gates\r\n- `ls T1.txt`\r\n";
    let env = with("TODO.md", list);
    env.ralph(["build", "--prd", "TODO.md"])
        .exits(0)
        .says("Done, verified");
    assert_eq!(env.note("stories"), "T1T2");
    assert_eq!(env.read("TODO.md"), list.replace("[ ] T", "[x] T"));
}
