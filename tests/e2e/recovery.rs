//! What the user sees when an agent meets a usage limit, lacks a login, or its provider fails.

use std::io::{BufRead, BufReader};

use crate::support::{Env, Output, assert_has};

#[test]
fn a_usage_limit_is_waited_for_with_its_wake_time_and_a_resumed_run_tries_at_once() {
    let mut env = Env::with_prd();
    env.variables.push(("TZ", "Asia/Seoul".into()));
    env.agent(
        r#"story) once limit && exec echo "You've hit your weekly limit · resets in 2 days"
        touch A.txt ;;"#,
    );
    let mut run = env.spawn(["build", "1"]);
    let mut lines = BufReader::new(run.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert_has(
        &lines.find(|line| line.contains("waiting until")).unwrap(),
        " KST (48 h 01 min) for custom: usage-limit",
    );
    env.ralph(["list"]).says("waiting until");
    env.ralph(["stop"]).exits(0).says("is stopped");
    Output::wait(run).exits(130);
    env.ralph(["resume"])
        .exits(0)
        .says("done      A: Write A (1 iteration)");
}

#[test]
fn a_missing_login_fails_the_loop_with_a_hint() {
    let env = Env::new();
    env.fake_claude("fail 'Not logged in · Please run /login'");
    env.ralph(["run", "task", "--agent", "claude"])
        .exits(1)
        .complains("Log in to it");
    assert_eq!(env.loop_state(), "failed 0");
}

#[test]
fn the_user_is_notified_once_that_another_agent_takes_over() {
    let env = Env::with_prd();
    env.general("retry_delay_ms = 0");
    env.agent("story) touch $RALPH_STORY.txt; claim ;;");
    env.fake_claude("fail 'The moon is full'");
    let told = env.root.join("notes/told");
    let notify = format!("--notify=echo \"$RALPH_MESSAGE\" >>{told:?}");
    env.ralph([
        "build",
        "2",
        "--agent=claude,custom",
        "--review=off",
        &notify,
    ])
    .exits(0);
    let told = env.note("told");
    let takeover = "`claude` has trouble with its provider, so `custom` takes over";
    assert_eq!(told.matches(takeover).count(), 1, "{told}");
}
