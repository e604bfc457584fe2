//! `ralph-mcp` as a command: its flags, its variables and its memory. The server's guards and
//! sessions are tested in `ralph-tools`.

use serde_json::json;

use crate::support::mcp::{Mcp, RALPH_MCP, ask, names};
use crate::support::{Env, Output, assert_has};

const TOKEN: &str = "a-long-enough-token";

#[test]
fn its_variables_set_a_token_and_restrictions_and_its_flags_are_checked() {
    let mut env = Env::new();
    let mcp_with = |args: &[&str]| Output::of(env.command(RALPH_MCP).args(args)).exits(2);
    mcp_with(&["--host", "0.0.0.0", "--port", "0"]).complains("MCP_AUTH_TOKEN");
    mcp_with(&["--workspace", "none", "--port", "0"]).complains("no folder `none`");

    let session = json!({
        "run_id": "r",
        "capabilities": ["workspace.write_tracked", "process.exec_bounded"],
        "allowed_roots": ["docs"],
    });
    env.variables.extend([
        ("MCP_AUTH_TOKEN", TOKEN.to_owned()),
        ("RALPH_MCP_SESSION_JSON", session.to_string()),
    ]);
    let mcp = Mcp::start(env);
    assert_eq!(mcp.ask("tools/list", json!({}))["error"]["code"], -32001);
    let bearer = format!("Authorization: Bearer {TOKEN}\r\n");
    let listed = ask(&mcp.address, &bearer, "tools/list", json!({}));
    assert_eq!(names(&listed), ["write_file", "exec"]);
    let call = |name: &str, arguments| {
        let params = json!({"name": name, "arguments": arguments});
        ask(&mcp.address, &bearer, "tools/call", params).to_string()
    };
    let write = |path: &str| call("write_file", json!({"path": path, "content": "a"}));
    assert_has(&write("docs/a.md"), "Wrote 1 bytes");
    assert_has(&write("docs2/a.md"), "outside the folders");
    let echo = json!({"command": "echo \"[$MCP_AUTH_TOKEN]\""});
    assert_has(&call("exec", echo), "Stdout:\\n[]");
}

#[test]
fn a_huge_request_file_and_output_are_handled_in_bounded_memory() {
    let mcp = Mcp::start(Env::new());
    let many_values = json!({"params": vec![0; 100_000]}).to_string();
    assert_eq!(mcp.post("", &many_values).0, 413);

    mcp.env
        .write("huge.log", "a line of the log\n".repeat(400_000));
    let mut file = std::fs::File::options()
        .append(true)
        .open(mcp.env.project.join("huge.log"))
        .unwrap();
    file.set_len(5_000_000_000).unwrap();
    std::io::Write::write_all(&mut file, b"\nthe end\n").unwrap();
    let read = |mut arguments: serde_json::Value| {
        arguments["path"] = "huge.log".into();
        mcp.json("read_file", arguments)
    };
    assert_eq!(read(json!({}))["reason"], "oversize");
    assert_eq!(read(json!({"head": 1}))["content"], "a line of the log\n");
    assert_eq!(read(json!({"tail": 1}))["content"], "the end\n");
    assert_eq!(
        read(json!({"offset": 5_000_000_001u64, "limit": 3}))["content"],
        "the"
    );
    assert_eq!(
        mcp.json("grep_files", json!({"pattern": "the end", "path": "."}))["skipped_files"],
        1
    );
    mcp.refuses(
        "read_file",
        json!({"path": "huge.log", "line_start": 400_002}),
        "`offset`",
    );
    mcp.refuses(
        "edit_file",
        json!({"path": "huge.log", "edits": []}),
        "over the limit",
    );
    assert_has(
        &mcp.text("exec", json!({"command": "head -c 200000000 huge.log"})),
        "the first 64 MiB",
    );

    if let Ok(status) = std::fs::read_to_string(format!("/proc/{}/status", mcp.child.id())) {
        let peak_kb: u64 = status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap();
        assert!(peak_kb < 150_000, "{peak_kb} KB");
    }
}

#[test]
fn a_line_that_is_no_message_is_answered_and_the_next_is_read() {
    let env = Env::new();
    let client = json!({"name": "t", "version": "1"});
    let params = json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": client});
    env.write(
        "../input",
        format!(
            "{{\r\n\n{}",
            json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})
        ),
    );
    let input = std::fs::File::open(env.root.join("input")).unwrap();
    Output::of(env.command(RALPH_MCP).arg("--stdio").stdin(input))
        .exits(0)
        .says("-32700")
        .says("ralph-mcp");
}
