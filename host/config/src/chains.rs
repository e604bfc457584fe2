//! Which agents serve a drain.

use ralph_model::{Chain, Diagnostic};

use crate::agent_entry::{ALIAS_ADAPTER, AgentEntry};
use crate::agents::{Chains, SCRIPT_ADAPTER};
use crate::document::{key, within};

use crate::report::{Report, Spot};
use crate::review::{self, REVIEW};
use crate::settings::{ChainEntry, DrainEntry, Settings};

/// Of retries, and of further tries after refusals.
pub(crate) const USUAL_TRIES: u32 = 3;
const CLASSES: [&str; 6] = [
    "planning",
    "development",
    "analysis",
    "review",
    "fix",
    "commit",
];
/// Whose chain a class uses, for want of its own.
const SIBLINGS: [(&str, &str); 2] = [("review", "analysis"), ("fix", "development")];
/// Every adapter that starts a program takes these.
const FLAG_KEYS: [&str; 7] = [
    "print_flag",
    "output_flag",
    "streaming_flag",
    "verbose_flag",
    "yolo_flag",
    "model_flag",
    "session_flag",
];

impl ChainEntry {
    fn ids(&self) -> Vec<String> {
        match self {
            Self::One(ids) => ids
                .split(',')
                .map(|it| it.trim().to_owned())
                .filter(|it| !it.is_empty())
                .collect(),
            Self::List(agents) | Self::Table { agents, .. } => agents.clone(),
        }
    }
}

impl DrainEntry {
    fn chain(&self) -> &String {
        let (Self::Chain(chain) | Self::Table { chain, .. }) = self;
        chain
    }
}

