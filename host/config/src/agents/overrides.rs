//! A choice of agents that comes from outside the TOML files.

use ralph_model::Diagnostic;

use crate::flags::Flags;
use crate::project::Project;
use crate::settings::{ChainEntry, Settings};
use crate::trust::TrustRequest;

/// Changes to the choice of agents, which the story commands take from other tools' files.
#[derive(Debug, Default)]
pub struct AgentOverrides {
    /// The run's flags, with the chosen agents, model and script filled in.
    pub flags: Flags,
    /// The agents to use in place of `general.agent`, as `"a,b"`.
    pub default_agents: Option<String>,
    /// The installed agent to try first, where none is named.
    pub preferred_agent: Option<String>,
    /// Agents, each with the shell line that runs in its place.
    pub shell_lines: Vec<(String, String)>,
    /// Agents, each with a request that the user must allow before it runs.
    pub requests: Vec<(String, TrustRequest)>,
}

impl AgentOverrides {
    /// Lays these changes over the settings.
    pub(crate) fn apply(
        self,
        project: &Project,
        settings: &mut Settings,
    ) -> Result<(), Diagnostic> {
        settings.flags = self.flags;
        settings.preferred_agent = self.preferred_agent;
        if let Some(agents) = self.default_agents {
            settings.general.agent = Some(ChainEntry::One(agents));
        }
        for (agent, line) in self.shell_lines {
            settings.agents.entry(agent).or_default().shell_line = Some(line);
        }
        for (agent, request) in self.requests {
            settings.require_trust(project, agent, &request)?;
        }
        Ok(())
    }
}
