//! The tools as a run serves them.

use serde_json::{Value, json};

use crate::support::attempt::Attempt;
use crate::support::mcp::{ask, names};
use crate::support::policies::phase;
use crate::support::{Env, RALPH, assert_has};

const END: &str = "[phases.complete]\nrole = 'terminal'\nterminal_outcome = 'success'\n[phases.failed_terminal]\nrole = 'terminal'\nterminal_outcome = 'failure'\n";

fn only_planning() -> String {
    phase("planning", "execution", "planning", "complete", "") + END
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
    let site = crate::support::mcp::Site::serving(|_| Vec::new());
    let env = Env::new();
    env.write_trusted(
        ".agent/mcp.toml",
        "web_visit = { allow_private_networks = true, timeout_ms = 5000 }",
    );
    let attempt = Attempt::of(&env, &["run", "Look.", "-n", "1", "--idle-timeout", "3s"]);
    assert_has(
        &attempt.call(
            "visit_url",
            json!({"url": format!("http://{}/", site.address)}),
        ),
        "timeout",
    );
    attempt.finish().exits(0);
    assert_eq!(env.records("watchdog")[0]["active_channel"], "tool");
}

#[test]
fn in_place_a_lent_file_that_somebody_has_written_is_theirs_even_after_a_crash() {
    let env = Env::new().in_place();
    let run = |script| {
        env.script("../bin/gemini", script);
        env.ralph(["run", "Look.", "-n", "1", "--agent", "gemini"])
    };
    env.general("max_retries = 0");
    run("echo agent >.gemini/settings.json");
    assert_eq!(env.sh("cat .gemini/settings.json; rm -r .gemini"), "agent");
    run("signal KILL").gets_killed();
    env.write(".gemini/settings.json", "mine");
    run("");
    assert_eq!(
        env.sh("ls -A .gemini; cat .gemini/*"),
        "settings.json\nmine"
    );
}

#[test]
fn antigravity_finds_the_endpoint_in_a_folder_that_it_is_given() {
    let env = Env::new();
    env.sh("cd $NOTES; mkfifo servers go");
    env.script("../bin/agy", r#"until [ "$1" = --add-dir ]; do shift; done; cat "$2/.agents/mcp_config.json" >"$NOTES/servers"; cat "$NOTES/go"; echo RALPH_COMPLETE"#);
    let ralph = env.start(env.command(RALPH).args(["run", "Look.", "--agent", "agy"]));
    let servers: Value = serde_json::from_str(&env.note("servers")).unwrap();
    let server = &servers["mcpServers"]["ralph"];
    let address = server["serverUrl"]
        .as_str()
        .unwrap()
        .split('/')
        .nth(2)
        .unwrap();
    let bearer = format!(
        "Authorization: {}\r\n",
        server["headers"]["Authorization"].as_str().unwrap()
    );
    assert!(
        names(&ask(address, &bearer, "tools/list", json!({}))).contains(&"report_progress".into())
    );
    env.write("../notes/go", "");
    assert!(ralph.wait_with_output().unwrap().status.success());
}
