//! Attempts: an adapter asks for a program, the host runs it, and a parser reads its output.

use std::path::PathBuf;
use std::sync::Arc;

use fs_err as fs;
use ralph_model::ports::{Agents, AttemptObserver, AttemptRequest};
use ralph_model::{Event, Grants, Halt, Interface, text};
use ralph_process::Sandbox;
use tempfile::TempDir;

use crate::attached::Served;
use crate::bindings::adapter::AdapterPlugin;
use crate::bindings::attempt_host as wit;
use crate::conversation::Conversation;
use crate::guest::{self, Subject};
use crate::lent_file::LentFile;
use crate::limits::{self, Violation};
use crate::own_agent::OwnAgent;
use crate::runtime::subject_handle;
use crate::{Recording, Runtime, Started};

#[derive(Clone)]
pub struct PluginAgents {
    pub runtime: Arc<Runtime>,
    pub sandbox: Sandbox,
    pub project: PathBuf,
    pub services: Arc<ralph_tools::Services>,
    /// Gets a directory for each attempt, with its prompt and raw output.
    pub logs: PathBuf,
    /// If there are any, its tools write only in these.
    pub directories: Vec<PathBuf>,
}

pub(crate) struct Attempt {
    pub host: PluginAgents,
    pub request: AttemptRequest,
    pub observer: Arc<dyn AttemptObserver>,
    pub logs: PathBuf,
    /// The programs that the adapter has started to talk with. They go before the tools that they call.
    pub conversations: Vec<Conversation>,
    /// It goes before the directory that its tools write in.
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
    fn attempt(
        &self,
        request: AttemptRequest,
        observer: Arc<dyn AttemptObserver>,
    ) -> Result<(), Halt> {
        self.carry_out(request, observer, None).map(drop)
    }
}

impl PluginAgents {
    pub fn rehearse(
        &self,
        request: AttemptRequest,
        observer: Arc<dyn AttemptObserver>,
        recording: Recording,
    ) -> Result<Started, Halt> {
        self.carry_out(request, observer, Some(recording))
    }

    fn carry_out(
        &self,
        mut request: AttemptRequest,
        observer: Arc<dyn AttemptObserver>,
        recording: Option<Recording>,
    ) -> Result<Started, Halt> {
        request.prompt = self.sandbox.translate(&request.prompt);
        let logs = self.logs.join(request.number.to_string());
        fs::create_dir_all(&logs)?;
        fs::write(
            logs.join("prompt.md"),
            &*ralph_process::secrets::mask(&request.prompt),
        )?;
        // Not in the sandbox's own directory, where a process could put a link in the host's way.
        let scratch = tempfile::Builder::new()
            .prefix("scratch-")
            .tempdir_in(&logs)?;
        let adapter = request.agent.adapter.clone();
        let attempt = Attempt {
            host: self.clone(),
            request,
            observer: Arc::clone(&observer),
            logs,
            scratch,
            conversations: Vec::new(),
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
            self.runtime
                .instantiate(&adapter, Interface::Adapter, subject, |store, it| {
                    AdapterPlugin::new(store, it)
                })?;
        let ended = guest::call(&mut store, |store| {
            plugin
                .ralph_plugin_adapter()
                .call_run(store, subject_handle())
        })?;
        if let Subject::Attempt(attempt) = &mut store.data_mut().subject {
            attempt
                .conversations
                .iter_mut()
                .try_for_each(Conversation::end)?;
        }
        let fate = store
            .data_mut()
            .attempt()
            .ok()
            .and_then(|it| it.own.as_ref()?.fate().cloned());
        if let Some(failure) = fate.or(ended.err().map(Into::into)) {
            observer.event(&Event::Failure(failure));
        }
        Ok(store
            .data_mut()
            .attempt()
            .map(|it| std::mem::take(&mut it.started))
            .unwrap_or_default())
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
}
