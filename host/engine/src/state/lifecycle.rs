//! How a run started, stopped and was undone.

use std::path::{Path, PathBuf};

use ralph_model::{Record, RunResult, Setup, Step};

/// The facts about a run as a whole.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Lifecycle {
    seq: u64,
    project: PathBuf,
    setup: Option<Setup>,
    /// The format in which the latest process wrote.
    format: u32,
    result: Option<RunResult>,
    /// Whether the run had stopped, and was not killed, before it was last resumed.
    resumed_after_stop: bool,
    has_begun: bool,
    undone_from: Option<u64>,
    undo_begun: Option<u64>,
}

impl Lifecycle {
    pub(super) fn apply(&mut self, record: &Record) {
        self.seq = record.seq;
        let stopped = self.result.take();
        match &record.step {
            Step::RunStarted {
                format,
                project,
                setup,
                ..
            } => {
                self.format = *format;
                self.project.clone_from(project);
                self.setup = Some(setup.clone());
            }
            Step::RunResumed { format, setup, .. } => {
                self.format = *format;
                self.setup = Some(setup.clone());
                self.resumed_after_stop = stopped.is_some();
            }
            Step::RunMoved { project, setup, .. } => {
                self.project.clone_from(project);
                self.setup = Some(setup.clone());
                self.result = stopped;
            }
            Step::PhaseEntered { .. } | Step::WorkerStarted { .. } => self.has_begun = true,
            Step::RunStopped { ending, .. } => self.result = Some(ending.result),
            Step::UndoStarted => {
                self.result = stopped;
                self.undo_begun.get_or_insert(record.seq);
            }
            Step::Undone { to, from } => {
                self.result = stopped;
                self.undo_begun = None;
                self.undone_from = match self.undone_from {
                    Some(first) if first == *to => None,
                    earlier => earlier.or(Some(*from)),
                };
            }
            _ => {}
        }
    }

    pub(crate) fn seq(&self) -> u64 {
        self.seq
    }

    pub(crate) fn project(&self) -> &Path {
        &self.project
    }

    pub(crate) fn setup(&self) -> Option<&Setup> {
        self.setup.as_ref()
    }

    pub(super) fn format(&self) -> u32 {
        self.format
    }

    pub(crate) fn result(&self) -> Option<RunResult> {
        self.result
    }

    /// A person has then seen the run stop, and may have mended the cause.
    pub(crate) fn resumed_after_stop(&self) -> bool {
        self.resumed_after_stop
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub(crate) fn undone_from(&self) -> Option<u64> {
        self.undone_from
    }

    pub(crate) fn undo_begun(&self) -> Option<u64> {
        self.undo_begun
    }
}
