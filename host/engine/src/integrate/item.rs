//! The start and the end of an iteration, which takes one item through the graph.

use ralph_model::{
    CounterStep, Edge, Fingerprints, Halt, IterationResult, Outcome, Phase, Repeat, Route, Since,
    Step, Stored, Story, WorkerId, digest,
};

use super::delivery;
use super::story::{self, Conclusion};
use crate::state::Iteration;
use crate::worker::checks::CheckRunner;
use crate::worker::{Worker, routing};

/// How many paths the record of an iteration names.
const PATHS_KEPT: usize = 200;

/// Records the start of an iteration. A loop's has no story.
pub(crate) fn begin(
    worker: &mut Worker,
    number: u32,
    story: Option<(Story, Stored)>,
) -> Result<(), Halt> {
    let fingerprints = fingerprints(worker)?;
    let head = worker.tree().head();
    let (story, details) = story.unzip();
    worker.record_with_snapshot(Step::IterationStarted {
        number,
        story,
        details,
        head,
        fingerprints,
    })
}

/// Ends the iteration, whose graph has come to a terminal by `route`. A story that cannot land
/// goes back to the graph's entry instead.
pub(crate) fn conclude(
    worker: &mut Worker,
    repeat: &Repeat,
    mut route: Route,
    outcome: &Outcome,
) -> Result<(), Halt> {
    let workflow = worker.workflow();
    if let Some(iteration) = worker.state().iteration().cloned() {
        let has_succeeded = workflow.phases.get(&route.to) == Some(&Phase::Success);
        if !end_iteration(worker, &iteration, has_succeeded, outcome)? {
            return Ok(());
        }
        worker.context().queue.leave(worker.id());
    }
    if worker.id() != WorkerId::Lead {
        return Ok(());
    }
    // The next iteration starts afresh, with only the budgets carried over.
    let specs = &workflow.counters;
    let is_budget = |name: &str| specs.get(name).is_some_and(|spec| spec.is_budget);
    route.counters.0.retain(|name, _| is_budget(name));
    let next_iteration = CounterStep::Advance(repeat.counter.clone());
    route.counters.apply(specs, &next_iteration);
    if repeat.last_terminal.as_ref() != Some(&route.to) {
        route.to.clone_from(&workflow.entry);
    }
    route.begins_cycle = true;
    route.loops_back = false;
    routing::follow(worker, route)
}

/// Ends the iteration if somebody else took or finished its story while the run was stopped.
/// Returns whether it has.
pub(crate) fn abandon_if_lost(worker: &mut Worker, repeat: &Repeat) -> Result<bool, Halt> {
    if !worker.state().has_lost_story {
        let id = worker.id();
        let is_lost = worker.shared(|shared| {
            let story = shared.history.story_of(id);
            story.is_some_and(|story| shared.source.has_lost(&story.id))
        });
        if !is_lost {
            return Ok(false);
        }
        worker.record(Step::StoryLost)?;
    }
    let outcome = Outcome {
        decision: Some(story::BLOCKED.to_owned()),
        ..Outcome::failure("somebody else took or finished it while the run was stopped")
    };
    let entry = &worker.workflow().entry;
    let route = routing::back_to(worker, entry, Edge::FAILURE, outcome.summary.clone());
    conclude(worker, repeat, route, &outcome).map(|()| true)
}

/// Lands or fails the iteration's work, and records its end. Returns false if its story has gone
/// back to the agent instead.
fn end_iteration(
    worker: &mut Worker,
    iteration: &Iteration,
    has_succeeded: bool,
    outcome: &Outcome,
) -> Result<bool, Halt> {
    let fingerprints = fingerprints(worker)?;
    let failing = CheckRunner::new(worker).first_failure();
    let conclusion = match &iteration.story {
        Some(_) if has_succeeded => match story::finish(worker, iteration, outcome)? {
            Some(conclusion) => conclusion,
            None => return Ok(false),
        },
        Some(_) => story::fail(worker, iteration, outcome)?,
        None => {
            if !worker.workflow().ralph_commits() {
                delivery::deliver_changes(worker)?;
            }
            let (result, reason) = match iteration.question {
                Some(_) => (IterationResult::Parked, "the agent has a question"),
                None if has_succeeded => (IterationResult::Succeeded, &*outcome.summary),
                None => (IterationResult::Failed, &*outcome.summary),
            };
            Conclusion {
                result,
                reason: reason.to_owned(),
                shelf: None,
            }
        }
    };
    let ended = Step::IterationEnded {
        number: iteration.number,
        result: conclusion.result,
        reason: conclusion.reason,
        shelf: conclusion.shelf,
        changed: changed_paths(worker, Since::Cycle)?,
        uncommitted: changed_paths(worker, Since::LastCommit)?,
        head: worker.tree().head(),
        fingerprints,
        failing,
    };
    worker.record_with_snapshot(ended)?;
    Ok(true)
}

/// Returns the first few paths that have changed since some point.
fn changed_paths(worker: &mut Worker, since: Since) -> Result<Vec<String>, Halt> {
    let changes = worker.tree().changes(since)?.into_iter();
    Ok(changes.take(PATHS_KEPT).map(|file| file.path).collect())
}

/// Returns the digests of the checkout's files and of the notes.
fn fingerprints(worker: &mut Worker) -> Result<Fingerprints, Halt> {
    let files = &worker.context().project_files;
    let mut notes = String::new();
    for note in worker.workflow().notes.values() {
        let excerpt = files.excerpt(&note.path, note.prompt_limit);
        notes += &excerpt.unwrap_or_default();
    }
    Ok(Fingerprints {
        tree: worker.tree().fingerprint()?,
        notes: digest(notes),
    })
}
