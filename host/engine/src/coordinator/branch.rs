//! The run's branch, and the delivery of its commits to the user's.

use ralph_model::checkout::{CommitDelivery, Destination};
use ralph_model::{CommitId, Halt, Step};

use super::recorder::Recorder;

/// The run's line of commits, in relation to the user's branch.
pub(crate) struct RunBranch<'a> {
    pub(super) recorder: &'a mut Recorder,
    pub(super) destination: &'a mut dyn Destination,
}

impl RunBranch<'_> {
    /// Returns the user's tip, if that is not `base` and new work could go on top of it. It cannot
    /// while the tip lacks commits of the run's, since those would then be left behind.
    pub(crate) fn newer_user_tip(
        &mut self,
        base: Option<&CommitId>,
    ) -> Result<Option<CommitId>, Halt> {
        let Some(tip) = self.destination.tip()?.filter(|tip| Some(tip) != base) else {
            return Ok(None);
        };
        match self.recorder.state.branch.undelivered() {
            Some(waiting) if !self.destination.contains(&tip, waiting)? => Ok(None),
            _ => Ok(Some(tip)),
        }
    }

    /// Whether the user has deleted the branch on which commits were waiting.
    pub(crate) fn is_dropped(&mut self) -> Result<bool, Halt> {
        match self.recorder.state.branch.waiting_branch() {
            Some(name) => Ok(!self.destination.has_branch(name)?),
            None => Ok(false),
        }
    }

    /// Tries once to deliver the commits that the user's branch lacks.
    pub(crate) fn try_delivery(&mut self) -> Result<CommitDelivery, Halt> {
        let Some(commit) = self.recorder.state.branch.undelivered().cloned() else {
            return Ok(CommitDelivery::Delivered);
        };
        let delivery = self.destination.deliver(&commit)?;
        if delivery == CommitDelivery::Delivered {
            self.recorder.record(Step::Delivered { commit })?;
        }
        Ok(delivery)
    }

    /// Puts the commits that could not be delivered on a branch, for the user to merge.
    pub(crate) fn defer_delivery(&mut self, reason: String, locked: bool) -> Result<(), Halt> {
        let state = &self.recorder.state.branch;
        let Some(commit) = state.undelivered() else {
            return Ok(());
        };
        let branch = self.destination.keep_branch(None, commit)?;
        if state.deferred() == Some(&reason) {
            return Ok(());
        }
        self.recorder.record(Step::DeliveryDeferred {
            branch,
            reason,
            locked,
        })
    }

    /// Keeps a commit that has not landed on a branch of its own, and returns the branch's name.
    pub(crate) fn keep_aside(&mut self, label: &str, commit: &CommitId) -> Result<String, Halt> {
        self.destination.keep_branch(Some(label), commit)
    }
}
