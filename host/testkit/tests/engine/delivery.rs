//! Delivery to a checkout in which the user goes on working.

use std::time::Duration;

use ralph_model::{RunResult, Step};
use ralph_testkit::workflows::{self, BACKLOG, COMMIT, DONE, phase};
use ralph_testkit::{User, World};

use crate::support::*;

const STORIES: &str = "a open\nb open a\n";

/// Returns a project with two stories in a row. During the first, the user does `act` once.
pub(crate) fn with_user(jobs: u32, act: fn(&User)) -> World {
    let once = std::sync::Once::new();
    project(one_phase(jobs), STORIES, move |attempt| {
        do_story(attempt);
        once.call_once(|| act(&attempt.user()));
    })
}

#[track_caller]
fn assert_both_stories_wait(world: &World) {
    let waiting = world
        .user()
        .log_of(RUN_BRANCH)
        .expect("the run has a branch");
    assert_eq!(subjects(&waiting), ["feat: a", "feat: b"]);
    assert_eq!(waiting[2].files[BACKLOG], "a done\nb done a\n");
    assert_eq!(landed(&world.user().log()), [""; 0]);
    assert_eq!(
        backlog(world),
        STORIES,
        "no status is in the way of the user's merge"
    );
}

#[test]
fn an_edit_in_the_way_leaves_the_work_on_the_runs_branch_until_it_is_gone() {
    for jobs in [1, 3] {
        let world = with_user(jobs, |user| user.write("a", "the user's"));
        run_to(&world, RunResult::Success);
        assert_both_stories_wait(&world);
        assert_eq!(world.user().files()["a"], "the user's");

        world.user().restore("a");
        run_to(&world, RunResult::Success);
        assert_eq!(subjects(&world.user().log()), ["feat: a", "feat: b"]);
        assert_eq!(backlog(&world), "a done\nb done a\n");
        assert_eq!(attempts(&world), 2);
    }
}

#[test]
fn a_lock_is_waited_out() {
    for jobs in [1, 3] {
        let world = with_user(jobs, |user| user.hold_lock(Duration::from_secs(5)));
        run_to(&world, RunResult::Success);
        assert_eq!(subjects(&world.user().log()), ["feat: a", "feat: b"]);
        assert_eq!(
            count(&world, |step| matches!(step, Step::DeliveryDeferred { .. })),
            0
        );
        assert_eq!(
            world.sleeps().iter().sum::<Duration>(),
            Duration::from_secs(5)
        );
    }
}

#[test]
fn a_lock_that_stays_is_waited_for_only_once() {
    for jobs in [1, 3] {
        let world = with_user(jobs, |user| user.hold_lock(Duration::from_hours(1)));
        run_to(&world, RunResult::Success);
        assert_both_stories_wait(&world);
        assert!(world.sleeps().iter().sum::<Duration>() <= Duration::from_secs(30));
    }
}

#[test]
fn the_users_commit_is_taken_in_if_the_checks_pass_on_it() {
    for jobs in [1, 3] {
        let world = with_user(jobs, |user| user.commit("theirs", "sound"));
        run_to(&world, RunResult::Success);
        assert_eq!(
            subjects(&world.user().log()),
            ["user: theirs", "feat: a", "feat: b"]
        );
        assert_eq!(world.user().log_of(RUN_BRANCH), None);
    }
}

#[test]
fn the_work_waits_if_it_conflicts_with_the_users_commit_or_fails_on_it() {
    let acts: [fn(&User); 2] = [
        |user| user.commit("a", "the user's"),
        |user| user.commit("theirs", "without a"),
    ];
    for jobs in [1, 3] {
        for act in acts {
            let world = with_user(jobs, act);
            run_to(&world, RunResult::Success);
            assert_both_stories_wait(&world);
            assert_eq!(
                attempts(&world),
                2,
                "no agent is asked to repair the user's commit"
            );
        }
    }
}

#[test]
fn a_pipelines_commit_goes_on_top_of_the_users() {
    let world = World::new(
        workflows::pipeline(vec![("work", phase(COMMIT, DONE))]),
        |attempt| {
            attempt.write("ours", "sound");
            attempt.user().commit("theirs", "sound");
        },
    );
    run_to(&world, RunResult::Success);
    let subjects = Vec::from_iter(world.user().log().into_iter().map(|commit| commit.subject));
    assert_eq!(subjects, ["user: theirs", "feat: work"]);
}
