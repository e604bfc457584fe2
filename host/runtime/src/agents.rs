//! Attempts: an adapter asks for a program, the host runs it, and a parser reads its output.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use fs_err as fs;
use ralph_model::ports::{Agents, AttemptRequest, Overseer};
use ralph_model::{Event, Exit, Failure, FailureKind, Grants, Halt, Interface, Problem, text};
use ralph_process::{Command, ProcessError, Sandbox, Watchdog};
use tempfile::TempDir;

use crate::attached::{ENDPOINT_VARIABLE, Served, merged_variable};
use crate::bindings::adapter::AdapterPlugin;
use crate::bindings::attempt_host as wit;
use crate::follow::FollowedFile;
use crate::guest::{self, Subject};
use crate::lent_file::LentFile;
use crate::limits::{self, Violation};
use crate::monitor::Monitor;
use crate::own_agent::OwnAgent;
use crate::relay::Relay;
use crate::runtime::subject_handle;
use crate::{Logins, Parser, Recording, Runtime, Started};

#[derive(Clone)]
pub struct PluginAgents {
    pub runtime: Arc<Runtime>,
    pub sandbox: Sandbox,
    pub project: PathBuf,
    pub services: Arc<ralph_tools::Services>,
    /// Gets a folder for each attempt, with its prompt and raw output.
    pub logs: PathBuf,
    /// If there are any, its tools write only in these.
    pub folders: Vec<PathBuf>,
}

pub(crate) struct Attempt {
    pub host: PluginAgents,
    pub request: AttemptRequest,
    pub overseer: Arc<dyn Overseer>,
    pub logs: PathBuf,
    /// It goes before the folder that its tools write in.
    pub served: Option<Served>,
    pub lent: Vec<Arc<LentFile>>,
    pub scratch: TempDir,
    programs_run: u32,
    pub scratch_bytes: usize,
    pub own: Option<OwnAgent>,
    pub recording: Option<Recording>,
    pub started: Started,
}

impl Agents for PluginAgents {
    fn attempt(&self, request: AttemptRequest, overseer: Arc<dyn Overseer>) -> Result<(), Halt> {
        self.carry_out(request, overseer, None).map(drop)
    }
}

impl PluginAgents {
    pub fn rehearse(
        &self,
        request: AttemptRequest,
        overseer: Arc<dyn Overseer>,
        recording: Recording,
    ) -> Result<Started, Halt> {
        self.carry_out(request, overseer, Some(recording))
    }

    fn carry_out(
        &self,
        mut request: AttemptRequest,
        overseer: Arc<dyn Overseer>,
        recording: Option<Recording>,
    ) -> Result<Started, Halt> {
        request.prompt = self.sandbox.translate(&request.prompt);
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
            served: None,
            lent: Vec::new(),
            programs_run: 0,
            scratch_bytes: 0,
            own: None,
            recording,
            started: Started::default(),
        };
        let subject = Subject::Attempt(Box::new(attempt));
        let (mut store, plugin) =
            self.runtime.instantiate(&adapter, Interface::Adapter, subject, |store, it| {
                AdapterPlugin::new(store, it)
            })?;
        let ended = guest::call(&mut store, |store| {
            plugin.ralph_plugin_adapter().call_run(store, subject_handle())
        })?;
        let fate = store.data_mut().attempt().ok().and_then(|it| it.own.as_ref()?.fate().cloned());
        if let Some(failure) = fate.or(ended.err().map(Into::into)) {
            overseer.event(&Event::Failure(failure));
        }
        Ok(store.data_mut().attempt().map(|it| std::mem::take(&mut it.started)).unwrap_or_default())
    }
}

