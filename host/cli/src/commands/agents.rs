//! `ralph agents`, `ping` and `smoke`, and `--list-providers`.

use ralph_app::agents;
use ralph_app::agents::{AgentListing, Provider, SmokeReport};
use ralph_config::Flags;
use ralph_model::text::headline;
use ralph_model::{Diagnostic, Halt};
use serde_json::json;

use crate::args::{Format, RunArgs, SmokeArgs};
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

/// Lists each agent with its version, or with how to install it.
pub(crate) fn list(format: Format) -> CommandResult {
    let listed = agents::list_agents(&terminal::app()?)?;
    let row = |agent: AgentListing| {
        let state = if agent.installed {
            "ready"
        } else {
            "not installed"
        };
        let version = agent.version.unwrap_or(state.to_owned());
        [
            agent.name,
            version,
            agent.install.unwrap_or(agent.description),
        ]
    };
    let headings = ["Agent", "Version", "What it is, or how to get it"];
    format.table(headings, listed, row);
    Ok(Status::Done)
}

/// Lists the providers of models.
pub(crate) fn providers(format: Format) -> CommandResult {
    let row = |it: Provider| [it.id, it.name, it.models.to_string()];
    let headings = ["Provider", "Name", "Models"];
    format.table(headings, agents::list_providers()?, row);
    Ok(Status::Done)
}

/// Checks that each agent for stories answers.
pub(crate) fn ping(args: RunArgs) -> CommandResult {
    let app = terminal::app_for_stories()?;
    let format = args.format;
    let hint = "Start it by hand, to see whether it works and is logged in. `ralph doctor` checks \
                the rest.";
    let mut results = Vec::new();
    agents::ping(&app, &args.over(Flags::default()), |id, error| {
        match &error {
            _ if format.json => {}
            None => display::line(&format!("{id} answered: pong")),
            Some(error) => display::error(&Diagnostic::new(format!("{id} {error}"), hint)),
        }
        results.push(json!({ "agent": id, "ok": error.is_none(), "fault": error }));
    })?;
    if format.json {
        display::json(&results);
    }
    Ok(Status::done_if(results.iter().all(|it| it["ok"] == true)))
}

/// Gives agents a small real task. `default_agent` is the one to try if none is named.
pub(crate) fn smoke(args: SmokeArgs, default_agent: Option<&str>) -> CommandResult {
    let mut flags = args.choice.over(args.settings.over(Flags::default()));
    flags.agents.extend(args.agents);
    let reports = match agents::smoke(&terminal::app()?, &flags, default_agent) {
        Err(Halt::Interrupted) => return Ok(Status::Interrupted),
        reports => reports?,
    };
    let status = Status::done_if(reports.iter().all(|it| it.breaks.is_empty()));
    let yes_or_no = |is_so: bool| if is_so { "yes" } else { "no" }.to_owned();
    let row = |report: SmokeReport| {
        let breaks = Some(report.breaks.join("; ")).filter(|it| !it.is_empty());
        [
            report.agent,
            yes_or_no(report.file_written),
            headline(report.session.as_deref().unwrap_or("none"), 40),
            report.events.to_string(),
            yes_or_no(report.tool_activity),
            yes_or_no(report.artifact),
            breaks.unwrap_or("none".to_owned()),
        ]
    };
    let headings = [
        "Agent",
        "File written",
        "Session",
        "Events",
        "Tool activity",
        "Artifact",
        "Breaks",
    ];
    args.format.table(headings, reports, row);
    Ok(status)
}
