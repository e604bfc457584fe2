//! Asks each agent one small question, to see that it works and is logged in.

use ralph_config::Flags;
use ralph_model::Diagnostic;
use ralph_model::text::headline;

use crate::app::App;
use crate::one_shot::OneShot;

const PONG: &str = "<end>pong</end>";

/// Asks each agent that would build stories. `report` gets its id, and what went wrong if anything.
pub fn ping(
    app: &App,
    flags: &Flags,
    mut report: impl FnMut(String, Option<String>),
) -> Result<(), Diagnostic> {
    let mut configuration = app.configuration(flags)?;
    let chain = app.story_settings()?.chain(&mut configuration, app)?;
    app.warn_of_each(&configuration.warnings);
    let one_shot = OneShot::new(app, &configuration)?;
    let prompt = format!("This is a health check. Use no tool, and reply with only this: {PONG}");
    for agent in chain.agents {
        let id = agent.id();
        let summary = one_shot.ask(agent, format!("{prompt}\n"))?.summary;
        let reply = summary.final_text();
        let error = match summary.failure() {
            Some(failure) => Some(format!("failed: {}", failure.message)),
            // An agent that only echoes its prompt has not answered.
            None if reply.replace(&prompt, "").contains(PONG) => None,
            None => Some(format!(
                "did not answer with `{PONG}`, but with `{}`",
                headline(reply, 100)
            )),
        };
        report(id, error);
        app.warn_of_incidents(&one_shot.agents.sandbox);
    }
    Ok(())
}
