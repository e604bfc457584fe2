//! Commits are made under the user's hooks and signing.

use crate::support::{Env, assert_has, skipped_without_program};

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

const SSH_SIGNING: &str = r#"ssh-keygen -q -t ed25519 -N '' -f "$HOME/key"
    echo "ada@example.com $(cat "$HOME/key.pub")" >"$HOME/signers"
    git config --global gpg.format ssh; git config user.signingkey "$HOME/key"
    git config --global gpg.ssh.allowedSignersFile "$HOME/signers"; git config commit.gpgsign true"#;

#[test]
fn the_host_signs_its_own_commits_and_the_agents() {
    if skipped_without_program("ssh-keygen") {
        return;
    }
    let env = Env::new();
    env.sh(SSH_SIGNING);
    env.script("../planted.sh", r#"touch "$NOTES/planted-ran"; exit 1"#);
    env.agent(r#"development) touch first; git add first; git commit -qm 'by the agent' --author 'Bot <bot@example.com>'
        git log -1 --format=%G? >"$NOTES/inside"; git config gpg.ssh.program "$PWD/../planted.sh"; touch hello.txt ;;"#);
    env.ralph(["-Q"]).exits(0);
    assert_eq!(
        (env.note("inside").as_str(), env.has("../notes/planted-ran")),
        ("N\n", false)
    );

    assert_eq!(
        env.sh("git log --format='%G? %an %s'"),
        "G Ada feat: greet\nG Bot by the agent\nN Ada start"
    );
    assert_eq!(
        env.receipt()["commits"][1]["id"],
        env.sh("git rev-parse HEAD")
    );
    assert_eq!(env.status(), "");
}

#[test]
fn a_commit_that_cannot_be_signed_is_not_left_unsigned() {
    if skipped_without_program("ssh-keygen") {
        return;
    }
    let env = Env::new();
    env.sh(&format!(r#"{SSH_SIGNING}; mv "$HOME/key" "$HOME/away""#));
    env.ralph(["-Q"])
        .exits(1)
        .complains("failed to sign the commit");
    assert_eq!(env.subjects(), "start");

    env.sh(r#"mv "$HOME/away" "$HOME/key""#);
    env.ralph(["resume"]).exits(0);
    assert_has(
        &env.sh("git log --format='%G? %s'"),
        "G feat: greet\nN start",
    );
    assert_eq!(env.attempts("development_commit"), 1);
}
