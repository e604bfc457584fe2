//! A run from its start, or its resumption, to its stop.

use std::path::PathBuf;
use std::sync::Arc;

use ralph_model::checkout::{Destination, WorkerEnv, WorkerFactory};
use ralph_model::ports::{Clock, Inbox, Journal, Observer, Plugins, ProjectFiles, Turns};
use ralph_model::text::headline;
use ralph_model::{
    Diagnostic, Ending, Halt, RUN_FORMAT, RunResult, Setup, Step, Stored, WorkerId, Workflow,
};
use serde_json::Value;

use crate::coordinator::{BacklogCache, Coordinator, Recorder};
use crate::integrate::{MergeQueue, delivery, finish};
use crate::state::State;
use crate::worker::{Worker, WorkerSeed, artifacts, commits, reconcile, routing};
use crate::{preflight, scheduler};

/// All that the engine uses of the world.
pub struct Ports {
    pub plugins: Arc<dyn Plugins>,
    pub clock: Arc<dyn Clock>,
    pub journal: Arc<dyn Journal>,
    pub observer: Arc<dyn Observer>,
    pub inbox: Arc<dyn Inbox>,
    /// Takes secrets out of text that does not come from a process.
    pub mask: fn(&str) -> String,
    /// Lets a loop take turns with others in its project.
    pub turns: Option<Arc<dyn Turns>>,
    /// The files of the user's checkout.
    pub project_files: Arc<dyn ProjectFiles>,
    pub destination: Box<dyn Destination>,
    /// Whether the backlog's file goes into the stories' commits.
    pub commits_backlog: bool,
    /// The lead's agents, checks and checkout.
    pub lead: WorkerEnv,
    /// Without one, there are no numbered workers.
    pub factory: Option<Arc<dyn WorkerFactory>>,
}

/// How a run comes to be running.
pub enum Start {
    New {
        project: PathBuf,
        repository: PathBuf,
    },
    /// `reloaded` says that the workflow is not the one that the journal has.
    Resume {
        state: Box<State>,
        reloaded: bool,
        renews_budget: bool,
    },
}

/// What never changes while a run is going, and so can be read by every thread.
pub(crate) struct Context {
    /// The run's id.
    pub run: String,
    pub plugins: Arc<dyn Plugins>,
    pub clock: Arc<dyn Clock>,
    pub journal: Arc<dyn Journal>,
    pub observer: Arc<dyn Observer>,
    pub inbox: Arc<dyn Inbox>,
    pub mask: fn(&str) -> String,
    pub turns: Option<Arc<dyn Turns>>,
    pub project_files: Arc<dyn ProjectFiles>,
    pub commits_backlog: bool,
    pub queue: MergeQueue,
    factory: Option<Arc<dyn WorkerFactory>>,
}

impl Context {
    pub(crate) fn factory(&self) -> Result<&dyn WorkerFactory, Halt> {
        let lack = || Diagnostic::new("this run can have no workers", "Leave out `--jobs`.").into();
        self.factory.as_deref().ok_or_else(lack)
    }
}

/// A run whose start or resumption has been recorded.
pub struct Run {
    lead: Worker,
}

impl Run {
    /// Records the start or the resumption. `flags` are kept for whoever reloads the workflow.
    pub fn begin(
        id: String,
        workflow: Workflow,
        flags: &Value,
        ports: Ports,
        start: Start,
    ) -> Result<Self, Halt> {
        // These are never in the record, which `--json` prints: a webhook's URL is a secret.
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
                Ok(Self { lead })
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
                remark.map_or(Ok(()), |remark| lead.tell_reviewer(remark))?;
                reconcile::end_cut_attempt(&mut lead)?;
                Ok(Self { lead })
            }
        }
    }

    /// Runs until there is an end, or for so many iterations. An error means that even the end
    /// could not be recorded.
    pub fn run(mut self, iterations: Option<u32>) -> Result<Ending, Halt> {
        let lead = &mut self.lead;
        let ending = drive(lead, iterations).unwrap_or_else(|halt| ending_for(lead, halt));
        lead.report_incidents()?;
        lead.request(|coordinator| coordinator.recorder().count_summaries(true))?;
        if ending.result == RunResult::Success {
            report_unheard_steering(lead)?;
        }
        // The repository may be what has broken, and the end is recorded all the same.
        let _ = delivery::deliver_commits(lead);
        if lead.shared(|shared| shared.backlog().current().is_some()) {
            let _ = lead.backlog(|backlog| backlog.read().map(drop));
        }
        let _ = delivery::keep_undelivered(lead, "undelivered");
        let verified = finish::is_verified(lead).unwrap_or(false);
        let tree = lead.tree().report().unwrap_or_default();
        let snapshot = lead.tree().snapshot().ok();
        lead.append(
            |_| Step::RunStopped {
                ending: ending.clone(),
                verified,
                tree,
            },
            snapshot,
        )?;
        Ok(ending)
    }
}

