//! The client of the user's own MCP servers, the *upstreams*, whose tools agents get as the host's.

mod connection;
mod server;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use ralph_model::{Diagnostic, ToolSettings};
use ralph_process::Sandbox;
use ralph_util::lock;
use serde_json::{Value, json};

use self::connection::{Connection, ServerError};
pub(crate) use self::server::AGENT_PREFIX;
use self::server::{Timing, Upstream};

/// The user's servers that have started. They are ended when this is dropped.
#[derive(Default)]
pub struct Upstreams {
    servers: Vec<Arc<Upstream>>,
    /// A thread for each server, which probes it and restarts it.
    monitors: Mutex<Vec<JoinHandle<()>>>,
}

/// What came of starting a server: its name, and the names of its tools or why it has none.
pub type Checked = (String, Result<Vec<String>, Diagnostic>);

impl Upstreams {
    /// Starts all the servers at once, and keeps those that work. Also returns how each has fared.
    pub fn start(
        settings: &ToolSettings,
        sandbox: &Sandbox,
        project: &Path,
    ) -> Result<(Self, Vec<Checked>), Diagnostic> {
        let timing = Timing::from_variables()?;
        let opened: Vec<_> = thread::scope(|scope| {
            let threads = Vec::from_iter(settings.mcp_servers.values().map(|server| {
                scope.spawn(move || Connection::open(server, sandbox, project, timing.start))
            }));
            threads.into_iter().flat_map(|it| it.join()).collect()
        });
        let mut upstreams = Self::default();
        let mut checked = Vec::new();
        for ((name, server), opened) in settings.mcp_servers.iter().zip(opened) {
            let tools = match opened {
                Ok(connection) => {
                    let upstream =
                        Upstream::new(name, server, sandbox, project, timing, connection);
                    Ok(upstreams.add(upstream)?)
                }
                Err(error) => Err(unusable(name, &error)),
            };
            checked.push((name.clone(), tools));
        }
        Ok((upstreams, checked))
    }

    /// Starts to monitor a server, and returns the names of its tools.
    fn add(&mut self, upstream: Upstream) -> std::io::Result<Vec<String>> {
        let names = upstream
            .tools
            .iter()
            .map(|(name, _)| name.clone())
            .collect();
        let upstream = Arc::new(upstream);
        self.servers.push(Arc::clone(&upstream));
        let monitor = thread::Builder::new().spawn(move || upstream.monitor())?;
        lock(&self.monitors).push(monitor);
        Ok(names)
    }

    /// Ends the servers. Their processes are gone when this returns.
    pub fn end(&self) {
        let monitors = std::mem::take(&mut *lock(&self.monitors));
        for (server, monitor) in self.servers.iter().zip(&monitors) {
            server.cancel();
            monitor.thread().unpark();
        }
        for monitor in monitors {
            let _ = monitor.join();
        }
    }

    /// Returns the definitions of all the servers' tools, under the names that agents call them.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = Value> {
        let tools = self.servers.iter().flat_map(|server| &server.tools);
        tools.map(|(name, tool)| {
            let description = tool.description.as_deref().unwrap_or_default();
            json!({"name": name, "description": description, "inputSchema": tool.input_schema})
        })
    }

    /// Returns the server that has the tool which agents call `name`, and its own name for that.
    pub(crate) fn find(&self, name: &str) -> Option<(&Upstream, &str)> {
        self.servers.iter().find_map(|server| {
            let (_, tool) = server.tools.iter().find(|(public, _)| public == name)?;
            Some((&**server, &*tool.name))
        })
    }
}

impl Drop for Upstreams {
    fn drop(&mut self) {
        self.end();
    }
}

fn unusable(name: &str, error: &ServerError) -> Diagnostic {
    Diagnostic::new(
        format!("the MCP server `{name}` {error}"),
        "Correct its entry in `mcp.toml`. With `RALPH_MCP_STRICT=0` a run goes on without it.",
    )
}
