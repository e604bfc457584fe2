//! Shows the steps of numbered workers in the transcript, each line under its worker's tag.

use std::collections::BTreeMap;

use ralph_model::text::headline;
use ralph_model::{Assignment, Attribution, Event, Record, Step, Verbosity, summarize_tool_call};
use ralph_process::sanitize;

use super::look::{BOLD, DIM, LINE_WIDTH, LOOK, NORMAL};
use super::steps;
use super::write::{droppable, styled};

/// The most characters of a story's or a unit's id in a tag.
const NAME_WIDTH: usize = 24;

/// The numbered workers that are running.
#[derive(Default)]
pub(super) struct WorkerLines {
    workers: BTreeMap<u32, ShownWorker>,
    attribution: Attribution,
}

/// A numbered worker, as the display knows it.
#[derive(Clone)]
pub(super) struct ShownWorker {
    pub number: u32,
    /// What each of its lines begins with, such as `[US-1]`.
    pub tag: String,
    /// Whether it works on a unit of a plan, and not on a story.
    is_unit: bool,
    /// Whether its last record has been shown.
    pub has_ended: bool,
}

impl WorkerLines {
    /// Adds a worker that is starting, or that a resumed run has already.
    pub(super) fn add(&mut self, number: u32, assignment: &Assignment) {
        let name = sanitize(&headline(assignment.id(), NAME_WIDTH));
        let tag = match assignment {
            Assignment::Candidate { number, .. } => format!("[{name} try {number}]"),
            _ => format!("[{name}]"),
        };
        let is_unit = matches!(assignment, Assignment::Unit { .. });
        self.workers.insert(
            number,
            ShownWorker {
                number,
                tag,
                is_unit,
                has_ended: false,
            },
        );
    }

    /// Shows a record that is about a numbered worker, and returns that worker.
    pub(super) fn record(&mut self, record: &Record) -> Option<ShownWorker> {
        let number = self.attribution.worker_of(record)?;
        if let Step::WorkerStarted { assignment, .. } = &record.step {
            self.add(number, assignment);
        }
        let mut worker = self.workers.get(&number)?.clone();
        match &record.step {
            Step::WorkerStarted { assignment, .. } => {
                let title = headline(assignment.title(), LINE_WIDTH);
                styled(&[(BOLD, &worker.tag), (BOLD, " started: "), (NORMAL, &title)]);
            }
            // Whether a story is done shows only when it lands.
            Step::PhaseEnded { outcome } if outcome.succeeded && !worker.is_unit => {}
            step => steps::show(&worker.tag, step),
        }
        worker.has_ended = match record.step {
            Step::IterationEnded { .. } | Step::CandidateEnded { .. } | Step::WorkerStopped => true,
            Step::PhaseEnded { .. } => worker.is_unit,
            _ => false,
        };
        if worker.has_ended {
            self.workers.remove(&number);
        }
        Some(worker)
    }

    /// Shows an event of a worker's agent. Its messages are only in the logs, since those of
    /// several agents at once could not be read.
    pub(super) fn event(
        &self,
        number: u32,
        event: &Event,
        verbosity: Verbosity,
        shorten: impl Fn(&str) -> String,
    ) {
        // At a terminal, a tool's call is in the worker's row.
        let shows_calls = verbosity == Verbosity::Full || !LOOK.is_terminal;
        let text = match event {
            _ if verbosity == Verbosity::Quiet => return,
            Event::ToolCall { name, input, .. } if shows_calls => {
                let (name, detail) = summarize_tool_call(name, input);
                format!("> {name} {}", shorten(&detail))
            }
            Event::Retrying(failure) => format!("retrying: {}", failure.message),
            Event::Notice(text) => text.clone(),
            _ => return,
        };
        if let Some(worker) = self.workers.get(&number) {
            let text = format!("   {}", headline(&text, LINE_WIDTH));
            droppable(&[(BOLD, &worker.tag), (DIM, &text)]);
        }
    }
}
