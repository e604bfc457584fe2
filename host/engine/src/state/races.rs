//! The races that are being held: several tries at one story.

use std::collections::BTreeMap;

use ralph_model::{Assignment, Candidate, Step, Stored};

/// The candidates of each story's worker, by that worker's number.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Races {
    /// How many candidates have been started.
    started: BTreeMap<u32, u32>,
    /// The candidates that have ended, each with its diff.
    ended: BTreeMap<u32, Vec<(Candidate, Stored)>>,
}

impl Races {
    /// Takes in a step. `assignment` is that of the worker whose step it is.
    pub(super) fn apply(&mut self, step: &Step, assignment: Option<&Assignment>) {
        match step {
            Step::WorkerStarted {
                assignment: Assignment::Candidate { parent, number, .. },
                ..
            } => {
                self.started.insert(*parent, *number);
            }
            Step::CandidateEnded { candidate, diff } => {
                if let Some(parent) = assignment.and_then(Assignment::parent) {
                    let ended = self.ended.entry(parent).or_default();
                    ended.push((candidate.clone(), diff.clone()));
                }
            }
            Step::IterationEnded { number, .. } if assignment.is_some() => {
                self.started.remove(number);
                self.ended.remove(number);
            }
            _ => {}
        }
    }

    /// Returns how many candidates the worker `parent` has started.
    pub(crate) fn started(&self, parent: u32) -> u32 {
        self.started.get(&parent).copied().unwrap_or(0)
    }

    /// Returns the candidates of the worker `parent` that have ended, each with its diff.
    pub(crate) fn ended(&self, parent: u32) -> &[(Candidate, Stored)] {
        self.ended.get(&parent).map_or(&[], Vec::as_slice)
    }
}
