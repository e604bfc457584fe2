//! `ralph ping`: one small question to each agent, which may not write the project.

use ralph_config::{Configuration, Flags};
use ralph_model::text::headline;
use ralph_model::{Agent, Diagnostic};
use serde_json::json;

use crate::args::RunArgs;
use crate::display;
use crate::errand::OneShotPrompts;
use crate::exit::Status;
use crate::machine::AppContext;

const PONG: &str = "<end>pong</end>";

pub(crate) fn run(args: RunArgs) -> Result<Status, Diagnostic> {
    let (machine, format) = (AppContext::for_stories()?, args.format);
    let mut configuration = Configuration::read(&machine.project, &args.over(Flags::default()))?;
    let chain = configuration.story_chain(&machine.story_settings()?, &["AGENT_CMD"], &machine)?;
    configuration
        .warnings
        .iter()
        .for_each(|warning| display::warning(warning));
    let errands = OneShotPrompts::new(&machine, &configuration)?;
    let mut faults = Vec::new();
    for agent in chain.agents {
        let (id, fault) = (agent.id(), ask(&errands, agent)?);
        match &fault {
            _ if format.json => {}
            None => display::line(&format!("{id} answered: pong")),
            Some(fault) => display::problem(&Diagnostic::new(
                format!("{id} {fault}"),
                "Start it by hand, to see whether it works and is logged in. `ralph doctor` checks the rest.",
            )),
        }
        display::incidents(&errands.agents.sandbox);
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
    Ok(if faults.iter().all(|(_, fault)| fault.is_none()) {
        Status::Done
    } else {
        Status::Failed
    })
}

/// What went wrong, if anything did.
fn ask(errands: &OneShotPrompts, agent: Agent) -> Result<Option<String>, Diagnostic> {
    let prompt = format!("This is a health check. Use no tool, and reply with only this: {PONG}\n");
    Ok(match errands.ask(agent, prompt.clone())?.text {
        Err(failure) => Some(format!("failed: {failure}")),
        Ok(reply) if reply.replace(prompt.trim(), "").contains(PONG) => None,
        Ok(reply) => Some(format!(
            "did not answer with `{PONG}`, but with `{}`",
            headline(&reply, 100)
        )),
    })
}
