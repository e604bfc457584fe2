//! `ralph agents`: each agent with its version, or how to install it.

use std::time::Duration;

use ralph_config::{Configuration, Flags, Inventory};
use ralph_model::text::headline;
use ralph_model::{Agent, Problem};
use ralph_process::{Command, Sandbox};
use serde::Serialize;

use crate::args::Format;
use crate::display;
use crate::exit::Status;
use crate::machine::Machine;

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

pub(crate) fn run(format: Format) -> Result<Status, Problem> {
    let machine = Machine::here()?;
    let mut configuration = Configuration::read(&machine.project, &Flags::default())?;
    configuration.warnings.iter().for_each(|warning| display::warning(warning));
    let names = configuration.agent_names(&machine);
    let agents: Vec<_> =
        names.iter().map(|it| configuration.agent(it, &machine)).collect::<Result<_, _>>()?;
    let sandbox = machine.sandbox(&configuration.sandbox())?.apart_from_runs();
    // Some take seconds to say their version.
    let listed: Vec<_> = std::thread::scope(|scope| {
        let asked = agents.iter().map(|(agent, obstacle)| {
            scope.spawn(|| describe(&machine, &sandbox, agent, obstacle.as_ref()))
        });
        asked.collect::<Vec<_>>().into_iter().flat_map(|it| it.join()).collect()
    });
    display::incidents(&sandbox);
    if format.json {
        display::json(&listed);
        return Ok(Status::Done);
    }
    let row = |it: Listed| {
        let version = it
            .version
            .unwrap_or_else(|| if it.installed { "ready" } else { "not installed" }.to_owned());
        [it.name, version, it.install.unwrap_or(it.description)]
    };
    display::table(
        ["Agent", "Version", "What it is, or how to get it"],
        listed.into_iter().map(row),
    );
    Ok(Status::Done)
}

fn describe(
    machine: &Machine,
    sandbox: &Sandbox,
    agent: &Agent,
    obstacle: Option<&Problem>,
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
        let command =
            Command::new(program, sandbox.temp_dir()).args(["--version"]).time_limit(TIME_LIMIT);
        let said = String::from_utf8_lossy(
            &sandbox.output(&command).ok().filter(|it| it.succeeded())?.stdout,
        )
        .into_owned();
        let is_version =
            |word: &&str| word.starts_with(|it: char| it.is_ascii_digit()) && word.contains('.');
        said.split_whitespace()
            .map(|it| it.trim_start_matches('v'))
            .find(is_version)
            .map(|it| headline(it, 40))
    });
    let usual_hint = manifest
        .and_then(|it| it.install.clone())
        .filter(|_| agent.command.is_empty() && agent.base_url.is_none());
    Listed {
        name: agent.name.clone(),
        plugin: agent.adapter.clone(),
        description: own_name.or(manifest.map(|it| it.description.clone())).unwrap_or_default(),
        installed: obstacle.is_none(),
        version,
        install: obstacle.map(|it| usual_hint.unwrap_or_else(|| it.in_sentences())),
    }
}
