//! Checks in a real checkout: what they write, what git ignores, and who may change them.

use crate::support::{Env, assert_has};

#[test]
fn an_agent_cannot_edit_the_checks_away() {
    let env = Env::new();
    env.write(".agent/ralph-workflow.toml", "checks = ['false']");
    env.agent("development) echo >.agent/ralph-workflow.toml ;;");
    env.ralph(["-Q"]).exits(1);
    env.ralph(["resume"]).exits(1);
}

#[test]
fn a_failure_repaired_in_ignored_files_is_noticed() {
    let env = Env::new();
    env.sh("echo deps/ >.gitignore; mkdir deps; echo lib >mix.lock");
    env.agent("development) mkdir -p deps/lib; touch deps/lib/installed ;;");
    env.ralph(["-Q", "--check", "test -e deps/lib/installed"])
        .exits(0)
        .says("Done, verified");
}

#[test]
fn what_a_check_writes_is_not_committed() {
    let env = Env::new();
    env.ralph(["--check", "mkdir -p out; echo $$ >>out/report"])
        .exits(0)
        .says("Done, verified");
    assert_eq!(
        (env.subjects().as_str(), env.committed().as_str()),
        ("feat: greet\nstart", "hello.txt")
    );
    assert_has(
        &env.review(),
        "Written by the checks, and not ignored by git: `out/report`",
    );
    assert_eq!(env.read(env.copy().join("out/report")).lines().count(), 2);
}