/// Starts the coordinator, and returns the lead worker.
fn assemble(run: String, workflow: Workflow, ports: Ports, state: State) -> Worker {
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
    let (shared, state, workers) = state.into_parts();
    let backlog = workflow.backlog().map(|spec| {
        let files = &context.project_files;
        let is_in_project = files
            .absolute(&spec.path)
            .starts_with(files.absolute("".as_ref()));
        // Numbered workers get copies even where the lead works in place.
        let only_workers_edit = spec.has_workers() && state.iteration().is_none() && is_in_project;
        let is_exposed = !only_workers_edit && !ports.lead.tree.has_copy_of(&spec.path);
        BacklogCache::new(spec.clone(), is_exposed, ports.commits_backlog)
    });
    let recorder = Recorder::new(Arc::clone(&context), shared);
    let link = Coordinator::start(recorder, ports.destination, backlog, workers);
    let workflow = Arc::new(workflow);
    Worker::new(
        WorkerSeed {
            id: WorkerId::Lead,
            context,
            workflow,
            state,
            link,
        },
        ports.lead,
    )
}

/// Prepares the lead's checkout for the snapshot of a resumption. In place, that has to tell the
/// user's changes since the stop from the run's.
fn take_up_checkout(lead: &mut Worker) -> Result<Option<String>, Halt> {
    reconcile::repair_checkout(lead)?;
    let state = lead.state();
    let was_at_rest = state.tree().open_attempt().is_none()
        && !state.tree().is_mid_effect()
        && !state.checks().is_checking();
    match state.tree().snapshot().filter(|_| was_at_rest).cloned() {
        Some(before) if lead.tree().is_in_place() => lead.tree().follow_user(&before),
        _ => Ok(None),
    }
}

fn drive(lead: &mut Worker, iterations: Option<u32>) -> Result<Ending, Halt> {
    let workflow = lead.workflow();
    recover(lead)?;
    if !lead.shared(|shared| shared.lifecycle().has_begun()) {
        match &workflow.handover {
            Some(handover) => routing::take_over(lead, handover)?,
            None => artifacts::clear_all(lead)?,
        }
        for gate in workflow
            .unchecked_gates
            .iter()
            .filter(|_| !workflow.has_review())
        {
            lead.tell_reviewer(format!(
                "Not checked, since this gate is not a command: {gate}"
            ))?;
        }
        preflight::run(lead)?;
    }
    let ending = scheduler::run(lead, iterations)?;
    // A pipeline that gives up leaves no commit behind that the checks have not passed. In a loop,
    // a later iteration may yet mend it.
    if ending.result != RunResult::Success && workflow.repeat.is_none() {
        lead.record(Step::EffectIntended {
            name: "withdraw".to_owned(),
        })?;
        let label = format!("unchecked-{}", lead.state().path().entry());
        commits::withdraw(lead, &label, "were never accepted")?;
    }
    Ok(ending)
}

/// Completes what an earlier process has left undone, and takes in what the user has done since.
fn recover(lead: &mut Worker) -> Result<(), Halt> {
    let is_new = lead.shared(|shared| shared.lifecycle().seq() == 1);
    lead.request(|coordinator| coordinator.settle_cut_landing())?;
    // After a kill, the file may be behind the journal, or hold an agent's edits.
    let is_users = lead.shared(|shared| {
        shared.backlog().current().is_none()
            || (shared.lifecycle().resumed_after_stop() && shared.branch().undelivered().is_none())
    });
    if is_users && lead.state().tree().open_attempt().is_none() {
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

fn ending_for(lead: &mut Worker, halt: Halt) -> Ending {
    // The backlog may be what has broken, and the first fault is the one to report.
    let _ = lead.backlog(|backlog| backlog.release_open_stories());
    let has_begun = lead.shared(|shared| shared.lifecycle().has_begun());
    let result = match halt {
        Halt::Interrupted => RunResult::Interrupted,
        Halt::Spent(_) => RunResult::Stopped,
        Halt::Diagnostic(_) if !has_begun => RunResult::Unstartable,
        Halt::Diagnostic(_) | Halt::Plugin { .. } => RunResult::Failure,
    };
    let Diagnostic {
        message: reason,
        hint,
    } = halt.into();
    Ending {
        result,
        reason,
        hint,
    }
}

fn report_unheard_steering(lead: &mut Worker) -> Result<(), Halt> {
    lead.request(|coordinator| coordinator.recorder().read_inbox())?;
    for text in lead.shared(|shared| shared.mailbox().unheard().to_vec()) {
        lead.tell_reviewer(format!(
            "This came too late for any prompt: {}",
            headline(&text, 500)
        ))?;
    }
    Ok(())
}
