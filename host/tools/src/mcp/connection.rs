//! One life of one of the user's servers.

use std::io::{self, PipeWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use ralph_model::{Channel, Diagnostic, Halt, Host, McpServer, text};
use ralph_process::{Command, Load, Next, Sandbox, Watcher};
use rmcp::model::{ClientRequest, ListToolsRequest, ProtocolVersion, Tool};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{RoleClient, ServiceError};
use tokio::net::unix::pipe;

use super::runtime;

/// How soon a process is ended once it is not wanted.
const PATIENCE: Duration = Duration::from_millis(250);
const UNREACHED: &str = "cannot be reached";
const REFUSED: &str = "refused the greeting";
const MOST_PAGES: usize = 200;

pub(super) struct Connection {
    pub client: RunningService<RoleClient, ()>,
    pub tools: Vec<Tool>,
    /// Those that are waiting for an answer.
    pub calls: AtomicUsize,
    is_unwanted: Arc<AtomicBool>,
    process: std::sync::Mutex<Option<JoinHandle<String>>>,
}

impl Connection {
    /// The error completes "The server ...".
    pub(super) fn open(
        server: &McpServer,
        sandbox: &Sandbox,
        project: &Path,
        limit: Duration,
    ) -> Result<Self, String> {
        let open = |lifecycle| Self::open_with(lifecycle, server, sandbox, project, limit);
        let newest = || ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        };
        // Some older programs die of a request that they do not know.
        match server
            .url
            .is_none()
            .then(|| open(ClientLifecycleMode::Initialize))
        {
            Some(Err(fault)) if fault.starts_with(REFUSED) => open(newest()),
            opened => opened.unwrap_or_else(|| open(newest())),
        }
    }

    fn open_with(
        lifecycle: ClientLifecycleMode,
        server: &McpServer,
        sandbox: &Sandbox,
        project: &Path,
        limit: Duration,
    ) -> Result<Self, String> {
        let (runtime, is_unwanted) = (
            runtime().map_err(unstarted)?,
            Arc::new(AtomicBool::new(false)),
        );
        let _within = runtime.enter();
        let (greeted, process) = match &server.url {
            Some(url) => (
                greet(over_http(url, server, sandbox)?, lifecycle, limit, sandbox),
                None,
            ),
            None => {
                let (pipes, process) =
                    start(server, sandbox, project, Arc::clone(&is_unwanted)).map_err(unstarted)?;
                (greet(pipes, lifecycle, limit, sandbox), Some(process))
            }
        };
        match greeted {
            Ok((client, tools)) => Ok(Self {
                client,
                tools,
                calls: AtomicUsize::new(0),
                is_unwanted,
                process: process.into(),
            }),
            Err(fault) => {
                is_unwanted.store(true, Ordering::Relaxed);
                Err(process
                    .and_then(|it| it.join().ok())
                    .filter(|it| !it.is_empty())
                    .map_or(fault.clone(), |ending| {
                        if fault.starts_with(UNREACHED) {
                            format!("{UNREACHED}: {ending}")
                        } else {
                            format!("{fault}; {ending}")
                        }
                    }))
            }
        }
    }

    /// `None` if it answers, even with an error. Otherwise, what completes "The server ...".
    pub(super) fn probe(
        &self,
        limit: Duration,
        is_called_off: impl Fn() -> bool,
    ) -> Option<&'static str> {
        let asked = self
            .client
            .send_request(ClientRequest::ListToolsRequest(ListToolsRequest::default()));
        match wait(asked, limit, is_called_off) {
            Some(Ok(_) | Err(ServiceError::McpError(_))) => None,
            Some(Err(_)) => Some("had gone"),
            None => Some("had stopped answering"),
        }
    }

    /// Its process has ended when this returns, and any call to it fails.
    pub(super) fn close(&self) {
        self.is_unwanted.store(true, Ordering::Relaxed);
        self.client.cancellation_token().cancel();
        crate::lock(&self.process).take().map(JoinHandle::join);
    }
}

/// `None` if the time is up, or it is called off.
pub(super) fn wait<T>(
    work: impl Future<Output = T>,
    limit: Duration,
    mut is_called_off: impl FnMut() -> bool,
) -> Option<T> {
    runtime().ok()?.block_on(async {
        let mut work = std::pin::pin!(tokio::time::timeout(limit, work));
        while !is_called_off() {
            if let Ok(done) = tokio::time::timeout(PATIENCE, &mut work).await {
                return done.ok();
            }
        }
        None
    })
}

