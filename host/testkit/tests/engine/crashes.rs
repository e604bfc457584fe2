//! Runs that meet a fault at each record in turn, and are then resumed.
//!
//! Unless `CI` is set, only a sample of the records is tried.

use ralph_model::{Committer, FanOut, RunResult, Step, Workflow};
use ralph_testkit::workflows::{self, ASK, COMMIT, DONE, FAN_OUT, phase};
use ralph_testkit::{Fault, Files, World};

use crate::delivery::with_user;
use crate::merge_queue::{clash_with_a, write_shared};
use crate::support::*;

/// All that a run leaves the user with, except the order in which parallel stories have landed.
#[derive(Debug, PartialEq)]
struct FinalState {
    result: RunResult,
    files: Files,
    subjects: Vec<String>,
    waiting: Option<Vec<String>>,
}

/// Starts or resumes the run, and returns its final state.
fn finish(world: &World) -> FinalState {
    let result = world.run().expect("no fault is left").result;
    let mut subjects = Vec::from_iter(world.user().log().into_iter().map(|it| it.subject));
    subjects.sort();
    let waiting = world.user().log_of(RUN_BRANCH).map(|log| landed(&log));
    FinalState {
        result,
        files: world.user().files(),
        subjects,
        waiting,
    }
}

/// Asserts that no fault, at any record, changes what the run comes to.
#[track_caller]
pub(crate) fn check_every_fault(result: RunResult, make: impl Fn() -> World) {
    let undisturbed = make();
    let expected = finish(&undisturbed);
    assert_eq!(expected.result, result, "{}", journal(&undisturbed));
    for (fault, seq) in fault_points(&undisturbed) {
        let world = make();
        world.fail_at(seq, fault);
        // Parallel workers may need fewer records this time, and so not meet the fault.
        let _ = world.run();
        let found = finish(&world);
        assert_eq!(found, expected, "{fault:?} at {seq}\n{}", journal(&world));
    }
}

#[test]
fn each_story_lands_once() {
    for jobs in [1, 3] {
        let stories = "a open\nb open\nc open a\n";
        check_every_fault(RunResult::Success, || {
            project(one_phase(jobs), stories, do_story)
        });
    }
}

#[test]
fn a_failed_story_stays_off_the_branch() {
    for jobs in [1, 3] {
        check_every_fault(RunResult::Stopped, || {
            project(one_phase(jobs), "a open\nb open\n", |attempt| {
                attempt.write(
                    attempt.story(),
                    if attempt.story() == "a" {
                        "broken"
                    } else {
                        "sound"
                    },
                );
                if attempt.story() == "a" {
                    attempt.commit("half of a");
                }
            })
        });
    }
}

#[test]
fn a_story_that_could_not_land_is_not_taken_for_done_once_its_work_is_shelved() {
    for jobs in [1, 3] {
        check_every_fault(RunResult::Stopped, || {
            let workflow = workflows::build(jobs, vec![("develop", phase(ASK, DONE))]);
            project(workflow, "a open\n", |attempt| attempt.write("a", "broken"))
        });
    }
}

#[test]
fn a_conflict_is_still_handed_over() {
    check_every_fault(RunResult::Stopped, || {
        project(one_phase(2), "a open\nb open\n", write_shared)
    });
}

#[test]
fn work_that_fails_on_top_of_another_story_is_still_repaired() {
    check_every_fault(RunResult::Success, || {
        project(one_phase(2), "a open\nb open\n", |attempt| {
            clash_with_a(attempt);
            if attempt.read("a").is_some() {
                do_story(attempt);
            }
        })
    });
}

#[test]
fn the_users_commit_is_still_taken_in() {
    for jobs in [1, 3] {
        check_every_fault(RunResult::Success, || {
            with_user(jobs, |it| it.commit("theirs", "sound"))
        });
    }
}

#[test]
fn obstructed_work_still_waits_on_the_runs_branch() {
    for jobs in [1, 3] {
        check_every_fault(RunResult::Success, || {
            with_user(jobs, |it| it.write("a", "the user's"))
        });
    }
}

#[test]
fn a_pipeline_commits_once() {
    check_every_fault(RunResult::Success, || {
        let graph = vec![("plan", phase(ASK, "work")), ("work", phase(COMMIT, DONE))];
        World::new(workflows::pipeline(graph), |attempt| {
            attempt.write(attempt.phase(), "sound")
        })
    });
}

#[test]
fn a_loop_commits_once_in_each_iteration() {
    let make = || {
        let mut workflow = one_phase(1);
        workflow
            .counters
            .values_mut()
            .for_each(|counter| counter.cap = 3);
        let repeat = workflow.repeat.as_mut().unwrap();
        repeat.backlog = None;
        repeat.cap_is_goal = true;
        World::new(workflow, |attempt| {
            attempt.write(&format!("step-{}", attempt.user().log().len()), "sound");
        })
    };
    assert_eq!(finish(&make()).subjects, ["feat: work"; 3]);
    check_every_fault(RunResult::Paused, make);
}

#[test]
fn work_units_are_joined_into_one_commit() {
    let make = || {
        let mut work = phase(FAN_OUT, DONE);
        work.fan_out = Some(FanOut {
            workers: 2,
            most_units: 3,
            build_dirs: Vec::new(),
        });
        World::new(workflows::pipeline(vec![("work", work)]), |attempt| {
            let unit = attempt.variable("RALPH_UNIT").unwrap();
            if unit != "z" || attempt.read("x").is_some() {
                attempt.write(unit, "sound");
            }
        })
    };
    let undisturbed = finish(&make());
    assert_eq!(undisturbed.subjects, ["feat: work"]);
    assert_eq!(Vec::from_iter(undisturbed.files.keys()), ["x", "y", "z"]);
    check_every_fault(RunResult::Success, make);
}

#[test]
fn a_build_that_makes_no_commits_delivers_its_files() {
    let make = || {
        let workflow = Workflow {
            committer: Committer::Nobody,
            ..one_phase(1)
        };
        project(workflow, "a open\nb open\n", do_story)
    };
    let undisturbed = finish(&make());
    assert_eq!(undisturbed.subjects, ["user: backlog"]);
    assert_eq!(
        Vec::from_iter(undisturbed.files.values()),
        ["sound", "sound", "a done\nb done\n"]
    );
    check_every_fault(RunResult::Success, make);
}

/// A power cut may keep the branch's move and lose every record that was not synced.
#[test]
fn a_landing_is_on_disk_before_the_users_branch_moves() {
    let make = || project(one_phase(2), "a open\n", do_story);
    let undisturbed = make();
    run_to(&undisturbed, RunResult::Success);
    let records = undisturbed.records();
    let landing = records
        .iter()
        .find(|it| matches!(it.step, Step::Landing { .. }))
        .unwrap();

    // The cut comes at the record that follows the landing's first, and then at the delivery's.
    for (later, delivered) in [(1, 0), (2, 1)] {
        let world = make();
        world.fail_at(landing.seq + later, Fault::PowerCut);
        world.run().unwrap_err();
        assert_eq!(landed(&world.user().log()).len(), delivered);
        assert_eq!(
            count(&world, |step| matches!(step, Step::Landing { .. })),
            1
        );
        assert_eq!(
            count(&world, |step| matches!(step, Step::Committed { .. })),
            delivered
        );
        run_to(&world, RunResult::Success);
        assert_eq!(landed(&world.user().log()), ["a"]);
    }
}
