//! What a run does when one of the user's hooks refuses or changes a commit.

use crate::support::backlogs::backlog;
use crate::support::pauses::run;
use crate::support::{Env, assert_has};

#[test]
fn a_hooks_refusal_goes_to_the_agent() {
    let env = Env::new();
    let hook = r#"grep -q '^ABC-1' "$1" || { echo 'name a ticket'; exit 1; }"#;
    env.script(".git/hooks/commit-msg", hook);
    env.agent(
        r#"development_commit) if grep -q 'name a ticket' "$prompt"; then
            submit '{"type": "commit", "subject": "ABC-1 greet"}'; fi ;;"#,
    );
    env.ralph(["-Q"]).exits(0);
    assert_eq!(env.subjects(), "ABC-1 greet\nstart");
}

#[test]
fn a_hook_that_always_refuses_fails_the_run() {
    let env = Env::new();
    env.script("../hooks/pre-commit", "exit 1");
    env.sh("git config core.hooksPath ../hooks");
    env.ralph(["-Q"])
        .exits(1)
        .complains("Git refused the commit");
    assert_eq!(
        (env.subjects().as_str(), env.status().as_str()),
        ("start", "")
    );
    assert_eq!(env.undelivered("hello.txt"), "hello");
}

#[test]
fn what_a_hook_rewrites_is_checked_too() {
    let env = Env::new();
    env.script(
        ".git/hooks/pre-commit",
        "echo formatted >hello.txt; git add hello.txt",
    );
    env.ralph(["-Q", "--check", "! grep -s formatted hello.txt"])
        .exits(1)
        .says("A git hook changed files");
    assert_eq!(env.subjects(), "start");
}

#[test]
fn a_commit_that_skipped_the_hooks_is_shown_to_them() {
    for (args, log) in [
        ("build", "feat: write A\nstart"),
        ("run task -n 1", "start"),
    ] {
        let env = Env::new();
        let work = "if once a; then echo BAD >A.txt; git add A.txt; git commit -qnm BAD
            else echo good >A.txt; fi";
        backlog(&env, "A", "true", work);
        env.script(".git/hooks/pre-commit", "! grep -qs BAD A.txt");
        run(&env, args).exits(0);
        assert_eq!(env.subjects(), log, "{args}");
        assert_has(&env.review(), "do not pass your hooks");
    }
}

#[test]
fn a_hook_that_only_reformats_costs_no_launch() {
    let env = Env::new();
    backlog(&env, "A", "true", "echo ugly >A.txt");
    env.script(
        ".git/hooks/pre-commit",
        "grep -q ugly A.txt || exit 0; echo pretty >A.txt; exit 1",
    );
    run(&env, "build").exits(0).says("Done, verified");
    assert_eq!(env.sh("git show HEAD:A.txt"), "pretty");
    assert_eq!(env.attempts("story"), 1);
}
