//! The messages that people have sent to a run.

use std::collections::{BTreeMap, BTreeSet};

use ralph_model::{Message, Record, Step, Verdict, WorkerId};

/// Tracks which messages have been read, and which steering has reached an agent.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Mailbox {
    seen: BTreeSet<String>,
    unheard: Vec<String>,
    /// The steering in the prompt of each attempt that is going on.
    in_prompts: BTreeMap<WorkerId, Vec<String>>,
}

impl Mailbox {
    pub(super) fn apply(&mut self, record: &Record) {
        match &record.step {
            Step::MessageReceived { id, message } => {
                let is_new = self.seen.insert(id.clone());
                if let (true, Message::Steer { text }) = (is_new, message) {
                    self.unheard.push(text.clone());
                }
            }
            Step::AttemptStarted { .. } => {
                self.in_prompts
                    .insert(record.worker.into(), self.unheard.clone());
            }
            Step::AttemptEnded { verdict, .. } => {
                let heard = self
                    .in_prompts
                    .remove(&record.worker.into())
                    .unwrap_or_default();
                if matches!(verdict, Verdict::Answered(_)) {
                    self.unheard.retain(|text| !heard.contains(text));
                }
            }
            _ => {}
        }
    }

    pub(crate) fn has_seen(&self, id: &str) -> bool {
        self.seen.contains(id)
    }

    /// The steering that was in no prompt that got an answer.
    pub(crate) fn unheard(&self) -> &[String] {
        &self.unheard
    }

    /// The end of the prompt for this worker's present attempt.
    pub(crate) fn steering_for(&self, worker: WorkerId) -> String {
        let section = |text: &String| {
            format!(
                "\n# From the person who started this run\n\n\
                 This is newer than all above, and outranks it.\n\n{}\n",
                quoted(text)
            )
        };
        self.in_prompts
            .get(&worker)
            .into_iter()
            .flatten()
            .map(section)
            .collect()
    }
}

/// Quotes text for a prompt, so that no line of it can be a completion signal.
pub(super) fn quoted(text: &str) -> String {
    format!("> {}", text.trim().replace('\n', "\n> "))
}
