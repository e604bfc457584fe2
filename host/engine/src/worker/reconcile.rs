//! Puts a checkout in order after an agent has been at work in it, or after a crash.

use ralph_model::text::list;
use ralph_model::{
    BACKLOG_LIMIT, BacklogFileSpec, ChangeKind, Halt, Since, Status, Step, Verdict, digest,
};

use super::{Worker, commits};
use crate::backlog::{Parsed, Tracker};

/// Cleans up after a move or a round of checks that a crash or a stop has cut short. That must
/// happen before anything else is recorded.
pub(crate) fn repair_checkout(worker: &mut Worker) -> Result<(), Halt> {
    let state = worker.state.tree.clone();
    match (state.rollback, state.snapshot) {
        (Some(before), _) if !worker.tree().is_in_place() => worker.tree().roll_back(&before),
        (_, Some(before)) if worker.state.checks.is_checking => {
            worker.tree().mark_check_output(&before)
        }
        _ => Ok(()),
    }
}

/// Records the end of an attempt that a crash cut short, so that its usage counts.
pub(crate) fn end_cancelled_attempt(worker: &mut Worker) -> Result<(), Halt> {
    let id = worker.id();
    let usage = worker.shared(|shared| shared.spending.in_flight(id));
    if usage.is_none() {
        return Ok(());
    }
    worker.record(Step::AttemptEnded {
        attempt: worker.state.progress.attempt,
        verdict: Verdict::Cancelled,
        usage,
        session: None,
    })
}

/// Writes the backlog's present content to the checkout's copy of it, if it has one.
pub(super) fn copy_backlog(worker: &mut Worker) -> Result<(), Halt> {
    let workflow = worker.workflow();
    let spec = workflow.backlog_file();
    let Some(spec) = spec.filter(|spec| worker.tree().has_copy_of(&spec.path)) else {
        return Ok(());
    };
    let content = worker.backlog_file(|backlog| Ok(backlog.file()?.bytes.clone()))?;
    worker.files().write(&spec.path, &content)?;
    let blob = digest(&content);
    if worker.state.backlog_copy.as_ref() == Some(&blob) {
        return Ok(());
    }
    worker.record(Step::BacklogCopied { blob })
}

/// Reconciles what the last attempt did to the backlog and the repository, unless that is done.
pub(crate) fn after_attempt(worker: &mut Worker) -> Result<(), Halt> {
    let Some(attempt) = worker.state.tree.open_attempt.clone() else {
        return Ok(());
    };
    let label = format!("attempt-{}", worker.state().progress.attempt);
    let has_lost_backlog = has_lost_backlog(worker);
    take_backlog_edits(worker)?;
    let reconciled = worker.tree().reconcile(&label, &attempt)?;
    if worker.backlog(|backlog| backlog.undo_agents_statuses())? {
        worker.record(Step::StoryClaimed)?;
    }
    if has_lost_backlog {
        take_claim_of_moved_backlog(worker)?;
    }
    worker.report_incidents()?;
    for remark in reconciled.remarks {
        worker.note_in_receipt(remark)?;
    }
    if let Some(shelf) = reconciled.shelf {
        let phase = worker.phase_name();
        let reason = match worker.state.progress.other_chain() {
            Some(chain) => format!("edited by the chain `{chain}`, which may not edit"),
            None => format!("edited during `{phase}`, which may not edit"),
        };
        let remark = format!(
            "Taken out, being {reason}: {}. They are in `{}`.",
            list(&shelf.paths),
            shelf.directory.display()
        );
        worker.record(Step::Shelved { shelf, reason })?;
        worker.note_in_receipt(remark)?;
    }
    commits::vet_pending(worker, &label)?;
    worker.record_with_snapshot(Step::AttemptSettled)
}

/// Notes the agent's claim, if it has marked its story done, and has its other edits judged.
fn take_backlog_edits(worker: &mut Worker) -> Result<(), Halt> {
    let workflow = worker.workflow();
    let context = worker.context();
    let (Some(spec), Some(story)) = (workflow.backlog_file(), worker.state.story().cloned()) else {
        return Ok(());
    };
    let is_copy = worker.tree().has_copy_of(&spec.path);
    let before = if is_copy {
        worker.state.backlog_copy.clone()
    } else {
        worker.shared(|shared| shared.backlog.current().map(String::from))
    };
    let Some(before) = before else { return Ok(()) };
    let read = worker.files().read(&spec.path, BACKLOG_LIMIT);
    // A file that cannot be read counts as removed.
    let found = read.unwrap_or_default();
    if found.as_ref().is_some_and(|found| digest(found) == before) {
        return Ok(());
    }
    let tracker = Tracker::new(&*context.plugins, spec);
    if let Some(found) = &found
        && let Parsed::Valid(file) = tracker.parse(found.clone())?
        && file.status_of(&story) == Some(Status::Done)
    {
        worker.record(Step::StoryClaimed)?;
    }
    if !is_copy {
        return worker.backlog(|backlog| backlog.read().map(drop));
    }
    let before = tracker.parse_own(context.journal.blob(&before)?)?;
    match found {
        Some(found) => worker.backlog_file(|backlog| backlog.merge_copy(&before, found))?,
        None => worker.note_in_receipt(
            "The agent removed its copy of the backlog, and got that back.".to_owned(),
        )?,
    }
    copy_backlog(worker)
}

/// Whether the backlog's file is missing from the worker's checkout.
fn has_lost_backlog(worker: &Worker) -> bool {
    let workflow = worker.workflow();
    // With a limit of zero, a file that is there is refused without being read.
    let read = |spec: &BacklogFileSpec| worker.files().read(&spec.path, 0);
    matches!(workflow.backlog_file().map(read), Some(Ok(None)))
}

/// Notes the claim of an agent that has marked its story done and then moved the backlog, as some
/// tools have it do with a finished plan. The backlog itself has been put back by now.
fn take_claim_of_moved_backlog(worker: &mut Worker) -> Result<(), Halt> {
    let workflow = worker.workflow();
    let context = worker.context();
    let (Some(spec), Some(story)) = (workflow.backlog_file(), worker.state.story().cloned()) else {
        return Ok(());
    };
    let name = spec.file_name();
    let mut changes = worker.tree().changes(Since::Cycle)?.into_iter();
    let moved = changes.find(|it| it.kind == ChangeKind::Added && it.path.ends_with(&name));
    let Some(moved) = moved else { return Ok(()) };
    worker.note_in_receipt(format!(
        "The agent moved the backlog to `{}`. That copy stays, and the run went on with `{}`.",
        moved.path,
        spec.shown_path()
    ))?;
    if let Ok(Some(found)) = worker.files().read(moved.path.as_ref(), BACKLOG_LIMIT)
        && let Parsed::Valid(file) = Tracker::new(&*context.plugins, spec).parse(found)?
        && file.status_of(&story) == Some(Status::Done)
    {
        worker.record(Step::StoryClaimed)?;
    }
    Ok(())
}
