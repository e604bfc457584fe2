//! The *ports*: the traits through which the engine reaches the world, and through which plugins
//! reach the engine. Those for checkouts are in [`crate::checkout`].

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::checkout::{FileReading, ReadRequest};
pub use crate::work_source::{Page, SourceError, WorkSource};
use crate::{
    Agent, Answer, AttemptFailure, Backlog, BacklogFileSpec, ChangedFile, Check, CheckReport,
    Choice, CommitResult, Counter, Diagnostic, Edge, Event, Finding, Halt, Message, Outcome, Patch,
    PluginInfo, ReceiptSection, Record, Recovery, Since, StoryUpdate, Submission, UnitResult,
    WatchdogSettings, WorkItem, WorkUnit,
};

/// Runs policies, routers, guards and trackers.
pub trait Plugins: Send + Sync {
    /// Describes a plugin, if it is loaded.
    fn info(&self, plugin: &str) -> Option<PluginInfo>;
    /// Returns one of the plugin's own templates.
    fn template(&self, plugin: &str, name: &str) -> Option<String>;
    /// Has a policy carry out a phase.
    fn execute(&self, policy: &str, phase: &mut dyn PhaseHost) -> Result<Outcome, Halt>;
    /// Asks a router which of `edges` to take. `None` leaves the choice to the next router.
    fn route(
        &self,
        router: &str,
        run: &mut dyn RunHost,
        outcome: &Outcome,
        edges: &[Edge],
    ) -> Result<Option<Choice>, Halt>;
    /// Asks a router what to do after a failed attempt. `None` leaves that to the next router.
    fn recover(
        &self,
        router: &str,
        run: &mut dyn RunHost,
        failed: &AttemptFailure,
    ) -> Result<Option<Recovery>, Halt>;
    /// Asks a guard for its objections to the run's changes.
    fn inspect(&self, guard: &str, run: &mut dyn RunHost) -> Result<Vec<Finding>, Halt>;
    /// Has a tracker parse a backlog's file. Unless it `is_chosen`, the file is only on offer.
    fn read_backlog(
        &self,
        file: &BacklogFileSpec,
        is_chosen: bool,
        content: &str,
    ) -> Result<BacklogReading, Halt>;
    /// Asks a tracker for what a prompt needs of one story in the file `content`.
    fn describe_story(
        &self,
        file: &BacklogFileSpec,
        content: &str,
        id: &str,
    ) -> Result<Value, Halt>;
    /// Has a tracker change one story's status in `content`. Returns the file's new content.
    fn update_story(
        &self,
        file: &BacklogFileSpec,
        content: &str,
        id: &str,
        update: StoryUpdate,
    ) -> Result<String, Halt>;
}

/// What a tracker makes of a file.
#[derive(Debug, Clone, PartialEq)]
pub enum BacklogReading {
    /// The file is a backlog in the tracker's format.
    Backlog(Backlog),
    /// The file is not in the tracker's format.
    OtherFormat,
    /// The file is in the tracker's format, and has this error. The text starts with
    /// `line:column: ` if the error has a place.
    Invalid(String),
}

