//! `ralph-workflow.toml`: agents, checks and limits. Its doc comments are what an editor shows.

mod layers;

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use ralph_model::{
    Budget, Check, Identity, Interface, PluginUse, Price, SandboxSettings, WatchdogSettings,
    WorktreeSettings, text,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use toml::Table;

pub(crate) use self::layers::read;
use crate::agent_entry::{AgentEntry, Alias};
use crate::document::{Document, Key, key};
use crate::limits::{Dollars, Jobs, Length, TimeLimit};
use crate::report::Report;
use crate::schema::AnyTable;
use crate::{Flags, Inventory, Request};

const DEFAULT_GUARDS: [&str; 2] = ["secrets", "test-tampering"];
pub(crate) const CHECK_TIME_LIMIT_MS: u64 = 30 * 60_000;

/// Agents, checks and limits.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Settings {
    pub general: General,
    /// Nothing is committed unless these pass.
    checks: Vec<CheckEntry>,
    pub sandbox: SandboxSettings,
    pub worktree: WorktreeSettings,
    guards: BTreeMap<String, GuardEntry>,
    /// US dollars for a million tokens, by `AGENT/MODEL`, `MODEL` or `AGENT`.
    pub prices: BTreeMap<String, Price>,
    /// Commands or URLs to tell when a run ends, waits or needs you.
    pub notify: Notify,
    /// When old runs are pruned; 30 by default, and 0 for never.
    pub keep_days: Option<u32>,
    pub agents: BTreeMap<String, AgentEntry>,
    /// What all of `ccs_aliases` have in common.
    #[schemars(with = "AgentEntry")]
    pub ccs: Table,
    pub ccs_aliases: BTreeMap<String, Alias>,
    /// Each lists agents in fallback order.
    pub agent_chains: BTreeMap<String, ChainEntry>,
    /// The chain of each drain.
    pub agent_drains: BTreeMap<String, DrainEntry>,
    /// Each drain that is used must have a `drain_class`.
    pub forbid_sibling_drain_inference: bool,
    pub prompt_helper: PromptHelper,
    #[serde(skip)]
    pub document: Document,
    /// Keys that were left out for a fault. An empty one stands for a whole file.
    #[serde(skip)]
    pub gaps: Vec<Key>,
    #[serde(skip)]
    pub flags: Flags,
    /// Of the installed agents, the one to try first.
    #[serde(skip)]
    pub preferred_agent: Option<&'static str>,
    #[serde(skip)]
    pub requests: Vec<Request>,
    #[serde(skip)]
    pub is_trusted: bool,
}

