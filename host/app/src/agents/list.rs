//! Lists the agents, each with its version or how to install it, and the providers of models.

use std::collections::BTreeMap;
use std::time::Duration;

use ralph_agents::AgentGrants;
use ralph_config::{Flags, Inventory};
use ralph_model::text::headline;
use ralph_model::{Agent, Diagnostic, Workflow};
use ralph_process::{Command, Sandbox};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::app::App;

const TIME_LIMIT: Duration = Duration::from_secs(60);
/// A public catalogue of providers and their models.
const CATALOGUE_URL: &str = "https://models.dev/api.json";

/// One agent, as `ralph agents` shows it.
#[derive(Serialize)]
pub struct AgentListing {
    /// The name by which it is chosen.
    pub name: String,
    /// Its adapter.
    pub plugin: String,
    /// What it is.
    pub description: String,
    /// Whether it can run.
    pub installed: bool,
    /// The version that its program reports.
    pub version: Option<String>,
    /// How to get it, if it cannot run.
    pub install: Option<String>,
}

/// Lists every agent that the plugins and the configuration define.
pub fn list_agents(app: &App) -> Result<Vec<AgentListing>, Diagnostic> {
    let configuration = app.configuration(&Flags::default())?;
    app.warn_of_each(&configuration.warnings);
    let mut agents = Vec::new();
    for name in configuration.agent_names(app) {
        match configuration.agent(&name, app) {
            Ok(agent) => agents.push(agent),
            Err(error) => app.warn(error.in_sentences()),
        }
    }
    let sandbox = &app.sandbox(&configuration.sandbox())?.apart_from_runs();
    // Some programs take seconds to say their version, so all are asked at once.
    let listed = std::thread::scope(|scope| {
        let ask = |(agent, obstacle)| scope.spawn(move || describe(app, sandbox, agent, obstacle));
        let threads = Vec::from_iter(agents.into_iter().map(ask));
        threads.into_iter().flat_map(|it| it.join()).collect()
    });
    app.warn_of_incidents(sandbox);
    Ok(listed)
}

/// `obstacle` is what keeps the agent from running, if anything does.
fn describe(
    app: &App,
    sandbox: &Sandbox,
    agent: Agent,
    obstacle: Option<Diagnostic>,
) -> AgentListing {
    let manifest = app.manifest(&agent.adapter);
    let programs = app.programs(&agent.adapter);
    let own_command = agent.command.first();
    // A command from a file could be anything, and could take `--version` for its task.
    let is_safe_to_ask =
        |program: &&String| obstacle.is_none() && own_command.is_none_or(|own| own == *program);
    let program = programs.first().filter(is_safe_to_ask);
    let is_stock = own_command.is_none_or(|it| programs.contains(it)) && agent.base_url.is_none();
    let how_to_install = manifest
        .and_then(|it| it.install.clone())
        .filter(|_| is_stock);
    let display_name = agent.settings["display_name"].as_str();
    let description = display_name.or(manifest.map(|it| &*it.description));
    AgentListing {
        description: description.unwrap_or_default().to_owned(),
        installed: obstacle.is_none(),
        version: program.and_then(|it| version_of(app, sandbox, &agent.adapter, it)),
        install: obstacle.map(|it| how_to_install.unwrap_or(it.in_sentences())),
        name: agent.name,
        plugin: agent.adapter,
    }
}

fn version_of(app: &App, sandbox: &Sandbox, adapter: &str, program: &str) -> Option<String> {
    let sandbox = sandbox.for_agent(app.runtime.catalog().access([adapter]));
    let command = Command::new(program, sandbox.temp_dir()).args(["--version"]);
    let output = sandbox.output(&command.time_limit(TIME_LIMIT)).ok()?;
    let said = String::from_utf8_lossy(&output.stdout);
    let is_version =
        |word: &&str| word.starts_with(|it: char| it.is_ascii_digit()) && word.contains('.');
    let mut words = said.split_whitespace().map(|it| it.trim_start_matches('v'));
    let version = words.find(is_version).filter(|_| output.succeeded())?;
    Some(headline(version, 40))
}

/// A provider of models.
#[derive(Serialize)]
pub struct Provider {
    /// Its id in the catalogue.
    pub id: String,
    /// Its name.
    pub name: String,
    /// How many models it offers.
    pub models: usize,
}

/// Fetches the providers from the public catalogue, or from `RALPH_MODELS_URL`.
pub fn list_providers() -> Result<Vec<Provider>, Diagnostic> {
    let url = std::env::var("RALPH_MODELS_URL").unwrap_or(CATALOGUE_URL.to_owned());
    let fetch = || -> Result<BTreeMap<String, Value>, Box<dyn std::error::Error>> {
        let mut response = ralph_util::http::client(TIME_LIMIT).get(&url).call()?;
        let body = response.body_mut().with_config().limit(64 << 20);
        Ok(serde_json::from_slice(&body.read_to_vec()?)?)
    };
    let catalogue = fetch().map_err(|error| {
        let hint = "Check your connection. `ralph agents` needs none.";
        Diagnostic::new(format!("`{url}` gave no catalogue: {error}"), hint)
    })?;
    let provider = |(id, entry): (String, Value)| Provider {
        id,
        name: entry["name"].as_str().unwrap_or_default().to_owned(),
        models: entry["models"].as_object().map_or(0, Map::len),
    };
    Ok(catalogue.into_iter().map(provider).collect())
}

/// Names a workflow's chains of agents, each with its phases unless they all use the same one.
pub fn describe_agents(workflow: &Workflow) -> String {
    let mut phases_by_chain: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (name, phase) in &workflow.phases {
        let agents = phase.work().into_iter().flat_map(|it| &it.chain.agents);
        let chain = Vec::from_iter(agents.map(Agent::id)).join(", then ");
        phases_by_chain.entry(chain).or_default().push(name);
    }
    phases_by_chain.remove("");
    if phases_by_chain.len() == 1 {
        return phases_by_chain.into_keys().collect();
    }
    let describe =
        |(chain, phases): (String, Vec<&str>)| format!("{chain} ({})", phases.join(", "));
    Vec::from_iter(phases_by_chain.into_iter().map(describe)).join("; ")
}