/// What policies, routers and guards may read: `run-host` in `wit/host.wit`.
pub trait RunHost: Send {
    /// Returns the run's id.
    fn id(&self) -> String;
    /// Returns what the user has asked for: the spec, the loop's task or the backlog's title.
    fn task(&self) -> String;
    /// Returns the directory that agents work in.
    fn directory(&self) -> String;
    /// Returns the story or work unit in hand, if there is one.
    fn item(&self) -> Result<Option<WorkItem>, Halt>;
    /// Returns the name of the present phase.
    fn phase_name(&self) -> String;
    /// Returns the calling plugin's settings for this phase.
    fn settings(&self) -> Value;
    /// Returns every counter of the workflow.
    fn counters(&self) -> Vec<Counter>;
    /// Returns what the previous phase, or the story's last iteration, has left for this one.
    fn feedback(&self) -> Option<String>;
    /// Returns the latest accepted artifact of a type.
    fn artifact(&mut self, kind: &str) -> Result<Option<Value>, Halt>;
    /// Returns the files that the run has changed, leaving out the user's edits.
    fn changes(&mut self, since: Since) -> Result<Vec<ChangedFile>, Halt>;
    /// Returns the same changes, with their lines.
    fn patches(&mut self, since: Since) -> Result<Vec<Patch>, Halt>;
    /// Returns how many of the agent's commits wait to be accepted.
    fn pending_commits(&mut self) -> Result<u32, Halt>;
    /// Returns what each of those commits changes.
    fn pending_patches(&mut self) -> Result<Vec<Patch>, Halt>;
    /// Whether every check has passed on the files as they are. It runs none.
    fn checks_pass(&mut self) -> Result<bool, Halt>;
    /// Reads one of the project's files, as it is now in the worker's checkout.
    fn read_file(&mut self, request: ReadRequest<'_>) -> Result<FileReading, Halt>;
}

/// What a policy may do: `phase-host` in `wit/host.wit`.
pub trait PhaseHost: RunHost {
    /// Whether the agent's edits are kept. If not, the host shelves them.
    fn may_edit(&self) -> bool;
    /// Fills a template, with `values` laid over the variables that every template gets.
    fn render(&mut self, name: &str, values: Value) -> Result<Rendered, Halt>;
    /// Prompts the phase's agents, with retries and fallback, until one answers or none is left.
    fn ask_agent(&mut self, prompt: String) -> Result<Answer, Halt>;
    /// Turns the last answer down and gets another, in the same session where possible.
    fn refuse(&mut self, feedback: String) -> Result<Answer, Halt>;
    /// Returns the names of the chains that the policy may ask.
    fn chains(&self) -> Vec<String>;
    /// Prompts one of those chains. The phase's own conversation and artifact stay as they are.
    fn ask_chain(&mut self, chain: &str, prompt: &str, read_only: bool) -> Result<Answer, Halt>;
    /// Validates and accepts the artifact that the agent has written.
    fn collect_artifact(&mut self) -> Result<Submission, Halt>;
    /// Validates and accepts an artifact that the policy has made itself.
    fn hand_in(&mut self, artifact: &str) -> Result<Submission, Halt>;
    /// Runs this policy once for each unit, side by side. Returns `None` if the phase does not fan
    /// out, or has already succeeded with these units in this cycle.
    fn fan_out(&mut self, units: &[WorkUnit]) -> Result<Option<Vec<UnitResult>>, Halt>;
    /// Runs the user's checks. A guard that blocks the work is reported as a failed check.
    fn run_checks(&mut self) -> Result<Vec<CheckReport>, Halt>;
    /// Commits the run's changes, and accepts the agent's own commits. The checks must pass.
    fn commit(&mut self, message: &str) -> Result<CommitResult, Halt>;
    /// Takes the run's uncommitted changes to `paths` out of the checkout. Returns the shelf's
    /// name.
    fn shelve(&mut self, paths: &[String], reason: &str) -> Result<Option<String>, Halt>;
    /// Puts a shelf's changes back.
    fn unshelve(&mut self, shelf: &str) -> Result<(), Halt>;
    /// Has git ignore a pattern: in `.gitignore` if `shared`, and else in this clone only. A
    /// pattern that matches a tracked file, or one in `keep`, is refused.
    fn ignore(&mut self, pattern: &str, shared: bool, keep: &[String]) -> Result<Ignored, Halt>;
    /// Whether HEAD and the files are as they were when this phase last asked this and succeeded.
    fn is_repeat(&mut self) -> Result<bool, Halt>;
    /// Whether the agent has marked its story done in the backlog. That is only a claim.
    fn item_claimed(&mut self) -> Result<bool, Halt>;
    /// Leaves a question for a person, for which the story or the loop waits after this iteration.
    fn ask_person(&mut self, question: &str) -> Result<(), Halt>;
    /// Returns one of the workflow's notes, or both ends of a long one.
    fn read_note(&mut self, name: &str) -> Result<String, Halt>;
    /// Adds a line to the receipt.
    fn report(&mut self, section: ReceiptSection, text: &str) -> Result<(), Halt>;
}

/// The answer to [`PhaseHost::render`]. A journal stores it in the form of a `Result`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Rendered {
    /// The filled template.
    #[serde(rename = "Ok")]
    Text(String),
    /// The template is missing or broken, in this way. That is for the policy to deal with.
    #[serde(rename = "Err")]
    Failed(String),
}

