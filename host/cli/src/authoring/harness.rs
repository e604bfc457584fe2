//! Runs a plugin in the real host, with recordings in place of programs and agents.

use std::sync::{Arc, Mutex, MutexGuard};

use ralph_agents::{PluginAgents, Recording};
use ralph_engine::{Played, PluginTest};
use ralph_model::ports::{AttemptObserver, AttemptRequest, BacklogReading, Plugins};
use ralph_model::{Agent, Channel, Diagnostic, Event, Halt, Interface, SandboxSettings, Story};
use ralph_process::Sandbox;
use ralph_runtime::{Catalog, Parser, Plugin, Runtime};
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::cases::{Attempt, BacklogFile, Case, Given, differences};
use super::report::{ReportBuilder, exit_of};
use super::services::ServiceCase;
use crate::display;
use ralph_app::App;
use ralph_util::lock;

const NO_STORY: &str = "the plugin asks for the story, and the case gives none\n\
    Add `story = { id = \"A\", title = \"…\" }`, or `story = false` to test it without one.";

/// One plugin under test. Each way of calling it returns JSON, for a case's `expect` to match.
pub(crate) struct Harness {
    pub(super) name: String,
    pub(super) interfaces: Vec<Interface>,
    /// A runtime with this plugin and the bundled ones.
    pub(super) runtime: Arc<Runtime>,
    sandbox: Sandbox,
    /// An empty directory that stands in for a project.
    directory: TempDir,
}

/// The result of one case or one conformance check.
#[derive(Serialize)]
pub(crate) struct TestResult {
    pub name: String,
    /// What went wrong, or `None` if the test passed.
    #[serde(rename = "fault")]
    pub error: Option<String>,
}

impl Case {
    /// Compares `expect` with the table that a call has returned, or with its error. `effects` has
    /// further keys, which hold in either event.
    fn judge(&self, found: Result<Value, Halt>, mut effects: Value) -> TestResult {
        let found = match found.map_err(|error| error.to_string()) {
            Ok(found) => found,
            Err(error) if self.expected.get("error").is_none() => return self.failed(&error),
            Err(error) => json!({"error": error}),
        };
        for (key, value) in found.as_object().into_iter().flatten() {
            effects[key] = value.clone();
        }
        let errors = differences("expect", &self.expected, &effects);
        TestResult {
            name: self.name.clone(),
            error: (!errors.is_empty()).then(|| errors.join("\n")),
        }
    }

    /// Fails the case, whatever it expects.
    fn failed(&self, fault: &str) -> TestResult {
        TestResult {
            name: self.name.clone(),
            error: Some(fault.to_owned()),
        }
    }
}

impl Harness {
    /// Compiles a plugin for testing.
    pub(crate) fn new(context: &App, plugin: Plugin) -> Result<Self, Diagnostic> {
        let name = plugin.manifest.name.clone();
        let interfaces = plugin.interfaces.clone();
        let mut catalog = Catalog::bundled()?;
        catalog.add(plugin);
        let runtime = Arc::new(context.runtime.with(catalog));
        if let Some(plugin) = runtime.catalog().get(&name) {
            display::with_progress(&format!("Compiling `{name}`"), || runtime.prepare(plugin))?;
        }
        let directory = tempfile::tempdir()?;
        let settings = SandboxSettings::default();
        let interrupt = context.interrupt.clone();
        let sandbox = Sandbox::new(&settings, &context.home, directory.path(), interrupt)?;
        Ok(Self {
            name,
            interfaces,
            runtime,
            sandbox: sandbox.apart_from_runs(),
            directory,
        })
    }

    /// Runs one of the author's cases. An error fails it, unless it expects an `error`.
    pub(crate) fn run_case(&self, case: &Case) -> TestResult {
        let is_adapter = self.interfaces.contains(&Interface::Adapter);
        let found = match &case.given {
            Given::Attempt(attempt) if is_adapter => self.attempt(attempt),
            Given::Attempt(Attempt {
                stdout,
                stderr,
                exit,
                ..
            }) => self.parse(stdout.as_bytes(), stderr.as_bytes(), *exit, usize::MAX),
            Given::PluginTest(interface, test) => match self.play(*interface, test.clone()) {
                Ok(Played::Observed(observed)) => Ok(json!(observed)),
                Ok(Played::LackedStory) => return case.failed(NO_STORY),
                Err(halt) => Err(halt),
            },
            Given::Backlog(file) => self.read_backlog(file),
            Given::Service(given) => return self.run_service_case(case, given),
        };
        case.judge(found, json!({}))
    }

