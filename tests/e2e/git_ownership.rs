//! What a run tells the user about changes that were not its own to commit.

use crate::support::{Env, assert_has};

#[test]
fn a_run_started_below_the_project_commits_only_its_work_and_names_the_rest() {
    let mut env = Env::new();
    env.sh("echo '*.dat' >.gitignore; git add -A; git commit -qm ignore
        touch old.dat; echo mine >draft.txt; mkdir src");
    env.agent(
        "planning) echo early >early.txt ;;
        development) touch hello.txt; echo made >needed.dat; git add -A; git commit -qm wip ;;",
    );
    env.project.push("src");
    env.ralph(["-Q", "--check", "true"])
        .exits(0)
        .says("Done, verified");
    env.project.pop();
    assert_eq!(env.subjects(), "feat: greet\nignore\nstart");
    assert_eq!(env.committed(), "hello.txt");
    assert_eq!(env.status(), "?? draft.txt");
    assert_has(&env.read(".agent/PLAN.md"), "Write hello.txt.");
    assert_has(&env.read(".agent/DEVELOPMENT_RESULT.md"), "Greeted.");
    assert_eq!(env.receipt()["changed_files"][0]["path"], "hello.txt");
    let review = env.review();
    assert_has(
        &review,
        "edited during `planning`, which may not edit: `early.txt`",
    );
    assert_has(&review, "the branch was moved back");
    assert_has(&review, "present during the checks: `draft.txt`");
    assert_has(&review, "a fresh checkout will lack them: `needed.dat`.");
    assert_eq!(env.undelivered("needed.dat"), "made");
}

#[test]
fn a_conflict_is_left_uncommitted_and_named() {
    let env = Env::new();
    env.sh("echo mine >>notes.txt");
    env.agent("development) echo hello >hello.txt; echo agent >>notes.txt ;;");
    env.ralph([])
        .exits(3)
        .complains("changes to `notes.txt` could not be committed");
    assert_eq!(
        (env.committed().as_str(), env.status().as_str()),
        ("hello.txt", " M notes.txt")
    );
    assert_has(&env.read("notes.txt"), "line 12\nmine\nagent\n");
}
