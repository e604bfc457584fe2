//! The tools as a run serves them.

use std::process::Child;

use serde_json::{Value, json};

use crate::support::mcp::{ask, names};
use crate::support::model::{Model, tool};
use crate::support::policies::phase;
use crate::support::rig::Rig;
use crate::support::{Env, Output, RALPH, assert_has};

const END: &str = "[phases.complete]\nrole = 'terminal'\nterminal_outcome = 'success'\n[phases.failed_terminal]\nrole = 'terminal'\nterminal_outcome = 'failure'\n";
const WAIT: &str = r#"rm -f "$RALPH_ARTIFACT"; echo "$RALPH_MCP_ENDPOINT $RALPH_MCP_TOKEN" >"$NOTES/endpoint"; cat "$NOTES/go"; echo RALPH_COMPLETE; exit"#;

fn only_planning() -> String {
    phase("planning", "execution", "planning", "complete", "") + END
}

/// A stand-in that waits, while the test calls the tools in its place.
pub(crate) struct Attempt<'a> {
    env: &'a Env,
    ralph: Child,
    address: String,
    bearer: String,
}

impl<'a> Attempt<'a> {
    pub(crate) fn in_loop(env: &'a Env) -> Self {
        Self::of(env, &["run", "Look.", "-n", "1"])
    }

    fn of(env: &'a Env, args: &[&str]) -> Self {
        env.agent(&format!("*) {WAIT} ;;"));
        env.sh("cd $NOTES; rm -f endpoint go; mkfifo endpoint go");
        let mut attempt = Self {
            env,
            ralph: env.start(env.command(RALPH).args(args)),
            address: String::new(),
            bearer: String::new(),
        };
        attempt.await_next();
        attempt
    }

    fn await_next(&mut self) {
        let told = self.env.note("endpoint");
        let (url, token) = told.trim().split_once(' ').unwrap();
        (self.address, self.bearer) = (
            url.split('/').nth(2).unwrap().to_owned(),
            format!("Authorization: Bearer {token}\r\n"),
        );
    }

    pub(crate) fn call(&self, name: &str, arguments: Value) -> String {
        ask(
            &self.address,
            &self.bearer,
            "tools/call",
            json!({"name": name, "arguments": arguments}),
        )
        .to_string()
    }

    pub(crate) fn finish(self) -> Output {
        self.env.write("../notes/go", "");
        Output::wait(self.ralph)
    }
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
fn an_agent_without_tools_of_its_own_gets_those_of_its_class() {
    let plan = json!({"steps": [{"title": "t", "content": "c"}]});
    let calls = [
        tool("write_file", json!({"path": "a", "content": ""})),
        tool("read_file", json!({"path": "long.txt"})),
        tool("ralph_submit_artifact", json!({"content": plan})),
    ];
    let env = Env::with_policy(&only_planning());
    env.write("long.txt", "a line of text\n".repeat(10_000));
    let Some(model) = Model::serving(env, vec![json!({"tools": calls}), json!({"text": "Done."})])
    else {
        return;
    };
    model.env.ralph([]).exits(0);
    let offered = model.requests()[0]["body"]["tools"].to_string();
    assert!(
        offered.contains("\"grep_files\"")
            && !offered.contains("\"write_file\"")
            && !offered.contains("\"read_media\"")
    );
    let results = model.tool_results();
    assert_has(&results[0], "cannot be used here");
    assert_has(&results[1], r#""returned_lines":2666"#);
}

fn mends_a_refused_plan(program: &'static str, agent: &str) {
    let submit = |step: Value| json!({"tools": [{"mcp": "ralph_submit_artifact", "input": {"artifact_type": "plan", "content": json!({"steps": [step]}).to_string()}}]});
    let turns = vec![
        submit(json!({"title": "Greet", "content": 7})),
        submit(json!({"title": "Greet", "content": "Mended"})),
        json!({"text": "Done."}),
    ];
    let Some(rig) = Rig::new(vec![(program, turns)]) else {
        return;
    };
    rig.env.write(".agent/pipeline.toml", only_planning());
    // With no host allowed, the endpoint must still be reached.
    rig.env.write(
        ".agent/ralph-workflow.toml",
        "general.max_retries = 0\nsandbox.network = []",
    );
    rig.env.write(".gemini/notes.md", "Mine.\n");
    rig.env.sh("git add -A; git commit -qm policy");
    rig.run(&[], &[RALPH, "--agent", agent]).exits(0);
    assert_has(&rig.requests(program), "`steps.0.content` is not of type");
    assert_has(&rig.env.read(".agent/PLAN.md"), "Mended");
    assert_eq!(
        (rig.env.records("attempt-started").len(), rig.env.status()),
        (1, String::new())
    );
    assert_eq!(rig.env.sh("ls -A .gemini"), "notes.md");
}

#[test]
fn a_settings_file_of_the_users_is_kept_and_can_be_made_to_attach_the_agent() {
    let plan = json!({"steps": [{"title": "Greet", "content": "By tool"}]}).to_string();
    let submit = json!({"tools": [{"mcp": "ralph_submit_artifact", "input": {"artifact_type": "plan", "content": plan}}]});
    let Some(rig) = Rig::new(vec![("gemini", vec![submit, json!({"text": "Done."})])]) else {
        return;
    };
    rig.env.write(".agent/pipeline.toml", only_planning());
    rig.env.write(".gemini/settings.json", "{}");
    rig.env.script("../bin/gemini", "exit 1");
    rig.env.general("max_retries = 0");
    let told = rig
        .env
        .ralph(["run", "Look.", "-n", "1", "--agent", "gemini"])
        .stdout;
    assert_eq!(rig.env.read(".gemini/settings.json"), "{}");

    let (_, rest) = told
        .split_once("`.gemini/settings.json` has this: ")
        .expect(&told);
    rig.env
        .write(".gemini/settings.json", rest.lines().next().unwrap());
    rig.env.sh("rm ../bin/gemini");
    rig.run(&[], &[RALPH, "--agent", "gemini"]).exits(0);
    assert_has(&rig.env.read(".agent/PLAN.md"), "By tool");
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

macro_rules! for_each_program {
    ($($program:ident $agent:literal)*) => {
        mod mends_a_refused_plan {$(
            #[test]
            fn $program() {
                super::mends_a_refused_plan(stringify!($program), $agent);
            }
        )*}
    };
}

for_each_program! {
    claude "claude" codex "codex" opencode "opencode/rig/scripted" pi "pi/rig/scripted:off" nanocoder "nanocoder/rig/scripted"
    gemini "gemini" droid "droid/custom:scripted-0"
}
