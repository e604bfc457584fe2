//! Hands work that keeps being refused to the next agent, so that a chain can begin with a cheap
//! one.

use ralph_plugin_sdk::{FailureKind, Recovery, Router, Run, Setback, export_router};
use serde::Deserialize;

/// This plugin's settings.
#[derive(Default, Deserialize)]
struct Settings {
    /// The number of refusals after which the next agent takes over.
    after: Option<u32>,
}

struct Escalate;

impl Router for Escalate {
    fn recover(run: &Run, setback: &Setback) -> Option<Recovery> {
        let after = match run.settings_as::<Settings>() {
            Ok(settings) => settings.after.unwrap_or(2),
            Err(error) => return Some(Recovery::Halt(format!("Correct `escalate`: {error}."))),
        };
        let is_due = setback.failure.kind == FailureKind::Refused && setback.retries + 1 >= after;
        // The agent gets no cooldown, so the next phase tries it first again.
        (is_due && setback.agents_left > 0).then_some(Recovery::NextAgent(0))
    }
}

export_router!(Escalate);
