//! Every kind of run that release 0.1.0 left on disk still resumes.

use crate::support::archives::{Fixture, IGNORED};
use crate::support::assert_has;

#[test]
fn a_build_that_crashed_after_a_commit_does_not_make_it_again() {
    let fixture = Fixture::unpack("build-crashed-after-commit");
    fixture.assert_opens("killed", 1);
    fixture.resume_in_place();
    fixture.assert_stories_landed("main", ["whole", "rest", "rest", "rest"]);
    assert_eq!(fixture.stories_attempted(), "BCD");
    fixture.undo("main");
}

#[test]
fn a_stopped_pipeline_resumes_in_place_with_its_half_done_work() {
    check_pipeline_resumes("pipeline-stopped", "interrupted");
}

#[test]
fn a_killed_pipeline_resumes_in_place_with_its_half_done_work() {
    check_pipeline_resumes("pipeline-killed", "killed");
}

fn check_pipeline_resumes(name: &str, status: &str) {
    let fixture = Fixture::unpack(name);
    fixture.assert_opens(status, 3);
    fixture.resume_in_place();
    fixture.assert_pipeline_finished("main");
    fixture.undo("main");
}

#[test]
fn a_killed_parallel_build_resumes_with_the_work_of_both_workers() {
    check_workers_resume("parallel-killed", "killed");
}

#[test]
fn a_stopped_parallel_build_resumes_with_the_work_of_both_workers() {
    check_workers_resume("parallel-stopped", "interrupted");
}

fn check_workers_resume(name: &str, status: &str) {
    let fixture = Fixture::unpack(name);
    fixture.assert_opens(status, 3);
    fixture.resume("main");
    fixture.assert_stories_landed("main", ["whole", "half rest", "half rest", "rest"]);
    assert_eq!(fixture.stories_attempted(), "BCD");
    fixture.undo("main");
}

#[test]
fn a_parallel_build_that_crashed_while_landing_a_story_lands_it_once() {
    let fixture = Fixture::unpack("parallel-crashed-at-landing");
    fixture.assert_opens("killed", 3);
    fixture.resume("main");
    // The story's policy has changed since that release, so `B`'s phase starts again.
    fixture.assert_stories_landed("main", ["whole", "whole rest", "half rest", "rest"]);
    assert_eq!(fixture.stories_attempted(), "BCD");
    fixture.undo("main");
}

#[test]
fn a_finished_worktree_run_has_its_receipt_and_can_be_undone() {
    let fixture = Fixture::unpack("worktree-finished");
    fixture.assert_opens("success", 4);
    fixture.assert_stories_landed("work", ["whole"; 4]);
    fixture.assert_receipt_has_commits_of("work");
    fixture.undo("work");
}

#[test]
fn a_killed_worktree_pipeline_resumes_on_its_branch_with_its_half_done_work() {
    let fixture = Fixture::unpack("worktree-killed");
    fixture.assert_opens("killed", 3);
    fixture.resume("work");
    fixture.assert_pipeline_finished("work");
    fixture.assert_checkout_is_as_at_start();
    fixture.undo("work");
}

#[test]
fn a_paused_worktree_build_resumes_on_its_branch() {
    let fixture = Fixture::unpack("worktree-paused");
    fixture.assert_opens("paused", 1);
    // It began as `build 1` and has done that iteration, so it needs to be given more.
    fixture.resume_with(["resume", "--max-iter", "5"], "work");
    fixture.assert_stories_landed("work", ["whole", "rest", "rest", "rest"]);
    assert_eq!(fixture.stories_attempted(), "BCD");
    fixture.assert_checkout_is_as_at_start();
    fixture.undo("work");
}

#[test]
fn another_build_goes_on_from_a_paused_worktree_build() {
    let fixture = Fixture::unpack("worktree-paused");
    fixture
        .ralph(["build", "--worktree", "--branch", "work"])
        .exits(0);
    fixture.assert_stories_landed("work", ["whole", "rest", "rest", "rest"]);
    assert_eq!(fixture.stories_attempted(), "BCD");
    fixture.assert_users_work_is_intact("work");
    fixture.assert_checkout_is_as_at_start();
}

#[test]
fn a_stopped_loop_resumes_in_place_with_its_memory() {
    let fixture = Fixture::unpack("loop-stopped");
    fixture.assert_opens("stopped", 1);
    let id = fixture.newest_loop().0;
    fixture.agent(&format!(
        "loop) touch {IGNORED}; echo rest >>hello.txt; echo RALPH_COMPLETE ;;"
    ));
    fixture.ralph(["resume", &id, "--max-iter", "5"]).exits(0);

    let listed = &fixture.ralph(["list", "--json"]).exits(0).json()[0];
    assert_eq!(listed["status"], "completed");
    assert_eq!(listed["iteration"], 2);
    assert_eq!(fixture.attempts("loop"), 1);
    assert_has(&fixture.note("prompt-loop"), "The first half is written.");
    assert!(
        fixture.has(IGNORED),
        "the agent worked outside the user's checkout"
    );
    assert_eq!(fixture.lines_on("main", "hello.txt"), "half rest");
    assert_eq!(fixture.commits_on("main").len(), 2);
    fixture.assert_receipt_has_commits_of("main");
    fixture.assert_users_work_is_intact("main");
}
