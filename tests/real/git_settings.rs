//! Commits are made under the user's hooks and signing.

use crate::support::{Env, assert_has, require_program};

const SSH_SIGNING: &str = r#"ssh-keygen -q -t ed25519 -N '' -f "$HOME/key"
    echo "ada@example.com $(cat "$HOME/key.pub")" >"$HOME/signers"
    git config --global gpg.format ssh; git config user.signingkey "$HOME/key"
    git config --global gpg.ssh.allowedSignersFile "$HOME/signers"
    git config commit.gpgsign true"#;

#[test]
fn the_host_signs_its_own_commits_and_the_agents() {
    require_program("ssh-keygen");
    let env = Env::new();
    env.sh(SSH_SIGNING);
    env.script("../planted.sh", r#"touch "$NOTES/planted-ran"; exit 1"#);
    env.agent(
        r#"development) touch first; git add first
        git commit -qm 'by the agent' --author 'Bot <bot@example.com>'
        git log -1 --format=%G? >"$NOTES/inside"
        git config gpg.ssh.program "$PWD/../planted.sh"
        touch hello.txt ;;"#,
    );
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
    require_program("ssh-keygen");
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
