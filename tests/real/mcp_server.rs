//! `ralph-mcp` as a server: its transports, its guards and its limits.

use serde_json::json;

use crate::support::mcp::{Mcp, RALPH_MCP, peers};
use crate::support::{Env, Output, assert_has, tests_dir};

const TOKEN: &str = "a-long-enough-token";

fn with_token() -> Env {
    let mut env = Env::new();
    env.variables.push(("MCP_AUTH_TOKEN", TOKEN.to_owned()));
    env
}

#[test]
fn the_official_client_lists_and_calls_over_both_transports_in_old_and_new_protocols() {
    let env = with_token();
    let peers = peers(&env);
    let mcp = Mcp::start(env);
    for target in [&format!("http://{}/mcp", mcp.address), RALPH_MCP] {
        for version in ["2024-11-05", "2025-11-25", "2026-07-28"] {
            let mut node = mcp.env.command("node");
            node.env("NODE_PATH", peers.join("node_modules"))
                .arg(tests_dir().join("support/mcp_client.cjs"));
            let seen = Output::of(node.args([version, target])).exits(0).json();
            assert_eq!(
                (&seen["agreed"], &seen["tools"]),
                (&json!(version), &json!(42)),
                "{target}"
            );
            assert_has(
                seen["ran"]["content"][0]["text"].as_str().unwrap(),
                "Stdout:\nline 1",
            );
            assert_eq!(seen["refused"]["isError"], true);
        }
    }
}
