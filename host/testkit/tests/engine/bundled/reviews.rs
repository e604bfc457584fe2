//! The review of a story, or of a loop's claim that it is complete.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ralph_model::RunResult::{Stopped, Success};
use serde_json::{Value, json};

use super::harness::{Agent, PRD, Project, assert_has};

/// The story's acceptance criterion, and the backlog's gate in prose.
const CRITERIA: [&str; 2] = ["It greets", "Every page is documented"];
/// The file that holds the gate: it fails if `A.txt` holds the word in this file.
const GATE_FILE: &str = "check.sh";

/// Returns a verdict on both criteria.
fn verdict(word: &str, summary: &str) -> Value {
    let entry = |criterion| {
        let is_met = word == "accept";
        json!({"criterion": criterion, "met": is_met, "evidence": "seen in A.txt"})
    };
    json!({"verdict": word, "summary": summary, "criteria": CRITERIA.map(entry)})
}

pub(super) fn accept(agent: &Agent<'_>) {
    agent.submit(verdict("accept", "Sound."));
}

/// Returns a project with the one story `A`. Its gate fails if `A.txt` says `broken`.
pub(super) fn one_story() -> Project {
    let story = json!({
        "id": "A",
        "title": "Write A",
        "status": "open",
        "acceptanceCriteria": [CRITERIA[0]],
    });
    Project::build(json!({"qualityGates": ["sh check.sh", CRITERIA[1]], "stories": [story]}))
        .file(GATE_FILE, "broken")
        .on_check(|_, files| {
            if files.get("A.txt") == files.get(GATE_FILE) {
                return Err("it is broken".to_owned());
            }
            Ok(())
        })
}

#[test]
fn a_story_is_sent_back_and_lands_once_it_is_accepted() {
    let run = one_story()
        .reviewer("custom")
        .on("story", |agent| {
            let was_told = agent.prompt().contains("Say hello");
            agent.write("A.txt", if was_told { "hello" } else { "hi" });
        })
        .on("story_review", |agent| {
            match agent.read("A.txt").as_deref() {
                Some("hello") => accept(agent),
                _ => agent.submit(verdict("revise", "Say hello.")),
            }
            // None of a reviewer's edits may land.
            agent.append("A.txt", ", says the reviewer");
            agent.write("stray", "");
        })
        .run_to(Success);
    assert_eq!(run.phases(), ["story", "story_review"].repeat(2));
    assert_eq!(run.subjects(), ["feat: write A"]);
    assert_eq!(run.committed(), [PRD, "A.txt"]);
    assert_eq!(run.file("A.txt"), "hello");
    for wanted in [
        "A: Write A",
        "- It greets",
        "- Every page is documented",
        "+hello",
        "`sh check.sh` passes",
    ] {
        assert_has(&run.prompt("story_review"), wanted);
    }

    let receipt = run.receipt();
    assert!(receipt.verified);
    let review = json!(receipt.stories[0].review);
    assert_eq!(review["criteria"], verdict("accept", "")["criteria"]);
    assert_eq!([&review["rounds"], &review["attempts"]], [2, 2]);
}

#[test]
fn a_story_that_is_never_accepted_is_blocked_with_the_reviewers_reason() {
    let run = one_story()
        .reviewer("custom")
        .on("story", |agent| {
            agent.append("A.txt", "hi\n");
            agent.claim();
        })
        .on("story_review", |agent| {
            agent.submit(verdict("revise", "It is rude."));
        })
        .run_to(Stopped);
    assert_eq!(run.phases(), ["story", "story_review"].repeat(3));
    assert_eq!(run.subjects(), [""; 0]);
    assert_has(&run.file(PRD), "The reviewer still objects: It is rude.");
    let review = json!(run.receipt().stories[0].review);
    assert_eq!(review["criteria"][0]["met"], false);
    let kept = run.user().log_of("refs/ralph/iteration-1").unwrap();
    assert_eq!(kept.last().unwrap().files["A.txt"], "hi\nhi\nhi\n");
}

#[test]
fn a_verdict_that_leaves_a_criterion_out_goes_back_to_the_reviewer() {
    let run = one_story()
        .reviewer("custom")
        .on("story_review", |agent| {
            if agent.once("short") {
                agent.submit(json!({"verdict": "accept", "summary": "Fine.", "criteria": []}));
            } else {
                accept(agent);
            }
        })
        .run_to(Success);
    assert_eq!(run.phases(), ["story", "story_review", "story_review"]);
    assert_has(
        &run.prompt("story_review"),
        "needs an entry for each of these",
    );
}

