//! Agents and checks that are closures over a checkout's files.

use std::cell::OnceCell;
use std::sync::Arc;

use ralph_model::ports::{Agents, AttemptObserver, AttemptRequest, Checks, Diagnosis};
use ralph_model::{Check, CheckReport, Event, Halt, Record, WorkerId};

use crate::machine::Machine;
use crate::paths::file_key;
use crate::repository::{Files, apply};
use crate::user::User;

/// A closure that plays every agent.
pub(crate) type AgentScript = dyn Fn(&Attempt<'_>) + Send + Sync;
/// A closure that plays every check. Its error is the output of a check that fails.
pub(crate) type CheckScript = dyn Fn(&Check, &mut Files) -> Result<(), String> + Send + Sync;

/// The agents and the checks of one worker.
pub(crate) struct Scripts {
    pub machine: Arc<Machine>,
    /// The worker in whose checkout they work.
    pub worker: WorkerId,
    pub agent: Arc<AgentScript>,
    pub check: Arc<CheckScript>,
}

/// One attempt, as a scripted agent sees it. After a kill, its methods change no file.
pub struct Attempt<'a> {
    /// The engine's request, with the prompt.
    pub request: &'a AttemptRequest,
    /// The engine's side of the attempt, to which a real adapter reports.
    pub observer: &'a dyn AttemptObserver,
    machine: &'a Arc<Machine>,
    worker: WorkerId,
    /// The reason for which the engine has ended the attempt, if it has.
    halt: OnceCell<Halt>,
}

impl Attempt<'_> {
    /// Returns one of the environment variables that the agent's process would get.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let (_, value) = self.request.env.iter().find(|(key, _)| key == name)?;
        Some(value)
    }

    /// Returns the story's id, or an empty string if there is no story.
    pub fn story(&self) -> &str {
        self.variable("RALPH_STORY").unwrap_or_default()
    }

    /// Returns the name of the phase.
    pub fn phase(&self) -> &str {
        self.variable("RALPH_PHASE").unwrap_or_default()
    }

    /// Returns the text of a file, if it exists.
    pub fn read(&self, path: &str) -> Option<String> {
        let mut state = self.machine.state();
        let files = state.files_for(self.worker, path);
        files.get(&file_key(path)).cloned()
    }

    /// Creates or replaces a file.
    pub fn write(&self, path: &str, text: &str) {
        if let Ok(mut state) = self.machine.live() {
            let files = state.files_for(self.worker, path);
            files.insert(file_key(path), text.to_owned());
            state.checkout(self.worker).last_write = Some(state.now);
        }
    }

    /// Deletes a file, if it exists.
    pub fn remove(&self, path: &str) {
        if let Ok(mut state) = self.machine.live() {
            state.files_for(self.worker, path).remove(&file_key(path));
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
            let commit = state.repository.commit(&directory.head, subject, files);
            state.checkout(self.worker).head = commit;
        }
    }

    /// Reports an event, as a parser would: text, usage or a failure, for example.
    pub fn emit(&self, event: Event) {
        self.observer.event(&event);
    }

    /// Asks the engine whether the attempt may go on, as the host does while a real agent works.
    ///
    /// After a refusal, the attempt counts as cut short, whatever else the script does.
    pub fn may_go_on(&self) -> bool {
        if let Err(halt) = self.observer.may_go_on() {
            self.halt.get_or_init(|| halt);
        }
        self.halt.get().is_none()
    }

    /// Calls `read` with the journal's records so far.
    pub fn read_journal<T>(&self, read: impl FnOnce(&[Record]) -> T) -> T {
        read(&self.machine.state().records)
    }

    /// Blocks until the journal satisfies `is_due`. Tests put parallel workers in order with it.
    pub fn wait_for(&self, is_due: impl Fn(&[Record]) -> bool) {
        self.machine.wait_for(is_due);
    }

    /// Returns the user, so that a test can have them act while the agent works.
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
        // A dead process starts no agent.
        drop(self.machine.live()?);
        let attempt = Attempt {
            request: &request,
            observer: &*observer,
            machine: &self.machine,
            worker: self.worker,
            halt: OnceCell::new(),
        };
        (self.agent)(&attempt);
        if self.machine.live()?.is_interrupted {
            return Err(Halt::Interrupted);
        }
        match attempt.halt.into_inner() {
            Some(halt) => Err(halt),
            None => Ok(()),
        }
    }
}

impl Checks for Scripts {
    fn run(&self, check: &Check, _: &str) -> Result<CheckReport, Halt> {
        let before = self.machine.live()?.checkout(self.worker).files.clone();
        let mut after = before.clone();
        let failure = (self.check)(check, &mut after).err();
        let mut state = self.machine.live()?;
        apply(&before, &after, &mut state.checkout(self.worker).files);
        Ok(CheckReport {
            name: check.name.clone(),
            passed: failure.is_none(),
            output_tail: failure.unwrap_or_default(),
        })
    }

    /// Recognises the outputs `NAME: not found` and `No module named NAME`.
    fn diagnose(&self, report: &CheckReport) -> Option<Diagnosis> {
        let output = &report.output_tail;
        if let Some(program) = output.strip_suffix(": not found") {
            return Some(Diagnosis::MissingProgram(program.to_owned()));
        }
        let module = output.strip_prefix("No module named ")?;
        Some(Diagnosis::MissingModule(module.to_owned()))
    }
}
