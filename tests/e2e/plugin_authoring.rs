//! Writing a plugin: each SDK from `ralph plugin new` to a real run, `ralph plugin test`, and
//! the components that must load for ever.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::plugins::fixture;
use crate::support::{
    Env, Output, RALPH, assert_has, skipped_without, skipped_without_program, tests_dir,
};

const KINDS: [&str; 5] = ["agent", "policy", "router", "guard", "tracker"];
const GUIDE: &str = include_str!("../../docs/writing-plugins.md");

fn printed(program: &str, args: &[&str]) -> String {
    Output::of(Command::new(program).args(args)).stdout.trim().to_owned()
}

/// With a language's toolchain on its PATH. It fetches nothing.
fn with_toolchain(language: &str) -> Option<Env> {
    let mut env = Env::new();
    match language {
        "rust" => {
            let library =
                printed("rustc", &["--print", "target-libdir", "--target", "wasm32-wasip2"]);
            (!skipped_without("the target wasm32-wasip2", Path::new(&library).exists()))
                .then_some(())?;
            let programs = PathBuf::from(printed("rustc", &["--print", "sysroot"])).join("bin");
            ["cargo", "rustc"].iter().for_each(|it| env.link(programs.join(it)));
            ["cc", "ld", "as"].iter().flat_map(which::which).for_each(|it| env.link(it));
            let crates = std::env::var_os("CARGO_HOME")
                .map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), PathBuf::from);
            let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("scaffolds");
            env.variables.extend([
                ("CARGO_HOME", crates.display().to_string()),
                ("CARGO_TARGET_DIR", target.display().to_string()),
                ("CARGO_NET_OFFLINE", "true".into()),
            ]);
        }
        "python" => {
            (!skipped_without_program("componentize-py")).then_some(())?;
            env.link(which::which("componentize-py").unwrap());
        }
        _ => {
            (!skipped_without("`npm ci` in the repository", modules().join(".bin/jco").exists()))
                .then_some(())?;
            env.link(printed("node", &["-p", "process.execPath"]).into());
        }
    }
    Some(env)
}

fn modules() -> PathBuf {
    tests_dir().join("../node_modules")
}

/// Makes `../my-KIND`, which passes its tests as it is.
fn scaffold(env: &Env, kind: &str, language: &str) {
    env.sh(&format!("cd ..; '{RALPH}' plugin new my-{kind} --kind {kind} --lang {language}"));
    if language == "js" {
        std::os::unix::fs::symlink(modules(), env.root.join(format!("my-{kind}/node_modules")))
            .unwrap();
    }
    env.run(&format!("plugin test ../my-{kind}")).exits(0).says(", 0 failed");
}

fn blocks<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    text.split(&format!("```{language}\n"))
        .skip(1)
        .map(|it| it.split("```").next().unwrap())
        .collect()
}

#[test]
fn the_guides_commands_make_an_agent_in_rust_and_run_it() {
    let Some(env) = with_toolchain("rust") else { return };
    env.link(RALPH.into());
    env.sh("rm ../home/.config/ralph-workflow.toml");
    env.script("../bin/acme", r#"grep -q hello || exit 1; echo "$*" >hello.txt; echo '{"type": "message", "text": "RALPH_COMPLETE"}'"#);
    let walk = GUIDE.split("\n## ").nth(1).unwrap();
    let said = env.sh(&format!(
        "cd ..\n{}",
        blocks(walk, "sh").concat().replace("~/my-project", "../project")
    ));
    assert_has(&said, "Plugin   acme 0.1.0");
    assert_eq!(
        (env.read("hello.txt"), env.receipt()["result"].clone()),
        ("--json --model large\n".into(), "success".into())
    );
    let source = env.read("../acme/src/lib.rs");
    assert_eq!(blocks(walk, "rust"), [&source]);
    assert!(source.lines().count() < 60);

    env.sh(r#"sed -i 's|let mut command =|println!("starting"); assert!(attempt.model().is_some(), "no model"); &|' ../acme/src/lib.rs; rm -r ../acme/sdk"#);
    env.run("plugin test ../acme")
        .exits(1)
        .complains("[plugin acme] starting")
        .says("plugin `acme` trapped: ")
        .says("no model");
}

#[test]
fn a_policy_in_python_carries_out_a_phase() {
    let Some(env) = with_toolchain("python") else { return };
    scaffold(&env, "policy", "python");
    env.run("plugin add ../my-policy/my-policy.wasm --yes").exits(0);
    env.write(".agent/pipeline.toml", "[phases.development]\npolicy = 'my-policy'\nsettings.my-policy.subject = 'feat: from python'");
    env.agent("development) once wrong && echo wrong >hello.txt || echo hello >hello.txt ;;");
    env.ralph(["-Q", "--check", "! grep wrong hello.txt"]).exits(0).says("Done, verified");
    assert_eq!(
        (env.subjects(), env.attempts("development")),
        ("feat: from python\nstart".into(), 2)
    );
}

#[test]
fn a_router_in_javascript_chooses_an_edge() {
    let Some(env) = with_toolchain("js") else { return };
    scaffold(&env, "router", "js");
    env.run("plugin add ../my-router/my-router.wasm --yes").exits(0);
    env.write(".agent/pipeline.toml", "[phases.development]\nrouters = ['my-router', 'declared', 'recovery']\ntransitions.on_finish = 'development_final_commit'");
    env.run("-Q").exits(0).says("the change has 1 of at most 10 lines");
    assert_eq!((env.committed(), env.attempts("development_analysis")), ("hello.txt".into(), 0));
}

#[test]
fn each_kind_in_rust_passes_as_it_is_made() {
    let Some(env) = with_toolchain("rust") else { return };
    KINDS[1..].iter().for_each(|kind| scaffold(&env, kind, "rust"));
}

/// Each takes many seconds to compile.
#[test]
fn each_kind_in_python_and_javascript_passes_as_it_is_made() {
    if std::env::var_os("RALPH_TEST_ALL_SDKS").is_none() {
        let _ = writeln!(
            std::io::stderr(),
            "the other kinds in Python and JavaScript: skipped, since RALPH_TEST_ALL_SDKS is not set"
        );
        return;
    }
    for (language, env) in
        ["python", "js"].into_iter().filter_map(|it| Some((it, with_toolchain(it)?)))
    {
        KINDS.iter().for_each(|kind| scaffold(&env, kind, language));
    }
}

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
                > fs::read_to_string(cases).unwrap().matches("[[case]]").count()
        );
    }
}

