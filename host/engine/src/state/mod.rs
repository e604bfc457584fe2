//! Where a run stands: a fold over its records, with no I/O and no clock.
//!
//! While a run is going, the coordinator owns the [`SharedState`] and each worker its own
//! [`WorkerState`]. [`State`] is both together, as read from a journal. The owners lend them out
//! only for reading, so nothing but an `apply` method changes a field.

mod branch;
mod checks;
mod cooldowns;
mod history;
mod lifecycle;
mod mailbox;
mod path;
mod progress;
mod races;
mod same_failure;
mod shared;
mod source;
mod spending;
mod tree;
mod units;
mod worker;

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use ralph_model::{
    Assignment, CounterValues, Record, RunResult, Setup, SnapshotId, Step, Stored, Usage, WorkerId,
};

pub(crate) use self::branch::BacklogState;
pub(crate) use self::checks::Objection;
pub use self::history::{History, Question};
pub(crate) use self::path::Position;
pub(crate) use self::progress::{PromptState, REVISION_CALL};
pub(crate) use self::shared::SharedState;
pub(crate) use self::source::{Claim, SourceState};
pub(crate) use self::tree::Effect;
pub(crate) use self::worker::{Iteration, RaceStage, WorkerState};

/// A whole run, as its journal has it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct State {
    /// What the workers share.
    pub(crate) shared: SharedState,
    /// The state of the lead worker.
    pub(crate) lead: WorkerState,
    /// The numbered workers that have not ended.
    pub(crate) workers: BTreeMap<u32, WorkerState>,
}

impl State {
    /// Takes in the journal's next record.
    pub fn apply(&mut self, record: &Record) {
        let subject = self.shared.apply(record);
        if let Step::WorkerStarted {
            number,
            assignment,
            counters,
        } = &record.step
        {
            let state = self.lead.for_worker(assignment, counters, &self.shared);
            self.workers.insert(*number, state);
        }
        match (&record.step, subject) {
            (Step::WorkerStarted { .. }, _) if record.worker.is_some() => {}
            (Step::RunResumed { .. } | Step::RunMoved { .. }, _) => {
                self.lead.apply(record, &self.shared);
                for worker in self.workers.values_mut() {
                    worker.apply(record, &self.shared);
                }
            }
            (Step::WorkerStarted { .. }, _) | (_, WorkerId::Lead) => {
                self.lead.apply(record, &self.shared)
            }
            (_, WorkerId::Numbered(number)) if self.shared.is_active(number) => {
                if let Some(worker) = self.workers.get_mut(&number) {
                    worker.apply(record, &self.shared);
                }
            }
            (_, WorkerId::Numbered(number)) => drop(self.workers.remove(&number)),
        }
    }

    /// Returns the project's directory.
    pub fn project(&self) -> &Path {
        &self.shared.lifecycle.project
    }

    /// Returns what the run works with, or `None` if it never began.
    pub fn setup(&self) -> Option<&Setup> {
        self.shared.lifecycle.setup.as_ref()
    }

    /// Returns how the run stopped, if that is the last thing that it did.
    pub fn result(&self) -> Option<RunResult> {
        self.shared.lifecycle.result
    }

    /// Returns the number of the last record.
    pub fn seq(&self) -> u64 {
        self.shared.lifecycle.seq
    }

    /// Returns the time of the last record.
    pub fn last_at(&self) -> Timestamp {
        self.shared.spending.last_at
    }

    /// Returns the step from before the first undo, if the run has been undone.
    pub fn undone_from(&self) -> Option<u64> {
        self.shared.lifecycle.undone_from
    }

    /// Returns the first step of an undo that was cut short.
    pub fn undo_begun(&self) -> Option<u64> {
        self.shared.lifecycle.undo_begun
    }

    /// Whether any agent may have been asked.
    pub fn has_begun(&self) -> bool {
        self.shared.lifecycle.has_begun
    }

    /// Returns the run's iterations and stories.
    pub fn history(&self) -> &History {
        &self.shared.history
    }

    /// Returns the usage that counts against the budget.
    pub fn used(&self) -> Usage {
        self.shared.spending.used_by_others(WorkerId::Lead)
    }

    /// Whether the run has read the message with this id.
    pub fn has_seen_message(&self, id: &str) -> bool {
        self.shared.mailbox.seen.contains(id)
    }

    /// Whether any steering has yet to reach an agent.
    pub fn has_unheard_steering(&self) -> bool {
        !self.shared.mailbox.unheard.is_empty()
    }

    /// Whether the user's branch lacks commits of the run's.
    pub fn has_undelivered_commits(&self) -> bool {
        self.shared.branch.undelivered().is_some()
    }

    /// Returns the branch on which undelivered commits wait, once delivery has been tried.
    pub fn waiting_branch(&self) -> Option<&str> {
        self.shared.branch.waiting_branch()
    }

    /// Whether the run has a claim to release, or an update to send to its work source.
    pub fn owes_source(&self) -> bool {
        self.shared.source.pending().next().is_some()
    }

    /// Returns the digest of the backlog's last good content.
    pub fn backlog(&self) -> Option<&str> {
        self.shared.backlog.current()
    }

    /// Returns the numbered workers that have not ended, and what each is doing.
    pub fn assignments(&self) -> impl Iterator<Item = (u32, &Assignment)> {
        self.shared.assignments()
    }

    /// Returns the phase that the lead is in or is about to enter. `None` before the first.
    pub fn phase(&self) -> Option<&str> {
        self.lead.path.phase.as_deref()
    }

    /// Returns the lead's counters.
    pub fn counters(&self) -> &CounterValues {
        &self.lead.path.counters
    }

    /// Returns the lead's latest accepted artifact of a type.
    pub fn artifact(&self, kind: &str) -> Option<&Stored> {
        self.lead.artifact(kind)
    }

    /// Returns the latest snapshot of the lead's checkout.
    pub fn snapshot(&self) -> Option<&SnapshotId> {
        self.lead.tree.snapshot.as_ref()
    }

    /// Whether the run has stopped in good order, with no agent's changes left unseen.
    pub fn was_at_rest(&self) -> bool {
        self.result().is_some() && !self.has_open_attempt()
    }

    /// Whether the lead's agent may have changed files that the run has not looked at since.
    pub fn has_open_attempt(&self) -> bool {
        self.lead.tree.open_attempt.is_some()
    }
}
