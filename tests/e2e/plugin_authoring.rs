//! `ralph plugin test` and `new`, and the released components that must load for ever.

use std::fs;
use std::path::PathBuf;

use crate::support::plugins::fixture;
use crate::support::{Env, tests_dir};

const KINDS: [&str; 5] = ["agent", "policy", "router", "guard", "tracker"];

#[test]
fn components_that_were_built_for_the_first_interface_still_pass_their_cases() {
    let env = Env::empty();
    for kind in KINDS {
        let cases = fixture(kind).with_extension("toml");
        let verdicts = env
            .run(&format!(
                "plugin test {} --json --cases {}",
                fixture(kind).display(),
                cases.display()
            ))
            .exits(0)
            .json();
        assert!(
            verdicts.as_array().unwrap().len()
                > fs::read_to_string(cases)
                    .unwrap()
                    .matches("[[case]]")
                    .count()
        );
    }
}

#[test]
fn an_installed_guard_and_tracker_have_their_part_in_a_run() {
    let env = Env::new();
    env.install(&fixture("guard"));
    env.install(&fixture("tracker"));
    env.write("week.tasks", "open A Write it\n");
    env.write(".agent/ralph-workflow.toml", "guards.kept-guard = true");
    env.agent("story) once wrong && echo 'dbg!' >A.txt || echo fine >A.txt; claim ;;");
    env.run("build --prd week.tasks")
        .exits(0)
        .says("it adds `dbg!`");
    assert_eq!(
        env.sh("cat week.tasks; git show HEAD:A.txt"),
        "done A Write it\nfine"
    );
}

#[test]
fn every_bundled_agent_router_and_tracker_conforms() {
    let env = Env::empty();
    for plugin in env.run("plugin list --json").json().as_array().unwrap() {
        if !["policy", "guard"].contains(&plugin["interfaces"][0].as_str().unwrap()) {
            let file = tests_dir().join(format!(
                "../host/runtime/bundled/{}.wasm",
                plugin["name"].as_str().unwrap()
            ));
            env.run(&format!("plugin test {}", file.display())).exits(0);
        }
    }
}

#[test]
fn a_plugin_that_breaks_a_rule_or_a_case_fails_and_is_told_why() {
    let env = Env::empty();
    let test = |plugin: PathBuf, cases: &str| {
        env.write("cases.toml", format!("[[case]]\nname = 'mine'\n{cases}"));
        env.run(&format!(
            "plugin test {} --cases cases.toml",
            plugin.display()
        ))
    };
    let unruly = || tests_dir().join("plugins/unruly.wasm");
    test(
        unruly(),
        "kind = 'router'\nsettings.behaviour = 'undeclared-edge'\nexpect.route = false",
    )
    .exits(1)
    .says("FAILED   router: it chooses only edges")
    .says("chose the edge `shortcut`");
    test(
        unruly(),
        "kind = 'policy'\nsettings.behaviour = 'commit-unchecked'\nexpect.commits = []",
    )
    .exits(1)
    .says("FAILED   policy: it ends, with no commit")
    .says("without passing the checks");
    test(
        unruly(),
        "settings.behaviour = 'ungranted-program'\nexpect.error = { contains = 'not granted' }",
    )
    .exits(1)
    .says("FAILED   adapter")
    .says("ok       mine");
    test(
        fixture("agent"),
        "expect.command = ['acme']\nexpect.sesion = 's'",
    )
    .exits(1)
    .says(r#"expect.command should be ["acme"], and is ["acme","--json"]"#)
    .says("has no `sesion`");
    test(fixture("agent"), "promt = 'x'\nexpect.failure = false")
        .exits(2)
        .complains("in case 1, unknown field `promt`");
    test(fixture("agent"), "prompt = 'x'")
        .exits(2)
        .complains("nothing is under `expect`");
}

#[test]
fn a_project_that_cannot_be_made_or_built_is_told_what_it_lacks() {
    let env = Env::empty();
    env.run("plugin new ../up --kind router")
        .exits(2)
        .complains("cannot be named");
    env.run("plugin build")
        .exits(2)
        .complains("ralph plugin new");
    env.run("plugin new way --kind router --lang python")
        .exits(0);
    env.run("plugin new way --kind router")
        .exits(2)
        .complains("is there already");
    env.run("plugin build way")
        .exits(2)
        .complains("`componentize-py` is not installed")
        .complains("pip install");
    env.sh("echo 'grant.programs = []' >>way/plugin.toml");
    env.run("plugin build way")
        .exits(2)
        .complains("has no key `grant`");
}
