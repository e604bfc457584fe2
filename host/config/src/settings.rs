//! `ralph-workflow.toml`: agents, checks and limits.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use ralph_model::{
    Budget, Check, Interface, PluginUse, Price, Problem, SandboxSettings, WatchdogSettings, text,
};
use serde::Deserialize;
use toml::Table;

use crate::agent_entry::{AgentEntry, Alias, add_aliases};
use crate::limits::{Dollars, Length, TimeLimit};
use crate::{Flags, Inventory, Project, Request, SETTINGS_FILE, files, trust};

const KEYS: &str = "general agent model agent_cmd developer_iters max_retries retry_delay_ms \
    max_same_agent_retries checks sandbox mode write read hide env sockets network agents ccs ccs_aliases agent_chains agent_drains guards prices notify \
    keep_days max_idle_iterations max_cost max_tokens max_time idle_timeout agent_idle_timeout_seconds \
    agent_max_session_seconds agent_idle_activity_evidence_ttl_seconds agent_retrying_seconds \
    agent_idle_max_waiting_on_child_seconds agent_parent_exit_grace_seconds \
    agent_repeated_error_consecutive_threshold";

const DEFAULT_GUARDS: [&str; 2] = ["secrets", "test-tampering"];
const CHECK_TIME_LIMIT_MS: u64 = 30 * 60_000;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    pub general: General,
    checks: Vec<CheckEntry>,
    pub sandbox: SandboxSettings,
    guards: BTreeMap<String, GuardEntry>,
    /// By `AGENT/MODEL`, `MODEL` or `AGENT`.
    pub prices: BTreeMap<String, Price>,
    pub notify: Notify,
    pub keep_days: Option<u32>,
    pub agents: BTreeMap<String, AgentEntry>,
    /// What the aliases below have in common.
    pub ccs: Table,
    pub ccs_aliases: BTreeMap<String, Alias>,
    pub agent_chains: BTreeMap<String, ChainEntry>,
    pub agent_drains: BTreeMap<String, DrainEntry>,
    #[serde(skip)]
    pub flags: Flags,
    /// Of the installed agents, the one to try first.
    #[serde(skip)]
    pub preferred_agent: Option<&'static str>,
    #[serde(skip)]
    pub requests: Vec<Request>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct General {
    /// The chain of every drain that has none of its own.
    pub agent: Option<ChainEntry>,
    pub model: Option<String>,
    pub agent_cmd: Option<String>,
    pub developer_iters: Option<NonZeroU32>,
    pub max_retries: Option<u32>,
    pub retry_delay_ms: Option<u64>,
    /// How often a refused answer goes back to the same agent.
    pub max_same_agent_retries: Option<u32>,
    pub max_idle_iterations: Option<u32>,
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

#[derive(Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a check is a command, or a table with `command` and perhaps `name`, `advisory`, `retries`, `at_finish` and a `timeout` such as 90 or \"10m\""
)]
enum CheckEntry {
    Command(String),
    Table(CheckTable),
}

#[derive(Debug, Clone, Default, Deserialize)]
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

#[derive(Debug, Deserialize)]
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

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a guard is `true`, `false` or a table of its settings")]
enum GuardEntry {
    Switch(bool),
    Settings(Table),
}

#[derive(Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a chain is an agent, a list of agents, or a table with `agents` and perhaps `max_retries` and `retry_delay_ms`"
)]
pub(crate) enum ChainEntry {
    One(String),
    List(Vec<String>),
    Table { agents: Vec<String>, max_retries: Option<u32>, retry_delay_ms: Option<u64> },
}

#[derive(Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "a drain names a chain, or is a table with `chain` and perhaps `drain_class`")]
pub(crate) enum DrainEntry {
    Chain(String),
    Table { chain: String, drain_class: Option<String> },
}

