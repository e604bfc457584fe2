//! Shows a run: a header, then a transcript or its records as JSON, and last its receipt.

use std::sync::Arc;

use ralph_app::{RunDisplay, RunEnd, RunStart};
use ralph_config::Mode;
use ralph_model::ports::Observer;
use ralph_model::{Diagnostic, Event, Record, RunResult};

use super::receipt::receipt;
use super::start;
use super::transcript::Transcript;
use super::write::{blank_line, error, json_line, note};
use crate::args::Format;

impl RunDisplay for Format {
    fn start(&self, run: &RunStart<'_>) -> Arc<dyn Observer> {
        start::header(run, *self);
        if self.json {
            return Arc::new(JsonLines);
        }
        Arc::new(Transcript::new(run))
    }

    fn end(&self, run: &RunEnd<'_>) -> Result<(), Diagnostic> {
        let ending = run.ending;
        let has_receipt = match run.flags.mode {
            _ if self.json || ending.result == RunResult::Unstartable => false,
            // The text that such a run has written speaks for itself.
            Mode::Prd(_) | Mode::Message { .. } | Mode::Spec => false,
            // A tick's receipt would repeat all earlier ticks.
            _ => !run.is_tick || ending.result == RunResult::Success,
        };
        if has_receipt {
            blank_line();
            receipt(&ralph_app::receipt::read(run.dir)?);
        }
        // This goes to standard error, for whoever reads only that.
        let next = how_to_go_on(run);
        let hint = format!("{} {next}", ending.hint.as_deref().unwrap_or_default());
        let hint = Some(hint.trim().to_owned()).filter(|it| !it.is_empty());
        match ending.result {
            RunResult::Success | RunResult::Paused => {}
            RunResult::Interrupted => note(&format!("Interrupted. {next}")),
            _ => error(&Diagnostic {
                message: ending.reason.clone(),
                hint,
            }),
        }
        Ok(())
    }
}

/// The sentence that says how a stopped run is carried on, if it can be.
fn how_to_go_on(run: &RunEnd<'_>) -> String {
    let result = run.ending.result;
    match &run.flags.mode {
        _ if result == RunResult::Unstartable => String::new(),
        Mode::Loop(_) if run.is_tick && result != RunResult::Stopped => {
            "The loop goes on with its next tick, if it has one.".to_owned()
        }
        Mode::Loop(flags) => format!("`ralph resume {}` carries on.", flags.id),
        _ if run.flags.worktree().is_some() => {
            format!("`ralph resume {}` carries on from here.", run.dir.id)
        }
        Mode::Stories(_) => "`ralph build` carries on from here.".to_owned(),
        Mode::Message { .. } | Mode::Spec => String::new(),
        Mode::Pipeline | Mode::Prd(_) => "`ralph resume` carries on from here.".to_owned(),
    }
}

/// Prints each of a run's records as a line of JSON.
struct JsonLines;

impl Observer for JsonLines {
    fn record(&self, record: &Record) {
        json_line(record);
    }

    fn event(&self, _: &Event) {}
}
