//! `ralph-workflow.toml`: agents, checks and limits. Its doc comments are what an editor shows.

mod layers;

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use ralph_model::{
    Budget, Check, Identity, Interface, PluginUse, Price, SandboxSettings, WatchdogSettings, text,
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
use crate::worktree::Worktree;
use crate::{Flags, Inventory, Request};

const DEFAULT_GUARDS: [&str; 2] = ["secrets", "test-tampering"];
pub(crate) const CHECK_TIME_LIMIT_MS: u64 = 30 * 60_000;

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
    guards: BTreeMap<String, GuardEntry>,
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
    pub ccs: Table,
    /// For each agent `ccs/NAME`, its command or a table.
    pub ccs_aliases: BTreeMap<String, Alias>,
    /// Each lists agents in fallback order: as `"a,b"`, as `["a", "b"]` or in a table.
    pub agent_chains: BTreeMap<String, ChainEntry>,
    /// For each drain, the name of its chain or a table.
    pub agent_drains: BTreeMap<String, DrainEntry>,
    /// Each drain that is used must have a `drain_class`.
    pub forbid_sibling_drain_inference: bool,
    /// Settings for `ralph --prompt-helper`.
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
    /// What the project's file asks to have run as an agent.
    #[serde(skip)]
    pub agent_requests: Vec<Request>,
    /// The agents that await the user's trust, each by a pattern and with the key that asks for it.
    #[serde(skip)]
    pub untrusted: Vec<(String, String)>,
}

