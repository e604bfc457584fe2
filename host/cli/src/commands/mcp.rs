//! `ralph mcp`, which serves the tools outside any run, and `--check-mcp`.

use std::net::{TcpListener, ToSocketAddrs};
use std::sync::Arc;

use ralph_app::mcp_server;
use ralph_app::mcp_server::TOKEN_VARIABLE;
use ralph_config::Flags;
use ralph_model::Diagnostic;
use ralph_model::text::count;
use ralph_tools::mcp;
use ralph_tools::mcp::Endpoint;
use serde_json::json;

use crate::args::{Format, McpArgs};
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

/// Serves the tools on standard input and output, or over HTTP until it is interrupted.
pub(crate) fn serve(args: &McpArgs) -> CommandResult {
    let token = std::env::var_os(TOKEN_VARIABLE).unwrap_or_default();
    let token = Some(token.to_string_lossy().trim().to_owned()).filter(|it| !it.is_empty());
    let listener = (!args.stdio)
        .then(|| listen(args, token.is_some()))
        .transpose()?;
    let directory = args
        .workspace
        .clone()
        .map_or_else(ralph_app::current_dir, Ok)?;
    let directory = ralph_app::named_dir(&directory, "Correct `--workspace`.")?;
    let app = terminal::app_in(&directory)?;
    app.interrupt.listen_urgently()?;
    let toolbox = mcp_server::toolbox(&app, directory)?;
    let sandbox = toolbox.sandbox.clone();
    let services = Arc::clone(&toolbox.services);
    // As with `--json`, no header is printed that would list the gaps.
    display::warn_about_sandbox(&sandbox, Format { json: true });
    match listener {
        None => mcp::serve_stdio(toolbox)?,
        Some(listener) => {
            let endpoint = Endpoint::open(listener, token, toolbox)?;
            display::line(&endpoint.url());
            app.interrupt.wait();
        }
    }
    services.upstreams.end();
    // A connection that is still open holds the sandbox, which would otherwise clean up by itself.
    sandbox.remove_temp_dir();
    app.warn_of_incidents(&sandbox);
    Ok(Status::Done)
}

fn listen(
    McpArgs { host, port, .. }: &McpArgs,
    has_token: bool,
) -> Result<TcpListener, Diagnostic> {
    let failed = |error| {
        let message = format!("failed to listen on `{host}`, port {port}: {error}");
        Diagnostic::new(message, "Choose another `--host` or `--port`.")
    };
    let addresses = (host.trim_matches(['[', ']']), *port).to_socket_addrs();
    let addresses = Vec::from_iter(addresses.map_err(failed)?);
    if !has_token && addresses.iter().any(|it| !it.ip().is_loopback()) {
        return Err(Diagnostic::new(
            format!("at `{host}`, anyone on the network could run commands here"),
            format!("Set `{TOKEN_VARIABLE}`, or leave out `--host`."),
        ));
    }
    TcpListener::bind(&addresses[..]).map_err(failed)
}

/// Checks `mcp.toml`, and that each of the user's servers answers.
pub(crate) fn check(flags: &Flags, format: Format) -> CommandResult {
    let app = terminal::app()?;
    let servers = ralph_app::tools::try_servers(&app, &mut app.configuration(flags)?)?;
    let listed = servers.iter().map(|(name, tools)| {
        let error = tools.as_ref().err().map(|it| &it.message);
        json!({"name": name, "tools": tools.as_ref().ok(), "error": error})
    });
    format.json_or_else(&json!({"servers": Vec::from_iter(listed)}), || {
        let how_many = count(servers.len(), "server");
        display::line(&format!("The MCP settings are valid, with {how_many}."));
        for (name, tools) in &servers {
            match tools.as_ref().map(|it| count(it.len(), "tool")) {
                Ok(tools) => display::line(&format!("`{name}` answers, with {tools}.")),
                Err(error) => display::error(error),
            }
        }
    });
    Ok(Status::done_if(
        servers.iter().all(|(_, tools)| tools.is_ok()),
    ))
}
