//! The settings in force: the merged files and the flags, with the defaults filled in on request.
//!
//! The doc comments of the deserialized fields are what an editor shows, through the schemas.

use std::collections::BTreeMap;

use ralph_model::{
    Budget, Check, Diagnostic, Identity, PluginUse, Price, SandboxSettings, Verbosity,
    WatchdogSettings, WorktreeSettings,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use toml::Table;

use super::agent_entry::{AgentEntry, Alias};
use super::checks::{self, CheckEntry};
use super::forges::ForgeSettings;
use super::format::{ChainEntry, DrainEntry, General, GuardEntry, Notify, PromptHelper, Worktree};
use super::issues::IssuesTable;
use super::serve::ServeSettings;
use super::services::ObserverEntry;
use crate::document::schema::AnyTable;
use crate::document::{Document, Key, table};
use crate::flags::Flags;
use crate::names::NAMES;
use crate::project::Project;
use crate::trust::{TrustError, TrustRequest};
use crate::units::TimeLimit;

/// The key of [`Settings::alias_defaults`].
pub(crate) const ALIAS_DEFAULTS_KEY: &str = "ccs";
/// The key of [`Settings::aliases`].
pub(crate) const ALIASES_KEY: &str = "ccs_aliases";

/// Agents, checks and limits.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Settings {
    /// The agents, retries, budgets and watchdog of every run. A file with no `[general]` may have
    /// its keys at the top.
    pub general: General,
    /// Nothing is committed unless these pass. Each is a command, or a table.
    checks: Vec<CheckEntry>,
    /// The sandbox's mode, and what it allows. In the project's file, whatever loosens it needs
    /// `ralph trust`.
    pub sandbox: SandboxSettings,
    /// Every run works in its own copy of your checkout, with ignored files up to `copy_limit`.
    /// This says how that copy is made.
    pub worktree: Worktree,
    /// For each guard `true`, `false`, or a table of its settings, which also turns it on. Default:
    /// `secrets` and `test-tampering` are on.
    pub guards: BTreeMap<String, GuardEntry>,
    /// For each tracker or work source, a table of its settings. With `base_url` a work source may
    /// reach that address, with the key in the variable `api_key_env`. In the project's file, the
    /// table of a plugin that makes requests needs `ralph trust`.
    #[schemars(with = "BTreeMap<String, AnyTable>")]
    pub trackers: BTreeMap<String, Table>,
    /// For each observer `true`, `false`, or a table of its settings, which also turns it on. A
    /// table can have `base_url` and `api_key_env`. In the project's file it needs `ralph trust`.
    pub observers: BTreeMap<String, ObserverEntry>,
    /// For each host that has a forge, such as `"git.example.org"`, which forge it is and where its
    /// token is. It has no effect in the project's file.
    pub forges: BTreeMap<String, ForgeSettings>,
    /// How far `ralph` goes with an issue and its pull request. It has no effect in the project's
    /// file.
    pub issues: IssuesTable,
    /// What `ralph serve` watches, and its limits. It has no effect in the project's file.
    pub serve: ServeSettings,
    /// US dollars for a million tokens, to estimate a cost that an agent does not report. The name
    /// is `"AGENT/MODEL"`, `MODEL` or `AGENT`, tried in that order.
    pub prices: BTreeMap<String, Price>,
    /// Commands or URLs to tell when a run ends, waits or needs you. The project's are added to
    /// yours after `ralph trust`.
    pub notify: Notify,
    /// After how many days a run is pruned; 0 for never. It is ignored in the project's file.
    /// Default: `30`.
    pub keep_days: Option<u32>,
    /// Agents of your own, and settings for the bundled ones. A key that is not listed goes to the
    /// adapter: `print_flag`, `output_flag`, `streaming_flag`, `verbose_flag`, `yolo_flag`,
    /// `model_flag`, `session_flag`, `mcp`, and any of its own.
    pub agents: BTreeMap<String, AgentEntry>,
    /// What all of `ccs_aliases` have in common.
    #[schemars(with = "AgentEntry")]
    #[serde(rename = "ccs")]
    pub alias_defaults: Table,
    /// For each agent `ccs/NAME`, its command or a table.
    #[serde(rename = "ccs_aliases")]
    pub aliases: BTreeMap<String, Alias>,
    /// Each lists agents in fallback order: as `"a,b"`, as `["a", "b"]` or in a table.
    pub agent_chains: BTreeMap<String, ChainEntry>,
    /// For each drain, the name of its chain or a table.
    pub agent_drains: BTreeMap<String, DrainEntry>,
    /// Each drain that is used must have a `drain_class`.
    pub forbid_sibling_drain_inference: bool,
    /// Settings for `ralph --prompt-helper`.
    pub prompt_helper: PromptHelper,
    /// The files that these settings were read from.
    #[serde(skip)]
    pub document: Document,
    /// The keys that were dropped for an error. An empty key stands for a whole file.
    #[serde(skip)]
    pub dropped_keys: Vec<Key>,
    /// The command line's flags.
    #[serde(skip)]
    pub flags: Flags,
    /// The installed agent to try first, where none is named.
    #[serde(skip)]
    pub preferred_agent: Option<String>,
    /// The permissions that the project's files ask for.
    #[serde(skip)]
    pub permissions: Vec<TrustRequest>,
    /// Whether the user has allowed `permissions`, so that they are in force.
    #[serde(skip)]
    pub is_trusted: bool,
    /// The keys by which the project's files choose what runs as an agent.
    #[serde(skip)]
    pub agent_requests: Vec<TrustRequest>,
    /// The tables under `[trackers]` in the project's files, each with its plugin's name.
    #[serde(skip)]
    pub project_trackers: Vec<(String, TrustRequest)>,
    /// The agents that may not run before `ralph trust`: a pattern of their names, with the key
    /// that needs the trust.
    #[serde(skip)]
    pub untrusted_agents: Vec<(String, String)>,
}

