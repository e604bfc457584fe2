//! Lands a worker's pending commits: they become the run's branch, and are delivered.

use ralph_model::{CheckRule, Halt, Step};

use super::delivery;

use crate::worker::{Worker, audit, guards};

/// How often work is moved onto commits that the user goes on making while it is checked.
const REBASE_LIMIT: u32 = 3;

/// Lands pending commits that lie on the run's tip and have passed the checks there.
pub(crate) fn land(worker: &mut Worker, label: &str) -> Result<(), Halt> {
    take_in_users_commits(worker)?;
    let ralph_commits = worker.workflow().ralph_commits();
    if ralph_commits && let Some(story) = worker.state().story().cloned() {
        let id = worker.id();
        let parent = worker.tree().accepted_commit();
        let content = worker.backlog(|it| it.content_for_commit(&story, id, parent.as_ref()))?;
        worker.tree().amend_backlog(content.as_deref())?;
    }
    // An agent may commit files that earlier iterations have delivered uncommitted.
    if !ralph_commits {
        delivery::deliver_changes(worker)?;
    }
    guards::report_notes(worker)?;
    audit::record_doubts(worker)?;
    let mut commits = match worker.tree().accept_commits() {
        Ok(commits) => commits,
        // What could not be signed does not stay on the branch.
        Err(halt) => return worker.tree().withdraw_commits(label).and(Err(halt)),
    };
    let Some(commit) = commits.last().map(|commit| commit.id.clone()) else {
        return Ok(());
    };
    for commit in &mut commits {
        commit.subject = (worker.context().mask)(&commit.subject);
    }
    let committed = Step::Committed { commits };
    match worker.id().number() {
        Some(iteration) => {
            worker.record_for_run([Step::Landing { iteration, commit }, committed])?;
        }
        None => worker.record_with_snapshot(committed)?,
    }
    if worker.tree().is_in_place() {
        let commit = worker.tree().head().unwrap_or_default();
        return worker.record(Step::Delivered { commit });
    }
    delivery::deliver_commits(worker)
}

/// Moves the work on top of what the user has committed meanwhile, if it fits there and passes the
/// checks. If not, it stays where it is, and will wait on the run's branch.
fn take_in_users_commits(worker: &mut Worker) -> Result<(), Halt> {
    if worker.tree().is_in_place() {
        return Ok(());
    }
    for _ in 0..REBASE_LIMIT {
        let base = worker.tree().accepted_commit();
        let tip = worker.request(|it| it.branch().newer_user_tip(base.as_ref()))?;
        let Some(tip) = tip else { break };
        delivery::notice_taken_back(worker)?;
        let before = worker.intend_move()?;
        if !worker.tree().try_rebase(&tip)? {
            break;
        }
        worker.record(Step::Rebased {
            onto: tip,
            work: None,
        })?;
        let reports = match worker.state().story() {
            Some(_) => guards::verify_by(worker, CheckRule::Pass)?,
            None => guards::verify(worker)?,
        };
        if reports.iter().any(|report| !report.passed) {
            worker.tree().roll_back(&before)?;
            guards::verify(worker)?;
            break;
        }
    }
    Ok(())
}
