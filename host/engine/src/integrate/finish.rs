//! The end of a run that has done its work. Success needs the checks to pass.

use ralph_model::text::{count, list};
use ralph_model::{Committer, Ending, Halt, Route, RunResult, Since, Step, TreeReport};

use super::{delivery, landing};
use crate::worker::checks::CheckRunner;
use crate::worker::{Worker, audit, guards, routing};

/// At a success terminal. No agent has yet been shown the checks that run only here, so if one
/// of them fails, and the budget allows, the run goes back to its start, once.
pub(crate) fn finish_or_go_back(lead: &mut Worker) -> Result<Option<Ending>, Halt> {
    CheckRunner::new(lead).begin_finishing()?;
    let workflow = lead.workflow();
    let path = lead.state().path();
    let mut budgets = workflow.counters.iter().filter(|(_, spec)| spec.is_budget);
    let has_budget = budgets.any(|(name, _)| !path.counters().is_spent(&workflow.counters, name));
    let may_go_back = lead.state().checks().is_finishing() && !path.has_gone_back() && has_budget;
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
        return Ok(Ending {
            result: RunResult::Failure,
            reason,
            hint: None,
        });
    }
    audit::audit_whole_run(lead)?;
    audit::record_doubts(lead)?;
    let workflow = lead.workflow();
    let commits = workflow.committer == Committer::Ralph;
    let tree = lead.tree().report()?;
    // The checks passed with the uncommitted files, so they vouch for no commit without them.
    if !tree.unchecked_commits.is_empty() && (tree.uncommitted.is_empty() || !commits) {
        lead.record(Step::EffectIntended {
            name: "accept".to_owned(),
        })?;
        landing::land(lead, "finish")?;
    }
    guards::report_notes(lead)?;
    if let Some(ending) = work_left(lead, &tree)? {
        return Ok(ending);
    }
    let has_checks = workflow.checks.iter().any(|check| !check.advisory);
    let mut reason = if has_checks {
        "every check passes"
    } else {
        "no check is declared"
    }
    .to_owned();
    if !workflow.unchecked_gates.is_empty() {
        let gates = count(workflow.unchecked_gates.len(), "gate");
        let fate = if workflow.has_review() {
            "had only the reviewer's look"
        } else {
            "went unchecked"
        };
        reason += &format!(", and {gates} in prose {fate}");
    }
    let mut doubts =
        lead.shared(|shared| Vec::from_iter(shared.doubts().iter().map(ToString::to_string)));
    if commits && !tree.uncommitted.is_empty() {
        doubts.push(format!(
            "the run did not commit {}",
            list(&tree.uncommitted)
        ));
    }
    if !doubts.is_empty() {
        reason += &format!(", but {}", doubts.join(", and "));
    }
    Ok(Ending {
        result: RunResult::Success,
        reason,
        hint: None,
    })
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
    Ok(is_sound && lead.shared(|shared| shared.doubts().is_empty()))
}

/// Delivers what is uncommitted, and says why a run whose checks pass is not done all the same.
fn work_left(lead: &mut Worker, tree: &TreeReport) -> Result<Option<Ending>, Halt> {
    let obstruction = delivery::deliver_changes(lead)?;
    if let Some(ending) = stuck_ending(lead, tree, obstruction)? {
        return Ok(Some(ending));
    }
    let workflow = lead.workflow();
    let has_commits = lead.shared(|shared| shared.branch().has_commits());
    if workflow.committer == Committer::Ralph
        && !tree.uncommitted.is_empty()
        && (!has_commits || !tree.unchecked_commits.is_empty())
    {
        let reason = format!("the run did not commit {}", list(&tree.uncommitted));
        return Ok(Some(stopped(
            reason,
            "Review those changes, and commit them yourself.",
        )));
    }
    let objector = lead.state().path().objections().keys().next();
    Ok(objector
        .filter(|_| workflow.repeat.is_none() && tree.changed.is_empty())
        .map(|phase| {
            let reason = format!("nothing was changed, and `{phase}` still objects");
            stopped(
                reason,
                "Read its objection in the receipt, and sharpen the task.",
            )
        }))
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

fn stuck_ending(
    lead: &mut Worker,
    tree: &TreeReport,
    obstruction: Option<String>,
) -> Result<Option<Ending>, Halt> {
    delivery::notice_taken_back(lead)?;
    if let Some(work) = taken_back(lead)? {
        let reason = format!("you took back {work}, so your checkout is not what was checked");
        return Ok(Some(stopped(
            reason,
            "The receipt says where the run's version is.",
        )));
    }
    let mut left_out = lead.shared(|shared| shared.branch().left_out().clone());
    if lead.workflow().committer == Committer::Ralph {
        left_out.extend(tree.uncommittable.iter().cloned());
    }
    if !left_out.is_empty() {
        return Ok(Some(stopped(
            format!(
                "the run's changes to {} could not be committed",
                list(&left_out)
            ),
            "They overlap your uncommitted edits or lie in a submodule. Review them, and commit \
             them yourself.",
        )));
    }
    Ok(obstruction.map(|obstruction| {
        stopped(
            format!("the run's changes could not be delivered: {obstruction}"),
            "The receipt says where they are. Merge them yourself, or clear the way and resume.",
        )
    }))
}

/// Names the work that the lead's checkout has, and that the user has taken out of theirs.
fn taken_back(lead: &mut Worker) -> Result<Option<String>, Halt> {
    if lead.shared(|shared| shared.branch().is_taken_back()) {
        return Ok(Some("commits of the run's".to_owned()));
    }
    let files = lead.tree().changes_taken_back()?;
    Ok((!files.is_empty()).then(|| format!("the run's changes to {}", list(&files))))
}

fn stopped(reason: String, hint: &str) -> Ending {
    Ending {
        result: RunResult::Stopped,
        reason,
        hint: Some(hint.to_owned()),
    }
}
