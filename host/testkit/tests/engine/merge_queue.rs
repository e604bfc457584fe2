//! Stories that do not fit on top of what has landed since they began.

use ralph_model::{IterationResult, Route, RunResult, Step};
use ralph_testkit::workflows::{self, ASK, DONE, MAX_REFUSALS, phase};
use ralph_testkit::{Attempt, World};

use crate::support::*;

const STORIES: &str = "a open\nb open\n";

/// Returns how often a story went back to its agent because it could not land.
fn returns(world: &World) -> usize {
    count(
        world,
        |step| matches!(step, Step::Routed(route) if route.label == Route::NOT_LANDED),
    )
}

/// Plays an agent that writes the same file for both stories, and never resolves a conflict.
pub(crate) fn write_shared(attempt: &Attempt<'_>) {
    let_a_overtake_b(attempt);
    if attempt.read("shared").is_none() {
        attempt.write("shared", attempt.story());
    }
}

/// Plays an agent whose work on `b` passes alone, and fails together with `a`.
pub(crate) fn clash_with_a(attempt: &Attempt<'_>) {
    let_a_overtake_b(attempt);
    attempt.write(
        attempt.story(),
        if attempt.story() == "b" {
            "without a"
        } else {
            "sound"
        },
    );
}

#[test]
fn a_conflict_goes_back_to_the_agent_and_lands_once_resolved() {
    let world = project(one_phase(2), STORIES, |attempt| {
        write_shared(attempt);
        if attempt
            .request
            .prompt
            .contains("conflicts with it in `shared`")
        {
            attempt.write("shared", "a and b");
        }
    });
    run_to(&world, RunResult::Success);
    assert_eq!(subjects(&world.user().log()), ["feat: a", "feat: b"]);
    assert_eq!(world.user().files()["shared"], "a and b");
    assert_eq!(returns(&world), 1);
}

#[test]
fn a_conflict_that_stays_is_handed_over_with_the_work_as_it_was() {
    let world = project(one_phase(2), STORIES, write_shared);
    run_to(&world, RunResult::Stopped);
    assert_eq!(returns(&world), MAX_REFUSALS as usize);
    assert_eq!(subjects(&world.user().log()), ["feat: a"]);
    assert_eq!(backlog(&world), "a done\nb blocked\n");
    assert_eq!(
        world
            .user()
            .log_of("ralph/run-2-b")
            .unwrap()
            .last()
            .unwrap()
            .files["shared"],
        "b"
    );
    let names_branch = |step: &Step| {
        matches!(step, Step::IterationEnded { result: IterationResult::Blocked, reason, .. }
            if reason.contains("`ralph/run-2-b`"))
    };
    assert_eq!(count(&world, names_branch), 1);
}

#[test]
fn work_that_fails_on_top_of_another_story_goes_back_and_lands_once_repaired() {
    let world = project(one_phase(2), STORIES, |attempt| {
        clash_with_a(attempt);
        if attempt
            .request
            .prompt
            .contains("does not pass together with what has landed")
        {
            do_story(attempt);
        }
    });
    run_to(&world, RunResult::Success);
    assert_eq!(subjects(&world.user().log()), ["feat: a", "feat: b"]);
    assert_eq!(world.user().files()["b"], "sound");
    assert_eq!(returns(&world), 1);
}

#[test]
fn work_that_goes_on_failing_on_top_of_another_story_is_blocked() {
    let unchecked = workflows::build(2, vec![("develop", phase(ASK, DONE))]);
    // A phase that runs the checks fails by itself. Otherwise each iteration uses all its returns.
    let all_returns = MAX_REFUSALS * workflows::MAX_FAILURES;
    for (workflow, expected) in [(one_phase(2), 1), (unchecked, all_returns)] {
        let world = project(workflow, STORIES, clash_with_a);
        run_to(&world, RunResult::Stopped);
        assert_eq!(landed(&world.user().log()), ["a"]);
        assert_eq!(backlog(&world), "a done\nb blocked\n");
        assert_eq!(returns(&world), expected as usize);
    }
}
