//! A connection to one of the user's servers, from its start or restart until it ends.

use std::error::Error;
use std::io::{self, PipeWriter, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use ralph_model::{Channel, Diagnostic, Exit, Halt, Host, McpServer, text};
use ralph_process::{Command, Load, Next, ProcessError, Sandbox, Watcher};
use ralph_util::lock;
use rmcp::model::{ClientRequest, ListToolsRequest, ProtocolVersion, Tool};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{RoleClient, ServiceError};
use tokio::net::unix::pipe;

use crate::sync::runtime;

/// How soon a wait or a process ends once it is cancelled.
const POLL_PERIOD: Duration = Duration::from_millis(250);
/// The most pages of tools that are read from one server.
const MAX_PAGES: usize = 200;
/// The bytes kept from the end of a process's standard error.
const STDERR_TAIL: usize = 600;

/// Why a server cannot be used. Each message completes "The server ...".
///
/// Causes are kept as text, from which [`root_cause`] has taken any address.
#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum ServerError {
    #[error("cannot be started: {0}")]
    Start(String),
    #[error("{0}")]
    InvalidUrl(String),
    #[error("is at `{0}`, which is not in `sandbox.network`")]
    HostNotAllowed(String),
    #[error("cannot be sent the header `{0}`")]
    InvalidHeader(String),
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    #[error("refused the greeting: {0}")]
    HandshakeRefused(String),
    #[error("did not list its tools: {0}")]
    ListTools(String),
    #[error("did not answer within {}", text::duration(.0.as_millis() as u64))]
    Timeout(Duration),
    /// Another error, with how the server's process ended and what it last printed.
    #[error("{0}; {1}")]
    Ended(Box<Self>, String),
    #[error("had gone")]
    Gone,
    #[error("had stopped answering")]
    Unresponsive,
    #[error("is left stopped after {}", text::count(*.0 as usize, "restart"))]
    OutOfRestarts(u32),
}

impl ServerError {
    fn start(error: impl Error) -> Self {
        Self::Start(error.to_string())
    }

    fn is_handshake_refused(&self) -> bool {
        match self {
            Self::Ended(error, _) => error.is_handshake_refused(),
            other => matches!(other, Self::HandshakeRefused(_)),
        }
    }
}

/// A session with a server that has listed its tools.
pub(super) struct Connection {
    pub client: RunningService<RoleClient, ()>,
    pub tools: Vec<Tool>,
    /// How many calls are waiting for an answer.
    pub calls: AtomicUsize,
    /// The server's process, if the host has started one, until it is ended.
    process: Mutex<Option<ServerProcess>>,
}

impl Connection {
    /// Starts or reaches a server, and lists its tools. Each handshake has `time_limit`.
    pub(super) fn open(
        server: &McpServer,
        sandbox: &Sandbox,
        project: &Path,
        time_limit: Duration,
    ) -> Result<Self, ServerError> {
        let _context = runtime().map_err(ServerError::start)?.enter();
        let newest = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        };
        if let Some(url) = &server.url {
            let transport = http_transport(url, server, sandbox)?;
            return Self::handshake(transport, newest, time_limit, sandbox);
        }
        let start = |lifecycle| {
            let started = ServerProcess::start(server, sandbox, project);
            let (process, pipes) = started.map_err(ServerError::start)?;
            match Self::handshake(pipes, lifecycle, time_limit, sandbox) {
                Ok(connection) => {
                    *lock(&connection.process) = Some(process);
                    Ok(connection)
                }
                Err(error) => Err(match (error, process.end()) {
                    (error, ending) if ending.is_empty() => error,
                    // The ending says more than a broken pipe does.
                    (ServerError::Unreachable(_), ending) => ServerError::Unreachable(ending),
                    (error, ending) => ServerError::Ended(Box::new(error), ending),
                }),
            }
        };
        // Some older programs die of a request that they do not know, so the old way comes first.
        match start(ClientLifecycleMode::Initialize) {
            Err(error) if error.is_handshake_refused() => start(newest),
            opened => opened,
        }
    }

    fn handshake<E: Error + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        lifecycle: ClientLifecycleMode,
        time_limit: Duration,
        sandbox: &Sandbox,
    ) -> Result<Self, ServerError> {
        let handshake = async {
            let client = ().serve_with_lifecycle(transport, lifecycle).await;
            let client = client.map_err(|error| match error {
                ClientInitializeError::JsonRpcError(_) => {
                    ServerError::HandshakeRefused(root_cause(&error))
                }
                _ => ServerError::Unreachable(root_cause(&error)),
            })?;
            let listed = client.list_all_tools_with_max_pages(MAX_PAGES).await;
            let listed = listed.map_err(|error| ServerError::ListTools(root_cause(&error)))?;
            Ok(Self {
                client,
                tools: listed.items,
                calls: AtomicUsize::new(0),
                process: Mutex::new(None),
            })
        };
        let opened = block_on(handshake, time_limit, || sandbox.interrupt().is_urgent());
        opened.unwrap_or(Err(ServerError::Timeout(time_limit)))
    }

    /// Checks that the server still answers. An answer that is an error will do.
    pub(super) fn probe(
        &self,
        time_limit: Duration,
        is_cancelled: impl Fn() -> bool,
    ) -> Result<(), ServerError> {
        let request = ClientRequest::ListToolsRequest(ListToolsRequest::default());
        match block_on(self.client.send_request(request), time_limit, is_cancelled) {
            Some(Ok(_) | Err(ServiceError::McpError(_))) => Ok(()),
            Some(Err(_)) => Err(ServerError::Gone),
            None => Err(ServerError::Unresponsive),
        }
    }

    /// Makes every call fail, and waits until the server's process has ended.
    pub(super) fn close(&self) {
        self.client.cancellation_token().cancel();
        if let Some(process) = lock(&self.process).take() {
            process.end();
        }
    }
}

