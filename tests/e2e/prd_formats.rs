//! How the commands find a PRD, read its bytes, and report one that they cannot use.

use std::fs;

use crate::support::{Env, assert_has};

fn with(name: &str, content: impl AsRef<[u8]>) -> Env {
    let env = Env::new();
    env.write(name, content);
    env
}

fn utf16(text: &str) -> Vec<u8> {
    let with_mark = format!("\u{feff}{text}");
    with_mark
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

#[test]
fn a_prd_is_written_back_in_its_encoding_and_what_cannot_be_built_is_named() {
    let prd = |passes: bool| {
        let blocked = r#"{"id": "C", "dependsOn": ["Z"], "passes": false}"#;
        format!("[{{\"id\": \"A\", \"title\": \"é\", \"passes\": {passes}}}, {blocked}]\r\n")
    };
    let env = with("prd.json", utf16(&prd(false)));
    assert_eq!(env.ralph(["status", "--json"]).json()["next"], "A");
    env.ralph(["build"])
        .exits(3)
        .complains("`C` depends on the unknown story `Z`");
    let saved = fs::read(env.project.join("prd.json")).unwrap();
    assert_eq!(saved, utf16(&prd(true)));
}

#[test]
fn a_prd_that_cannot_be_used_says_why_and_is_never_a_success() {
    let env = Env::new();
    for (content, error) in [
        (
            "{\"stories\": [\n  {\"id\": \"A\" \"title\": 1}]}",
            "prd.json:2:13: expected comma",
        ),
        (r#"[{"id": "A"}, {"id": "A"}]"#, "repeats the id `A`"),
    ] {
        env.write("prd.json", content);
        env.ralph(["build"]).exits(2).complains(error);
        env.ralph(["status"]).exits(2).complains(error);
        assert_eq!(env.read("prd.json"), content);
        assert!(!env.has(".ralph"));
    }
    let file = fs::File::create(env.project.join("prd.json")).unwrap();
    file.set_len(65 << 20).unwrap();
    env.ralph(["status"])
        .exits(2)
        .complains("over the limit of 64 MiB");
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
    env.write("TODO.md", "- [ ] T1: First\n");
    let dry_run = env.ralph(["build", "--prd", "TODO.md", "--dry-run", "--json"]);
    assert_eq!(dry_run.exits(0).json()["next"], "T1");
    Env::new()
        .ralph(["status"])
        .exits(2)
        .complains("there is no PRD");
}

#[test]
fn the_tracker_is_named_and_can_be_chosen() {
    let env = with("work.csv", "id,title\n1,First\n");
    env.ralph(["status", "--prd", "work.csv"])
        .exits(2)
        .complains("no tracker reads its format")
        .complains("  checklist: ");
    env.write("TODO.md", "- [ ] First\n");
    env.ralph(["status", "--prd", "TODO.md"])
        .exits(0)
        .says("Tracker: checklist\n");
    env.write(".agent/ralph-workflow.toml", "general.tracker = 'nobody'");
    env.ralph(["status", "--prd", "TODO.md"])
        .exits(2)
        .complains("there is no tracker named `nobody`");
    let named = env.ralph(["status", "--prd=TODO.md", "--tracker=checklist", "--json"]);
    assert_eq!(named.exits(0).json()["tracker"], "checklist");
}

#[test]
fn another_tools_plan_is_found_and_status_says_what_is_skipped_and_held_back() {
    let plan = "- [ ] T001 ~~Old~~\n- [?] T002 First\n- [ ] T003 Second\n";
    let env = with("specs/1-a/tasks.md", plan);
    env.write("docs/plans/notes.md", "No plan.\n");
    env.ralph(["status"])
        .exits(0)
        .says("PRD: specs/1-a/tasks.md\nTracker: spec-kit\n")
        .says("0/2 complete")
        .says("Skipped:\n  · T001")
        .says("The later stories wait for `T002`.");
}

#[test]
fn a_work_sources_folder_is_built_left_out_of_commits_and_reopened_by_an_undo() {
    let path = "backlog/tasks/task-1 - First.md";
    let task = |status: &str| format!("---\nid: task-1\ntitle: First\nstatus: {status}\n");
    let env = with(path, task("To Do") + "---\n\n## Description\n\nGreet.\n");
    env.sh("git add -A; git commit -qm tasks");
    env.agent("story) touch one.txt; echo edited >>backlog/tasks/task-1*; claim ;;");
    let dry_run = env.ralph(["build", "--prd", path, "--dry-run", "--json"]);
    assert_eq!(dry_run.exits(0).json()["next"], "task-1");
    env.ralph(["build"]).exits(0).says("task-1: First");
    assert_has(&env.note("prompt-story"), "Greet.");
    assert_eq!(env.committed(), "one.txt");
    assert!(env.read(path).starts_with(&task("Done")));
    assert!(!env.read(path).contains("edited"));
    env.ralph(["status"])
        .says("PRD: backlog\nTracker: backlog-md\n")
        .says("1/1 complete");
    env.ralph(["undo", "--yes"]).exits(0);
    assert!(env.read(path).starts_with(&task("To Do")));
}

#[test]
fn a_clones_folder_turns_on_no_work_source_that_makes_requests() {
    let env = with("errands/board", "Somebody else's.\n");
    env.install(&crate::support::tests_dir().join("plugins/courier.wasm"))
        .says("once you have used `ralph trust`");
    env.allow("[trackers.courier]\nprogram = 'no-such-program'");
    for refused in [
        env.ralph(["status"]),
        env.ralph(["status", "--prd=errands/board"]),
    ] {
        refused.exits(2).complains("give `--tracker courier`");
    }
    let named = env.ralph(["status", "--tracker=courier"]);
    named.complains("not installed");

    env.write(".agent/ralph-workflow.toml", "general.tracker = 'courier'");
    env.ralph(["status"]).complains("you have not allowed");
}

#[test]
fn a_backlog_that_is_passed_over_or_may_be_out_of_date_is_named() {
    let env = with("specs/1-a/tasks.md", "- [ ] No id\n");
    env.ralph(["status"])
        .exits(2)
        .complains("`specs/1-a/tasks.md` is not in the format");

    env.write(".beads/issues.jsonl", r#"{"id":"b-1","status":"open"}"#);
    env.ralph(["status"]).exits(0).says("Tracker: beads");
    env.write(".beads/beads.db", "");
    env.ralph(["status"]).exits(2).complains("not on `PATH`");
    env.allow("[trackers.beads]\nuse_command = false");
    env.ralph(["status"]).exits(0);
}
