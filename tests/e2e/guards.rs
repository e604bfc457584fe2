//! Guards on the real workspace: they see the backlog's changes, and need no git repository.

use crate::support::{Env, PRD, assert_has};

/// A GitHub token, in two parts so that this file holds none.
const KEY: &str = concat!("ghp_", "0123456789abcdefghijABCDEFGHIJ012345");

#[test]
fn a_key_in_the_prd_or_in_the_agents_own_history_is_not_committed() {
    let env = Env::with_prd();
    env.agent(&format!(
        r#"story) if [ $RALPH_STORY = B ]; then
            echo {KEY} >B.txt; git add B.txt; git commit -qm add
            echo b >B.txt; git commit -qm hide B.txt
        elif once first; then
            touch A.txt; edit {PRD} 's/"Write A"/&, "notes": "{KEY}"/'
        else
            edit {PRD} 's/{KEY}//'
        fi ;;"#
    ));
    env.ralph(["build", "2"]).exits(0);
    assert_eq!(env.subjects(), "feat: write B\nfeat: write A\nstart");
    assert!(!env.sh("git log -p").contains(KEY));
    let review = env.review();
    assert_has(&review, &format!("Refused along the way: `{PRD}:"));
    assert_has(&review, "`: it holds a GitHub token");
    assert_has(&review, "commits hold what a guard blocks");
}

#[test]
fn a_protected_path_refuses_the_claim_even_outside_git() {
    let env = Env::new();
    env.sh("rm -r .git");
    env.write(
        ".agent/ralph-workflow.toml",
        "guards.protect-paths.paths = ['*.txt']",
    );
    env.agent(
        r#"loop) if once first; then mv notes.txt "$NOTES"; else mv "$NOTES/notes.txt" .; fi
        echo RALPH_COMPLETE ;;"#,
    );
    env.ralph(["run", "task"]).exits(0);
    assert_eq!(env.attempts("loop"), 2);
    assert_has(
        &env.note("prompt-loop"),
        "`notes.txt`: it is protected by `*.txt`",
    );
}
