//! The plugin runtime: limits, grants and the compile cache.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Env, Output, RALPH, assert_has, strings, tests_dir};

fn with_unruly() -> Env {
    let env = Env::new();
    env.install(&tests_dir().join("plugins/unruly.wasm"));
    env
}

/// `unruly` takes a role in the development phase. The run stops with the message, commits
/// nothing, and finishes once the plugin is taken out.
#[track_caller]
fn check(role: &str, behaviour: &str, message: &str) -> Output {
    let env = with_unruly();
    let settings = format!("behaviour = '{behaviour}'");
    let in_phase = |key: &str| format!("[phases.development]\n{key}\nsettings.unruly.{settings}");
    let (file, text) = match role {
        "policy" => (".agent/pipeline.toml", in_phase("policy = 'unruly'")),
        "router" => (".agent/pipeline.toml", in_phase("routers = ['unruly']")),
        "adapter" => (
            ".agent/ralph-workflow.toml",
            format!("agent_chains.development = 'unruly'\nagents.unruly.{settings}"),
        ),
        _ => (
            ".agent/ralph-workflow.toml",
            format!(
                "agent_chains.development = 'unruly'\nagents.unruly.cmd = 'sh -c \"echo {behaviour}\"'"
            ),
        ),
    };
    env.write_trusted(file, text);
    env.agent(r#"development) if grep -q Change "$prompt"; then echo wrong; else echo hello; fi >hello.txt ;;"#);

    let output = env
        .ralph(["-Q", "--check", "grep -q hello hello.txt"])
        .exits(1);
    let output = output
        .complains(&format!("plugin `unruly` {message}"))
        .complains("ralph resume");
    assert_eq!(
        (env.subjects().as_str(), env.has("started")),
        ("start", false)
    );

    env.write(file, "");
    env.ralph(["resume", "--reload"])
        .exits(0)
        .says("Done, verified");
    assert_eq!(
        (env.attempts("planning"), env.committed().as_str()),
        (1, "hello.txt")
    );
    output
}

#[test]
fn a_plugin_that_loops_for_ever_is_stopped() {
    check(
        "policy",
        "loop",
        "ran past its limit of 5 s of processor time",
    );
}

#[test]
fn a_plugin_that_waits_or_calls_without_end_is_stopped() {
    check("router", "sleep", "tried to sleep");
    check(
        "policy",
        "call-for-ever",
        "called the host more than 1000 times",
    );
    check(
        "policy",
        "ask-for-ever",
        "asked the agents more than 20 times",
    );
}

#[test]
fn a_plugin_that_eats_memory_or_floods_the_host_is_stopped() {
    check(
        "adapter",
        "eat-memory",
        "asked for more than its 256 MiB of memory",
    );
    check(
        "policy",
        "flood",
        "handed over more than its limit of 64 MiB",
    );
}

#[test]
fn a_trap_in_any_kind_of_plugin_names_it() {
    for role in ["policy", "router", "adapter", "parser"] {
        check(role, "trap", "trapped: ").complains("on purpose");
    }
}

#[test]
fn a_router_cannot_choose_an_undeclared_edge() {
    check(
        "router",
        "undeclared-edge",
        "chose the edge `shortcut`, but `development` declares only `success`",
    );
}

#[test]
fn a_policy_cannot_commit_without_passing_the_checks() {
    check(
        "policy",
        "commit-unchecked",
        "tried to commit without passing the checks",
    );
}

#[test]
fn a_plugin_cannot_go_beyond_its_grants() {
    check(
        "adapter",
        "ungranted-program",
        "tried to start `touch`, a program that it was not granted",
    );
    check(
        "adapter",
        "ungranted-variable",
        "tried to change `LD_PRELOAD`",
    );
    check(
        "adapter",
        "escape-scratch",
        "asked for a scratch file `../outside`",
    );
    check(
        "policy",
        "ungranted-action",
        "used `run-checks`, which it was not granted",
    );
}

#[test]
fn a_plugin_has_no_ambient_authority_and_cannot_declare_success() {
    let env = with_unruly();
    let phase = "policy = 'unruly'\nsettings.unruly.behaviour = 'look-around'";
    env.write(
        ".agent/pipeline.toml",
        format!("[phases.development]\n{phase}"),
    );
    let output = env
        .ralph(["-Q", "--check", "false"])
        .exits(1)
        .complains("came to its end, but `false` fails");
    output.says("variables: 0, files: false, sockets: false, clock: Some(0ns)");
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
fn the_compile_cache_survives_a_race_and_damage() {
    let env = Env::empty();
    let cache = env.root.join("home/.ralph/cache");
    fs::remove_file(&cache).unwrap();
    env.write("out", "answer");
    let args = [
        "plugin", "parse", "custom", "--stdout", "out", "--exit", "0",
    ];
    let racers: Vec<_> = (0..4)
        .map(|_| {
            env.command(RALPH)
                .args(args)
                .stdout(Stdio::null())
                .spawn()
                .unwrap()
        })
        .collect();
    assert!(
        racers
            .into_iter()
            .all(|mut racer| racer.wait().unwrap().success())
    );

    let entries: Vec<_> = fs::read_dir(&cache)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    let [entry] = &entries[..] else {
        panic!("{entries:?}")
    };
    let (whole, written) = (
        fs::read(entry).unwrap(),
        entry.metadata().unwrap().modified().unwrap(),
    );
    env.ralph(args).exits(0);
    assert_eq!(
        entry.metadata().unwrap().modified().unwrap(),
        written,
        "a sound entry is used as it is"
    );

    let mut flipped = whole.clone();
    flipped[whole.len() / 8] ^= 0xff;
    for damaged in [&whole[..whole.len() / 2], &[], &flipped] {
        fs::write(entry, damaged).unwrap();
        assert_eq!(env.ralph(args).exits(0).json()["final_text"], "answer");
        assert!(fs::read(entry).unwrap() == whole, "the entry is made anew");
    }
}
