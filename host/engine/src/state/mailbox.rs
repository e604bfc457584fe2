//! The messages that people have sent to a run.

use std::collections::{BTreeMap, BTreeSet};

use ralph_model::{Message, Record, Step, Verdict, WorkerId};

/// Tracks which messages have been read, and which *steering* (a person's instruction to a running
/// agent) has reached an agent.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Mailbox {
    /// The ids of the messages that have been read.
    pub seen: BTreeSet<String>,
    /// The steering that has been in no prompt that got an answer.
    pub unheard: Vec<String>,
    /// The steering in the prompt of each attempt that is going on.
    in_prompts: BTreeMap<WorkerId, Vec<String>>,
    /// The workers whose policy is asking another chain only for its opinion. Steering is kept for
    /// an agent that can act on it.
    consulting: BTreeSet<WorkerId>,
}

impl Mailbox {
    /// Takes in the next record.
    pub(super) fn apply(&mut self, record: &Record) {
        let worker = WorkerId::from(record.worker);
        match &record.step {
            Step::MessageReceived { id, message } => {
                let is_new = self.seen.insert(id.clone());
                if is_new && let Message::Steer { text } = message {
                    self.unheard.push(text.clone());
                }
            }
            Step::ChainAsked {
                may_edit: false, ..
            } => drop(self.consulting.insert(worker)),
            Step::CallAnswered { .. } | Step::PhaseEntered { .. } => {
                self.consulting.remove(&worker);
            }
            Step::AttemptStarted { .. } if !self.consulting.contains(&worker) => {
                self.in_prompts.insert(worker, self.unheard.clone());
            }
            Step::AttemptEnded { verdict, .. } => {
                let heard = self.in_prompts.remove(&worker).unwrap_or_default();
                if matches!(verdict, Verdict::Answered(_)) {
                    self.unheard.retain(|text| !heard.contains(text));
                }
            }
            _ => {}
        }
    }

    /// Returns the steering to add to the prompt of this worker's present attempt.
    pub(crate) fn steering_for(&self, worker: WorkerId) -> String {
        let section = |text: &String| {
            format!(
                "\n# From the person who started this run\n\n\
                 This is newer than all above, and outranks it.\n\n{}\n",
                quoted(text)
            )
        };
        let steering = self.in_prompts.get(&worker).into_iter().flatten();
        steering.map(section).collect()
    }
}

/// Quotes text for a prompt, so that no line of it can be a completion signal.
pub(super) fn quoted(text: &str) -> String {
    format!("> {}", text.trim().replace('\n', "\n> "))
}
