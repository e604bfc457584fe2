//! Saves which agent builds stories: for one project, or as the user's default.

use std::path::Path;

use jiff::Timestamp;
use ralph_compat::story_settings::{AgentChoice, CHOICE_COMMAND_KEY, USER_CHOICE_FILE};
use ralph_config::{
    Configuration, Flags, Inventory, PROJECT_CHOICE_FILE, SCRIPT_ADAPTER, Trust, TrustRequest,
    read_text,
};
use ralph_model::Diagnostic;
use ralph_process::real_path;
use ralph_workspace::save_json;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::app::App;

/// The agents that have been saved.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedAgents {
    /// The user's default.
    pub default_agent: Option<String>,
    /// The project's own, which comes first.
    pub project_agent: Option<String>,
}

/// Reads the saved choices.
pub fn saved(app: &App) -> Result<SavedAgents, Diagnostic> {
    Ok(SavedAgents {
        default_agent: AgentChoice::read(&app.home.join(USER_CHOICE_FILE))?.agent,
        project_agent: AgentChoice::read(&app.project.root.join(PROJECT_CHOICE_FILE))?.agent,
    })
}

/// Saves the agents, model and script that `flags` name as the project's choice.
pub fn save_for_project(app: &App, flags: &Flags) -> Result<(), Diagnostic> {
    let root = &app.project.root;
    let path = root.join(PROJECT_CHOICE_FILE);
    if !real_path(&path).starts_with(root) {
        let message = format!("`{PROJECT_CHOICE_FILE}` leads out of the project");
        return Err(Diagnostic::new(message, "Remove the link."));
    }
    // The user has just named the script, so it needs no `ralph trust`.
    if let Some(command) = &flags.agent_command
        && let Some(file) = &app.project.trust_file
    {
        let mut trust = Trust::read(file)?;
        trust.add(root, TrustRequest::new(CHOICE_COMMAND_KEY, command));
        save_json(file, &trust)?;
    }
    let agent = match &flags.agents[..] {
        [] => SCRIPT_ADAPTER.to_owned(),
        agents => agents.join(","),
    };
    let changes = json!({
        "agent": agent, "model": flags.model, "agentCmd": flags.agent_command, "updatedAt": now(),
    });
    update(&path, changes)
}

/// Saves the user's default.
pub fn save_default(app: &App, agent: &str) -> Result<(), Diagnostic> {
    let path = real_path(&app.home.join(USER_CHOICE_FILE));
    update(&path, json!({"defaultAgent": agent, "configuredAt": now()}))
}

/// Has a person who has several agents, and has never chosen one, choose their default.
pub fn ask_on_first_use(app: &App, flags: &Flags) -> Result<(), Diagnostic> {
    if !app.frontend.is_interactive() || app.installed_agents().len() < 2 {
        return Ok(());
    }
    let mut configuration = app.configuration(flags)?;
    // This brings in any agent that the story settings name.
    app.story_settings()?.chain(&mut configuration, app)?;
    if !configuration.names_agents()
        && let Some(agent) = ask_for_default(app)
    {
        save_default(app, &agent)?;
    }
    Ok(())
}

/// Asks a person to choose among the installed agents or, if there is none, among the usual ones.
pub fn ask_for_default(app: &App) -> Option<String> {
    let mut agents = app.installed_agents();
    if agents.is_empty() {
        let mut ranked = app.adapters();
        ranked.retain(|it| it.rank.is_some());
        ranked.sort_by_key(|it| it.rank);
        agents.extend(ranked.iter().map(|it| it.name.clone()));
    }
    let question = "Which agent is your default for stories?";
    let index = app.frontend.choose(question, &agents)?;
    Some(agents.swap_remove(index))
}

/// Refuses the id of an agent that neither a plugin nor the configuration defines.
pub fn require_known(app: &App, configuration: &Configuration, id: &str) -> Result<(), Diagnostic> {
    let name = id.split('/').next().unwrap_or_default();
    let known = configuration.agent_names(app);
    if known.iter().any(|it| it == name) || app.adapter(name).is_some() {
        return Ok(());
    }
    Err(Diagnostic::new(
        format!("there is no agent named `{name}`"),
        format!("The agents are {}.", known.join(", ")),
    ))
}

fn now() -> String {
    format!("{:.3}", Timestamp::now())
}

/// Sets the keys of `changes` in a JSON file, and removes those that are null. Other tools' keys
/// stay.
fn update(path: &Path, changes: Value) -> Result<(), Diagnostic> {
    // A damaged file is an error, and is not written over.
    AgentChoice::read(path)?;
    let text = read_text(path)?.unwrap_or_default();
    let mut saved: Map<_, _> = serde_json::from_str(&text).unwrap_or_default();
    for (key, value) in changes.as_object().into_iter().flatten() {
        match value {
            Value::Null => saved.shift_remove(key),
            _ => saved.insert(key.clone(), value.clone()),
        };
    }
    Ok(save_json(path, &saved)?)
}
