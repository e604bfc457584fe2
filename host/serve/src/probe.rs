//! Probes, which find the changes that a forge's lists do not show.
//!
//! A probe is one call to the forge, of at most two requests, where a step costs about eight.

use ralph_model::CommitId;
use ralph_model::forge::{
    CiState, Forge, ForgeError, ForgeResult, IssueNumber, Mergeability, RequestNumber,
};

/// Something to keep an eye on.
#[derive(Debug, Clone)]
pub(crate) struct Probe {
    subject: Subject,
    /// The pass in which it was last made.
    pub made_in: u64,
}

/// What is looked at, with how it was before the last step.
#[derive(Debug, Clone)]
enum Subject {
    Ci(RequestNumber, CommitId, Option<CiState>),
    /// This changes when the base moves into a conflict.
    Mergeability(RequestNumber, Mergeability),
    /// An issue that the forge records as blocked.
    Blocked(IssueNumber),
    /// An open issue that another's text depends on.
    Blocker(IssueNumber),
}

impl Probe {
    /// Makes a request's probes. That comes before its step, so that no change falls in between.
    pub(crate) fn of_request(
        forge: &dyn Forge,
        number: RequestNumber,
        head: &CommitId,
        made_in: u64,
    ) -> ForgeResult<Vec<Self>> {
        let subjects = [
            Subject::Mergeability(number, forge.request(number)?.mergeability),
            Subject::Ci(number, head.clone(), ci_state(forge, number, head)?),
        ];
        Ok(subjects.map(|subject| Self { subject, made_in }).into())
    }

    /// Makes the probe of an issue that is blocked, if a blocker can be found. `declared` are the
    /// dependencies in its text.
    pub(crate) fn of_blocked_issue(
        forge: &dyn Forge,
        number: IssueNumber,
        declared: &[IssueNumber],
        made_in: u64,
    ) -> ForgeResult<Option<Self>> {
        let others = declared.iter().copied().filter(|other| *other != number);
        for subject in others
            .map(Subject::Blocker)
            .chain([Subject::Blocked(number)])
        {
            let probe = Self { subject, made_in };
            if !probe.has_changed(forge)? {
                return Ok(Some(probe));
            }
        }
        Ok(None)
    }

    pub(crate) fn is_of_ci(&self) -> bool {
        matches!(self.subject, Subject::Ci(..))
    }

    /// Asks the forge whether the probe's topic needs a step.
    pub(crate) fn has_changed(&self, forge: &dyn Forge) -> ForgeResult<bool> {
        Ok(match &self.subject {
            Subject::Ci(number, head, before) => ci_state(forge, *number, head)? != *before,
            Subject::Mergeability(number, before) => {
                forge.request(*number)?.mergeability != *before
            }
            Subject::Blocked(number) => !forge.dependencies(*number)?.iter().any(|it| it.is_open),
            Subject::Blocker(number) => match forge.issue(*number) {
                Err(ForgeError::NotFound(_)) => true,
                issue => !issue?.is_open,
            },
        })
    }
}

fn ci_state(
    forge: &dyn Forge,
    number: RequestNumber,
    head: &CommitId,
) -> ForgeResult<Option<CiState>> {
    Ok(CiState::of(&forge.ci_jobs(number, head)?))
}
