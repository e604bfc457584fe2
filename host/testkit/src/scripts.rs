//! Agents and checks that are closures over a checkout's files.

use std::sync::Arc;

use ralph_model::ports::{Agents, AttemptObserver, AttemptRequest, Checks, Diagnosis};
use ralph_model::{Check, CheckReport, Event, Halt, Record, WorkerId};

use crate::files::relative;
use crate::machine::Machine;
use crate::repository::Files;
use crate::user::User;

pub(crate) type AgentScript = dyn Fn(&Attempt<'_>) + Send + Sync;
/// The error is the output of a check that fails.
pub(crate) type CheckScript = dyn Fn(&Check, &Files) -> Result<(), String> + Send + Sync;

/// The agents and the checks of one worker.
pub(crate) struct Scripts {
    pub machine: Arc<Machine>,
    pub worker: WorkerId,
    pub agent: Arc<AgentScript>,
    pub check: Arc<CheckScript>,
}

/// One attempt, as a scripted agent sees it. After a kill, nothing that it does changes a file.
pub struct Attempt<'a> {
    pub request: &'a AttemptRequest,
    machine: &'a Arc<Machine>,
    worker: WorkerId,
    observer: &'a dyn AttemptObserver,
}

impl Attempt<'_> {
    /// One of the variables that the agent's process gets.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.request
            .env
            .iter()
            .find(|(it, _)| it == name)
            .map(|(_, value)| value.as_str())
    }

    /// The story's id, which is empty if there is no story.
    pub fn story(&self) -> &str {
        self.variable("RALPH_STORY").unwrap_or_default()
    }

    pub fn phase(&self) -> &str {
        self.variable("RALPH_PHASE").unwrap_or_default()
    }

    pub fn read(&self, path: &str) -> Option<String> {
        self.machine
            .state()
            .checkout(self.worker)
            .files
            .get(&relative(path.as_ref()))
            .cloned()
    }

    pub fn write(&self, path: &str, text: &str) {
        if let Ok(mut state) = self.machine.live() {
            state
                .checkout(self.worker)
                .files
                .insert(relative(path.as_ref()), text.to_owned());
        }
    }

    /// Commits all changes, if there are any.
    pub fn commit(&self, subject: &str) {
        let Ok(mut state) = self.machine.live() else {
            return;
        };
        let directory = state.checkout(self.worker).clone();
        let parent = state.repository.files(&directory.head);
        let files = self.machine.staged(&directory.files, parent);
        if files != *parent {
            state.checkout(self.worker).head =
                state.repository.commit(&directory.head, subject, files);
        }
    }

    /// Reports what a parser would: text, usage or a failure.
    pub fn emit(&self, event: Event) {
        self.observer.event(&event);
    }

    /// Reads the journal so far.
    pub fn read_journal<T>(&self, read: impl FnOnce(&[Record]) -> T) -> T {
        read(&self.machine.state().records)
    }

    /// Blocks until the journal satisfies `is_due`, which puts parallel workers in a known order.
    pub fn wait_for(&self, is_due: impl Fn(&[Record]) -> bool) {
        self.machine.wait_for(is_due);
    }

    /// The user, for what they do while the agent works.
    pub fn user(&self) -> User {
        User(Arc::clone(self.machine))
    }
}

impl Agents for Scripts {
    fn attempt(
        &self,
        request: AttemptRequest,
        observer: Arc<dyn AttemptObserver>,
    ) -> Result<(), Halt> {
        drop(self.machine.live()?);
        let machine = &self.machine;
        (self.agent)(&Attempt {
            request: &request,
            machine,
            worker: self.worker,
            observer: &*observer,
        });
        if machine.live()?.is_interrupted {
            Err(Halt::Interrupted)
        } else {
            Ok(())
        }
    }
}

impl Checks for Scripts {
    fn run(&self, check: &Check, _: &str) -> Result<CheckReport, Halt> {
        let files = self.machine.live()?.checkout(self.worker).files.clone();
        let failure = (self.check)(check, &files).err();
        let passed = failure.is_none();
        Ok(CheckReport {
            name: check.name.clone(),
            passed,
            output_tail: failure.unwrap_or_default(),
        })
    }

    /// It knows the outputs `NAME: not found` and `No module named NAME`.
    fn diagnose(&self, report: &CheckReport) -> Option<Diagnosis> {
        let output = &report.output_tail;
        let program = output.strip_suffix(": not found").map(String::from);
        let module = output.strip_prefix("No module named ").map(String::from);
        program
            .map(Diagnosis::MissingProgram)
            .or(module.map(Diagnosis::MissingModule))
    }
}
