//! The end of a run that has done its work. Success needs the checks to pass.

use ralph_model::text::{count, list};
use ralph_model::{Committer, Ending, Halt, Route, RunResult, Since, TreeReport};

use super::{delivery, landing};
use crate::worker::checks::CheckRunner;
use crate::worker::{Worker, audit, guards, routing};

/// Finishes a run that has reached a success terminal. No agent has yet been shown the checks that
/// run only here, so if one fails, and the budget allows, the run goes back to its start, once.
pub(crate) fn finish_or_go_back(lead: &mut Worker) -> Result<Option<Ending>, Halt> {
    CheckRunner::new(lead).begin_finishing()?;
    let workflow = lead.workflow();
    let state = lead.state();
    let has_budget = state.path.counters.has_budget_left(&workflow.counters);
    let may_go_back = state.checks.is_finishing && !state.path.has_gone_back && has_budget;
    let Some(failing) = guards::failing(lead)?.filter(|_| may_go_back) else {
        return finish(lead).map(Some);
    };
    let reason = format!("{failing} fails");
    let route = Route {
        declaration: "checks.at_finish".to_owned(),
        begins_cycle: true,
        loops_back: false,
        ..routing::back_to(lead, &workflow.entry, Route::FINISH_CHECKS, reason)
    };
    routing::follow(lead, route).map(|()| None)
}

/// Verifies and delivers all that the run has done.
pub(crate) fn finish(lead: &mut Worker) -> Result<Ending, Halt> {
    CheckRunner::new(lead).begin_finishing()?;
    if let Some(failing) = guards::failing(lead)? {
        let reason = format!("the run came to its end, but {failing} fails");
        return Ok(Ending::new(RunResult::Failure, reason));
    }
    audit::audit_whole_run(lead)?;
    audit::record_doubts(lead)?;
    let workflow = lead.workflow();
    let tree = lead.tree().report()?;
    let is_incomplete = workflow.ralph_commits() && !tree.uncommitted.is_empty();
    // The checks passed with the uncommitted files, so they vouch for no commit without them.
    if !tree.unchecked_commits.is_empty() && !is_incomplete {
        lead.intend("accept")?;
        landing::land(lead, "finish")?;
    }
    guards::report_notes(lead)?;
    if let Some(ending) = work_left(lead, &tree)? {
        return Ok(ending);
    }
    let mut reason = if workflow.checks.iter().any(|check| !check.advisory) {
        "every check passes".to_owned()
    } else {
        "no check is declared".to_owned()
    };
    if !workflow.unchecked_gates.is_empty() {
        let gates = count(workflow.unchecked_gates.len(), "gate");
        let fate = if workflow.has_review() {
            "had only the reviewer's look"
        } else {
            "went unchecked"
        };
        reason += &format!(", and {gates} in prose {fate}");
    }
    let doubts = lead.shared(|shared| shared.doubts.clone());
    let mut doubts: Vec<_> = doubts.iter().map(ToString::to_string).collect();
    if is_incomplete {
        let paths = list(&tree.uncommitted);
        doubts.push(format!("the run did not commit {paths}"));
    }
    if !doubts.is_empty() {
        reason += &format!(", but {}", doubts.join(", and "));
    }
    Ok(Ending::new(RunResult::Success, reason))
}

/// Whether the checks, as the user wrote them, have passed on what was delivered.
pub(crate) fn is_verified(lead: &mut Worker) -> Result<bool, Halt> {
    if !CheckRunner::new(lead).is_verified()? || taken_back(lead)?.is_some() {
        return Ok(false);
    }
    // A run that has been stopped may have work that passes, and that nothing has audited yet.
    let is_sound = match audit::current(lead)? {
        Some(audit) => audit.doubts().is_empty(),
        None => lead.tree().changes(Since::Accepted)?.is_empty(),
    };
    Ok(is_sound && lead.shared(|shared| shared.doubts.is_empty()))
}

/// Delivers what is uncommitted. Returns the end of a run that is not done although its checks
/// pass.
fn work_left(lead: &mut Worker, tree: &TreeReport) -> Result<Option<Ending>, Halt> {
    let obstruction = delivery::deliver_changes(lead)?;
    if let Some(ending) = stuck_ending(lead, tree, obstruction)? {
        return Ok(Some(ending));
    }
    let workflow = lead.workflow();
    let has_commits = lead.shared(|shared| shared.branch.has_commits);
    let has_leftovers = workflow.ralph_commits() && !tree.uncommitted.is_empty();
    if has_leftovers && (!has_commits || !tree.unchecked_commits.is_empty()) {
        let reason = format!("the run did not commit {}", list(&tree.uncommitted));
        let hint = "Review those changes, and commit them yourself.";
        return Ok(Some(Ending::stopped(reason, hint)));
    }
    if workflow.repeat.is_none()
        && tree.changed.is_empty()
        && let Some(phase) = lead.state().path.objections.keys().next()
    {
        let reason = format!("nothing was changed, and `{phase}` still objects");
        let hint = "Read its objection in the receipt, and sharpen the task.";
        return Ok(Some(Ending::stopped(reason, hint)));
    }
    Ok(None)
}

/// Returns the end of a run that is pausing, if it has work that only a person can get any further.
pub(crate) fn work_stuck(lead: &mut Worker) -> Result<Option<Ending>, Halt> {
    audit::audit_whole_run(lead)?;
    let tree = lead.tree().report()?;
    let obstruction = match lead.workflow().committer {
        Committer::Ralph => None,
        Committer::Agents | Committer::Nobody => delivery::deliver_changes(lead)?,
    };
    stuck_ending(lead, &tree, obstruction)
}

/// Returns the end of a run whose work has not fully reached the user: it was taken back, is
/// uncommittable, or has met an `obstruction` in its delivery.
fn stuck_ending(
    lead: &mut Worker,
    tree: &TreeReport,
    obstruction: Option<String>,
) -> Result<Option<Ending>, Halt> {
    delivery::notice_taken_back(lead)?;
    if let Some(work) = taken_back(lead)? {
        let reason = format!("you took back {work}, so your checkout is not what was checked");
        let hint = "The receipt says where the run's version is.";
        return Ok(Some(Ending::stopped(reason, hint)));
    }
    let mut left_out = lead.shared(|shared| shared.branch.left_out.clone());
    if lead.workflow().ralph_commits() {
        left_out.extend(tree.uncommittable.iter().cloned());
    }
    if !left_out.is_empty() {
        let paths = list(&left_out);
        return Ok(Some(Ending::stopped(
            format!("the run's changes to {paths} could not be committed"),
            "They overlap your uncommitted edits or lie in a submodule. Review them, and commit \
             them yourself.",
        )));
    }
    Ok(obstruction.map(|obstruction| {
        Ending::stopped(
            format!("the run's changes could not be delivered: {obstruction}"),
            "The receipt says where they are. Merge them yourself, or clear the way and resume.",
        )
    }))
}

/// Names the work that the lead's checkout has, and that the user has taken out of theirs.
fn taken_back(lead: &mut Worker) -> Result<Option<String>, Halt> {
    if lead.shared(|shared| shared.branch.is_taken_back) {
        return Ok(Some("commits of the run's".to_owned()));
    }
    let files = lead.tree().changes_taken_back()?;
    Ok((!files.is_empty()).then(|| format!("the run's changes to {}", list(&files))))
}
