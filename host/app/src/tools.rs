//! Starts what `mcp.toml` asks for: the settings of ralph's tools, and the user's own MCP servers.

use std::path::Path;
use std::sync::Arc;

use ralph_config::Configuration;
use ralph_model::{Diagnostic, ToolSettings};
use ralph_process::Sandbox;
use ralph_tools::Services;
use ralph_tools::mcp::{Checked, Upstreams};
use ralph_util::env::switch_variable;

use crate::app::App;
use crate::checkout::UserCheckout;

/// Reads `mcp.toml`, and sends the front end the warnings about that file.
pub fn settings(app: &App, configuration: &mut Configuration) -> Result<ToolSettings, Diagnostic> {
    let others = configuration.warnings.len();
    let settings = configuration.tools();
    app.warn_of_each(configuration.warnings.drain(others..));
    settings
}

/// Starts the user's servers. One that does not work is an error, unless `RALPH_MCP_STRICT` is off.
pub fn start(
    app: &App,
    settings: ToolSettings,
    sandbox: &Sandbox,
    project: &Path,
) -> Result<Arc<Services>, Diagnostic> {
    let (upstreams, checked) = Upstreams::start(&settings, sandbox, project)?;
    for error in checked.into_iter().filter_map(|(_, tools)| tools.err()) {
        if switch_variable("RALPH_MCP_STRICT") != Some(false) {
            return Err(error);
        }
        app.warn(format!("going on without it, since {error}"));
    }
    Ok(Arc::new(Services {
        settings,
        upstreams,
    }))
}

/// Starts each of the user's servers only to ask it for its tools.
pub fn try_servers(
    app: &App,
    configuration: &mut Configuration,
) -> Result<Vec<Checked>, Diagnostic> {
    let settings = settings(app, configuration)?;
    if settings.mcp_servers.is_empty() {
        return Ok(Vec::new());
    }
    let sandbox = app.sandbox(&configuration.sandbox())?.apart_from_runs();
    let sandbox = UserCheckout::for_commands(app, sandbox)?.sandbox;
    let (_, checked) = Upstreams::start(&settings, &sandbox, &app.project.root)?;
    app.warn_of_incidents(&sandbox);
    Ok(checked)
}
