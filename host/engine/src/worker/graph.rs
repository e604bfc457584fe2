//! The loop through the phase graph: enter a phase, execute its policy, follow an edge.

use ralph_model::{
    Assignment, Diagnostic, Ending, Halt, Outcome, Phase, PhaseName, Step, WorkPhase,
};
use tracing::{debug, info_span};

use super::{Worker, artifacts, phase, reconcile, review, routing};
use crate::integrate::{finish, item};
use crate::source::race;
use crate::state::Position;

/// Takes the worker's item through the graph until `is_done`, or until the run's end, which it then
/// returns.
pub(crate) fn work_on_item(
    worker: &mut Worker,
    is_done: impl Fn(&mut Worker) -> bool,
) -> Result<Option<Ending>, Halt> {
    let state = worker.state();
    let story = state.story().map(|story| story.id.as_str());
    let id = story.or(state.assignment.as_ref().map(Assignment::id));
    let number = state.iteration().map(|iteration| iteration.number);
    let _span = info_span!("item", id, number, worker = worker.id().number()).entered();
    while !is_done(worker) {
        if let Some(ending) = step(worker)? {
            return Ok(Some(ending));
        }
    }
    Ok(None)
}

/// Does a numbered worker's assignment, from wherever an earlier process has left it.
pub(crate) fn do_assignment(worker: &mut Worker) -> Result<(), Halt> {
    let number = worker.id().number().unwrap_or(0);
    reconcile::repair_checkout(worker)?;
    reconcile::end_cancelled_attempt(worker)?;
    reconcile::after_attempt(worker)?;
    if let Some(Assignment::Story { story, details }) = worker.state().assignment.clone()
        && worker.state().iteration().is_none()
    {
        item::begin(worker, number, Some((story, details)))?;
    }
    let has_ended = |worker: &mut Worker| !worker.shared(|shared| shared.is_active(number));
    match work_on_item(worker, has_ended)? {
        Some(ending) => Err(Halt::Spent(Diagnostic {
            message: ending.reason,
            hint: ending.hint,
        })),
        None => Ok(()),
    }
}

/// Takes the worker's next step in the graph. Returns the run's end, if that has come.
fn step(worker: &mut Worker) -> Result<Option<Ending>, Halt> {
    let workflow = worker.workflow();
    if let Some(repeat) = &workflow.repeat
        && item::abandon_if_lost(worker, repeat)?
    {
        return Ok(None);
    }
    let name = worker.phase_name();
    let Some(phase) = workflow.phases.get(&name) else {
        if review::pass_over(worker, &name)? {
            return Ok(None);
        }
        let message = format!("the run is at phase `{name}`, which the pipeline does not have");
        let hint = "Put the phase back and use `ralph resume --reload`, or start a new run.";
        return Err(Diagnostic::new(message, hint).into());
    };
    let _span = info_span!("phase", %name).entered();
    let state = worker.state();
    let has_landed = state.story().is_some() && state.iteration().is_some_and(|it| it.has_landed);
    let is_candidate = matches!(state.assignment, Some(Assignment::Candidate { .. }));
    match (state.path.position.clone(), phase) {
        (Position::After(outcome), _) if is_candidate => race::end_candidate(worker, &outcome)?,
        (Position::After(outcome), Phase::Work(work)) => {
            let route = routing::choose(worker, work, &outcome)?;
            debug!(label = route.label, to = %route.to, "chose an edge");
            let target = workflow.phases.get(&route.to);
            let leads_to_terminal = matches!(target, Some(Phase::Success | Phase::Failure));
            match &workflow.repeat {
                Some(repeat) if leads_to_terminal => {
                    item::conclude(worker, repeat, route, &outcome)?
                }
                _ => routing::follow(worker, route)?,
            }
        }
        // Format 1 landed a story from inside its phase, which must not be done again.
        (_, Phase::Work(_)) if has_landed => {
            let outcome = Outcome::success("it has landed");
            worker.record(Step::PhaseEnded { outcome })?;
        }
        (Position::Inside, Phase::Work(work)) => execute(worker, work)?,
        (Position::Inside, Phase::Success) => return finish::finish_or_go_back(worker),
        (Position::Inside, Phase::Failure) => return routing::retry_failed_phase(worker),
        (Position::Before | Position::After(_), _) => {
            if phase.work().is_some() {
                worker.stop_if_asked()?;
                if let Some(ending) = routing::refuse_entry(worker, &name) {
                    return Ok(Some(ending));
                }
            }
            enter(worker, name, phase.work())?;
        }
    }
    Ok(None)
}

/// Prepares and records the entry into a phase. `work` is `None` for a terminal.
fn enter(worker: &mut Worker, phase: PhaseName, work: Option<&WorkPhase>) -> Result<(), Halt> {
    // A phase that starts again will not put back what it had set aside.
    for shelf in worker.state().progress.shelves.clone() {
        worker.intend("unshelve")?;
        worker.tree().unshelve(&shelf)?;
        worker.record_with_snapshot(Step::Unshelved { shelf })?;
    }
    if let Some(work) = work {
        artifacts::clear_stale(worker, work)?;
        if work.is_review() {
            review::gather_evidence(worker)?;
        }
    }
    let entry = worker.state().path.entry + 1;
    let policy_digest = work.and_then(|work| policy_digest(worker, work));
    worker.record(Step::PhaseEntered {
        phase,
        entry,
        policy_digest,
    })
}

/// Carries out a phase that has been entered, and records its outcome.
fn execute(worker: &mut Worker, work: &WorkPhase) -> Result<(), Halt> {
    let policy = &work.policy.name;
    if worker.state().progress.policy_digest != policy_digest(worker, work) {
        let phase = worker.phase_name();
        let text = format!(
            "plugin `{policy}` has changed, so `{phase}` starts again from the tree as it is"
        );
        worker.record(Step::Notice { text })?;
        enter(worker, phase, Some(work))?;
    }
    let outcome = if work.is_skipped {
        Outcome {
            feedback: worker.state().feedback.clone(),
            ..Outcome::success("it is set to be skipped")
        }
    } else if let Some(outcome) = race::hold(worker)? {
        outcome
    } else {
        phase::execute(worker, work)?
    };
    if work.is_review() && !work.is_skipped {
        review::conclude(worker, &outcome)?;
    }
    worker.record(Step::PhaseEnded { outcome })
}

/// Returns the digest of the phase's policy, by which a change to that plugin is noticed.
fn policy_digest(worker: &Worker, work: &WorkPhase) -> Option<String> {
    Some(worker.context.plugins.info(&work.policy.name)?.digest)
}
