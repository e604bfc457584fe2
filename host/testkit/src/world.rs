//! The entry point for tests: it puts the ports together, and starts or resumes the run.

use std::sync::Arc;
use std::time::Duration;

use ralph_engine::{Ports, Run, Start, State, UntrackedTree};
use ralph_model::checkout::{CheckoutStart, WorkTree, WorkerEnv, WorkerFactory};
use ralph_model::ports::{Incidents, Observer, Plugins};
use ralph_model::{Check, Committer, Diagnostic, Ending, Event, Halt, Record, WorkerId, Workflow};

use crate::checkout::Checkout;
use crate::doubles::Doubles;
use crate::fault::Fault;
use crate::files::CheckoutFiles;
use crate::machine::Machine;
use crate::paths::PROJECT;
use crate::repository::Files;
use crate::scripts::{AgentScript, Attempt, CheckScript, Scripts};
use crate::source::Board;
use crate::user::User;

/// A project in memory, with one run. Clones share the project and the run's journal.
#[derive(Clone)]
pub struct World {
    machine: Arc<Machine>,
    workflow: Workflow,
    plugins: Arc<dyn Plugins>,
    agent: Arc<AgentScript>,
    check: Arc<CheckScript>,
}

impl World {
    /// Creates a world with no files, in which `agent` plays every agent. Its checks pass, and its
    /// plugins are the test doubles that [`crate::workflows`] names.
    pub fn new(workflow: Workflow, agent: impl Fn(&Attempt<'_>) + Send + Sync + 'static) -> Self {
        Self {
            machine: Arc::new(Machine::new(&workflow)),
            workflow,
            plugins: Arc::new(Doubles),
            agent: Arc::new(agent),
            check: Arc::new(|_, _| Ok(())),
        }
    }

    /// Has `check` play every check and gate. Its error is the output of one that fails.
    #[must_use]
    pub fn with_checks(
        self,
        check: impl Fn(&Check, &Files) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.with_checks_that_write(move |declared, files| check(declared, files))
    }

    /// Has `check` play every check and gate, and lets it change files, as a formatter does.
    #[must_use]
    pub fn with_checks_that_write(
        self,
        check: impl Fn(&Check, &mut Files) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            check: Arc::new(check),
            ..self
        }
    }

    /// Replaces the test doubles with other plugins.
    #[must_use]
    pub fn with_plugins(self, plugins: Arc<dyn Plugins>) -> Self {
        Self { plugins, ..self }
    }

    /// Returns the user, through whom a test sets the project up and looks at the results.
    pub fn user(&self) -> User {
        User(Arc::clone(&self.machine))
    }

    /// Returns the work source, which the run uses if its workflow names one.
    pub fn board(&self) -> Board {
        Board(Arc::clone(&self.machine))
    }

    /// Returns the workflow, for a change that applies from the next [`Self::run`] on.
    pub fn workflow_mut(&mut self) -> &mut Workflow {
        &mut self.workflow
    }

    /// Injects a fault into the next [`Self::run`], at the record with this number, counted from 1.
    pub fn fail_at(&self, seq: u64, fault: Fault) {
        self.machine.state().fault = Some((seq, fault));
    }

    /// Starts the run, or resumes it if its journal has records. Returns an error after a kill.
    pub fn run(&self) -> Result<Ending, Halt> {
        self.start_process(false)
    }

    /// Resumes the run with another workflow, as after the configuration has been read anew.
    pub fn run_reloaded(&mut self, workflow: Workflow) -> Result<Ending, Halt> {
        self.workflow = workflow;
        self.start_process(true)
    }

    /// Returns the journal's records.
    pub fn records(&self) -> Vec<Record> {
        self.machine.state().records.clone()
    }

    /// Returns the length of each sleep of the run's.
    pub fn sleeps(&self) -> Vec<Duration> {
        self.machine.state().sleeps.clone()
    }

    /// Returns the files in the lead's checkout, which may not have reached the user.
    pub fn lead_files(&self) -> Files {
        self.machine.state().checkout(WorkerId::Lead).files.clone()
    }

