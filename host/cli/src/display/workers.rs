//! Workers as they go: each one's steps, under its name.

use std::collections::BTreeMap;

use ralph_model::text::headline;
use ralph_model::{Assignment, Attribution, Event, Record, Step, Verbosity};

use super::transcript::LINE_WIDTH;
use super::{BOLD, DIM, LOOK, NORMAL, chatter, plain, steps, styled, tool_call};

const NAME_WIDTH: usize = 24;

#[derive(Default)]
pub(super) struct Workers {
    crew: BTreeMap<u32, Worker>,
    attribution: Attribution,
}

struct Worker {
    /// Begins each of its lines.
    tag: String,
    is_unit: bool,
}

impl Workers {
    pub(super) fn expect(&mut self, number: u32, assignment: &Assignment) {
        let name = plain(&headline(assignment.id(), NAME_WIDTH)).to_string();
        let tag = match assignment {
            Assignment::Candidate { number, .. } => format!("[{name} try {number}]"),
            _ => format!("[{name}]"),
        };
        self.crew.insert(
            number,
            Worker {
                tag,
                is_unit: matches!(assignment, Assignment::Unit { .. }),
            },
        );
    }

    /// Shows a worker's record, and gives its number, its tag and whether that is its last.
    pub(super) fn record(&mut self, record: &Record) -> Option<(u32, String, bool)> {
        let number = self.attribution.worker_of(record)?;
        if let Step::WorkerStarted { assignment, .. } = &record.step {
            self.expect(number, assignment);
        }
        let Worker { tag, is_unit } = self.crew.get(&number)?;
        match &record.step {
            Step::WorkerStarted { assignment, .. } => styled(&[
                (BOLD, tag),
                (BOLD, " started: "),
                (NORMAL, &headline(assignment.title(), LINE_WIDTH)),
            ]),
            // Whether a story is done shows only when it lands.
            Step::PhaseEnded { outcome } if outcome.succeeded && !is_unit => {}
            step => steps::show(tag, step),
        }
        let is_last = match record.step {
            Step::IterationEnded { .. } | Step::CandidateEnded { .. } | Step::WorkerStopped => true,
            Step::PhaseEnded { .. } => *is_unit,
            _ => false,
        };
        let tag = if is_last {
            self.crew.remove(&number)?.tag
        } else {
            tag.clone()
        };
        Some((number, tag, is_last))
    }

    /// The words of several agents at once cannot be read, so they are only in the logs.
    pub(super) fn event(
        &self,
        number: u32,
        event: &Event,
        verbosity: Verbosity,
        shorten: impl Fn(&str) -> String,
    ) {
        let text = match event {
            _ if verbosity == Verbosity::Quiet => return,
            // At a terminal it is in the worker's row.
            Event::ToolCall { name, input, .. }
                if verbosity == Verbosity::Full || !LOOK.is_terminal =>
            {
                let (name, detail) = tool_call(name, input);
                format!("> {name} {}", shorten(&detail))
            }
            Event::Retrying(failure) => format!("retrying: {}", failure.message),
            Event::Notice(text) => text.clone(),
            _ => return,
        };
        self.crew.get(&number).inspect(|it| {
            chatter(&[
                (BOLD, &it.tag),
                (DIM, &format!("   {}", headline(&text, LINE_WIDTH))),
            ])
        });
    }
}
