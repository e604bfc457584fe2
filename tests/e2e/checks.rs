//! Done needs proof.

use crate::support::{Env, assert_has};

#[test]
fn a_refused_claim_goes_back_with_the_output() {
    let env = Env::new();
    env.agent("development) if once wrong; then echo goodbye; else echo hello; fi >hello.txt ;;");
    env.ralph([
        "-Q",
        "--check",
        "grep hello hello.txt || { echo \"found $(cat hello.txt)\" >&2; exit 7; }",
    ])
    .exits(0);
    assert_has(
        &env.note("prompt-development"),
        "    found goodbye\n    [it exited with status 7]",
    );
    assert_has(&env.note("prompt-planning"), "fails now");
    assert_eq!(env.sh("git show HEAD:hello.txt"), "hello");
    assert_eq!(env.subjects(), "feat: greet\nstart");
}

#[test]
fn nothing_is_committed_while_a_check_fails_and_the_work_is_kept() {
    let env = Env::new();
    env.agent(
        "development) echo hello >hello.txt; git add hello.txt; git commit -qm 'all done'; true ;;",
    );
    env.write(
        ".agent/ralph-workflow.toml",
        "[[checks]]\nname = 'never'\ncommand = 'false'",
    );
    let output = env
        .ralph(["--check", "true"])
        .exits(1)
        .says("FAILED    never")
        .says("passed    true");
    output.complains("`development` failed 3 times in a row");
    assert_eq!(
        (
            env.subjects().as_str(),
            env.undelivered("hello.txt").as_str()
        ),
        ("start", "hello")
    );
    assert_eq!(
        env.sh("git for-each-ref --format='%(subject)' 'refs/ralph/*/*'"),
        "all done"
    );
    assert_eq!(env.receipt()["verified"], false);
}

#[test]
fn an_empty_plan_ends_nothing_while_a_check_fails() {
    let env = Env::new();
    env.agent(r#"planning) submit '{"noop": true}' ;;"#);
    env.ralph(["--check", "test -e hello.txt"]).exits(0);
    assert_eq!(
        (env.attempts("planning"), env.committed().as_str()),
        (2, "hello.txt")
    );
}

#[test]
fn an_agent_cannot_edit_the_checks_away() {
    let env = Env::new();
    env.write(".agent/ralph-workflow.toml", "checks = ['false']");
    env.agent("development) echo >.agent/ralph-workflow.toml ;;");
    env.ralph(["-Q"]).exits(1);
    env.ralph(["resume"]).exits(1);
}

#[test]
fn an_unchanged_tree_is_not_checked_twice() {
    let env = Env::new();
    env.ralph(["--check", r#"echo >>"$NOTES/runs""#]).exits(0);
    assert_eq!(
        env.note("runs").len(),
        2,
        "at the start, and after the one change"
    );

    let env = Env::new();
    env.agent("development) ;;");
    env.ralph(["--check", r#"echo >>"$NOTES/runs"; false"#])
        .exits(1);
    assert_eq!(env.note("runs").len(), 1);
}

#[test]
fn a_failure_mended_in_ignored_files_is_noticed() {
    let env = Env::new();
    env.sh("echo deps/ >.gitignore; mkdir deps; echo lib >mix.lock");
    env.agent("development) mkdir -p deps/lib; touch deps/lib/installed ;;");
    env.ralph(["-Q", "--check", "test -e deps/lib/installed"])
        .exits(0)
        .says("Done, verified");
}

#[test]
fn what_a_check_writes_is_not_committed() {
    let env = Env::new();
    env.ralph(["--check", "mkdir -p out; echo $$ >>out/report"])
        .exits(0)
        .says("Done, verified");
    assert_eq!(
        (env.subjects().as_str(), env.committed().as_str()),
        ("feat: greet\nstart", "hello.txt")
    );
    assert_has(
        &env.review(),
        "Written by the checks, and not ignored by git: `out/report`",
    );
    assert_eq!(env.read(env.copy().join("out/report")).lines().count(), 2);
}

#[test]
fn a_tree_that_a_check_has_rewritten_is_checked_again() {
    let env = Env::new();
    env.agent("development) if once raw; then echo raw; else echo fine; fi >hello.txt ;;");
    let formatter =
        "! grep -s broken hello.txt && if grep -s raw hello.txt; then echo broken >hello.txt; fi";
    env.ralph(["-Q", "--check", formatter])
        .exits(0)
        .says("refused: ");
    assert_eq!(env.sh("git show HEAD:hello.txt"), "fine");
}

#[test]
fn a_check_is_ended_at_its_time_limit() {
    let env = Env::new();
    env.write(
        ".agent/ralph-workflow.toml",
        "checks = [{ command = 'test -e hello.txt || sleep 600', timeout = '1s' }]",
    );
    env.ralph(["-Q"])
        .exits(0)
        .says("ended at its time limit of 1 s");
}

#[test]
fn an_advisory_check_refuses_nothing_and_a_flaky_one_is_retried_and_reported() {
    let env = Env::new();
    let flaky = r#"test ! -e hello.txt || ! mkdir "$NOTES/flaked""#;
    env.write(".agent/ralph-workflow.toml", format!("checks = [{{ command = 'false', advisory = true }}, {{ name = 'net', command = '{flaky}', retries = 2 }}]"));
    env.ralph(["-Q"])
        .exits(0)
        .says("Done, verified")
        .says("flaky     net (3 runs, 1 failed)");
    assert_eq!(env.attempts("development"), 1);
    assert_has(&env.review(), "Advisory, and failing: `false`.");
}

#[test]
fn a_slow_check_runs_only_at_the_finish_and_its_failure_reaches_the_agent() {
    let settings = r#"checks = [{ command = 'echo >>"$NOTES/slow"; ls fixed', at_finish = true }]"#;
    let mend = r#"touch "$RALPH_STORY.txt"; grep -q 'ls.*fixed.*No such' "$prompt" && touch fixed; echo RALPH_COMPLETE"#;
    for args in [
        ["run", "task", "-d", "0"],
        ["build", "3", "--agent", "custom"],
        ["-P", "task", "-D", "3"],
    ] {
        let env = Env::with_prd();
        env.write(".agent/ralph-workflow.toml", settings);
        env.agent(&format!("loop | story | development) {mend} ;;"));
        env.ralph(args).exits(0).says("Done, verified");
        assert!(env.note("slow").len() <= 3, "{args:?}");
    }
}

#[test]
fn a_phase_can_ask_for_failing_checks_or_for_none() {
    let env = Env::new();
    let phases = "entry_phase = 'red'
        phases.red = { role = 'execution', drain = 'job', checks = 'fail', transitions.on_success = 'free' }
        phases.free = { role = 'execution', drain = 'job', checks = 'skip', transitions.on_success = 'development' }";
    env.write(".agent/pipeline.toml", phases);
    env.agent("red) once first || touch wanted ;;\nfree) touch free ;;");
    env.ralph(["-Q", "--check", "test ! -e wanted || test -e hello.txt"])
        .exits(0)
        .says("Done, verified");
    assert_eq!([env.attempts("red"), env.attempts("free")], [2, 1]);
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
