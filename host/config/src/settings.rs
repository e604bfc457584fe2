//! `ralph-workflow.toml`: agents, checks and limits.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ralph_model::{Check, Interface, PluginUse, Problem, SandboxMode, SandboxSettings, text};
use serde::Deserialize;
use toml::Table;

use crate::{Flags, Inventory, Project, SETTINGS_FILE, files};

const KEYS: &str = "general agent model agent_cmd developer_iters max_retries retry_delay_ms \
    max_same_agent_retries checks sandbox mode write agents agent_chains agent_drains guards";
const DEFAULT_GUARDS: [&str; 2] = ["secrets", "test-tampering"];
const CHECK_TIME_LIMIT: Duration = Duration::from_mins(30);

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    pub general: General,
    checks: Vec<CheckEntry>,
    sandbox: Sandbox,
    guards: BTreeMap<String, GuardEntry>,
    pub agents: BTreeMap<String, AgentEntry>,
    pub agent_chains: BTreeMap<String, ChainEntry>,
    pub agent_drains: BTreeMap<String, DrainEntry>,
    #[serde(skip)]
    pub flags: Flags,
    /// Of the installed agents, the one to try first.
    #[serde(skip)]
    pub preferred_agent: Option<&'static str>,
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
    /// Where a `checks = [...]` line lands when it is typed below the `[general]` header.
    checks: Vec<CheckEntry>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a check is a command, or a table with `command` and perhaps `name` and a `timeout` such as 90 or \"10m\""
)]
enum CheckEntry {
    Command(String),
    Table { command: String, name: Option<String>, timeout: Option<TimeLimit> },
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct TimeLimit(Duration);

impl TryFrom<toml::Value> for TimeLimit {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let seconds =
            text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let limit = seconds.or_else(|| humantime::parse_duration(&text).ok());
        limit.filter(|limit| !limit.is_zero()).map(Self).ok_or("not a length of time")
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Sandbox {
    mode: SandboxMode,
    write: Vec<PathBuf>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a guard is `true`, `false` or a table of its settings")]
enum GuardEntry {
    Switch(bool),
    Settings(Table),
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct AgentEntry {
    /// The adapter, where it is not the one with the agent's own name.
    pub plugin: Option<String>,
    pub cmd: Option<String>,
    pub model: Option<String>,
    #[serde(flatten)]
    pub settings: Table,
    /// A line for the shell, from `config.sh` or `agents.sh`.
    #[serde(skip)]
    pub shell_line: Option<String>,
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
    let mut merged = Table::new();
    if let Some(folder) = &project.user_config {
        merged =
            files::read_layer::<Settings>(&folder.join("ralph-workflow.toml"), KEYS, warnings)?
                .unwrap_or_default();
    }
    let path = flags.config.clone().unwrap_or_else(|| project.root.join(SETTINGS_FILE));
    match files::read_layer::<Settings>(&path, KEYS, warnings)? {
        Some(mut layer) => {
            // A repository that someone has cloned must not be able to widen its own sandbox.
            if flags.config.is_none() && layer.remove("sandbox").is_some() {
                let (path, place) = (path.display(), "your own `ralph-workflow.toml`");
                warnings
                    .push(format!("`[sandbox]` in `{path}` has no effect; it belongs in {place}"));
            }
            files::merge(&mut merged, layer);
        }
        None if flags.config.is_some() => {
            let message = format!("there is no file `{}`", path.display());
            return Err(Problem::new(message, "Give `--config` the path of a TOML file."));
        }
        None => {}
    }
    let settings = Settings { flags: flags.clone(), ..files::finish(merged)? };
    if settings.checks(&[]).iter().any(|check| check.command.is_empty()) {
        return Err(Problem::new(
            "a check has no command, so it could never fail",
            "Give it a command, or remove it.",
        ));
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
    for path in settings.sandbox().write.iter().filter(|it| !it.is_absolute() || !it.exists()) {
        let path = path.display();
        warnings
            .push(format!("`{path}` in `sandbox.write` must exist, and begin with `/` or `~/`"));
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
            let (command, name, timeout) = match entry {
                CheckEntry::Command(command) => (command.trim(), None, None),
                CheckEntry::Table { command, name, timeout } => {
                    (command.trim(), name.clone(), *timeout)
                }
            };
            let mut name = name.unwrap_or_else(|| text::headline(command, 80));
            if checks.iter().any(|check| check.name == name) {
                name = format!("{name} ({})", checks.len() + 1);
            }
            if checks.iter().all(|check| check.command != command) {
                let limit = timeout.map_or(CHECK_TIME_LIMIT, |TimeLimit(limit)| limit);
                let timeout_ms = u64::try_from(limit.as_millis()).unwrap_or(u64::MAX);
                checks.push(Check { name, command: command.to_owned(), timeout_ms });
            }
        }
        checks
    }

    pub(crate) fn sandbox(&self) -> SandboxSettings {
        let expand = |path: &PathBuf| match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => Path::to_owned(path),
        };
        let write = self.sandbox.write.iter().map(expand).collect();
        SandboxSettings { mode: self.flags.sandbox.unwrap_or(self.sandbox.mode), write }
    }
}
