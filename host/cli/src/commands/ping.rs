//! `ralph ping`: one small question to each agent, which may not write the project.

use std::sync::{Arc, Mutex, PoisonError};

use ralph_config::{Configuration, Flags};
use ralph_model::ports::{Agents, AttemptRequest, Overseer};
use ralph_model::text::headline;
use ralph_model::{Agent, Event, EventSummary, Problem, WatchdogSettings};
use ralph_runtime::PluginAgents;
use serde_json::json;

use crate::args::RunArgs;
use crate::display;
use crate::exit::Status;
use crate::machine::Machine;

const PONG: &str = "<end>pong</end>";

pub(crate) fn run(args: RunArgs) -> Result<Status, Problem> {
    let (machine, format) = (Machine::for_stories()?, args.format);
    let mut configuration = Configuration::read(&machine.project, &args.over(Flags::default()))?;
    let chain = configuration.story_chain(&machine.story_settings()?, &["AGENT_CMD"], &machine)?;
    configuration.warnings.iter().for_each(|warning| display::warning(warning));
    let logs = tempfile::Builder::new().prefix("ralph-ping-").tempdir()?;
    let sandbox = machine.sandbox(&configuration.sandbox())?.apart_from_runs();
    machine.check_sandbox(&sandbox)?;
    let agents = PluginAgents {
        folders: Vec::new(),
        runtime: machine.runtime.clone(),
        sandbox,
        project: machine.project.root.clone(),
        services: Arc::default(),
        logs: logs.path().to_owned(),
    };
    let mut faults = Vec::new();
    for agent in chain.agents {
        let (id, fault) = (agent.id(), ask(&agents, agent, configuration.watchdog())?);
        match &fault {
            _ if format.json => {}
            None => display::line(&format!("{id} answered: pong")),
            Some(fault) => display::problem(&Problem::new(
                format!("{id} {fault}"),
                "`ralph doctor` checks its installation.",
            )),
        }
        display::incidents(&agents.sandbox);
        faults.push((id, fault));
    }
    if format.json {
        display::json(
            &faults
                .iter()
                .map(|(id, fault)| json!({ "agent": id, "ok": fault.is_none(), "fault": fault }))
                .collect::<Vec<_>>(),
        );
    }
    Ok(if faults.iter().all(|(_, fault)| fault.is_none()) { Status::Done } else { Status::Failed })
}

/// What went wrong, if anything did.
fn ask(
    agents: &PluginAgents,
    agent: Agent,
    watchdog: WatchdogSettings,
) -> Result<Option<String>, Problem> {
    let prompt = format!("This is a health check. Use no tool, and reply with only this: {PONG}\n");
    let watchdog = WatchdogSettings { session_ceiling: watchdog.idle, ..watchdog };
    let request = AttemptRequest {
        number: 1,
        agent,
        prompt: prompt.clone(),
        watchdog,
        ..AttemptRequest::default()
    };
    let listener = Arc::new(Listener::default());
    agents.attempt(request, listener.clone())?;
    let summary = listener.0.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(match (summary.failure(), summary.final_text()) {
        (Some(failure), _) => Some(format!("failed: {}", failure.message)),
        (None, reply) if reply.replace(prompt.trim(), "").contains(PONG) => None,
        (None, reply) => {
            Some(format!("did not answer with `{PONG}`, but with `{}`", headline(reply, 100)))
        }
    })
}

#[derive(Default)]
struct Listener(Mutex<EventSummary>);

impl Overseer for Listener {
    fn event(&self, event: &Event) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).observe(event);
    }
}
