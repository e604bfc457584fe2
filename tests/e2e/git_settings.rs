//! Commits are made under the user's hooks and signing.

use crate::support::Env;

#[test]
fn a_hooks_refusal_goes_to_the_agent() {
    let env = Env::new();
    env.script(
        ".git/hooks/commit-msg",
        r#"grep -q '^ABC-1' "$1" || { echo 'name a ticket'; exit 1; }"#,
    );
    env.agent(r#"development_commit) if grep -q 'name a ticket' "$prompt"; then submit '{"type": "commit", "subject": "ABC-1 greet"}'; fi ;;"#);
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
fn a_hook_cannot_slip_the_users_work_into_a_commit() {
    let env = Env::new();
    env.write("draft.txt", "mine");
    env.script(".git/hooks/pre-commit", "git add -A");
    env.ralph(["-Q"])
        .exits(1)
        .complains("a git hook added your uncommitted work to the commit: `draft.txt`");
    assert_eq!(
        (env.subjects().as_str(), env.status().as_str()),
        ("start", "?? draft.txt")
    );
}
