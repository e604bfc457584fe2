//! The tools on files, git, commands, artifacts and the plan's draft.

use serde_json::json;

use crate::support::mcp::Mcp;
use crate::support::{Env, assert_has};

#[test]
fn files_are_read_in_parts() {
    let mcp = Mcp::start(Env::new());
    assert_eq!(
        mcp.text("read_file", json!({"path": "PROMPT.md"})),
        "Write hello.txt.\n"
    );
    assert_eq!(
        mcp.json(
            "read_file",
            json!({"path": "notes.txt", "line_start": "2", "line_end": 3})
        ),
        json!({"path": "notes.txt", "content": "line 2\nline 3\n", "total_lines": 12, "returned_lines": 2, "truncated": false})
    );
    assert_eq!(
        mcp.json("read_file", json!({"path": "notes.txt", "tail": 2}))["content"],
        "line 11\nline 12\n"
    );
    assert_eq!(
        mcp.json("read_file", json!({"path": "notes.txt", "max_bytes": 16}))["content"],
        "line 1\nline 2\n"
    );
    mcp.env.write("accents.txt", "ééé");
    mcp.env.write("wide.txt", b"\xff\xfea\0\n\0b\0");
    for (path, most, wanted) in [("accents.txt", 3, "é"), ("wide.txt", 9, "b")] {
        assert_eq!(
            mcp.json(
                "read_file",
                json!({"path": path, "tail": 1, "max_bytes": most})
            )["content"],
            wanted
        );
    }
    assert_eq!(
        mcp.json("read_file", json!({"path": "accents.txt", "max_bytes": 3}))["content"],
        "é"
    );
    mcp.refuses(
        "read_file",
        json!({"path": "notes.txt", "head": 1, "offset": 1}),
        "only one of",
    );
    mcp.refuses(
        "read_file",
        json!({"path": "notes.txt", "head": -1}),
        "`head` must be a whole number",
    );
    let files = mcp.json(
        "read_multiple_files",
        json!({"paths": ["PROMPT.md", "none"]}),
    )["files"]
        .clone();
    assert_eq!(
        (&files[0]["content"], &files[1]["error"]),
        (
            &json!("Write hello.txt.\n"),
            &json!("There is no such file or folder.")
        )
    );
    assert_eq!(
        mcp.json("stat_path", json!({"path": "PROMPT.md"}))["size_bytes"],
        17
    );
    assert_eq!(
        mcp.json("list_allowed_roots", json!({}))["allowed_roots"],
        json!([mcp.env.project])
    );
}

#[test]
fn searches_leave_out_what_git_ignores() {
    let mcp = Mcp::start(Env::new());
    for (path, text) in [
        (".gitignore", "built"),
        ("src/built/x.rs", "Line 3"),
        ("src/a.rs", "one\r\nLine 3\r\nline 3\r\n"),
        ("src/b/c.rs", ""),
    ] {
        mcp.env.write(path, text);
    }
    assert_eq!(
        mcp.text("list_directory", json!({"path": "src"})),
        "Directory: src\n[FILE] a.rs\n[DIR] b\n[DIR] built"
    );
    assert_eq!(
        mcp.text("list_directory_recursive", json!({"path": "src"})),
        "Directory: src\n[FILE] a.rs\n[DIR] b\n[FILE] b/c.rs"
    );
    assert_eq!(
        mcp.json(
            "directory_tree",
            json!({"path": "src", "exclude_patterns": ["a.rs"]})
        ),
        json!({"name": "src", "type": "dir", "children": [{"name": "b", "type": "dir", "children": [{"name": "c.rs", "type": "file"}]}]})
    );
    assert_eq!(
        mcp.json("search_files", json!({"pattern": "**/*.rs", "path": "."}))["matches"],
        json!(["src/a.rs", "src/b/c.rs"])
    );
    assert_eq!(
        mcp.json("search_files", json!({"pattern": "*.rs", "limit": 1}))["truncated"],
        true
    );
    let search = json!({"pattern": "line 3$", "case_sensitive": false, "include": "*.rs", "context_before": 1, "context_after": 1});
    assert_eq!(
        mcp.json("grep_files", search)["matches"],
        json!([
            {"path": "src/a.rs", "line": 2, "text": "Line 3", "context_before": ["one"], "context_after": ["line 3"]},
            {"path": "src/a.rs", "line": 3, "text": "line 3", "context_before": ["Line 3"], "context_after": []},
        ])
    );
    mcp.env
        .sh("mkfifo src/b/.gitignore; echo '!built' >src/.ignore");
    assert_eq!(
        mcp.json(
            "search_files",
            json!({"pattern": "src/*/*.rs", "path": "src", "limit": 0})
        )["matches"],
        json!(["src/b/c.rs", "src/built/x.rs"])
    );
    assert_eq!(
        mcp.json("search_files", json!({"pattern": "#*"}))["matches"],
        json!([])
    );
    mcp.refuses("grep_files", json!({"pattern": "("}), "unclosed group");
    assert_eq!(
        mcp.json("grep_files", json!({"pattern": "(", "regex": false}))["matches"],
        json!([])
    );
}

