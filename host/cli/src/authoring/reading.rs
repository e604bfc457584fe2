//! What one attempt's events come to.

use std::collections::BTreeMap;

use ralph_model::{Event, EventSummary, Exit, Failure, Usage};
use serde::Serialize;

#[derive(Default)]
pub(crate) struct Reading {
    summary: EventSummary,
    parsed: Parsed,
    /// The place of each call that has not ended, by its id.
    running: BTreeMap<String, usize>,
}

#[derive(Default, Serialize)]
pub(crate) struct Parsed {
    /// Null if the agent never came to the end of its turn.
    final_text: Option<String>,
    tool_calls: Vec<String>,
    /// Whether each call succeeded; null for one that never ended.
    tool_results: Vec<Option<bool>>,
    session: Option<String>,
    #[serde(serialize_with = "ralph_model::usage_or_nulls")]
    usage: Option<Usage>,
    failure: Option<Failure>,
}

impl Reading {
    pub(crate) fn observe(&mut self, event: &Event) {
        self.summary.observe(event);
        if let Event::ToolCall { id, name, .. } = event {
            self.running
                .insert(id.clone(), self.parsed.tool_calls.len());
            self.parsed.tool_calls.push(name.clone());
            self.parsed.tool_results.push(None);
        } else if let Event::ToolResult { id, ok, .. } = event
            && let Some(index) = self.running.remove(id)
        {
            self.parsed.tool_results[index] = Some(*ok);
        }
    }

    pub(crate) fn finish(self, status: Option<i32>) -> Parsed {
        let Self {
            summary, parsed, ..
        } = self;
        let failure = summary.failure().cloned();
        let has_answered =
            failure.is_none() || (status == Some(0) && !summary.final_text().is_empty());
        Parsed {
            final_text: has_answered.then(|| summary.final_text().to_owned()),
            session: summary.session().map(|it| it.id),
            usage: summary.usage(None),
            failure,
            ..parsed
        }
    }
}

/// From a status as people write it: below zero for a signal, and none for the host's doing.
pub(crate) fn exit_of(status: Option<i32>) -> Exit {
    match status {
        None => Exit::EndedByHost,
        Some(signal @ ..0) => Exit::Signal(signal.saturating_neg()),
        Some(code) => Exit::Code(code),
    }
}
