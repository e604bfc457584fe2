//! `ralph log`. Agents call it from inside the sandbox, so it needs nothing of Ralph's home.

use jiff::Timestamp;
use ralph_config::{StoryFlags, StorySettings};
use ralph_model::Diagnostic;
use ralph_workspace::ConfinedFiles;

use crate::exit::Status;
use crate::machine::{home, story_root};
use crate::views::story_files::log_activity;

pub(crate) fn run(message: &str) -> Result<Status, Diagnostic> {
    if message.trim().is_empty() {
        return Err(Diagnostic::new(
            "the message is empty",
            "Use `ralph log \"what happened\"`.",
        ));
    }
    let root = story_root()?;
    // In a run, the path is settled, whichever directory the agent is in.
    let path = match std::env::var_os("RALPH_STORY").and(std::env::var_os("ACTIVITY_LOG_PATH")) {
        Some(path) => path.into(),
        None => {
            StorySettings::read(&root, &home()?)?
                .paths(&StoryFlags::default())?
                .activity
        }
    };
    log_activity(
        &ConfinedFiles::open(&root)?,
        &path,
        Timestamp::now(),
        message,
    )?;
    Ok(Status::Done)
}