/// Waits for a future. Returns `None` if the time is up, or `is_cancelled` says so first.
pub(super) fn block_on<T>(
    work: impl Future<Output = T>,
    time_limit: Duration,
    mut is_cancelled: impl FnMut() -> bool,
) -> Option<T> {
    runtime().ok()?.block_on(async {
        let mut work = std::pin::pin!(tokio::time::timeout(time_limit, work));
        while !is_cancelled() {
            if let Ok(done) = tokio::time::timeout(POLL_PERIOD, &mut work).await {
                return done.ok();
            }
        }
        None
    })
}

/// Returns the message of an error's innermost cause, without any URL, which may hold a key.
pub(super) fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    let message = error.to_string();
    let hide_url = |word| {
        if str::contains(word, "://") {
            "(its address)"
        } else {
            word
        }
    };
    let words = Vec::from_iter(message.split(' ').map(hide_url));
    text::headline(&words.join(" "), 300)
}

/// Makes the transport for a server on HTTP, if the sandbox allows its host.
///
/// This uses `reqwest`, unlike the rest of the crate, because the MCP library needs an
/// asynchronous client, and supports no other.
fn http_transport(
    url: &str,
    server: &McpServer,
    sandbox: &Sandbox,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, ServerError> {
    let host = url.parse::<Host>();
    let host = host.map_err(|error| ServerError::InvalidUrl(error.to_string()))?;
    if !sandbox.may_reach(&host) {
        return Err(ServerError::HostNotAllowed(host.to_string()));
    }
    let parse_header = |(name, value): (&String, &String)| match (name.parse(), value.parse()) {
        (Ok(name), Ok(value)) => Ok((name, value)),
        _ => Err(ServerError::InvalidHeader(name.clone())),
    };
    let headers: Result<_, _> = server.headers.iter().map(parse_header).collect();
    let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers?);
    // A redirect could lead off the list of hosts.
    let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if host.is_loopback() {
        client = client.no_proxy();
    }
    let client = client.build().map_err(ServerError::start)?;
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

/// A server's program, which a thread runs in the sandbox.
struct ServerProcess {
    is_cancelled: Arc<AtomicBool>,
    /// The thread, which returns how the program ended and what it last printed.
    thread: JoinHandle<String>,
}

impl ServerProcess {
    /// Starts the program. Also returns the pipes from its standard output and to its input.
    fn start(
        server: &McpServer,
        sandbox: &Sandbox,
        project: &Path,
    ) -> io::Result<(Self, (pipe::Receiver, pipe::Sender))> {
        let (stdin, requests) = io::pipe()?;
        let (replies, stdout) = io::pipe()?;
        let replies = pipe::Receiver::from_owned_fd(replies.into())?;
        let requests = pipe::Sender::from_owned_fd(requests.into())?;
        let program = server.command.clone().unwrap_or_default();
        let mut command = Command::new(program, project).args(&server.args);
        for (name, value) in &server.env {
            command = command.env(name, value);
        }
        let command = command.stdin_from(stdin.into());
        let words = [server.command.as_slice(), &server.args].concat();
        let sandbox = sandbox.allowlisting_programs(&words, project);
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let mut output = ServerOutput {
            stdout,
            stderr: String::new(),
            is_cancelled: Arc::clone(&is_cancelled),
        };
        let thread = std::thread::Builder::new().spawn(move || {
            let mut remarks = Vec::new();
            match sandbox.run(&command, &mut output) {
                Ok(Exit::EndedByHost) | Err(ProcessError::Halt(_)) => {}
                Ok(exit) => remarks.push(format!("it {exit}")),
                Err(error) => remarks.push(Diagnostic::from_error(&error).message),
            }
            if !output.stderr.trim().is_empty() {
                remarks.push(format!("it said: {}", output.stderr.trim()));
            }
            remarks.join("; ")
        })?;
        let process = Self {
            is_cancelled,
            thread,
        };
        Ok((process, (replies, requests)))
    }

    /// Ends the program and waits for it. Returns how it ended by itself, and what it last printed.
    fn end(self) -> String {
        self.is_cancelled.store(true, Ordering::Relaxed);
        self.thread.join().unwrap_or_default()
    }
}

/// A watcher that passes a server's standard output to the MCP library.
struct ServerOutput {
    stdout: PipeWriter,
    /// The end of its standard error.
    stderr: String,
    is_cancelled: Arc<AtomicBool>,
}

impl Watcher for ServerOutput {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        if channel == Channel::Stdout {
            return Ok(self.stdout.write_all(bytes)?);
        }
        self.stderr += &String::from_utf8_lossy(bytes);
        self.stderr = text::tail(&self.stderr, STDERR_TAIL).to_owned();
        Ok(())
    }

    fn tick(&mut self, _: &dyn Fn() -> Load) -> Result<Next, Halt> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Ok(Next::End);
        }
        Ok(Next::After(POLL_PERIOD))
    }
}
