//! One of the user's servers for the length of a run: calls its tools, and restarts it as needed.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ralph_model::{Diagnostic, McpServer, digest, text};
use ralph_process::{Load, Next, Sandbox, Watcher};
use ralph_util::lock;
use rmcp::model::{CallToolRequestParams, Tool};
use serde_json::{Map, Value, json};

use super::connection::{Connection, ServerError, block_on, root_cause};
use crate::reply::{Reply, ToolResult};

/// The longest prefix that an agent puts before the name of one of the host's tools.
pub(crate) const AGENT_PREFIX: &str = "mcp__ralph__";
const DEFAULT_MAX_RESTARTS: u32 = 1000;
const DEFAULT_CALL_SECONDS: u64 = 300;
/// The longest wait before a server that keeps failing is restarted again.
const MAX_BACKOFF: Duration = Duration::from_mins(1);
/// How much less often a server on HTTP is probed, since it may count requests.
const HTTP_PERIOD_FACTOR: u32 = 15;

/// The time limits for servers.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// How long a server has to start and list its tools.
    pub start: Duration,
    /// How long a server has to answer a probe.
    probe: Duration,
    /// The time between probes.
    period: Duration,
}

impl Timing {
    /// Reads the limits from the variables that can set them.
    pub(super) fn from_variables() -> Result<Self, Diagnostic> {
        let read = |name: &str, default_ms: u32| {
            let setting = std::env::var(name).unwrap_or_default();
            match setting.trim().parse::<u32>() {
                _ if setting.is_empty() => Ok(Duration::from_millis(default_ms.into())),
                Ok(ms @ 1..) => Ok(Duration::from_millis(ms.into())),
                _ => Err(Diagnostic::new(
                    format!("`{name}` is no number of milliseconds"),
                    "Give it 1 or more, or unset it.",
                )),
            }
        };
        Ok(Self {
            start: read("RALPH_MCP_PREFLIGHT_TIMEOUT_MS", 30_000)?,
            probe: read("RALPH_MCP_PROBE_TIMEOUT_MS", 5000)?,
            period: read("RALPH_MCP_SUPERVISION_INTERVAL_MS", 2000)?,
        })
    }
}

/// One of the user's servers, through all its restarts.
pub(crate) struct Upstream {
    name: String,
    server: McpServer,
    sandbox: Sandbox,
    project: PathBuf,
    timing: Timing,
    /// The tools that it had when the run began, each with the name that agents call it.
    pub(super) tools: Vec<(String, Tool)>,
    health: Mutex<Health>,
    is_cancelled: AtomicBool,
}

/// The present state of a server.
struct Health {
    /// The connection, or why there is none.
    connection: Result<Arc<Connection>, ServerError>,
    /// How many times a restart has been needed, including the times when none was left.
    restarts: u32,
    /// How many restarts there have been since it last answered a probe, and the time of the last.
    streak: Option<(u32, Instant)>,
}

impl Upstream {
    /// Takes over a server to which `connection` has just been made.
    pub(super) fn new(
        name: &str,
        server: &McpServer,
        sandbox: &Sandbox,
        project: &Path,
        timing: Timing,
        connection: Connection,
    ) -> Self {
        let with_name = |tool: &Tool| (public_name(name, &tool.name), tool.clone());
        Self {
            name: name.to_owned(),
            server: server.clone(),
            sandbox: sandbox.clone(),
            project: project.to_owned(),
            timing,
            tools: connection.tools.iter().map(with_name).collect(),
            health: Mutex::new(Health {
                connection: Ok(Arc::new(connection)),
                restarts: 0,
                streak: None,
            }),
            is_cancelled: AtomicBool::new(false),
        }
    }

