//! Stories from the backlog to the user's branch.

use ralph_model::{Event, Failure, FailureKind, RunResult, Step};
use ralph_testkit::workflows::{self, ASK, BACKLOG, DONE, MAX_FAILURES, edge, phase};

use crate::support::*;

#[test]
fn stories_land_once_each_and_after_their_dependencies() {
    for jobs in [1, 3] {
        let stories = "d open b c\nc open a\nb open a\na open\ne open\n";
        let world = project(one_phase(jobs), stories, |attempt| {
            let found = ["a", "b", "c"].map(|path| attempt.read(path).map_or("", |_| path));
            attempt.write(attempt.story(), &found.concat());
        });
        run_to(&world, RunResult::Success);

        let log = world.user().log();
        let mut order = landed(&log);
        assert!(jobs > 1 || order == ["a", "c", "b", "d", "e"], "{order:?}");
        order.sort();
        assert_eq!(order, ["a", "b", "c", "d", "e"]);
        assert_eq!(attempts(&world), 5);
        let files = world.user().files();
        assert!(
            files["b"].starts_with('a') && files["c"].starts_with('a'),
            "{files:?}"
        );
        assert_eq!(files["d"], "abc");
        assert_eq!(files[BACKLOG], stories.replace("open", "done"));
        assert_eq!(
            files,
            log.last().unwrap().files,
            "the user has nothing uncommitted"
        );
        assert_eq!(
            count(&world, |it| matches!(
                it,
                Step::RunStopped { verified: true, .. }
            )),
            1
        );
    }
}

#[test]
fn each_commit_marks_its_own_story_done_and_none_in_progress() {
    let world = project(one_phase(2), "a open\nb open\n", |attempt| {
        let_a_overtake_b(attempt);
        do_story(attempt);
    });
    run_to(&world, RunResult::Success);
    let versions: Vec<_> = world
        .user()
        .log()
        .iter()
        .map(|it| it.files[BACKLOG].clone())
        .collect();
    assert_eq!(
        versions,
        ["a open\nb open\n", "a done\nb open\n", "a done\nb done\n"]
    );
}

#[test]
fn a_failed_storys_commits_and_files_never_reach_the_branch() {
    for jobs in [1, 3] {
        let world = project(one_phase(jobs), "a open\nb open\nc open a\n", |attempt| {
            do_story(attempt);
            if attempt.story() == "a" {
                attempt.commit("half of a");
                attempt.write("scratch", "left behind");
                attempt.emit(Event::Failure(Failure::new(
                    FailureKind::Agent,
                    "it gave up",
                )));
            }
        });
        run_to(&world, RunResult::Stopped);
        assert_eq!(subjects(&world.user().log()), ["feat: b"]);
        assert_eq!(
            Vec::from_iter(world.user().files().into_keys()),
            ["b", BACKLOG]
        );
        assert_eq!(backlog(&world), "a blocked\nb done\nc open a\n");
        assert_eq!(attempts(&world), MAX_FAILURES as usize + 1);
    }
}

#[test]
fn a_story_that_an_agent_marks_done_in_passing_is_still_worked_on() {
    let world = project(one_phase(1), "a open\nb open\n", |attempt| {
        do_story(attempt);
        attempt.write(BACKLOG, "a done\nb done\n");
    });
    run_to(&world, RunResult::Success);
    assert_eq!(subjects(&world.user().log()), ["feat: a", "feat: b"]);
}

#[test]
fn a_story_that_the_user_adds_is_done_and_their_edit_stays_uncommitted() {
    let world = project(one_phase(1), "a open\n", |attempt| {
        do_story(attempt);
        if attempt.story() == "a" {
            attempt.user().write(BACKLOG, "a in-progress\nb open\n");
        }
    });
    run_to(&world, RunResult::Success);
    assert_eq!(backlog(&world), "a done\nb done\n");
    let log = world.user().log();
    assert_eq!(subjects(&log), ["feat: a", "feat: b"]);
    assert_eq!(log.last().unwrap().files[BACKLOG], "a done\n");
}

#[test]
fn a_story_goes_through_every_phase_of_its_graph_and_lands_at_the_end() {
    for jobs in [1, 3] {
        let mut review = phase(ASK, DONE);
        review.may_edit = false;
        review.edges.push(edge("rework", "develop"));
        let graph = vec![
            ("plan", phase(ASK, "develop")),
            ("develop", phase(workflows::COMMIT, "review")),
            ("review", review),
        ];
        let world = project(
            workflows::build(jobs, graph),
            "a open\nb open a\n",
            |attempt| {
                let story = attempt.story();
                let trail = attempt.read(story).unwrap_or_default();
                attempt.write(
                    story,
                    &format!("{trail}{}({}) ", attempt.phase(), attempt.request.prompt),
                );
                if attempt.phase() == "review" && !trail.contains("rework") {
                    attempt.emit(Event::Text("rework".to_owned()));
                }
                if attempt.user().files().contains_key(story) {
                    attempt.user().write("landed early", story);
                }
            },
        );
        run_to(&world, RunResult::Success);
        let files = world.user().files();
        assert_eq!(Vec::from_iter(files.keys()), ["a", "b", BACKLOG]);
        for story in ["a", "b"] {
            assert_eq!(files[story], "plan() develop() develop(rework) ");
        }
        assert_eq!(
            count(&world, |step| matches!(step, Step::Committed { .. })),
            2
        );
        assert_eq!(attempts(&world), 10);
    }
}

#[test]
fn a_graph_with_no_phase_that_checks_or_commits_still_lands_only_what_passes() {
    for jobs in [1, 3] {
        let workflow = workflows::build(jobs, vec![("develop", phase(ASK, DONE))]);
        let world = project(workflow, "a open\n", |attempt| {
            let was_told = attempt.request.prompt.contains("`a` is wrong");
            attempt.write("a", if was_told { "sound" } else { "broken" });
        });
        run_to(&world, RunResult::Success);
        assert_eq!(subjects(&world.user().log()), ["feat: a"]);
        assert_eq!(world.user().files()["a"], "sound");
    }
}
