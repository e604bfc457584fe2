//! The run's branch and its backlog, and how much of each the user has received.

use std::collections::BTreeSet;

use ralph_model::{CommitId, Record, Step};

/// The line of commits that a run adds to.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct BranchState {
    /// The commit on which the next work goes.
    pub tip: Option<CommitId>,
    /// Whether the run has ever had a commit accepted.
    pub has_commits: bool,
    /// Whether the user's branch lacks the tip.
    is_delivery_due: bool,
    /// The run's commits that the user has not taken back, oldest first.
    pub commits: Vec<CommitId>,
    /// How many of those the user's branch has not had yet.
    undelivered_count: usize,
    /// Whether the user has taken back commits that the tip still has.
    pub is_taken_back: bool,
    /// The branch on which the commits wait, and why, if delivery has been tried.
    deferred: Option<(String, String)>,
    /// Whether the reason for the latest deferral was a lock.
    was_locked: bool,
    /// The numbered worker whose commit is being recorded, and that commit.
    pub landing: Option<(u32, CommitId)>,
    /// Commits of numbered workers that the lead's checkout does not have yet.
    pub ahead_of_lead: Vec<CommitId>,
    /// The files whose changes were left out of stories that have landed.
    pub left_out: BTreeSet<String>,
}

impl BranchState {
    /// Takes in the next record.
    pub(super) fn apply(&mut self, record: &Record, format: u32) {
        match &record.step {
            Step::Landing { iteration, commit } => {
                self.landing = Some((*iteration, commit.clone()));
            }
            Step::NotLanded => self.landing = None,
            Step::Committed { commits } => {
                let mut ids = commits.iter().map(|commit| commit.id.clone());
                if self.landing.take().is_some() {
                    self.ahead_of_lead.extend(ids.clone());
                }
                self.commits.extend(ids.clone());
                self.undelivered_count += commits.len();
                self.is_taken_back = false;
                self.tip = ids.next_back();
                self.has_commits = true;
                // In format 1, commits were recorded once they were on the user's branch.
                self.is_delivery_due = format > 1;
            }
            Step::Followed { commit } => {
                self.is_taken_back &= self.tip == *commit;
                self.tip.clone_from(commit);
                self.ahead_of_lead.clear();
            }
            Step::Delivered { .. } => {
                self.is_delivery_due = false;
                self.undelivered_count = 0;
                self.deferred = None;
            }
            Step::DeliveryDeferred {
                branch,
                reason,
                locked,
            } => {
                self.was_locked = *locked;
                self.deferred = Some((branch.clone(), reason.clone()));
            }
            Step::TakenBack { commits, .. } => {
                self.commits.retain(|commit| !commits.contains(commit));
                self.is_taken_back = true;
            }
            Step::LeftOut { paths } => self.left_out.extend(paths.iter().cloned()),
            _ => {}
        }
    }

    /// Returns the tip, if the user's branch lacks it.
    pub(crate) fn undelivered(&self) -> Option<&CommitId> {
        self.tip.as_ref().filter(|_| self.is_delivery_due)
    }

    /// Returns why the commits wait, if delivery has been tried.
    pub(crate) fn deferred(&self) -> Option<&str> {
        self.deferred.as_ref().map(|(_, reason)| reason.as_str())
    }

    /// Whether the commits wait because a git command held a lock.
    pub(crate) fn is_deferred_by_lock(&self) -> bool {
        self.deferred.is_some() && self.was_locked
    }

    /// Returns the branch on which the commits wait, if delivery has been tried.
    pub(crate) fn waiting_branch(&self) -> Option<&str> {
        self.deferred.as_ref().map(|(branch, _)| branch.as_str())
    }

    /// Returns the run's commits that the user's branch has had, oldest first.
    pub(crate) fn delivered_commits(&self) -> &[CommitId] {
        &self.commits[..self.commits.len().saturating_sub(self.undelivered_count)]
    }
}

/// The versions that a backlog has had, by their digests.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct BacklogState {
    /// The last good version.
    current: Option<String>,
    /// Every version since the user last edited it.
    known: BTreeSet<String>,
    /// Whether the backlog holds an edit that the user has made during the run, and not committed.
    pub has_uncommitted_edit: bool,
}

impl BacklogState {
    /// Takes in the next record.
    pub(super) fn apply(&mut self, record: &Record) {
        match &record.step {
            Step::BacklogRead { blob } if record.worker.is_none() => {
                self.current = Some(blob.clone());
                self.known.insert(blob.clone());
            }
            Step::BacklogEdited { uncommitted } => {
                self.known.clear();
                self.has_uncommitted_edit = *uncommitted;
            }
            _ => {}
        }
    }

    /// Returns the digest of the last good version.
    pub(crate) fn current(&self) -> Option<&str> {
        self.current.as_deref()
    }

    /// Whether the run has had this version. `git stash`, for one, brings an earlier one back.
    pub(crate) fn is_known(&self, digest: &str) -> bool {
        self.known.contains(digest)
    }
}
