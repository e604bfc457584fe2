//! The engine's ports for a scripted run, which leaves nothing on disk and that nobody talks to.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::checkout::{
    CommitDelivery, Destination, FileReading, PluginFiles, ReadRequest, WorkerEnv,
};
use ralph_model::ports::{
    Agents, AttemptObserver, AttemptRequest, BacklogReading, Checks, Clock, Diagnosis, Inbox,
    Incidents, Journal, Observer, PhaseHost, Plugins, ProjectFiles, RunHost,
};
use ralph_model::{
    AttemptFailure, BacklogFileSpec, Check, CheckReport, Choice, Commit, CommitId, Diagnostic,
    Edge, Ending, Event, Finding, Halt, Message, Outcome, PluginInfo, Record, Recovery, Step,
    Story, StoryUpdate, Workflow, digest,
};
use serde_json::Value;

use super::tree::{ScriptedTree, TreeScript, UntrackedTree, absent};
use crate::run::{Ports, Run, Start};

/// Decides what happens in a scripted run, and watches it.
pub(super) trait Scenario: TreeScript + 'static {
    /// The run's id.
    const RUN: &str;
    /// The project's directory.
    const PROJECT: &str;

    /// Carries out a phase, with the real `policy` or without it.
    fn execute(
        &self,
        real: &dyn Plugins,
        policy: &str,
        phase: &mut dyn PhaseHost,
    ) -> Result<Outcome, Halt>;
    /// Watches the run's next step.
    fn see_step(&self, step: &Step);
    /// Whether all that is wanted has been seen, so that the run is to be interrupted.
    fn is_over(&self) -> bool;
    /// Watches a real router choose an edge.
    fn see_route(&self, _router: &str, _choice: Option<&Choice>) {}
    /// Watches a real router choose a recovery.
    fn see_recovery(&self, _router: &str, _recovery: Option<&Recovery>) {}
    /// Watches a real guard report its findings.
    fn see_findings(&self, _findings: &[Finding]) {}
    /// Watches a real plugin ask for a story, when there is none.
    fn see_no_item(&self) {}
    /// Returns the story that the run is about, with its details.
    fn story(&self) -> Option<(Story, Value)> {
        None
    }
    /// Returns the events with which an agent answers a prompt.
    fn answer(&self, _request: AttemptRequest) -> Result<Vec<Event>, Halt> {
        Err(absent("agents"))
    }
    /// Whether a check passes now.
    fn check_passes(&self) -> Result<bool, Halt> {
        Err(absent("checks"))
    }
    /// Returns the content of a file, if it exists.
    fn read(&self, _path: &Path) -> Option<Vec<u8>> {
        None
    }
    /// Answers a plugin that reads one of the project's files.
    fn read_for_plugin(&self, _request: ReadRequest<'_>) -> FileReading {
        FileReading::Missing
    }
}

/// Runs a workflow to its end in a scenario. `plugins` are the real ones.
pub(super) fn run<S: Scenario>(
    workflow: Workflow,
    plugins: Arc<dyn Plugins>,
    scenario: Arc<S>,
) -> Result<Ending, Halt> {
    let tree = Box::new(ScriptedTree::new(scenario.clone()));
    let story = scenario.story();
    let world = Arc::new(World {
        scenario,
        plugins,
        now: Mutex::default(),
        blobs: Mutex::default(),
    });
    let ports = Ports {
        plugins: world.clone(),
        clock: world.clone(),
        journal: world.clone(),
        observer: world.clone(),
        inbox: world.clone(),
        mask: str::to_owned,
        turns: None,
        project_files: world.clone(),
        destination: Box::new(NoDestination),
        commits_backlog: false,
        source: None,
        lead: WorkerEnv {
            agents: world.clone(),
            checks: world.clone(),
            tree,
            activity: Arc::new(UntrackedTree),
            files: world.clone(),
            plugin_files: world.clone(),
            incidents: world,
        },
        factory: None,
    };
    let start = Start::New {
        project: S::PROJECT.into(),
        repository: S::PROJECT.into(),
    };
    let mut run = Run::begin(S::RUN.into(), workflow, &Value::Null, ports, start)?;
    if let Some((story, details)) = story {
        run.give_story(story, &details)?;
    }
    run.run(None)
}

/// Locks a scenario's or the world's state.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Implements the ports, on a scenario and the real plugins.
struct World<S> {
    scenario: Arc<S>,
    plugins: Arc<dyn Plugins>,
    /// The time, which only sleeping advances.
    now: Mutex<Timestamp>,
    /// The journal's blobs. A run reads those back, but not its records.
    blobs: Mutex<BTreeMap<String, Vec<u8>>>,
}

impl<S: Scenario> Plugins for World<S> {
    fn info(&self, plugin: &str) -> Option<PluginInfo> {
        self.plugins.info(plugin)
    }
    fn template(&self, plugin: &str, name: &str) -> Option<String> {
        self.plugins.template(plugin, name)
    }
    fn execute(&self, policy: &str, phase: &mut dyn PhaseHost) -> Result<Outcome, Halt> {
        self.scenario.execute(&*self.plugins, policy, phase)
    }
    fn route(
        &self,
        router: &str,
        run: &mut dyn RunHost,
        outcome: &Outcome,
        edges: &[Edge],
    ) -> Result<Option<Choice>, Halt> {
        let choice = self.plugins.route(router, run, outcome, edges)?;
        self.scenario.see_route(router, choice.as_ref());
        Ok(choice)
    }
    fn recover(
        &self,
        router: &str,
        run: &mut dyn RunHost,
        failed: &AttemptFailure,
    ) -> Result<Option<Recovery>, Halt> {
        let recovery = self.plugins.recover(router, run, failed)?;
        self.scenario.see_recovery(router, recovery.as_ref());
        Ok(recovery)
    }
    fn inspect(&self, guard: &str, run: &mut dyn RunHost) -> Result<Vec<Finding>, Halt> {
        let findings = self.plugins.inspect(guard, run)?;
        self.scenario.see_findings(&findings);
        Ok(findings)
    }
    fn read_backlog(&self, _: &BacklogFileSpec, _: bool, _: &str) -> Result<BacklogReading, Halt> {
        Err(absent("backlog"))
    }
    fn describe_story(&self, _: &BacklogFileSpec, _: &str, _: &str) -> Result<Value, Halt> {
        Err(absent("backlog"))
    }
    fn update_story(
        &self,
        _: &BacklogFileSpec,
        _: &str,
        _: &str,
        _: StoryUpdate,
    ) -> Result<String, Halt> {
        Err(absent("backlog"))
    }
}

