//! `ralph mcp`, which serves the tools outside any run, and `--check-mcp`.

use std::net::{TcpListener, ToSocketAddrs};
use std::sync::Arc;

use ralph_config::{Configuration, Flags, read_text};
use ralph_model::Diagnostic;
use ralph_model::text::count;
use ralph_process::real_path;

use ralph_tools::mcp::{self, Checked, Endpoint, Upstreams};
use ralph_tools::{Access, Desk, State, Toolbox, Viewer};
use serde::Deserialize;
use serde_json::json;

use crate::args::{Format, McpArgs};
use crate::exit::Status;
use crate::machine::{AppContext, current_dir, variable};
use crate::site::RunCheckout;
use crate::{display, services};

const TOKEN: &str = "MCP_AUTH_TOKEN";
const DRAFT: &str = ".agent/artifacts/.plan_draft.json";
const RESULT_LIMIT: usize = 5_000_000;

/// What a client is held to.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Restrictions {
    drain: String,
    capabilities: Option<Vec<String>>,
    allowed_roots: Vec<String>,
    provider: Option<String>,
    model: Option<String>,
}

pub(crate) fn serve(args: &McpArgs) -> Result<Status, Diagnostic> {
    let token = std::env::var_os(TOKEN)
        .map(|it| it.to_string_lossy().trim().to_owned())
        .filter(|it| !it.is_empty());
    let listener = (!args.stdio)
        .then(|| listen(args, token.is_some()))
        .transpose()?;
    let directory = args.workspace.clone().map_or_else(current_dir, Ok)?;
    let missing = || {
        Diagnostic::new(
            format!("there is no folder `{}`", directory.display()),
            "Correct `--workspace`.",
        )
    };
    let directory = directory
        .canonicalize()
        .ok()
        .filter(|it| it.is_dir())
        .ok_or_else(missing)?;
    let machine = AppContext::at(&directory)?;
    machine.interrupt.listen_urgently()?;

    let toolbox = toolbox(&machine, directory)?;
    let (sandbox, services) = (toolbox.sandbox.clone(), Arc::clone(&toolbox.services));
    // As with JSON, no header is printed that would tell of them.
    display::warn_of_gaps(&sandbox, Format { json: true });
    match listener {
        None => mcp::serve_stdio(toolbox)?,
        Some(listener) => {
            let endpoint = Endpoint::open(listener, token, toolbox)?;
            display::line(&endpoint.url());
            machine.interrupt.wait();
        }
    }
    services.upstreams.end();
    // A connection that is still open keeps the sandbox from clearing up.
    sandbox.remove_temp_dir();
    display::incidents(&sandbox);
    Ok(Status::Done)
}

pub(crate) fn check(flags: &Flags, format: Format) -> Result<Status, Diagnostic> {
    let machine = AppContext::here()?;
    let checked = try_servers(&machine, flags)?;
    if format.json {
        let servers = checked.iter().map(|(name, it)| json!({"name": name, "tools": it.as_ref().ok(), "error": it.as_ref().err().map(|it| &it.message)}));
        display::json(&json!({"servers": Vec::from_iter(servers)}));
    } else {
        display::line(&format!(
            "The MCP settings are valid, with {}.",
            count(checked.len(), "server")
        ));
        for (name, tools) in &checked {
            tools.as_ref().map_or_else(display::problem, |it| {
                display::line(&format!(
                    "`{name}` answers, with {}.",
                    count(it.len(), "tool")
                ))
            });
        }
    }
    Ok(if checked.iter().all(|it| it.1.is_ok()) {
        Status::Done
    } else {
        Status::Failed
    })
}

