//! `ralph config`, which shows the settings or saves a default agent, and `ralph set-agent`.

use ralph_app::agents::choice;
use ralph_app::agents::choice::SavedAgents;
use ralph_config::{Flags, Origin, PROJECT_CHOICE_FILE};
use ralph_model::Diagnostic;
use ralph_model::text::headline;
use serde_json::json;

use crate::args::{AgentArgs, ConfigArgs};
use crate::exit::{CommandResult, Status};
use crate::{ask, display, terminal};

/// Saves the project's agent for stories.
pub(crate) fn set_agent(args: AgentArgs) -> CommandResult {
    let app = terminal::app_for_stories()?;
    let flags = args.over(Flags::default());
    if !flags.names_agents() {
        let hint = "Use `ralph set-agent --agent NAME`, perhaps with `--model M`.";
        return Err(Diagnostic::new("no agent is named", hint));
    }
    if flags.agents == ["custom"] && flags.agent_command.is_none() {
        let hint = "Name it with `--agent-cmd PATH`.";
        return Err(Diagnostic::new("`custom` needs a script", hint));
    }
    for id in &flags.agents {
        choice::require_known(&app, &app.configuration(&Flags::default())?, id)?;
    }
    choice::save_for_project(&app, &flags)?;
    display::line(&format!("Saved in `{PROJECT_CHOICE_FILE}`."));
    Ok(Status::Done)
}

pub(crate) fn config(args: ConfigArgs) -> CommandResult {
    match args.action.as_deref() {
        None => choose_default_agent(args),
        Some("schema") => {
            let mut schemas = ralph_config::schemas().into_iter();
            if let Some((_, schema)) = schemas.find(|(name, _)| args.file.as_deref() == Some(name))
            {
                display::json(&schema);
            }
            Ok(Status::Done)
        }
        Some(_) => show(args),
    }
}

/// Saves the agent that is named, or that a person chooses, and shows what is saved.
fn choose_default_agent(args: ConfigArgs) -> CommandResult {
    let app = terminal::app_for_stories()?;
    let may_ask = !args.format.json && ask::is_possible();
    let ask = || may_ask.then(|| choice::ask_for_default(&app)).flatten();
    if let Some(agent) = args.agent.or_else(ask) {
        let configuration = app.configuration(&Flags::default())?;
        choice::require_known(&app, &configuration, &agent)?;
        choice::save_default(&app, &agent)?;
        if configuration.names_agents() {
            display::warning(
                "your settings name agents too, and they come first here; `ralph config show` says \
                 where, and `ralph set-agent` beats them",
            );
        }
    }
    let saved = choice::saved(&app)?;
    args.format.json_or_else(&saved, || show_saved(&saved));
    Ok(Status::Done)
}

fn show_saved(saved: &SavedAgents) {
    let none = "none; `ralph config --agent NAME` saves an agent for stories";
    display::field("Default", saved.default_agent.as_deref().unwrap_or(none));
    if let Some(agent) = &saved.project_agent {
        display::field("Project", &format!("{agent}, which comes first"));
    }
}

/// Shows each setting with the file and line that it comes from.
fn show(args: ConfigArgs) -> CommandResult {
    let file = args.file.as_deref();
    let refuse = |name, hint| Err(Diagnostic::new(format!("`{name}.toml` is not shown"), hint));
    match file {
        Some("mcp") => return refuse("mcp", "It can hold keys. `ralph --check-mcp` checks it."),
        Some("agents") => return refuse("agents", "Its keys are among those of `ralph-workflow`."),
        _ => {}
    }
    let app = terminal::app_for_stories()?;
    let flags = args.cycles.over(args.settings.over(Flags::default()));
    let mut configuration = app.configuration(&flags)?;
    let mut origins = configuration.origins()?;
    origins.retain(|it| file.is_none_or(|file| it.subject == file));
    app.warn_of_each(&configuration.warnings);
    let saved = choice::saved(&app)?;
    let mut json = json!(saved);
    json["settings"] = json!(origins);
    args.format.json_or_else(&json, || {
        show_saved(&saved);
        for of_file in origins.chunk_by(|a, b| a.subject == b.subject) {
            display::heading(&format!("{}.toml", of_file[0].subject));
            display::table(["Key", "Value", "From"], of_file.iter().map(row));
        }
    });
    Ok(Status::Done)
}

fn row(origin: &Origin) -> [String; 3] {
    let mut source = origin.source.clone();
    if let Some(line) = origin.line {
        source += &format!(":{line}");
    }
    if !origin.in_force {
        source += "; not in force before `ralph trust`";
    }
    let value = headline(&origin.value.to_string(), 60);
    [origin.key.clone(), value, source]
}
