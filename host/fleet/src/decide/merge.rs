//! Decides whether a request that needs no work may be merged.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_model::forge::{CiState, Mergeability, Request, Review, ReviewDecision};

use super::record::{People, Record};
use super::request::Facts;
use crate::error::Result;
use crate::step::{Standing, Wait};

/// What the people with write access think of a request's head.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Approval {
    /// One has approved that very commit, most lately at this time, and none asks for changes.
    Given(Timestamp),
    /// One asks for changes.
    Refused,
    Missing,
}

/// Whether a request is to be merged.
pub(super) enum Readiness {
    Ready,
    /// It would be, but the forge wants the base merged into it first.
    Behind,
    Waiting(Standing),
}

impl Approval {
    pub(super) fn of(
        request: &Request,
        record: &Record,
        reviews: &[Review],
        people: &mut People<'_>,
    ) -> Result<Self> {
        let head = &request.head_commit;
        let mut rounds = record.rounds.iter();
        let pushed = rounds.rfind(|posted| posted.round.pushed.as_ref() == Some(head));
        // Where a forge does not tell what was reviewed, the review must be later than our push.
        let is_of_head = |review: &Review| match &review.commit {
            Some(commit) => commit == head,
            None => pushed.is_some_and(|posted| review.submitted_at > posted.at),
        };
        let decisions = reviews
            .iter()
            .filter(|it| it.decision != ReviewDecision::Commented);
        let mut approval = Self::Missing;
        for (author, review) in BTreeMap::from_iter(decisions.map(|it| (&it.author, it))) {
            let has_access = people.has_access(author)?;
            match review.decision {
                _ if has_access == Some(false) => {}
                ReviewDecision::ChangesRequested => return Ok(Self::Refused),
                ReviewDecision::Approved if has_access == Some(true) && is_of_head(review) => {
                    approval = Self::Given(match approval {
                        Self::Given(other) => other.max(review.submitted_at),
                        _ => review.submitted_at,
                    });
                }
                _ => {}
            }
        }
        Ok(approval)
    }
}

impl Facts {
    /// `may_merge` says whether the user has turned merging on.
    pub(super) fn readiness(&self, may_merge: bool) -> Readiness {
        let request = &self.request;
        let head = Some(&request.head_commit);
        let is_verified = self
            .record
            .rounds()
            .any(|it| it.verified && it.pushed.as_ref() == head);
        let (wait, reason) = match (CiState::of(&self.jobs), self.approval, request.mergeability) {
            (None, ..) if may_merge => (Wait::Ci, "no CI job has reported, and a merge needs one"),
            (None, ..) => (
                Wait::Ci,
                "no CI job has reported, and nobody has asked for a change",
            ),
            (Some(CiState::Pending), ..) => (Wait::Ci, "CI is running"),
            (Some(CiState::Stopped | CiState::Failed), ..) => {
                (Wait::Ci, "a CI job was cancelled, or waits for a person")
            }
            _ if request.is_draft => (Wait::Merge, "it is a draft, which a person has to take up"),
            (_, Approval::Refused, _) => (Wait::Review, "a reviewer has yet to look again"),
            (_, Approval::Missing, _) => (Wait::Review, "its last commit awaits an approval"),
            _ if !may_merge => (Wait::Merge, "it is approved, and for a person to merge"),
            _ if !is_verified => (
                Wait::Merge,
                "`ralph` has not verified its last commit, so it is for a person to merge",
            ),
            (.., Mergeability::Mergeable) => return Readiness::Ready,
            (.., Mergeability::Behind) => return Readiness::Behind,
            (.., Mergeability::Blocked) => (Wait::Forge, "the branch's protection asks for more"),
            (.., Mergeability::Unknown | Mergeability::Conflict) => (
                Wait::Forge,
                "the forge is working out whether it can be merged",
            ),
        };
        Readiness::Waiting(Standing::waiting(wait, reason))
    }
}
