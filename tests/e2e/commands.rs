//! `demo`, `init` and `doctor`.

use crate::support::{Env, assert_has};

#[test]
fn the_demo_needs_nothing_and_shows_a_claim_refused() {
    let mut env = Env::empty();
    env.sh("printf '[commit]\\ngpgsign = true\\n' >~/.gitconfig");
    env.write("../home/.config/ralph-workflow.toml", "checks = ['false']");
    let output = env
        .ralph(["demo", "sample"])
        .exits(0)
        .says("The agent is scripted")
        .says("Done, verified");
    let (before, after) = output
        .stdout
        .split_once("refused: The check `./test.sh` fails")
        .unwrap();
    assert_has(before, "all tests pass!");
    assert_has(after, "committed: ");
    env.ralph(["demo", "sample"])
        .exits(2)
        .complains("is not empty");

    env.project.push("sample");
    assert_eq!(
        env.sh("./test.sh; git status --porcelain; git rev-list --count HEAD"),
        "2"
    );
    assert_eq!(env.receipt()["usage"][0]["agent"], "scripted");
}

#[test]
fn init_detects_agents_and_tests_and_overwrites_nothing() {
    let env = Env::empty();
    env.sh("git init -q; touch Cargo.toml");
    env.script("../bin/codex", "exit 1");
    env.ralph(["init"])
        .exits(0)
        .says("Agents: `codex`")
        .says("Check: `cargo test`")
        .says("Wrote `PROMPT.md`");
    let settings = env.read(".agent/ralph-workflow.toml");
    assert_has(&settings, "\nagent = [\"codex\"]\n");
    assert_has(&settings, "\n[[checks]]\ncommand = \"cargo test\"\n");

    env.write("PROMPT.md", "mine");
    env.ralph(["init"]).exits(0).says("Kept your `PROMPT.md`");
    assert_eq!(env.read("PROMPT.md"), "mine");
    assert_eq!(env.sh("git rev-list --all"), "");
}

#[test]
fn what_init_writes_runs_without_a_warning() {
    for setup in ["true", "printf 'test:\\n' >Makefile"] {
        let env = Env::new();
        env.sh(setup);
        env.script("../bin/make", "true");
        env.ralph(["init"]).exits(0);
        assert_eq!(env.ralph(["-Q", "--sandbox", "off"]).exits(0).stderr, "");
        assert_eq!(env.receipt()["verified"], setup != "true");
    }
}

#[test]
fn doctor_names_every_error_with_its_hint() {
    let output = Env::empty()
        .ralph(["doctor"])
        .exits(1)
        .says("no agent is installed")
        .says("npm install -g");
    output.says("Run `git init`").says("Run `ralph init`");

    let env = Env::new();
    env.ralph(["doctor"])
        .exits(0)
        .says("would go unverified")
        .says(" plugins load");
    env.write(
        ".agent/ralph-workflow.toml",
        "checks = ['pytest -q', 'cd sub && true']",
    );
    let findings = env.ralph(["doctor", "--json"]).exits(1).json();
    let errors: Vec<_> = findings
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["health"] == "error")
        .collect();
    assert_eq!(errors.len(), 1);
    assert_has(errors[0]["message"].as_str().unwrap(), "needs `pytest`");
    assert_eq!(env.note("phases"), "");
}

#[test]
fn a_task_needs_no_quotes() {
    let env = Env::new();
    env.ralph(["-Q", "fix", "the", "build"])
        .exits(0)
        .says("fix the build");
    env.ralph(["run", "mend", "the", "tests"])
        .exits(0)
        .says("mend the tests");
}

#[test]
fn init_refuses_the_home_folder() {
    let mut env = Env::empty();
    env.project = env.root.join("home");
    env.ralph(["init"])
        .exits(2)
        .complains("this is your home folder");
    assert!(!env.has("PROMPT.md") && !env.has(".gitignore"));
}
