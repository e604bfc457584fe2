//! Which agents serve a drain.

use std::path::Path;

use ralph_model::text::list;
use ralph_model::{Agent, Chain, Interface, Problem, agent_id};

use crate::Inventory;
use crate::files::nearest;
use crate::settings::{AgentEntry, ChainEntry, DrainEntry, Settings};

/// The adapter that `--agent-cmd` is for.
pub(crate) const SCRIPT_ADAPTER: &str = "custom";
/// Other tools' names for an adapter.
pub(crate) const SPELLINGS: [(&str, &str); 1] = [("claude-headless", "claude")];

pub(crate) struct Chains<'a> {
    pub settings: &'a Settings,
    pub inventory: &'a dyn Inventory,
    pub warnings: &'a mut Vec<String>,
}

impl Chains<'_> {
    /// The kind of work that a drain does: as declared, else by the end of its name.
    pub(crate) fn class<'a>(&'a self, drain: &'a str) -> &'a str {
        match self.settings.agent_drains.get(drain) {
            Some(DrainEntry::Table { drain_class: Some(class), .. }) => class,
            _ => ["analysis", "commit"]
                .into_iter()
                .find(|it| drain.ends_with(&format!("_{it}")))
                .unwrap_or(drain),
        }
    }

    /// Whether the user has said how often to retry, and so when to give up.
    pub(crate) fn limits_retries(&self, drain: &str) -> bool {
        let is_own =
            matches!(self.entry(drain), Ok(Some(ChainEntry::Table { max_retries: Some(_), .. })));
        is_own || self.settings.general.max_retries.is_some()
    }

    pub(crate) fn chain(&mut self, drain: &str) -> Result<Chain, Problem> {
        let (settings, general) = (self.settings, &self.settings.general);
        let (ids, max_retries, retry_delay_ms) = match self.entry(drain)? {
            None => (Vec::new(), None, None),
            Some(ChainEntry::One(ids)) => (ids.split(',').map(String::from).collect(), None, None),
            Some(ChainEntry::List(ids)) => (ids.clone(), None, None),
            Some(ChainEntry::Table { agents, max_retries, retry_delay_ms }) => {
                (agents.clone(), *max_retries, *retry_delay_ms)
            }
        };
        let script = || vec![SCRIPT_ADAPTER.to_owned()];
        let ids = match &settings.flags {
            flags if !flags.agents.is_empty() => flags.agents.clone(),
            flags if flags.agent_command.is_some() => script(),
            _ if !ids.is_empty() => ids,
            _ if general.agent_cmd.is_some() => script(),
            _ => {
                let mut installed = self.inventory.installed_agents();
                installed.sort_by_key(|name| Some(name.as_str()) != settings.preferred_agent);
                installed
            }
        };
        Ok(Chain {
            agents: self.installed(&ids)?,
            max_retries: max_retries.or(general.max_retries).unwrap_or(3),
            max_refusals: general.max_same_agent_retries.unwrap_or(3),
            retry_delay_ms: retry_delay_ms.or(general.retry_delay_ms).unwrap_or(1000),
        })
    }

    fn entry(&self, drain: &str) -> Result<Option<&ChainEntry>, Problem> {
        let Settings { agent_chains: chains, agent_drains: drains, general, .. } = self.settings;
        let Some(DrainEntry::Chain(name) | DrainEntry::Table { chain: name, .. }) =
            drains.get(drain)
        else {
            return Ok(chains
                .get(drain)
                .or(chains.get(self.class(drain)))
                .or(general.agent.as_ref()));
        };
        chains.get(name).map(Some).ok_or_else(|| {
            let message =
                format!("`agent_drains.{drain}` names the chain `{name}`, which is not declared");
            Problem::new(message, format!("Add `{name}` under `[agent_chains]`."))
        })
    }

    /// An agent that is not installed is passed over, as long as another is left.
    fn installed(&mut self, ids: &[String]) -> Result<Vec<Agent>, Problem> {
        let (mut agents, mut missing) = (Vec::new(), Vec::new());
        for id in ids {
            let agent = self.agent(id.trim())?;
            match self.obstacle(&agent) {
                Some(problem) => missing.push(problem),
                None if agents.iter().any(|other: &Agent| other.id() == agent.id()) => {}
                None => agents.push(agent),
            }
        }
        if agents.is_empty() {
            return Err(missing.into_iter().next().unwrap_or_else(|| self.no_agent()));
        }
        for warning in missing.into_iter().map(|problem| format!("{problem}, so it is passed over"))
        {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        Ok(agents)
    }

    /// From `name` or `name/model`.
    fn agent(&self, id: &str) -> Result<Agent, Problem> {
        let Settings { flags, general, agents, .. } = self.settings;
        let (name, own_model) =
            id.split_once('/').map_or((id, None), |(name, it)| (name, Some(it.to_owned())));
        let default = AgentEntry::default();
        let entry = agents.get(name).unwrap_or(&default);
        let respelled =
            SPELLINGS.into_iter().find(|(other, _)| *other == name).map(|(_, ours)| ours);
        let adapter = entry
            .shell_line
            .as_ref()
            .map(|_| SCRIPT_ADAPTER)
            .or(entry.plugin.as_deref())
            .or(respelled)
            .unwrap_or(name);

        let adapters = self.inventory.plugins(Interface::Adapter);
        if !adapters.iter().any(|known| known == adapter) {
            let known = || adapters.iter().chain(agents.keys()).map(String::as_str);
            let remedy = match nearest(adapter, known()) {
                Some(nearest) => format!("Did you mean `{nearest}`?"),
                None if agents.contains_key(name) => {
                    format!("Set `agents.{name}.plugin` to one of {}.", list(&adapters))
                }
                None => format!("The agents are {}.", list(known())),
            };
            return Err(Problem::new(format!("there is no agent named `{adapter}`"), remedy));
        }

        let for_script = |line: &Option<String>| line.clone().filter(|_| name == SCRIPT_ADAPTER);
        let line = for_script(&flags.agent_command)
            .or(entry.cmd.clone())
            .or(for_script(&general.agent_cmd));
        // A flag beats a file, and a model given with its agent beats one given for all.
        let model = match flags.agents.is_empty() {
            true => flags.model.clone().or(own_model),
            false => own_model.or(flags.model.clone()),
        };
        let model = model
            .or(entry.model.clone())
            .or(general.model.clone())
            .filter(|model| !model.is_empty());
        let state_of = entry.shell_line.as_ref().and_then(|line| self.adapter_started_by(line));
        let price_keys =
            [Some(agent_id(name, model.as_deref())), model.clone(), Some(name.to_owned())];
        Ok(Agent {
            name: name.to_owned(),
            adapter: adapter.to_owned(),
            model,
            price: price_keys
                .iter()
                .flatten()
                .find_map(|key| self.settings.prices.get(key).copied()),
            // Without its adapter's flags, an agent prints its answer and nothing before.
            prints_at_end: entry.prints_at_end.unwrap_or(state_of.is_some()),
            command: match &entry.shell_line {
                Some(line) => self.through_shell(line),
                None => line.map(|line| self.words(line)).unwrap_or_default(),
            },
            state_of,
            settings: serde_json::to_value(&entry.settings).unwrap_or_default(),
        })
    }

    /// The script adapter adds the prompt's file, which the line sees as `$1`. So no path or
    /// prompt ever becomes shell text.
    fn through_shell(&self, line: &str) -> Vec<String> {
        let script = match line.contains("{prompt}") {
            true => ["\"{prompt}\"", "'{prompt}'", "{prompt}"]
                .iter()
                .fold(line.to_owned(), |it, mark| it.replace(mark, "\"$1\"")),
            false => format!("exec <\"$1\"; {line}"),
        };
        let shell = if self.inventory.has_program("bash") { "bash" } else { "/bin/sh" };
        [shell, "-c", &script, shell].map(String::from).into()
    }

    fn adapter_started_by(&self, line: &str) -> Option<String> {
        let words = || line.split(|it: char| it.is_whitespace() || "/\"'|;(".contains(it));
        let is_started = |adapter: &String| {
            self.inventory.programs(adapter).iter().any(|it| words().any(|word| word == it))
        };
        self.inventory.plugins(Interface::Adapter).into_iter().find(is_started)
    }

    /// The path of a program is taken whole, spaces and all.
    fn words(&self, line: String) -> Vec<String> {
        let is_path = self.inventory.has_program(&line) || Path::new(&line).is_file();
        shlex::split(&line).filter(|_| !is_path).unwrap_or_else(|| vec![line])
    }

    fn obstacle(&self, agent: &Agent) -> Option<Problem> {
        let (name, programs) = (&agent.name, self.inventory.programs(&agent.adapter));
        let install =
            self.inventory.install_hint(&agent.adapter).unwrap_or_else(|| "install it".into());
        if let Some(program) = agent.command.first() {
            return (!self.inventory.has_program(program)).then(|| {
                Problem::new(
                    format!("agent `{name}` needs `{program}`, which is missing or not executable"),
                    "Correct the path, or make the file executable with `chmod +x`.",
                )
            });
        }
        match programs.iter().find(|program| !self.inventory.has_program(program)) {
            Some(program) => Some(Problem::new(
                format!("agent `{name}` is not installed: `{program}` is not on PATH"),
                format!("Install it with `{install}`, or choose another with `--agent`."),
            )),
            None if programs.is_empty() => Some(Problem::new(
                format!("agent `{name}` has no command to run"),
                format!("To use it, {install}."),
            )),
            None => None,
        }
    }

    fn no_agent(&self) -> Problem {
        let adapters = self.inventory.plugins(Interface::Adapter).into_iter();
        let hints = adapters
            .filter_map(|it| Some(format!("\n  {it}: {}", self.inventory.install_hint(&it)?)));
        let remedy = format!(
            "Install one, or see `ralph demo`, which needs none.{}",
            hints.collect::<String>()
        );
        Problem::new("no agent is installed", remedy)
    }
}
