//! `ralph steer` and `answer`, which send a run a person's words, and `ralph log`.

use jiff::Timestamp;
use ralph_app::messages;
use ralph_compat::story_settings::StorySettings;
use ralph_compat::story_view::log_activity;
use ralph_config::StoryFlags;
use ralph_model::Diagnostic;
use ralph_workspace::ConfinedFiles;

use crate::args::MessageArgs;
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

pub(crate) fn steer(args: &MessageArgs) -> CommandResult {
    let app = terminal::app_without_plugins()?;
    display::line(&messages::steer(&app, args.run.as_deref(), &args.text)?);
    Ok(Status::Done)
}

pub(crate) fn answer(args: &MessageArgs) -> CommandResult {
    let app = terminal::app_without_plugins()?;
    display::line(&messages::answer(&app, args.run.as_deref(), &args.text)?);
    Ok(Status::Done)
}

/// Adds a line to the activity log. Agents call this from inside the sandbox, where ralph's home is
/// closed, so it does not open the application.
pub(crate) fn log(message: &str) -> CommandResult {
    if message.trim().is_empty() {
        let hint = "Use `ralph log \"what happened\"`.";
        return Err(Diagnostic::new("the message is empty", hint));
    }
    let root = ralph_app::story_root()?;
    // A run names the path, so that it is the same whichever directory the agent is in.
    let path = match std::env::var_os("RALPH_STORY").and(std::env::var_os("ACTIVITY_LOG_PATH")) {
        Some(path) => path.into(),
        None => {
            let settings = StorySettings::read(&root, &ralph_app::home()?)?;
            settings.paths(&StoryFlags::default())?.activity
        }
    };
    let files = ConfinedFiles::open(&root)?;
    log_activity(&files, &path, Timestamp::now(), message)?;
    Ok(Status::Done)
}
