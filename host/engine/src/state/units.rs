//! What has come of the work units of a plan.

use std::collections::BTreeMap;

use ralph_model::{Outcome, Record, Step, Stored};

/// The latest work units that a policy has fanned out in this cycle.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct UnitState {
    /// The digest of the units, by which a repeat of the same ones is recognised.
    digest: String,
    /// How each unit has ended, by its id.
    pub outcomes: BTreeMap<String, Outcome>,
    /// What each unit's worker has handed in, by the unit's id.
    pub artifacts: BTreeMap<String, Stored>,
    /// Whether a phase has succeeded since they were fanned out.
    is_joined: bool,
}

impl UnitState {
    /// Takes in a record. `unit` is the id of the work unit that the record is about, if any.
    pub(super) fn apply(&mut self, record: &Record, unit: Option<&str>) {
        match (&record.step, unit) {
            (Step::ArtifactAccepted { content, .. }, Some(unit)) => {
                self.artifacts.insert(unit.to_owned(), content.clone());
            }
            (Step::PhaseEnded { outcome }, Some(unit)) => {
                self.outcomes.insert(unit.to_owned(), outcome.clone());
            }
            _ if record.worker.is_some() => {}
            (Step::PhaseEnded { outcome }, None) => self.is_joined |= outcome.succeeded,
            (Step::Routed(route), None) if route.begins_cycle => *self = Self::default(),
            (Step::FannedOut { units }, None) => {
                // The units that have failed get another try.
                self.outcomes
                    .retain(|_, outcome| outcome.succeeded && self.digest == *units);
                self.artifacts
                    .retain(|unit, _| self.outcomes.contains_key(unit));
                self.digest.clone_from(units);
                self.is_joined = false;
            }
            _ => {}
        }
    }

    /// Whether the units with this digest are done, and their work has been joined.
    pub(crate) fn are_joined(&self, digest: &str) -> bool {
        self.is_joined && self.digest == digest
    }
}
