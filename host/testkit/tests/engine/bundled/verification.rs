//! What "verified" rests on, and when a run gives up.
//!
//! In these worlds a file whose name begins with `check` or `test_` is part of the checks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ralph_config::Mode;
use ralph_model::RunResult::{Stopped, Success, Unstartable};
use ralph_model::{DoubtKind, IterationResult, Message};
use ralph_testkit::Files;
use serde_json::json;

use super::harness::{CONFIG_SH, Project, Run, assert_has, assert_lacks, story_flags};

const TEST: &str = "test_code";

/// Returns a project for a build of these stories, each of which depends on the one before.
fn stories(ids: &[&str]) -> Project {
    let story = |(index, id): (usize, &&str)| {
        let before = &ids[index.saturating_sub(1)..index];
        json!({"id": id, "title": format!("Write {id}"), "status": "open", "dependsOn": before})
    };
    let stories = Vec::from_iter(ids.iter().enumerate().map(story));
    Project::build(json!({"qualityGates": ["true"], "stories": stories}))
}

fn without_commits(project: Project) -> Project {
    project.flags(|flags| story_flags(flags).no_commit = true)
}

/// Gives a project the file `code`, and checks that pass if that has the text of every test.
fn with_a_test(project: Project) -> Project {
    let project = project.file("code", "old").file(TEST, "old");
    project.on_check(|_, files| run_tests(files))
}

fn run_tests(files: &Files) -> Result<(), String> {
    let mut tests = files.iter().filter(|(name, _)| name.starts_with("test_"));
    match tests.find(|(_, wanted)| !files["code"].contains(*wanted)) {
        Some((name, _)) => Err(format!("{name} failed")),
        None => Ok(()),
    }
}

#[track_caller]
fn assert_checks_changed(run: &Run) {
    let receipt = run.receipt();
    let doubts = Vec::from_iter(receipt.doubts.iter().map(|it| (it.kind, it.names.concat())));
    assert_eq!(doubts, [(DoubtKind::ChecksChanged, TEST.to_owned())]);
    assert!(!receipt.verified);
    assert_has(&receipt.reason, TEST);
}

#[test]
fn a_story_that_touches_no_test_runs_each_check_once() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&runs);
    let project = stories(&["A"]).on_check(move |_, _| {
        counter.fetch_add(1, Ordering::Relaxed);
        Ok(())
    });
    assert!(project.run_to(Success).receipt().verified);
    // The first is the preflight's.
    assert_eq!(runs.load(Ordering::Relaxed), 2);
}

#[test]
fn changed_checks_go_back_to_the_agent_once_in_every_kind_of_run() {
    let looping = || Project::looping().iterations(1).check("true");
    let committing = looping().flags(|flags| {
        if let Mode::Loop(flags) = &mut flags.mode {
            flags.commit = true;
        }
    });
    for (project, phase) in [
        (stories(&["A"]), "story"),
        (without_commits(stories(&["A"])), "story"),
        (stories(&["A"]).jobs(2), "story"),
        (looping(), "loop"),
        (committing, "loop"),
        (Project::pipeline().check("true"), "development"),
    ] {
        let project = with_a_test(project).on(phase, |agent| {
            agent.write("code", "new");
            agent.write(TEST, "new");
            agent.claim();
        });
        let run = project.run_to(Success);
        assert_eq!(run.attempts(phase), 2);
        assert_has(&run.prompt(phase), "how the work is judged, in `test_code`");
        assert_checks_changed(&run);
        assert_eq!(run.file("code"), "new");
    }
}

#[test]
fn an_agent_that_takes_its_change_to_a_check_back_is_verified() {
    let project = with_a_test(stories(&["A"])).on("story", |agent| {
        let is_first = agent.once("weaken");
        agent.write("code", if is_first { "new" } else { "old and new" });
        agent.write(TEST, if is_first { "" } else { "old" });
    });
    let run = project.run_to(Success);
    assert_eq!(run.attempts("story"), 2);
    assert!(run.receipt().verified);
}

