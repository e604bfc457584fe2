//! The part of a run's state that the coordinator owns.

use std::collections::BTreeMap;

use ralph_model::{Assignment, Attribution, Doubt, Record, Step, WorkerId};

use super::History;
use super::branch::{BacklogState, BranchState};
use super::cooldowns::Cooldowns;
use super::lifecycle::Lifecycle;
use super::mailbox::Mailbox;
use super::races::Races;
use super::spending::Spending;
use super::units::Units;

/// All that the workers of a run share.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct SharedState {
    lifecycle: Lifecycle,
    spending: Spending,
    cooldowns: Cooldowns,
    mailbox: Mailbox,
    history: History,
    branch: BranchState,
    backlog: BacklogState,
    units: Units,
    races: Races,
    /// Why the work that has been accepted is not verified.
    doubts: Vec<Doubt>,
    /// The numbered workers that have not ended.
    assignments: BTreeMap<u32, Assignment>,
    last_worker: u32,
    attribution: Attribution,
}

impl SharedState {
    /// Takes in a record, and returns the worker that it is about.
    pub(crate) fn apply(&mut self, record: &Record) -> WorkerId {
        let subject = WorkerId::from(self.attribution.worker_of(record));
        self.lifecycle.apply(record);
        let resumed_after_stop = self.lifecycle.resumed_after_stop();
        self.spending.apply(record);
        self.cooldowns.apply(record, resumed_after_stop);
        self.mailbox.apply(record);
        self.history.apply(record, subject, resumed_after_stop);
        self.branch.apply(record, self.lifecycle.format());
        self.backlog.apply(record);

        if let Step::Doubted { doubt } = &record.step {
            doubt.add_to(&mut self.doubts);
        }

        let assignment = record
            .worker
            .and_then(|number| self.assignments.get(&number));
        self.races.apply(&record.step, assignment);
        let unit = match assignment {
            Some(Assignment::Unit { unit }) => Some(unit.id.as_str()),
            _ => None,
        };
        self.units.apply(record, unit);
        let ends_worker = match record.step {
            Step::IterationEnded { .. } | Step::CandidateEnded { .. } => true,
            Step::PhaseEnded { .. } => unit.is_some(),
            _ => false,
        };
        if let Some(number) = record.worker.filter(|_| ends_worker) {
            self.assignments.remove(&number);
            // Reloaded settings may have called off a race that was going on.
            self.assignments.retain(
                |_, it| !matches!(it, Assignment::Candidate { parent, .. } if *parent == number),
            );
        }
        if let Step::WorkerStarted {
            number, assignment, ..
        } = &record.step
        {
            self.assignments.insert(*number, assignment.clone());
            self.last_worker = self.last_worker.max(*number);
        }
        subject
    }

    pub(crate) fn lifecycle(&self) -> &Lifecycle {
        &self.lifecycle
    }

    pub(crate) fn spending(&self) -> &Spending {
        &self.spending
    }

    pub(crate) fn cooldowns(&self) -> &Cooldowns {
        &self.cooldowns
    }

    pub(crate) fn mailbox(&self) -> &Mailbox {
        &self.mailbox
    }

    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    pub(crate) fn branch(&self) -> &BranchState {
        &self.branch
    }

    pub(crate) fn backlog(&self) -> &BacklogState {
        &self.backlog
    }

    pub(crate) fn units(&self) -> &Units {
        &self.units
    }

    pub(crate) fn races(&self) -> &Races {
        &self.races
    }

    pub(crate) fn doubts(&self) -> &[Doubt] {
        &self.doubts
    }

    pub(crate) fn assignments(&self) -> impl Iterator<Item = (u32, &Assignment)> {
        self.assignments
            .iter()
            .map(|(number, assignment)| (*number, assignment))
    }

    /// Whether the numbered worker has started and not ended.
    pub(crate) fn is_active(&self, worker: u32) -> bool {
        self.assignments.contains_key(&worker)
    }

    /// The number for the next worker. A story's worker gives its number to its iteration.
    pub(crate) fn next_number(&self) -> u32 {
        self.last_worker.max(self.history.ended()) + 1
    }
}
