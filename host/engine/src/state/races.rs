//! The races that are being held: several tries at one story.

use std::collections::BTreeMap;

use ralph_model::{Assignment, Candidate, Step, Stored};

/// The candidates of each story's worker, by that worker's number.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Races {
    started: BTreeMap<u32, u32>,
    /// Each with its diff.
    ended: BTreeMap<u32, Vec<(Candidate, Stored)>>,
}

impl Races {
    /// `assignment` is that of the worker whose step it is.
    pub(super) fn apply(&mut self, step: &Step, assignment: Option<&Assignment>) {
        match (step, assignment) {
            (
                Step::WorkerStarted {
                    assignment: Assignment::Candidate { parent, number, .. },
                    ..
                },
                _,
            ) => {
                self.started.insert(*parent, *number);
            }
            (
                Step::CandidateEnded { candidate, diff },
                Some(Assignment::Candidate { parent, .. }),
            ) => {
                self.ended
                    .entry(*parent)
                    .or_default()
                    .push((candidate.clone(), diff.clone()));
            }
            (Step::IterationEnded { number, .. }, Some(_)) => {
                self.started.remove(number);
                self.ended.remove(number);
            }
            _ => {}
        }
    }

    /// How many candidates have been started.
    pub(crate) fn started(&self, parent: u32) -> u32 {
        self.started.get(&parent).copied().unwrap_or(0)
    }

    pub(crate) fn ended(&self, parent: u32) -> &[(Candidate, Stored)] {
        self.ended.get(&parent).map_or(&[], Vec::as_slice)
    }
}
