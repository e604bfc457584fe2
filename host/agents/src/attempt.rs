//! Runs one attempt: calls the agent's adapter, and carries out what that asks for.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fs_err as fs;
use ralph_model::ports::{Agents, AttemptObserver, AttemptRequest, ProjectFiles};
use ralph_model::{DOCUMENT_LIMIT, Event, Exit, Halt, Interface, Usage};
use ralph_process::secrets;
use ralph_runtime::{
    AttemptHost, CallError, HttpRequest, Overage, ProcessId, ProcessOutput, ProgramRequest,
    ResponseHead, ToolOutput,
};
use ralph_workspace::ConfinedFiles;
use serde_json::Value;

use crate::api_agent::ApiAgent;
use crate::context::{AttemptContext, PluginAgents};
use crate::conversation::Conversation;
use crate::endpoint::{ToolServer, URL_VARIABLE};
use crate::lent_file::LentFile;
use crate::program::Program;
use crate::recording::{Recording, StartedProgram};
use crate::relay::Relay;

impl Agents for PluginAgents {
    fn attempt(
        &self,
        request: AttemptRequest,
        observer: Arc<dyn AttemptObserver>,
    ) -> Result<(), Halt> {
        Attempt::new(self, request, observer)?.run()
    }
}

impl PluginAgents {
    /// Makes an attempt in which no program starts and no request goes out, to test an adapter.
    /// `recording` is played in each program's place. Returns the last program that was asked for.
    pub fn dry_run(
        &self,
        request: AttemptRequest,
        observer: Arc<dyn AttemptObserver>,
        recording: Recording,
    ) -> Result<StartedProgram, Halt> {
        let mut attempt = Attempt::new(self, request, observer)?;
        attempt.recording = Some(recording);
        attempt.run()?;
        Ok(attempt.last_program)
    }
}

/// The state of one attempt.
///
/// The order of the fields is the order of clearing up: programs end before the tools that they
/// call, and the tools before the scratch directory, in which they write.
struct Attempt<'a> {
    /// The programs that the adapter has started to talk with. A [`ProcessId`] is an index here.
    conversations: Vec<Conversation>,
    tool_server: Option<ToolServer>,
    lent_files: Vec<Arc<LentFile>>,
    /// The state of an adapter that calls a model's API itself, from its first call that needs it.
    api_agent: Option<ApiAgent>,
    context: AttemptContext<'a>,
    /// What is played in each program's place, in a dry run.
    recording: Option<Recording>,
    /// The last program that the adapter has asked for, in a dry run.
    last_program: StartedProgram,
}

impl<'a> Attempt<'a> {
    /// Makes the attempt's directories, and logs its prompt.
    fn new(
        agents: &'a PluginAgents,
        mut request: AttemptRequest,
        observer: Arc<dyn AttemptObserver>,
    ) -> Result<Self, Halt> {
        request.prompt = agents.sandbox.translate(&request.prompt);
        let logs = agents.logs.join(request.number.to_string());
        fs::create_dir_all(&logs)?;
        fs::write(logs.join("prompt.md"), &*secrets::mask(&request.prompt))?;
        let runtime = &agents.runtime;
        let adapter = runtime.find(&request.agent.adapter, Interface::Adapter)?;
        let context = AttemptContext {
            agents,
            request,
            grants: &adapter.manifest.grants,
            observer,
            // Not in the sandbox's directory, where a process could put a link in the host's way.
            scratch: tempfile::TempDir::with_prefix_in("scratch-", &logs)?,
            logs,
        };
        Ok(Self {
            conversations: Vec::new(),
            tool_server: None,
            lent_files: Vec::new(),
            api_agent: None,
            context,
            recording: None,
            last_program: StartedProgram::default(),
        })
    }

    /// Runs the adapter, ends the programs that it has left running, and reports any failure.
    fn run(&mut self) -> Result<(), Halt> {
        let agents = self.context.agents;
        let adapter = self.context.request.agent.adapter.clone();
        let adapters_failure = agents.runtime.run_adapter(&adapter, self)?;
        for conversation in &mut self.conversations {
            conversation.end()?;
        }
        // If the host has ended the attempt, it knows better than the adapter why that failed.
        let hosts_failure = self.api_agent.take().and_then(|it| it.monitor.failure);
        if let Some(failure) = hosts_failure.or(adapters_failure) {
            self.context.observer.event(&Event::Failure(failure));
        }
        Ok(())
    }

    fn prepare(&mut self, request: ProgramRequest) -> Result<(Program, Relay), Halt> {
        if self.is_dry_run() {
            self.last_program = StartedProgram::new(&request, self.context.scratch.path());
        }
        let tool_server = self.tool_server.as_ref();
        Program::prepare(&self.context, request, tool_server, self.recording.clone())
    }

    fn conversation(&mut self, process: ProcessId) -> &mut Conversation {
        &mut self.conversations[process.0 as usize]
    }

    fn api_agent(&mut self) -> Result<&mut ApiAgent, Halt> {
        Ok(match &mut self.api_agent {
            Some(agent) => agent,
            unset => unset.insert(ApiAgent::new(&self.context)?),
        })
    }
}

