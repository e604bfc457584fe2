//! The one loop: enter a phase, execute its policy, follow an edge.

use ralph_model::{Assignment, Diagnostic, Ending, Halt, Outcome, Phase, Step, WorkPhase};

use super::{Worker, artifacts, phase, review, routing};
use crate::integrate::{finish, item};
use crate::source::race;
use crate::state::Position;

/// Takes the worker's next step in the graph. Returns the run's end, if that has come.
pub(crate) fn step(worker: &mut Worker) -> Result<Option<Ending>, Halt> {
    let workflow = worker.workflow();
    let name = worker.phase_name();
    let Some(phase) = workflow.phases.get(&name) else {
        if review::pass_over(worker, &name)? {
            return Ok(None);
        }
        return Err(missing_phase(&name).into());
    };
    let has_landed = worker
        .state()
        .iteration()
        .is_some_and(|it| it.story.is_some() && it.has_landed);
    let is_candidate = matches!(
        worker.state().assignment(),
        Some(Assignment::Candidate { .. })
    );
    match (worker.state().path().position().clone(), phase) {
        (Position::After(outcome), _) if is_candidate => race::end_candidate(worker, &outcome)?,
        (Position::After(outcome), Phase::Work(work)) => {
            let route = routing::choose(worker, work, &outcome)?;
            let leads_to_terminal = workflow
                .phases
                .get(&route.to)
                .is_some_and(|it| it.work().is_none());
            match &workflow.repeat {
                Some(repeat) if leads_to_terminal => {
                    item::conclude(worker, repeat, route, &outcome)?
                }
                _ => routing::follow(worker, route)?,
            }
        }
        // Format 1 landed a story from inside its phase, which must not be done again.
        (_, Phase::Work(_)) if has_landed => {
            let outcome = succeeded("it has landed", None);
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

fn enter(worker: &mut Worker, phase: String, work: Option<&WorkPhase>) -> Result<(), Halt> {
    // A phase that starts again will not put back what it had set aside.
    for shelf in worker.state().progress().shelves().to_vec() {
        worker.record(Step::EffectIntended {
            name: "unshelve".to_owned(),
        })?;
        worker.tree().unshelve(&shelf)?;
        worker.record_with_snapshot(Step::Unshelved { shelf })?;
    }
    if let Some(work) = work {
        artifacts::clear_stale(worker, work)?;
        if review::is_review(work) {
            review::gather_evidence(worker)?;
        }
    }
    let entry = worker.state().path().entry() + 1;
    let policy_digest = work.and_then(|work| policy_digest(worker, work));
    worker.record(Step::PhaseEntered {
        phase,
        entry,
        policy_digest,
    })
}

fn execute(worker: &mut Worker, work: &WorkPhase) -> Result<(), Halt> {
    let policy = &work.policy.name;
    if worker.state().progress().policy_digest() != policy_digest(worker, work).as_ref() {
        let phase = worker.phase_name();
        let text = format!(
            "plugin `{policy}` has changed, so `{phase}` starts again from the tree as it is"
        );
        worker.record(Step::Notice { text })?;
        enter(worker, phase, Some(work))?;
    }
    let outcome = if work.is_skipped {
        succeeded("it is set to be skipped", worker.state().feedback())
    } else if let Some(outcome) = race::hold(worker)? {
        outcome
    } else {
        phase::execute(worker, work)?
    };
    if review::is_review(work) && !work.is_skipped {
        review::conclude(worker, &outcome)?;
    }
    worker.record(Step::PhaseEnded { outcome })
}

fn succeeded(summary: &str, feedback: Option<&str>) -> Outcome {
    Outcome {
        succeeded: true,
        decision: None,
        summary: summary.to_owned(),
        feedback: feedback.map(String::from),
    }
}

fn policy_digest(worker: &Worker, work: &WorkPhase) -> Option<String> {
    worker
        .context()
        .plugins
        .info(&work.policy.name)
        .map(|info| info.digest)
}

fn missing_phase(name: &str) -> Diagnostic {
    Diagnostic::new(
        format!("the run is at phase `{name}`, which the pipeline does not have"),
        "Put the phase back and use `ralph resume --reload`, or start a new run.",
    )
}
