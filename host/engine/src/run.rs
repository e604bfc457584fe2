//! A run from its start, or its resumption, to its stop.

use std::path::PathBuf;
use std::sync::Arc;

use ralph_model::checkout::{Destination, WorkerEnv, WorkerFactory};
use ralph_model::ports::{
    Clock, Inbox, Journal, Observer, Plugins, ProjectFiles, Turns, WorkSource,
};
use ralph_model::text::{headline, list};
use ralph_model::{
    BacklogOrigin, BacklogSpec, Ending, Halt, RUN_FORMAT, RunId, RunResult, Setup, Step, Stored,
    Story, WorkerId, Workflow,
};
use serde_json::Value;
use tracing::{Span, debug, info_span, warn};

use crate::context::Context;
use crate::coordinator::{BacklogCache, Coordinator, FileCache, Recorder, SourceCache};
use crate::integrate::{delivery, finish};
use crate::merge_queue::MergeQueue;
use crate::state::State;
use crate::worker::{Worker, WorkerSeed, artifacts, commits, graph, reconcile, routing};
use crate::{preflight, scheduler};

/// All that the engine uses of the world.
pub struct Ports {
    /// Runs policies, routers, guards and trackers.
    pub plugins: Arc<dyn Plugins>,
    /// Tells the time, waits, and says when a person has asked the run to stop.
    pub clock: Arc<dyn Clock>,
    /// Stores the run's records.
    pub journal: Arc<dyn Journal>,
    /// Follows the run, for the display and the views.
    pub observer: Arc<dyn Observer>,
    /// Holds what people have sent to the run.
    pub inbox: Arc<dyn Inbox>,
    /// Takes secrets out of text that does not come from a process.
    pub mask: fn(&str) -> String,
    /// Lets a loop take turns with others in its project.
    pub turns: Option<Arc<dyn Turns>>,
    /// The files of the user's checkout.
    pub project_files: Arc<dyn ProjectFiles>,
    /// The branch in the user's repository that gets the run's commits.
    pub destination: Box<dyn Destination>,
    /// Whether the backlog's file goes into the stories' commits.
    pub commits_backlog: bool,
    /// The work source, which a workflow that has one needs.
    pub source: Option<Arc<dyn WorkSource>>,
    /// The lead's agents, checks and checkout.
    pub lead: WorkerEnv,
    /// Opens checkouts for numbered workers. Without one, there are none.
    pub factory: Option<Arc<dyn WorkerFactory>>,
}

/// How a run comes to be running.
pub enum Start {
    /// The run starts for the first time.
    New {
        /// The directory in which the user has started it.
        project: PathBuf,
        /// The root of the work tree that holds the project.
        repository: PathBuf,
    },
    /// The run goes on from where its journal ends.
    Resume {
        /// The fold of the journal.
        state: Box<State>,
        /// Whether the workflow differs from the one that the journal has.
        reloaded: bool,
        /// Whether what the run has used so far no longer counts against its budget.
        renews_budget: bool,
    },
}

/// A run whose start or resumption has been recorded.
pub struct Run {
    lead: Worker,
    span: Span,
}

impl Run {
    /// Records the start or the resumption. `flags` are kept for whoever reloads the workflow.
    pub fn begin(
        id: RunId,
        workflow: Workflow,
        flags: &Value,
        ports: Ports,
        start: Start,
    ) -> Result<Self, Halt> {
        let span = info_span!("run", %id);
        let _entered = span.clone().entered();
        // These are always blobs, since `--json` prints the record and a webhook's URL is a secret.
        let store = |bytes: Vec<u8>| ports.journal.put_blob(&bytes).map(Stored::Blob);
        let plugins = workflow.plugin_names().into_iter();
        let setup = Setup {
            ralph_version: env!("CARGO_PKG_VERSION").to_owned(),
            workflow: store(serde_json::to_vec(&workflow)?)?,
            flags: store(serde_json::to_vec(flags)?)?,
            plugins: plugins
                .filter_map(|name| ports.plugins.info(name))
                .collect(),
        };
        let format = RUN_FORMAT;
        match start {
            Start::New {
                project,
                repository,
            } => {
                let mut lead = assemble(id.clone(), workflow, ports, State::default());
                let started = Step::RunStarted {
                    format,
                    run: id,
                    project,
                    repository,
                    setup,
                };
                lead.record_with_snapshot(started)?;
                Ok(Self { lead, span })
            }
            Start::Resume {
                state,
                reloaded,
                renews_budget,
            } => {
                let mut lead = assemble(id, workflow, ports, *state);
                let remark = take_up_checkout(&mut lead)?;
                let resumed = Step::RunResumed {
                    format,
                    setup,
                    reloaded,
                    renews_budget,
                };
                lead.record_with_snapshot(resumed)?;
                if let Some(remark) = remark {
                    lead.note_in_receipt(remark)?;
                }
                reconcile::end_cancelled_attempt(&mut lead)?;
                Ok(Self { lead, span })
            }
        }
    }

