//! The traits through which the engine reaches the world, and through which plugins reach the engine.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    Agent, Answer, AttemptFailure, Backlog, ChangedFile, Check, CheckReport, Choice, CommitResult,
    Counter, Diagnostic, Edge, Event, Finding, Halt, Message, Outcome, Patch, PluginInfo,
    ReceiptSection, Record, Recovery, Since, StoryUpdate, Submission, UnitResult, WatchdogSettings,
    WorkItem, WorkUnit,
};

/// Runs policies, routers, guards and trackers.
pub trait Plugins: Send + Sync {
    fn info(&self, plugin: &str) -> Option<PluginInfo>;
    /// One of the plugin's own templates.
    fn template(&self, plugin: &str, name: &str) -> Option<String>;
    fn execute(&self, policy: &str, phase: &mut dyn PhaseHost) -> Result<Outcome, Halt>;
    fn route(
        &self,
        router: &str,
        run: &mut dyn RunHost,
        outcome: &Outcome,
        edges: &[Edge],
    ) -> Result<Option<Choice>, Halt>;
    fn recover(
        &self,
        router: &str,
        run: &mut dyn RunHost,
        failed: &AttemptFailure,
    ) -> Result<Option<Recovery>, Halt>;
    fn inspect(&self, guard: &str, run: &mut dyn RunHost) -> Result<Vec<Finding>, Halt>;
    /// The inner error is the file's fault. `None` means that it is not the tracker's format.
    fn read_backlog(
        &self,
        tracker: &str,
        file_name: &str,
        content: &str,
    ) -> Result<Result<Option<Backlog>, String>, Halt>;
    fn describe_story(&self, tracker: &str, content: &str, id: &str) -> Result<Value, Halt>;
    fn update_story(
        &self,
        tracker: &str,
        content: &str,
        id: &str,
        update: StoryUpdate,
    ) -> Result<String, Halt>;
}

/// What policies, routers and guards may read: `run-host` in `wit/host.wit`.
pub trait RunHost: Send {
    fn id(&self) -> String;
    fn task(&self) -> String;
    fn directory(&self) -> String;
    fn item(&self) -> Result<Option<WorkItem>, Halt>;
    fn phase_name(&self) -> String;
    fn settings(&self) -> Value;
    fn counters(&self) -> Vec<Counter>;
    fn feedback(&self) -> Option<String>;
    fn artifact(&mut self, kind: &str) -> Result<Option<Value>, Halt>;
    fn changes(&mut self, since: Since) -> Result<Vec<ChangedFile>, Halt>;
    fn patches(&mut self, since: Since) -> Result<Vec<Patch>, Halt>;
    fn pending_commits(&mut self) -> Result<u32, Halt>;
    fn pending_patches(&mut self) -> Result<Vec<Patch>, Halt>;
    fn checks_pass(&mut self) -> Result<bool, Halt>;
}

/// What a policy may do: `phase-host` in `wit/host.wit`.
pub trait PhaseHost: RunHost {
    fn may_edit(&self) -> bool;
    fn render(&mut self, name: &str, values: Value) -> Result<Result<String, String>, Halt>;
    fn ask_agent(&mut self, prompt: String) -> Result<Answer, Halt>;
    fn refuse(&mut self, feedback: String) -> Result<Answer, Halt>;
    fn collect_artifact(&mut self) -> Result<Submission, Halt>;
    fn hand_in(&mut self, artifact: &str) -> Result<Submission, Halt>;
    fn fan_out(&mut self, units: &[WorkUnit]) -> Result<Option<Vec<UnitResult>>, Halt>;
    fn run_checks(&mut self) -> Result<Vec<CheckReport>, Halt>;
    fn commit(&mut self, message: &str) -> Result<CommitResult, Halt>;
    fn shelve(&mut self, paths: &[String], reason: &str) -> Result<Option<String>, Halt>;
    fn unshelve(&mut self, shelf: &str) -> Result<(), Halt>;
    fn ignore(
        &mut self,
        pattern: &str,
        shared: bool,
        keep: &[String],
    ) -> Result<Result<(), String>, Halt>;
    fn is_repeat(&mut self) -> Result<bool, Halt>;
    fn item_claimed(&mut self) -> Result<bool, Halt>;
    fn ask_person(&mut self, question: &str) -> Result<(), Halt>;
    fn read_note(&mut self, name: &str) -> Result<String, Halt>;
    fn report(&mut self, section: ReceiptSection, text: &str) -> Result<(), Halt>;
}

#[derive(Debug, Clone, Default)]
pub struct AttemptRequest {
    pub number: u32,
    pub agent: Agent,
    pub prompt: String,
    pub session: Option<String>,
    /// Variables that tell the agent's process where in the run it is.
    pub env: Vec<(String, String)>,
    pub watchdog: WatchdogSettings,
    pub cost_left: Option<f64>,
    pub may_edit: bool,
    /// The kind of work, which decides what tools it gets.
    pub class: String,
    /// What it is to hand in, if anything.
    pub artifact: Option<crate::Contract>,
    /// The run's last accepted plan.
    pub plan: Option<Value>,
    /// Files that it is asked to keep, some of which may lie outside the project.
    pub notes: Vec<PathBuf>,
}

