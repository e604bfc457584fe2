//! How a run started, stopped and was undone.

use std::path::PathBuf;

use ralph_model::{Record, RunResult, Setup, Step};

/// The state of a run as a whole.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Lifecycle {
    /// The number of the last record.
    pub seq: u64,
    /// The directory in which the user started the run.
    pub project: PathBuf,
    /// What the run works with. `None` before the first record.
    pub setup: Option<Setup>,
    /// The format in which the latest process wrote.
    pub format: u32,
    /// How the run stopped, if that is the last thing that it did.
    pub result: Option<RunResult>,
    /// Whether the run had stopped, and was not killed, before it was last resumed. A person has
    /// then seen it stop, and may have repaired the cause.
    pub resumed_after_stop: bool,
    /// Whether any phase has been entered, or any worker started.
    pub has_begun: bool,
    /// The step from before the first undo, unless a later undo has gone back there.
    pub undone_from: Option<u64>,
    /// The first step of an undo that has not been completed.
    pub undo_begun: Option<u64>,
}

impl Lifecycle {
    /// Takes in the next record.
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
}
