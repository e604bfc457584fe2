//! A person steers a run, or answers its agent's question.

use ralph_model::Message;
use ralph_model::RunResult::{Paused, Stopped, Success};
use serde_json::json;

use super::harness::{Agent, Project, Run, assert_has};

fn steering(text: &str) -> Message {
    let text = text.to_owned();
    Message::Steer { text }
}

fn answer(story: Option<&str>, text: &str) -> Message {
    Message::Answer {
        story: story.map(Into::into),
        text: text.to_owned(),
    }
}

fn last_prompt_for(run: &Run, story: &str) -> String {
    run.prompts_where("RALPH_STORY", story).pop().unwrap()
}

/// Does the story, but has a question about `A` until the answer is `Blue`.
fn ask_about_a(agent: &Agent<'_>) {
    agent.do_usual_work();
    if agent.story() == "A" && !agent.prompt().contains("> Blue") {
        agent.print("Stuck.\n<question>Which colour?</question>");
    }
}

#[test]
fn steering_reaches_the_next_prompt_and_only_that() {
    let run = Project::three_stories()
        .on("story", |agent| {
            agent.do_usual_work();
            if agent.story() == "A" {
                agent.user().send(steering("Use tabs"));
            }
        })
        .run_to(Success);
    let was_told = ["A", "B", "C"].map(|id| last_prompt_for(&run, id).contains("> Use tabs"));
    assert_eq!(was_told, [false, true, false]);
    assert_has(&run.remarks(), "You steered it: Use tabs");
}

#[test]
fn steering_between_builds_is_delivered_and_steering_that_comes_too_late_is_reported() {
    let mut run = Project::three_stories()
        .iterations(1)
        .on("story", |agent| {
            agent.do_usual_work();
            if agent.story() == "C" {
                agent.user().send(steering("Use spaces"));
            }
        })
        .run_to(Paused);
    run.user().send(steering("Use tabs"));
    run.build_again(|project| project.iterations(5), Success);
    assert_has(&last_prompt_for(&run, "B"), "> Use tabs");
    assert_has(&run.remarks(), "too late for any prompt: Use spaces");
}

#[test]
fn a_question_parks_its_story_and_the_answer_brings_it_back() {
    // This format has no way to say that a story is blocked.
    let without_statuses = Project::build(json!([
        {"id": "B", "dependsOn": ["A"], "passes": false},
        {"id": "A", "passes": false},
        {"id": "C", "passes": false},
    ]));
    for project in [Project::three_stories(), without_statuses] {
        let mut run = project.on("story", ask_about_a).run_to(Stopped);
        assert_has(&run.receipt().hint.unwrap(), "`A` asks: Which colour?");
        run.build_again(|project| project, Stopped);

        run.user().send(answer(Some("A"), "Red"));
        run.user().send(answer(Some("A"), "Blue"));
        run.build_again(|project| project, Success);
        assert_eq!(run.stories(), "ACAB");
        assert_has(
            &last_prompt_for(&run, "A"),
            "Its uncommitted changes to `A.txt` were taken out",
        );
    }
}

#[test]
fn an_answer_is_picked_up_while_the_run_is_at_other_stories() {
    let run = Project::three_stories()
        .on("story", |agent| {
            ask_about_a(agent);
            if agent.story() == "C" {
                agent.user().send(answer(Some("A"), "Blue"));
            }
        })
        .run_to(Success);
    assert_eq!(run.stories(), "ACAB");
}

#[test]
fn a_question_stops_a_loop_until_it_is_answered() {
    let run = Project::looping()
        .on("loop", |agent| {
            if agent.prompt().contains("> Blue") {
                agent.claim();
            } else {
                agent.print("<question>Which?</question>");
            }
        })
        .run_to(Stopped);
    assert_has(&run.reason(), "the agent asks: Which?");
    run.user().send(answer(None, "Blue"));
    run.run_to(Success);
}