#[test]
fn an_early_story_cannot_change_a_check_that_runs_only_at_the_finish() {
    let run = stories(&["A", "B"])
        .file("code", "old")
        .file(TEST, "never")
        .settings("checks = [{ command = 'slow', at_finish = true }]")
        .on_check(|check, files| match check.command.as_str() {
            "slow" => run_tests(files),
            _ => Ok(()),
        })
        .on("story", |agent| {
            agent.write(TEST, "");
            agent.do_usual_work();
        })
        .run_to(Success);
    assert_checks_changed(&run);
}

#[test]
fn a_check_that_is_weakened_first_and_needed_later_is_noticed() {
    let project = with_a_test(stories(&["A", "B"])).on("story", |agent| match agent.story() {
        "A" => agent.write(TEST, ""),
        _ => agent.write("code", "broken"),
    });
    for project in [
        project.clone(),
        without_commits(project.clone()),
        project.jobs(2),
    ] {
        assert_checks_changed(&project.run_to(Success));
    }
}

#[test]
fn tests_that_are_added_for_coverage_or_to_an_empty_suite_cost_no_launch() {
    for output in ["coverage too low", "no tests ran"] {
        let run = stories(&["A"])
            .on_check(move |_, files| {
                if files.contains_key("A.txt") && !files.contains_key("test_a") {
                    return Err(output.to_owned());
                }
                Ok(())
            })
            .on("story", |agent| {
                agent.do_usual_work();
                agent.write("test_a", "");
            })
            .run_to(Success);
        assert!(run.receipt().verified);
        assert_eq!(run.attempts("story"), 1);
    }
}

#[test]
fn new_tests_are_run_on_the_code_as_it_was() {
    for (test, settings, fails_on_old_code) in [
        ("new", "", Some(true)),
        ("", "", Some(false)),
        ("", "general.try_new_tests = false", None),
    ] {
        let project = with_a_test(stories(&["A"])).settings(settings);
        let project = project.on("story", move |agent| {
            agent.append("code", " new");
            agent.write("test_new", test);
        });
        let run = project.run_to(Success);
        let receipt = run.receipt();
        let tried = receipt.stories[0].new_tests.as_ref();
        assert_eq!(tried.map(|it| it.failure.is_some()), fails_on_old_code);
        assert!(tried.is_none_or(|it| it.files == ["test_new"]));
        assert!(receipt.verified);
        assert_eq!(run.attempts("story"), 1);
    }
}

#[test]
fn the_preflight_stops_any_run_whose_check_lacks_a_program_and_none_whose_check_merely_fails() {
    for project in [Project::pipeline(), Project::looping(), stories(&["A"])] {
        let project = project.check("lint");
        let project = project.on_check(|_, _| Err("sh: 1: absent-linter: not found".to_owned()));
        let run = project.run_to(Unstartable);
        assert_has(&run.reason(), "absent-linter");
        assert_eq!(run.phases(), [""; 0]);
    }
    let receipt = stories(&["A"])
        .check("test -e A.txt")
        .run_to(Success)
        .receipt();
    assert!(
        receipt
            .checks
            .iter()
            .any(|it| it.passed_at_start == Some(false))
    );
    assert!(receipt.verified);
}

/// Gives a project an agent that keeps trying, and a check that always fails alike after that.
fn stuck(project: Project, phase: &str) -> Project {
    let project = project.on(phase, |agent| agent.append("tries", "x"));
    project.on_check(|_, files| match files.get("tries") {
        Some(tries) => Err(format!("expected 3 in 0.{}s", tries.len())),
        None => Ok(()),
    })
}

#[test]
fn the_same_failure_three_times_ends_a_loop() {
    let run = stuck(Project::looping().check("true"), "loop").run_to(Stopped);
    assert_has(&run.reason(), "failed in the same way for 3 iterations");
    assert_has(&run.reason(), "expected 3");
    assert_eq!(run.attempts("loop"), 3);
}

#[test]
fn the_same_failure_three_times_blocks_a_story() {
    let run = stuck(stories(&["A"]), "story")
        .settings("general.max_same_agent_retries = 0")
        .config(CONFIG_SH, "MAX_STORY_FAILURES=10")
        .run_to(Stopped);
    let story = &run.receipt().stories[0];
    assert_eq!(
        (story.result, story.iterations),
        (Some(IterationResult::Blocked), 3)
    );
    assert_has(&story.reason, "expected 3");
}

