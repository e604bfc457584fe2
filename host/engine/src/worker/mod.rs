//! A worker takes one item at a time through the phase graph, in its checkout.
//!
//! [`Worker`] holds what a worker owns, and records its steps. The modules here each do one part of
//! the work with it.

pub(crate) mod artifacts;
mod attempt_observer;
pub(crate) mod audit;
mod chain;
pub(crate) mod checks;
pub(crate) mod commits;
pub(crate) mod graph;
pub(crate) mod guards;
mod messages;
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
    Halt, ReceiptSection, SnapshotId, Step, Stored, Usage, WorkPhase, WorkerId, Workflow,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::phase::{QUESTION_LIMIT, REVISION};
pub(crate) use self::routing::visit_cap;
use crate::budget::Balance;
use crate::coordinator::{BacklogStore, Coordinator, Link};
use crate::run::Context;
use crate::state::{SharedState, WorkerState};

/// One worker: its state, its checkout and its link to the coordinator.
pub(crate) struct Worker {
    id: WorkerId,
    context: Arc<Context>,
    workflow: Arc<Workflow>,
    state: WorkerState,
    env: WorkerEnv,
    link: Link,
}

/// A worker that has no checkout yet. It gets one on its own thread.
pub(crate) struct WorkerSeed {
    pub id: WorkerId,
    pub context: Arc<Context>,
    pub workflow: Arc<Workflow>,
    pub state: WorkerState,
    pub link: Link,
}

impl Worker {
    pub(crate) fn new(seed: WorkerSeed, env: WorkerEnv) -> Self {
        let WorkerSeed {
            id,
            context,
            workflow,
            state,
            link,
        } = seed;
        Self {
            id,
            context,
            workflow,
            state,
            env,
            link,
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
        }
    }

    pub(crate) fn id(&self) -> WorkerId {
        self.id
    }

    pub(crate) fn context(&self) -> Arc<Context> {
        Arc::clone(&self.context)
    }

    pub(crate) fn workflow(&self) -> Arc<Workflow> {
        Arc::clone(&self.workflow)
    }

    pub(crate) fn state(&self) -> &WorkerState {
        &self.state
    }

    pub(crate) fn env(&self) -> &WorkerEnv {
        &self.env
    }

    pub(crate) fn tree(&mut self) -> &mut dyn WorkTree {
        &mut *self.env.tree
    }

    /// The files of its checkout.
    pub(crate) fn files(&self) -> &dyn ProjectFiles {
        &*self.env.files
    }

    /// The phase that it is in, or is about to enter.
    pub(crate) fn phase_name(&self) -> String {
        self.state
            .path()
            .phase()
            .unwrap_or(&self.workflow.entry)
            .to_owned()
    }

    /// The phase that it is in. `None` before the first, at a terminal and between iterations.
    pub(crate) fn work_phase(&self) -> Option<&WorkPhase> {
        let has_entered = match self.workflow.repeat {
            Some(_) => self.state.iteration().is_some(),
            None => self.state.path().entry() > 0,
        };
        self.workflow
            .phases
            .get(&self.phase_name())?
            .work()
            .filter(|_| has_entered)
    }

    /// Whether it is in a phase that a project has added to the story graph. Such a phase's policy
    /// knows nothing of stories, so the story is presented to it as a whole run.
    pub(crate) fn is_in_added_story_phase(&self) -> bool {
        let is_added = self
            .work_phase()
            .is_some_and(|work| work.policy.name != "story" && !review::is_review(work));
        is_added && self.state.story().is_some()
    }

    /// The task, as the present phase is to see it.
    pub(crate) fn task(&self) -> String {
        let details = self
            .state
            .iteration()
            .and_then(|iteration| iteration.details.as_ref());
        match self
            .state
            .story()
            .zip(details)
            .filter(|_| self.is_in_added_story_phase())
        {
            Some((story, details)) => {
                let details: serde_json::Value = self.load(details).unwrap_or_default();
                format!("The story {}: {}\n\n{details:#}", story.id, story.title)
            }
            None => self.workflow.task.clone(),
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

    /// Sends a request about the backlog. Without one, it returns the default.
    pub(crate) fn backlog<T: Default>(
        &mut self,
        serve: impl FnOnce(&mut BacklogStore<'_>) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        self.request(|coordinator| match coordinator.backlog() {
            Some(mut store) => serve(&mut store),
            None => Ok(T::default()),
        })
    }

    pub(crate) fn record(&mut self, step: Step) -> Result<(), Halt> {
        self.append(|_| step, None)
    }

    pub(crate) fn record_with_snapshot(&mut self, step: Step) -> Result<(), Halt> {
        let snapshot = self.tree().snapshot()?;
        self.append(|_| step, Some(snapshot))
    }

    /// Records the step that `make` derives from the shared state as it is just before.
    pub(crate) fn append(
        &mut self,
        make: impl FnOnce(&SharedState) -> Step,
        snapshot: Option<SnapshotId>,
    ) -> Result<(), Halt> {
        self.link.request(|coordinator| {
            let step = make(coordinator.state());
            let record = coordinator.recorder().append(self.id, step, snapshot)?;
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
                let record = coordinator.recorder().append(WorkerId::Lead, step, None)?;
                self.state.apply(&record, coordinator.state());
            }
            Ok(())
        })
    }

    /// Adds a line to the receipt's points for review.
    pub(crate) fn tell_reviewer(&mut self, text: String) -> Result<(), Halt> {
        self.record(Step::Reported {
            section: ReceiptSection::Review,
            text,
        })
    }

    /// Takes what the sandbox has refused or undone into the journal.
    pub(crate) fn report_incidents(&mut self) -> Result<(), Halt> {
        let incidents = self.env.incidents.take();
        incidents
            .iter()
            .try_for_each(|incident| self.tell_reviewer(incident.in_sentences()))
    }

    pub(crate) fn store(&self, value: &impl Serialize) -> Result<Stored, Halt> {
        Ok(Stored::new(&*self.context.journal, value)?)
    }

    pub(crate) fn load<T: DeserializeOwned>(&self, stored: &Stored) -> Result<T, Halt> {
        Ok(stored.load(|digest| self.context.journal.blob(digest))?)
    }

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
