//! Hands items from a source to workers.
//!
//! Every worker takes its item through the same graph and the same integration. With one job that
//! worker is the lead, which goes on from item to item. With more, the lead starts a numbered
//! worker for each item, on a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::Duration;

use ralph_model::{Assignment, CounterStep, Diagnostic, Ending, Halt, Status, Step};

use crate::integrate::{delivery, item};
use crate::source::Source;
use crate::source::iterations::{Iterations, Next};
use crate::state::{Position, SharedState};
use crate::worker::checks::CheckRunner;
use crate::worker::{Worker, WorkerSeed, graph, reconcile};

/// How often a free place is offered again. An answer, or an edit of the backlog, may make work.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

/// Works until the run ends, or for `limit` iterations.
pub(crate) fn run(lead: &mut Worker, limit: Option<u32>) -> Result<Ending, Halt> {
    let workflow = lead.workflow();
    let done = lead.shared(|shared| shared.history().ended());
    let iterations = workflow
        .repeat
        .as_ref()
        .map(|repeat| Iterations::new(repeat, done, limit));
    loop {
        let is_between_items = lead.state().iteration().is_none()
            && *lead.state().path().position() == Position::Before
            && lead.phase_name() == workflow.entry;
        let ending = match iterations.as_ref().filter(|_| is_between_items) {
            Some(iterations) => begin_iteration(lead, iterations)?,
            None => graph::step(lead)?,
        };
        if let Some(ending) = ending {
            return Ok(ending);
        }
    }
}

/// Has numbered workers do all that they can, and then begins the lead's next iteration, if the
/// lead is to do one. Returns the run's end instead, if that has come.
fn begin_iteration(lead: &mut Worker, iterations: &Iterations<'_>) -> Result<Option<Ending>, Halt> {
    if iterations.has_workers() || lead.shared(|shared| shared.assignments().next().is_some()) {
        let commit = lead.tree().accepted_commit();
        let is_behind = lead.shared(|shared| {
            shared.branch().ahead_of_lead().is_empty() && shared.branch().tip() != commit.as_ref()
        });
        if is_behind {
            lead.record(Step::Followed { commit })?;
        }
        let worked = run_workers(lead, iterations, iterations.jobs());
        // In place, all that has changed meanwhile is the user's, whatever has become of the workers.
        let caught_up = delivery::catch_up_with_workers(lead);
        if lead.tree().is_in_place() {
            delivery::follow_user(lead)?;
        }
        worked.and(caught_up)?;
    }
    match iterations.next(lead)? {
        Next::End(ending) => return Ok(Some(ending)),
        // A person has just made a story ready.
        Next::Iteration(_) if iterations.has_workers() => {}
        Next::Iteration(story) => {
            // The prompt says which checks fail.
            CheckRunner::new(lead).run()?;
            let number = lead.shared(|shared| shared.history().ended()) + 1;
            item::begin(lead, number, story)?;
            lead.backlog(|backlog| backlog.hold_open_stories())?;
        }
    }
    Ok(None)
}

/// Keeps up to `jobs` numbered workers going, until the source has nothing more. After a halt it
/// starts no more, and lets the others come to their end.
pub(crate) fn run_workers(lead: &mut Worker, source: &dyn Source, jobs: u32) -> Result<(), Halt> {
    let (sender, ended) = mpsc::channel();
    let mut running = 0;
    let mut halt = None;
    std::thread::scope(|scope| {
        loop {
            while halt.is_none() && running < jobs {
                match next_worker(lead, source) {
                    Ok(Some(seed)) => {
                        let sender = sender.clone();
                        running += 1;
                        scope.spawn(move || sender.send(work_to_end(seed, source)));
                    }
                    Ok(None) => break,
                    Err(error) => halt = Some(error),
                }
            }
            if running == 0 {
                return halt.map_or(Ok(()), Err);
            }
            let patience = if running < jobs {
                LOOK_AGAIN
            } else {
                Duration::MAX
            };
            if let Ok(result) = ended.recv_timeout(patience) {
                running -= 1;
                halt = halt.or(result.err());
            }
        }
    })
}

/// A worker that an earlier process has left unfinished, or else a new one.
fn next_worker(lead: &mut Worker, source: &dyn Source) -> Result<Option<WorkerSeed>, Halt> {
    if let Some((number, state)) =
        lead.request(|coordinator| coordinator.take_unfinished_worker(|it| source.owns(it)))
    {
        return Ok(Some(lead.seed(number, state)));
    }
    let Some(assignment) = source.next_assignment(lead)? else {
        return Ok(None);
    };
    lead.may_begin_work()?;
    let workflow = lead.workflow();
    let mut counters = lead.state().path().counters().clone();
    if let (Some(repeat), Assignment::Story { .. }) = (&workflow.repeat, &assignment) {
        counters.apply(
            &workflow.counters,
            &CounterStep::Advance(repeat.counter.clone()),
        );
    }
    let before = lead.state().clone();
    let state = lead.shared(|shared| before.for_worker(&assignment, &counters, shared));
    // Several workers may be starting candidates, so the number is taken with its record.
    let mut number = 0;
    let started = |shared: &SharedState| {
        number = shared.next_number();
        Step::WorkerStarted {
            number,
            assignment: assignment.clone(),
            counters,
        }
    };
    lead.append(started, None)?;
    if let Assignment::Story { story, .. } = &assignment {
        lead.backlog(|backlog| backlog.mark(story, Status::InProgress, None))?;
    }
    Ok(Some(lead.seed(number, state)))
}

fn work_to_end(mut seed: WorkerSeed, source: &dyn Source) -> Result<(), Halt> {
    let id = seed.id;
    let context = seed.context.clone();
    let worked = catch_unwind(AssertUnwindSafe(|| {
        let env = source.open(&mut seed)?;
        let mut worker = Worker::new(seed, env);
        let worked = work(&mut worker);
        if worked.is_err() && worker.state().iteration().is_some() {
            // The first fault is the one to report.
            let _ = worker.record_with_snapshot(Step::WorkerStopped);
        }
        worked
    }));
    context.queue.leave(id);
    worked.unwrap_or_else(|_| {
        Err(Diagnostic::new("a worker has crashed", "Please report this.").into())
    })?;
    context
        .factory()?
        .release_checkout(id.number().unwrap_or(0))
}

fn work(worker: &mut Worker) -> Result<(), Halt> {
    let number = worker.id().number().unwrap_or(0);
    reconcile::repair_checkout(worker)?;
    reconcile::end_cut_attempt(worker)?;
    reconcile::after_attempt(worker)?;
    if let Some(Assignment::Story { story, details }) = worker.state().assignment().cloned()
        && worker.state().iteration().is_none()
    {
        item::begin(worker, number, Some((story, details)))?;
    }
    while worker.shared(|shared| shared.is_active(number)) {
        if let Some(Ending { reason, hint, .. }) = graph::step(worker)? {
            return Err(Halt::Spent(Diagnostic {
                message: reason,
                hint,
            }));
        }
    }
    Ok(())
}
