//! From an identifier to an agent, and whether that can run.

use std::path::Path;

use ralph_model::text::list;
use ralph_model::{Agent, Diagnostic, Grants, Interface, Price, agent_id, name_matches};

use crate::Inventory;
use crate::agent_entry::{ALIAS_ADAPTER, AgentEntry, AgentGrants, Overage};
use crate::files::nearest;
use crate::settings::Settings;
use crate::tools::is_web_address;
use crate::trust::AGENT_SCRIPT;

/// The adapter that `--agent-cmd` is for.
pub const SCRIPT_ADAPTER: &str = "custom";

pub(crate) struct Chains<'a> {
    pub settings: &'a Settings,
    pub inventory: &'a dyn Inventory,
    pub warnings: &'a mut Vec<String>,
    /// If not, they are only looked at, and need not be installed.
    pub needs_agents: bool,
}

impl Chains<'_> {
    /// An agent that is not installed is passed over, as long as another is left.
    pub(crate) fn installed(&mut self, ids: &[String]) -> Result<Vec<Agent>, Diagnostic> {
        let (mut agents, mut missing) = (Vec::new(), Vec::new());
        for id in ids {
            let agent = self.agent(id.trim())?;
            match self.obstacle(&agent).filter(|_| self.needs_agents) {
                Some(problem) => missing.push(problem),
                None if agents.iter().any(|other: &Agent| other.id() == agent.id()) => {}
                None => agents.push(agent),
            }
        }
        if agents.is_empty() {
            return Err(missing
                .into_iter()
                .next()
                .unwrap_or_else(|| self.no_agent()));
        }
        for warning in missing
            .into_iter()
            .map(|problem| format!("{problem}, so it is passed over"))
        {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        Ok(agents)
    }

    /// From `name` or `name/model`. The name of an alias or a preset has a slash of its own.
    pub(crate) fn agent(&self, id: &str) -> Result<Agent, Diagnostic> {
        let Settings {
            flags,
            general,
            agents,
            ..
        } = self.settings;
        let alias = id
            .strip_prefix(ALIAS_ADAPTER)
            .and_then(|it| it.strip_prefix('/')?.split('/').next())
            .filter(|it| !it.is_empty());
        let two_parts = id.match_indices('/').nth(1).map_or(id, |(at, _)| &id[..at]);
        let name_length = match alias {
            _ if agents.contains_key(id) => id.len(),
            Some(alias) => ALIAS_ADAPTER.len() + 1 + alias.len(),
            None if agents.contains_key(two_parts)
                || self.inventory.manifest(two_parts).is_some() =>
            {
                two_parts.len()
            }
            None => id.find('/').unwrap_or(id.len()),
        };
        let (name, own_model) = (
            &id[..name_length],
            id.get(name_length + 1..).map(String::from),
        );
        let entry = match (agents.get(name), alias) {
            (None, Some(alias)) => AgentEntry::of_alias(self.settings, alias)?,
            (entry, _) => entry.cloned().unwrap_or_default(),
        };
        let adapter = entry.adapter(name, self.inventory);
        let parsers = self.inventory.plugins(Interface::Parser);
        if let Some(parser) = entry
            .parser()
            .filter(|it| !parsers.iter().any(|known| known == it))
        {
            return Err(Diagnostic::new(
                format!("agent `{name}` names the parser `{parser}`, and there is none such"),
                format!("The parsers are {}.", list(&parsers)),
            ));
        }

        self.inventory
            .refusal(adapter)
            .cloned()
            .map_or(Ok(()), Err)?;
        let adapters = self.inventory.plugins(Interface::Adapter);
        if !adapters.iter().any(|known| known == adapter) {
            let known = || adapters.iter().chain(agents.keys()).map(String::as_str);
            let hint = match nearest(adapter, known()) {
                Some(nearest) => format!("Did you mean `{nearest}`?"),
                None if agents.contains_key(name) => {
                    format!("Set `agents.{name}.plugin` to one of {}.", list(&adapters))
                }
                None => format!("The agents are {}.", list(known())),
            };
            return Err(Diagnostic::new(
                format!("there is no agent named `{adapter}`"),
                hint,
            ));
        }

        let for_script = |line: &Option<String>| line.clone().filter(|_| name == SCRIPT_ADAPTER);
        let line = for_script(&flags.agent_command)
            .or(entry.cmd.clone())
            .or(for_script(&general.agent_cmd))
            .or_else(|| {
                std::env::var(format!(
                    "RALPH_{}_BINARY",
                    name.to_uppercase().replace('-', "_")
                ))
                .ok()
                .filter(|it| !it.is_empty())
            });
        // A flag beats a file, and a model given with its agent beats one given for all.
        let model = match flags.agents.is_empty() {
            true => flags.model.clone().or(own_model),
            false => own_model.or(flags.model.clone()),
        };
        let model = model
            .or(entry.model.clone())
            .or(general.model.clone())
            .filter(|model| !model.is_empty());
        let state_of = entry
            .shell_line
            .as_ref()
            .and_then(|line| self.adapter_started_by(line));
        let manifest = self.inventory.manifest(adapter);
        let usual_model = manifest.and_then(|it| it.priced_as.as_ref());
        let list_price = model
            .iter()
            .chain(usual_model)
            .find_map(|it| Price::listed(it));
        let AgentGrants {
            state,
            secrets,
            hosts,
        } = entry.grants.clone();
        let price_keys = [
            Some(agent_id(name, model.as_deref())),
            model.clone(),
            Some(name.to_owned()),
        ];
        Ok(Agent {
            name: name.to_owned(),
            adapter: adapter.to_owned(),
            model,
            price: price_keys
                .iter()
                .flatten()
                .find_map(|key| self.settings.prices.get(key).copied()),
            list_price,
            reports_usage: manifest.is_some_and(|it| !it.reports.is_empty()),
            has_provider: adapter != SCRIPT_ADAPTER,
            avoids_overage: entry.overage == Some(Overage::Wait),
            grants: Grants {
                state,
                secrets,
                hosts,
                ..Grants::default()
            },
            // Without its adapter's flags, an agent prints its answer and nothing before.
            prints_at_end: entry.prints_at_end.unwrap_or(state_of.is_some()),
            command: match &entry.shell_line {
                Some(line) => self.through_shell(line),
                None => {
                    let usual = || manifest.map(|it| it.command.clone());
                    line.map(|line| self.words(line))
                        .or_else(usual)
                        .unwrap_or_default()
                }
            },
            state_of,
            parser: entry.parser().map(String::from),
            timeout_ms: entry
                .timeout
                .map(|it| it.ms)
                .or_else(|| Some(u64::from(manifest?.timeout_seconds?) * 1000)),
            base_url: entry.base_url.clone(),
            key_variable: entry.api_key_env.clone(),
            settings: entry.settings(name, adapter)?,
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
        let shell = if self.inventory.has_program("bash") {
            "bash"
        } else {
            "/bin/sh"
        };
        [shell, "-c", &script, shell].map(String::from).into()
    }

    fn adapter_started_by(&self, line: &str) -> Option<String> {
        let words = || line.split(|it: char| it.is_whitespace() || "/\"'|;(".contains(it));
        let is_started = |adapter: &String| {
            self.inventory
                .programs(adapter)
                .iter()
                .any(|it| words().any(|word| word == it))
        };
        self.inventory
            .plugins(Interface::Adapter)
            .into_iter()
            .find(is_started)
    }

    /// The path of a program is taken whole, spaces and all.
    fn words(&self, line: String) -> Vec<String> {
        let is_path = self.inventory.has_program(&line) || Path::new(&line).is_file();
        shlex::split(&line)
            .filter(|_| !is_path)
            .unwrap_or_else(|| vec![line])
    }

    pub(crate) fn obstacle(&self, agent: &Agent) -> Option<Diagnostic> {
        let (name, manifest) = (&agent.name, self.inventory.manifest(&agent.adapter)?);
        let (programs, install) = (
            &manifest.grants.programs,
            manifest.install.as_deref().unwrap_or("give it a `cmd`"),
        );
        if let Some(key) = self.untrusted_key(agent, programs) {
            return Some(Diagnostic::new(
                format!("this project sets `{key}` for agent `{name}`, which you have not allowed"),
                "Look at it with `ralph trust`, since it gets your keys.",
            ));
        }
        if agent.command.is_empty() && !manifest.presets.is_empty() {
            let presets = Vec::from_iter(manifest.preset_manifests().map(|it| it.name));
            return Some(Diagnostic::new(
                format!("agent `{}` has no command to run", agent.id()),
                format!("Name one of {}, or give it a `cmd`.", presets.join(", ")),
            ));
        }
        if let Some(url) = agent.base_url.as_ref().filter(|it| !is_web_address(it)) {
            return Some(Diagnostic::new(
                format!("the `base_url` of agent `{name}` is `{url}`, which is no URL"),
                "Give one such as `http://localhost:11434/v1`.",
            ));
        }
        if agent.base_url.is_some() && agent.model.is_none() && agent.name != agent.adapter {
            return Some(Diagnostic::new(
                format!("agent `{name}` has an endpoint, and no model"),
                format!("Set `agents.{name}.model`, or use `{name}/MODEL`."),
            ));
        }
        if let Some(usual) = manifest.grants.keys.values().next() {
            let needed = agent
                .key_variable
                .as_ref()
                .or(agent.base_url.is_none().then_some(usual));
            let missing = needed.filter(|it| std::env::var_os(it).is_none_or(|it| it.is_empty()));
            return missing.map(|it| {
                Diagnostic::new(
                    format!("agent `{name}` has no key: `{it}` is not set"),
                    format!(
                        "To use it, {}.",
                        if agent.key_variable.is_some() || manifest.install.is_none() {
                            "set that variable"
                        } else {
                            install
                        }
                    ),
                )
            });
        }
        if let Some(program) = agent.command.first().filter(|it| !programs.contains(it)) {
            return (!self.inventory.has_program(program)).then(|| {
                Diagnostic::new(
                    format!("agent `{name}` needs `{program}`, which is missing or not executable"),
                    "Correct the path, or make the file executable with `chmod +x`.",
                )
            });
        }
        match programs
            .iter()
            .find(|program| !self.inventory.has_program(program))
        {
            Some(program) => Some(Diagnostic::new(
                format!("agent `{name}` is not installed: `{program}` is not on PATH"),
                format!(
                    "Install it{}, or choose another with `--agent`.",
                    manifest
                        .install
                        .as_ref()
                        .map(|it| format!(" with `{it}`"))
                        .unwrap_or_default()
                ),
            )),
            None if programs.is_empty() => Some(Diagnostic::new(
                format!("agent `{name}` has no command to run"),
                format!("To use it, {install}."),
            )),
            None => None,
        }
    }

    /// The first key by which the project has a say in what an agent runs, without the user's trust.
    fn untrusted_key(&self, agent: &Agent, programs: &[String]) -> Option<&str> {
        let name = agent.name.as_str();
        let Settings {
            flags,
            agents,
            untrusted,
            ..
        } = self.settings;
        let has_line = agents.get(name).is_some_and(|it| it.shell_line.is_some());
        let is_replaced = |key: &str| {
            (flags.agent_command.is_some() || has_line)
                && [AGENT_SCRIPT, "agents.custom.cmd"].contains(&key)
        };
        // To name the adapter's own program changes nothing.
        let is_usual = |key: &str| {
            key.ends_with(".cmd") && matches!(&agent.command[..], [only] if programs.contains(only))
        };
        let fits = |pattern: &str| pattern == name || name_matches(pattern, name);
        untrusted
            .iter()
            .find(|(pattern, key)| fits(pattern) && !is_replaced(key) && !is_usual(key))
            .map(|it| it.1.as_str())
    }

    fn no_agent(&self) -> Diagnostic {
        let adapters = self
            .inventory
            .adapters()
            .into_iter()
            .filter(|it| it.rank.is_some_and(|rank| rank <= 3));
        let hints =
            adapters.filter_map(|it| Some(format!("\n  {}: {}", it.name, it.install.as_ref()?)));
        let hint = format!(
            "Install one, or see `ralph demo`, which needs none. `ralph agents` lists them all.{}",
            hints.collect::<String>()
        );
        Diagnostic::new("no agent is installed", hint)
    }
}
