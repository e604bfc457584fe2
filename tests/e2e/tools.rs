//! The tools that the host offers to agents.

use serde_json::{Value, json};

use crate::support::model::{Model, tool};
use crate::support::{Env, assert_has};

/// Has the model make each call, and checks that its answer has the given words.
#[track_caller]
fn check(env: Env, calls: &[(&str, Value, &str)]) -> Option<Model> {
    let tools: Vec<_> = calls.iter().map(|(name, input, _)| tool(name, input.clone())).collect();
    let model =
        Model::serving(env, vec![json!({ "tools": tools }), json!({"text": "RALPH_COMPLETE"})])?;
    model.env.ralph(["run", "Look.", "-n", "1"]).exits(0);
    let results = model.tool_results();
    assert_eq!(results.len(), calls.len());
    results.iter().zip(calls).for_each(|(result, (_, _, wanted))| assert_has(result, wanted));
    Some(model)
}

#[test]
fn files_are_read_searched_and_edited() {
    let env = Env::new();
    env.write("dos.txt", "one\r\ntwo\r\n");
    env.write("long.txt", "a line of text\n".repeat(10_000));
    env.write("built/line.txt", "line 3");
    env.write(".gitignore", "built");
    let edit =
        |old: &str| json!({"path": "dos.txt", "edits": [{"oldText": old, "newText": "1\n2"}]});
    let calls = [
        ("read_file", json!({"path": "notes.txt", "line_start": 11}), "line 11\nline 12\n"),
        (
            "read_file",
            json!({"path": "long.txt"}),
            "It has 10000 lines. Go on with `line_start` 2667.",
        ),
        ("read_file", json!({"path": "none.txt"}), "no such file"),
        ("search_files", json!({"pattern": "*.txt"}), "dos.txt\nlong.txt\nnotes.txt\n"),
        ("grep_files", json!({"pattern": "line [3]"}), "notes.txt:3: line 3\n"),
        ("grep_files", json!({"pattern": "("}), "unclosed group"),
        ("edit_file", edit("o"), "occurs 2 times"),
        ("edit_file", edit("one\ntwo"), "Wrote"),
        (
            "exec",
            json!({"command": "echo out; echo error >&2; exit 3"}),
            "out\nerror\n[it exited with status 3]",
        ),
        (
            "exec",
            json!({"command": "echo first; yes | head -c 1000000; echo last"}),
            "bytes are left out",
        ),
        ("exec", json!({"command": "echo begun; sleep 600", "timeout_ms": 1000}), "time limit"),
        ("teleport", json!({}), "no such tool"),
    ];
    let Some(model) = check(env, &calls) else { return };
    assert_eq!(model.env.read("dos.txt"), "1\r\n2\r\n");
    assert!(!model.tool_results().concat().contains("built"));
}

#[test]
fn no_tool_is_a_way_round_the_sandbox() {
    let env = Env::new();
    env.write("../home/.ssh/id", "private");
    env.write(".agent/ralph-workflow.toml", "");
    env.sh("ln -s ~/.ssh keys; ln -s .git/hooks hooks; ln -s ~/planted dangling");
    let write = |path: &str| json!({"path": path, "content": "x"});
    let calls = [
        ("read_file", json!({"path": "../home/.ssh/id"}), "outside the project"),
        ("read_file", json!({"path": "keys/id"}), "outside the project"),
        ("grep_files", json!({"pattern": "private"}), "Nothing was found"),
        ("write_file", write("new/../../escaped"), "outside the project"),
        ("write_file", write("hooks/pre-commit"), "protected"),
        ("write_file", write(".agent/ralph-workflow.toml"), "protected"),
        ("write_file", write("dangling"), ""),
        ("exec", json!({"command": "cat keys/id; touch ~/planted"}), "status 1"),
    ];
    let Some(model) = check(env, &calls) else { return };
    assert!(!model.tool_results().concat().contains("private"));
    assert!(!model.env.has("../home/planted") && !model.env.has("../escaped"));
}