/// Chains and drains, unless `ralph-workflow.toml` has both.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct AgentsFile {
    agent_chains: BTreeMap<String, ChainEntry>,
    agent_drains: BTreeMap<String, DrainEntry>,
    /// Each drain that is used must have a `drain_class`.
    forbid_sibling_drain_inference: bool,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub(crate) struct PromptHelper {
    /// The agent of `--prompt-helper`; by default those that plan.
    pub agent: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct General {
    /// The chain of every drain that has none of its own.
    pub agent: Option<ChainEntry>,
    /// For agents that name none.
    pub model: Option<String>,
    /// The script of the agent `custom`.
    pub agent_cmd: Option<String>,
    /// The most cycles.
    pub developer_iters: Option<NonZeroU32>,
    pub max_retries: Option<u32>,
    pub retry_delay_ms: Option<u64>,
    /// By what each further retry's delay grows; 2 by default.
    backoff_multiplier: Option<f64>,
    /// The longest delay between retries; a minute by default.
    max_backoff_ms: Option<u64>,
    /// 0 is quiet, 1 and 2 are as usual, and 3 or more shows every line.
    pub verbosity: Option<u8>,
    /// Who commits, in place of git's `user.name`.
    git_user_name: Option<String>,
    git_user_email: Option<String>,
    workflow: Switches,
    /// How often a refused answer goes back to the same agent.
    pub max_same_agent_retries: Option<u32>,
    pub max_idle_iterations: Option<u32>,
    /// How many stories to work on at once, or `auto`.
    pub jobs: Option<Jobs>,
    max_cost: Option<Dollars>,
    max_tokens: Option<NonZeroU64>,
    max_time: Option<TimeLimit>,
    idle_timeout: Option<TimeLimit>,
    agent_idle_timeout_seconds: Option<TimeLimit>,
    agent_max_session_seconds: Option<TimeLimit>,
    agent_idle_activity_evidence_ttl_seconds: Option<Length>,
    agent_idle_max_waiting_on_child_seconds: Option<TimeLimit>,
    agent_parent_exit_grace_seconds: Option<TimeLimit>,
    agent_retrying_seconds: Option<TimeLimit>,
    agent_repeated_error_consecutive_threshold: Option<NonZeroU32>,
    /// Where a `checks = [...]` line lands when it is typed below the `[general]` header.
    checks: Vec<CheckEntry>,
}

/// Another tool's, none of which has any effect.
#[derive(Debug, Default, Deserialize, JsonSchema)]
struct Switches {}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a check is a command, or a table with `command` and perhaps `name`, `advisory`, `retries`, `at_finish` and a `timeout` such as 90 or \"10m\""
)]
enum CheckEntry {
    Command(String),
    Table(CheckTable),
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CheckTable {
    command: String,
    name: Option<String>,
    timeout: Option<TimeLimit>,
    #[serde(default)]
    advisory: bool,
    #[serde(default)]
    retries: u8,
    #[serde(default)]
    at_finish: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`notify` is a command or a URL, or a list of them")]
pub(crate) enum Notify {
    One(String),
    Several(Vec<String>),
}

impl Default for Notify {
    fn default() -> Self {
        Self::Several(Vec::new())
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a guard is `true`, `false` or a table of its settings")]
enum GuardEntry {
    Switch(bool),
    Settings(#[schemars(with = "AnyTable")] Table),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a chain is an agent, a list of agents, or a table with `agents` and perhaps `max_retries` and `retry_delay_ms`"
)]
pub(crate) enum ChainEntry {
    One(String),
    List(Vec<String>),
    Table { agents: Vec<String>, max_retries: Option<u32>, retry_delay_ms: Option<u64> },
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a drain names a chain, or is a table with `chain` and perhaps `drain_class` and `capability_class`"
)]
pub(crate) enum DrainEntry {
    Chain(String),
    Table { chain: String, drain_class: Option<String>, capability_class: Option<String> },
}

impl Settings {
    /// Whether this may be missing only because of a fault that has been reported.
    pub(crate) fn has_gap(&self, key: &Key) -> bool {
        self.gaps.iter().any(|it| key.starts_with(it) || it.starts_with(key))
    }

    pub(crate) fn guards(&self, inventory: &dyn Inventory, report: &mut Report) -> Vec<PluginUse> {
        let known = inventory.plugins(Interface::Guard);
        let mut guards = BTreeMap::from(DEFAULT_GUARDS.map(|name| (name, Table::new())));
        for (name, entry) in &self.guards {
            if !known.contains(name) && inventory.refusal(name).is_none() {
                report.fault(
                    self.document.name_at(key!["guards", name]),
                    format!("there is no guard named `{name}`"),
                    format!("The guards are {}.", text::list(&known)),
                );
            }
            if let GuardEntry::Settings(table) = entry {
                self.document.check_options(
                    &key!["guards", name],
                    table.keys(),
                    inventory.manifest(name),
                    report,
                );
            }
            match entry {
                GuardEntry::Switch(false) => guards.remove(name.as_str()),
                GuardEntry::Switch(true) => guards.insert(name, Table::new()),
                GuardEntry::Settings(settings) => guards.insert(name, settings.clone()),
            };
        }
        let plugin = |(name, settings): (&str, Table)| PluginUse {
            name: name.to_owned(),
            settings: json!(settings),
        };
        guards.into_iter().map(plugin).collect()
    }

    /// The declared checks, and then the commands in `more`.
    pub(crate) fn checks(&self, more: &[String]) -> Vec<Check> {
        let from_flags: Vec<_> =
            self.flags.checks.iter().chain(more).cloned().map(CheckEntry::Command).collect();
        let mut checks: Vec<Check> = Vec::new();
        for entry in self.checks.iter().chain(&self.general.checks).chain(&from_flags) {
            let CheckTable { command, name, timeout, advisory, retries, at_finish } = match entry {
                CheckEntry::Command(command) => {
                    CheckTable { command: command.clone(), ..CheckTable::default() }
                }
                CheckEntry::Table(table) => table.clone(),
            };
            let command = command.trim();
            let mut name = name.unwrap_or_else(|| text::headline(command, 80));
            if checks.iter().any(|check| check.name == name) {
                name = format!("{name} ({})", checks.len() + 1);
            }
            match checks.iter_mut().find(|check| check.command == command) {
                // Declared twice, it is held to the stricter.
                Some(same) => {
                    (same.advisory, same.at_finish) =
                        (same.advisory && advisory, same.at_finish && at_finish)
                }
                None => {
                    let timeout_ms = timeout.map_or(CHECK_TIME_LIMIT_MS, |limit| limit.ms);
                    checks.push(Check {
                        name,
                        command: command.to_owned(),
                        timeout_ms,
                        advisory,
                        retries: retries.into(),
                        at_finish,
                    });
                }
            }
        }
        checks
    }

    /// For the router `recovery`.
    pub(crate) fn backoff(&self) -> AnyTable {
        let General { backoff_multiplier, max_backoff_ms, .. } = self.general;
        let keys = [
            ("backoff_multiplier", json!(backoff_multiplier)),
            ("max_backoff_ms", json!(max_backoff_ms)),
        ];
        keys.into_iter()
            .filter(|(_, it)| !it.is_null())
            .map(|(key, it)| (key.to_owned(), it))
            .collect()
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity {
            name: self.flags.identity.name.clone().or(self.general.git_user_name.clone()),
            email: self.flags.identity.email.clone().or(self.general.git_user_email.clone()),
        }
    }

    pub(crate) fn budget(&self) -> Budget {
        let General { max_cost, max_tokens, max_time, .. } = self.general;
        Budget {
            cost_usd: max_cost.map(|it| it.0),
            tokens: max_tokens.map(u64::from),
            time_ms: max_time.map(|it| it.ms),
        }
    }

    pub(crate) fn watchdog(&self) -> WatchdogSettings {
        let (it, usual) = (&self.general, WatchdogSettings::default());
        let or = |limit: Option<TimeLimit>, usual: u64| limit.map_or(usual, |limit| limit.ms);
        let idle = or(it.idle_timeout.or(it.agent_idle_timeout_seconds), usual.idle);
        WatchdogSettings {
            idle,
            evidence_ttl: it
                .agent_idle_activity_evidence_ttl_seconds
                .map_or(usual.evidence_ttl, |it| it.ms),
            quiet_ceiling: or(it.agent_idle_max_waiting_on_child_seconds, usual.quiet_ceiling),
            session_ceiling: or(it.agent_max_session_seconds, usual.session_ceiling.max(idle)),
            linger: or(it.agent_parent_exit_grace_seconds, usual.linger),
            retrying: or(it.agent_retrying_seconds, usual.retrying),
            retries: it.agent_repeated_error_consecutive_threshold.map_or(usual.retries, u32::from),
        }
    }

    pub(crate) fn notify(&self) -> Vec<String> {
        match &self.notify {
            Notify::One(target) => vec![target.clone()],
            Notify::Several(targets) => targets.clone(),
        }
    }

    pub(crate) fn sandbox(&self) -> SandboxSettings {
        SandboxSettings {
            mode: self.flags.sandbox.unwrap_or(self.sandbox.mode),
            ..self.sandbox.clone()
        }
    }
}