#[test]
fn files_are_edited_moved_and_deleted() {
    let mcp = Mcp::start(Env::new());
    let edit = |old: &str, dry_run: bool| json!({"path": "a/dos.txt", "edits": [{"oldText": old, "newText": "1\n2"}], "dry_run": dry_run});
    mcp.text(
        "write_file",
        json!({"path": "a/dos.txt", "content": "one\r\ntwo\r\n"}),
    );
    mcp.refuses("edit_file", edit("o", false), "occurs 2 times");
    mcp.refuses("edit_file", edit("three", false), "no_match");
    assert_has(
        mcp.json("edit_file", edit("one\ntwo", true))["diff"]
            .as_str()
            .unwrap(),
        "-one",
    );
    assert_eq!(
        mcp.json("edit_file", edit("one\ntwo", false))["status"],
        "applied"
    );
    mcp.text("append_file", json!({"path": "a/dos.txt", "content": "3"}));
    mcp.text(
        "copy_file",
        json!({"src": "a/dos.txt", "dest": "b/copy.txt"}),
    );
    mcp.refuses(
        "move_file",
        json!({"src": "b/copy.txt", "dest": "notes.txt"}),
        "`overwrite`",
    );
    mcp.text(
        "move_file",
        json!({"src": "b/copy.txt", "dest": "notes.txt", "overwrite": true}),
    );
    assert_eq!(
        mcp.json("create_directory", json!({"path": "c/d"}))["created"],
        true
    );
    mcp.refuses("delete_path", json!({"path": "a"}), "`recursive`");
    mcp.text("delete_path", json!({"path": "a", "recursive": true}));
    mcp.env.sh("ln -s c link");
    mcp.text("delete_path", json!({"path": "link/", "recursive": true}));
    mcp.refuses(
        "move_file",
        json!({"src": "notes.txt", "dest": "new/"}),
        "own name",
    );
    assert_eq!(mcp.env.read("notes.txt"), "1\r\n2\r\n3");
    assert_eq!(mcp.env.sh("echo */ c/*"), "b/ c/ c/d");
}

#[test]
fn git_and_commands_run_within_limits() {
    let mcp = Mcp::start(Env::new());
    mcp.env.write("notes.txt", "new\n");
    assert_has(&mcp.text("git_status", json!({})), "modified:   notes.txt");
    assert_has(&mcp.text("git_diff", json!({})), "+new");
    assert!(mcp.text("git_log", json!({"count": 1})).ends_with(" start"));
    assert_eq!(
        mcp.text("git_show", json!({"ref": "HEAD:PROMPT.md"})),
        "Write hello.txt."
    );
    assert_has(
        &mcp.text(
            "exec",
            json!({"argv": ["echo", "$HOME;"], "args": "'a  b'"}),
        ),
        "Stdout:\n$HOME; a  b",
    );
    mcp.refuses(
        "raw_exec",
        json!({"command": "echo out; echo error >&2; exit 3"}),
        "Exit code: 3\n\nStdout:\nout\n\nStderr:\nerror",
    );
    mcp.refuses(
        "exec",
        json!({"command": "sleep 600", "timeout_ms": 100}),
        "time limit",
    );
    let long = mcp.text(
        "unsafe_exec",
        json!({"command": "echo first; yes | head -c 2000000; echo last"}),
    );
    assert!(long.len() < 20_000 && long.contains("Stdout:\nfirst") && long.contains("y\nlast"));
    let saved = long
        .split("all of it in ")
        .nth(1)
        .unwrap()
        .split(']')
        .next()
        .unwrap();
    assert_has(
        &mcp.text("exec", json!({"command": "wc -c", "args": [saved]})),
        "2000011",
    );
}

