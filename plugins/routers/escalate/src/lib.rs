//! Hands work that keeps being refused to the next agent, so that a chain can begin with a cheap one.

use ralph_plugin_sdk::{FailureKind, Recovery, Router, Run, Setback, export_router};
use serde::Deserialize;

#[derive(Default, Deserialize)]
struct Settings {
    /// How many refusals it takes.
    after: Option<u32>,
}

struct Escalate;

impl Router for Escalate {
    fn recover(run: &Run, setback: &Setback) -> Option<Recovery> {
        let after = match run.settings_as::<Settings>() {
            Ok(settings) => settings.after.unwrap_or(2),
            Err(fault) => return Some(Recovery::Halt(format!("Correct `escalate`: {fault}."))),
        };
        let is_due = setback.failure.kind == FailureKind::Refused && setback.retries + 1 >= after;
        // It gets no rest, so the next phase tries it first again.
        (is_due && setback.agents_left > 0).then_some(Recovery::NextAgent(0))
    }
}

export_router!(Escalate);