/// Chains and drains. They take the place of those in `ralph-workflow.toml`, unless that has both.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct AgentsFile {
    /// Each lists agents in fallback order: as `"a,b"`, as `["a", "b"]` or in a table.
    agent_chains: BTreeMap<String, ChainEntry>,
    /// For each drain, the name of its chain or a table.
    agent_drains: BTreeMap<String, DrainEntry>,
    /// Each drain that is used must have a `drain_class`.
    forbid_sibling_drain_inference: bool,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub(crate) struct PromptHelper {
    /// The agent that writes the task. Default: the chain of `planning`.
    pub agent: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct General {
    /// The chain of every drain that has none of its own. Default: the installed agents.
    pub agent: Option<ChainEntry>,
    /// The model, for agents that name none. Default: the agent's own.
    pub model: Option<String>,
    /// The script of the agent `custom`. In the project's file it needs `ralph trust`.
    pub agent_cmd: Option<String>,
    /// The most cycles of a pipeline. Default: the policy's, which is `5` as bundled.
    pub developer_iters: Option<NonZeroU32>,
    /// Retries of one agent in a phase, after failed attempts. Setting it turns off waiting out an
    /// outage. Default: `3`; for stories, `2`.
    pub max_retries: Option<u32>,
    /// The delay before the first retry. Default: `1000`.
    pub retry_delay_ms: Option<u64>,
    /// By what each further delay grows, from 1 to 1000. Default: `2`.
    backoff_multiplier: Option<f64>,
    /// The longest delay between retries. Default: `60000`.
    max_backoff_ms: Option<u64>,
    /// What is shown of agents: with 0 nothing, with 1 or 2 the usual, and with 3 or more every
    /// line of their messages. Default: `2`.
    pub verbosity: Option<u8>,
    /// The author and committer of `ralph`'s commits. Default: git's `user.name`, else `ralph`.
    git_user_name: Option<String>,
    /// Their address. Default: git's `user.email`, else `ralph@localhost`.
    git_user_email: Option<String>,
    /// Ralph Workflow's switches, none of which has any effect.
    workflow: Switches,
    /// How often a refused answer goes back to the same agent. Default: `3`.
    pub max_same_agent_retries: Option<u32>,
    /// A loop stops after so many iterations in a row that change neither a file nor its memory, or
    /// three times as many that change no file. With 0, neither loops nor stories stop for lack of
    /// progress. Default: `4`.
    max_idle_iterations: Option<u32>,
    /// A loop stops, or a story is blocked, after so many iterations in a row that leave a check
    /// failing in the same way. With 0 there is no limit. Default: `3`.
    max_same_failures: Option<u32>,
    /// Who reviews each story: agents in fallback order, as `"a,b"`, or `"off"`. Default: the chain
    /// `story_review`, else the story's own agent, unless that is a script or a shell line.
    pub review: Option<String>,
    /// Whether the tests that a story adds are also run on the code as it was. Default: `true`.
    pub try_new_tests: Option<bool>,
    /// How many tries at each story are made side by side, up to 16. Default: `1`.
    pub attempts: Option<NonZeroU32>,
    /// Several tries are made only at a story that has failed once. Default: `false`.
    pub attempts_after_failure: bool,
    /// The message of each story's commit, with `{id}`, `{title}` and the `{body}` that its agent
    /// proposes. Default: the agent's whole message, else a conventional one.
    pub commit_template: Option<String>,
    /// Agents work in your checkout, and not in the run's own copy. Edits that you make meanwhile
    /// count as the run's. Default: `false`.
    pub in_place: bool,
    /// How many stories are built at once: up to 256, or `"auto"` for the number of cores, from 2
    /// to 8. Default: `1`.
    pub jobs: Option<Jobs>,
    /// A run's budget in US dollars, of reported cost plus estimated cost.
    max_cost: Option<Dollars>,
    /// A run's budget of tokens, cached ones included.
    max_tokens: Option<NonZeroU64>,
    /// A run's budget of time, with checks, pauses and waits, but not the time between a stop and a
    /// resumption.
    max_time: Option<TimeLimit>,
    /// After so long a silence, the watchdog ends an agent that shows no other sign of work.
    /// Default: `"5m"`.
    idle_timeout: Option<TimeLimit>,
    /// Another name for `idle_timeout`, which beats it.
    agent_idle_timeout_seconds: Option<TimeLimit>,
    /// The ceiling on one launch of an agent, however busy. A longer `--idle-timeout` raises it.
    /// Default: `"55m"`, or the idle timeout if longer.
    agent_max_session_seconds: Option<TimeLimit>,
    /// For how long another sign of work excuses a silence; at most the idle timeout. With 0, only
    /// output counts. Default: `30`.
    agent_idle_activity_evidence_ttl_seconds: Option<Length>,
    /// The ceiling on excused silence, added up over one launch. Default: `"30m"`.
    agent_idle_max_waiting_on_child_seconds: Option<TimeLimit>,
    /// How long an agent may linger after its answer, unless it is still changing files. The answer
    /// still counts. Default: `5`.
    agent_parent_exit_grace_seconds: Option<TimeLimit>,
    /// How long an agent may do nothing but retry its provider. Default: `20`.
    agent_retrying_seconds: Option<TimeLimit>,
    /// How many retries of its provider in a row end an agent. Default: `3`.
    agent_repeated_error_consecutive_threshold: Option<NonZeroU32>,
    /// They are added to `checks`, so that such a line also works below the `[general]` header.
    checks: Vec<CheckEntry>,
}

/// Another tool's, none of which has any effect.
#[derive(Debug, Default, Deserialize, JsonSchema)]
struct Switches {}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a check is a command, or a table with `command` and perhaps `name`, `advisory`, `retries`, `at_finish`, `held_out` and a `timeout` such as 90 or \"10m\""
)]
enum CheckEntry {
    Command(String),
    Table(CheckTable),
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CheckTable {
    /// Required. A line for `/bin/sh -c`, which runs in the sandbox and passes by exiting with 0.
    command: String,
    /// Its name in messages and the receipt. Default: the command.
    name: Option<String>,
    /// The longest that it may take. Default: `"30m"`.
    timeout: Option<TimeLimit>,
    /// Its failure is reported, and refuses nothing.
    #[serde(default)]
    advisory: bool,
    /// Further runs after a failure. If one passes, the receipt calls the check flaky.
    #[serde(default)]
    retries: u8,
    /// For a slow check: it joins the others only when the run is about to succeed, or takes its
    /// last unfinished story.
    #[serde(default)]
    at_finish: bool,
    /// A folder or file outside the project that only this check can read, as `$RALPH_HELD_OUT`.
    /// Agents are told neither its command nor its output.
    held_out: Option<PathBuf>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "`notify` is a command or a URL, or a list of them"
)]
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
#[serde(
    untagged,
    expecting = "a guard is `true`, `false` or a table of its settings"
)]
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
    Table {
        /// Required. The agents in fallback order, each `NAME` or `NAME/MODEL`.
        agents: Vec<String>,
        /// Retries of each of them, in place of `general.max_retries`.
        max_retries: Option<u32>,
        /// The delay before the first retry, in place of `general.retry_delay_ms`.
        retry_delay_ms: Option<u64>,
    },
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a drain names a chain, or is a table with `chain` and perhaps `drain_class` and `capability_class`"
)]
pub(crate) enum DrainEntry {
    Chain(String),
    Table {
        /// Required. One of `agent_chains`.
        chain: String,
        /// Its kind of work: `planning`, `development`, `analysis`, `review`, `fix` or `commit`.
        /// Default: going by the drain's name.
        drain_class: Option<String>,
        /// The class whose tools its agents get. Default: its own.
        capability_class: Option<String>,
    },
}

