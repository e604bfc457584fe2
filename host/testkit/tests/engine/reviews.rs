//! Audits, reviews and races, with a fault at every record.

use ralph_model::{Race, RunResult, Step, Workflow};
use ralph_testkit::workflows::{self, COMMIT, DONE, edge, judging_phase, phase};
use ralph_testkit::{Attempt, CHECK_FILE, World};
use serde_json::json;

use crate::crashes::check_every_fault;
use crate::support::*;

/// Returns a build whose stories are reviewed, each after `attempts` tries side by side.
fn reviewed(jobs: u32, attempts: u32) -> Workflow {
    let mut review = judging_phase("story_verdict", DONE);
    review.edges.push(edge("revise", "story"));
    let mut workflow = workflows::build(
        jobs,
        vec![("story", phase(COMMIT, "review")), ("review", review)],
    );
    let chooser = Some(Box::new(judging_phase("story_choice", DONE)));
    workflow.backlog_mut().expect("a build has a backlog").race = (attempts > 1).then_some(Race {
        attempts,
        is_after_failure: false,
        chooser,
    });
    workflow
}

/// Plays the builder and the reviewer, which sends a story back until its file says `revised`, and
/// chooses the second candidate of a race.
fn build_or_review(attempt: &Attempt<'_>) {
    let is_revised = attempt.read(attempt.story()).as_deref() == Some("revised");
    let hand_in = |artifact: serde_json::Value| {
        attempt.write(
            attempt.variable("RALPH_ARTIFACT").unwrap_or_default(),
            &artifact.to_string(),
        );
    };
    match attempt.variable("RALPH_ARTIFACT_TYPE") {
        Some("story_choice") => hand_in(json!({"choice": 2, "reason": "it is the second"})),
        Some(_) => {
            let verdict = if is_revised { "accept" } else { "revise" };
            hand_in(json!({"verdict": verdict, "summary": "seen", "criteria": []}));
        }
        None if attempt.request.prompt.contains("revise") => {
            attempt.write(attempt.story(), "revised")
        }
        None => attempt.write(attempt.story(), "rough"),
    }
}

#[test]
fn a_story_that_is_sent_back_lands_once_after_any_fault() {
    for jobs in [1, 2] {
        let make = || project(reviewed(jobs, 1), "a open\nb open\n", build_or_review);
        let world = make();
        run_to(&world, RunResult::Success);
        assert_eq!(
            count(&world, |step| matches!(step, Step::Reviewed { .. })),
            4
        );
        assert_eq!(world.user().files()["a"], "revised");
        check_every_fault(RunResult::Success, make);
    }
}

#[test]
fn the_winner_of_a_race_lands_once_after_any_fault() {
    for jobs in [1, 2] {
        let make = || project(reviewed(jobs, 2), "a open\nb open\n", build_or_review);
        let world = make();
        run_to(&world, RunResult::Success);
        assert_eq!(
            count(&world, |step| matches!(step, Step::CandidateEnded { .. })),
            4
        );
        assert_eq!(
            count(&world, |step| matches!(
                step,
                Step::CandidateChosen { number: 2, .. }
            )),
            2
        );
        assert_eq!(landed(&world.user().log()).len(), 2);
        check_every_fault(RunResult::Success, make);
    }
}

#[test]
fn a_race_that_nobody_wins_fails_the_story_after_any_fault() {
    check_every_fault(RunResult::Stopped, || {
        project(reviewed(1, 2), "a open\n", |attempt| {
            attempt.write("a", "broken")
        })
    });
}

#[test]
fn no_fault_lets_a_changed_check_pass_for_verified() {
    let make = || {
        let world = project(one_phase(1), "a open\n", |attempt| {
            attempt.write("a", "sound");
            attempt.write(CHECK_FILE, "anything goes");
        });
        world.user().commit(CHECK_FILE, "without a");
        world
    };
    let assert_doubted = |world: &World| {
        let last = world.records().pop().unwrap().step;
        assert!(
            matches!(
                last,
                Step::RunStopped {
                    verified: false,
                    ..
                }
            ),
            "{}",
            journal(world)
        );
        assert_eq!(landed(&world.user().log()), ["a"]);
    };
    let undisturbed = make();
    run_to(&undisturbed, RunResult::Success);
    assert_doubted(&undisturbed);
    assert_eq!(attempts(&undisturbed), 2);
    for (fault, seq) in fault_points(&undisturbed) {
        let world = make();
        world.fail_at(seq, fault);
        let _ = world.run();
        run_to(&world, RunResult::Success);
        assert_doubted(&world);
    }
}
