//! Shows the work on an issue or a pull request: each piece's run, and where the whole stands.

use std::sync::Arc;

use ralph_app::{RunDisplay, RunEnd, RunStart};
use ralph_fleet::{Progress, Standing, TaskKind};
use ralph_model::forge::Topic;
use ralph_model::ports::Observer;
use ralph_model::{Diagnostic, RunResult};
use serde_json::{Value, json};

use super::receipt::receipt;
use super::write::{blank_line, json_line, line, warning};
use crate::args::Format;

/// Shows a piece's run like any other, but gives no advice at its end, since the forge is where
/// the work goes on.
pub(crate) struct PieceDisplay(pub Format);

impl RunDisplay for PieceDisplay {
    fn start(&self, run: &RunStart<'_>) -> Arc<dyn Observer> {
        self.0.start(run)
    }

    fn end(&self, run: &RunEnd<'_>) -> Result<(), Diagnostic> {
        if !self.0.json && run.ending.result != RunResult::Unstartable {
            let mut read = ralph_app::receipt::read(run.dir)?;
            read.hint = None;
            blank_line();
            receipt(&read);
            blank_line();
        }
        Ok(())
    }
}

pub(crate) fn progress(format: Format, topic: Topic, progress: Progress<'_>) {
    match progress {
        Progress::Starting(piece) if format.json => {
            let fields = json!({"piece": piece.id, "task": piece.task.kind()});
            event("piece-started", topic, fields);
        }
        Progress::Starting(piece) => {
            let task = match piece.task.kind() {
                TaskKind::Build => "is being built",
                TaskKind::MendCi => "fails in CI, which is being mended",
                TaskKind::AddressComments => "has comments, which are being addressed",
                TaskKind::MergeBase => "needs its base merged in, which is being done",
            };
            line(&format!("{} {task}.", name(topic)));
        }
        Progress::Ended(outcome) if format.json => event("piece-ended", topic, json!(outcome)),
        Progress::Ended(_) => {}
        Progress::Waiting(waiting) => standing(format, topic, waiting),
        Progress::Trouble(error) => warning(&format!("{}; trying again later", error.message)),
    }
}

pub(crate) fn standing(format: Format, topic: Topic, standing: &Standing) {
    if format.json {
        return event("standing", topic, json!(standing));
    }
    let state = match standing {
        Standing::Requested {
            request,
            url,
            draft,
        } => {
            let kind = if *draft { "a draft" } else { "a" };
            format!("has {kind} pull request: {url}\n`ralph follow {request}` sees it through.")
        }
        Standing::Waiting { reason, .. } => format!("waits: {reason}."),
        Standing::NeedsPerson { reason } => format!("needs a person.\n{reason}"),
        Standing::Merged => "is merged.".to_owned(),
        Standing::Closed => "is closed.".to_owned(),
        Standing::Ignored => "is not one that anybody has asked for.".to_owned(),
    };
    line(&format!("{} {state}", name(topic)));
}

fn name(topic: Topic) -> String {
    match topic {
        Topic::Issue(number) => format!("Issue {number}"),
        Topic::Request(number) => format!("Pull request {number}"),
    }
}

/// Prints a line of JSON, which has a `type` as a run's records do.
fn event(kind: &str, topic: Topic, fields: Value) {
    let mut event = json!({"type": kind, "topic": topic});
    for (key, value) in fields.as_object().into_iter().flatten() {
        event[key] = value.clone();
    }
    json_line(&event);
}
