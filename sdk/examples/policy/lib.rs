//! A policy: one phase, as straight-line code. After a crash, ralph replays it from its journal.

use ralph_plugin_sdk::{Outcome, Phase, Policy, Stop, export_policy};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Settings {
    subject: Option<String>,
}

struct WorkAndCommit;

impl Policy for WorkAndCommit {
    fn execute(phase: &Phase) -> Result<Outcome, Stop> {
        let settings: Settings = phase.run().settings_as()?;
        let subject = settings.subject.as_deref().unwrap_or("Do the task");
        phase.ask("work.jinja", &json!({}))?;
        // Once the agents have had all their tries, `refuse` ends the phase as a failure.
        while let Some(obstacle) = phase.check_and_commit(subject) {
            phase.refuse(&obstacle)?;
        }
        Ok(Outcome::success("the checks pass"))
    }
}

export_policy!(WorkAndCommit);
