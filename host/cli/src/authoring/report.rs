//! Sums one attempt's events up, for `ralph plugin parse` and for an author's cases.

use std::collections::BTreeMap;

use ralph_model::{Event, EventSummary, Exit, Failure, Usage};
use serde::Serialize;

/// Makes a [`ParserReport`] from a parser's events.
#[derive(Default)]
pub(crate) struct ReportBuilder {
    summary: EventSummary,
    report: ParserReport,
    /// The index in the report of each tool call that has not ended, by its id.
    running: BTreeMap<String, usize>,
}

/// What a parser has made of an agent's output.
#[derive(Default, Serialize)]
pub(crate) struct ParserReport {
    /// The agent's answer, or null if it never finished one.
    final_text: Option<String>,
    /// The name of each tool that the agent called, in order.
    tool_calls: Vec<String>,
    /// Whether each call succeeded, or null for one that never ended.
    tool_results: Vec<Option<bool>>,
    session: Option<String>,
    #[serde(serialize_with = "ralph_journal::usage_or_nulls")]
    usage: Option<Usage>,
    failure: Option<Failure>,
}

impl ReportBuilder {
    /// Takes in the next events.
    pub(crate) fn observe(&mut self, events: &[Event]) {
        for event in events {
            self.summary.observe(event);
            let report = &mut self.report;
            if let Event::ToolCall { id, name, .. } = event {
                self.running.insert(id.clone(), report.tool_calls.len());
                report.tool_calls.push(name.clone());
                report.tool_results.push(None);
            } else if let Event::ToolResult { id, ok, .. } = event
                && let Some(index) = self.running.remove(id)
            {
                report.tool_results[index] = Some(*ok);
            }
        }
    }

    /// Completes the report, for a program that ended with `status`, as [`exit_of`] takes it.
    pub(crate) fn finish(self, status: Option<i32>) -> ParserReport {
        let summary = self.summary;
        let failure = summary.failure().cloned();
        let has_answered =
            failure.is_none() || (status == Some(0) && !summary.final_text().is_empty());
        ParserReport {
            final_text: has_answered.then(|| summary.final_text().to_owned()),
            session: summary.session().map(|it| it.id),
            usage: summary.usage(None),
            failure,
            ..self.report
        }
    }
}

/// Converts a status as people write it: negative for a signal, and none if the host ended the
/// program.
pub(crate) fn exit_of(status: Option<i32>) -> Exit {
    match status {
        None => Exit::EndedByHost,
        Some(signal @ ..0) => Exit::Signal(signal.saturating_neg()),
        Some(code) => Exit::Code(code),
    }
}
