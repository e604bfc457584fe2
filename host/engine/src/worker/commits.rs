//! Commits work that has passed the checks, in the worker's own checkout.

use std::time::Duration;

use ralph_model::checkout::{CommitRequest, Proposal};
use ralph_model::{CommitResult, Committer, Halt, WorkerId};

use super::{Worker, guards};
use crate::integrate::landing;

/// What a policy's `commit` does. A story's commits land when its graph has succeeded, and any
/// other at once.
pub(super) fn commit(
    worker: &mut Worker,
    label: &str,
    message: &str,
) -> Result<CommitResult, Halt> {
    if let Some(commit) = worker.state().progress().committed() {
        return Ok(CommitResult::Committed(commit.to_owned()));
    }
    if worker.state().unit().is_some() {
        return Ok(CommitResult::NothingToCommit);
    }
    if let Some(refusal) = commit_locally(worker, label, message)? {
        return Ok(CommitResult::Refused(refusal));
    }
    if worker.tree().pending_commits()?.is_empty() {
        return Ok(CommitResult::NothingToCommit);
    }
    if worker.state().story().is_none() {
        landing::land(worker, label)?;
    }
    Ok(CommitResult::Committed(worker.tree().head().unwrap_or_default().to_string()))
}

/// Commits the uncommitted work through the user's hooks. Returns what to tell the agent if that
/// is refused.
pub(crate) fn commit_locally(
    worker: &mut Worker,
    label: &str,
    message: &str,
) -> Result<Option<String>, Halt> {
    if worker.workflow().committer != Committer::Ralph {
        return Ok(None);
    }
    if let Some(objection) = guards::objection_to_commit(worker)? {
        return Ok(Some(objection));
    }
    // Beside others a story lands as one commit, so that each commit has passed the checks.
    if worker.id() != WorkerId::Lead {
        worker.tree().withdraw_commits(label)?;
    }
    let request = CommitRequest {
        label,
        message,
        allow_empty: worker.state().story().is_some() && worker.context().commits_backlog,
        time_limit: Duration::from_millis(worker.balance().time_left_ms()?),
    };
    let proposal = worker.tree().propose_commit(&request);
    // A hook that the end of the run's time has cut off has refused nothing.
    if !matches!(proposal, Ok(Proposal::Made)) {
        worker.balance().time_left_ms()?;
    }
    if let Proposal::Refused(reason) = proposal? {
        return Ok(Some(reason));
    }
    let fault = match guards::failing(worker)? {
        Some(names) => Some(format!("now {names} fails. Fix the cause.")),
        None => guards::objection_to_commit(worker)?,
    };
    let Some(fault) = fault else { return Ok(None) };
    worker.tree().withdraw_commits(label)?;
    Ok(Some(format!("A git hook changed files, so the commit was undone: {fault}")))
}

/// Takes the pending commits off the branch. `why` completes "The agent's own commits ...".
pub(crate) fn withdraw(worker: &mut Worker, label: &str, why: &str) -> Result<(), Halt> {
    let Some(reference) = worker.tree().withdraw_commits(label)? else { return Ok(()) };
    worker.tell_reviewer(format!(
        "The agent's own commits {why}, so the branch was moved back. They are at `{reference}`."
    ))
}
