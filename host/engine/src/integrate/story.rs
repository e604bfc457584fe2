//! What becomes of a story whose graph has ended. It is done only once it has landed.

use ralph_model::text::{count, headline, list};
use ralph_model::{
    CheckReport, CheckRule, CommitId, Doubt, DoubtKind, Halt, IterationResult, Outcome, Route,
    Shelf, Since, Step, WorkerId,
};

use super::{delivery, landing};
use crate::state::{Effect, Iteration};
use crate::worker::checks::CheckRunner;
use crate::worker::{Worker, audit, commits, guards, routing};

/// The decision with which a failed phase says that another iteration would not help.
pub(super) const BLOCKED: &str = "blocked";
/// The decision with which a failed phase says that its agent never claimed to be done.
const UNCLAIMED: &str = "unclaimed";
/// Why a story is blocked whose agent has claimed it, and changed nothing.
pub const NOTHING_CHANGED: &str =
    "The agent changed nothing, and no reviewer has found the story met";

/// How an iteration has ended.
pub(super) struct Conclusion {
    pub result: IterationResult,
    pub reason: String,
    /// The uncommitted work of a story that has not landed.
    pub shelf: Option<Shelf>,
}

/// Lands a story whose graph has succeeded. Returns `None` if it has gone back to its agent.
pub(super) fn finish(
    worker: &mut Worker,
    iteration: &Iteration,
    outcome: &Outcome,
) -> Result<Option<Conclusion>, Halt> {
    let Some(story) = &iteration.story else {
        return Ok(None);
    };
    let label = format!("iteration-{}", iteration.number);
    if iteration.escalation.is_some() || iteration.is_given_up {
        return give_up(worker, iteration).map(Some);
    }
    if !iteration.has_landed {
        let is_unchanged = is_unchanged(worker, iteration)?;
        if is_unchanged && !iteration.is_accepted {
            let outcome = Outcome {
                decision: Some(BLOCKED.to_owned()),
                ..Outcome::failure(NOTHING_CHANGED)
            };
            return fail(worker, iteration, &outcome).map(Some);
        }
        if iteration.new_tests.is_none() {
            audit::try_new_tests(worker)?;
        }
        worker.context().queue.join(worker.id());
        worker.stop_if_asked()?;
        worker.intend("finish-story")?;
        if let Some(feedback) = prepare(worker, &label)? {
            return send_back(worker, iteration, feedback);
        }
        if is_unchanged {
            let doubt = Doubt {
                kind: DoubtKind::NothingChanged,
                names: vec![story.id.to_string()],
            };
            worker.record(Step::Doubted { doubt })?;
        }
        landing::land(worker, &label)?;
    }
    let id = worker.id();
    worker.backlog(|backlog| backlog.mark_done(story, id))?;
    if id != WorkerId::Lead {
        delivery::keep_undelivered(worker, &label)?;
    }
    Ok(Some(Conclusion {
        result: IterationResult::Succeeded,
        reason: outcome.summary.clone(),
        shelf: None,
    }))
}

/// Whether the iteration has changed nothing at all.
fn is_unchanged(worker: &mut Worker, iteration: &Iteration) -> Result<bool, Halt> {
    let tree = worker.tree();
    // In place, the task may be to change files that git ignores.
    let has_other_change =
        tree.is_in_place() && tree.ignored_files_changed(iteration.started_at)?;
    Ok(!has_other_change && tree.changes(Since::Cycle)?.is_empty() && !iteration.has_left_out)
}

