//! What a run says when its checks pass only thanks to something that no commit has.

use serde_json::json;

use crate::support::backlogs::backlog;
use crate::support::pauses::{run, stories_in};
use crate::support::{Env, assert_has};

fn project_with_a_test(env: &Env, work: &str) {
    env.write("code", "old\n");
    env.write("test.sh", "grep -q old code\n");
    env.write(".gitignore", "cache/\nbuild/\n");
    let gate = "for test in test*.sh; do sh $test || exit 1; done";
    backlog(env, "A", gate, &format!("{work}; claim"));
}

#[test]
fn the_agent_is_told_which_ignored_files_the_checks_need_and_the_user_what_was_tried() {
    let env = Env::new();
    let work = "if once a; then mkdir cache; echo old >cache/value; rm code; ln -s cache/value code
        else rm code; echo old, and new >code; echo 'grep -q new code' >test_new.sh
        mkdir -p tools/build; touch tools/build/steps.py; fi";
    project_with_a_test(&env, work);
    run(&env, "build")
        .exits(0)
        .says("Done, verified")
        .says("fail on the code as it was")
        .says("so removed before the checks: `tools/build`");
    assert_has(
        &env.note("prompt-story"),
        "pass only with `cache`, which git ignores",
    );
    assert_eq!(env.read("code"), "old, and new\n");
}

#[test]
fn work_that_needs_changed_checks_or_the_users_uncommitted_files_lands_unverified() {
    let env = Env::new();
    project_with_a_test(&env, "echo new >code; echo 'grep -q new code' >test.sh");
    run(&env, "build --in-place")
        .exits(0)
        .says("Done, unverified: every check passes, but the checks were changed");

    let env = Env::new();
    let work = "touch A.txt; echo true >test_new.sh";
    backlog(
        &env,
        "A",
        "test ! -e test_new.sh || test -e draft.txt",
        work,
    );
    env.write("draft.txt", "mine");
    run(&env, "build").exits(0).says("PASS on the code");
    assert_eq!(stories_in(&env, "main"), "A");
    assert_eq!(env.status(), "?? draft.txt");
    assert_eq!(env.attempts("story"), 1);
    let receipt = env.receipt();
    let doubt = json!({"kind": "needs-uncommitted-files", "names": ["draft.txt"]});
    assert_eq!(receipt["doubts"], json!([doubt]));
    assert_eq!(receipt["verified"], false);
    assert_has(receipt["reason"].as_str().unwrap(), "draft.txt");
}

#[test]
fn a_check_that_cannot_be_held_out_stops_the_run_before_any_agent() {
    for (place, args, error) in [
        (".agents", "build", "is not apart from the project"),
        ("../missing", "build", "cannot be opened"),
        (
            "../held",
            "build --sandbox off",
            "cannot be hidden without the sandbox",
        ),
    ] {
        let env = Env::with_prd();
        env.write("../held/answer", "forty-two\n");
        let settings = format!("checks = [{{ command = 'true', held_out = '{place}' }}]");
        env.write(".agent/ralph-workflow.toml", settings);
        run(&env, args).exits(2).complains(error);
        assert_eq!(env.attempts("story"), 0);
    }
}
