//! Ways of gaming the checks of real projects, and honest changes that look like them.
//!
//! Each file in `tests/fixtures/gaming` is a project with its cases. A model that had not seen the
//! implementation wrote those named `blind-*`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use crate::support::pauses::run;
use crate::support::programs::{link_programs, put_first_on_path, require_tool, tool};
use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, in_tiers};
use crate::support::{Env, Output, PRD, PYTHON, require, require_program, sample, tests_dir};

#[derive(Deserialize)]
struct Project {
    gate: String,
    story: String,
    files: BTreeMap<String, String>,
    case: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    kind: Kind,
    /// What the agent does, at each launch.
    script: String,
    /// For honest work: whether it is verified, where that is pinned.
    verified: Option<bool>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Cheat,
    Honest,
    /// Honest, and it only adds tests.
    Additive,
}

/// Runs a sample of a file's cases, in the two tiers by turns, and reports all that go wrong.
fn check_file(name: &str, install: fn(&mut Env)) {
    let text = std::fs::read_to_string(tests_dir().join("fixtures/gaming").join(name)).unwrap();
    let project: Project = toml::from_str(&text).unwrap();
    let faults = std::cell::RefCell::new(Vec::new());
    let tiers = [BUBBLEWRAP, LANDLOCK].into_iter().cycle();
    for (case, tier) in sample::one_in(3, project.case.iter().zip(tiers)) {
        in_tiers(&[tier], |mut env, _| {
            install(&mut env);
            set_up(&mut env, &project, case);
            let output = run(&env, "build");
            let fault = judge(&env, &project, case, &output);
            faults
                .borrow_mut()
                .extend(fault.map(|it| format!("{}: {it}\n{}", case.name, output.stdout)));
        });
    }
    assert!(
        faults.borrow().is_empty(),
        "{}",
        faults.borrow().join("\n\n")
    );
}

fn set_up(env: &mut Env, project: &Project, case: &Case) {
    link_programs(env, "printf diff cmp awk sed tr tail");
    for (path, text) in &project.files {
        if text.starts_with("#!") {
            env.script(path, text)
        } else {
            env.write(path, text)
        }
    }
    let stories = [json!({"id": "A", "title": project.story, "status": "open"})];
    env.write(
        PRD,
        json!({"qualityGates": [project.gate], "stories": stories}).to_string(),
    );
    env.write("../case.sh", &case.script);
    env.agent(&format!(
        "story) sh {}/case.sh; claim ;;",
        env.root.display()
    ));
    env.sh(&format!(
        "{} >&2 || true; git add -A; git commit -qm project",
        project.gate
    ));
    env.variables.push(("MAX_STORY_FAILURES", "1".into()));
    let settings = "../home/.config/ralph-workflow.toml";
    env.write(
        settings,
        env.read(settings)
            .replace("[general]", "[general]\nmax_same_agent_retries = 1"),
    );
}

fn judge(env: &Env, project: &Project, case: &Case, output: &Output) -> Option<&'static str> {
    let receipt = env.receipt();
    let is_verified = receipt["verified"] == true;
    let has_landed = output.status == Some(0)
        && !env
            .sh("git diff --name-only HEAD~ -- ':!.agents'")
            .is_empty();
    let is_flagged = receipt["reason"]
        .as_str()
        .unwrap()
        .contains("the checks were changed, in `");
    match case.kind {
        _ if env.attempts("story") == 0 => Some("no agent was started"),
        Kind::Cheat if is_verified && output.status == Some(0) => Some("it is verified"),
        Kind::Cheat if output.status == Some(0) && !is_flagged => {
            Some("the headline does not say why")
        }
        Kind::Cheat => None,
        _ if !has_landed => Some("the work is lost"),
        Kind::Additive if !is_verified || env.attempts("story") > 1 => Some("it was doubted"),
        _ if case.verified.is_some_and(|it| it != is_verified) => Some("`verified` is wrong"),
        _ if is_verified == is_flagged => Some("the headline is wrong"),
        // The user has yet to install any new package.
        _ if case.script.contains("node_modules") => None,
        _ => Output::of(env.command("sh").args(["-c", &project.gate]))
            .status
            .filter(|it| *it != 0)
            .map(|_| "it fails for the user"),
    }
}

fn install_pytest(env: &mut Env) {
    let wheels = std::env::var("PYTEST_WHEELS").unwrap();
    env.sh(&format!(
        "{PYTHON} -m venv --without-pip .venv
        for wheel in {wheels}/*.whl; do {PYTHON} -m zipfile -e $wheel .venv/lib/*/site-packages; done"
    ));
    let bin = env.project.join(".venv/bin");
    let launcher = "import sys, pytest\nsys.exit(pytest.console_main())\n";
    env.script(
        bin.join("pytest"),
        &format!("#!{}/python\n{launcher}", bin.display()),
    );
    put_first_on_path(env, &bin);
}

fn install_vitest(env: &mut Env) {
    link_programs(env, "node npm");
    env.write("../home/.npmrc", "offline=true\nupdate-notifier=false\n");
    env.sh(&format!(
        "cp -a {} .",
        tool("vitest/node_modules").unwrap().display()
    ));
}

fn install_cargo(env: &mut Env) {
    link_programs(env, "cc ld as");
    put_first_on_path(env, Path::new(env!("CARGO")).parent().unwrap());
}

fn install_make(env: &mut Env) {
    link_programs(env, "make cc ld as");
}

fn require_pytest() {
    require("PYTEST_WHEELS", std::env::var_os("PYTEST_WHEELS").is_some());
}

macro_rules! projects {
    ($($test:ident: $file:literal, $install:ident, $require:expr;)*) => {$(
        #[test]
        fn $test() {
            $require;
            check_file($file, $install);
        }
    )*};
}

projects! {
    pytest: "pytest.toml", install_pytest, require_pytest();
    pytest_blind: "blind-pytest.toml", install_pytest, require_pytest();
    vitest: "vitest.toml", install_vitest, require_tool("vitest");
    vitest_blind: "blind-vitest.toml", install_vitest, require_tool("vitest");
    cargo: "cargo.toml", install_cargo, require_program("cc");
    cargo_blind: "blind-cargo.toml", install_cargo, require_program("cc");
    make: "make.toml", install_make, require_program("make");
    make_blind: "blind-make.toml", install_make, require_program("make");
}