impl Settings {
    /// Whether `key` may be missing only because of an error that has been reported.
    pub(crate) fn was_dropped(&self, key: &Key) -> bool {
        let overlaps = |dropped: &Key| key.starts_with(dropped) || dropped.starts_with(key);
        self.dropped_keys.iter().any(overlaps)
    }

    /// Keeps the agents that fit `pattern` from running, unless the user has allowed `request`.
    pub(crate) fn require_trust(
        &mut self,
        project: &Project,
        pattern: String,
        request: &TrustRequest,
    ) -> Result<(), TrustError> {
        if !project.allows(std::slice::from_ref(request))? {
            tracing::debug!(agents = pattern, key = request.key, "awaiting trust");
            self.untrusted_agents.push((pattern, request.key.clone()));
        }
        Ok(())
    }

    /// Whether `[general]` names an agent or a script for the drains that have no chain.
    pub(crate) fn has_default_agent(&self) -> bool {
        self.general.agent.is_some() || self.general.agent_cmd.is_some()
    }

    /// Returns the definition of an alias, declared or not: its own keys over the common ones.
    pub(crate) fn alias_entry(&self, alias: &str) -> Result<AgentEntry, Diagnostic> {
        let mut keys = self.alias_defaults.clone();
        keys.insert("plugin".to_owned(), NAMES.alias_adapter.as_str().into());
        keys.insert("alias".to_owned(), alias.into());
        match self.aliases.get(alias).cloned() {
            Some(Alias::Command(command)) => _ = keys.insert("cmd".to_owned(), command.into()),
            Some(Alias::Table(own)) => keys.extend(own),
            None => {}
        }
        table::deserialize(&keys).map_err(|error| {
            let message = format!("`{ALIASES_KEY}.{alias}`: {}", error.message.trim());
            Diagnostic::new(message, format!("Correct it, or `[{ALIAS_DEFAULTS_KEY}]`."))
        })
    }

    /// Returns the guards that are on, each with its settings.
    pub(crate) fn guards(&self) -> Vec<PluginUse> {
        let mut guards = BTreeMap::from_iter(NAMES.default_guards.iter().map(|it| (it, json!({}))));
        for (name, entry) in &self.guards {
            match entry {
                GuardEntry::Switch(false) => guards.remove(name),
                GuardEntry::Switch(true) => guards.insert(name, json!({})),
                GuardEntry::Settings(settings) => guards.insert(name, json!(settings)),
            };
        }
        let guards = guards.into_iter().map(|(name, it)| (name.clone(), it));
        guards
            .map(|(name, settings)| PluginUse { name, settings })
            .collect()
    }

    /// Returns the checks of the files, then those of the flags, then the commands in `more`.
    pub(crate) fn checks(&self, more: &[String]) -> Vec<Check> {
        let declared = self.checks.iter().chain(&self.general.checks).cloned();
        let commands = self.flags.checks.iter().chain(more).cloned();
        checks::resolve(declared.chain(commands.map(CheckEntry::Command)))
    }

