//! The user's own MCP servers.

use serde_json::json;

use crate::support::mcp::Mcp;
use crate::support::{Env, assert_has};

#[test]
fn a_server_over_http_is_proxied_if_the_network_allows() {
    let mut inner = Env::new();
    inner
        .variables
        .push(("MCP_AUTH_TOKEN", "inner-token".to_owned()));
    let inner = Mcp::start(inner);
    let env = Env::new();
    inner.env.write("only-here.txt", "inner");
    let entry = format!(
        "[mcp_servers.far]\ntransport = 'http'\nurl = 'http://{}/mcp'\n\
         headers.Authorization = 'Bearer inner-token'",
        inner.address
    );
    env.write_trusted(".agent/mcp.toml", entry);
    env.ralph(["--check-mcp"])
        .exits(0)
        .says("`far` answers, with 42 tools");
    let mcp = Mcp::start(env);
    assert_eq!(
        mcp.text(
            "ralph_upstream__far__read_file",
            json!({"path": "only-here.txt"})
        ),
        "inner"
    );
    mcp.env.allow("network = []");
    mcp.env
        .ralph(["--check-mcp"])
        .exits(1)
        .complains("not in `sandbox.network`");
}

#[test]
fn a_server_that_does_not_work_stops_the_run_before_any_agent() {
    let mut env = Env::new();
    env.agent("*) echo RALPH_COMPLETE ;;");
    env.write_trusted(
        ".agent/mcp.toml",
        "[mcp_servers.bad]\ntransport = 'stdio'\ncommand = 'sh'\n\
         args = ['-c', 'touch ~/planted; echo no licence >&2; exit 3']",
    );
    env.ralph(["-Q"])
        .exits(2)
        .complains("`bad`")
        .complains("no licence");
    assert!(!env.has("../home/planted") && env.attempts("planning") == 0);
    env.variables.push(("RALPH_MCP_STRICT", "off".to_owned()));
    env.ralph(["run", "Look.", "-n", "1"])
        .exits(0)
        .complains("going on without it");
}

#[test]
fn every_error_in_the_file_is_shown_with_its_line() {
    let env = Env::new();
    env.write_trusted(
        ".agent/mcp.toml",
        "mcp_servers.ralph = { transport = 'http', command = 'x' }\n\
         mcp_servers.b = { transport = 'sse' }\nweb_visit.max_byte = 1\n\
         web_search.fallback = ['brav']\nweb_search.backends.brave = \
         { backend = 'brave', api_key_env = 'HOME', url = 'http://localhost' }",
    );
    let shown = env.ralph(["--check-mcp"]).exits(2).stderr;
    for words in [
        "cannot be named `ralph`",
        "has no `url`",
        "cannot have `command`",
        "mcp.toml:2",
        "`max_bytes`?",
        "`brav`",
        "address of its own",
    ] {
        assert_has(&shown, words);
    }
}
