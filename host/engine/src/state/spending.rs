//! The time, tokens and money that count against a run's budget.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use ralph_model::{Record, Step, Usage, WorkerId, elapsed_ms};

/// What all workers together have used.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Spending {
    /// The time of the last record.
    pub last_at: Timestamp,
    /// The working time up to the last record.
    worked_ms: u64,
    /// The usage of the attempts that have ended.
    used: Usage,
    /// How many attempts have been started.
    pub attempts: u32,
    /// What each attempt that has not ended has reported so far.
    in_flight: BTreeMap<WorkerId, Usage>,
    /// Whether an attempt has used tokens of no known price, since the run last started.
    pub has_unpriced_tokens: bool,
    /// The agents that have gone on with paid credits, past their plan's limit.
    pub in_overage: BTreeSet<String>,
}

impl Spending {
    /// Takes in the next record.
    pub(super) fn apply(&mut self, record: &Record) {
        if !record.step.follows_a_stop() {
            self.worked_ms = self.worked_ms_at(record.at);
        }
        self.last_at = record.at;
        let worker = WorkerId::from(record.worker);
        self.has_unpriced_tokens &= !matches!(record.step, Step::RunResumed { .. });
        match &record.step {
            Step::RunResumed {
                renews_budget: true,
                ..
            } => {
                self.used = Usage::default();
                self.worked_ms = 0;
            }
            Step::AttemptStarted { attempt, .. } => self.attempts = *attempt,
            Step::AttemptProgress { usage: Some(usage) } => {
                self.in_flight.insert(worker, *usage);
            }
            Step::OverageBegan { agent } => drop(self.in_overage.insert(agent.clone())),
            Step::AttemptEnded { usage, .. } => {
                self.has_unpriced_tokens |= usage.is_some_and(|it| it.lacks_cost());
                self.in_flight.remove(&worker);
                self.used += usage.unwrap_or_default();
            }
            Step::SummaryMade(summary) => self.used += summary.usage.unwrap_or_default(),
            _ => {}
        }
    }

    /// Returns the working time by `now`, which leaves out the time for which the run was stopped.
    pub(crate) fn worked_ms_at(&self, now: Timestamp) -> u64 {
        self.worked_ms.saturating_add(elapsed_ms(self.last_at, now))
    }

    /// Returns what this worker's present attempt has reported so far.
    pub(crate) fn in_flight(&self, worker: WorkerId) -> Option<Usage> {
        self.in_flight.get(&worker).copied()
    }

    /// Returns all that has been used, except by this worker's present attempt.
    pub(crate) fn used_by_others(&self, worker: WorkerId) -> Usage {
        let mut used = self.used;
        for (_, usage) in self.in_flight.iter().filter(|(other, _)| **other != worker) {
            used += *usage;
        }
        used
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wild_times_do_not_overflow_the_working_time() {
        let mut spending = Spending::default();
        for at in [Timestamp::MIN, Timestamp::MAX].repeat(30_000) {
            let step = Step::Finishing;
            spending.apply(&Record {
                seq: 1,
                at,
                worker: None,
                step,
                snapshot: None,
            });
        }
        assert_eq!(spending.worked_ms, u64::MAX);
    }
}
