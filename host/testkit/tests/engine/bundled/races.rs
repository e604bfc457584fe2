//! Races: several tries at one story, of which the best lands.

use ralph_model::RunResult::{Stopped, Success};
use ralph_model::Step;
use serde_json::json;

use super::harness::{Agent, Project, assert_has, assert_lacks, story_flags};
use super::reviews::{accept, one_story};

fn with_tries(project: Project, tries: u32) -> Project {
    project.flags(|flags| story_flags(flags).attempts = Some(tries))
}

fn is_choosing(agent: &Agent<'_>) -> bool {
    agent.artifact_type() == "story_choice"
}

/// Makes one of three different tries: one breaks the gate, one is short and one is long.
fn make_a_try(agent: &Agent<'_>) {
    if agent.read("A.txt").is_none() {
        let mut texts = ["broken", "short", "long\nwinded"].into_iter();
        agent.write("A.txt", texts.find(|text| agent.once(text)).unwrap());
    }
    agent.claim();
}

fn choose_the_long_try(agent: &Agent<'_>) {
    let prompt = agent.prompt();
    assert_has(prompt, "+short");
    assert_lacks(prompt, "+broken");
    let (before_long, _) = prompt.split_once("+long").unwrap();
    let (_, heading) = before_long.rsplit_once("## Candidate ").unwrap();
    let number: u32 = heading[..1].parse().unwrap();
    agent.submit(json!({"choice": number, "reason": "It is thorough."}));
}

#[test]
fn the_checks_filter_the_reviewer_chooses_and_the_losers_are_kept() {
    let run = with_tries(one_story(), 3)
        .reviewer("custom")
        .on("story", |agent| {
            if is_choosing(agent) {
                choose_the_long_try(agent);
            } else {
                make_a_try(agent);
            }
        })
        .on("story_review", accept)
        .run_to(Success);
    assert_eq!(run.file("A.txt"), "long\nwinded");
    assert_eq!(run.subjects(), ["feat: write A"]);
    assert_eq!(run.uncommitted(), [""; 0]);
    assert_eq!(run.attempts("story_review"), 1);
    let has_reason = |step: &Step| match step {
        Step::CandidateChosen { reason, .. } => reason.contains("It is thorough."),
        _ => false,
    };
    assert_eq!(run.count(has_reason), 1);

    let receipt = run.receipt();
    assert!(receipt.verified);
    let mut kept = Vec::new();
    for candidate in &receipt.stories[0].candidates {
        let log = run.user().log_of(candidate.reference.as_ref().unwrap());
        kept.push(log.unwrap().last().unwrap().files["A.txt"].clone());
    }
    kept.sort();
    assert_eq!(kept, ["broken", "long\nwinded", "short"]);
}

#[test]
fn without_a_reviewer_the_smallest_passing_try_lands() {
    let project = with_tries(one_story(), 3).on("story", make_a_try);
    let run = project.run_to(Success);
    assert!(run.receipt().verified);
    assert_eq!(run.file("A.txt"), "short");
}

#[test]
fn each_agent_of_the_chain_makes_a_try_and_the_budget_covers_them_all() {
    let project = with_tries(Project::three_stories(), 2)
        .jobs(2)
        .agents("claude/a,claude/b")
        .reviewer("off")
        .on("story", |agent| {
            agent.do_usual_work();
            agent.answer(agent.signal(), 0.4);
        });
    let run = project.clone().max_cost(10.0).run_to(Success);
    assert_eq!(run.buckets(), "B:done A:done C:done");
    let mut tallies = run.receipt().usage;
    tallies.sort_by_key(|tally| tally.model.clone());
    let attempts = tallies
        .iter()
        .map(|it| (it.model.as_deref(), it.spend.attempts));
    assert_eq!(Vec::from_iter(attempts), [(Some("a"), 3), (Some("b"), 3)]);

    let run = project.max_cost(0.5).run_to(Stopped);
    assert_has(&run.reason(), "of its budget of $0.50");
}

#[test]
fn a_race_can_be_kept_for_a_story_that_has_failed_once() {
    let run = with_tries(Project::three_stories(), 3)
        .flags(|flags| story_flags(flags).after_failure = true)
        .on("story", |agent| {
            let is_idle = agent.story() == "C" && agent.once("idle");
            if !is_idle {
                agent.do_usual_work();
            }
        })
        .run_to(Success);
    assert_eq!(run.stories(), "ABCCCC");
}

#[test]
fn a_kill_in_a_race_or_a_review_resumes_with_the_story_landed_once() {
    // An attempt is known by the artifact that it hands in. A try hands in none.
    for artifact_at_kill in ["", "story_choice", "story_verdict"] {
        let script = move |agent: &Agent<'_>| {
            match agent.artifact_type() {
                "story_choice" => agent.submit(json!({"choice": 2, "reason": "r"})),
                "story_verdict" => accept(agent),
                _ => {
                    agent.write("A.txt", "hi");
                    agent.claim();
                }
            }
            if agent.artifact_type() == artifact_at_kill && agent.once("kill") {
                agent.user().kill();
            }
        };
        let run = with_tries(one_story(), 2)
            .reviewer("custom")
            .on("story", script)
            .on("story_review", script)
            .run_until_killed();
        run.run_to(Success);
        assert_eq!(run.subjects(), ["feat: write A"], "{artifact_at_kill}");
        let receipt = run.receipt();
        assert!(receipt.verified);
        assert_eq!(receipt.stories[0].chosen, Some(2));
    }
}
