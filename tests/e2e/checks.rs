//! Checks as real processes, and how their results are shown.

use crate::support::{Env, assert_has};

#[test]
fn a_refused_claim_goes_back_with_the_checks_output_and_status() {
    let env = Env::new();
    env.agent(
        "loop) if once wrong; then echo goodbye; else echo hello; fi >hello.txt
        echo RALPH_COMPLETE ;;",
    );
    let check = r#"grep hello hello.txt || { echo "found $(cat hello.txt)" >&2; exit 7; }"#;
    env.ralph(["run", "task", "--check", check])
        .exits(0)
        .says("refused: ");
    let output = "    found goodbye\n    [it exited with status 7]";
    assert_has(&env.note("prompt-loop"), output);
}

#[test]
fn a_run_whose_check_keeps_failing_shows_that_and_keeps_the_work() {
    let env = Env::new();
    env.agent(
        "development) echo hello >hello.txt; git add hello.txt; git commit -qm 'all done'; true ;;",
    );
    env.general("max_same_agent_retries = 0\n[[checks]]\nname = 'never'\ncommand = 'false'");
    env.ralph(["--check", "true"])
        .exits(1)
        .says("FAILED    never")
        .says("passed    true")
        .complains("`development` failed 3 times in a row");
    assert_eq!(env.subjects(), "start");
    assert_eq!(env.undelivered("hello.txt"), "hello");
    let kept = env.sh("git for-each-ref --format='%(subject)' 'refs/ralph/*/*'");
    assert_eq!(kept, "all done");
}

#[test]
fn a_check_is_ended_at_its_time_limit_and_a_flaky_one_is_shown() {
    let env = Env::new();
    env.write(
        ".agent/ralph-workflow.toml",
        r#"checks = [
            { command = 'test -e hello.txt || sleep 600', timeout = '1s' },
            { name = 'net', command = 'test ! -e hello.txt || ! mkdir "$NOTES/a"', retries = 2 },
        ]"#,
    );
    env.ralph(["run", "task"])
        .exits(0)
        .says("ended at its time limit of 1 s")
        .says("Done, verified")
        .says("flaky     net (3 runs, 1 failed)");
}

#[test]
fn a_check_whose_program_is_missing_stops_the_run_before_any_agent() {
    let env = Env::new();
    env.ralph(["-Q", "--check", "npm test"])
        .exits(2)
        .complains("fails because `npm` is not on PATH");
    assert_eq!(env.note("phases"), "");
    env.agent("development) echo true >test.sh; chmod +x test.sh ;;");
    env.ralph(["-Q", "--check", "./test.sh"]).exits(0);
}