impl AttemptHost for Attempt<'_> {
    fn request(&self) -> &AttemptRequest {
        &self.context.request
    }

    fn prompt(&mut self) -> Result<String, Halt> {
        let prompt = self.request().prompt.clone();
        if self.context.grants.keys.is_empty() {
            return Ok(prompt);
        }
        // Someone may have pasted the key into the task.
        Ok(self.api_agent()?.masker.whole(&prompt))
    }

    fn directory(&self) -> String {
        visible_path(self.context.agents, &self.context.agents.project)
    }

    fn wanted_files(&self) -> Vec<String> {
        let agents = self.context.agents;
        let contract = self.request().artifact.as_ref();
        let artifact = contract.map(|it| agents.project.join(&it.path));
        let files = artifact.iter().chain(&self.request().notes);
        files.map(|file| visible_path(agents, file)).collect()
    }

    fn is_confined(&self) -> bool {
        self.context.agents.sandbox.tier().confines()
    }

    fn is_dry_run(&self) -> bool {
        self.recording.is_some()
    }

    fn scratch_file(&mut self, name: &str, content: &str) -> Result<String, Halt> {
        let scratch = self.context.scratch.path();
        // The attempt's programs can write parts of that directory, and could put a link there.
        ConfinedFiles::open(scratch)?.write(name.as_ref(), content.as_bytes())?;
        Ok(scratch.join(name).display().to_string())
    }

    fn serve_tools(&mut self, provider: Option<String>) -> Result<Option<String>, Halt> {
        if self.tool_server.is_none() && self.request().agent.settings["mcp"] != false {
            self.tool_server = Some(ToolServer::start(&self.context, provider)?);
        }
        Ok(self.tool_server.as_ref().map(|it| it.endpoint.url()))
    }

    fn tools_token(&self) -> Option<String> {
        self.tool_server.as_ref().map(|it| it.token.clone())
    }

    fn lend_file(&mut self, path: &str, content: &str) -> bool {
        let Ok(files) = ConfinedFiles::open(&self.context.agents.project) else {
            return false;
        };
        let users_text = files.excerpt(path.as_ref(), DOCUMENT_LIMIT);
        if let Some(lent) = LentFile::place(files, path.as_ref(), content) {
            self.lent_files.push(lent);
            return true;
        }
        let names_endpoint = users_text.is_ok_and(|text| text.contains(URL_VARIABLE));
        if !names_endpoint {
            let notice = format!("it lacks ralph's tools until `{path}` has this: {content}");
            self.context.observer.event(&Event::Notice(notice));
        }
        names_endpoint
    }

    fn run_program(&mut self, request: ProgramRequest) -> Result<Exit, CallError> {
        let (program, mut relay) = self.prepare(request)?;
        let ended = program.run(&mut relay);
        relay.finish(ended)
    }

    fn start_process(&mut self, request: ProgramRequest) -> Result<ProcessId, Halt> {
        let (program, relay) = self.prepare(request)?;
        let conversation = Conversation::start(program, relay)?;
        self.conversations.push(conversation);
        Ok(ProcessId(self.conversations.len() as u32 - 1))
    }

    fn write_input(&mut self, process: ProcessId, text: String) {
        if self.is_dry_run() {
            self.last_program.add_input(&text);
        }
        self.conversation(process).write(text);
    }

    fn close_input(&mut self, process: ProcessId) {
        self.conversation(process).close_input();
    }

    fn read_line(&mut self, id: ProcessId, limit: Duration) -> Result<ProcessOutput, CallError> {
        self.conversation(id).read(limit)
    }

    fn end_process(&mut self, process: ProcessId) -> Result<(), Halt> {
        self.conversation(process).end()
    }

    fn emit(&mut self, event: Event) -> Result<(), Halt> {
        self.api_agent()?.emit(event)
    }

    fn post(&mut self, request: HttpRequest, key_variable: Option<&str>) -> Result<(), CallError> {
        let key = key_variable.and_then(|name| std::env::var(name).ok());
        let key = key.filter(|key| !key.is_empty());
        self.api_agent()?.post(request, key)
    }

    fn response_head(&mut self) -> Result<&ResponseHead, Halt> {
        Ok(&self.api_agent()?.head)
    }

    fn read_body(&mut self) -> Result<Option<Vec<u8>>, CallError> {
        self.api_agent()?.read()
    }

    fn sleep(&mut self, length: Duration) -> Result<(), CallError> {
        self.api_agent()?.sleep(length)
    }

    fn tools(&mut self) -> Result<Value, Halt> {
        Ok(self.api_agent()?.tools())
    }

    fn call_tool(&mut self, id: &str, name: &str, input: &str) -> Result<ToolOutput, CallError> {
        self.api_agent()?.call_tool(id, name, input)
    }

    fn report_model(&mut self, model: &str, usage: Usage) {
        self.context.observer.model_usage(model, usage);
    }

    fn report_overage(&mut self, overage: Overage) -> Result<(), Halt> {
        self.api_agent()?.monitor.observe_overage(overage);
        Ok(())
    }
}

/// Returns the path by which processes in the sandbox know a file.
fn visible_path(agents: &PluginAgents, path: &Path) -> String {
    agents.sandbox.visible_path(path).display().to_string()
}
