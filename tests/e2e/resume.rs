//! Stops, kills and `ralph resume`.

use std::io::{BufRead, BufReader, Write};

use crate::support::{Env, assert_has};

#[test]
fn a_kill_during_an_attempt_repeats_only_that_attempt() {
    let env = Env::new();
    env.write("draft.txt", "mine");
    env.agent(
        "development) if once die; then touch half.txt; git add -A; \
        git commit -qm wip; signal KILL; fi; touch hello.txt ;;",
    );
    env.ralph(["-Q"]).gets_killed();
    assert_eq!(env.receipt()["result"], "unfinished");

    let mut journal = std::fs::OpenOptions::new()
        .append(true)
        .open(env.run_dir().join("journal.jsonl"))
        .unwrap();
    journal.write_all(br#"{"seq":99,"torn"#).unwrap();
    env.ralph(["resume"]).exits(0);
    assert_eq!(
        (env.attempts("planning"), env.attempts("development")),
        (1, 2)
    );
    assert_eq!(
        (env.committed().as_str(), env.status().as_str()),
        ("half.txt\nhello.txt", "?? draft.txt")
    );
    env.ralph(["resume"])
        .exits(0)
        .complains("nothing to resume");
}

#[test]
fn the_first_ctrl_c_lets_the_attempt_finish_and_meanwhile_a_second_run_is_refused() {
    let env = Env::new();
    env.sh(r#"mkfifo "$NOTES/go""#);
    env.agent(r#"development) signal INT; cat "$NOTES/go"; touch hello.txt ;;"#);
    let mut first = env.spawn(["-Q"]);
    let mut remarks = BufReader::new(first.stderr.take().unwrap()).lines();
    assert_has(&remarks.next().unwrap().unwrap(), "Press Ctrl-C again");

    let holder = format!(
        "run {} (process {}) is working in",
        env.receipt()["run"].as_str().unwrap(),
        first.id()
    );
    env.ralph(["-Q"]).exits(2).complains(&holder);
    env.ralph(["resume"]).exits(2).complains(&holder);

    env.write("../notes/go", "");
    assert_eq!(first.wait().unwrap().code(), Some(130));
    env.ralph(["resume"]).exits(0);
    assert_eq!(
        (env.attempts("development"), env.committed().as_str()),
        (1, "hello.txt")
    );
}

#[test]
fn a_run_keeps_its_configuration_unless_it_is_reloaded() {
    let env = Env::new();
    env.write(
        ".agent/ralph-workflow.toml",
        "checks = ['false']\n[general]\nmax_same_agent_retries = 0",
    );
    env.ralph(["-Q", "--check", "test -e hello.txt"]).exits(1);
    env.write(".agent/ralph-workflow.toml", "");
    env.ralph(["resume"]).exits(1);
    assert_eq!(env.attempts("development"), 6);

    env.ralph(["resume", "--reload"])
        .exits(0)
        .says("Checks   `test -e hello.txt`")
        .says("iteration 1,");
    assert_eq!(
        (env.attempts("planning"), env.committed().as_str()),
        (1, "hello.txt")
    );
    assert!(!env.ralph(["receipt"]).stdout.contains("FAILED"));
}

#[test]
fn a_closed_pipe_loses_nothing() {
    let env = Env::new();
    let mut run = env.spawn(["-Q"]);
    drop(run.stdout.take());
    assert_eq!(
        (run.wait().unwrap().code(), env.committed().as_str()),
        (Some(0), "hello.txt")
    );
}

#[test]
fn a_damaged_or_newer_journal_is_named() {
    let env = Env::new();
    env.ralph(["-Q"]).exits(0);
    let path = env.run_dir().join("journal.jsonl");
    let journal = env.read(&path);
    env.write(&path, journal.replacen(r#"{"seq":3"#, "garbage", 1));
    env.ralph(["resume"])
        .exits(2)
        .complains("damaged at line 3");
    env.write(
        &path,
        journal.replacen(r#""format":2"#, r#""format":99"#, 1),
    );
    env.ralph(["receipt"]).exits(2).complains("Upgrade ralph");
}
