//! What a crash may have left half done in a worker's checkout.

use jiff::Timestamp;
use ralph_model::checkout::OpenAttempt;
use ralph_model::{Record, SnapshotId, Step};

/// A checkout's latest snapshot, and what has been begun since.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct TreeState {
    /// The checkout's latest snapshot.
    pub snapshot: Option<SnapshotId>,
    /// The attempt whose effects have not been reconciled yet.
    pub open_attempt: Option<OpenAttempt>,
    /// Whether the checkout may hold changes of the engine's that no snapshot has yet.
    pub is_mid_effect: bool,
    /// The snapshot from before a move that has not been completed.
    pub rollback: Option<SnapshotId>,
}

/// The names in `effect-intended` records that the state depends on.
pub(crate) struct Effect;

impl Effect {
    /// Moving a checkout onto another commit, or taking in the user's changes. After a crash this
    /// is rolled back to the record's snapshot, and begun again.
    pub(crate) const MOVE: &str = "move";
    /// Taking a failed story's work out of the checkout. From then on the story cannot land.
    pub(crate) const FAIL_STORY: &str = "fail-story";
}

impl TreeState {
    /// Takes in a record. `is_own` says that any snapshot of the record's is of this checkout.
    pub(super) fn apply(&mut self, record: &Record, is_own: bool) {
        if is_own && record.snapshot.is_some() {
            self.snapshot.clone_from(&record.snapshot);
        }
        match &record.step {
            Step::EffectIntended { name } if name == Effect::MOVE => {
                self.rollback.clone_from(&self.snapshot);
            }
            Step::EffectIntended { .. } => self.is_mid_effect = true,
            Step::AttemptStarted { may_edit, .. } => self.open(*may_edit, record.at),
            Step::FannedOut { .. } => self.open(true, record.at),
            Step::AttemptSettled => self.open_attempt = None,
            Step::PhaseEntered { .. } | Step::CallAnswered { .. } | Step::IterationEnded { .. } => {
                self.is_mid_effect = false;
                self.rollback = None;
            }
            Step::Followed { .. }
            | Step::Committed { .. }
            | Step::AnswerRefused { .. }
            | Step::CandidateChosen { .. } => {
                self.rollback = None;
            }
            Step::RunStopped { .. } => self.is_mid_effect &= record.snapshot.is_none(),
            _ => {}
        }
    }

    fn open(&mut self, may_edit: bool, started_at: Timestamp) {
        let snapshot_before = self.snapshot.clone().unwrap_or_default();
        self.open_attempt = Some(OpenAttempt {
            snapshot_before,
            started_at,
            may_edit,
        });
        self.rollback = None;
    }

    /// Whether neither an agent nor the engine may have changed files since the snapshot.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.open_attempt.is_none() && !self.is_mid_effect
    }
}
