//! What the user sees of plugins: the list, one that breaks a rule, and one that changes.
//!
//! Each limit and grant is tested in `ralph-testkit` or `ralph-agents`.

use std::fs;

use serde_json::json;

use crate::support::{Env, assert_has, strings, tests_dir};

fn with_unruly() -> Env {
    let env = Env::new();
    env.install(&tests_dir().join("plugins/unruly.wasm"));
    env
}

#[test]
fn a_plugin_that_breaks_a_rule_stops_the_run_until_it_is_taken_out() {
    let env = with_unruly();
    let file = ".agent/ralph-workflow.toml";
    let settings = "agent_chains.development = 'unruly'\n\
                    agents.unruly.behaviour = 'ungranted-program'";
    env.write_trusted(file, settings);
    env.agent("development) echo hello >hello.txt ;;");
    env.ralph(["-Q", "--check", "grep -q hello hello.txt"])
        .exits(1)
        .complains("plugin `unruly` tried to start `touch`, a program that it was not granted")
        .complains("ralph resume");
    assert_eq!(env.subjects(), "start");
    assert!(!env.has("started"));

    env.write(file, "");
    env.ralph(["resume", "--reload"])
        .exits(0)
        .says("Done, verified");
    assert_eq!(env.attempts("planning"), 1);
    assert_eq!(env.committed(), "hello.txt");
}

#[test]
fn a_phase_starts_again_when_its_plugin_has_changed() {
    let env = Env::new();
    env.agent("development) if once die; then signal KILL; fi; touch hello.txt ;;");
    env.ralph(["-Q"]).gets_killed();
    let bundled = fs::read(tests_dir().join("../host/runtime/bundled/execution.wasm")).unwrap();
    let custom_section = b"\0\x02\x01x";
    env.write("../newer.wasm", [&bundled[..], custom_section].concat());
    env.install(&env.root.join("newer.wasm"))
        .says("takes the place of the bundled `execution`");
    env.ralph(["resume"])
        .exits(0)
        .says("plugin `execution` has changed, so `development` starts again")
        .says("in place of the bundled one");
    env.ralph(["plugin", "list"])
        .exits(0)
        .says("newer.wasm (replaces the bundled one)");
}

#[test]
fn the_list_shows_what_is_loaded() {
    let listed = with_unruly()
        .ralph(["plugin", "list", "--json"])
        .exits(0)
        .json();
    let plugin = |name: &str| {
        listed
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap()
            .clone()
    };
    let digest = ralph_model::digest(
        fs::read(tests_dir().join("../host/runtime/bundled/codex.wasm")).unwrap(),
    );
    let codex = plugin("codex");
    assert_eq!(
        [&codex["source"], &codex["digest"]],
        [&json!("bundled"), &json!(format!("sha256:{digest}"))]
    );
    assert_eq!(strings(&codex["interfaces"]), ["adapter", "parser"]);
    assert_eq!(strings(&plugin("early-finish")["interfaces"]), ["router"]);
    assert_has(
        plugin("unruly")["source"].as_str().unwrap(),
        "plugins/unruly.wasm",
    );
}

#[test]
fn parse_reports_what_a_parser_makes_of_recorded_output() {
    let transcripts = tests_dir().join("transcripts/claude");
    let env = Env::empty();
    let expect = &env.json(transcripts.join("cases.json"))["cases"]["success"]["expect"];
    let file = |ending| format!("{}/success.{ending}", transcripts.display());
    let [stdout, stderr] = ["stdout", "stderr"].map(file);
    let args = [
        "plugin", "parse", "claude", "--stdout", &stdout, "--stderr", &stderr, "--exit=0",
    ];
    let found = env.ralph(args).exits(0).json();
    let calls = expect["tool_calls"].as_array().unwrap();
    let of_calls = |key: &str| json!(Vec::from_iter(calls.iter().map(|call| &call[key])));
    assert_eq!(found["final_text"], expect["final_text"]);
    assert_eq!(found["tool_calls"], of_calls("name"));
    assert_eq!(found["tool_results"], of_calls("ok"));
    assert_eq!(found["usage"]["output_tokens"], expect["tokens"]["output"]);
    assert!(found["session"].is_string() && found["failure"].is_null());
}