    /// Puts a story in the lead's hands, in a scripted run that has no backlog.
    pub(crate) fn give_story(&mut self, story: Story, details: &Value) -> Result<(), Halt> {
        let details = self.lead.store(details)?;
        crate::integrate::item::begin(&mut self.lead, 1, Some((story, details)))
    }

    /// Runs until there is an end, or for so many iterations. An error means that even the end
    /// could not be recorded.
    pub fn run(mut self, iterations: Option<u32>) -> Result<Ending, Halt> {
        let _entered = self.span.enter();
        let lead = &mut self.lead;
        let ending = drive(lead, iterations).unwrap_or_else(|halt| ending_for(lead, halt));
        debug!(result = %ending.result, "the run is stopping");
        lead.report_incidents()?;
        report_pending_items(lead)?;
        // Waits for the display's unfinished AI summaries, and records their cost.
        lead.request(|coordinator| coordinator.recorder.count_summaries(true))?;
        if ending.result == RunResult::Success {
            report_unheard_steering(lead)?;
        }
        // The repository may be what has broken, and the end is recorded all the same.
        or_warn("deliver the commits", delivery::deliver_commits(lead));
        if lead.shared(|shared| shared.backlog.current().is_some()) {
            or_warn("read the backlog", lead.backlog(|it| it.read().map(drop)));
        }
        let kept = delivery::keep_undelivered(lead, "undelivered");
        or_warn("keep the undelivered changes", kept);
        let stopped = Step::RunStopped {
            ending: ending.clone(),
            verified: or_warn("verify the work", finish::is_verified(lead)),
            tree: or_warn("describe the checkout", lead.tree().report()),
        };
        let snapshot = or_warn("take a snapshot", lead.tree().snapshot().map(Some));
        lead.append(|_| stopped, snapshot)?;
        Ok(ending)
    }
}

/// Starts the coordinator, and returns the lead worker.
fn assemble(run: RunId, workflow: Workflow, ports: Ports, state: State) -> Worker {
    let backlog = workflow
        .backlog()
        .and_then(|spec| backlog_cache(spec, &ports, &state));
    let context = Arc::new(Context {
        run,
        plugins: ports.plugins,
        clock: ports.clock,
        journal: ports.journal,
        observer: ports.observer,
        inbox: ports.inbox,
        mask: ports.mask,
        turns: ports.turns,
        project_files: ports.project_files,
        commits_backlog: ports.commits_backlog,
        queue: MergeQueue::default(),
        factory: ports.factory,
    });
    let recorder = Recorder::new(Arc::clone(&context), state.shared);
    let seed = WorkerSeed {
        id: WorkerId::Lead,
        context,
        workflow: Arc::new(workflow),
        state: state.lead,
        link: Coordinator::start(recorder, ports.destination, backlog, state.workers),
        thread_main: graph::do_assignment,
    };
    Worker::new(seed, ports.lead)
}

/// Makes the coordinator's cache of the backlog.
fn backlog_cache(spec: &BacklogSpec, ports: &Ports, state: &State) -> Option<BacklogCache> {
    let files = &ports.project_files;
    // Whether agents can write the user's own backlog, so that no edit of it can be trusted.
    let is_exposed = spec.origin.path().is_some_and(|path| {
        let is_in_project = files
            .absolute(path)
            .starts_with(files.absolute("".as_ref()));
        // Numbered workers get copies even where the lead works in place.
        let only_workers_edit =
            spec.has_workers() && state.lead.iteration().is_none() && is_in_project;
        !only_workers_edit && !ports.lead.tree.has_copy_of(path)
    });
    Some(match spec.origin.clone() {
        BacklogOrigin::File(file) => {
            let cache = FileCache::new(file, spec.rejected_dir.clone(), is_exposed);
            BacklogCache::File(Box::new(cache))
        }
        BacklogOrigin::Source(source) => {
            let cache = SourceCache::new(source, ports.source.clone()?, is_exposed);
            BacklogCache::Source(Box::new(cache))
        }
    })
}

/// Prepares the lead's checkout for the snapshot of a resumption. In place, that has to tell the
/// user's changes since the stop from the run's. Returns anything that a reviewer should know.
fn take_up_checkout(lead: &mut Worker) -> Result<Option<String>, Halt> {
    reconcile::repair_checkout(lead)?;
    let state = lead.state();
    let was_at_rest = state.tree.is_at_rest() && !state.checks.is_checking;
    match state.tree.snapshot.clone() {
        Some(before) if was_at_rest && lead.tree().is_in_place() => {
            lead.tree().follow_user(&before)
        }
        _ => Ok(None),
    }
}

