//! Commits work that has passed the checks, in the worker's own checkout.

use std::time::Duration;

use ralph_model::checkout::{CommitRequest, Proposal};
use ralph_model::text::headline;
use ralph_model::{CommitResult, Committer, Halt, Since, WorkerId};

use super::{Worker, guards, messages};
use crate::integrate::landing;

/// Answers a policy's `commit`. A story's commits land when its graph has succeeded, and any other
/// at once.
pub(super) fn commit(
    worker: &mut Worker,
    label: &str,
    message: &str,
) -> Result<CommitResult, Halt> {
    // A replay finds the commit that was accepted just before a crash.
    if let Some(commit) = worker.state.progress.committed.clone() {
        return Ok(CommitResult::Committed(commit));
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
    let head = worker.tree().head().unwrap_or_default();
    Ok(CommitResult::Committed(head))
}

/// Commits a story's work unless all of it is committed, as a graph need not have a phase that
/// does so. Returns what to tell the agent if that is refused.
pub(crate) fn commit_remainder(worker: &mut Worker, label: &str) -> Result<Option<String>, Halt> {
    let tree = worker.tree();
    if !tree.pending_commits()?.is_empty() && tree.changes(Since::LastCommit)?.is_empty() {
        return Ok(None);
    }
    commit_locally(worker, label, "")
}

/// Commits the uncommitted work through the user's hooks. Returns what to tell the agent if that
/// is refused.
fn commit_locally(worker: &mut Worker, label: &str, message: &str) -> Result<Option<String>, Halt> {
    if !worker.workflow.ralph_commits() {
        return Ok(None);
    }
    if let Some(objection) = guards::objection_to_commit(worker)? {
        return Ok(Some(objection));
    }
    // Beside others a story lands as one commit, so that each commit has passed the checks.
    if worker.id() != WorkerId::Lead {
        worker.tree().withdraw_commits(label)?;
    }
    let before = worker.tree().fingerprint()?;
    let mut refusal = propose(worker, label, message)?;
    // A formatter refuses a commit in order to have its changes looked at, which the checks can do.
    if refusal.is_some()
        && worker.tree().fingerprint()? != before
        && objection_after_hook(worker)?.is_none()
    {
        refusal = propose(worker, label, message)?;
    }
    if refusal.is_some() {
        return Ok(refusal);
    }
    let Some(objection) = objection_after_hook(worker)? else {
        return Ok(None);
    };
    worker.tree().withdraw_commits(label)?;
    let refusal = format!("A git hook changed files, so the commit was undone: {objection}");
    Ok(Some(refusal))
}

/// Tries one message after another, for as long as a hook refuses only the message. Returns any
/// refusal.
fn propose(worker: &mut Worker, label: &str, proposed: &str) -> Result<Option<String>, Halt> {
    let story = worker.state().story().map(|story| story.id.clone());
    let mut refusal = None;
    for message in messages::in_order(worker, proposed)? {
        let request = CommitRequest {
            label,
            message: &message,
            story: story.as_deref(),
            allow_empty: story.is_some() && worker.context().commits_backlog,
            time_limit: Duration::from_millis(worker.balance().time_left_ms()?),
        };
        let proposal = worker.tree().propose_commit(&request);
        // A hook that the end of the run's time has cut off has refused nothing.
        if !matches!(proposal, Ok(Proposal::Made)) {
            worker.balance().time_left_ms()?;
        }
        match proposal? {
            Proposal::Made | Proposal::NothingToCommit => return Ok(None),
            Proposal::Refused(reason) => return Ok(Some(reason)),
            // The agent can repair only the message that it has proposed, which is the first.
            Proposal::MessageRefused(reason) => _ = refusal.get_or_insert(reason),
        }
    }
    Ok(refusal)
}

/// Returns what the checks or guards object to in the files as a hook has left them.
fn objection_after_hook(worker: &mut Worker) -> Result<Option<String>, Halt> {
    match guards::failing(worker)? {
        Some(names) => Ok(Some(format!("now {names} fails. Fix the cause."))),
        None => guards::objection_to_commit(worker),
    }
}

/// Undoes the agent's own commits, keeping their files, if nothing may be committed, or if a guard
/// or a hook refuses something in them.
pub(super) fn vet_pending(worker: &mut Worker, label: &str) -> Result<(), Halt> {
    if worker.tree().pending_commits()?.is_empty() {
        return Ok(());
    }
    if worker.workflow.committer == Committer::Nobody {
        return withdraw(worker, label, "are not wanted in this run");
    }
    if guards::block_pending_commits(worker)? {
        return withdraw(worker, label, "hold what a guard blocks");
    }
    let time_limit = Duration::from_millis(worker.balance().time_left_ms().unwrap_or(0));
    if let Some(objection) = worker.tree().replay_through_hooks(time_limit)? {
        let why = format!("do not pass your hooks (\"{}\")", headline(&objection, 200));
        withdraw(worker, label, &why)?;
    }
    Ok(())
}

/// Takes the pending commits off the branch. `why` completes "The agent's own commits ...".
pub(crate) fn withdraw(worker: &mut Worker, label: &str, why: &str) -> Result<(), Halt> {
    let Some(reference) = worker.tree().withdraw_commits(label)? else {
        return Ok(());
    };
    worker.note_in_receipt(format!(
        "The agent's own commits {why}, so the branch was moved back. They are at `{reference}`."
    ))
}
