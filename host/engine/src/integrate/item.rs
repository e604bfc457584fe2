//! The start and the end of an iteration, which takes one item through the graph.

use ralph_model::{
    CheckReport, Committer, CounterStep, Fingerprints, Halt, IterationResult, Outcome, Phase,
    Repeat, Route, Shelf, Since, Step, Stored, Story, WorkerId, digest,
};

use super::{delivery, story};
use crate::worker::checks::CheckRunner;
use crate::worker::{Worker, routing};

/// How many paths the record of an iteration names.
const PATHS_KEPT: usize = 200;

/// How an iteration has ended.
pub(super) struct Conclusion {
    pub result: IterationResult,
    pub reason: String,
    pub shelf: Option<Shelf>,
}

/// Records the start of an iteration. A loop's has no story.
pub(crate) fn begin(
    worker: &mut Worker,
    number: u32,
    story: Option<(Story, Stored)>,
) -> Result<(), Halt> {
    let fingerprints = fingerprints(worker)?;
    let head = worker.tree().head().map(|head| head.to_string());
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
        let fingerprints = fingerprints(worker)?;
        let failing = CheckRunner::new(worker).first_failure();
        let conclusion = match &iteration.story {
            Some(_) if has_succeeded => story::finish(worker, &iteration, outcome)?,
            Some(_) => Some(story::fail(worker, &iteration, outcome)?),
            None => {
                if workflow.committer != Committer::Ralph {
                    delivery::deliver_changes(worker)?;
                }
                let (result, reason) = match iteration.question {
                    Some(_) => (IterationResult::Parked, "the agent has a question"),
                    None if has_succeeded => (IterationResult::Succeeded, &*outcome.summary),
                    None => (IterationResult::Failed, &*outcome.summary),
                };
                Some(Conclusion {
                    result,
                    reason: reason.to_owned(),
                    shelf: None,
                })
            }
        };
        let Some(conclusion) = conclusion else {
            return Ok(());
        };
        record_end(worker, iteration.number, conclusion, fingerprints, failing)?;
        worker.context().queue.leave(worker.id());
    }
    if worker.id() != WorkerId::Lead {
        return Ok(());
    }
    // The next iteration starts afresh, with only the budgets carried over.
    let specs = &workflow.counters;
    route
        .counters
        .0
        .retain(|name, _| specs.get(name).is_some_and(|spec| spec.is_budget));
    route
        .counters
        .apply(specs, &CounterStep::Advance(repeat.counter.clone()));
    if repeat.last_terminal.as_ref() != Some(&route.to) {
        route.to.clone_from(&workflow.entry);
    }
    routing::follow(
        worker,
        Route {
            begins_cycle: true,
            loops_back: false,
            ..route
        },
    )
}

fn record_end(
    worker: &mut Worker,
    number: u32,
    Conclusion {
        result,
        reason,
        shelf,
    }: Conclusion,
    fingerprints: Fingerprints,
    failing: Option<CheckReport>,
) -> Result<(), Halt> {
    let mut paths = |since| -> Result<Vec<String>, Halt> {
        let changes = worker.tree().changes(since)?;
        Ok(changes
            .into_iter()
            .take(PATHS_KEPT)
            .map(|file| file.path)
            .collect())
    };
    let changed = paths(Since::Cycle)?;
    let uncommitted = paths(Since::LastCommit)?;
    let head = worker.tree().head().map(|head| head.to_string());
    worker.record_with_snapshot(Step::IterationEnded {
        number,
        result,
        reason,
        shelf,
        head,
        changed,
        uncommitted,
        fingerprints,
        failing,
    })
}

fn fingerprints(worker: &mut Worker) -> Result<Fingerprints, Halt> {
    let context = worker.context();
    let mut notes = String::new();
    for note in worker.workflow().notes.values() {
        notes += &context
            .project_files
            .excerpt(&note.path, note.prompt_limit)
            .unwrap_or_default();
    }
    Ok(Fingerprints {
        tree: worker.tree().fingerprint()?.to_string(),
        notes: digest(notes),
    })
}