impl Settings {
    /// Whether this may be missing only because of a fault that has been reported.
    pub(crate) fn has_gap(&self, key: &Key) -> bool {
        self.gaps
            .iter()
            .any(|it| key.starts_with(it) || it.starts_with(key))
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
        let from_flags: Vec<_> = self
            .flags
            .checks
            .iter()
            .chain(more)
            .cloned()
            .map(CheckEntry::Command)
            .collect();
        let mut checks: Vec<Check> = Vec::new();
        for entry in self
            .checks
            .iter()
            .chain(&self.general.checks)
            .chain(&from_flags)
        {
            let CheckTable {
                command,
                name,
                timeout,
                advisory,
                retries,
                at_finish,
                held_out,
            } = match entry {
                CheckEntry::Command(command) => CheckTable {
                    command: command.clone(),
                    ..CheckTable::default()
                },
                CheckEntry::Table(table) => table.clone(),
            };
            let command = command.trim();
            let usual_name = if held_out.is_some() {
                "held-out check"
            } else {
                command
            };
            let mut name = name.unwrap_or_else(|| text::headline(usual_name, 80));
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
                        held_out,
                    });
                }
            }
        }
        checks
    }

    /// For the router `recovery`.
    pub(crate) fn backoff(&self) -> AnyTable {
        let General {
            backoff_multiplier,
            max_backoff_ms,
            ..
        } = self.general;
        let keys = [
            ("backoff_multiplier", json!(backoff_multiplier)),
            ("max_backoff_ms", json!(max_backoff_ms)),
        ];
        keys.into_iter()
            .filter(|(_, it)| !it.is_null())
            .map(|(key, it)| (key.to_owned(), it))
            .collect()
    }

    pub(crate) fn max_idle_iterations(&self) -> u32 {
        self.general.max_idle_iterations.unwrap_or(4)
    }

    /// Turning off the limit on idle iterations turns off every stop for lack of progress.
    pub(crate) fn max_same_failures(&self) -> u32 {
        self.general
            .max_same_failures
            .unwrap_or(if self.max_idle_iterations() == 0 {
                0
            } else {
                3
            })
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity {
            name: self
                .flags
                .identity
                .name
                .clone()
                .or(self.general.git_user_name.clone()),
            email: self
                .flags
                .identity
                .email
                .clone()
                .or(self.general.git_user_email.clone()),
        }
    }

    pub(crate) fn budget(&self) -> Budget {
        let General {
            max_cost,
            max_tokens,
            max_time,
            ..
        } = self.general;
        Budget {
            cost_usd: max_cost.map(|it| it.0),
            tokens: max_tokens.map(u64::from),
            time_ms: max_time.map(|it| it.ms),
        }
    }

    pub(crate) fn watchdog(&self) -> WatchdogSettings {
        let (it, usual) = (&self.general, WatchdogSettings::default());
        let or = |limit: Option<TimeLimit>, usual: u64| limit.map_or(usual, |limit| limit.ms);
        let idle = or(
            it.idle_timeout.or(it.agent_idle_timeout_seconds),
            usual.idle,
        );
        WatchdogSettings {
            idle,
            evidence_ttl: it
                .agent_idle_activity_evidence_ttl_seconds
                .map_or(usual.evidence_ttl, |it| it.ms),
            quiet_ceiling: or(
                it.agent_idle_max_waiting_on_child_seconds,
                usual.quiet_ceiling,
            ),
            session_ceiling: or(
                it.agent_max_session_seconds,
                usual.session_ceiling.max(idle),
            ),
            linger: or(it.agent_parent_exit_grace_seconds, usual.linger),
            retrying: or(it.agent_retrying_seconds, usual.retrying),
            retries: it
                .agent_repeated_error_consecutive_threshold
                .map_or(usual.retries, u32::from),
        }
    }

    pub(crate) fn notify(&self) -> Vec<String> {
        match &self.notify {
            Notify::One(target) => vec![target.clone()],
            Notify::Several(targets) => targets.clone(),
        }
    }

    pub(crate) fn sandbox(&self) -> SandboxSettings {
        let granted = self.agents.values().flat_map(|it| &it.grants.secrets);
        SandboxSettings {
            mode: self.flags.sandbox.unwrap_or(self.sandbox.mode),
            secrets: self
                .sandbox
                .secrets
                .iter()
                .chain(granted)
                .cloned()
                .collect(),
            ..self.sandbox.clone()
        }
    }
}
