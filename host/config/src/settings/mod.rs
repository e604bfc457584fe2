//! `ralph-workflow.toml`: agents, checks and limits.
//!
//! `read` merges the user's file and the project's into [`Settings`]. On the way, `permissions`
//! holds back what the project may not set without the user's trust.

mod agent_entry;
mod checks;
mod forges;
mod format;
mod issues;
mod permissions;
mod read;
mod serve;
mod services;
mod validate;
mod values;

pub use self::agent_entry::SCRIPT_ADAPTER;
pub(crate) use self::agent_entry::{AgentEntry, Overage};
pub(crate) use self::checks::DEFAULT_CHECK_TIMEOUT_MS;
pub use self::forges::ForgeSettings;
pub(crate) use self::format::{AgentsFile, ChainEntry, DrainEntry};
pub use self::issues::IssueSettings;
pub(crate) use self::permissions::{AGENT_SCRIPT_KEY, PERMISSION_KEYS};
pub(crate) use self::read::read;
pub use self::serve::ServeSettings;
pub(crate) use self::services::check_services;
pub(crate) use self::validate::check_guards;
pub(crate) use self::values::{ALIAS_DEFAULTS_KEY, ALIASES_KEY, Settings};
