//! A worker takes one item at a time through the phase graph, in its checkout.
//!
//! [`Worker`] holds what a worker owns, and records its steps. The modules here each do one part of
//! the work with it.

pub(crate) mod artifacts;
mod attempt_observer;
pub(crate) mod audit;
mod backlog;
mod chain;
pub(crate) mod checks;
pub(crate) mod commits;
pub(crate) mod graph;
pub(crate) mod guards;
mod messages;
mod other_chain;
pub(crate) mod phase;
mod prompts;
pub(crate) mod reconcile;
mod recovery;
pub(crate) mod review;
pub(crate) mod routing;
mod token_estimate;
mod view;

use std::sync::Arc;
use std::time::Duration;

use ralph_model::checkout::{WorkTree, WorkerEnv};
use ralph_model::ports::ProjectFiles;
use ralph_model::{
    Halt, PhaseName, ReceiptSection, SnapshotId, Step, Stored, Usage, WorkPhase, WorkerId, Workflow,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::budget::Balance;
use crate::context::Context;
use crate::coordinator::{Coordinator, Link};
use crate::state::{Effect, SharedState, WorkerState};

/// The bundled policy that builds a story.
const STORY_POLICY: &str = "story";

/// What a numbered worker's thread runs. A worker in the graph can start others that go through the
/// graph too, so it is handed this function and its modules need not import one another.
pub(crate) type ThreadMain = fn(&mut Worker) -> Result<(), Halt>;

/// One worker: its state, its checkout and its link to the coordinator.
pub(crate) struct Worker {
    id: WorkerId,
    context: Arc<Context>,
    workflow: Arc<Workflow>,
    state: WorkerState,
    env: WorkerEnv,
    link: Link,
    thread_main: ThreadMain,
}

/// A worker that has no checkout yet. It gets one on its own thread.
pub(crate) struct WorkerSeed {
    pub id: WorkerId,
    pub context: Arc<Context>,
    /// The run's workflow or, for a work unit, a narrowed copy of it.
    pub workflow: Arc<Workflow>,
    pub state: WorkerState,
    /// The worker's handle on the coordinator.
    pub link: Link,
    pub thread_main: ThreadMain,
}

impl Worker {
    /// Makes a worker from its seed and its checkout's ports.
    pub(crate) fn new(seed: WorkerSeed, env: WorkerEnv) -> Self {
        Self {
            id: seed.id,
            context: seed.context,
            workflow: seed.workflow,
            state: seed.state,
            env,
            link: seed.link,
            thread_main: seed.thread_main,
        }
    }

    /// Prepares a numbered worker of the same run.
    pub(crate) fn seed(&self, number: u32, state: WorkerState) -> WorkerSeed {
        WorkerSeed {
            id: WorkerId::Numbered(number),
            context: self.context(),
            workflow: self.workflow(),
            state,
            link: self.link.fork(),
            thread_main: self.thread_main,
        }
    }

    /// Returns which of the run's workers this is.
    pub(crate) fn id(&self) -> WorkerId {
        self.id
    }

    /// Returns a handle on the context that does not borrow the worker.
    pub(crate) fn context(&self) -> Arc<Context> {
        Arc::clone(&self.context)
    }

    /// Returns a handle on the workflow that does not borrow the worker.
    pub(crate) fn workflow(&self) -> Arc<Workflow> {
        Arc::clone(&self.workflow)
    }

    /// Returns the worker's own state, as of its last record.
    pub(crate) fn state(&self) -> &WorkerState {
        &self.state
    }

    /// Returns the ports that the worker has of its own.
    pub(crate) fn env(&self) -> &WorkerEnv {
        &self.env
    }

    /// Returns the worker's checkout.
    pub(crate) fn tree(&mut self) -> &mut dyn WorkTree {
        &mut *self.env.tree
    }

    /// Returns the files of the worker's checkout.
    pub(crate) fn files(&self) -> &dyn ProjectFiles {
        &*self.env.files
    }

    /// Returns the name of the phase that the worker is in, or is about to enter.
    pub(crate) fn phase_name(&self) -> PhaseName {
        let phase = self.state.path.phase.as_ref();
        phase.unwrap_or(&self.workflow.entry).clone()
    }

    /// Returns the phase that the worker is in: none before the first, at a terminal or between
    /// iterations.
    pub(crate) fn work_phase(&self) -> Option<&WorkPhase> {
        let has_entered = match self.workflow.repeat {
            Some(_) => self.state.iteration().is_some(),
            None => self.state.path.entry > 0,
        };
        let work = self.workflow.work_phase(&self.phase_name());
        work.filter(|_| has_entered)
    }

    /// Whether the worker is in a phase that a project has added to the story graph. Such a phase's
    /// policy knows nothing of stories, so the story is presented to it as a whole run.
    pub(crate) fn is_in_added_story_phase(&self) -> bool {
        let is_added = |work: &WorkPhase| work.policy.name != STORY_POLICY && !work.is_review();
        self.state.story().is_some() && self.work_phase().is_some_and(is_added)
    }

    /// Returns the task, as the present phase is to see it.
    pub(crate) fn task(&self) -> String {
        match self.state.story_with_details() {
            Some((story, details)) if self.is_in_added_story_phase() => {
                let details: serde_json::Value = self.load(details).unwrap_or_default();
                format!("The story {}: {}\n\n{details:#}", story.id, story.title)
            }
            _ => self.workflow.task.clone(),
        }
    }

    /// Sends the coordinator a request.
    pub(crate) fn request<T>(&mut self, serve: impl FnOnce(&mut Coordinator) -> T) -> T {
        self.link.request(serve)
    }

    /// Reads from the shared state.
    pub(crate) fn shared<T>(&mut self, read: impl FnOnce(&SharedState) -> T) -> T {
        self.request(|coordinator| read(coordinator.state()))
    }

    /// Appends a step to the journal, and applies it to the state.
    pub(crate) fn record(&mut self, step: Step) -> Result<(), Halt> {
        self.append(|_| step, None)
    }

    /// Records a step together with the checkout's present state.
    pub(crate) fn record_with_snapshot(&mut self, step: Step) -> Result<(), Halt> {
        let snapshot = self.tree().snapshot()?;
        self.append(|_| step, Some(snapshot))
    }

    /// Records that the checkout or the repository is about to be changed, in the way `name` says.
    pub(crate) fn intend(&mut self, name: &str) -> Result<(), Halt> {
        let name = name.to_owned();
        self.record(Step::EffectIntended { name })
    }

    /// Records that the checkout is about to move to another commit, or take in the user's changes.
    /// Returns the snapshot to which a crash would roll it back.
    pub(crate) fn intend_move(&mut self) -> Result<SnapshotId, Halt> {
        let name = Effect::MOVE.to_owned();
        self.record_with_snapshot(Step::EffectIntended { name })?;
        Ok(self.state.tree.rollback.clone().unwrap_or_default())
    }

    /// Records the messages that people have sent to the run since the last look.
    pub(crate) fn read_inbox(&mut self) -> Result<(), Halt> {
        self.request(|it| it.recorder.read_inbox())
    }

    /// Records the step that `make` derives from the shared state as it is just before.
    pub(crate) fn append(
        &mut self,
        make: impl FnOnce(&SharedState) -> Step,
        snapshot: Option<SnapshotId>,
    ) -> Result<(), Halt> {
        self.link.request(|coordinator| {
            let step = make(coordinator.state());
            let record = coordinator.recorder.append(self.id, step, snapshot)?;
            if let Step::RunResumed { .. } = record.step {
                coordinator.resume_unfinished(&record);
            }
            self.state.apply(&record, coordinator.state());
            Ok(())
        })
    }

    /// Records steps as the run's own, with no other record between them.
    pub(crate) fn record_for_run(&mut self, steps: [Step; 2]) -> Result<(), Halt> {
        self.link.request(|coordinator| {
            for step in steps {
                let record = coordinator.recorder.append(WorkerId::Lead, step, None)?;
                self.state.apply(&record, coordinator.state());
            }
            Ok(())
        })
    }

    /// Adds a line to the receipt's points for review.
    pub(crate) fn note_in_receipt(&mut self, text: String) -> Result<(), Halt> {
        self.record(Step::Reported {
            section: ReceiptSection::Review,
            text,
        })
    }

    /// Takes what the sandbox has refused or undone into the journal.
    pub(crate) fn report_incidents(&mut self) -> Result<(), Halt> {
        for incident in self.env.incidents.take() {
            self.note_in_receipt(incident.in_sentences())?;
        }
        Ok(())
    }

    /// Prepares a value for a record, as a blob if it is large.
    pub(crate) fn store(&self, value: &impl Serialize) -> Result<Stored, Halt> {
        Ok(Stored::new(value, |it| self.context.journal.put_blob(it))?)
    }

    /// Reads a value that a record holds or refers to.
    pub(crate) fn load<T: DeserializeOwned>(&self, stored: &Stored) -> Result<T, Halt> {
        Ok(stored.load(|digest| self.context.journal.blob(digest))?)
    }

    /// Returns what is left of the run's budget.
    pub(crate) fn balance(&mut self) -> Balance {
        let now = self.context.clock.now();
        self.link
            .request(|it| Balance::of(self.workflow.budget, it.state(), self.id, now))
    }

    /// Fails if a person has asked the run to stop.
    pub(crate) fn stop_if_asked(&self) -> Result<(), Halt> {
        self.context.clock.sleep(Duration::ZERO)
    }

    /// Fails if no new item may be begun.
    pub(crate) fn may_begin_work(&mut self) -> Result<(), Halt> {
        self.balance().check(Usage::default())?;
        self.stop_if_asked()
    }

    /// Sleeps, but not past the end of the run's time.
    pub(crate) fn wait(&mut self, length: Duration) -> Result<(), Halt> {
        let time_left = Duration::from_millis(self.balance().time_left_ms()?);
        self.context.clock.sleep(length.min(time_left))?;
        self.balance().time_left_ms().map(drop)
    }
}