    /// Returns the files on the shelf with this name, if there is one.
    pub fn shelf(&self, name: &str) -> Option<Files> {
        Some(self.machine.state().shelves.get(name)?.shelved.clone())
    }

    /// Does what one `ralph` process would, from reading the journal to recording the run's end.
    fn start_process(&self, reloaded: bool) -> Result<Ending, Halt> {
        let mut state = State::default();
        for record in self.records() {
            state.apply(&record);
        }
        let checkout = match state.snapshot() {
            Some(snapshot) => CheckoutStart::Resumed(snapshot.clone()),
            None => CheckoutStart::Fresh(self.machine.state().user.head.clone()),
        };
        let start = match state.setup() {
            Some(_) => Start::Resume {
                state: Box::new(state),
                reloaded,
                renews_budget: false,
            },
            None => Start::New {
                project: PROJECT.into(),
                repository: PROJECT.into(),
            },
        };
        let ports = self.ports(&checkout)?;
        let workflow = self.workflow.clone();
        let flags = serde_json::Value::Null;
        let run = Run::begin("run".into(), workflow, &flags, ports, start);
        let ending = run.and_then(|run| run.run(None));

        let mut machine = self.machine.state();
        machine.fault = None;
        machine.is_killed = false;
        machine.is_interrupted = false;
        ending
    }

    fn ports(&self, checkout: &CheckoutStart) -> Result<Ports, Halt> {
        let commits = self.workflow.committer == Committer::Ralph;
        Ok(Ports {
            plugins: Arc::clone(&self.plugins),
            clock: self.machine.clone(),
            journal: self.machine.clone(),
            observer: Arc::new(NoOp),
            inbox: Arc::new(self.user()),
            mask: str::to_owned,
            turns: None,
            project_files: self.files_of(None),
            destination: Box::new(self.user()),
            commits_backlog: commits && self.user().has_committed_backlog(),
            source: Some(Arc::new(self.board())),
            lead: self.open(WorkerId::Lead, checkout)?,
            factory: Some(Arc::new(self.clone())),
        })
    }

    fn files_of(&self, worker: Option<WorkerId>) -> Arc<CheckoutFiles> {
        let machine = Arc::clone(&self.machine);
        Arc::new(CheckoutFiles { machine, worker })
    }

    fn open(&self, worker: WorkerId, start: &CheckoutStart) -> Result<WorkerEnv, Halt> {
        let checkout = Checkout::open(Arc::clone(&self.machine), worker, start)?;
        Ok(self.env(worker, Box::new(checkout)))
    }

    /// Returns the ports of a worker that works in the checkout of `owner`.
    fn env(&self, owner: WorkerId, tree: Box<dyn WorkTree>) -> WorkerEnv {
        let scripts = Arc::new(Scripts {
            machine: Arc::clone(&self.machine),
            worker: owner,
            agent: Arc::clone(&self.agent),
            check: Arc::clone(&self.check),
        });
        let files = self.files_of(Some(owner));
        WorkerEnv {
            agents: scripts.clone(),
            checks: scripts,
            tree,
            activity: files.clone(),
            plugin_files: files.clone(),
            files,
            incidents: Arc::new(NoOp),
        }
    }
}

impl WorkerFactory for World {
    fn open_checkout(&self, worker: u32, start: &CheckoutStart) -> Result<WorkerEnv, Halt> {
        self.open(WorkerId::Numbered(worker), start)
    }

    fn release_checkout(&self, worker: u32) -> Result<(), Halt> {
        let worker = WorkerId::Numbered(worker);
        self.machine.live()?.checkouts.remove(&worker);
        Ok(())
    }

    /// Opens the lead's checkout. Without a sandbox, the worker can write all of it.
    fn open_dirs(&self, _: u32, _: &[String]) -> Result<WorkerEnv, Halt> {
        Ok(self.env(WorkerId::Lead, UntrackedTree::open()))
    }
}

/// The ports that do nothing here, since the run has no display and no sandbox.
struct NoOp;

impl Observer for NoOp {
    fn record(&self, _: &Record) {}
    fn event(&self, _: &Event) {}
}

impl Incidents for NoOp {
    fn take(&self) -> Vec<Diagnostic> {
        Vec::new()
    }
}