/// The answer to [`PhaseHost::ignore`].
#[derive(Debug, Clone, PartialEq)]
pub enum Ignored {
    /// Git now ignores the pattern.
    Added,
    /// The pattern may not be added, for this reason.
    Refused(String),
}

/// All that is needed to make one attempt: one try by one agent at one prompt.
#[derive(Debug, Clone, Default)]
pub struct AttemptRequest {
    /// The attempt's number within the run, counted from 1.
    pub number: u32,
    /// The agent to run.
    pub agent: Agent,
    /// What the agent is asked.
    pub prompt: String,
    /// The id of the conversation to continue, if any.
    pub session: Option<String>,
    /// Variables that tell the agent's process where in the run it is.
    pub env: Vec<(String, String)>,
    /// When to end an agent that is stuck.
    pub watchdog: WatchdogSettings,
    /// The US dollars that are left of the run's budget, if it has one.
    pub cost_left: Option<f64>,
    /// Whether the agent's edits are kept.
    pub may_edit: bool,
    /// The kind of work, which decides what tools the agent gets.
    pub class: String,
    /// What the agent is to hand in, if anything.
    pub artifact: Option<crate::Contract>,
    /// The latest accepted artifact of the type [`crate::Contract::PLAN`], for the plan tools.
    pub plan: Option<Value>,
    /// Files that the agent is asked to keep, some of which may lie outside the project.
    pub notes: Vec<PathBuf>,
}

/// Follows one attempt.
pub trait AttemptObserver: Send + Sync {
    /// Receives the attempt's next event.
    fn event(&self, event: &Event);
    /// Receives what the attempt has used of one model so far.
    fn model_usage(&self, _model: &str, _usage: crate::Usage) {}
    /// Learns that the agent is past its plan's limit, and goes on with paid credits.
    fn overage(&self) {}
    /// Fails if the attempt has to end. It is called after each piece of output, and about once a
    /// second.
    fn may_go_on(&self) -> Result<(), Halt> {
        Ok(())
    }
    /// Returns when the agent last changed a file. That may take a while, so the watchdog asks only
    /// before a verdict.
    fn last_file_change(&self) -> Option<Timestamp> {
        None
    }
}

/// Runs agents.
pub trait Agents: Send + Sync {
    /// Makes one attempt. Whatever becomes of it, a failure included, reaches `observer` as events.
    fn attempt(
        &self,
        request: AttemptRequest,
        observer: Arc<dyn AttemptObserver>,
    ) -> Result<(), Halt>;
}

/// Runs the user's checks.
pub trait Checks: Send + Sync {
    /// Runs one check. `log` names this run of it among the run's logs.
    fn run(&self, check: &Check, log: &str) -> Result<CheckReport, Halt>;
    /// Returns why a check has failed, if the cause is its surroundings and not the code.
    fn diagnose(&self, report: &CheckReport) -> Option<Diagnosis>;
}

/// A cause of a failed check that lies in its surroundings.
#[derive(Debug, Clone, PartialEq)]
pub enum Diagnosis {
    /// The sandbox has refused something.
    Refused(Diagnostic),
    /// The system has refused something, and the sandbox may be the cause.
    LikelyRefused(Diagnostic),
    /// A program is not on `PATH`.
    MissingProgram(String),
    /// A module, package or gem cannot be imported.
    MissingModule(String),
}