pub(crate) fn read(
    project: &Project,
    flags: &Flags,
    warnings: &mut Vec<String>,
) -> Result<Settings, Problem> {
    let users =
        project.user_settings().map(|it| files::read_layer::<Settings>(&it, KEYS, warnings));
    let (mut merged, mut asked) = (users.transpose()?.flatten().unwrap_or_default(), Table::new());
    let path = flags.config.clone().unwrap_or_else(|| project.root.join(SETTINGS_FILE));
    match files::read_layer::<Settings>(&path, KEYS, warnings)? {
        Some(mut layer) => {
            // A file that the user names is the user's own; a project's may have come with a clone.
            if flags.config.is_none() {
                asked.extend(trust::KEYS.into_iter().filter_map(|key| layer.remove_entry(key)));
                asked.insert("agents".to_owned(), trust::take_endpoints(&mut layer).into());
                if layer.remove("keep_days").is_some() {
                    warnings.push(format!("`keep_days` in `{}` has no effect; it belongs in your own `ralph-workflow.toml`", path.display()));
                }
            }
            files::merge(&mut merged, layer);
        }
        None if flags.config.is_some() => {
            let message = format!("there is no file `{}`", path.display());
            return Err(Problem::new(message, "Give `--config` the path of a TOML file."));
        }
        None => {}
    }
    let mut settings = Settings { flags: flags.clone(), ..files::finish(merged)? };
    add_aliases(&mut settings)?;
    trust::apply(project, asked, &mut settings, warnings)?;
    if settings.checks(&[]).iter().any(|check| check.command.is_empty()) {
        return Err(Problem::new(
            "a check has no command, so it could never fail",
            "Give it a command, or remove it.",
        ));
    }
    let is_pattern = |path: &&std::path::PathBuf| {
        path.as_os_str().is_empty() || path.to_string_lossy().contains(['*', '?'])
    };
    let hides_all = settings.sandbox.hide.iter().find(|it| it.parent().is_none());
    if let Some(path) = settings.sandbox.paths().find(is_pattern).or(hides_all) {
        return Err(Problem::new(
            format!("`{}` cannot be used under `[sandbox]`", path.display()),
            "Name each file or folder by its own path, with no pattern.",
        ));
    }
    let is_sound = |it: &Price| {
        [it.input, it.output]
            .into_iter()
            .chain(it.cache_read)
            .chain(it.cache_write)
            .all(|it| it.is_finite() && it >= 0.0)
    };
    if let Some((name, _)) = settings.prices.iter().find(|(_, price)| !is_sound(price)) {
        return Err(Problem::new(
            format!("`prices.{name}` has a price below zero, or no number"),
            "Give US dollars for a million tokens.",
        ));
    }
    let above = Project::find_root(&project.root).join(SETTINGS_FILE);
    if flags.config.is_none() && !path.exists() && above.exists() {
        warnings.push(format!("`{}` and its checks are for work in that project's own folder, so they have no effect here", above.display()));
    }
    for (name, _) in settings.agents.iter().filter(|(_, it)| it.settings.contains_key("checks")) {
        warnings.push(format!(
            "`checks` under `[agents.{name}]` declares no check; move it to the top of the file"
        ));
    }
    if flags.config.is_none() && !path.exists() && project.root.join("ralph-workflow.toml").exists()
    {
        warnings.push(format!(
            "`ralph-workflow.toml` has no effect there; move it to `{SETTINGS_FILE}`"
        ));
    }

    Ok(settings)
}

impl Settings {
    pub(crate) fn guards(&self, inventory: &dyn Inventory) -> Result<Vec<PluginUse>, Problem> {
        let known = inventory.plugins(Interface::Guard);
        let mut guards = BTreeMap::from(DEFAULT_GUARDS.map(|name| (name, Table::new())));
        for (name, entry) in &self.guards {
            if !known.contains(name) {
                let message = format!("there is no guard named `{name}`");
                return Err(Problem::new(
                    message,
                    format!("The guards are {}.", text::list(&known)),
                ));
            }
            match entry {
                GuardEntry::Switch(false) => guards.remove(name.as_str()),
                GuardEntry::Switch(true) => guards.insert(name, Table::new()),
                GuardEntry::Settings(settings) => guards.insert(name, settings.clone()),
            };
        }
        let plugin = |(name, settings): (&str, Table)| PluginUse {
            name: name.to_owned(),
            settings: serde_json::json!(settings),
        };
        Ok(guards.into_iter().map(plugin).collect())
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
