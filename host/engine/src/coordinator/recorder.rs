//! The one way in which a run's state changes: a record is appended, applied and shown.

use std::sync::Arc;

use jiff::Timestamp;
use ralph_model::{Halt, ReceiptSection, Record, SnapshotId, Step, WorkerId};

use crate::run::Context;
use crate::state::SharedState;

/// Writes the journal, and keeps the shared state up with it.
pub(crate) struct Recorder {
    context: Arc<Context>,
    state: SharedState,
}

impl Recorder {
    pub(crate) fn new(context: Arc<Context>, state: SharedState) -> Self {
        Self { context, state }
    }

    pub(crate) fn state(&self) -> &SharedState {
        &self.state
    }

    pub(super) fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub(super) fn now(&self) -> Timestamp {
        self.context.clock.now()
    }

    /// Appends a record, and returns it for the worker to apply to its own state.
    pub(crate) fn append(
        &mut self,
        worker: WorkerId,
        step: Step,
        snapshot: Option<SnapshotId>,
    ) -> Result<Record, Halt> {
        let record = Record {
            seq: self.state.lifecycle().seq() + 1,
            at: self.now(),
            worker: worker.number(),
            step,
            snapshot,
        };
        self.context.journal.append(&record)?;
        self.state.apply(&record);
        self.context.observer.record(&record);
        Ok(record)
    }

    /// Appends a record that changes no worker's state.
    pub(crate) fn record(&mut self, step: Step) -> Result<(), Halt> {
        self.append(WorkerId::Lead, step, None).map(drop)
    }

    /// Adds a line to the receipt's points for review.
    pub(crate) fn tell_reviewer(&mut self, text: String) -> Result<(), Halt> {
        self.record(Step::Reported {
            section: ReceiptSection::Review,
            text,
        })
    }

    /// Records what the display has spent on AI summaries since the last call.
    pub(crate) fn count_summaries(&mut self, is_last: bool) -> Result<(), Halt> {
        let summaries = self.context.observer.take_summaries(is_last);
        summaries
            .into_iter()
            .try_for_each(|it| self.record(Step::SummaryMade(it)))
    }

    /// Records the messages that people have sent since the last call.
    pub(crate) fn read_inbox(&mut self) -> Result<(), Halt> {
        for (id, message) in self.context.inbox.messages() {
            if !self.state.mailbox().has_seen(&id) {
                self.record(Step::MessageReceived { id, message })?;
            }
        }
        Ok(())
    }
}
