//! `ralph set-agent` and `ralph config`: save which agent builds stories.

use std::path::Path;

use jiff::Timestamp;
use ralph_config::{
    AgentChoice, Configuration, Flags, Inventory, PROJECT_CHOICE_FILE, USER_CHOICE_FILE, read_text,
};
use ralph_model::Diagnostic;
use ralph_process::real_path;

use serde_json::{Map, Value, json};

use crate::args::{AgentArgs, ConfigArgs};
use crate::exit::Status;
use crate::machine::{AppContext, save_json};
use crate::{ask, display};

pub(crate) fn set_agent(args: AgentArgs) -> Result<Status, Diagnostic> {
    let (machine, flags) = (AppContext::for_stories()?, args.over(Flags::default()));
    if !flags.names_agents() {
        return Err(Diagnostic::new(
            "no agent is named",
            "Use `ralph set-agent --agent NAME`, perhaps with `--model M`.",
        ));
    }
    if flags.agents == ["custom"] && flags.agent_command.is_none() {
        return Err(Diagnostic::new(
            "`custom` needs a script",
            "Name it with `--agent-cmd PATH`.",
        ));
    }
    flags
        .agents
        .iter()
        .try_for_each(|id| check_known(&machine, id))?;
    save_for_project(&machine, &flags)?;
    display::line(&format!("Saved in `{PROJECT_CHOICE_FILE}`."));
    Ok(Status::Done)
}

pub(crate) fn save_for_project(machine: &AppContext, flags: &Flags) -> Result<(), Diagnostic> {
    let (root, path) = (
        &machine.project.root,
        machine.project.root.join(PROJECT_CHOICE_FILE),
    );
    if !real_path(&path).starts_with(root) {
        return Err(Diagnostic::new(
            format!("`{PROJECT_CHOICE_FILE}` leads out of the project"),
            "Remove the link.",
        ));
    }
    let agent = if flags.agents.is_empty() {
        ralph_config::SCRIPT_ADAPTER.to_owned()
    } else {
        flags.agents.join(",")
    };
    // The user has just named it, so it needs no `ralph trust`.
    if let Some((command, file)) = flags
        .agent_command
        .as_ref()
        .zip(machine.project.trust_file.as_ref())
    {
        let mut trust = ralph_config::Trust::read(file)?;
        trust.add(
            root,
            ralph_config::Request::new(ralph_config::CHOICE_COMMAND_KEY, command),
        );
        save_json(file, &trust)?;
    }
    update(
        &path,
        json!({ "agent": agent, "model": flags.model, "agentCmd": flags.agent_command, "updatedAt": now() }),
    )
}

pub(crate) fn config(args: ConfigArgs) -> Result<Status, Diagnostic> {
    let machine = AppContext::for_stories()?;
    let may_ask = !args.format.json && ask::is_possible();
    if let Some(agent) = args
        .agent
        .or_else(|| may_ask.then(|| pick(&machine)).flatten())
    {
        check_known(&machine, &agent)?;
        save_default(&machine, &agent)?;
        if Configuration::read(&machine.project, &Flags::default())?.names_agents() {
            display::warning(
                "your settings name agents too, and they come first here; `ralph config show` says where, and `ralph set-agent` beats them",
            );
        }
    }
    let choices = saved(&machine)?;
    if args.format.json {
        display::json(&choices)
    } else {
        show_saved(&choices)
    }
    Ok(Status::Done)
}

pub(crate) fn saved(machine: &AppContext) -> Result<Value, Diagnostic> {
    let default = AgentChoice::read(&machine.home.join(USER_CHOICE_FILE))?.agent;
    let project = AgentChoice::read(&machine.project.root.join(PROJECT_CHOICE_FILE))?.agent;
    Ok(json!({ "defaultAgent": default, "projectAgent": project }))
}

pub(crate) fn show_saved(choices: &Value) {
    display::field(
        "Default",
        choices["defaultAgent"]
            .as_str()
            .unwrap_or("none; `ralph config --agent NAME` saves an agent for stories"),
    );
    choices["projectAgent"]
        .as_str()
        .iter()
        .for_each(|agent| display::field("Project", &format!("{agent}, which comes first")));
}

/// Asks a person who has several agents and has never chosen.
pub(crate) fn on_first_use(machine: &AppContext, flags: &Flags) -> Result<(), Diagnostic> {
    if !ask::is_possible() || machine.installed_agents().len() < 2 {
        return Ok(());
    }
    let mut configuration = Configuration::read(&machine.project, flags)?;
    configuration.story_chain(&machine.story_settings()?, &["AGENT_CMD"], machine)?;
    let picked = (!configuration.names_agents())
        .then(|| pick(machine))
        .flatten();
    picked.map_or(Ok(()), |agent| save_default(machine, &agent))
}

fn pick(machine: &AppContext) -> Option<String> {
    let mut agents = machine.installed_agents();
    if agents.is_empty() {
        let mut ranked = machine.adapters();
        ranked.retain(|it| it.rank.is_some());
        ranked.sort_by_key(|it| it.rank);
        agents.extend(ranked.iter().map(|it| it.name.clone()));
    }
    ask::choice("Which agent is your default for stories?", &agents)
        .map(|at| agents.swap_remove(at))
}

fn check_known(machine: &AppContext, id: &str) -> Result<(), Diagnostic> {
    let (name, known) = (
        id.split('/').next().unwrap_or_default(),
        Configuration::read(&machine.project, &Flags::default())?.agent_names(machine),
    );
    match known.iter().any(|it| it == name) || machine.adapter(name).is_some() {
        true => Ok(()),
        false => Err(Diagnostic::new(
            format!("there is no agent named `{name}`"),
            format!("The agents are {}.", known.join(", ")),
        )),
    }
}

fn save_default(machine: &AppContext, agent: &str) -> Result<(), Diagnostic> {
    update(
        &real_path(&machine.home.join(USER_CHOICE_FILE)),
        json!({ "defaultAgent": agent, "configuredAt": now() }),
    )
}

fn now() -> String {
    format!("{:.3}", Timestamp::now())
}

/// Other tools' keys stay. A null takes its key out.
fn update(path: &Path, changes: Value) -> Result<(), Diagnostic> {
    AgentChoice::read(path)?;
    let mut saved: Map<_, _> =
        serde_json::from_str(&read_text(path)?.unwrap_or_default()).unwrap_or_default();
    for (key, value) in changes.as_object().into_iter().flatten() {
        if value.is_null() {
            saved.shift_remove(key)
        } else {
            saved.insert(key.clone(), value.clone())
        };
    }
    save_json(path, &saved)
}