    /// Calls one of the server's tools. A call that fails is not made again, since it may have had
    /// its effect.
    pub(crate) fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        watcher: &mut dyn Watcher,
    ) -> ToolResult {
        let name = &self.name;
        let mut health = lock(&self.health);
        let connection = self.connect(&mut health);
        let connection = connection.map_err(|error| format!("The server `{name}` {error}."))?;
        // The call is counted under the lock, so that no probe can come between.
        connection.calls.fetch_add(1, Ordering::Relaxed);
        drop(health);

        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let seconds = self.server.timeout_seconds;
        let seconds = seconds.map_or(DEFAULT_CALL_SECONDS, |it| it.get().into());
        let mut tick = Ok(Next::End);
        let call = connection.client.call_tool(request);
        let result = block_on(call, Duration::from_secs(seconds), || {
            tick = watcher.tick(&Load::default);
            !matches!(tick, Ok(Next::After(_))) || self.is_cancelled()
        });
        connection.calls.fetch_sub(1, Ordering::Relaxed);
        tick?;
        let result = result.ok_or(format!("The server `{name}` did not answer in time."))?;
        let result = result.map_err(|error| {
            let cause = root_cause(&error);
            format!("The server `{name}` failed: {cause}. It may work if you call again.")
        })?;
        Ok(Reply {
            blocks: result.content.iter().map(|block| json!(block)).collect(),
            structured: result.structured_content,
            is_error: result.is_error == Some(true),
        })
    }

    /// Keeps the server running until it is cancelled, and then ends it. Unparking the thread makes
    /// it notice at once.
    pub(super) fn monitor(&self) {
        let period = match self.server.url {
            Some(_) => self.timing.period * HTTP_PERIOD_FACTOR,
            None => self.timing.period,
        };
        loop {
            std::thread::park_timeout(period);
            if self.is_cancelled() {
                break;
            }
            // A restart is reported where it is made, and the next call finds any error again.
            let _ = self.connect(&mut lock(&self.health));
        }
        if let Ok(connection) = &lock(&self.health).connection {
            connection.close();
        }
    }

    /// Makes every call, probe and restart give up, and the monitor end.
    pub(super) fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed) || self.sandbox.interrupt().is_urgent()
    }

    /// Returns a connection that is busy or has just answered a probe. Otherwise it restarts the
    /// server, unless it is too soon for that.
    fn connect(&self, health: &mut Health) -> Result<Arc<Connection>, ServerError> {
        let error = match health.connection.clone() {
            // A server with one thread answers no probe during a call.
            Ok(busy) if busy.calls.load(Ordering::Relaxed) > 0 => return Ok(busy),
            Ok(idle) => {
                let Err(error) = idle.probe(self.timing.probe, || self.is_cancelled()) else {
                    health.streak = None;
                    return Ok(idle);
                };
                idle.close();
                health.connection = Err(error.clone());
                error
            }
            Err(error) => error,
        };
        let is_too_soon = health.streak.is_some_and(|(restarts, last)| {
            let backoff = self.timing.period * 2_u32.pow(restarts.min(16));
            restarts > 1 && last.elapsed() < backoff.min(MAX_BACKOFF)
        });
        if is_too_soon || self.is_cancelled() {
            return Err(error);
        }
        self.restart(health, &error)
    }

    /// Restarts the server after `cause`, if it has restarts left, and tells the user.
    fn restart(
        &self,
        health: &mut Health,
        cause: &ServerError,
    ) -> Result<Arc<Connection>, ServerError> {
        let report = |outcome: String| {
            let message = format!("the MCP server `{}` {cause}, and {outcome}", self.name);
            self.sandbox.report(&Diagnostic::without_hint(message));
        };
        let max_restarts = self.server.max_restarts.unwrap_or(DEFAULT_MAX_RESTARTS);
        health.restarts = health.restarts.saturating_add(1);
        let number = health.restarts;
        if number > max_restarts {
            let error = ServerError::OutOfRestarts(max_restarts);
            if number - 1 == max_restarts {
                report(error.to_string());
            }
            return Err(error);
        }
        tracing::debug!(server = self.name, number, "restarting an MCP server");
        let time_limit = self.timing.start;
        let opened = Connection::open(&self.server, &self.sandbox, &self.project, time_limit);
        health.connection = opened.map(Arc::new);
        let earlier = health.streak.map_or(0, |(restarts, _)| restarts);
        health.streak = Some((earlier + 1, Instant::now()));
        // A thousand lines would bury the rest of the receipt.
        if number <= 5 || number.is_power_of_two() {
            report(match health.connection {
                Ok(_) => format!("restart {number} brought it back"),
                Err(_) => format!("restart {number} failed"),
            });
        }
        health.connection.clone()
    }
}

/// Returns the name by which agents call a server's tool. Providers refuse a whole request for one
/// name with a dot, or with more than 64 characters, so such a name is cut and gets a digest.
fn public_name(server: &str, tool: &str) -> String {
    let name = format!("ralph_upstream__{server}__{tool}");
    let plain = name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_");
    if plain == name && AGENT_PREFIX.len() + name.len() <= 64 {
        name
    } else {
        format!("{}_{}", text::head(&plain, 45), &digest(&name)[..6])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_name_leaves_room_for_an_agents_prefix_and_stays_its_own() {
        let names = Vec::from_iter((1..80).map(|length| public_name("docs", &"a".repeat(length))));
        for name in &names {
            assert!(format!("mcp__ralph__{name}").len() <= 64, "{name}");
        }
        assert_eq!(BTreeSet::from_iter(&names).len(), names.len());
    }
}
