//! Runs a plugin in the real host, with recordings in place of programs and agents.

use std::sync::{Arc, Mutex, PoisonError};

use ralph_engine::Scene;
use ralph_model::ports::{AttemptObserver, AttemptRequest, Plugins};
use ralph_model::{Agent, Channel, Diagnostic, Event, Halt, Interface, SandboxSettings};
use ralph_process::Sandbox;
use ralph_runtime::{Catalog, Parser, Plugin, PluginAgents, Recording, Runtime};
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::cases::{Attempt, BacklogFile, Case, Given, differences};
use super::{Reading, exit_of};
use crate::display;
use crate::machine::AppContext;

pub(crate) struct Trial {
    pub(super) name: String,
    pub(super) interfaces: Vec<Interface>,
    /// It has the bundled plugins too.
    pub(super) runtime: Arc<Runtime>,
    sandbox: Sandbox,
    /// Stands in for a project.
    directory: TempDir,
}

#[derive(Serialize)]
pub(crate) struct Verdict {
    pub name: String,
    pub fault: Option<String>,
}

impl Trial {
    pub(crate) fn new(machine: &AppContext, plugin: Plugin) -> Result<Self, Diagnostic> {
        let (name, interfaces, mut catalog) = (
            plugin.manifest.name.clone(),
            plugin.interfaces.clone(),
            Catalog::bundled()?,
        );
        catalog.add(plugin);
        let (runtime, directory) = (
            Arc::new(machine.runtime.with(catalog)),
            tempfile::tempdir()?,
        );
        display::with_progress(&format!("Compiling `{name}`"), || {
            runtime
                .catalog()
                .get(&name)
                .map(|it| runtime.prepare(it))
                .transpose()
        })?;
        let sandbox = Sandbox::new(
            &SandboxSettings::default(),
            &machine.home,
            directory.path(),
            machine.interrupt.clone(),
        )?;
        Ok(Self {
            name,
            interfaces,
            runtime,
            sandbox: sandbox.apart_from_runs(),
            directory,
        })
    }

    pub(crate) fn judge(&self, case: &Case) -> Verdict {
        let found = match &case.given {
            Given::Attempt(attempt) if self.interfaces.contains(&Interface::Adapter) => {
                self.attempt(attempt)
            }
            Given::Attempt(attempt) => self.parse(
                attempt.stdout.as_bytes(),
                attempt.stderr.as_bytes(),
                attempt.exit,
                usize::MAX,
            ),
            Given::Scene(interface, scene) => self.play(*interface, scene.clone()),
            Given::Backlog(file) => self.read_backlog(file),
        };
        let faults = match found {
            Err(error) if case.expected.get("error").is_none() => vec![error.to_string()],
            Err(error) => differences(
                "expect",
                &case.expected,
                &json!({"error": error.to_string()}),
            ),
            Ok(found) => differences("expect", &case.expected, &found),
        };
        Verdict {
            name: case.name.clone(),
            fault: (!faults.is_empty()).then(|| faults.join("\n")),
        }
    }

    pub(super) fn attempt(&self, given: &Attempt) -> Result<Value, Halt> {
        let agents = PluginAgents {
            runtime: Arc::clone(&self.runtime),
            sandbox: self.sandbox.clone(),
            project: self.directory.path().to_owned(),
            services: Arc::default(),
            logs: self.directory.path().join("logs"),
            directories: Vec::new(),
        };
        // An adapter with presets has no program of its own.
        let manifest = self
            .runtime
            .catalog()
            .get(&self.name)
            .map(|it| &it.manifest);
        let preset = manifest.and_then(|it| it.preset_manifests().next());
        let adapter = preset.as_ref().map_or(&self.name, |it| &it.name);
        let agent = Agent {
            name: self.name.clone(),
            adapter: adapter.clone(),
            command: preset.map(|it| it.command).unwrap_or_default(),
            model: given.model.clone(),
            settings: given.settings.clone().into(),
            ..Agent::default()
        };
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
        let listener = Arc::new(Listener::default());
        let started = agents.rehearse(request, listener.clone(), recording)?;
        let reading =
            std::mem::take(&mut *listener.0.lock().unwrap_or_else(PoisonError::into_inner));
        let mut found = json!(reading.finish(Some(given.exit)));
        json!(started)
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| found[key] = value.clone());
        Ok(found)
    }

    /// Gives the parser the output in pieces of `size` bytes.
    pub(super) fn parse(
        &self,
        stdout: &[u8],
        stderr: &[u8],
        status: i32,
        size: usize,
    ) -> Result<Value, Halt> {
        let (mut parser, mut reading) =
            (Parser::new(&self.runtime, &self.name)?, Reading::default());
        for (channel, bytes) in [(Channel::Stdout, stdout), (Channel::Stderr, stderr)] {
            for piece in bytes.chunks(size) {
                parser
                    .feed(channel, piece)?
                    .iter()
                    .for_each(|it| reading.observe(it));
            }
        }
        parser
            .finish(exit_of(Some(status)))?
            .iter()
            .for_each(|it| reading.observe(it));
        Ok(json!(reading.finish(Some(status))))
    }

    pub(super) fn play(&self, interface: Interface, scene: Value) -> Result<Value, Halt> {
        let scene: Scene = serde_json::from_value(scene)?;
        Ok(json!(scene.play(
            self.runtime.clone(),
            ralph_config::shared_templates(),
            &self.name,
            interface
        )?))
    }

    pub(super) fn read_backlog(&self, file: &BacklogFile) -> Result<Value, Halt> {
        Ok(
            match self
                .runtime
                .read_backlog(&self.name, &file.file_name, &file.content)?
            {
                Ok(Some(backlog)) => json!(backlog),
                Ok(None) => json!({"stories": null}),
                Err(error) => json!({"error": error}),
            },
        )
    }
}

#[derive(Default)]
struct Listener(Mutex<Reading>);

impl AttemptObserver for Listener {
    fn event(&self, event: &Event) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .observe(event);
    }
}
