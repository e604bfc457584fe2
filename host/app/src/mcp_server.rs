//! The tools that `ralph mcp` serves outside any run.

use std::fmt;
use std::path::PathBuf;

use ralph_config::{Flags, read_text};
use ralph_model::Diagnostic;
use ralph_process::real_path;
use ralph_tools::{Access, ArtifactContext, ModelInfo, State, Toolbox};
use ralph_util::env::path_variable;
use serde::Deserialize;

use crate::app::App;
use crate::checkout::UserCheckout;
use crate::frontend::Notice;

/// The variable that holds the token which clients must send. Tools do not get it.
pub const TOKEN_VARIABLE: &str = "MCP_AUTH_TOKEN";
const PLAN_DRAFT: &str = ".agent/artifacts/.plan_draft.json";
const RESULT_LIMIT: usize = 5_000_000;

/// What a client is held to, as the program that started the server has described it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Restrictions {
    drain: String,
    capabilities: Option<Vec<String>>,
    allowed_roots: Vec<String>,
    provider: Option<String>,
    model: Option<String>,
}

/// Sets up the tools for the directory `project`, and starts the user's own servers.
pub fn toolbox(app: &App, project: PathBuf) -> Result<Toolbox, Diagnostic> {
    let mut configuration = app.configuration(&Flags::default())?;
    let settings = configuration.tools()?;
    let contracts = configuration.contracts()?;
    let restrictions = Restrictions::from_env()?;
    app.warn_of_each(&configuration.warnings);
    let mut access = match &restrictions.capabilities {
        Some(capabilities) => Access::only(capabilities)?,
        None => Access::everything(),
    };
    let roots = restrictions.allowed_roots.iter();
    access.roots = roots.map(|it| real_path(&project.join(it))).collect();

    // Its incidents are logged apart, so that no run reports them.
    let sandbox = app.sandbox(&configuration.sandbox())?.apart_from_runs();
    let checkout = UserCheckout::for_commands(app, sandbox)?;
    let sandbox = checkout.sandbox.clone();
    // The user's servers run for as long as the user works beside them, so they may only read.
    let read_only = sandbox.only_reading_project();
    let services = crate::tools::start(app, settings, &read_only, &app.project.root)?;
    let app = app.clone();
    let after_command = move || {
        if let Err(error) = checkout.disable_new_hooks() {
            app.frontend.notify(Notice::Error(&error));
        }
        app.warn_of_incidents(&checkout.sandbox);
    };
    Ok(Toolbox {
        services,
        project,
        sandbox,
        env: vec![(TOKEN_VARIABLE.to_owned(), None)],
        access,
        artifacts: ArtifactContext {
            contracts,
            is_in_run: false,
            plan: None,
            draft: PLAN_DRAFT.into(),
            drain: restrictions.drain,
        },
        notes: Vec::new(),
        result_limit: RESULT_LIMIT,
        model_info: ModelInfo {
            provider: restrictions.provider,
            model: restrictions.model,
        },
        after_command: Some(Box::new(after_command)),
        state: State::default(),
    })
}

impl Restrictions {
    fn from_env() -> Result<Self, Diagnostic> {
        const JSON: &str = "RALPH_MCP_SESSION_JSON";
        const FILE: &str = "RALPH_MCP_SESSION_FILE";
        let (name, text) = match (path_variable(JSON), path_variable(FILE)) {
            (Some(text), _) => (JSON, Some(text.to_string_lossy().into_owned())),
            (None, Some(path)) => (FILE, read_text(&path)?),
            (None, None) => return Ok(Self::default()),
        };
        let unusable = |why: &dyn fmt::Display| {
            let hint = "Give a JSON object, with `capabilities` and `allowed_roots`.";
            Diagnostic::new(format!("`{name}` cannot be used: {why}"), hint)
        };
        let text = text.ok_or(unusable(&"there is no such file"))?;
        serde_json::from_str(&text).map_err(|error| unusable(&error))
    }
}