pub(super) fn try_servers(machine: &AppContext, flags: &Flags) -> Result<Vec<Checked>, Diagnostic> {
    let settings = services::settings(machine, flags)?;
    if settings.mcp_servers.is_empty() {
        return Ok(Vec::new());
    }
    let sandbox = confine(machine, &Configuration::read(&machine.project, flags)?)?.sandbox;
    let checked = Upstreams::start(&settings, &sandbox, &machine.project.root)?.1;
    display::incidents(&sandbox);
    Ok(checked)
}

fn listen(
    McpArgs { host, port, .. }: &McpArgs,
    has_token: bool,
) -> Result<TcpListener, Diagnostic> {
    let fault = |error| {
        Diagnostic::new(
            format!("failed to listen on `{host}`, port {port}: {error}"),
            "Choose another `--host` or `--port`.",
        )
    };
    let addresses = Vec::from_iter(
        (host.trim_matches(['[', ']']), *port)
            .to_socket_addrs()
            .map_err(fault)?,
    );
    if !has_token && addresses.iter().any(|it| !it.ip().is_loopback()) {
        return Err(Diagnostic::new(
            format!("at `{host}`, anyone on the network could run commands here"),
            format!("Set `{TOKEN}`, or leave out `--host`."),
        ));
    }
    TcpListener::bind(&addresses[..]).map_err(fault)
}

fn toolbox(machine: &AppContext, project: std::path::PathBuf) -> Result<Toolbox, Diagnostic> {
    let mut configuration = Configuration::read(&machine.project, &Flags::default())?;
    let (settings, contracts, restrictions) = (
        configuration.tools()?,
        configuration.contracts()?,
        restrictions()?,
    );
    configuration
        .warnings
        .iter()
        .for_each(|it| display::warning(it));
    let mut access = restrictions
        .capabilities
        .as_deref()
        .map_or(Ok(Access::everything()), Access::only)?;
    access.roots = restrictions
        .allowed_roots
        .iter()
        .map(|it| real_path(&project.join(it)))
        .collect();
    let site = confine(machine, &configuration)?;
    let (sandbox, after_command) = (site.sandbox.clone(), move || {
        site.disable_hooks()
            .unwrap_or_else(|it| display::problem(&it));
        display::incidents(&site.sandbox);
    });
    Ok(Toolbox {
        // These run for as long as the user works beside them.
        services: services::start(
            settings,
            &sandbox.only_reading_project(),
            &machine.project.root,
        )?,
        project,
        sandbox,
        env: vec![(TOKEN.to_owned(), None)],
        access,
        desk: Desk {
            contracts,
            is_in_run: false,
            plan: None,
            draft: DRAFT.into(),
            drain: restrictions.drain,
        },
        notes: Vec::new(),
        result_limit: RESULT_LIMIT,
        viewer: Viewer {
            provider: restrictions.provider,
            model: restrictions.model,
        },
        after_command: Some(Box::new(after_command)),
        state: State::default(),
    })
}

fn confine(machine: &AppContext, configuration: &Configuration) -> Result<RunCheckout, Diagnostic> {
    RunCheckout::for_commands(
        machine,
        &machine.sandbox(&configuration.sandbox())?.apart_from_runs(),
    )
}

fn restrictions() -> Result<Restrictions, Diagnostic> {
    let (name, text) = match (
        variable("RALPH_MCP_SESSION_JSON"),
        variable("RALPH_MCP_SESSION_FILE"),
    ) {
        (Some(text), _) => (
            "RALPH_MCP_SESSION_JSON",
            Some(text.to_string_lossy().into_owned()),
        ),
        (None, Some(path)) => ("RALPH_MCP_SESSION_FILE", read_text(&path)?),
        (None, None) => return Ok(Restrictions::default()),
    };
    let read = text
        .ok_or("there is no such file".to_owned())
        .and_then(|it| serde_json::from_str(&it).map_err(|it| it.to_string()));
    read.map_err(|fault| {
        Diagnostic::new(
            format!("`{name}` cannot be used: {fault}"),
            "Give a JSON object, with `capabilities` and `allowed_roots`.",
        )
    })
}
