//! The user's own MCP servers.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::attempt::Attempt;
use crate::support::mcp::{Mcp, peers};
use crate::support::{Env, PYTHON, assert_has, require_python, tests_dir};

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
        tests_dir().join("support/paged_server.py")
    )
}

#[test]
fn the_reference_server_is_back_after_being_killed_and_after_being_frozen() {
    let env = Env::new();
    let peers = peers(&env);
    let mark = env.root.display().to_string();
    let entry = format!(
        "[mcp_servers.all]\ntransport = 'stdio'\ncommand = 'node'\n\
         args = [{:?}, 'stdio', '{mark}']",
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
    require_python();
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
    require_python();
    let env = Env::new();
    env.write_trusted(".agent/mcp.toml", paged(""));
    let mut mcp = Mcp::start(env);
    mcp.env.sh("git config user.name Grace");
    kill_process(Pid::from_child(&mcp.child), Signal::TERM).unwrap();
    assert!(mcp.child.wait().unwrap().success());
    assert_eq!(mcp.env.sh("git config user.name"), "Grace");
}
