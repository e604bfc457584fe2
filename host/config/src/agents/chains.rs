//! Builds the chain of agents that serves a drain.

use std::collections::BTreeMap;

use ralph_model::{Agent, Chain, Diagnostic};

use super::drains::{self, DEVELOPMENT, REVIEW, REVIEW_OFF};
use super::readiness::obstacle;
use super::resolve::resolve;
use crate::inventory::Inventory;
use crate::retries::Retries;
use crate::settings::{ChainEntry, SCRIPT_ADAPTER, Settings};

/// The default number of retries after failures, and also of further tries after refusals.
pub(crate) const DEFAULT_TRIES: u32 = 3;

/// A builder of chains, from the settings and from what this machine has.
pub(crate) struct Chains<'a> {
    pub settings: &'a Settings,
    pub inventory: &'a dyn Inventory,
    /// Gets a warning for each agent that is passed over.
    pub warnings: &'a mut Vec<String>,
    /// Whether the chains are to be run. If they are only inspected, no agent need be installed.
    pub needs_agents: bool,
}

impl Chains<'_> {
    /// Returns a drain's chain. `defaults` count where the settings give no retries.
    pub(crate) fn build(&mut self, drain: &str, defaults: Retries) -> Result<Chain, Diagnostic> {
        let settings = self.settings;
        let review_choice = drains::review_choice(settings);
        let reviewers = review_choice.filter(|choice| drain == REVIEW && *choice != REVIEW_OFF);
        let drain = drains::serving(settings, drain);
        let entry = drains::chain_entry(settings, drain)?;
        let develops = drains::class(settings, drain) == DEVELOPMENT && reviewers.is_none();
        let declared = entry.map(ChainEntry::ids).unwrap_or_default();
        let flags = &settings.flags;
        let ids = match reviewers {
            Some(reviewers) => reviewers.split(',').map(String::from).collect(),
            None if drain == REVIEW && !declared.is_empty() => declared,
            None if develops && !flags.developers.is_empty() => flags.developers.clone(),
            None if !flags.agents.is_empty() => flags.agents.clone(),
            None if flags.agent_command.is_some() => vec![SCRIPT_ADAPTER.to_owned()],
            None if !declared.is_empty() => declared,
            None => self.default_ids(),
        };
        tracing::debug!(drain, ?ids, "chose a chain");
        let mut agents = self.ready_agents(&ids)?;
        if develops && let Some(model) = &flags.developer_model {
            let with_model = agents.iter().map(|agent| format!("{}/{model}", agent.name));
            agents = self.ready_agents(&Vec::from_iter(with_model))?;
        }

        Ok(self.with_retries(agents, entry, defaults))
    }

    /// Returns every chain that the settings declare, by name, for a policy that may ask any. One
    /// that cannot run is an error if it `is_needed`, and is otherwise left without agents.
    pub(crate) fn declared(
        &mut self,
        defaults: Retries,
        is_needed: impl Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, Chain>, Diagnostic> {
        let mut chains = BTreeMap::new();
        for (name, entry) in &self.settings.agent_chains {
            let agents = match self.ready_agents(&entry.ids()) {
                Ok(agents) => agents,
                Err(error) if is_needed(name) => return Err(error),
                Err(error) => {
                    self.warn(format!("the chain `{name}` cannot be asked, since {error}"));
                    Vec::new()
                }
            };
            chains.insert(
                name.clone(),
                self.with_retries(agents, Some(entry), defaults),
            );
        }
        Ok(chains)
    }

    /// Makes a chain with the retries of its entry, or else of the settings, or else `defaults`.
    fn with_retries(
        &self,
        agents: Vec<Agent>,
        entry: Option<&ChainEntry>,
        defaults: Retries,
    ) -> Chain {
        let general = &self.settings.general;
        let mut chain = Chain {
            agents,
            max_retries: DEFAULT_TRIES,
            max_refusals: general.max_same_agent_retries.unwrap_or(DEFAULT_TRIES),
            retry_delay_ms: 1000,
            resumes_after: Vec::new(),
        };
        defaults.apply(&mut chain);
        Retries::new(general.max_retries, general.retry_delay_ms).apply(&mut chain);
        if let Some(entry) = entry {
            entry.retries().apply(&mut chain);
        }
        chain
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Returns the agents of a drain for which no flag or chain names any.
    fn default_ids(&self) -> Vec<String> {
        let mut installed = self.inventory.installed_agents();
        let needs_stand_in = installed.is_empty() && !self.needs_agents;
        if self.settings.general.agent_cmd.is_some() || needs_stand_in {
            return vec![SCRIPT_ADAPTER.to_owned()];
        }
        installed.sort_by_key(|name| Some(name) != self.settings.preferred_agent.as_ref());
        installed
    }

    /// Resolves the identifiers. An agent that cannot run is passed over, if another is left.
    fn ready_agents(&mut self, ids: &[String]) -> Result<Vec<Agent>, Diagnostic> {
        let mut agents: Vec<Agent> = Vec::new();
        let mut obstacles = Vec::new();
        for id in ids {
            let agent = resolve(self.settings, self.inventory, id.trim())?;
            match obstacle(self.settings, self.inventory, &agent) {
                Some(obstacle) if self.needs_agents => obstacles.push(obstacle),
                _ if agents.iter().any(|other| other.id() == agent.id()) => {}
                _ => agents.push(agent),
            }
        }
        if agents.is_empty() {
            let first = obstacles.into_iter().next();
            return Err(first.unwrap_or_else(|| no_agent_installed(self.inventory)));
        }
        for obstacle in obstacles {
            self.warn(format!("{obstacle}, so it is passed over"));
        }
        Ok(agents)
    }
}

/// Returns the error for a machine with no agent. Its hint says how to get the three best ranked.
fn no_agent_installed(inventory: &dyn Inventory) -> Diagnostic {
    let mut hint =
        "Install one, or see `ralph demo`, which needs none. `ralph agents` lists them all."
            .to_owned();
    for adapter in inventory.adapters() {
        if let (Some(..=3), Some(install)) = (adapter.rank, &adapter.install) {
            hint += &format!("\n  {}: {install}", adapter.name);
        }
    }
    Diagnostic::new("no agent is installed", hint)
}