/// Gets all of the story's work committed on the run's tip, with the checks passing there.
/// Returns what to tell the agent if that fails.
fn prepare(worker: &mut Worker, label: &str) -> Result<Option<String>, Halt> {
    if worker.workflow().ralph_commits()
        && let Some(feedback) = leave_out_uncommittable(worker, label)?
    {
        return Ok(Some(feedback));
    }
    if worker.backlog(|backlog| Ok(backlog.read()?.unfinished().count() == 1))? {
        CheckRunner::new(worker).begin_finishing()?;
    }
    let has_moved = move_onto_tip(worker, label)?;
    let conflicts = worker.tree().unresolved_conflicts()?;
    if !conflicts.is_empty() {
        return Ok(Some(format!(
            "Other work has landed meanwhile, and yours conflicts with it in {}.\n\n\
             Your changes now lie on top of that work, with conflict markers where both changed \
             the same lines. Resolve each conflict so that both keep working, and leave no marker. \
             A binary file, or one that either side has deleted, has no markers, and counts as \
             resolved once you have changed or deleted it.",
            list(&conflicts)
        )));
    }
    let failures = describe_failures(&guards::verify_by(worker, CheckRule::Pass)?);
    if !failures.is_empty() {
        let context = if has_moved {
            "Your work does not pass together with what has landed meanwhile, which is now in \
             this folder too."
        } else {
            "Your work does not pass."
        };
        return Ok(Some(format!(
            "{context}\n\n{failures}Fix the cause. Do not weaken, skip or delete a test to get \
             past it."
        )));
    }
    commits::commit_remainder(worker, label)
}

/// Takes out the changes that no commit can hold, so that the checks see what will land. Returns
/// what to tell the agent if it has to make some of them again.
fn leave_out_uncommittable(worker: &mut Worker, label: &str) -> Result<Option<String>, Halt> {
    let label = format!("{label}-left-out");
    let Some(left_out) = worker.tree().shelve_uncommittable(&label)? else {
        return Ok(None);
    };
    let directory = left_out.shelf.directory.display().to_string();
    let mut paths = left_out.shelf.paths;
    paths.retain(|path| !left_out.reset.contains(path));
    if !paths.is_empty() {
        worker.note_in_receipt(format!(
            "No commit can hold the changes to {}, which you have not committed or which lie in a \
             submodule. They are in `{directory}`.",
            list(&paths)
        ))?;
        worker.record_with_snapshot(Step::LeftOut { paths })?;
    }
    Ok((!left_out.reset.is_empty()).then(|| {
        format!(
            "Your changes to {} were mixed with somebody else's uncommitted edits, which may not \
             be committed. Those files are now as in the last commit. Make your own changes to \
             them again. Your earlier versions are in {directory}",
            list(&left_out.reset)
        )
    }))
}

/// Moves the work onto what other workers have landed. Returns whether there was anything.
fn move_onto_tip(worker: &mut Worker, label: &str) -> Result<bool, Halt> {
    let tip = worker.shared(|shared| shared.branch.tip.clone());
    let base = worker.tree().accepted_commit();
    let is_lead = worker.id() == WorkerId::Lead;
    let Some(tip) = tip.filter(|tip| !is_lead && Some(tip) != base.as_ref()) else {
        return Ok(false);
    };
    worker.intend_move()?;
    let mut work = None;
    if !worker.tree().try_rebase(&tip)? {
        work = Some(worker.tree().rebase_with_markers(label, &tip)?);
    }
    worker.record_with_snapshot(Step::Rebased { onto: tip, work })?;
    Ok(true)
}

/// Describes the checks that fail, for the agent.
fn describe_failures(reports: &[CheckReport]) -> String {
    let mut text = String::new();
    for report in reports.iter().filter(|report| !report.passed) {
        let output = report.output_tail.trim_end().replace('\n', "\n    ");
        text += &format!("The check `{}` fails.\n\n    {output}\n\n", report.name);
    }
    text
}

/// Has the graph run again with this feedback, as often as an answer may be refused.
fn send_back(
    worker: &mut Worker,
    iteration: &Iteration,
    feedback: String,
) -> Result<Option<Conclusion>, Halt> {
    let workflow = worker.workflow();
    let entry = workflow.work_phase(&workflow.entry);
    let reason = headline(&feedback, 200);
    worker.record_with_snapshot(Step::AnswerRefused { feedback })?;
    if iteration.returns < entry.map_or(0, |work| work.chain.max_refusals) {
        let route = routing::back_to(worker, &workflow.entry, Route::NOT_LANDED, reason);
        return routing::follow(worker, route).map(|()| None);
    }
    let iteration = worker.state().iteration().cloned().unwrap_or_default();
    give_up(worker, &iteration).map(Some)
}

/// Fails a story whose graph has succeeded, for the reason that it was last refused.
fn give_up(worker: &mut Worker, iteration: &Iteration) -> Result<Conclusion, Halt> {
    let refusal = worker.state().progress.refusal.clone().unwrap_or_default();
    let summary = format!("it could not land: {}", headline(&refusal, 200));
    fail(worker, iteration, &Outcome::failure(summary))
}

