//! `--worktree`: a run on a branch of its own, away from the user's checkout.

use crate::support::{Env, PRD};

#[test]
fn one_that_stops_is_resumed_and_undo_moves_its_branch_back() {
    let env = Env::new();
    env.agent(
        r#"development) echo half >>hello.txt
        once cut && signal TERM && cat "$NOTES/never"; true ;;"#,
    );
    env.pipe("never");
    env.ralph(["-Q", "--worktree", "--branch=work"])
        .exits(130)
        .complains("The work is on the branch `work`");
    env.ralph(["resume"]).exits(0);
    assert_eq!(
        (env.sh("git show work:hello.txt"), env.has("hello.txt")),
        ("half\nhalf".into(), false)
    );
    env.assert_no_worktree();
    env.ralph(["undo", "--yes"]).exits(0);
    assert_eq!(env.sh("git rev-parse work"), env.sh("git rev-parse main"));
    env.assert_no_worktree();
}

#[test]
fn stories_go_on_in_it_one_command_after_another_and_side_by_side() {
    let env = Env::with_prd();
    env.ralph(["build", "1", "--worktree"]).exits(0);
    env.ralph(["build", "--worktree", "--jobs", "2"]).exits(0);
    let branch = env.sh("git for-each-ref --format='%(refname:short)' refs/heads/ralph");
    assert_eq!(
        env.sh(&format!(
            "git rev-list --count {branch}; git show {branch}:{PRD} | grep -c '\"done\"'"
        )),
        "4\n3"
    );
    assert_eq!(
        (env.status(), env.subjects()),
        (String::new(), "start".into())
    );
    env.assert_no_worktree();
    env.ralph(["build", "--worktree"])
        .exits(2)
        .complains("would be built again")
        .complains(&format!("--branch={branch}"));
}

#[test]
fn an_untracked_prd_gets_its_statuses_where_it_is() {
    let env = Env::with_prd();
    env.sh("git rm -q --cached -r .agents; git commit -q --amend -m start");
    env.ralph(["build", "--worktree", "--branch=letters", "-j2"])
        .exits(0);
    assert_eq!(
        (env.buckets(), env.sh("git diff --name-only main letters")),
        ("B:done A:done C:done".into(), "A.txt\nB.txt\nC.txt".into())
    );
}

#[test]
fn what_cannot_work_is_refused_and_leaves_no_worktree() {
    let env = Env::new();
    env.ralph(["-Q", "--worktree", "--branch=main"])
        .exits(2)
        .complains("your checkout is on `main`");
    env.ralph(["-Q", "--worktree", "--branch=a..b"])
        .exits(2)
        .complains("cannot be named");
    env.write(".agent/ralph-workflow.toml", "worktree.setup = 'false'");
    env.ralph(["-Q", "--worktree"])
        .exits(2)
        .complains("the set-up of the run's checkout");
    env.assert_no_worktree();
    assert_eq!(env.sh("git branch"), "* main");
}