#[test]
fn no_tool_is_a_way_round_the_sandbox() {
    let mut env = Env::new();
    env.variables.extend([
        ("SOME_API_KEY", "private-value".to_owned()),
        ("COLOUR", "blue".to_owned()),
    ]);
    env.write("../home/.ssh/id", "private");
    env.write("../home/.config/ralph-workflow-mcp.toml", "# private");
    env.write(".agent/ralph-workflow.toml", "");
    env.sh("ln -s ~/.ssh keys; ln -s .git/hooks hooks; ln -s ~/planted dangling; ln .agent/ralph-workflow.toml twin; mkfifo pipe");
    let mcp = Mcp::start(env);
    let write = |path: &str| json!({"path": path, "content": "x"});
    for (name, arguments, words) in [
        (
            "read_file",
            json!({"path": "../home/.ssh/id"}),
            "outside the project",
        ),
        (
            "read_file",
            json!({"path": "keys/id"}),
            "outside the project",
        ),
        ("read_file", json!({"path": "pipe"}), "not a plain file"),
        (
            "list_directory",
            json!({"path": "keys"}),
            "outside the project",
        ),
        (
            "copy_file",
            json!({"src": "keys/id", "dest": "id"}),
            "outside the project",
        ),
        (
            "write_file",
            write("new/../../escaped"),
            "outside the project",
        ),
        ("write_file", write("hooks/pre-commit"), "protected"),
        ("write_file", write(".agent/mcp.toml"), "protected"),
        ("append_file", write("twin"), "another name"),
        ("append_file", write("dangling"), "failed"),
        (
            "delete_path",
            json!({"path": ".agent", "recursive": true}),
            "protected",
        ),
        (
            "delete_path",
            json!({"path": ".", "recursive": true}),
            "protected",
        ),
        (
            "move_file",
            json!({"src": ".git", "dest": "git"}),
            "protected",
        ),
        ("git_diff", json!({"args": ["--outp=notes.txt"]}), "refused"),
        (
            "git_diff",
            json!({"args": ["notes.txt", "../home/.gitconfig"]}),
            "refused",
        ),
        (
            "exec",
            json!({"command": "cat keys/id || grep private ~/.config/*-mcp.toml || touch ../home/planted"}),
            "Exit code: 1",
        ),
    ] {
        mcp.refuses(name, arguments, words);
    }
    assert_eq!(
        mcp.json("grep_files", json!({"pattern": "private"}))["matches"],
        json!([])
    );
    assert_eq!(
        ["SOME_API_KEY", "COLOUR", "NONE"].map(|it| mcp.text("read_env", json!({"name": it}))),
        ["SOME_API_KEY=[withheld]", "COLOUR=blue", "NONE=[not found]"]
    );
    mcp.text("delete_path", json!({"path": "keys", "recursive": true}));
    assert!(
        mcp.env.has("../home/.ssh/id")
            && !mcp.env.has("../home/planted")
            && !mcp.env.has("../escaped")
    );
}

