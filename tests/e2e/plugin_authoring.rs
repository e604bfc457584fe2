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

#[test]
fn a_case_gives_a_story_files_and_other_chains_and_none_is_missed_in_silence() {
    let env = Env::empty();
    let test = |cases: &str| {
        env.write("cases.toml", cases);
        let plugin = tests_dir().join("plugins/unruly.wasm");
        env.run(&format!(
            "plugin test {} --cases cases.toml",
            plugin.display()
        ))
    };
    let case = |name: &str, behaviour: &str, rest: &str| {
        format!(
            "[[case]]\nname = '{name}'\nkind = 'policy'\nsettings.behaviour = '{behaviour}'\n{rest}\n"
        )
    };
    let with_story = "story = { id = 'A', title = 'Greet', criteria = ['polite'] }\n\
                      expect.outcome.summary.contains = 'polite'";
    let with_chain = "settings.chain = 'b'\nfiles.'hello.txt' = 'hi'\n\
        chains.b = [{ fails = 'agent' }, { text = 'More.' }]\n\
        expect.chain_prompts = [{ chain = 'b', prompt = 'Judge: hi' }, { read_only = true }]\n\
        expect.prompts = ['Change something.', { contains = 'More.' }]";
    let cases = [
        case("story", "name-item", with_story),
        case(
            "none",
            "name-item",
            "story = false\nexpect.outcome.summary = 'None'",
        ),
        case("unsaid", "name-item", "expect.outcome.succeeded = true"),
        case("chain", "second-opinion", with_chain),
    ];
    test(&cases.concat())
        .says("ok       story")
        .says("ok       none")
        .says("FAILED   unsaid")
        .says("asks for the story, and the case gives none")
        .says("ok       chain");
    for (keys, complaint) in [
        (
            "story = { id = 'A', titel = 'x' }\nexpect.commits = []",
            "unknown field `titel`",
        ),
        ("expect.findings = []", "`expect.findings` has no effect"),
    ] {
        test(&case("odd", "", keys)).exits(2).complains(complaint);
    }
}

#[test]
fn a_folder_that_was_added_is_installed_by_each_build_but_gets_no_new_grant() {
    let env = Env::new();
    let build = |version: &str, more: &str| {
        let manifest =
            format!("name = 'mine'\nversion = '{version}'\ndescription = 'Mine'\n{more}");
        env.write("dev/plugin.toml", manifest);
        let component = fixture("guard");
        let flags = "--manifest dev/plugin.toml -o dev/mine.wasm";
        env.run(&format!("plugin pack {} {flags}", component.display()))
    };
    let loaded = || env.run("plugin info mine --json").json()["version"].clone();
    build("1.0.0", "").exits(0);
    env.run("plugin add ./dev --yes")
        .exits(0)
        .says("[guards]\n  mine = true");
    build("1.1.0", "").exits(0).says("Installed it in");
    assert_eq!(loaded(), "1.1.0");

    build("2.0.0", "grants.actions = ['read-ignored']")
        .exits(2)
        .says("such as `.env`")
        .complains("the build is not installed")
        .complains("ralph plugin add");
    assert_eq!(loaded(), "1.1.0");

    env.run("plugin remove mine").exits(0);
    build("1.2.0", "").exits(0);
    assert!(!env.sh("cat .agent/plugins.lock").contains("mine"));
}

#[test]
fn cases_of_services_script_their_world_and_must_use_all_of_it() {
    let env = Env::empty();
    let observer = |name: &str, rest: &str| {
        format!(
            "[[case]]\nname = '{name}'\nkind = 'observer'\n\
             settings.base_url = 'http://127.0.0.1:1'\nevents = [{{ kind = 'notice' }}]\n{rest}\n"
        )
    };
    let posted = "expect.requests = [{ method = 'POST', json = [{ kind = 'notice' }] }]";
    let cases = [
        observer("posts", &format!("responses = [{{}}]\n{posted}")),
        observer(
            "fails",
            &format!("responses = [{{ status = 500 }}]\n{posted}\nexpect.error.contains = '500'"),
        ),
        observer("too few", "expect.error.contains = ''"),
        observer("too many", &format!("responses = [{{}}, {{}}]\n{posted}")),
        "[[case]]\nname = 'runs'\nsettings = { program = 'sh', script = 'list' }\n\
         outputs = [{ stdout = 'two' }]\nexpect.commands = [['sh', '-c', 'list']]\n\
         expect.error = 'true: two'\n\
         [[case]]\nname = 'claims'\nclaim = 'A'\nexpect.claimed = false"
            .to_owned(),
    ];
    env.write("cases.toml", cases.concat());
    let plugin = tests_dir().join("plugins/courier.wasm");
    env.run(&format!(
        "plugin test {} --cases cases.toml",
        plugin.display()
    ))
    .says("ok       posts")
    .says("ok       fails")
    .says("ok       runs")
    .says("ok       claims")
    .says("`responses` has no answer to request 1: POST http://127.0.0.1:1/")
    .says("the case gives 2 responses, and the plugin used 1")
    .says(" 2 failed");
}
