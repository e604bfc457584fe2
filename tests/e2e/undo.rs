//! `ralph undo`, and the pruning of what it needs.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::support::backlogs::{
    LOOP, RETITLE, SLOW_STORY, backlog, in_any_tier, is_shelved, run_while_user,
};
use crate::support::pauses::{run, stories_in};
use crate::support::{Env, PRD, assert_has};

#[test]
fn in_place_the_receipt_says_what_was_destroyed_and_undo_asks_and_can_be_undone() {
    let env = Env::new().in_place();
    env.sh(
        "echo '*.env' >.gitignore; git add -A; git commit -qm ignore; echo key >my.env
        echo one >>notes.txt; git add notes.txt; echo two >>notes.txt; echo draft >draft.txt",
    );
    let state = || env.sh("git rev-parse HEAD; git diff --cached; git status -suall; cat *.txt");
    let before = state();
    env.agent("loop) git clean -qfdx; git commit -qam own; echo RALPH_COMPLETE ;;");
    env.ralph(["run", "task"])
        .exits(0)
        .says("Unsaved  what git ignores is in no snapshot: `my.env`");
    let review = env.review();
    assert_has(&review, "or use `ralph undo`");
    assert_has(&review, "The agent deleted `my.env`, which git ignores");
    env.write("later.txt", "later\n");
    let after = state();

    env.ralph(["undo"])
        .exits(2)
        .complains("add `--yes`")
        .complains("`later.txt`");
    assert_eq!(state(), after);
    env.ralph(["undo", "--yes"]).exits(0);
    assert_eq!(state(), before);
    env.ralph(["undo", "--yes"]).exits(0);
    assert_eq!(state(), after);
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
fn undo_keeps_what_the_user_changed_in_the_backlog_and_can_be_undone() {
    for set_up in [
        "true",
        "git rm -qr --cached .agents; git commit -qm untrack",
    ] {
        let env = Env::new();
        backlog(&env, "A BA", "true", SLOW_STORY);
        env.sh(set_up);
        run_while_user(&env, "build 1", RETITLE).exits(0);
        for (buckets, landed) in [("A:ready B:blocked", ""), ("A:done B:ready", "A")] {
            run(&env, "undo --yes").exits(0);
            assert_has(&env.read(PRD), "By the user");
            assert_eq!(env.buckets(), buckets, "{set_up}");
            assert_eq!(stories_in(&env, "main"), landed, "{set_up}");
        }
    }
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

/// Makes the latest run look as if it had ended so many days ago. Returns its directory.
fn age_latest_run(env: &Env, days: u32) -> std::path::PathBuf {
    let directory = env.run_dir();
    let journal = File::options()
        .append(true)
        .open(directory.join("journal.jsonl"));
    let ended = SystemTime::now() - Duration::from_hours(24) * days;
    journal.unwrap().set_modified(ended).unwrap();
    directory
}

#[test]
fn old_runs_are_pruned_unless_they_hold_the_users_work() {
    let env = Env::new();
    let aged = |days: u32, habit: &str, flag: &str| {
        env.sh("touch draft");
        env.agent(&format!(
            "loop) {habit}; echo x >>hello.txt; echo RALPH_COMPLETE ;;"
        ));
        run(&env, &format!("{LOOP} {flag}")).exits(0);
        age_latest_run(&env, days)
    };
    let runs = [
        aged(29, "true", "--commit"),
        aged(31, "true", "--commit"),
        aged(366, "true", "--commit"),
        aged(366, "rm draft", "--in-place"),
    ];
    // A run that belongs to a loop is kept for as long as the loop is.
    env.sh("rm -r ~/.ralph/pruned ~/.ralph/loops");
    env.ralph(["run", "task"]).exits(0);
    let has = |name| runs.each_ref().map(|run| run.join(name).exists());
    assert_eq!(has("journal.jsonl"), [true, true, false, true]);
    assert_eq!(has("snapshots"), [true, false, false, true]);
    let id = runs[1].file_name().unwrap().to_str().unwrap();
    env.ralph(["receipt", id]).exits(0);
    env.ralph(["undo", id, "-y"])
        .exits(2)
        .complains("only its journal is left");
}

#[test]
fn what_a_run_in_place_shelved_is_not_pruned_without_notice() {
    in_any_tier(|env| {
        env.general("in_place = true");
        run(&env, "trust --yes").exits(0);
        backlog(&env, "A", "test ! -e A.txt", SLOW_STORY);
        run_while_user(&env, "build", "echo only copy >draft.txt").exits(3);
        assert!(is_shelved(&env, "only copy"));
        let old = age_latest_run(&env, 400);
        env.sh("rm ~/.ralph/pruned");

        let output = run(&env, LOOP).exits(0);
        let is_kept = !env
            .sh(&format!("grep -rl 'only copy' {old:?}/shelves || true"))
            .is_empty();
        let id = old.file_name().unwrap().to_str().unwrap();
        let is_named = (output.stdout + &output.stderr).contains(id);
        assert!(is_kept || is_named, "the shelf was pruned in silence");
    });
}

#[test]
fn a_merge_that_an_agent_leaves_half_done_is_no_success_and_is_cleared_away() {
    for args in [
        ["run", "task", "-n", "1"],
        ["build", "1", "--agent", "custom"],
    ] {
        let env = Env::with_prd();
        env.sh(
            "git switch -qc side; echo side >notes.txt; git commit -qam side
            git switch -q main; echo main >notes.txt; git commit -qam main",
        );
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
