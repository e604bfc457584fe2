//! The settings that the story commands share with other tools.
//!
//! These are the variables of `config.sh` and `agents.sh` in `.agents/ralph/`, laid over the
//! environment, and the JSON files in which a choice of agent is saved. [`StorySettings`] reads
//! them, and passes them to a [`Configuration`](ralph_config::Configuration) to get a workflow.

mod agent_choice;
mod paths;
mod settings;
mod shell_file;
#[cfg(test)]
mod tests;
mod variables;

pub use self::agent_choice::{AgentChoice, CHOICE_COMMAND_KEY, USER_CHOICE_FILE};
pub use self::paths::StoryPaths;
pub use self::settings::{StorySettings, TEMPLATES};