    /// Runs a case of a work source or an observer, which must use just the answers that it gives.
    fn run_service_case(&self, case: &Case, given: &ServiceCase) -> TestResult {
        let host = self.service(given.script.clone());
        let found = self.call_service(&given.call, &host);
        if let Some(fault) = host.unanswered() {
            return case.failed(&fault);
        }
        let mut result = case.judge(found, host.observed());
        result.error = result.error.or(host.unused());
        result
    }

    /// Has an adapter make one attempt, with `given`'s output in place of its program's. Returns
    /// the report on its events, and what it would have started.
    pub(super) fn attempt(&self, given: &Attempt) -> Result<Value, Halt> {
        let agents = PluginAgents {
            runtime: Arc::clone(&self.runtime),
            sandbox: self.sandbox.clone(),
            project: self.directory.path().to_owned(),
            services: Arc::default(),
            logs: self.directory.path().join("logs"),
            directories: Vec::new(),
        };
        let mut agent = Agent {
            name: self.name.clone(),
            adapter: self.name.clone(),
            model: given.model.clone(),
            settings: given.settings.clone().into(),
            ..Agent::default()
        };
        // An adapter with presets has no program of its own, so its first preset is tested.
        if let Some(plugin) = self.runtime.catalog().get(&self.name)
            && let Some(preset) = plugin.manifest.preset_manifests().next()
        {
            agent.adapter = preset.name;
            agent.command = preset.command;
        }
        let request = AttemptRequest {
            agent,
            prompt: given.prompt.clone(),
            session: given.session.clone(),
            may_edit: true,
            ..AttemptRequest::default()
        };
        let recording = Recording {
            stdout: given.stdout.clone(),
            stderr: given.stderr.clone(),
            exit: exit_of(Some(given.exit)),
        };
        let observer = Arc::new(Observer::default());
        let started = agents.dry_run(request, observer.clone(), recording)?;
        let builder = std::mem::take(&mut *observer.lock());
        let mut found = json!(builder.finish(Some(given.exit)));
        if let (Value::Object(found), Value::Object(started)) = (&mut found, json!(started)) {
            found.extend(started);
        }
        Ok(found)
    }

    /// Feeds a parser a program's output in pieces of `size` bytes, and returns the report on it.
    pub(super) fn parse(
        &self,
        stdout: &[u8],
        stderr: &[u8],
        status: i32,
        size: usize,
    ) -> Result<Value, Halt> {
        let mut parser = Parser::new(&self.runtime, &self.name)?;
        let mut builder = ReportBuilder::default();
        for (channel, bytes) in [(Channel::Stdout, stdout), (Channel::Stderr, stderr)] {
            for piece in bytes.chunks(size) {
                builder.observe(&parser.feed(channel, piece)?);
            }
        }
        builder.observe(&parser.finish(exit_of(Some(status)))?);
        Ok(json!(builder.finish(Some(status))))
    }

    /// Calls a policy, a router or a guard in a simulated run, which `test` describes.
    pub(super) fn play(&self, interface: Interface, test: Value) -> Result<Played, Halt> {
        let test: PluginTest = serde_json::from_value(test)?;
        let templates = ralph_config::shared_templates();
        test.play(self.runtime.clone(), templates, &self.name, interface)
    }

    /// Has a tracker read a file, unless its manifest keeps a run from offering it that file.
    pub(super) fn read_backlog(&self, file: &BacklogFile) -> Result<Value, Halt> {
        let tracker = self.runtime.find(&self.name, Interface::Tracker)?;
        if !file.chosen && !ralph_app::prd::is_offered(tracker, &file.file_name) {
            return Ok(json!({"stories": null}));
        }
        let spec = file.spec(&self.name);
        let found = match self
            .runtime
            .read_backlog(&spec, file.chosen, &file.content)?
        {
            BacklogReading::Backlog(backlog) => {
                let mut found = json!(backlog);
                found["stories"] = backlog.stories.iter().map(with_all_keys).collect();
                found
            }
            BacklogReading::OtherFormat => json!({"stories": null}),
            BacklogReading::Invalid(error) => json!({"error": error}),
        };
        Ok(found)
    }
}

/// Returns a story with the keys that its stored form leaves out when they have no value.
fn with_all_keys(story: &Story) -> Value {
    let mut found = json!(story);
    found["stage"] = json!(story.stage);
    found["skipped"] = json!(story.skipped);
    found
}

/// Collects an attempt's events.
#[derive(Default)]
struct Observer(Mutex<ReportBuilder>);

impl Observer {
    fn lock(&self) -> MutexGuard<'_, ReportBuilder> {
        lock(&self.0)
    }
}

impl AttemptObserver for Observer {
    fn event(&self, event: &Event) {
        self.lock().observe(std::slice::from_ref(event));
    }
}