impl Chains<'_> {
    /// The kind of work that a drain does: as declared, else by the end of its name.
    pub(crate) fn class<'a>(&'a self, drain: &'a str) -> &'a str {
        match self.settings.agent_drains.get(drain) {
            Some(DrainEntry::Table {
                drain_class: Some(class),
                ..
            }) => class,
            _ if drain == REVIEW => "review",
            _ => ["analysis", "commit"]
                .into_iter()
                .find(|it| drain.ends_with(&format!("_{it}")))
                .unwrap_or(drain),
        }
    }

    pub(crate) fn capability_class(&self, drain: &str) -> Option<&str> {
        let DrainEntry::Table {
            capability_class, ..
        } = self.settings.agent_drains.get(drain)?
        else {
            return None;
        };
        capability_class.as_deref()
    }

    /// Whether the user has said how often to retry, and so when to give up.
    pub(crate) fn limits_retries(&self, drain: &str) -> bool {
        let is_own = matches!(
            self.entry(drain),
            Ok(Some(ChainEntry::Table {
                max_retries: Some(_),
                ..
            }))
        );
        is_own || self.settings.general.max_retries.is_some()
    }

    pub(crate) fn chain(&mut self, drain: &str) -> Result<Chain, Diagnostic> {
        self.chain_or(drain, None, None)
    }

    /// With the retries that it gets unless the settings give it others.
    pub(crate) fn chain_or(
        &mut self,
        drain: &str,
        retries: Option<u32>,
        delay_ms: Option<u64>,
    ) -> Result<Chain, Diagnostic> {
        let reviewers = if drain == REVIEW {
            review::reviewers(self.settings)
        } else {
            Vec::new()
        };
        let drain = self.serving(drain);
        let (settings, general, entry) =
            (self.settings, &self.settings.general, self.entry(drain)?);
        let (max_retries, retry_delay_ms) = match entry {
            Some(ChainEntry::Table {
                max_retries,
                retry_delay_ms,
                ..
            }) => (*max_retries, *retry_delay_ms),
            _ => (None, None),
        };
        let (ids, script) = (entry.map(ChainEntry::ids).unwrap_or_default(), || {
            vec![SCRIPT_ADAPTER.to_owned()]
        });
        let develops = self.class(drain) == "development" && reviewers.is_empty();
        let ids = match &settings.flags {
            _ if !reviewers.is_empty() => reviewers,
            _ if drain == REVIEW && !ids.is_empty() => ids,
            flags if develops && !flags.developers.is_empty() => flags.developers.clone(),
            flags if !flags.agents.is_empty() => flags.agents.clone(),
            flags if flags.agent_command.is_some() => script(),
            _ if !ids.is_empty() => ids,
            _ if general.agent_cmd.is_some() => script(),
            _ => {
                let mut installed = self.inventory.installed_agents();
                installed.sort_by_key(|name| Some(name.as_str()) != settings.preferred_agent);
                if installed.is_empty() && !self.needs_agents {
                    script()
                } else {
                    installed
                }
            }
        };
        let mut agents = self.installed(&ids)?;
        if let Some(model) = settings.flags.developer_model.as_ref().filter(|_| develops) {
            let with_model = agents.iter().map(|it| format!("{}/{model}", it.name));
            agents = self.installed(&with_model.collect::<Vec<_>>())?;
        }

        Ok(Chain {
            agents,
            max_retries: max_retries
                .or(general.max_retries)
                .or(retries)
                .unwrap_or(USUAL_TRIES),
            max_refusals: general.max_same_agent_retries.unwrap_or(USUAL_TRIES),
            retry_delay_ms: retry_delay_ms
                .or(general.retry_delay_ms)
                .or(delay_ms)
                .unwrap_or(1000),
            resumes_after: Vec::new(),
        })
    }

    /// The drain whose chain does this one's work. A story's builder is also its reviewer, in a
    /// new conversation, unless the review has a chain of its own.
    fn serving<'a>(&self, drain: &'a str) -> &'a str {
        if drain == REVIEW && !review::has_own_chain(self.settings) {
            "development"
        } else {
            drain
        }
    }

    /// As the drain is bound, or else going by its name or its class.
    pub(crate) fn chain_name<'a>(&'a self, drain: &'a str) -> Option<&'a str> {
        let drain = self.serving(drain);
        let class = self.class(drain);
        let sibling = SIBLINGS.iter().filter(|it| it.0 == class).map(|it| it.1);
        let bound = self
            .settings
            .agent_drains
            .get(drain)
            .map(|it| it.chain().as_str());
        bound.or([drain, class]
            .into_iter()
            .chain(sibling)
            .find(|it| self.settings.agent_chains.contains_key(*it)))
    }

    fn entry(&self, drain: &str) -> Result<Option<&ChainEntry>, Diagnostic> {
        let Settings {
            agent_chains: chains,
            general,
            ..
        } = self.settings;
        let Some(name) = self.chain_name(drain) else {
            return Ok(general.agent.as_ref());
        };
        chains.get(name).map(Some).ok_or_else(|| {
            let message =
                format!("`agent_drains.{drain}` names the chain `{name}`, which is not declared");
            Diagnostic::new(message, format!("Add `{name}` under `[agent_chains]`."))
        })
    }

    /// Every chain and drain, used or not.
    pub(crate) fn check(&self, report: &mut Report) {
        let Settings {
            agent_chains: chains,
            agent_drains: drains,
            document,
            ..
        } = self.settings;
        for (name, chain) in chains {
            let list = if matches!(chain, ChainEntry::Table { .. }) {
                key!["agent_chains", name, "agents"]
            } else {
                key!["agent_chains", name]
            };
            if chain.ids().is_empty() {
                report.fault(
                    document.at(list.clone()),
                    format!("the chain `{name}` is empty"),
                    "List at least one agent.",
                );
            }
            for (index, problem) in chain
                .ids()
                .iter()
                .enumerate()
                .filter_map(|(index, it)| Some((index, self.fault_of(it.trim())?)))
            {
                report.fault(
                    document.at(within(&list, index)),
                    format!("in the chain `{name}`, {problem}"),
                    problem.hint.unwrap_or_default(),
                );
            }
        }
        self.check_agents(report);
        let lacks = |chain: &String| {
            !chains.contains_key(chain) && !self.settings.has_gap(&key!["agent_chains", chain])
        };
        for (name, drain) in drains {
            let DrainEntry::Table {
                chain,
                drain_class,
                capability_class,
            } = drain
            else {
                if lacks(drain.chain()) {
                    report.unknown(
                        document.at(key!["agent_drains", name]),
                        "chain",
                        drain.chain(),
                        chains.keys(),
                    );
                }
                continue;
            };
            if lacks(chain) {
                report.unknown(
                    document.at(key!["agent_drains", name, "chain"]),
                    "chain",
                    chain,
                    chains.keys(),
                );
            }
            for (key, class) in [
                ("drain_class", drain_class),
                ("capability_class", capability_class),
            ] {
                if let Some(class) = class.as_deref().filter(|it| !CLASSES.contains(it)) {
                    report.unknown(
                        document.at(key!["agent_drains", name, key]),
                        "class",
                        class,
                        CLASSES.map(String::from).iter(),
                    );
                }
            }
        }
    }

    /// What is wrong with naming this agent. The fault of one that is defined is its definition's.
    fn fault_of(&self, id: &str) -> Option<Diagnostic> {
        let name = id.split('/').next().unwrap_or(id);
        let is_defined =
            self.settings.agents.contains_key(name) || self.settings.has_gap(&key!["agents", name]);
        self.agent(id).err().filter(|_| !is_defined)
    }

    /// Those that are defined, and those that are named outside any chain.
    fn check_agents(&self, report: &mut Report) {
        let Settings {
            agents,
            general,
            prompt_helper,
            document,
            ..
        } = self.settings;
        let sound = agents
            .keys()
            .filter(|it| !self.settings.has_gap(&key!["agents", it]));
        let defined = sound.map(|it| (key!["agents", it], self.agent(it).err()));
        let default = general
            .agent
            .iter()
            .flat_map(ChainEntry::ids)
            .map(|it| (key!["general", "agent"], it));
        let named = default.chain(
            prompt_helper
                .agent
                .clone()
                .map(|it| (key!["prompt_helper", "agent"], it)),
        );
        for (key, fault) in defined.chain(named.map(|(key, id)| (key, self.fault_of(id.trim())))) {
            if let Some(Diagnostic { message, hint }) = fault {
                report.fault(document.at(key), message, hint.unwrap_or_default());
            }
        }
    }

    /// For a drain that a phase uses, at `spot`.
    pub(crate) fn check_drain(&self, drain: &str, spot: Spot, report: &mut Report) {
        if self.serving(drain) != drain {
            return;
        }
        let Settings {
            agent_drains: drains,
            general,
            flags,
            ..
        } = self.settings;
        let has_default =
            general.agent.is_some() || general.agent_cmd.is_some() || flags.names_agents();
        if [key!["agent_drains", drain], key!["general", "agent"]]
            .iter()
            .any(|it| self.settings.has_gap(it))
        {
            return;
        }
        let has_class = matches!(
            drains.get(drain),
            Some(DrainEntry::Table {
                drain_class: Some(_),
                ..
            })
        );
        if !drains.is_empty() && !drains.contains_key(drain) && !has_default {
            let hint = format!(
                "Add `{drain} = \"CHAIN\"` under `[agent_drains]`, or set `general.agent` for all such drains."
            );
            report.fault(
                spot,
                format!("the drain `{drain}` is not bound to any chain"),
                hint,
            );
        } else if self.settings.forbid_sibling_drain_inference && !has_class {
            let hint = format!(
                "Give `[agent_drains.{drain}]` one, as `forbid_sibling_drain_inference` demands."
            );
            report.fault(
                spot,
                format!("the drain `{drain}` has no `drain_class`"),
                hint,
            );
        }
    }

    pub(crate) fn warn_of_idle_keys(&mut self) {
        let (settings, mut report) = (self.settings, Report::default());
        let common = AgentEntry::of_alias(settings, "").unwrap_or_default();
        let agents = settings.agents.iter().map(|(name, entry)| {
            let key = name
                .strip_prefix("ccs/")
                .map_or_else(|| key!["agents", name], |alias| key!["ccs_aliases", alias]);
            (name.as_str(), key, entry)
        });
        for (name, key, entry) in agents.chain([(ALIAS_ADAPTER, key!["ccs"], &common)]) {
            let manifest = self.inventory.manifest(entry.adapter(name, self.inventory));
            let starts_none = manifest
                .is_some_and(|it| it.grants.programs.is_empty() && !it.grants.keys.is_empty());
            let is_users = |it: &str| settings.document.is_users(&within(&key, it));
            for flag in FLAG_KEYS
                .into_iter()
                .chain(["cmd"])
                .filter(|it| starts_none && is_users(it))
            {
                report.no_effect(
                    settings.document.name_at(within(&key, flag)),
                    ": this agent starts no program",
                );
            }
            let is_own =
                |it: &&String| !FLAG_KEYS.contains(&it.as_str()) && *it != "checks" && is_users(it);
            let adapter = manifest.cloned().map(|mut it| {
                let known =
                    FLAG_KEYS
                        .into_iter()
                        .chain(["model", "mcp", "cmd", "timeout", "transport"]);
                it.options
                    .iter_mut()
                    .for_each(|it| it.extend(known.clone().map(String::from)));
                it
            });
            settings.document.check_options(
                &key,
                entry.settings.keys().filter(is_own),
                adapter.as_ref(),
                &mut report,
            );
        }
        report.hand_over_warnings(self.warnings);
    }
}