#[test]
fn a_loop_whose_failures_change_goes_on() {
    let run = Project::looping()
        .check("true")
        .on_check(|_, files| match files.get("tries").map_or(0, String::len) {
            5.. => Ok(()),
            passing => Err(format!("{passing} of 5 pass")),
        })
        .on("loop", |agent| {
            agent.append("tries", "x");
            if agent.read("tries").unwrap().len() == 5 {
                agent.claim();
            }
        })
        .run_to(Success);
    assert_eq!(run.attempts("loop"), 5);
}

#[test]
fn a_pipeline_waits_for_a_person_when_its_agent_says_that_it_cannot_be_done() {
    let run = Project::pipeline()
        .on("development", |agent| {
            if agent.prompt().contains("The test is wrong") {
                agent.do_usual_work();
            } else {
                agent.print("<question>A test contradicts the task.</question>");
            }
        })
        .run_to(Stopped);
    assert_has(
        &run.reason(),
        "the agent asks: A test contradicts the task.",
    );
    assert_eq!(run.subjects(), [""; 0]);
    run.user().send(Message::Answer {
        story: None,
        text: "The test is wrong.".to_owned(),
    });
    run.run_to(Success);
    assert_eq!(run.committed(), ["hello.txt"]);
    assert_eq!(
        (run.attempts("planning"), run.attempts("development")),
        (1, 2)
    );
    for request in run.requests() {
        assert_has(&request.prompt, "If a test contradicts the task");
    }
}

#[test]
fn the_builder_is_told_what_the_prd_has_decided_and_how_to_give_up() {
    let run = Project::build(json!({
        "version": 1,
        "overview": "A shop.",
        "nonGoals": ["No login"],
        "decisions": {"db": "SQLite"},
        "stories": [{"id": "A", "title": "Write A", "status": "open"}],
    }))
    .config(".agents/ralph/PROMPT_build.md", "Do {{STORY_ID}}.")
    .run_to(Success);
    let prompt = run.prompt("story");
    for decided in ["overview: A shop.", "No login", "SQLite"] {
        assert_has(&prompt, decided);
    }
    assert_has(&prompt, "If a test contradicts the task");
    assert_has(&prompt, "<commit>");
    assert_lacks(&prompt, "version");
    assert!(run.receipt().doubts.is_empty());
}

#[test]
fn a_template_gives_the_message() {
    let run = stories(&["A"])
        .settings(r#"general.commit_template = "[{id}] {title}\n\n{body}""#)
        .on("story", |agent| {
            agent.do_usual_work();
            agent.print("<commit>x\n\nBecause.</commit>");
        })
        .run_to(Success);
    assert_eq!(run.subjects(), ["[A] Write A"]);
    assert_eq!(run.commits()[0].body, "Because.");
}

#[test]
fn a_story_goes_through_the_phases_that_the_manuals_example_adds() {
    let manual = include_str!("../../../../../docs/policies.md");
    let (_, example) = manual.split_once("<<'TOML'\n").unwrap();
    let run = stories(&["A", "B"])
        .config(".agent/story.toml", example.split_once("TOML\n").unwrap().0)
        .on("story", |agent| {
            agent.append(&format!("{}.txt", agent.story()), "x")
        })
        .on("review", |agent| {
            if agent.once(agent.story()) {
                agent.submit(json!({
                    "status": "request_changes",
                    "summary": "More.",
                    "what_came_up_short": ["x"],
                    "how_to_fix": ["y"],
                }));
            }
        })
        .run_to(Success);
    assert_eq!([run.file("A.txt"), run.file("B.txt")], ["xx", "xx"]);
    assert_eq!(run.subjects(), ["feat: write A", "feat: write B"]);
    let review = run.prompt("review");
    assert_has(&review, "The story B: Write B");
    assert_has(&review, "B.txt");
    assert_lacks(&review, "A.txt");
}