/// Holds what the sandbox has refused or undone.
pub trait Incidents: Send + Sync {
    /// Returns the incidents since the last call, each with a hint on how to allow it.
    fn take(&self) -> Vec<Diagnostic>;
}

/// Holds what people have sent to a run.
pub trait Inbox: Send + Sync {
    /// Returns every message with its id, oldest first.
    fn messages(&self) -> Vec<(String, Message)>;
}

/// Reads and writes the files that a workflow names, by an absolute path or one from the project.
/// No link in the project leads out of it.
pub trait ProjectFiles: Send + Sync {
    /// Returns the path as the user knows it. The sandbox leads agents from there to their copy.
    fn absolute(&self, path: &Path) -> PathBuf;
    /// Reads a file, or returns `None` if it is missing. Fails if it is no plain file, or is over
    /// `limit` bytes.
    fn read(&self, path: &Path, limit: u64) -> std::io::Result<Option<Vec<u8>>>;
    /// Returns a file's text or, if that is over `limit` bytes, both ends and where the rest is.
    fn excerpt(&self, path: &Path, limit: u64) -> std::io::Result<String>;
    /// Returns the names in a directory, in order, or none if there is no such directory.
    fn list(&self, directory: &Path) -> Vec<String>;
    /// Replaces a file atomically, so that a reader sees the old content or the new.
    fn write(&self, path: &Path, content: &[u8]) -> std::io::Result<()>;
    /// Removes whatever is at `path`, and makes sure that its directory exists.
    fn clear(&self, path: &Path) -> std::io::Result<()>;
}

/// Lets loops that share a work tree take turns.
pub trait Turns: Send + Sync {
    /// Gives up the work tree, waits at least `pause`, and then waits to get it back.
    fn pass(&self, pause: Duration) -> Result<(), Halt>;
    /// Whether another loop is waiting for the work tree.
    fn is_wanted(&self) -> Result<bool, Halt>;
}

/// Tells the time, and waits.
pub trait Clock: Send + Sync {
    /// Returns the present time.
    fn now(&self) -> Timestamp;
    /// Returns the machine's time zone.
    fn zone(&self) -> jiff::tz::TimeZone;
    /// Waits, but ends with [`Halt::Interrupted`] once a person has asked the run to stop. A sleep
    /// of zero only asks whether they have.
    fn sleep(&self, duration: Duration) -> Result<(), Halt>;
}

/// Stores a run's records, and *blobs*: values too large for a record.
pub trait Journal: Send + Sync {
    /// Adds a record at the end.
    fn append(&self, record: &Record) -> std::io::Result<()>;
    /// Stores bytes under their digest, and returns that.
    fn put_blob(&self, bytes: &[u8]) -> std::io::Result<String>;
    /// Returns the bytes that are stored under a digest.
    fn blob(&self, digest: &str) -> std::io::Result<Vec<u8>>;
}

/// Follows a run as it happens.
pub trait Observer: Send + Sync {
    /// Receives each record, once it is in the journal.
    fn record(&self, record: &Record);
    /// Receives an event of the lead worker's agent.
    fn event(&self, event: &Event);
    /// Receives an event of a numbered worker's agent.
    fn worker_event(&self, _worker: u32, _event: &Event) {}
    /// Learns that a plugin has asked for the story or work unit, and that there is none.
    fn no_item(&self) {}
    /// Writes out whatever has been held back, since no more events are waiting.
    fn flush(&self) {}
    /// Returns the AI summaries that the observer has paid for since the last call. With `is_last`,
    /// it first finishes those that it has begun.
    fn take_summaries(&self, _is_last: bool) -> Vec<crate::Summary> {
        Vec::new()
    }
}
