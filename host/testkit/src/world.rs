//! Puts the ports together, and starts or resumes the run.

use std::sync::Arc;
use std::time::Duration;

use ralph_engine::{Ports, Run, Start, State, UntrackedTree};
use ralph_model::checkout::{CheckoutStart, WorkTree, WorkerEnv, WorkerFactory};
use ralph_model::ports::{Inbox, Incidents, Observer, Plugins};
use ralph_model::{
    Check, Committer, Diagnostic, Ending, Event, Halt, Message, Record, WorkerId, Workflow,
};

use crate::checkout::Checkout;
use crate::doubles::Doubles;
use crate::files::{DirFiles, PROJECT};
use crate::journal::Fault;
use crate::machine::Machine;
use crate::repository::Files;
use crate::scripts::{AgentScript, Attempt, CheckScript, Scripts};
use crate::user::User;

/// A project in memory, with one run.
#[derive(Clone)]
pub struct World {
    machine: Arc<Machine>,
    workflow: Workflow,
    plugins: Arc<dyn Plugins>,
    agent: Arc<AgentScript>,
    check: Arc<CheckScript>,
}

impl World {
    /// A world with no files, whose checks pass and whose plugins are the test doubles.
    pub fn new(workflow: Workflow, agent: impl Fn(&Attempt<'_>) + Send + Sync + 'static) -> Self {
        Self {
            machine: Arc::new(Machine::new(&workflow)),
            workflow,
            plugins: Arc::new(Doubles),
            agent: Arc::new(agent),
            check: Arc::new(|_, _| Ok(())),
        }
    }

    /// Has `check` stand in for every check and gate. Its error is the output of one that fails.
    #[must_use]
    pub fn with_checks(
        self,
        check: impl Fn(&Check, &Files) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            check: Arc::new(check),
            ..self
        }
    }

    #[must_use]
    pub fn with_plugins(self, plugins: Arc<dyn Plugins>) -> Self {
        Self { plugins, ..self }
    }

    pub fn user(&self) -> User {
        User(Arc::clone(&self.machine))
    }

    /// Has the next [`Self::run`] meet a fault at the record with this number, counted from 1.
    pub fn fail_at(&self, seq: u64, fault: Fault) {
        self.machine.state().fault = Some((seq, fault));
    }

    /// Starts the run, or resumes it if the journal has anything. After a kill it returns an error.
    pub fn run(&self) -> Result<Ending, Halt> {
        let mut state = State::default();
        self.records().iter().for_each(|record| state.apply(record));
        let checkout = match state.snapshot() {
            Some(snapshot) => CheckoutStart::Resumed(snapshot.clone()),
            None => CheckoutStart::Fresh(self.machine.state().user.head.clone()),
        };
        let start = match state.setup() {
            Some(_) => Start::Resume {
                state: Box::new(state),
                reloaded: false,
                renews_budget: false,
            },
            None => Start::New {
                project: PROJECT.into(),
                repository: PROJECT.into(),
            },
        };
        let ports = self.ports(&checkout)?;
        let flags = serde_json::Value::Null;
        let run = Run::begin(
            "run".to_owned(),
            self.workflow.clone(),
            &flags,
            ports,
            start,
        );
        let ending = run.and_then(|run| run.run(None));
        let mut machine = self.machine.state();
        machine.fault = None;
        machine.is_killed = false;
        machine.is_interrupted = false;
        ending
    }

    /// The journal.
    pub fn records(&self) -> Vec<Record> {
        self.machine.state().records.clone()
    }

    /// Each time that the run has slept.
    pub fn sleeps(&self) -> Vec<Duration> {
        self.machine.state().sleeps.clone()
    }

    fn ports(&self, checkout: &CheckoutStart) -> Result<Ports, Halt> {
        Ok(Ports {
            plugins: Arc::clone(&self.plugins),
            clock: self.machine.clone(),
            journal: self.machine.clone(),
            observer: Arc::new(Silence),
            inbox: Arc::new(Silence),
            mask: str::to_owned,
            turns: None,
            project_files: Arc::new(DirFiles {
                machine: self.machine.clone(),
                worker: None,
            }),
            destination: Box::new(self.user()),
            commits_backlog: self.workflow.backlog().is_some()
                && self.workflow.committer == Committer::Ralph,
            lead: self.open(WorkerId::Lead, checkout)?,
            factory: Some(Arc::new(self.clone())),
        })
    }

    fn open(&self, worker: WorkerId, start: &CheckoutStart) -> Result<WorkerEnv, Halt> {
        Ok(self.env(
            worker,
            Box::new(Checkout::open(self.machine.clone(), worker, start)?),
        ))
    }

    /// The surroundings of a worker that works in the checkout of `owner`.
    fn env(&self, owner: WorkerId, tree: Box<dyn WorkTree>) -> WorkerEnv {
        let scripts = Arc::new(Scripts {
            machine: Arc::clone(&self.machine),
            worker: owner,
            agent: Arc::clone(&self.agent),
            check: Arc::clone(&self.check),
        });
        WorkerEnv {
            agents: scripts.clone(),
            checks: scripts,
            tree,
            activity: Arc::new(UntrackedTree),
            files: Arc::new(DirFiles {
                machine: self.machine.clone(),
                worker: Some(owner),
            }),
            incidents: Arc::new(Silence),
        }
    }
}

impl WorkerFactory for World {
    fn open_checkout(&self, worker: u32, start: &CheckoutStart) -> Result<WorkerEnv, Halt> {
        self.open(WorkerId::Numbered(worker), start)
    }

    fn release_checkout(&self, worker: u32) -> Result<(), Halt> {
        self.machine
            .live()?
            .checkouts
            .remove(&WorkerId::Numbered(worker));
        Ok(())
    }

    /// Nothing confines the worker to its directories.
    fn open_dirs(&self, _: u32, _: &[String]) -> Result<WorkerEnv, Halt> {
        Ok(self.env(WorkerId::Lead, UntrackedTree::open()))
    }
}

/// Nobody watches the run or writes to it, and it has no sandbox.
struct Silence;

impl Observer for Silence {
    fn record(&self, _: &Record) {}
    fn event(&self, _: &Event) {}
}

impl Inbox for Silence {
    fn messages(&self) -> Vec<(String, Message)> {
        Vec::new()
    }
}

impl Incidents for Silence {
    fn take(&self) -> Vec<Diagnostic> {
        Vec::new()
    }
}
