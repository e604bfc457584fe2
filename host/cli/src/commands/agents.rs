//! `ralph agents`: each agent with its version, or how to install it.

use std::collections::BTreeMap;
use std::time::Duration;

use ralph_agents::AgentGrants;
use ralph_config::{Configuration, Flags, Inventory};
use ralph_model::text::headline;
use ralph_model::{Agent, Diagnostic};
use ralph_process::{Command, Sandbox};
use serde::Serialize;
use serde_json::{Value, json};

use crate::args::Format;
use crate::display;
use crate::exit::Status;
use crate::machine::AppContext;

const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Serialize)]
struct Listed {
    name: String,
    plugin: String,
    description: String,
    installed: bool,
    version: Option<String>,
    /// If it is not installed.
    install: Option<String>,
}

pub(crate) fn run(format: Format) -> Result<Status, Diagnostic> {
    let machine = AppContext::here()?;
    let mut configuration = Configuration::read(&machine.project, &Flags::default())?;
    configuration
        .warnings
        .iter()
        .for_each(|warning| display::warning(warning));
    let names = configuration.agent_names(&machine);
    let agents: Vec<_> = names
        .iter()
        .flat_map(|it| {
            configuration
                .agent(it, &machine)
                .inspect_err(|it| display::warning(&it.in_sentences()))
        })
        .collect();
    let sandbox = machine.sandbox(&configuration.sandbox())?.apart_from_runs();
    // Some take seconds to say their version.
    let listed: Vec<_> = std::thread::scope(|scope| {
        let asked = agents.iter().map(|(agent, obstacle)| {
            scope.spawn(|| describe(&machine, &sandbox, agent, obstacle.as_ref()))
        });
        asked
            .collect::<Vec<_>>()
            .into_iter()
            .flat_map(|it| it.join())
            .collect()
    });
    display::incidents(&sandbox);
    if format.json {
        display::json(&listed);
        return Ok(Status::Done);
    }
    let row = |it: Listed| {
        let version = it.version.unwrap_or_else(|| {
            if it.installed {
                "ready"
            } else {
                "not installed"
            }
            .to_owned()
        });
        [it.name, version, it.install.unwrap_or(it.description)]
    };
    display::table(
        ["Agent", "Version", "What it is, or how to get it"],
        listed.into_iter().map(row),
    );
    Ok(Status::Done)
}

fn describe(
    machine: &AppContext,
    sandbox: &Sandbox,
    agent: &Agent,
    obstacle: Option<&Diagnostic>,
) -> Listed {
    let manifest = machine.manifest(&agent.adapter);
    let own_name = agent.settings["display_name"].as_str().map(String::from);
    // A command from a file could be anything, and take `--version` for its task.
    let program = machine
        .programs(&agent.adapter)
        .into_iter()
        .next()
        .filter(|it| obstacle.is_none() && agent.command.first().is_none_or(|own| own == it));
    let version = program.and_then(|program| {
        let sandbox = sandbox.for_agent(machine.runtime.catalog().access([agent.adapter.as_str()]));
        let command = Command::new(program, sandbox.temp_dir())
            .args(["--version"])
            .time_limit(TIME_LIMIT);
        let said = String::from_utf8_lossy(
            &sandbox
                .output(&command)
                .ok()
                .filter(|it| it.succeeded())?
                .stdout,
        )
        .into_owned();
        let is_version =
            |word: &&str| word.starts_with(|it: char| it.is_ascii_digit()) && word.contains('.');
        said.split_whitespace()
            .map(|it| it.trim_start_matches('v'))
            .find(is_version)
            .map(|it| headline(it, 40))
    });
    let usual_hint = manifest.and_then(|it| it.install.clone()).filter(|_| {
        agent
            .command
            .first()
            .is_none_or(|it| machine.programs(&agent.adapter).contains(it))
            && agent.base_url.is_none()
    });
    Listed {
        name: agent.name.clone(),
        plugin: agent.adapter.clone(),
        description: own_name
            .or(manifest.map(|it| it.description.clone()))
            .unwrap_or_default(),
        installed: obstacle.is_none(),
        version,
        install: obstacle.map(|it| usual_hint.unwrap_or_else(|| it.in_sentences())),
    }
}

/// `--list-providers`, from the public catalogue that OpenCode uses.
pub(crate) fn providers(format: Format) -> Result<Status, Diagnostic> {
    let url = std::env::var("RALPH_MODELS_URL")
        .unwrap_or_else(|_| "https://models.dev/api.json".to_owned());
    let fetched = ralph_util::http::client(TIME_LIMIT)
        .get(&url)
        .call()
        .and_then(|mut it| it.body_mut().with_config().limit(64 << 20).read_to_vec());
    let catalogue = fetched.map_err(|it| it.to_string()).and_then(|it| {
        serde_json::from_slice::<BTreeMap<String, Value>>(&it).map_err(|it| it.to_string())
    });
    let catalogue = catalogue.map_err(|error| {
        Diagnostic::new(
            format!("`{url}` gave no catalogue: {error}"),
            "Check your connection. `ralph agents` needs none.",
        )
    })?;
    let rows = catalogue.into_iter().map(|(id, it)| {
        (
            id,
            it["name"].as_str().unwrap_or_default().to_owned(),
            it["models"].as_object().map_or(0, |it| it.len()),
        )
    });
    match format.json {
        true => display::json(&Vec::from_iter(
            rows.map(|(id, name, models)| json!({"id": id, "name": name, "models": models})),
        )),
        false => display::table(
            ["Provider", "Name", "Models"],
            rows.map(|(id, name, models)| [id, name, models.to_string()]),
        ),
    }
    Ok(Status::Done)
}
