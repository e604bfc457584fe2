//! Keeps the user's own servers running, and offers their tools as ours.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ralph_model::{Diagnostic, McpServer, ToolSettings, digest, text};
use ralph_process::{Load, Next, Sandbox, Watcher};
use rmcp::model::{CallToolRequestParams, Tool};
use serde_json::{Map, Value, json};

use super::connection::{Connection, cause, wait};
use crate::reply::Answer;
use crate::{Reply, lock};

const USUAL_RESTARTS: u32 = 1000;
const USUAL_CALL_SECONDS: u64 = 300;
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

/// A server elsewhere may count requests, so it is probed this much less often.
const HTTP_FACTOR: u32 = 15;

/// They are ended when this is dropped.
#[derive(Default)]
pub struct Upstreams {
    servers: Vec<Arc<Upstream>>,
    supervisors: Mutex<Vec<JoinHandle<()>>>,
}

/// A server's name, and its tools or why it has none.
pub type Checked = (String, Result<Vec<String>, Diagnostic>);

#[derive(Clone, Copy)]
struct Timing {
    start: Duration,
    probe: Duration,
    period: Duration,
}

pub(crate) struct Upstream {
    name: String,
    server: McpServer,
    sandbox: Sandbox,
    project: PathBuf,
    timing: Timing,
    /// By the names that agents call them, as they were when the run began.
    tools: Vec<(String, Tool)>,
    life: Mutex<Life>,
    is_ending: AtomicBool,
}

struct Life {
    /// The error completes "The server ...".
    connection: Result<Arc<Connection>, String>,
    restarts: u32,
    /// Restarts since it last answered a probe, and the time of the last.
    streak: Option<(u32, Instant)>,
}

impl Upstreams {
    /// Has those that work.
    pub fn start(
        settings: &ToolSettings,
        sandbox: &Sandbox,
        project: &Path,
    ) -> Result<(Self, Vec<Checked>), Diagnostic> {
        let (timing, mut running, mut checked) =
            (Timing::from_variables()?, Self::default(), Vec::new());
        let opened: Vec<_> = std::thread::scope(|scope| {
            let open = |server| {
                scope.spawn(move || Connection::open(server, sandbox, project, timing.start))
            };
            Vec::from_iter(settings.mcp_servers.values().map(open))
                .into_iter()
                .flat_map(|it| it.join())
                .collect()
        });
        for ((name, server), opened) in settings.mcp_servers.iter().zip(opened) {
            let hint = "Correct its entry in `mcp.toml`. With `RALPH_MCP_STRICT=0` a run goes on without it.";
            let connection = match opened {
                Ok(connection) => connection,
                Err(fault) => {
                    checked.push((
                        name.clone(),
                        Err(Diagnostic::new(
                            format!("the MCP server `{name}` {fault}"),
                            hint,
                        )),
                    ));
                    continue;
                }
            };
            let upstream = Arc::new(Upstream {
                name: name.clone(),
                server: server.clone(),
                sandbox: sandbox.clone(),
                project: project.to_owned(),
                timing,
                tools: connection
                    .tools
                    .iter()
                    .map(|it| (public_name(name, &it.name), it.clone()))
                    .collect(),
                life: Mutex::new(Life {
                    connection: Ok(Arc::new(connection)),
                    restarts: 0,
                    streak: None,
                }),
                is_ending: AtomicBool::new(false),
            });
            checked.push((
                name.clone(),
                Ok(upstream.tools.iter().map(|it| it.0.clone()).collect()),
            ));
            running.servers.push(Arc::clone(&upstream));
            lock(&running.supervisors)
                .push(std::thread::Builder::new().spawn(move || upstream.supervise())?);
        }
        Ok((running, checked))
    }

    /// Their processes are gone when this returns.
    pub fn end(&self) {
        let supervisors = std::mem::take(&mut *lock(&self.supervisors));
        self.servers
            .iter()
            .for_each(|it| it.is_ending.store(true, Ordering::Relaxed));
        supervisors.iter().for_each(|it| it.thread().unpark());
        supervisors.into_iter().for_each(|it| _ = it.join());
    }

    pub(crate) fn definitions(&self) -> Vec<Value> {
        let definition = |(name, tool): &(String, Tool)| json!({"name": name, "description": tool.description.as_deref().unwrap_or_default(), "inputSchema": tool.input_schema});
        self.servers
            .iter()
            .flat_map(|it| &it.tools)
            .map(definition)
            .collect()
    }

    /// With its own name for the tool.
    pub(crate) fn find(&self, name: &str) -> Option<(&Upstream, &str)> {
        self.servers.iter().find_map(|upstream| {
            Some((
                &**upstream,
                &*upstream.tools.iter().find(|it| it.0 == name)?.1.name,
            ))
        })
    }
}

impl Drop for Upstreams {
    fn drop(&mut self) {
        self.end();
    }
}