/// Follows one attempt.
pub trait AttemptObserver: Send + Sync {
    fn event(&self, event: &Event);
    /// Tells what the attempt has used of one model so far.
    fn model_usage(&self, _model: &str, _usage: crate::Usage) {}
    /// Tells that the agent is past its plan's limit, and goes on with paid credits.
    fn overage(&self) {}
    /// An error ends the attempt. It is asked after each piece of output, and about once a second.
    fn may_go_on(&self) -> Result<(), Halt> {
        Ok(())
    }
    /// This may take a while, so it is asked only before a verdict.
    fn last_file_change(&self) -> Option<Timestamp> {
        None
    }
}

/// Runs agents.
pub trait Agents: Send + Sync {
    /// Makes one attempt. Whatever becomes of it, its failure included, is told as events.
    fn attempt(
        &self,
        request: AttemptRequest,
        observer: Arc<dyn AttemptObserver>,
    ) -> Result<(), Halt>;
}

/// Runs the user's checks.
pub trait Checks: Send + Sync {
    /// `log` names this run of the check among the run's logs.
    fn run(&self, check: &Check, log: &str) -> Result<CheckReport, Halt>;
    /// Why a check has failed, if the cause is its surroundings and not the code.
    fn diagnose(&self, report: &CheckReport) -> Option<Diagnosis>;
}

/// A cause of a failed check that lies in its surroundings.
#[derive(Debug, Clone, PartialEq)]
pub enum Diagnosis {
    /// The sandbox has refused something.
    Refused(Diagnostic),
    /// The system has refused something, and nothing shows that this was not the sandbox.
    LikelyRefused(Diagnostic),
    /// A program is not on `PATH`.
    MissingProgram(String),
    /// A module, package or gem cannot be imported.
    MissingModule(String),
}

/// Holds what the sandbox has refused or undone.
pub trait Incidents: Send + Sync {
    /// Those that have not been taken yet, each with how to allow it.
    fn take(&self) -> Vec<Diagnostic>;
}

/// Holds what people have sent to a run.
pub trait Inbox: Send + Sync {
    /// Every message with its id, oldest first.
    fn messages(&self) -> Vec<(String, Message)>;
}

/// The files that a workflow names: by a path from the project, or an absolute one.
/// No link in the project leads out of it.
pub trait ProjectFiles: Send + Sync {
    /// The path as the user knows it. The sandbox leads agents from there to their own copy.
    fn absolute(&self, path: &Path) -> PathBuf;
    /// `None` if there is no such file. An error if it is no plain file, or is over `limit` bytes.
    fn read(&self, path: &Path, limit: u64) -> std::io::Result<Option<Vec<u8>>>;
    /// The file's text or, if that is over `limit` bytes, both its ends and where to find the rest.
    fn excerpt(&self, path: &Path, limit: u64) -> std::io::Result<String>;
    /// The names in a directory, in order; none if there is no such directory.
    fn list(&self, directory: &Path) -> Vec<String>;
    /// Replaces the file at once, so that a reader sees the old content or the new.
    fn write(&self, path: &Path, content: &[u8]) -> std::io::Result<()>;
    /// Leaves the path free, with its directory in place.
    fn clear(&self, path: &Path) -> std::io::Result<()>;
}

/// Lets runs that share a work tree take turns.
pub trait Turns: Send + Sync {
    /// Gives up the work tree, waits at least `pause`, and then waits to get it back.
    fn pass(&self, pause: Duration) -> Result<(), Halt>;
    /// Whether another run is waiting for it.
    fn is_wanted(&self) -> Result<bool, Halt>;
}

pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
    fn zone(&self) -> jiff::tz::TimeZone;
    /// Ends early, with [`Halt::Interrupted`], once a person has asked the run to stop.
    /// A sleep of zero just asks whether they have.
    fn sleep(&self, duration: Duration) -> Result<(), Halt>;
}

/// Where a run's records go.
pub trait Journal: Send + Sync {
    fn append(&self, record: &Record) -> std::io::Result<()>;
    /// Keeps bytes under their digest, which it gives.
    fn put_blob(&self, bytes: &[u8]) -> std::io::Result<String>;
    fn blob(&self, digest: &str) -> std::io::Result<Vec<u8>>;
}

/// Follows a run as it happens.
pub trait Observer: Send + Sync {
    fn record(&self, record: &Record);
    fn event(&self, event: &Event);
    /// An event of a worker's agent.
    fn worker_event(&self, _worker: u32, _event: &Event) {}
    /// No more events are waiting, so what has been held back should be written.
    fn flush(&self) {}
    /// Hands over the AI summaries that it has paid for since the last call. With `is_last`, it
    /// first finishes those that it has begun.
    fn take_summaries(&self, _is_last: bool) -> Vec<crate::Summary> {
        Vec::new()
    }
}
