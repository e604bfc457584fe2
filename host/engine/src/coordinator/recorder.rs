//! The one way in which a run's state changes: a record is appended, applied and shown.

use std::sync::Arc;

use jiff::Timestamp;
use ralph_model::{Halt, ReceiptSection, Record, SnapshotId, Step, WorkerId};

use crate::context::Context;
use crate::state::SharedState;

/// Writes the journal, and keeps the shared state up with it.
pub(crate) struct Recorder {
    pub(super) context: Arc<Context>,
    pub(super) state: SharedState,
}

impl Recorder {
    pub(crate) fn new(context: Arc<Context>, state: SharedState) -> Self {
        Self { context, state }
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
            seq: self.state.lifecycle.seq + 1,
            at: self.now(),
            worker: worker.number(),
            step,
            snapshot,
        };
        tracing::debug!(
            seq = record.seq,
            worker = record.worker,
            r#type = type_of(&record.step),
            "record"
        );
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
    pub(crate) fn note_in_receipt(&mut self, text: String) -> Result<(), Halt> {
        self.record(Step::Reported {
            section: ReceiptSection::Review,
            text,
        })
    }

    /// Records what the display has spent on AI summaries since the last call.
    pub(crate) fn count_summaries(&mut self, is_last: bool) -> Result<(), Halt> {
        for summary in self.context.observer.take_summaries(is_last) {
            self.record(Step::SummaryMade(summary))?;
        }
        Ok(())
    }

    /// Records the messages that people have sent since the last call.
    pub(crate) fn read_inbox(&mut self) -> Result<(), Halt> {
        for (id, message) in self.context.inbox.messages() {
            if !self.state.mailbox.seen.contains(&id) {
                self.record(Step::MessageReceived { id, message })?;
            }
        }
        Ok(())
    }
}

/// Returns the `type` under which a step is stored. Nothing else of it is fit for the log.
fn type_of(step: &Step) -> Option<String> {
    let stored = serde_json::to_value(step).ok()?;
    stored["type"].as_str().map(String::from)
}
