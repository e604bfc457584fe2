//! Budgets and progress where real processes and real files decide.

use std::io::{BufRead, BufReader};

use crate::support::Env;

#[test]
fn work_on_a_file_that_was_already_uncommitted_is_progress() {
    let env = Env::with_prd();
    env.agent("loop | story) echo x >>app.py ;;");
    env.write("app.py", "mine\n");
    env.ralph(["run", "task", "-d", "0", "-n", "6"])
        .exits(3)
        .complains("reached its cap");
    env.ralph(["build", "--no-commit"]).exits(0);
}

#[test]
fn the_time_limit_ends_a_check() {
    let env = Env::new();
    env.ralph(["run", "task", "--check", "sleep 600", "--max-time", "1"])
        .exits(3)
        .complains("its time budget of 1.0 s");
}

#[test]
fn the_time_limit_ends_a_hook() {
    let env = Env::new();
    env.pipe("never");
    env.script(
        ".git/hooks/pre-commit",
        "touch $NOTES/hooked; cat $NOTES/never",
    );
    env.ralph(["run", "task", "--commit", "--max-time", "8s"])
        .exits(3)
        .complains("its time budget");
    assert!(env.has("../notes/hooked"));
    assert_eq!(env.subjects(), "start");
}

#[test]
fn what_a_killed_attempt_had_used_still_counts() {
    let env = Env::new();
    env.fake_claude("used 900; sleep 600");
    let mut run = env.spawn([
        "run",
        "task",
        "--agent",
        "claude",
        "--max-tokens",
        "1000",
        "--json",
    ]);
    let mut records = BufReader::new(run.stdout.take().unwrap()).lines();
    assert!(records.any(|line| line.unwrap().contains("attempt-progress")));
    run.kill().unwrap();
    run.wait().unwrap();
    env.ralph(["receipt"])
        .says("it was killed")
        .says("`ralph undo`");
    env.ralph(["resume"]).exits(3).complains("used 1800 tokens");
}