fn greet<T, E, A>(
    transport: T,
    lifecycle: ClientLifecycleMode,
    limit: Duration,
    sandbox: &Sandbox,
) -> Result<(RunningService<RoleClient, ()>, Vec<Tool>), String>
where
    T: IntoTransport<RoleClient, E, A>,
    E: std::error::Error + Send + Sync + 'static,
{
    let greeting = async {
        let client =
            ().serve_with_lifecycle(transport, lifecycle)
                .await
                .map_err(|error| {
                    format!(
                        "{}: {}",
                        if matches!(error, ClientInitializeError::JsonRpcError(_)) {
                            REFUSED
                        } else {
                            UNREACHED
                        },
                        cause(&error)
                    )
                })?;
        match client.list_all_tools_with_max_pages(MOST_PAGES).await {
            Ok(listed) => Ok((client, listed.items)),
            Err(error) => Err(format!("did not list its tools: {}", cause(&error))),
        }
    };
    wait(greeting, limit, || sandbox.interrupt().is_urgent()).unwrap_or_else(|| {
        Err(format!(
            "did not answer within {}",
            text::duration(limit.as_millis().try_into().unwrap_or(u64::MAX))
        ))
    })
}

/// Without the address, which may hold a key.
pub(super) fn cause(error: &dyn std::error::Error) -> String {
    let text = std::iter::successors(Some(error), |it| it.source())
        .last()
        .unwrap_or(error)
        .to_string();
    let words = text.split(' ').map(|it| {
        if it.contains("://") {
            "(its address)"
        } else {
            it
        }
    });
    text::headline(&Vec::from_iter(words).join(" "), 300)
}

fn over_http(
    url: &str,
    server: &McpServer,
    sandbox: &Sandbox,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    let host = url.parse::<Host>().map_err(|error| error.to_string())?;
    if !sandbox.may_reach(&host) {
        return Err(format!("is at `{host}`, which is not in `sandbox.network`"));
    }
    let header = |(name, value): (&String, &String)| {
        name.parse()
            .ok()
            .zip(value.parse().ok())
            .ok_or(format!("cannot be sent the header `{name}`"))
    };
    let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(
        server
            .headers
            .iter()
            .map(header)
            .collect::<Result<_, _>>()?,
    );
    // A redirect could lead off the list of hosts.
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let client = if host.is_loopback() {
        client.no_proxy()
    } else {
        client
    };
    Ok(StreamableHttpClientTransport::with_client(
        client.build().map_err(unstarted)?,
        config,
    ))
}

/// The thread gives how the process ended.
fn start(
    server: &McpServer,
    sandbox: &Sandbox,
    project: &Path,
    is_unwanted: Arc<AtomicBool>,
) -> io::Result<((pipe::Receiver, pipe::Sender), JoinHandle<String>)> {
    let ((stdin, requests), (replies, stdout)) = (io::pipe()?, io::pipe()?);
    let pipes = (
        pipe::Receiver::from_owned_fd(replies.into())?,
        pipe::Sender::from_owned_fd(requests.into())?,
    );
    let command = Command::new(server.command.clone().unwrap_or_default(), project)
        .args(&server.args)
        .stdin_from(stdin.into());
    let (command, sandbox) = (
        server
            .env
            .iter()
            .fold(command, |command, (name, value)| command.env(name, value)),
        sandbox.needing_programs(&[server.command.as_slice(), &server.args].concat(), project),
    );
    let process = std::thread::Builder::new().spawn(move || {
        let mut output = Output {
            stdout,
            stderr: String::new(),
            is_unwanted,
        };
        let ending = match sandbox.run(&command, &mut output) {
            Ok(ralph_model::Exit::EndedByHost) | Err(ralph_process::ProcessError::Halt(_)) => None,
            Ok(exit) => Some(format!("it {exit}")),
            Err(error) => Some(Diagnostic::from_error(&error).message),
        };
        let said = Some(output.stderr.trim())
            .filter(|it| !it.is_empty())
            .map(|it| format!("it said: {it}"));
        Vec::from_iter(ending.into_iter().chain(said)).join("; ")
    })?;
    Ok((pipes, process))
}

fn unstarted(error: impl std::error::Error) -> String {
    format!("cannot be started: {error}")
}

struct Output {
    stdout: PipeWriter,
    /// Its end.
    stderr: String,
    is_unwanted: Arc<AtomicBool>,
}

impl Watcher for Output {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        match channel {
            Channel::Stdout => self.stdout.write_all(bytes)?,
            Channel::Stderr => {
                self.stderr = text::tail(
                    &format!("{}{}", self.stderr, String::from_utf8_lossy(bytes)),
                    600,
                )
                .to_owned()
            }
        }
        Ok(())
    }

    fn tick(&mut self, _: &dyn Fn() -> Load) -> Result<Next, Halt> {
        Ok(if self.is_unwanted.load(Ordering::Relaxed) {
            Next::End
        } else {
            Next::After(PATIENCE)
        })
    }
}