impl<S: Scenario> Agents for World<S> {
    fn attempt(
        &self,
        request: AttemptRequest,
        observer: Arc<dyn AttemptObserver>,
    ) -> Result<(), Halt> {
        for event in self.scenario.answer(request)? {
            observer.event(&event);
        }
        Ok(())
    }
}

impl<S: Scenario> Checks for World<S> {
    fn run(&self, check: &Check, _: &str) -> Result<CheckReport, Halt> {
        let passed = self.scenario.check_passes()?;
        Ok(CheckReport {
            name: check.name.clone(),
            passed,
            output_tail: if passed { "" } else { "1 test failed" }.to_owned(),
        })
    }
    fn diagnose(&self, _: &CheckReport) -> Option<Diagnosis> {
        None
    }
}

impl<S: Scenario> Observer for World<S> {
    fn record(&self, record: &Record) {
        self.scenario.see_step(&record.step);
    }
    fn event(&self, _: &Event) {}
    fn no_item(&self) {
        self.scenario.see_no_item();
    }
}

impl<S: Scenario> Clock for World<S> {
    fn now(&self) -> Timestamp {
        *lock(&self.now)
    }
    fn zone(&self) -> jiff::tz::TimeZone {
        jiff::tz::TimeZone::UTC
    }
    fn sleep(&self, duration: Duration) -> Result<(), Halt> {
        let mut now = lock(&self.now);
        *now = now.saturating_add(duration).unwrap_or(Timestamp::MAX);
        if self.scenario.is_over() {
            return Err(Halt::Interrupted);
        }
        Ok(())
    }
}

impl<S: Scenario> ProjectFiles for World<S> {
    fn absolute(&self, path: &Path) -> PathBuf {
        Path::new(S::PROJECT).join(path)
    }
    fn read(&self, path: &Path, _: u64) -> io::Result<Option<Vec<u8>>> {
        Ok(self.scenario.read(path))
    }
    fn excerpt(&self, _: &Path, _: u64) -> io::Result<String> {
        Ok(String::new())
    }
    fn list(&self, _: &Path) -> Vec<String> {
        Vec::new()
    }
    fn write(&self, _: &Path, _: &[u8]) -> io::Result<()> {
        Ok(())
    }
    fn clear(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}

impl<S: Scenario> PluginFiles for World<S> {
    fn read_text(&self, request: ReadRequest<'_>) -> Result<FileReading, Halt> {
        Ok(self.scenario.read_for_plugin(request))
    }
}

impl<S: Scenario> Journal for World<S> {
    fn append(&self, _: &Record) -> io::Result<()> {
        Ok(())
    }
    fn put_blob(&self, bytes: &[u8]) -> io::Result<String> {
        lock(&self.blobs).insert(digest(bytes), bytes.to_owned());
        Ok(digest(bytes))
    }
    fn blob(&self, digest: &str) -> io::Result<Vec<u8>> {
        let bytes = lock(&self.blobs).get(digest).cloned();
        bytes.ok_or(io::ErrorKind::NotFound.into())
    }
}

impl<S: Scenario> Inbox for World<S> {
    fn messages(&self) -> Vec<(String, Message)> {
        Vec::new()
    }
}

impl<S: Scenario> Incidents for World<S> {
    fn take(&self) -> Vec<Diagnostic> {
        Vec::new()
    }
}

/// The user's branch, which is never asked for: a scripted checkout is in place.
struct NoDestination;

impl Destination for NoDestination {
    fn tip(&mut self) -> Result<Option<CommitId>, Halt> {
        Err(absent("repository"))
    }
    fn contains(&mut self, _: &CommitId, _: &CommitId) -> Result<bool, Halt> {
        Err(absent("repository"))
    }
    fn find(&mut self, _: &CommitId) -> Result<Option<Commit>, Halt> {
        Err(absent("repository"))
    }
    fn deliver(&mut self, _: &CommitId) -> Result<CommitDelivery, Halt> {
        Err(absent("repository"))
    }
    fn keep_branch(&mut self, _: Option<&str>, _: &CommitId) -> Result<String, Halt> {
        Err(absent("repository"))
    }
    fn has_branch(&mut self, _: &str) -> Result<bool, Halt> {
        Err(absent("repository"))
    }
    fn taken_back(&mut self, _: &[CommitId]) -> Result<Vec<CommitId>, Halt> {
        Err(absent("repository"))
    }
    fn is_checked_out(&mut self) -> Result<bool, Halt> {
        Err(absent("repository"))
    }
    fn backlog_at(&mut self, _: &CommitId) -> Result<Option<Vec<u8>>, Halt> {
        Err(absent("repository"))
    }
    fn reset_backlog(&mut self) -> Result<(), Halt> {
        Err(absent("repository"))
    }
}