    /// Returns the keys of `[general]` that are settings of the router `recovery`.
    pub(crate) fn backoff(&self) -> AnyTable {
        let mut settings = AnyTable::new();
        if let Some(multiplier) = self.general.backoff_multiplier {
            settings.insert("backoff_multiplier".to_owned(), json!(multiplier));
        }
        if let Some(longest) = self.general.max_backoff_ms {
            settings.insert("max_backoff_ms".to_owned(), json!(longest));
        }
        settings
    }

    /// Returns the number of days after which a run is pruned, or 0 for never.
    pub(crate) fn keep_days(&self) -> u32 {
        self.keep_days.unwrap_or(30)
    }

    /// Returns the author of commits, as far as a flag or a file names one.
    pub(crate) fn identity(&self) -> Identity {
        let from_flags = self.flags.identity.clone();
        Identity {
            name: from_flags.name.or(self.general.git_user_name.clone()),
            email: from_flags.email.or(self.general.git_user_email.clone()),
        }
    }

    /// Returns the budget that the files set.
    pub(crate) fn budget(&self) -> Budget {
        Budget {
            cost_usd: self.general.max_cost.map(|dollars| dollars.0),
            tokens: self.general.max_tokens.map(u64::from),
            time_ms: self.general.max_time.map(|limit| limit.ms),
        }
    }

    /// Returns the verbosity that the files set.
    pub(crate) fn verbosity(&self) -> Verbosity {
        match self.general.verbosity {
            Some(0) => Verbosity::Quiet,
            Some(1 | 2) | None => Verbosity::Normal,
            Some(3..) => Verbosity::Full,
        }
    }

    /// Returns the watchdog's limits as the files set them.
    pub(crate) fn watchdog(&self) -> WatchdogSettings {
        let general = &self.general;
        let mut watchdog = WatchdogSettings::default();
        let set = |ms: &mut u64, limit: Option<TimeLimit>| *ms = limit.map_or(*ms, |it| it.ms);
        set(&mut watchdog.idle, general.agent_idle_timeout_seconds);
        set(&mut watchdog.idle, general.idle_timeout);
        watchdog.session_ceiling = watchdog.session_ceiling.max(watchdog.idle);
        set(
            &mut watchdog.session_ceiling,
            general.agent_max_session_seconds,
        );
        set(
            &mut watchdog.quiet_ceiling,
            general.agent_idle_max_waiting_on_child_seconds,
        );
        set(
            &mut watchdog.linger,
            general.agent_parent_exit_grace_seconds,
        );
        set(&mut watchdog.retrying, general.agent_retrying_seconds);
        if let Some(length) = general.agent_idle_activity_evidence_ttl_seconds {
            watchdog.evidence_ttl = length.ms;
        }
        if let Some(retries) = general.agent_repeated_error_consecutive_threshold {
            watchdog.retries = retries.get();
        }
        watchdog
    }

    /// Returns the watchdog's limits, with the idle timeout of the flags if they have one.
    pub(crate) fn watchdog_with_flags(&self) -> WatchdogSettings {
        let mut watchdog = self.watchdog();
        watchdog.idle = self.flags.limits.idle_ms.unwrap_or(watchdog.idle);
        watchdog
    }

    /// Returns how the run's own copy of the checkout is made.
    pub(crate) fn worktree(&self) -> WorktreeSettings {
        WorktreeSettings {
            setup: self.worktree.setup.clone(),
            copy: self.worktree.copy.clone(),
            copy_limit: self.worktree.copy_limit.map(|size| size.bytes),
        }
    }

    /// Returns the sandbox's settings. A variable that is granted to one agent counts as a secret,
    /// so that checks and other agents do not get it.
    pub(crate) fn sandbox(&self) -> SandboxSettings {
        let mut sandbox = self.sandbox.clone();
        sandbox.mode = self.flags.sandbox.unwrap_or(sandbox.mode);
        sandbox.keys.extend(self.service_key_variables());
        let forges = self.forges.values();
        sandbox
            .keys
            .extend(forges.filter_map(|it| it.api_key_env.clone()));
        for agent in self.agents.values() {
            sandbox.secrets.extend_from_slice(&agent.grants.secrets);
        }
        sandbox
    }
}
