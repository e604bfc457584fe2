//! Attempts: an adapter asks for a program, the host runs it, and a parser reads its output.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fs_err as fs;
use ralph_model::ports::{Agents, AttemptRequest, Overseer};
use ralph_model::{Event, Exit, Failure, FailureKind, Grants, Halt, Interface, Problem, text};
use ralph_process::{Command, ProcessError, Sandbox, Watchdog};
use tempfile::TempDir;
use wasmtime::component::Resource;

use crate::bindings::adapter::AdapterPlugin;
use crate::bindings::{attempt_host as wit, types};
use crate::guest::{self, Guest, Subject};
use crate::limits::{self, Violation};
use crate::relay::Relay;
use crate::runtime::subject_handle;
use crate::{Parser, Runtime};

#[derive(Clone)]
pub struct PluginAgents {
    pub runtime: Arc<Runtime>,
    pub sandbox: Sandbox,
    pub project: PathBuf,
    /// Gets a folder for each attempt, with its prompt and raw output.
    pub logs: PathBuf,
}

pub(crate) struct Attempt {
    host: PluginAgents,
    request: AttemptRequest,
    overseer: Arc<dyn Overseer>,
    logs: PathBuf,
    scratch: TempDir,
    programs_run: u32,
    scratch_bytes: usize,
}

impl Agents for PluginAgents {
    fn attempt(&self, request: AttemptRequest, overseer: Arc<dyn Overseer>) -> Result<(), Halt> {
        let logs = self.logs.join(request.number.to_string());
        fs::create_dir_all(&logs)?;
        fs::write(logs.join("prompt.md"), &*ralph_process::secrets::mask(&request.prompt))?;
        // Not in the sandbox's own folder, where a process could put a link in the host's way.
        let scratch = tempfile::Builder::new().prefix("scratch-").tempdir_in(&logs)?;
        let adapter = request.agent.adapter.clone();
        let attempt = Attempt {
            host: self.clone(),
            request,
            overseer: Arc::clone(&overseer),
            logs,
            scratch,
            programs_run: 0,
            scratch_bytes: 0,
        };
        let subject = Subject::Attempt(Box::new(attempt));
        let (mut store, plugin) =
            self.runtime.instantiate(&adapter, Interface::Adapter, subject, |store, it| {
                AdapterPlugin::new(store, it)
            })?;
        let ended = guest::call(&mut store, |store| {
            plugin.ralph_plugin_adapter().call_run(store, subject_handle())
        })?;
        if let Err(failure) = ended {
            overseer.event(&Event::Failure(failure.into()));
        }
        Ok(())
    }
}

impl Attempt {
    fn check_grants(&mut self, grants: &Grants, command: &wit::Command) -> Result<(), Violation> {
        let program = &command.program;
        if !grants.programs.contains(program) && self.request.agent.command.first() != Some(program)
        {
            let program = text::headline(program, 200);
            return Err(Violation(format!(
                "tried to start `{program}`, a program that it was not granted"
            )));
        }
        let mut variables = command.env.iter().map(|(name, _)| name).chain(&command.unset);
        if let Some(name) =
            variables.find(|name| name.contains('=') || !grants.allows_variable(name))
        {
            let name = text::headline(name, 200);
            return Err(Violation(format!(
                "tried to change `{name}`, a variable that it was not granted"
            )));
        }
        self.programs_run += 1;
        if self.programs_run > limits::PROGRAMS {
            return Err(Violation(format!(
                "started more than {} programs in one attempt",
                limits::PROGRAMS
            )));
        }
        Ok(())
    }

    fn run(&self, wanted: wit::Command) -> Result<Result<Exit, Failure>, Halt> {
        let mut command = Command::new(wanted.program, &self.host.project).args(wanted.args);
        command = wanted.unset.into_iter().fold(command, Command::unset);
        for (name, value) in wanted.env.into_iter().chain(self.request.env.clone()) {
            command = command.env(name, value);
        }
        let command = command.stdin(wanted.stdin.unwrap_or_default());

        let parser = Parser::new(
            &self.host.runtime,
            self.request.agent.parser.as_ref().unwrap_or(&wanted.parser),
        )?;
        let watchdog = Watchdog::new(
            self.request.watchdog,
            wanted.prints_at_end || self.request.agent.prints_at_end,
        );
        let mut relay = Relay::open(&self.logs, parser, watchdog, &*self.overseer)?;
        let agent = &self.request.agent;
        let access = self
            .host
            .runtime
            .catalog()
            .access(agent.state_of.as_deref().into_iter().chain([&*agent.adapter]));
        let sandbox = self.host.sandbox.for_agent(access).showing([self.scratch.path()]);
        match sandbox.run(&command, &mut relay) {
            Ok(exit) => relay.finish(exit).map(|()| Ok(exit)),
            Err(error @ ProcessError::Start { .. }) => {
                let failure =
                    Failure::new(FailureKind::Misconfigured, Problem::from_error(&error).message);
                self.overseer.event(&Event::Failure(failure.clone()));
                Ok(Err(failure))
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl Guest {
    fn attempt(&mut self) -> Result<&mut Attempt, Violation> {
        self.meter.count_host_call()?;
        match &mut self.subject {
            Subject::Attempt(attempt) => Ok(attempt),
            _ => Err(Violation("used an attempt that it does not have".to_owned())),
        }
    }
}

impl wit::Host for Guest {}

impl wit::HostAttempt for Guest {
    fn prompt(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<String> {
        Ok(self.attempt()?.request.prompt.clone())
    }

    fn model(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<Option<String>> {
        Ok(self.attempt()?.request.agent.model.clone())
    }

    fn session(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<Option<String>> {
        Ok(self.attempt()?.request.session.clone())
    }

    fn settings(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<String> {
        Ok(self.attempt()?.request.agent.settings.to_string())
    }

    fn configured_command(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<Vec<String>> {
        Ok(self.attempt()?.request.agent.command.clone())
    }

    fn confined(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<bool> {
        Ok(self.attempt()?.host.sandbox.tier().confines())
    }

    fn cost_left(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<Option<f64>> {
        Ok(self.attempt()?.request.cost_left)
    }

    fn scratch_file(
        &mut self,
        _: Resource<wit::Attempt>,
        name: String,
        content: String,
    ) -> wasmtime::Result<String> {
        let attempt = self.attempt()?;
        if Path::new(&name).file_name() != Some(name.as_ref()) {
            let name = text::headline(&name, 200);
            return Err(Violation(format!(
                "asked for a scratch file `{name}`, which is not a plain name"
            ))
            .into());
        }
        attempt.scratch_bytes += content.len();
        if attempt.scratch_bytes > limits::USUAL.output {
            return Err(Violation(format!(
                "wrote more than {} MiB of scratch files",
                limits::USUAL.output >> 20
            ))
            .into());
        }
        let path = attempt.scratch.path().join(name);
        fs::write(&path, content).map_err(Halt::from)?;
        Ok(path.display().to_string())
    }

    fn run_program(
        &mut self,
        _: Resource<wit::Attempt>,
        command: wit::Command,
    ) -> wasmtime::Result<Result<types::Exit, types::Failure>> {
        let plugin = Arc::clone(&self.plugin);
        let grants = &plugin.manifest.grants;
        self.attempt()?.check_grants(grants, &command)?;
        let Subject::Attempt(attempt) = &self.subject else {
            unreachable!("`attempt` has just found one")
        };
        let ended = self.meter.excluding(|| attempt.run(command))?;
        Ok(ended.map(Into::into).map_err(Into::into))
    }

    fn drop(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<()> {
        Ok(())
    }
}
