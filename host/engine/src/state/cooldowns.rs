//! The agents that have failed lately, or cannot work for a while.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::{Failure, FailureKind, Record, Recovery, Step, Verdict, WorkerId};

/// The cooldowns of a run's agents. One worker's usage limit holds for all.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Cooldowns {
    /// Each agent's latest cooldown, which may be over.
    by_agent: BTreeMap<String, Cooldown>,
    /// How often each agent has been waited for since any agent answered.
    waits: BTreeMap<String, u32>,
    /// Each worker's latest failure, which is the cause of the cooldown that follows it.
    failures: BTreeMap<WorkerId, Failure>,
    /// The workers that are waiting for a cooldown to end.
    waiting: BTreeSet<WorkerId>,
}

/// A time in which an agent is avoided.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Cooldown {
    /// When the cooldown ends.
    pub until: Timestamp,
    /// Why the agent cannot work before then. Without a cause, it is only tried last.
    pub cause: Option<Failure>,
}

impl Cooldowns {
    /// Takes in the next record.
    pub(super) fn apply(&mut self, record: &Record, resumed_after_stop: bool) {
        let worker = WorkerId::from(record.worker);
        match &record.step {
            // Whatever the run was waiting for may be over, so it tries at once.
            Step::RunResumed { .. } if resumed_after_stop || !self.waiting.is_empty() => {
                self.by_agent.clear();
                self.waits.clear();
            }
            Step::Waiting { .. } => drop(self.waiting.insert(worker)),
            Step::AttemptStarted { .. } => drop(self.waiting.remove(&worker)),
            Step::AttemptEnded { verdict, .. } => match verdict {
                Verdict::Answered(_) => self.waits.clear(),
                Verdict::Failed(failure) => drop(self.failures.insert(worker, failure.clone())),
                Verdict::Cancelled => {}
            },
            Step::AnswerRefused { feedback } => {
                self.failures
                    .insert(worker, Failure::new(FailureKind::Refused, feedback));
            }
            Step::RecoveryChosen {
                agent, recovery, ..
            } => {
                let failure = self.failures.remove(&worker);
                match recovery {
                    Recovery::NextAgent { cooldown_ms } => {
                        self.begin(agent, record.at, *cooldown_ms, None)
                    }
                    Recovery::Cooldown { ms } => self.begin(agent, record.at, *ms, failure),
                    _ => {}
                }
            }
            _ => {}
        }
    }

    /// Begins a cooldown of `ms` milliseconds, unless the agent has a stricter one already.
    fn begin(&mut self, agent: &str, now: Timestamp, ms: u64, cause: Option<Failure>) {
        let until = now
            .checked_add(Duration::from_millis(ms))
            .unwrap_or(Timestamp::MAX);
        // Several workers meet one limit, which counts once.
        let known = self
            .of(agent, now)
            .filter(|cooldown| cooldown.cause.is_some());
        if known.is_some_and(|cooldown| cause.is_none() || cooldown.until >= until) {
            return;
        }
        if cause.is_some() && known.is_none() {
            *self.waits.entry(agent.to_owned()).or_default() += 1;
        }
        self.by_agent
            .insert(agent.to_owned(), Cooldown { until, cause });
    }

    /// Returns the agent's cooldown, unless that is over by `now`.
    pub(crate) fn of(&self, agent: &str, now: Timestamp) -> Option<&Cooldown> {
        self.by_agent
            .get(agent)
            .filter(|cooldown| cooldown.until > now)
    }

    /// Returns how often the agent has been waited for since any agent answered.
    pub(crate) fn waits(&self, agent: &str) -> u32 {
        self.waits.get(agent).copied().unwrap_or(0)
    }
}
