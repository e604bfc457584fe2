//! One iteration at one story. The engine marks the story done if this phase succeeds.

mod prompt;

use std::collections::BTreeMap;

use ralph_plugin_sdk::{AgentReport, Outcome, Phase, Policy, Signal, Since, Stop, export_policy};
use serde::Deserialize;

const SIGNAL: Signal = Signal("<promise>COMPLETE</promise>");

/// This plugin's settings.
#[derive(Deserialize)]
struct Settings {
    /// The prompt's template, with `{{NAME}}` placeholders.
    template: String,
    placeholders: BTreeMap<String, String>,
    /// Whether ending well with a change counts as a claim to be done, for a script that knows no
    /// signal.
    change_is_claim: bool,
}

struct StoryPolicy;

impl Policy for StoryPolicy {
    fn execute(phase: &Phase) -> Result<Outcome, Stop> {
        let run = phase.run();
        let settings: Settings = run.settings_as()?;
        let story = run
            .item()
            .ok_or_else(|| "it needs a backlog, and this run has none".to_owned())?;
        let claims = |report: &AgentReport| {
            SIGNAL.is_in(report)
                || phase.item_claimed()
                || (settings.change_is_claim && !run.changes(Since::Cycle).is_empty())
        };
        let title: String = story
            .title
            .lines()
            .next()
            .unwrap_or_default()
            .chars()
            .take(72)
            .collect();
        // Without a message, the engine writes one.
        let mut message = String::new();

        let mut answer = SIGNAL.ask(phase, &prompt::build(phase, &run, &story, &settings));
        let mut obstacle = None;
        loop {
            if let Some(question) = answer.as_ref().ok().and_then(AgentReport::question) {
                phase.ask_person(&question);
                return Ok(Outcome::failure("the agent has a question"));
            }
            message = answer
                .as_ref()
                .ok()
                .and_then(AgentReport::commit_message)
                .unwrap_or(message);
            let failure = match answer {
                Ok(report) if claims(&report) => None,
                Ok(_) => Some(Outcome {
                    decision: Some("unclaimed".into()),
                    ..Outcome::failure("no completion signal")
                }),
                Err(failure) => Some(Outcome::failure(failure.message)),
            };
            if let Some(failure) = failure {
                return Ok(Outcome {
                    feedback: obstacle,
                    ..failure
                });
            }
            obstacle = phase.check_and_commit(&message);
            match &obstacle {
                Some(reason) => answer = SIGNAL.refuse(phase, reason),
                None => return Ok(Outcome::success(format!("{}: {title}", story.id))),
            }
        }
    }
}

export_policy!(StoryPolicy);