impl Upstream {
    /// A call that fails is not made again, since it may have had its effect.
    pub(crate) fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        watcher: &mut dyn Watcher,
    ) -> Answer {
        let (name, mut halt) = (&self.name, None);
        let mut life = lock(&self.life);
        let connection = self
            .live(&mut life)
            .map_err(|fault| format!("The server `{name}` {fault}."))?;
        connection.calls.fetch_add(1, Ordering::Relaxed);
        drop(life);
        let is_called_off = || {
            !matches!(
                watcher.tick(&Load::default).map_err(|it| halt = Some(it)),
                Ok(Next::After(_))
            ) || self.is_called_off()
        };

        let answer = wait(
            connection
                .client
                .call_tool(CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments)),
            Duration::from_secs(
                self.server
                    .timeout_seconds
                    .map_or(USUAL_CALL_SECONDS, |it| it.get().into()),
            ),
            is_called_off,
        );
        connection.calls.fetch_sub(1, Ordering::Relaxed);
        halt.map_or(Ok(()), Err)?;
        let result = answer.ok_or(format!("The server `{name}` did not answer in time."))?;
        let result = result.map_err(|error| {
            format!(
                "The server `{name}` failed: {}. It may work if you call again.",
                cause(&error)
            )
        })?;
        Ok(Reply {
            blocks: result.content.iter().map(|it| json!(it)).collect(),
            structured: result.structured_content,
            is_error: result.is_error == Some(true),
        })
    }

    fn supervise(&self) {
        let period = self.timing.period
            * if self.server.url.is_some() {
                HTTP_FACTOR
            } else {
                1
            };
        loop {
            std::thread::park_timeout(period);
            if self.is_called_off() {
                return lock(&self.life).connection.iter().for_each(|it| it.close());
            }
            let _ = self.live(&mut lock(&self.life));
        }
    }

    /// One that has just answered a probe, has just been made, or is at work.
    fn live(&self, life: &mut Life) -> Result<Arc<Connection>, String> {
        let fault = match life.connection.clone() {
            // A server with one thread answers no probe during a call.
            Ok(connection) if connection.calls.load(Ordering::Relaxed) > 0 => {
                return Ok(connection);
            }
            Ok(connection) => {
                let Some(fault) = connection.probe(self.timing.probe, || self.is_called_off())
                else {
                    life.streak = None;
                    return Ok(connection);
                };
                connection.close();
                life.connection = Err(fault.to_owned());
                fault.to_owned()
            }
            Err(fault) => fault,
        };
        let is_too_soon = life.streak.is_some_and(|(count, at)| {
            count > 1
                && at.elapsed() < (self.timing.period * 2u32.pow(count.min(16))).min(LONGEST_PAUSE)
        });
        if self.is_called_off() || is_too_soon {
            Err(fault)
        } else {
            self.restart(life, &fault)
        }
    }

    fn restart(&self, life: &mut Life, fault: &str) -> Result<Arc<Connection>, String> {
        let (name, budget) = (
            &self.name,
            self.server.max_restarts.unwrap_or(USUAL_RESTARTS),
        );
        let report = |outcome: String| {
            self.sandbox.report(&Diagnostic {
                message: format!("the MCP server `{name}` {fault}, and {outcome}"),
                hint: None,
            })
        };
        life.restarts = life.restarts.saturating_add(1);
        if life.restarts > budget {
            let outcome = format!(
                "is left stopped after {}",
                text::count(budget as usize, "restart")
            );
            if life.restarts - 1 == budget {
                report(outcome.clone());
            }
            return Err(outcome);
        }
        life.connection = Connection::open(
            &self.server,
            &self.sandbox,
            &self.project,
            self.timing.start,
        )
        .map(Arc::new);
        life.streak = Some((life.streak.map_or(1, |it| it.0 + 1), Instant::now()));
        // A thousand lines would bury the rest of the receipt.
        if life.restarts <= 5 || life.restarts.is_power_of_two() {
            report(format!(
                "restart {} {}",
                life.restarts,
                if life.connection.is_ok() {
                    "brought it back"
                } else {
                    "failed"
                }
            ));
        }
        life.connection.clone()
    }

    fn is_called_off(&self) -> bool {
        self.is_ending.load(Ordering::Relaxed) || self.sandbox.interrupt().is_urgent()
    }
}

impl Timing {
    fn from_variables() -> Result<Self, Diagnostic> {
        let read = |name: &str, usual: u32| {
            let given = std::env::var(name)
                .ok()
                .filter(|it| !it.is_empty())
                .map_or(Some(usual), |it| {
                    it.trim().parse().ok().filter(|it| *it > 0)
                });
            let fault = || {
                Diagnostic::new(
                    format!("`{name}` is no number of milliseconds"),
                    "Give it 1 or more, or unset it.",
                )
            };
            given
                .map(|it| Duration::from_millis(it.into()))
                .ok_or_else(fault)
        };
        Ok(Self {
            start: read("RALPH_MCP_PREFLIGHT_TIMEOUT_MS", 30_000)?,
            probe: read("RALPH_MCP_PROBE_TIMEOUT_MS", 5000)?,
            period: read("RALPH_MCP_SUPERVISION_INTERVAL_MS", 2000)?,
        })
    }
}

/// Providers refuse a whole request for one name with a dot, or with more than 64 characters.
/// Agents put their own prefix before it, of which `mcp__ralph__` is the longest.
fn public_name(server: &str, tool: &str) -> String {
    let name = format!("ralph_upstream__{server}__{tool}");
    let plain = name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_");
    if plain == name && name.len() <= 64 - "mcp__ralph__".len() {
        name
    } else {
        format!("{}_{}", text::head(&plain, 45), &digest(&name)[..6])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_leaves_room_for_an_agents_prefix_and_stays_its_own() {
        let names = Vec::from_iter((1..80).map(|length| public_name("docs", &"a".repeat(length))));
        assert!(
            names
                .iter()
                .all(|name| format!("mcp__ralph__{name}").len() <= 64)
        );
        assert_eq!(
            std::collections::BTreeSet::from_iter(&names).len(),
            names.len()
        );
    }
}
