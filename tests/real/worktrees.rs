//! `--worktree`: a run on a branch of its own, away from the user's checkout.

use crate::support::Output;
use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, in_tiers};

const CHECKOUT: &str =
    "git branch --show-current; git rev-parse HEAD; git status --porcelain -uall; git diff";

#[test]
fn two_runs_share_a_repository_and_leave_the_checkout_alone() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        env.pipe("meet");
        env.agent(
            r#"development) echo >"$NOTES/meet"; echo hello >hello.txt
            touch "$NOTES/../project/escaped"; true ;;
loop) cat "$NOTES/meet"; echo loop >loop.txt; echo RALPH_COMPLETE ;;"#,
        );
        env.sh("echo mine >>notes.txt; echo 'Write hello.txt, please.' >PROMPT.md");
        let before = env.sh(CHECKOUT);
        let pipeline = env.spawn(["-Q", "--worktree", "--branch=greeting"]);
        env.ralph(["run", "Loop.", "--worktree"])
            .exits(0)
            .complains("uncommitted changes to `PROMPT.md`, `notes.txt`")
            .complains("The work is on the branch `ralph/");
        Output::wait(pipeline).exits(0);

        assert_eq!(env.sh(CHECKOUT), before);
        assert!(env.note("prompt-planning").contains("please"));
        assert_eq!(
            env.sh("for b in greeting $(git branch --list 'ralph/*'); \
            do git diff --name-only main $b; done | grep -v escaped"),
            "hello.txt\nloop.txt"
        );
        env.assert_no_worktree();
    });
}