#[test]
fn an_installed_guard_and_tracker_have_their_part_in_a_run() {
    let env = Env::new();
    ["guard", "tracker"].iter().for_each(|it| drop(env.install(&fixture(it))));
    env.write("week.tasks", "open A Write it\n");
    env.write(".agent/ralph-workflow.toml", "guards.kept-guard = true");
    env.agent("story) once wrong && echo 'dbg!' >A.txt || echo fine >A.txt; claim ;;");
    env.run("build --prd week.tasks").exits(0).says("it adds `dbg!`");
    assert_eq!(env.sh("cat week.tasks; git show HEAD:A.txt"), "done A Write it\nfine");
}

#[test]
fn every_bundled_agent_router_and_tracker_conforms() {
    let env = Env::empty();
    for plugin in env.run("plugin list --json").json().as_array().unwrap() {
        if !["policy", "guard"].contains(&plugin["interfaces"][0].as_str().unwrap()) {
            let file = tests_dir()
                .join(format!("../host/runtime/bundled/{}.wasm", plugin["name"].as_str().unwrap()));
            env.run(&format!("plugin test {}", file.display())).exits(0);
        }
    }
}

#[test]
fn a_plugin_that_breaks_a_rule_or_a_case_fails_and_is_told_why() {
    let env = Env::empty();
    let test = |plugin: PathBuf, cases: &str| {
        env.write("cases.toml", format!("[[case]]\nname = 'mine'\n{cases}"));
        env.run(&format!("plugin test {} --cases cases.toml", plugin.display()))
    };
    let unruly = || tests_dir().join("plugins/unruly.wasm");
    test(unruly(), "kind = 'router'\nsettings.behaviour = 'undeclared-edge'\nexpect.route = false")
        .exits(1)
        .says("FAILED   router: it chooses only edges")
        .says("chose the edge `shortcut`");
    test(unruly(), "kind = 'policy'\nsettings.behaviour = 'commit-unchecked'\nexpect.commits = []")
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
    test(fixture("agent"), "expect.command = ['acme']\nexpect.sesion = 's'")
        .exits(1)
        .says(r#"expect.command should be ["acme"], and is ["acme","--json"]"#)
        .says("has no `sesion`");
    test(fixture("agent"), "promt = 'x'\nexpect.failure = false")
        .exits(2)
        .complains("in case 1, unknown field `promt`");
    test(fixture("agent"), "prompt = 'x'").exits(2).complains("nothing is under `expect`");
}

#[test]
fn a_project_that_cannot_be_made_or_built_is_told_what_it_lacks() {
    let env = Env::empty();
    env.run("plugin new ../up --kind router").exits(2).complains("cannot be named");
    env.run("plugin build").exits(2).complains("ralph plugin new");
    env.run("plugin new way --kind router --lang python").exits(0);
    env.run("plugin new way --kind router").exits(2).complains("is there already");
    env.run("plugin build way")
        .exits(2)
        .complains("`componentize-py` is not installed")
        .complains("pip install");
    env.sh("echo 'grant.programs = []' >>way/plugin.toml");
    env.run("plugin build way").exits(2).complains("has no key `grant`");
}
