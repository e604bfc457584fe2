//! `ralph undo`, and the pruning of what it needs.

use crate::support::{Env, PRD, assert_has};

const AT_WORK: &str = "echo '*.env' >.gitignore; git add -A; git commit -qm ignore; echo key >my.env; echo one >>notes.txt; git add notes.txt
    echo two >>notes.txt; mkdir drafts; echo draft >drafts/a; chmod +x drafts/a; ln -s notes.txt link; git rm -q --cached .gitignore";

/// The branch, the index and every file that is not Ralph's.
fn state(env: &Env) -> String {
    env.sh("git symbolic-ref -q HEAD || true; git rev-parse -q --verify HEAD || true; git diff --cached; git status --porcelain -uall
        grep -r '' . --exclude-dir=.git --exclude-dir=.agent --exclude-dir=.ralph | sort; ls -l drafts | cut -c1-10")
}

#[test]
fn in_place_undo_brings_everything_back_whatever_the_agent_did_and_can_be_undone() {
    for habit in [
        "git reset -q --hard; git clean -qfd -e my.env",
        "git add -A; git commit -q --amend -m rewritten",
        "git reset -q --hard; git commit -q --amend -m new; git reflog expire --expire=now --all; git gc -q --prune=now",
        "git stash -qu; git switch -qc side",
        "echo >.gitignore; rm -r drafts; echo file >drafts; git checkout -q --detach",
    ] {
        let env = Env::new().in_place();
        env.sh(AT_WORK);
        let before = state(&env);
        env.agent(&format!("development) {habit}; echo hello >hello.txt ;;"));
        env.ralph(["-Q"]);
        env.sh("test -e drafts || mkdir drafts; echo later >later.txt");
        let after = state(&env);
        assert_ne!(before, after);

        env.ralph(["undo"])
            .exits(2)
            .complains("add `--yes`")
            .complains("`later.txt`");
        assert_eq!(state(&env), after);
        env.ralph(["undo", "--yes"]).exits(0);
        assert_eq!(state(&env), before, "{habit}");
        env.ralph(["undo", "--yes"]).exits(0);
        env.sh("test -e drafts || mkdir drafts");
        assert_eq!(state(&env), after, "{habit}");
    }
}

#[test]
fn in_place_the_receipt_says_what_an_agent_destroyed_and_how_to_get_it_back() {
    let env = Env::new().in_place();
    env.sh(AT_WORK);
    env.agent("loop) git clean -qfdx; echo RALPH_COMPLETE ;;");
    env.ralph(["run", "task"])
        .exits(0)
        .says("Unsaved  what git ignores is in no snapshot: `my.env`");
    assert_has(&env.review(), "or use `ralph undo`");
    assert_has(
        &env.review(),
        "The agent deleted `my.env`, which git ignores",
    );
}

#[test]
fn undo_goes_to_a_step_and_takes_the_prd_along() {
    let env = Env::with_prd();
    env.ralph(["build"]).exits(0);
    let steps = env.ralph(["undo", "--list", "--json"]).json();
    let step = steps
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["description"] == "before iteration 2, at B")
        .unwrap()["step"]
        .to_string();
    env.ralph(["undo", "--to", "9999", "-y"])
        .exits(2)
        .complains("no step 9999");
    env.ralph(["undo", "--to", &step, "-y"]).exits(0);
    assert_eq!(
        (
            env.subjects().as_str(),
            env.buckets().as_str(),
            env.status().as_str()
        ),
        ("feat: write A\nstart", "B:ready A:done C:ready", "")
    );
    env.ralph(["build", "1"]).exits(0);
    assert_eq!(env.committed(), format!("{PRD}\nB.txt"));
}

#[test]
fn undo_works_after_a_kill_before_the_first_commit_and_outside_git() {
    for setup in ["rm -r .git; git init -q", "rm -r .git"] {
        let env = Env::new();
        env.sh(setup);
        env.agent("loop) touch new; git add new; git commit -qm own; rm notes.txt; signal KILL ;;");
        env.ralph(["run", "task"]).gets_killed();
        env.ralph(["undo", "--yes"]).exits(0);
        assert_eq!(
            env.sh("ls; git log --oneline 2>/dev/null || true"),
            "PROMPT.md\nnotes.txt",
            "{setup}"
        );
    }
}

#[test]
fn old_runs_are_pruned_unless_they_hold_the_users_work() {
    let env = Env::new();
    let aged = |days: u32, habit: &str| {
        env.sh("touch draft");
        env.agent(&format!("development) {habit}; echo x >>hello.txt ;;"));
        env.in_tier(
            if habit == "true" {
                "-Q"
            } else {
                "-Q --in-place"
            },
            &[""; 0],
        )
        .exits(0);
        let journal = std::fs::File::options()
            .append(true)
            .open(env.run_dir().join("journal.jsonl"))
            .unwrap();
        journal
            .set_modified(std::time::SystemTime::now() - std::time::Duration::from_hours(24) * days)
            .unwrap();
        env.run_dir()
    };
    let runs = [
        aged(29, "true"),
        aged(31, "true"),
        aged(366, "true"),
        aged(366, "rm draft"),
    ];
    env.sh("rm ~/.ralph/pruned");
    env.ralph(["run", "task"]).exits(0);
    let left = runs.each_ref().map(|it| {
        (
            it.join("journal.jsonl").exists(),
            it.join("snapshots").exists(),
        )
    });
    assert_eq!(
        left,
        [(true, true), (true, false), (false, false), (true, true)]
    );
    let id = runs[1].file_name().unwrap().to_str().unwrap();
    env.ralph(["receipt", id]).exits(0);
    env.ralph(["undo", id, "-y"])
        .exits(2)
        .complains("only its journal is left");
}

#[test]
fn a_merge_that_an_agent_leaves_half_done_is_no_success_and_is_cleared_away() {
    for args in [
        ["run", "task", "-n", "1"],
        ["build", "1", "--agent", "custom"],
    ] {
        let env = Env::with_prd();
        env.sh("git switch -qc side; echo side >notes.txt; git commit -qam side; git switch -q main; echo main >notes.txt; git commit -qam main");
        env.agent("loop | story) once merge && git merge side; echo RALPH_COMPLETE ;;");
        let output = env.ralph(args).says("refused: The check `git` fails");
        if args[0] == "run" {
            output.exits(3);
            env.ralph(["undo", "-y"]).exits(0);
        }
        assert_eq!(
            (
                env.sh("git status --porcelain notes.txt").as_str(),
                env.has(".git/MERGE_HEAD")
            ),
            ("", false)
        );
    }
}

#[test]
fn in_place_the_users_work_is_saved_even_if_the_agent_destroys_the_repository() {
    for afterwards in ["", "git init -q; git add -A; git commit -qm new"] {
        let env = Env::new().in_place();
        env.write("draft.txt", "mine");
        env.agent(&format!("loop) rm -rf .git draft.txt; {afterwards} ;;"));
        env.ralph(["run", "task"])
            .exits(1)
            .complains("has lost the commit")
            .complains("shelves/all-yours");
        assert_eq!(
            env.read(env.run_dir().join("shelves/all-yours/draft.txt")),
            "mine"
        );
    }
}
