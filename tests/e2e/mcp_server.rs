//! `ralph-mcp` as a server: its transports, its guards and its limits.

use serde_json::json;

use crate::support::mcp::{Mcp, RALPH_MCP, ask, exchange, names};
use crate::support::{Env, Output, assert_has};

const TOKEN: &str = "a-long-enough-token";

const PING: &str = r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}"#;

fn with_token() -> Env {
    let mut env = Env::new();
    env.variables.push(("MCP_AUTH_TOKEN", TOKEN.to_owned()));
    env
}

#[test]
fn a_stranger_is_kept_out() {
    let mcp = Mcp::start(with_token());
    let bearer = format!("Authorization: Bearer {TOKEN}\r\n");
    for (headers, status) in [
        (String::new(), 401),
        (bearer.replace("token", "tokem"), 401),
        (format!("{bearer}Origin: https://example.org\r\n"), 403),
        (format!("{bearer}Origin: null\r\n"), 403),
        (format!("{bearer}Host: example.org\r\n"), 403),
        (format!("{bearer}Origin: http://localhost:6274\r\n"), 200),
        (bearer.clone(), 200),
    ] {
        assert_eq!(mcp.post(&headers, PING).0, status, "{headers}");
    }
    assert_has(
        &exchange(&mcp.address, "GET /health", "", "").1,
        r#""status":"healthy""#,
    );
    assert_eq!(exchange(&mcp.address, "GET /other", "", "").0, 404);
    let shown = ask(
        &mcp.address,
        &bearer,
        "tools/call",
        json!({"name": "exec", "arguments": {"command": "echo \"[$MCP_AUTH_TOKEN]\""}}),
    );
    assert_has(&shown.to_string(), "Stdout:\\n[]");

    let env = Env::new();
    Output::of(
        env.command(RALPH_MCP)
            .args(["--host", "0.0.0.0", "--port", "0"]),
    )
    .exits(2)
    .complains("MCP_AUTH_TOKEN");
    Output::of(
        env.command(RALPH_MCP)
            .args(["--workspace", "none", "--port", "0"]),
    )
    .exits(2)
    .complains("no folder `none`");
}

#[test]
fn bad_requests_many_clients_and_a_huge_file_are_answered_in_bounded_memory() {
    let mcp = Mcp::start(Env::new());
    for body in ["{", "[]", &"[".repeat(100_000)] {
        let (status, reply) = mcp.post("", body);
        assert_eq!((status, reply.contains("-32700")), (400, true));
    }
    assert_eq!(
        mcp.post("", &json!({"params": vec![0; 100_000]}).to_string())
            .0,
        413
    );
    assert_eq!(mcp.post("Content-Length: 5000000000\r\n", "").0, 413);
    assert_eq!(
        mcp.ask("tools/call", json!({"name": "teleport"}))["error"]["code"],
        -32602
    );

    std::thread::scope(|scope| {
        let address = &mcp.address;
        for client in 0..50 {
            let edits =
                json!([{"oldText": "line 12", "newText": format!("client {client}\nline 12")}]);
            scope.spawn(move || ask(address, "", "tools/call", json!({"name": "edit_file", "arguments": {"path": "notes.txt", "edits": edits}})));
        }
    });
    assert_eq!(mcp.env.read("notes.txt").matches("client").count(), 50);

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
fn a_session_can_be_held_to_some_tools_and_folders() {
    let mut env = Env::new();
    let session = json!({"run_id": "r", "capabilities": ["workspace.write_tracked"], "allowed_roots": ["docs"]});
    env.variables
        .push(("RALPH_MCP_SESSION_JSON", session.to_string()));
    let mcp = Mcp::start(env);
    assert_eq!(mcp.tools(), ["write_file"]);
    mcp.text(
        "mcp__ralph__write_file",
        json!({"path": "docs/a.md", "content": "a"}),
    );
    mcp.refuses(
        "write_file",
        json!({"path": "docs2/a.md", "content": "a"}),
        "outside the folders",
    );
    mcp.refuses("exec", json!({"command": "true"}), "cannot be used here");
}

#[test]
fn media_is_for_a_client_that_says_it_sees_it() {
    let env = Env::new();
    env.write("a.png", b"\x89PNG-1");
    env.write("large.png", b"\x89PNG and much more");
    env.write("false.png", "text");
    env.write("a.pdf", "%PDF");
    env.write(".agent/mcp.toml", "media.max_inline_bytes = 10");
    let mcp = Mcp::start(env);
    let begin = |capabilities| {
        let params = json!({"protocolVersion": "2024-11-05", "capabilities": capabilities, "clientInfo": {"name": "t", "version": "1"}});
        let reply = mcp
            .post(
                "",
                &json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})
                    .to_string(),
            )
            .1;
        format!(
            "{}\r\n",
            reply
                .lines()
                .find(|it| it.starts_with("mcp-session-id"))
                .unwrap()
        )
    };
    let sessions = [begin(json!({"image": {}})), begin(json!({}))];
    assert_eq!(
        sessions.map(|it| names(&ask(&mcp.address, &it, "tools/list", json!({}))).len()),
        [44, 42]
    );

    let image = mcp.ask(
        "tools/call",
        json!({"name": "read_image", "arguments": {"path": "a.png"}}),
    );
    assert_eq!(
        image["result"]["content"],
        json!([{"type": "image", "mimeType": "image/png", "data": "iVBORy0x"}])
    );
    assert_eq!(
        mcp.json("read_image", json!({"path": "large.png"}))["type"],
        "resource_reference"
    );
    mcp.refuses(
        "read_image",
        json!({"path": "false.png"}),
        "whatever its name",
    );
    let uri = mcp.json("read_media", json!({"path": "a.pdf"}))["uri"].clone();
    assert_eq!(
        mcp.ask("resources/read", json!({"uri": uri}))["result"]["contents"][0]["blob"],
        "JVBERg=="
    );
}

#[test]
fn a_line_that_is_no_message_is_answered_and_the_next_is_read() {
    let (env, client) = (Env::new(), json!({"name": "t", "version": "1"}));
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
