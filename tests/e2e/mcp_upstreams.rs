//! The user's own MCP servers.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::mcp_in_runs::Attempt;
use crate::support::mcp::{Mcp, peers};
use crate::support::{Env, PYTHON, assert_has, skipped_without_python, tests_dir};

/// The Node processes that have this argument, by their numbers outside the sandbox.
fn servers(mark: &str) -> Vec<Pid> {
    let is_it = |entry: &std::fs::DirEntry| {
        std::fs::read_to_string(entry.path().join("cmdline"))
            .is_ok_and(|it| it.starts_with("node\0") && it.contains(mark))
    };
    let entries = std::fs::read_dir("/proc").unwrap().flatten().filter(is_it);
    entries
        .filter_map(|it| Pid::from_raw(it.file_name().to_str()?.parse().ok()?))
        .collect()
}

fn paged(more: &str) -> String {
    format!(
        "[mcp_servers.paged]\ntransport = 'stdio'\ncommand = '{PYTHON}'\nargs = [{:?}]\n{more}\n",
        tests_dir().join("e2e/support/paged_server.py")
    )
}

#[test]
fn the_reference_server_is_back_after_being_killed_and_after_being_frozen() {
    let env = Env::new();
    let (Some(peers), mark) = (peers(&env), env.root.display().to_string()) else {
        return;
    };
    let entry = format!(
        "[mcp_servers.all]\ntransport = 'stdio'\ncommand = 'node'\nargs = [{:?}, 'stdio', '{mark}']",
        peers.join("bin/mcp")
    );
    env.write_trusted(".agent/mcp.toml", entry);
    let attempt = Attempt::in_loop(&env);
    for signal in [None, Some(Signal::KILL), Some(Signal::STOP)] {
        assert_eq!(servers(&mark).len(), 1);
        signal
            .into_iter()
            .for_each(|it| kill_process(servers(&mark)[0], it).unwrap());
        assert_has(
            &attempt.call("ralph_upstream__all__echo", json!({"message": "hello"})),
            "Echo: hello",
        );
    }
    assert_has(
        &attempt.call("ralph_upstream__all__get-tiny-image", json!({})),
        "ralph://media/",
    );
    attempt.finish().exits(0);
    assert_has(
        &env.review(),
        "`all` had gone, and restart 1 brought it back",
    );
    assert_has(
        &env.review(),
        "`all` had stopped answering, and restart 2 brought it back",
    );
    assert_eq!(servers(&mark), []);
}

#[test]
fn every_page_of_tools_is_offered_and_restarts_have_a_budget() {
    if skipped_without_python() {
        return;
    }
    let env = Env::new();
    env.write_trusted(".agent/mcp.toml", paged("max_restarts = 1"));
    let mcp = Mcp::start(env);
    let [crashes, dotted] = &mcp.tools()[42..] else {
        panic!("{:?}", mcp.tools())
    };
    assert!(dotted.starts_with("ralph_upstream__paged__files_read"));
    mcp.refuses(crashes, json!({}), "call again");
    assert_eq!(mcp.text(dotted, json!({})), "files.read");
    mcp.refuses(crashes, json!({}), "call again");
    mcp.refuses(dotted, json!({}), "left stopped after 1 restart");
}

#[test]
fn what_the_user_changes_beside_an_idle_server_stays() {
    if skipped_without_python() {
        return;
    }
    let env = Env::new();
    env.write_trusted(".agent/mcp.toml", paged(""));
    let mut mcp = Mcp::start(env);
    mcp.env.sh("git config user.name Grace");
    kill_process(Pid::from_child(&mcp.child), Signal::TERM).unwrap();
    assert!(mcp.child.wait().unwrap().success());
    assert_eq!(mcp.env.sh("git config user.name"), "Grace");
}

#[test]
fn a_server_over_http_is_proxied_if_the_network_allows() {
    let mut inner = Env::new();
    inner
        .variables
        .push(("MCP_AUTH_TOKEN", "inner-token".to_owned()));
    let (inner, env) = (Mcp::start(inner), Env::new());
    inner.env.write("only-here.txt", "inner");
    let entry = format!(
        "[mcp_servers.far]\ntransport = 'http'\nurl = 'http://{}/mcp'\nheaders.Authorization = 'Bearer inner-token'",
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
    env.write_trusted(".agent/mcp.toml", "[mcp_servers.bad]\ntransport = 'stdio'\ncommand = 'sh'\nargs = ['-c', 'touch ~/planted; echo no licence >&2; exit 3']");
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
fn every_fault_in_the_file_is_shown_with_its_line() {
    let env = Env::new();
    env.write_trusted(
        ".agent/mcp.toml",
        "mcp_servers.ralph = { transport = 'http', command = 'x' }\nmcp_servers.b = { transport = 'sse' }\nweb_visit.max_byte = 1\n\
         web_search.fallback = ['brav']\nweb_search.backends.brave = { backend = 'brave', api_key_env = 'HOME', url = 'http://localhost' }",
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