/// Recovers, runs the preflight if the run is new, and then works until the run ends.
fn drive(lead: &mut Worker, iterations: Option<u32>) -> Result<Ending, Halt> {
    let workflow = lead.workflow();
    recover(lead)?;
    if !lead.shared(|shared| shared.lifecycle.has_begun) {
        match &workflow.checkpoint {
            Some(checkpoint) => routing::go_to_checkpoint(lead, checkpoint)?,
            None => artifacts::clear_all(lead)?,
        }
        // A reviewer gets these gates as criteria.
        // A review agent judges such gates. Without one, the receipt lists them as not checked.
        if !workflow.has_review() {
            for gate in &workflow.unchecked_gates {
                lead.note_in_receipt(format!(
                    "Not checked, since this gate is not a command: {gate}"
                ))?;
            }
        }
        preflight::run(lead)?;
    }
    let ending = scheduler::run(lead, iterations)?;
    // A pipeline that gives up leaves no commit behind that the checks have not passed. In a loop,
    // a later iteration may yet repair it.
    if ending.result != RunResult::Success && workflow.repeat.is_none() {
        lead.intend("withdraw")?;
        // The count of phases entered so far tells this label from earlier ones.
        let label = format!("unchecked-{}", lead.state().path.entry);
        commits::withdraw(lead, &label, "were never accepted")?;
    }
    lead.backlog(|backlog| backlog.close())?;
    Ok(ending)
}

/// Completes what an earlier process has left undone, and takes in what the user has done since.
fn recover(lead: &mut Worker) -> Result<(), Halt> {
    let is_new = lead.shared(|shared| shared.lifecycle.seq == 1);
    lead.request(|coordinator| coordinator.reconcile_landing())?;
    // After a kill, the file may be behind the journal, or hold an agent's edits.
    let can_trust_file = lead.shared(|shared| {
        let was_handed_back =
            shared.lifecycle.resumed_after_stop && shared.branch.undelivered().is_none();
        shared.backlog.current().is_none() || was_handed_back
    });
    if can_trust_file && lead.state().tree.open_attempt.is_none() {
        lead.backlog(|backlog| backlog.take_on_trust())?;
    }
    reconcile::after_attempt(lead)?;
    delivery::reopen_taken_back(lead)?;
    delivery::deliver_commits(lead)?;
    delivery::catch_up_with_workers(lead)?;
    if !is_new && !lead.tree().is_in_place() {
        delivery::follow_user(lead)?;
    }
    lead.backlog(|backlog| backlog.hold_open_stories())
}

/// Reopens the stories in hand, and returns the ending of a run that has halted.
fn ending_for(lead: &mut Worker, halt: Halt) -> Ending {
    // The backlog may be what has broken, and the first error is the one to report.
    let released = lead.backlog(|backlog| backlog.release_open_stories());
    or_warn("reopen the stories", released);
    let has_begun = lead.shared(|shared| shared.lifecycle.has_begun);
    let result = match halt {
        Halt::Interrupted => RunResult::Interrupted,
        Halt::Spent(_) => RunResult::Stopped,
        Halt::Failed(_) if !has_begun => RunResult::Unstartable,
        Halt::Failed(_) | Halt::Plugin { .. } => RunResult::Failure,
    };
    Ending::from_diagnostic(result, halt.into())
}

/// Says which items the work source may still have wrong, as the run stops.
fn report_pending_items(lead: &mut Worker) -> Result<(), Halt> {
    let ids = lead.shared(|shared| list(shared.source.pending()));
    if ids.is_empty() {
        return Ok(());
    }
    let text = format!("the work source gets the status of {ids} when this run is carried on");
    lead.record(Step::Notice { text })
}

/// Puts the steering that reached no agent into the receipt.
fn report_unheard_steering(lead: &mut Worker) -> Result<(), Halt> {
    lead.read_inbox()?;
    for text in lead.shared(|shared| shared.mailbox.unheard.clone()) {
        let text = headline(&text, 500);
        lead.note_in_receipt(format!("This came too late for any prompt: {text}"))?;
    }
    Ok(())
}

/// Logs an error that must not keep the run's end from being recorded, and returns the default.
fn or_warn<T: Default>(action: &str, result: Result<T, Halt>) -> T {
    result.unwrap_or_else(|error| {
        warn!(%error, "failed to {action}");
        T::default()
    })
}