/// Takes a failed story's work out of the checkout, and parks, reopens or blocks the story.
pub(super) fn fail(
    worker: &mut Worker,
    iteration: &Iteration,
    outcome: &Outcome,
) -> Result<Conclusion, Halt> {
    let label = format!("iteration-{}", iteration.number);
    let escalation = match (&iteration.escalation, &iteration.before_conflict) {
        (None, Some(commit)) if iteration.question.is_none() => {
            Some(escalate(worker, iteration, commit)?)
        }
        (reason, _) => reason.clone(),
    };
    worker.context().queue.leave(worker.id());
    worker.intend(Effect::FAIL_STORY)?;
    if let Some(reference) = worker.tree().withdraw_commits(&label)? {
        let remark = format!("The commits of a story that did not land are at `{reference}`.");
        worker.note_in_receipt(remark)?;
    }
    let before = &iteration.snapshot_before;
    let shelf = worker.tree().shelve_since(&label, before)?;
    if worker.id() != WorkerId::Lead {
        delivery::keep_undelivered(worker, &label)?;
    }
    // The note is the reason that a blocked story gets in the backlog.
    let (result, reason, note) = if let Some(reason) = escalation {
        (IterationResult::Blocked, reason.clone(), Some(reason))
    } else if let Some(question) = &iteration.question {
        let note = format!("Question: {question}");
        let reason = format!("the agent asks: {question}");
        (IterationResult::Parked, reason, Some(note))
    } else if outcome.decision.as_deref() == Some(BLOCKED) {
        let note = headline(&outcome.summary, 500);
        (
            IterationResult::Blocked,
            outcome.summary.clone(),
            Some(note),
        )
    } else if let Some((note, cause)) = out_of_tries(worker, iteration, outcome) {
        let reason = format!("{note}; {cause}");
        (IterationResult::Blocked, reason, Some(note))
    } else {
        (IterationResult::Failed, outcome.summary.clone(), None)
    };
    if let Some(story) = &iteration.story {
        worker.backlog(|backlog| match &note {
            Some(note) => backlog.block(story, note),
            None => backlog.reopen(story),
        })?;
    }
    Ok(Conclusion {
        result,
        reason,
        shelf,
    })
}

/// Returns a note for the backlog and the cause of the last failure, if the story has failed too
/// often, or too often in the same way.
fn out_of_tries(
    worker: &mut Worker,
    iteration: &Iteration,
    outcome: &Outcome,
) -> Option<(String, String)> {
    let workflow = worker.workflow();
    let story = iteration.story.as_ref()?;
    let failures = worker.shared(|shared| shared.history.failures_of(story)) + 1;
    let failing = CheckRunner::new(worker).first_failure();
    let failing = failing.filter(|_| outcome.feedback.is_some());
    let same_failure = worker.shared(|it| it.history.same_failure(story, failing.as_ref()));
    let stuck = same_failure.beyond(workflow.repeat.as_ref()?.max_same_failures);
    let max_failures = workflow.backlog().map_or(0, |spec| spec.max_failures);
    if failures < max_failures && stuck.is_none() {
        return None;
    }
    let times = |noun| count(failures as usize, noun);
    let note = match outcome.decision.as_deref() {
        Some(UNCLAIMED) => format!("No completion signal after {}", times("attempt")),
        _ => format!("Failed {}", times("time")),
    };
    Some((note, stuck.unwrap_or_else(|| outcome.summary.clone())))
}

/// Leaves a conflict that the agent has not resolved to a person, with the work on a branch.
/// Returns what that person is told.
fn escalate(worker: &mut Worker, iteration: &Iteration, commit: &CommitId) -> Result<String, Halt> {
    let id = headline(iteration.story.as_ref().map_or("", |story| &story.id), 60);
    let label = format!("{}-{id}", iteration.number);
    let branch = worker.request(|coordinator| coordinator.branch().keep_aside(&label, commit))?;
    let reason = format!(
        "`{id}` conflicts with what has landed since, and the agent did not mend that. Its work \
         is on the branch `{branch}`: merge that and mark the story done, or open it again"
    );
    worker.record(Step::HandedOver {
        reason: reason.clone(),
    })?;
    Ok(reason)
}
