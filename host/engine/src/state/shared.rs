//! The part of a run's state that the coordinator owns.

use std::collections::BTreeMap;

use ralph_model::{Assignment, Attribution, Doubt, Record, Step, WorkerId};

use super::branch::{BacklogState, BranchState};
use super::cooldowns::Cooldowns;
use super::history::History;
use super::lifecycle::Lifecycle;
use super::mailbox::Mailbox;
use super::races::Races;
use super::source::SourceState;
use super::spending::Spending;
use super::units::UnitState;

/// All that the workers of a run share.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct SharedState {
    pub lifecycle: Lifecycle,
    pub spending: Spending,
    pub cooldowns: Cooldowns,
    pub mailbox: Mailbox,
    pub history: History,
    pub branch: BranchState,
    pub backlog: BacklogState,
    pub source: SourceState,
    pub units: UnitState,
    pub races: Races,
    /// Why the work that has been accepted is not verified.
    pub doubts: Vec<Doubt>,
    /// The numbered workers that have not ended.
    assignments: BTreeMap<u32, Assignment>,
    /// The highest number that a worker has had.
    last_worker: u32,
    attribution: Attribution,
}

impl SharedState {
    /// Takes in a record, and returns the worker that it is about.
    pub(crate) fn apply(&mut self, record: &Record) -> WorkerId {
        let subject = WorkerId::from(self.attribution.worker_of(record));
        self.lifecycle.apply(record);
        let resumed_after_stop = self.lifecycle.resumed_after_stop;
        self.spending.apply(record);
        self.cooldowns.apply(record, resumed_after_stop);
        self.mailbox.apply(record);
        self.source
            .apply(&record.step, self.history.story_of(subject));
        self.history.apply(record, subject, resumed_after_stop);
        self.branch.apply(record, self.lifecycle.format);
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
        if ends_worker && let Some(number) = record.worker {
            self.assignments.remove(&number);
            // Reloaded settings may have called off a race that was going on.
            self.assignments
                .retain(|_, other| other.parent() != Some(number));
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

    /// Returns the numbered workers that have not ended, and what each is doing.
    pub(crate) fn assignments(&self) -> impl Iterator<Item = (u32, &Assignment)> {
        self.assignments
            .iter()
            .map(|(number, assignment)| (*number, assignment))
    }

    /// Whether the numbered worker has started and not ended.
    pub(crate) fn is_active(&self, worker: u32) -> bool {
        self.assignments.contains_key(&worker)
    }

    /// Returns the number for the next worker. A story's worker gives it to its iteration too.
    pub(crate) fn next_number(&self) -> u32 {
        self.last_worker.max(self.history.ended()) + 1
    }
}
