//! Runs numbered workers side by side, each on a thread, for the items that a [`Source`] supplies.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::Duration;

use ralph_model::checkout::{WorkerEnv, WorkerFactory};
use ralph_model::{Assignment, CounterStep, Diagnostic, Halt, Step, WorkerId};
use tracing::{Dispatch, Span, debug, dispatcher, warn};

use crate::state::{SharedState, WorkerState};
use crate::worker::{Worker, WorkerSeed};

/// How often a free place is offered again. An answer, or an edit of the backlog, may make work.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

/// Supplies numbered workers with items.
pub(crate) trait Source: Sync {
    /// Whether an item that an earlier process has left unfinished is one of this source's.
    fn owns(&self, assignment: &Assignment) -> bool;
    /// Returns an item that can be begun now, if there is one.
    fn next_assignment(&self, parent: &mut Worker) -> Result<Option<Assignment>, Halt>;
    /// Opens the checkout or the directories in which the worker with this number works.
    fn open(
        &self,
        factory: &dyn WorkerFactory,
        number: u32,
        seed: &mut WorkerSeed,
    ) -> Result<WorkerEnv, Halt>;
}

/// Keeps up to `jobs` numbered workers going, until the source has nothing more. After a halt it
/// starts no more, and lets the others come to their end.
pub(crate) fn run_workers(parent: &mut Worker, source: &dyn Source, jobs: u32) -> Result<(), Halt> {
    let (sender, ended) = mpsc::channel();
    let mut running = 0;
    let mut halt = None;
    // A new thread inherits neither the log's subscriber nor the present span.
    let subscriber = &dispatcher::get_default(Dispatch::clone);
    let span = &Span::current();
    std::thread::scope(|scope| {
        loop {
            while halt.is_none() && running < jobs {
                match next_worker(parent, source) {
                    Ok(Some((number, state))) => {
                        let seed = parent.seed(number, state);
                        let work = move || span.in_scope(|| work_to_end(number, seed, source));
                        let sender = sender.clone();
                        scope
                            .spawn(move || sender.send(dispatcher::with_default(subscriber, work)));
                        running += 1;
                    }
                    Ok(None) => break,
                    Err(error) => halt = Some(error),
                }
            }
            if running == 0 {
                break;
            }
            let patience = if running < jobs {
                LOOK_AGAIN
            } else {
                Duration::MAX
            };
            if let Ok(result) = ended.recv_timeout(patience) {
                running -= 1;
                halt = halt.take().or(result.err());
            }
        }
    });
    match halt {
        Some(halt) => Err(halt),
        None => Ok(()),
    }
}

/// Returns the number and state of a worker that an earlier process has left unfinished, or else
/// records the start of a new one.
fn next_worker(
    parent: &mut Worker,
    source: &dyn Source,
) -> Result<Option<(u32, WorkerState)>, Halt> {
    let is_ours = |assignment: &Assignment| source.owns(assignment);
    if let Some(unfinished) = parent.request(|it| it.take_unfinished_worker(is_ours)) {
        return Ok(Some(unfinished));
    }
    let assignment = loop {
        let Some(assignment) = source.next_assignment(parent)? else {
            return Ok(None);
        };
        parent.may_begin_work()?;
        match &assignment {
            Assignment::Story { story, .. } if !parent.backlog(|it| it.claim(story))? => {}
            _ => break assignment,
        }
    };
    let workflow = parent.workflow();
    let mut counters = parent.state().path.counters.clone();
    if let (Some(repeat), Assignment::Story { .. }) = (&workflow.repeat, &assignment) {
        let next_iteration = CounterStep::Advance(repeat.counter.clone());
        counters.apply(&workflow.counters, &next_iteration);
    }
    let before = parent.state().clone();
    let state = parent.shared(|shared| before.for_worker(&assignment, &counters, shared));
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
    parent.append(started, None)?;
    if let Assignment::Story { story, .. } = &assignment {
        parent.backlog(|backlog| backlog.mark_begun(story))?;
    }
    Ok(Some((number, state)))
}

/// Opens a worker's checkout, does its assignment and frees the checkout. A panic becomes a halt.
fn work_to_end(number: u32, mut seed: WorkerSeed, source: &dyn Source) -> Result<(), Halt> {
    debug!(number, "starting a worker");
    let context = seed.context.clone();
    let factory = context.factory()?;
    let worked = catch_unwind(AssertUnwindSafe(|| {
        let env = source.open(factory, number, &mut seed)?;
        let thread_main = seed.thread_main;
        let mut worker = Worker::new(seed, env);
        let worked = thread_main(&mut worker);
        // The first error is the one to report.
        if worked.is_err()
            && worker.state().iteration().is_some()
            && let Err(error) = worker.record_with_snapshot(Step::WorkerStopped)
        {
            warn!(%error, number, "failed to record that a worker has stopped");
        }
        worked
    }));
    context.queue.leave(WorkerId::Numbered(number));
    let crashed = Diagnostic::new("a worker has crashed", "Please report this.");
    worked.unwrap_or(Err(crashed.into()))?;
    factory.release_checkout(number)
}