#[test]
fn an_artifact_is_validated_and_stored() {
    let mcp = Mcp::start(Env::new());
    let submit = |kind: &str, content: &str| json!({"artifact_type": kind, "content": content});
    mcp.refuses(
        "ralph_submit_artifact",
        submit("plan", r#"{"steps": [{"title": "t"}]}"#),
        "`steps.0`, \"content\" is a required",
    );
    mcp.refuses("ralph_submit_artifact", submit("poem", "{}"), "`plan`");
    mcp.refuses(
        "ralph_submit_artifact",
        submit(
            "review_analysis_decision",
            "{status: 'maybe', summary: 's'}",
        ),
        "`status`",
    );
    assert_eq!(
        mcp.text(
            "ralph_submit_artifact",
            submit("skip", "```json\n{type: 'skip', reason: 'r',}\n```")
        ),
        "Artifact submitted: commit_message"
    );
    mcp.text("ralph_submit_artifact", json!({"artifact_type": "plan", "content": {"steps": [{"title": "Greet", "content": "c"}]}}));
    assert_eq!(
        mcp.env.json(".agent/artifacts/plan.json")["content"]["steps"][0]["title"],
        "Greet"
    );
    assert_has(&mcp.env.read(".agent/PLAN.md"), "Greet");
    assert_eq!(
        mcp.text("declare_complete", json!({"summary": "s"})),
        "Task declared complete: s"
    );
}

#[test]
fn a_plan_is_drafted_and_references_follow_its_steps() {
    let mcp = Mcp::start(Env::new());
    let step = |title: &str, depends_on: &[u32]| json!({"title": title, "content": "c", "depends_on": depends_on});
    assert_eq!(
        mcp.json("ralph_get_plan_draft", json!({})),
        json!({"staged_sections": []})
    );
    let design = json!({"acceptance_criteria": {"criteria": [{"id": "AC-01", "satisfied_by_steps": [2]}, {"id": "AC-02", "satisfied_by_steps": [3]}]}});
    let staged = mcp.json(
        "ralph_submit_plan_section",
        json!({"section": "design", "content": design.to_string()}),
    );
    assert_has(&staged["validation_warnings"].to_string(), "steps");
    mcp.refuses("ralph_finalize_plan", json!({}), "steps");
    let entries = json!([
        {"section": "steps", "content": [step("a", &[]), step("b", &[1])]},
        {"section": "steps", "content": step("c", &[1, 2]), "mode": "append"},
    ]);
    mcp.text("ralph_submit_plan_sections", json!({"entries": entries}));
    mcp.refuses(
        "ralph_submit_plan_sections",
        json!({"entries": [{"section": "steps", "content": []}, {"section": "odd"}]}),
        "`section`",
    );
    mcp.text(
        "ralph_insert_plan_step",
        json!({"index": "1", "title": "first", "content": "c"}),
    );
    let removed = mcp.json("ralph_remove_plan_step", json!({"step_number": 3}));
    assert_eq!(
        (
            &removed["dropped_ac_satisfied_by_steps"],
            &removed["reindex_map"]
        ),
        (&json!(["AC-01"]), &json!({"1": 1, "2": 2, "4": 3}))
    );
    mcp.text(
        "ralph_move_plan_step",
        json!({"from_step_number": 1, "to_index": 3}),
    );
    mcp.text(
        "ralph_patch_step",
        json!({"step_number": 2, "step": {"title": "C", "depends_on": [1, 4]}}),
    );
    mcp.text(
        "ralph_replace_plan_step",
        json!({"step_number": 3, "step": step("last", &[2])}),
    );
    mcp.refuses(
        "ralph_remove_plan_step",
        json!({"step_number": 9}),
        "no step",
    );
    assert_eq!(mcp.json("ralph_validate_draft", json!({}))["valid"], true);
    mcp.text("ralph_finalize_plan", json!({}));

    let shown = mcp.json("ralph_get_plan_draft", json!({}));
    let steps = shown["draft"]["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["number"], it["title"], it["depends_on"]]));
    assert_eq!(
        json!(Vec::from_iter(steps)),
        json!([[1, "a", []], [2, "C", [1, 4]], [3, "last", [2]]])
    );
    assert_eq!(
        shown["draft"]["design"]["acceptance_criteria"]["criteria"][1]["satisfied_by_steps"],
        json!([2])
    );
    assert_eq!(shown["source"], "finalized_plan");
}
