//! The diagnostic log: each run's `debug.log`, and `RALPH_LOG`.

use crate::support::{Env, assert_has};

#[test]
fn a_run_keeps_a_masked_log_of_nested_spans_and_prints_it_only_if_asked() {
    let mut env = Env::new();
    // A phase's name is in every span of that phase, so one that is a secret tests the masking.
    env.variables
        .push(("SERVICE_TOKEN", "planning_analysis".into()));
    let quiet = env.ralph(["-Q"]).exits(0);
    assert!(!quiet.stderr.contains("DEBUG"), "{}", quiet.stderr);
    let log = env.read(env.run_dir().join("debug.log"));
    for span in ["run{", ":item", ":phase{", ":attempt{", ":plugin{", "git{"] {
        assert_has(&log, span);
    }
    assert_has(&log, "development_analysis");
    assert_has(&log, "calling a plugin");
    assert!(!log.contains("planning_analysis") && !log.contains("Write hello.txt"));

    env.variables.push(("RALPH_LOG", "debug".into()));
    let loud = env.ralph(["run", "Greet.", "--json"]).exits(0);
    assert!(loud.stdout.lines().all(|line| line.starts_with('{')));
    loud.complains("DEBUG").complains(":attempt{");
}

#[test]
fn a_level_that_does_not_exist_only_warns() {
    let mut env = Env::empty();
    env.variables.push(("RALPH_LOG", "loud".into()));
    env.ralph(["list"])
        .exits(0)
        .complains("`RALPH_LOG` is `loud`, which is no level");
}
