//! Decides which agent serves the story commands, from other tools' ways to name one.
//!
//! The first of these that names an agent counts: a flag; a shell line such as `AGENT_CMD`; the
//! project's saved choice; `DEFAULT_AGENT`; `[general]` in the settings; the user's saved choice.

use std::path::Path;

use ralph_config::{
    AgentOverrides, Configuration, PROJECT_CHOICE_FILE, SCRIPT_ADAPTER, TrustRequest, read_text,
};
use ralph_model::{Diagnostic, Manifest};
use serde::Deserialize;

use super::variables::StoryVariables;

/// The file with the user's saved choice, relative to Ralph's home.
pub const USER_CHOICE_FILE: &str = "config.json";
/// The key of the script in a saved choice, which is also the key of its [`TrustRequest`].
pub const CHOICE_COMMAND_KEY: &str = "agentCmd";
/// The installed agent that the story commands try first, as the tools that they replace do.
const PREFERRED_AGENT: &str = "codex";

/// A saved choice of agent, the project's or the user's.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentChoice {
    /// The agents in fallback order, as `"a,b"`.
    #[serde(alias = "defaultAgent")]
    pub agent: Option<String>,
    model: Option<String>,
    agent_cmd: Option<String>,
}

impl AgentChoice {
    /// Reads a saved choice. A missing or blank file chooses nothing.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let Some(text) = read_text(path)?.filter(|text| !text.trim().is_empty()) else {
            return Ok(Self::default());
        };
        serde_json::from_str(&text).map_err(|error| {
            let message = format!("`{}` cannot be read: {error}", path.display());
            Diagnostic::new(message, "Correct the file, or remove it.")
        })
    }
}

/// Returns the commands that the project's files ask to have run as an agent.
pub(super) fn requests(
    variables: &StoryVariables,
    adapters: &[&Manifest],
) -> Result<Vec<TrustRequest>, Diagnostic> {
    let mut requests = Vec::new();
    for (name, line) in variables.values.set_by_files() {
        let is_command = name.starts_with("AGENT_") && name.ends_with("_CMD");
        if (is_command || name == "PRD_AGENT_CMD") && stock_adapter(line, adapters).is_none() {
            requests.push(TrustRequest::new(name, line));
        }
    }
    let saved = AgentChoice::read(&variables.root.join(PROJECT_CHOICE_FILE))?;
    if let Some(command) = saved.agent_cmd {
        requests.push(TrustRequest::new(CHOICE_COMMAND_KEY, command));
    }
    Ok(requests)
}

/// Returns the changes that the variables and the saved choices make to a configuration. The first
/// of `command_variables` that is set holds a shell line to use.
pub(super) fn overrides(
    configuration: &Configuration,
    variables: &StoryVariables,
    home: &Path,
    command_variables: &[&str],
    adapters: &[&Manifest],
) -> Result<AgentOverrides, Diagnostic> {
    let values = &variables.values;
    let requests = requests(variables, adapters)?;
    let saved = AgentChoice::read(&variables.root.join(PROJECT_CHOICE_FILE))?;
    let mut overrides = AgentOverrides {
        flags: configuration.flags().clone(),
        ..AgentOverrides::default()
    };
    let flags = &mut overrides.flags;
    // Makes an agent wait for the user's trust, if a project's file has set its command at `key`.
    let mut require_trust = |agent: &str, key: &str| {
        for request in requests.iter().filter(|request| request.key == key) {
            overrides.requests.push((agent.to_owned(), request.clone()));
        }
    };
    let mut lines = command_variables
        .iter()
        .filter_map(|key| Some((key, values.get(key)?)));
    if flags.names_agents() {
        let names_saved_agent = saved.agent.is_some_and(|agent| flags.agents == [agent]);
        if names_saved_agent && flags.agent_command.is_none() {
            flags.agent_command = saved.agent_cmd;
        }
    } else if let Some((key, line)) = lines.next() {
        let agent = stock_adapter(&line, adapters).unwrap_or(SCRIPT_ADAPTER);
        flags.agents = vec![agent.to_owned()];
        require_trust(agent, key);
        if agent == SCRIPT_ADAPTER {
            overrides.shell_lines.push((agent.to_owned(), line));
        }
        return Ok(overrides);
    } else if let Some(agents) = saved.agent {
        flags.agents = agents.split(',').map(String::from).collect();
        flags.model = flags.model.take().or(saved.model);
        flags.agent_command = saved.agent_cmd;
    } else if let Some(agent) = values.get("DEFAULT_AGENT") {
        flags.agents = vec![agent];
    } else if !configuration.has_default_agent() {
        overrides.default_agents = AgentChoice::read(&home.join(USER_CHOICE_FILE))?.agent;
    }
    overrides.preferred_agent = Some(PREFERRED_AGENT.to_owned());

    // An `AGENT_<NAME>_CMD` that the user has changed takes that agent's place.
    for agent in adapters.iter().map(|it| &it.name).chain(&flags.agents) {
        let key = format!("AGENT_{}_CMD", agent.to_uppercase().replace('-', "_"));
        if let Some(line) = values.get(&key)
            && stock_adapter(&line, adapters) != Some(agent)
        {
            overrides.shell_lines.push((agent.clone(), line));
            require_trust(agent, &key);
        }
    }
    if flags.agent_command != configuration.flags().agent_command {
        require_trust(SCRIPT_ADAPTER, CHOICE_COMMAND_KEY);
    }
    Ok(overrides)
}

/// Returns the adapter for which `line` is the line that other tools write. The adapter is used
/// instead, since it also reads usage, and tells one failure from another.
fn stock_adapter<'a>(line: &str, adapters: &[&'a Manifest]) -> Option<&'a str> {
    let is_line = |stock: &String| stock.split(' ').eq(line.split_whitespace());
    let adapter = adapters
        .iter()
        .find(|it| it.stock_lines.iter().any(is_line))?;
    Some(&adapter.name)
}
