//! The tables of `ralph-workflow.toml` and `agents.toml`, as they are written.
//!
//! The doc comments of the types and their fields are what an editor shows, through the schemas.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Table;

use super::checks::CheckEntry;
use crate::document::schema::AnyTable;
use crate::retries::Retries;
use crate::units::{Dollars, Jobs, Length, Size, TimeLimit};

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
    pub backoff_multiplier: Option<f64>,
    /// The longest delay between retries. Default: `60000`.
    pub max_backoff_ms: Option<u64>,
    /// What is shown of agents: with 0 nothing, with 1 or 2 the usual, and with 3 or more every
    /// line of their messages. Default: `2`.
    pub verbosity: Option<u8>,
    /// The author and committer of `ralph`'s commits. Default: git's `user.name`, else `ralph`.
    pub git_user_name: Option<String>,
    /// Their address. Default: git's `user.email`, else `ralph@localhost`.
    pub git_user_email: Option<String>,
    /// Ralph Workflow's switches, none of which has any effect.
    workflow: Switches,
    /// How often a refused answer goes back to the same agent. Default: `3`.
    pub max_same_agent_retries: Option<u32>,
    /// A loop stops after so many iterations in a row that change neither a file nor its memory, or
    /// three times as many that change no file. With 0, neither loops nor stories stop for lack of
    /// progress. Default: `4`.
    pub max_idle_iterations: Option<u32>,
    /// A loop stops, or a story is blocked, after so many iterations in a row that leave a check
    /// failing in the same way. With 0 there is no limit. Default: `3`.
    pub max_same_failures: Option<u32>,
    /// Who reviews each story: agents in fallback order, as `"a,b"`, or `"off"`. Default: the chain
    /// `story_review`, else the story's own agent, unless that is a script or a shell line.
    pub review: Option<String>,
    /// The tracker or work source that reads the backlog, as with `--tracker`. In the project's
    /// file, one that makes requests needs `ralph trust`. Default: the first that recognises it.
    pub tracker: Option<String>,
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
    pub max_cost: Option<Dollars>,
    /// A run's budget of tokens, cached ones included.
    pub max_tokens: Option<NonZeroU64>,
    /// A run's budget of time, with checks, pauses and waits, but not the time between a stop and a
    /// resumption.
    pub max_time: Option<TimeLimit>,
    /// After so long a silence, the watchdog ends an agent that shows no other sign of work.
    /// Default: `"5m"`.
    pub idle_timeout: Option<TimeLimit>,
    /// Another name for `idle_timeout`, which beats it.
    pub agent_idle_timeout_seconds: Option<TimeLimit>,
    /// The ceiling on one launch of an agent, however busy. A longer `--idle-timeout` raises it.
    /// Default: `"55m"`, or the idle timeout if longer.
    pub agent_max_session_seconds: Option<TimeLimit>,
    /// For how long another sign of work excuses a silence; at most the idle timeout. With 0, only
    /// output counts. Default: `30`.
    pub agent_idle_activity_evidence_ttl_seconds: Option<Length>,
    /// The ceiling on excused silence, added up over one launch. Default: `"30m"`.
    pub agent_idle_max_waiting_on_child_seconds: Option<TimeLimit>,
    /// How long an agent may linger after its answer, unless it is still changing files. The answer
    /// still counts. Default: `5`.
    pub agent_parent_exit_grace_seconds: Option<TimeLimit>,
    /// How long an agent may do nothing but retry its provider. Default: `20`.
    pub agent_retrying_seconds: Option<TimeLimit>,
    /// How many retries of its provider in a row end an agent. Default: `3`.
    pub agent_repeated_error_consecutive_threshold: Option<NonZeroU32>,
    /// They are added to `checks`, so that such a line also works below the `[general]` header.
    pub checks: Vec<CheckEntry>,
}

/// Another tool's, none of which has any effect.
#[derive(Debug, Default, Deserialize, JsonSchema)]
struct Switches {}

/// How a run's own copy of your checkout is made.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Worktree {
    /// A shell line that runs once in a fresh copy, in the sandbox, such as `npm ci`.
    pub setup: Option<String>,
    /// Ignored files, folders or patterns that are copied even past `copy_limit`, such as `.env`.
    pub copy: Vec<String>,
    /// The most that is copied of files that git does not track. Default: `"2GiB"`.
    pub copy_limit: Option<Size>,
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

impl Notify {
    /// Returns the commands and URLs.
    pub(crate) fn targets(&self) -> Vec<String> {
        match self {
            Self::One(target) => vec![target.clone()],
            Self::Several(targets) => targets.clone(),
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "a guard is `true`, `false` or a table of its settings"
)]
pub(crate) enum GuardEntry {
    Switch(bool),
    Settings(#[schemars(with = "AnyTable")] Table),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a chain is an agent, a list of agents, or a table with `agents` and \
                 perhaps `max_retries` and `retry_delay_ms`"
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

impl ChainEntry {
    /// Returns the agents' identifiers, in fallback order.
    pub(crate) fn ids(&self) -> Vec<String> {
        match self {
            Self::One(ids) => {
                let ids = ids.split(',').map(str::trim);
                ids.filter(|id| !id.is_empty()).map(String::from).collect()
            }
            Self::List(agents) | Self::Table { agents, .. } => agents.clone(),
        }
    }

    /// Returns the retries that the chain sets for itself.
    pub(crate) fn retries(&self) -> Retries {
        match *self {
            Self::Table {
                max_retries,
                retry_delay_ms,
                ..
            } => Retries::new(max_retries, retry_delay_ms),
            Self::One(_) | Self::List(_) => Retries::default(),
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a drain names a chain, or is a table with `chain` and perhaps `drain_class` \
                 and `capability_class`"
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

impl DrainEntry {
    /// Returns the name of the drain's chain.
    pub(crate) fn chain(&self) -> &String {
        let (Self::Chain(chain) | Self::Table { chain, .. }) = self;
        chain
    }

    /// Returns the declared kind of work.
    pub(crate) fn class(&self) -> Option<&str> {
        match self {
            Self::Table { drain_class, .. } => drain_class.as_deref(),
            Self::Chain(_) => None,
        }
    }

    /// Returns the declared class whose tools the drain's agents get.
    pub(crate) fn capability_class(&self) -> Option<&str> {
        let Self::Table {
            capability_class, ..
        } = self
        else {
            return None;
        };
        capability_class.as_deref()
    }
}