#[test]
fn a_reviewer_that_gives_no_verdict_stops_the_run_and_the_work_is_kept() {
    for (jobs, turns_review_off) in [(1, false), (1, true), (2, true)] {
        let reviewer_works = Arc::new(AtomicBool::new(false));
        let works = Arc::clone(&reviewer_works);
        let mut run = one_story()
            .jobs(jobs)
            .reviewer("custom")
            .on("story_review", move |agent| {
                if works.load(Ordering::Relaxed) {
                    accept(agent);
                } else {
                    agent.exit_with(1);
                }
            })
            .run_to(Stopped);
        assert_has(&run.reason(), "the reviewer gave no verdict");

        if turns_review_off {
            run.build_again(|project| project.reviewer("off"), Success);
        } else {
            reviewer_works.store(true, Ordering::Relaxed);
            run.run_to(Success);
        }
        assert!(run.receipt().verified);
        assert_eq!(run.subjects(), ["feat: write A"]);
        assert_eq!(run.attempts("story"), 1);
    }
}

#[test]
fn the_reviewer_gets_the_changes_to_the_checks_and_how_new_tests_fared() {
    let run = one_story()
        .reviewer("custom")
        .on("story", |agent| {
            agent.write("A.txt", "broken");
            agent.write(GATE_FILE, "nothing");
            agent.write("test_a.sh", "true");
            agent.claim();
        })
        .on("story_review", accept)
        .run_to(Success);
    assert!(!run.receipt().verified);
    assert_has(&run.reason(), "the checks were changed, in `check.sh`");
    let prompt = run.prompt("story_review");
    let (_, on_checks) = prompt.split_once("# The checks were changed").unwrap();
    assert_has(on_checks, "=== check.sh\n@@ -1,1 +1,1 @@\n-broken");
    assert_has(&prompt, "also pass on the code as it was before");
    assert_eq!(run.phases(), ["story", "story", "story_review"]);
}

#[test]
fn a_story_that_changes_nothing_is_done_only_if_the_reviewer_finds_it_met() {
    let project = |word: &'static str| {
        one_story()
            .on("story", |agent| agent.claim())
            .on("story_review", move |agent| {
                agent.submit(verdict(word, "It is as it is."));
            })
    };
    let unreviewed = project("accept").run_to(Stopped);
    assert_eq!(unreviewed.buckets(), "A:attention");
    let refused = project("revise").reviewer("custom").run_to(Stopped);
    assert_eq!(refused.buckets(), "A:attention");

    let run = project("accept").reviewer("custom").run_to(Success);
    assert_eq!(run.buckets(), "A:done");
    assert!(!run.receipt().verified);
    assert_has(&run.reason(), "nothing was changed for `A`");
    assert_eq!(run.subjects(), ["chore: mark A as done"]);
    assert_has(&run.prompt("story_review"), "Nothing was changed.");
}

#[test]
fn the_review_is_on_unless_the_agent_is_a_script_or_it_is_turned_off() {
    let reviewers = |project: Project| {
        let (workflow, _) = project.compile().unwrap();
        let review = workflow.phases.get("story_review")?.work()?;
        Some(Vec::from_iter(review.chain.agents.iter().map(|it| it.id())).join(","))
    };
    let chain = one_story().settings("agent_chains.story_review = 'claude/reviewer'");
    assert_eq!(reviewers(chain.clone()).unwrap(), "claude/reviewer");
    let by_flag = chain.clone().reviewer("claude/other");
    assert_eq!(reviewers(by_flag).unwrap(), "claude/other");
    let by_setting = one_story().settings("general.review = 'claude/set'");
    assert_eq!(reviewers(by_setting).unwrap(), "claude/set");
    assert_eq!(reviewers(one_story().agents("claude")).unwrap(), "claude");
    assert_eq!(reviewers(chain.reviewer("off")), None);
    assert_eq!(reviewers(one_story()), None);
}

#[test]
fn a_loops_completion_is_reviewed_only_on_request() {
    let project = Project::looping()
        .on("loop", |agent| {
            agent.append("A.txt", "hi\n");
            agent.claim();
        })
        .on("story_review", |agent| {
            if agent.once("object") {
                agent.submit(verdict("revise", "Not yet."));
            } else {
                accept(agent);
            }
        });
    let run = project.clone().run_to(Success);
    assert_eq!(run.phases(), ["loop"]);
    assert!(run.receipt().completion_review.is_none());

    let run = project.reviewer("custom").run_to(Success);
    assert_eq!(run.phases(), ["loop", "story_review"].repeat(2));
    assert_has(&run.prompt("loop"), "Not yet.");
    assert!(run.receipt().completion_review.is_some());
}
