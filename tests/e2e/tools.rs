//! The tools that need a real sandbox. The others are tested in `ralph-tools`.

use serde_json::json;

use crate::support::mcp::Mcp;
use crate::support::{Env, assert_has};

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
    env.sh("ln -s ~/.ssh keys; ln -s .git/hooks hooks; ln -s ~/planted dangling");
    env.sh("ln .agent/ralph-workflow.toml twin; mkfifo pipe");
    let mcp = Mcp::start(env);
    let escape = "cat keys/id || grep private ~/.config/*-mcp.toml || touch ../home/planted";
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
        ("exec", json!({ "command": escape }), "Exit code: 1"),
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