impl Attempt {
    pub(crate) fn check_grants(
        &mut self,
        grants: &Grants,
        command: &wit::Command,
    ) -> Result<(), Violation> {
        let program = &command.program;
        if !grants.programs.contains(program) && self.request.agent.command.first() != Some(program)
        {
            let program = text::headline(program, 200);
            return Err(Violation(format!(
                "tried to start `{program}`, a program that it was not granted"
            )));
        }
        let mut variables = command
            .env
            .iter()
            .chain(&command.merged_env)
            .map(|(name, _)| name)
            .chain(&command.unset);
        if let Some(name) =
            variables.find(|name| name.contains('=') || !grants.allows_variable(name))
        {
            let name = text::headline(name, 200);
            return Err(Violation(format!(
                "tried to change `{name}`, a variable that it was not granted"
            )));
        }
        if self.recording.is_some() {
            self.started = Started::of(command, self.scratch.path());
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

    pub(crate) fn run(
        &self,
        grants: &Grants,
        wanted: wit::Command,
    ) -> Result<Result<Exit, Failure>, Halt> {
        let mut command = Command::new(wanted.program, &self.host.project).args(wanted.args);
        command = wanted.unset.into_iter().fold(command, Command::unset);
        let merged = wanted
            .merged_env
            .into_iter()
            .filter_map(|(name, ours)| merged_variable(&name, &ours).map(|it| (name, it)));
        for (name, value) in wanted.env.into_iter().chain(merged).chain(self.request.env.clone()) {
            command = command.env(name, value);
        }
        command = command
            .stdin(wanted.stdin.filter(|_| !wanted.terminal).unwrap_or_default())
            .in_terminal(wanted.terminal);

        // An adapter that wraps another's program has a parser that wraps that one's.
        let own = self.request.agent.parser.as_ref().filter(|it| !grants.borrows.contains(it));
        let parser = Parser::new(&self.host.runtime, own.unwrap_or(&wanted.parser))?;
        let watchdog = Watchdog::new(
            self.request.watchdog,
            wanted.prints_at_end || self.request.agent.prints_at_end,
        );
        let agent = &self.request.agent;
        let catalog = self.host.runtime.catalog();
        let adapters = || {
            agent
                .state_of
                .as_deref()
                .into_iter()
                .chain([&*agent.adapter])
                .filter(|_| self.recording.is_none())
        };
        let mut access = catalog.access(adapters());
        let logins = Logins::open(
            catalog,
            adapters(),
            agent.model.as_deref(),
            &self.host.sandbox,
            &mut access,
        );
        let mut monitor = Monitor::new(watchdog, logins.explaining(Arc::clone(&self.overseer)));
        monitor.tools =
            self.served.as_ref().map(|it| Arc::clone(&it.endpoint.toolbox.state.activity));
        let mut relay = Relay::open(&self.logs, parser, monitor)?;
        if let Some(recording) = &self.recording {
            relay.has_screen = wanted.terminal;
            let exit = recording.play(&mut relay)?;
            return relay.finish(exit).map(|()| Ok(exit));
        }
        if let Some(Served { endpoint, token }) = &self.served {
            access.hosts.extend(endpoint.url().parse::<ralph_model::Host>());
            command = command.env(ENDPOINT_VARIABLE, endpoint.url()).env("RALPH_MCP_TOKEN", token);
        }
        let logs = grants.logs.iter().filter_map(|it| ralph_process::expand(it.as_ref()));
        relay.followed.extend(logs.map(|it| FollowedFile::from_its_end(it, &access.state)));
        let sandbox = self.host.sandbox.for_agent(access).showing([self.scratch.path()]);
        let mut sandbox = sandbox.needing_programs(&agent.command, &self.host.project);
        if wanted.terminal {
            // Nothing masks it, so it goes with the attempt.
            let events = self.scratch.path().join(".events");
            fs::write(&events, "")?;
            relay
                .followed
                .push(FollowedFile::from_its_end(events.clone(), std::slice::from_ref(&self.logs)));
            (relay.has_screen, sandbox, command) =
                (true, sandbox.allowing([&events]), command.env("RALPH_EVENTS", events));
        }
        match sandbox.run(&command, &mut relay) {
            Ok(exit) => relay.finish(exit).map(|()| Ok(exit)),
            Err(ref error @ ProcessError::Start { ref source, .. }) => {
                let failure = Failure::new(kind_of(source), Problem::from_error(error).message);
                self.overseer.event(&Event::Failure(failure.clone()));
                Ok(Err(failure))
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Why a program did not start. A lack of processes, descriptors or memory passes.
fn kind_of(error: &io::Error) -> FailureKind {
    let passing = [libc::EAGAIN, libc::EMFILE, libc::ENFILE, libc::ENOMEM, libc::ETXTBSY];
    // A keeper reports its error as text.
    let is_passing = |code| error.to_string().ends_with(&format!("(os error {code})"));
    if passing.into_iter().any(is_passing) {
        FailureKind::Transient
    } else {
        FailureKind::Misconfigured
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passing_shortage_is_no_fault_of_the_installation() {
        let error = io::Error::from_raw_os_error;
        assert_eq!(kind_of(&error(libc::ENOENT)), FailureKind::Misconfigured);
        assert_eq!(kind_of(&error(libc::EAGAIN)), FailureKind::Transient);
        assert_eq!(
            kind_of(&io::Error::other(error(libc::EMFILE).to_string())),
            FailureKind::Transient
        );
    }
}
