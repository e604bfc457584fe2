//! Which agent serves the story commands, and the two files in which a choice is saved.

use std::path::Path;

use ralph_model::{Diagnostic, Manifest};
use serde::Deserialize;

use crate::agents::SCRIPT_ADAPTER;
use crate::settings::{ChainEntry, Settings};
use crate::shell_file::Variables;
use crate::{Project, Request, StorySettings, files, trust};

/// From the project.
pub const PROJECT_CHOICE_FILE: &str = ".ralph-tui/agent-config.json";
/// From Ralph's home.
pub const USER_CHOICE_FILE: &str = "config.json";

/// The key of the command in it, as a [`Request`] has it.
pub const CHOICE_COMMAND_KEY: &str = "agentCmd";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentChoice {
    #[serde(alias = "defaultAgent")]
    pub agent: Option<String>,
    pub model: Option<String>,
    pub agent_cmd: Option<String>,
}

impl AgentChoice {
    /// An empty one if there is no such file.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let Some(text) = files::read_text(path)?.filter(|it| !it.trim().is_empty()) else {
            return Ok(Self::default());
        };
        serde_json::from_str(&text).map_err(|error| {
            Diagnostic::new(
                format!("`{}` cannot be read: {error}", path.display()),
                "Correct the file, or remove it.",
            )
        })
    }
}

/// The commands that the project's story files ask to have run as an agent.
pub(crate) fn requests(
    story: &StorySettings,
    adapters: &[&Manifest],
) -> Result<Vec<Request>, Diagnostic> {
    let is_command = |name: &str| {
        name == "PRD_AGENT_CMD" || (name.starts_with("AGENT_") && name.ends_with("_CMD"))
    };
    let lines = story.variables.set_by_files();
    let lines =
        lines.filter(|(name, line)| is_command(name) && stock_adapter(line, adapters).is_none());
    let saved = AgentChoice::read(&story.root.join(PROJECT_CHOICE_FILE))?.agent_cmd;
    let saved = saved.map(|it| Request::new(CHOICE_COMMAND_KEY, it));
    Ok(lines
        .map(|(name, line)| Request::new(name, line))
        .chain(saved)
        .collect())
}

/// Lays the story tools' ways to name an agent under the flags. The first of `command_variables`
/// that is set holds a shell line to use.
pub(crate) fn apply(
    project: &Project,
    settings: &mut Settings,
    story: &StorySettings,
    command_variables: &[&str],
    adapters: &[&Manifest],
) -> Result<(), Diagnostic> {
    let requests = requests(story, adapters)?;
    for (agent, key) in choose(settings, story, command_variables, adapters)? {
        let mut asked = requests.iter().filter(|it| it.key == key);
        asked.try_for_each(|it| trust::require(project, settings, &agent, it))?;
    }
    Ok(())
}

/// Gives each agent whose command it has set, with the key that the command came from.
fn choose(
    settings: &mut Settings,
    story: &StorySettings,
    command_variables: &[&str],
    adapters: &[&Manifest],
) -> Result<Vec<(String, String)>, Diagnostic> {
    let variables = &story.variables;
    let saved = AgentChoice::read(&story.root.join(PROJECT_CHOICE_FILE))?;
    let line = command_variables
        .iter()
        .find_map(|name| Some((name, variables.get(name)?)));
    let flags = &mut settings.flags;
    let given_command = flags.agent_command.clone();
    if flags.names_agents() {
        let is_saved_one = saved
            .agent
            .as_ref()
            .is_some_and(|it| flags.agents == [it.clone()]);
        flags.agent_command = flags
            .agent_command
            .take()
            .or(saved.agent_cmd.filter(|_| is_saved_one));
    } else if let Some((key, line)) = line {
        let name = stock_adapter(&line, adapters).unwrap_or(SCRIPT_ADAPTER);
        flags.agents = vec![name.to_owned()];
        if name == SCRIPT_ADAPTER {
            settings
                .agents
                .entry(name.to_owned())
                .or_default()
                .shell_line = Some(line);
        }
        return Ok(vec![(name.to_owned(), (*key).to_owned())]);
    } else if let Some(agent) = saved.agent {
        flags.agents = agent.split(',').map(String::from).collect();
        flags.model = flags.model.take().or(saved.model);
        flags.agent_command = saved.agent_cmd;
    } else if let Some(agent) = variables.get("DEFAULT_AGENT") {
        flags.agents = vec![agent];
    } else if settings.general.agent.is_none() && settings.general.agent_cmd.is_none() {
        settings.general.agent = AgentChoice::read(&story.home.join(USER_CHOICE_FILE))?
            .agent
            .map(ChainEntry::One);
    }
    settings.preferred_agent = Some("codex");
    let mut commands = add_own_lines(settings, variables, adapters);
    if settings.flags.agent_command != given_command {
        commands.push((SCRIPT_ADAPTER.to_owned(), CHOICE_COMMAND_KEY.to_owned()));
    }
    Ok(commands)
}

/// Takes over each `AGENT_<NAME>_CMD` that the user has changed, and gives those agents and keys.
fn add_own_lines(
    settings: &mut Settings,
    variables: &Variables,
    adapters: &[&Manifest],
) -> Vec<(String, String)> {
    let mut added = Vec::new();
    for name in adapters
        .iter()
        .map(|it| &it.name)
        .chain(&settings.flags.agents)
    {
        let key = format!("AGENT_{}_CMD", name.to_uppercase().replace('-', "_"));
        if let Some(line) = variables
            .get(&key)
            .filter(|line| stock_adapter(line, adapters) != Some(name))
        {
            settings.agents.entry(name.clone()).or_default().shell_line = Some(line);
            added.push((name.clone(), key));
        }
    }
    added
}

/// An adapter does more than such a line would: it reads usage, and tells one failure from another.
fn stock_adapter<'a>(line: &str, adapters: &[&'a Manifest]) -> Option<&'a str> {
    let is_it = |stock: &String| stock.split(' ').eq(line.split_whitespace());
    adapters
        .iter()
        .find(|it| it.stock_lines.iter().any(is_it))
        .map(|it| it.name.as_str())
}
