//! Has a second agent judge finished work against its criteria, or choose among several tries.

mod verdict;

use ralph_plugin_sdk::{Outcome, Phase, Policy, Run, Stop, export_policy};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::verdict::Verdict;

/// The loop counter that bounds how often work is reviewed.
const ROUNDS: &str = "review_round";

/// This plugin's settings.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    prompt_template: Option<String>,
    /// Quality gates that no command can check.
    prose_gates: Vec<String>,
    /// The tries at a story among which the reviewer is to choose. It is empty for a plain review.
    candidates: Vec<Value>,
}

/// What the tracker says of the story.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    description: Option<String>,
    criteria: Vec<String>,
    extra: Vec<String>,
    file: Option<String>,
    context: Vec<String>,
    documents: Vec<String>,
}

struct StoryReview;

impl Policy for StoryReview {
    fn execute(phase: &Phase) -> Result<Outcome, Stop> {
        let run = phase.run();
        let settings: Settings = run.settings_as()?;
        let item = run.item();
        let details: Details = item
            .as_ref()
            .and_then(|it| serde_json::from_str(&it.details).ok())
            .unwrap_or_default();
        let criteria = [&details.criteria[..], &settings.prose_gates].concat();
        let story = item.map(|item| {
            json!({
                "id": item.id,
                "title": item.title,
                "description": details.description,
                "extra": details.extra,
                "file": details.file,
                "context": details.context,
                "documents": details.documents,
            })
        });
        let values =
            json!({ "story": story, "criteria": criteria, "candidates": settings.candidates });
        if !settings.candidates.is_empty() {
            phase.ask("story_choice.jinja", &values)?;
            return choose(phase, &settings.candidates);
        }
        let template = settings
            .prompt_template
            .as_deref()
            .unwrap_or("story_review.jinja");
        let report = phase.ask_agent(&phase.render(template, &values.to_string())?)?;
        if let Some(question) = report.question() {
            phase.ask_person(&question);
            return Ok(Outcome::failure("the reviewer has a question"));
        }
        loop {
            let verdict: Verdict = phase.require_artifact()?;
            match verdict.objection(&criteria) {
                Some(feedback) => _ = phase.refuse(&feedback)?,
                None => return Ok(conclude(phase, &run, verdict)),
            }
        }
    }
}

/// Turns a verdict into an outcome. Work is sent back until the rounds are used up.
fn conclude(phase: &Phase, run: &Run, verdict: Verdict) -> Outcome {
    if verdict.accepts() {
        return Outcome::success(verdict.summary);
    }
    let feedback = Some(verdict.feedback());
    let rounds = run
        .counters()
        .into_iter()
        .find(|counter| counter.name == ROUNDS);
    if rounds.is_none_or(|rounds| rounds.value + 1 < rounds.cap) {
        return Outcome {
            feedback,
            ..Outcome::decided("loopback", format!("sent back: {}", verdict.summary))
        };
    }
    let reason = format!("The reviewer still objects: {}", verdict.summary);
    // A loop has nothing to mark as blocked, so it waits for a person.
    if run.item().is_none() {
        phase.ask_person(&reason);
    }
    Outcome {
        decision: Some("blocked".to_owned()),
        feedback,
        ..Outcome::failure(reason)
    }
}

/// Refuses the reviewer's answer until it names one of the candidates.
fn choose(phase: &Phase, candidates: &[Value]) -> Result<Outcome, Stop> {
    loop {
        let answer: Value = phase.require_artifact()?;
        if candidates
            .iter()
            .any(|candidate| candidate["number"] == answer["choice"])
        {
            return Ok(Outcome::success("a candidate is chosen"));
        }
        phase
            .refuse("`choice` must be the number of one of the candidates that you were shown.")?;
    }
}

export_policy!(StoryReview);
