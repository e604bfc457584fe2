//! The tools as a run serves them.

use serde_json::json;

use crate::support::attempt::Attempt;
use crate::support::mcp::{ask, names};
use crate::support::policies::{TERMINALS, phase};
use crate::support::{Env, assert_has};

fn only_planning() -> String {
    phase("planning", "execution", "planning", "complete", "") + TERMINALS
}

#[test]
fn an_agent_is_offered_what_it_lacks_with_a_token_for_one_attempt() {
    let env = Env::with_policy(&only_planning());
    let mut attempt = Attempt::of(&env, &[]);
    let tools = names(&ask(
        &attempt.address,
        &attempt.bearer,
        "tools/list",
        json!({}),
    ));
    let others = Vec::from_iter(
        tools
            .iter()
            .filter(|it| !it.contains("plan") && !it.contains("step") && !it.contains("draft")),
    );
    assert_eq!(
        others,
        [
            "ralph_submit_artifact",
            "declare_complete",
            "coordinate",
            "web_search",
            "visit_url"
        ]
    );
    assert_has(
        &attempt.call("write_file", json!({"path": "a", "content": ""})),
        "cannot be used here",
    );
    assert_has(
        &attempt.call("declare_complete", json!({})),
        "has not been handed in",
    );

    let old = attempt.bearer.clone();
    env.write("../notes/go", "");
    attempt.await_next();
    assert_eq!(
        ask(&attempt.address, &old, "tools/list", json!({}))["error"]["code"],
        -32001
    );
    attempt.call(
        "ralph_insert_plan_step",
        json!({"index": 1, "title": "By a draft", "content": "c"}),
    );
    assert_has(
        &attempt.call("ralph_finalize_plan", json!({})),
        "Artifact submitted: plan",
    );
    attempt.finish().exits(0);
    assert_has(&env.read(".agent/PLAN.md"), "By a draft");
}

#[test]
fn a_call_that_is_going_on_is_a_sign_of_work() {
    // Nothing accepts a connection here, so a request waits until its time is up.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let env = Env::new();
    env.write_trusted(
        ".agent/mcp.toml",
        "web_visit = { allow_private_networks = true, timeout_ms = 5000 }",
    );
    let attempt = Attempt::of(&env, &["run", "Look.", "-n", "1", "--idle-timeout", "3s"]);
    assert_has(
        &attempt.call(
            "visit_url",
            json!({"url": format!("http://{}/", silent.local_addr().unwrap())}),
        ),
        "timeout",
    );
    attempt.finish().exits(0);
    assert_eq!(env.records("watchdog")[0]["active_channel"], "tool");
}
