//! What an adapter may ask of its attempt, in types that do not depend on WIT.

use std::time::Duration;

use ralph_model::ports::AttemptRequest;
use ralph_model::{Event, Exit, Failure, Halt, Usage};
use serde_json::Value;

use crate::usage::Overage;

/// Carries out an adapter's calls: `attempt-host`, `process-host` and `usage-host` in `wit/`.
///
/// The runtime has checked each call against the adapter's grants and limits before it gets here.
pub trait AttemptHost: Send {
    /// Returns what the engine has asked for.
    fn request(&self) -> &AttemptRequest;
    /// Returns the prompt, with the adapter's own API keys masked.
    fn prompt(&mut self) -> Result<String, Halt>;
    /// Returns the project's directory, as the adapter's programs see it.
    fn directory(&self) -> String;
    /// Returns the files that the prompt asks to have written, as the adapter's programs see them.
    fn wanted_files(&self) -> Vec<String>;
    /// Whether programs run in a sandbox.
    fn is_confined(&self) -> bool;
    /// Whether this is a test of the adapter, which may make no HTTP request.
    fn is_dry_run(&self) -> bool;

    /// Writes a file that lasts as long as the attempt, and returns its path.
    fn scratch_file(&mut self, name: &str, content: &str) -> Result<String, Halt>;
    /// Serves the host's tools over MCP, and returns the URL. `None` if the user has turned it off.
    fn serve_tools(&mut self, provider: Option<String>) -> Result<Option<String>, Halt>;
    /// Returns the bearer token of the MCP endpoint, once that is served.
    fn tools_token(&self) -> Option<String>;
    /// Puts a file in the project until the attempt ends. Returns whether the program will find
    /// the MCP endpoint in it.
    fn lend_file(&mut self, path: &str, content: &str) -> bool;
    /// Runs a program to its end.
    fn run_program(&mut self, program: ProgramRequest) -> Result<Exit, CallError>;

    /// Starts a program that the adapter talks with while it runs.
    fn start_process(&mut self, program: ProgramRequest) -> Result<ProcessId, Halt>;
    /// Queues text for a process's standard input.
    fn write_input(&mut self, process: ProcessId, text: String);
    /// Closes a process's standard input, once all that is queued has been written.
    fn close_input(&mut self, process: ProcessId);
    /// Waits at most `limit` for a process's next line.
    fn read_line(
        &mut self,
        process: ProcessId,
        limit: Duration,
    ) -> Result<ProcessOutput, CallError>;
    /// Ends a process, and waits until it has gone.
    fn end_process(&mut self, process: ProcessId) -> Result<(), Halt>;

    /// Reports an event of an adapter that calls a model's API itself.
    fn emit(&mut self, event: Event) -> Result<(), Halt>;
    /// Sends a request with the key that is in `key_variable`, and waits for the response's head.
    fn post(&mut self, request: HttpRequest, key_variable: Option<&str>) -> Result<(), CallError>;
    /// Returns the status and headers of the latest response.
    fn response_head(&mut self) -> Result<&ResponseHead, Halt>;
    /// Waits for more of the latest response's body. Returns `None` at its end.
    fn read_body(&mut self) -> Result<Option<Vec<u8>>, CallError>;
    /// Waits, under the eye of the watchdog.
    fn sleep(&mut self, length: Duration) -> Result<(), CallError>;
    /// Returns the definitions of the tools that the adapter may call.
    fn tools(&mut self) -> Result<Value, Halt>;
    /// Calls one of the host's tools. `id` is the model's name for the call, and `input` is JSON.
    fn call_tool(&mut self, id: &str, name: &str, input: &str) -> Result<ToolOutput, CallError>;

    /// Reports what the attempt has used of one model so far.
    fn report_model(&mut self, model: &str, usage: Usage);
    /// Reports that the agent has begun to spend paid credits.
    fn report_overage(&mut self, overage: Overage) -> Result<(), Halt>;
}

/// Why an adapter's call has no result.
#[derive(Debug, Clone)]
pub enum CallError {
    /// The call has failed. The adapter is told, and decides what to do.
    Failed(Failure),
    /// The run has to stop. The call does not return to the adapter.
    Halt(Halt),
}

impl From<Halt> for CallError {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

/// A program that an adapter wants to run in the project's directory, inside the sandbox.
pub struct ProgramRequest {
    /// The program's name or path.
    pub program: String,
    /// The arguments.
    pub args: Vec<String>,
    /// Variables to set.
    pub env: Vec<(String, String)>,
    /// Variables that hold JSON, each to be merged into what the user has in it.
    pub merged_env: Vec<(String, String)>,
    /// Variables to withhold.
    pub unset: Vec<String>,
    /// The text for its standard input.
    pub stdin: Option<String>,
    /// The plugin that is to read its output.
    pub parser: String,
    /// Whether it prints nothing until it has finished, so that silence is no sign of a hang.
    pub prints_at_end: bool,
    /// Whether it needs a terminal.
    pub terminal: bool,
}

/// One of the processes that [`AttemptHost::start_process`] has started.
///
/// Wasmtime lets no plugin forge a handle, so the host only gets back ids that it has returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProcessId(pub u32);

/// What an adapter finds when it waits for a process's next line.
pub enum ProcessOutput {
    /// A line of standard output, without its ending.
    Line(String),
    /// No line has come within the time limit.
    Timeout,
    /// The host is ending the attempt, and the adapter should ask the program to stop.
    Ending,
    /// The process has ended, and all its lines have been read.
    Exited(Exit),
}

/// An HTTP POST that an adapter wants to send.
pub struct HttpRequest {
    /// Where it goes.
    pub url: String,
    /// The headers' names and values.
    pub headers: Vec<(String, String)>,
    /// The name of the header that is to carry the API key, and the text to put before the key.
    pub key_header: Option<(String, String)>,
    /// The body.
    pub body: String,
}

/// The part of an HTTP response that comes before the body.
#[derive(Default)]
pub struct ResponseHead {
    /// The status code.
    pub status: u16,
    /// The headers' names and values.
    pub headers: Vec<(String, String)>,
}

/// The result of a tool call.
pub struct ToolOutput {
    /// Whether the call went well.
    pub ok: bool,
    /// What to tell the model.
    pub output: String,
}
