//! A policy: one phase, as straight-line code. After a crash, ralph replays it from its journal.

use ralph_plugin_sdk::{Outcome, Phase, Policy, Stop, export_policy};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Settings {
    subject: Option<String>,
}

struct WorkAndCommit;

impl Policy for WorkAndCommit {
    fn execute(phase: &Phase) -> Result<Outcome, Stop> {
        let run = phase.run();
        let settings: Settings = run.settings_as()?;
        // In a build, the task is only the backlog's title, and the work is one story.
        let story = run.item();
        let title = story.as_ref().map_or("Do the task", |it| &it.title);
        let subject = settings.subject.as_deref().unwrap_or(title);
        let details = story.as_ref().map(|it| serde_json::from_str(&it.details));
        let details: Option<Value> = details.and_then(Result::ok);
        phase.ask("work.jinja", &json!({"title": title, "story": details}))?;
        // Once the agents have had all their tries, `refuse` ends the phase as a failure.
        while let Some(obstacle) = phase.check_and_commit(subject) {
            phase.refuse(&obstacle)?;
        }
        Ok(Outcome::success("the checks pass"))
    }
}

export_policy!(WorkAndCommit);
