//! What bounds a run and its attempts.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// For the whole run, retries and waits included.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    pub cost_usd: Option<f64>,
    pub tokens: Option<u64>,
    pub time_ms: Option<u64>,
}

impl Budget {
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            cost_usd: self.cost_usd.or(other.cost_usd),
            tokens: self.tokens.or(other.tokens),
            time_ms: self.time_ms.or(other.time_ms),
        }
    }
}

impl Budget {
    /// Whether it limits tokens or cost, and so depends on what agents report.
    pub fn limits_usage(&self) -> bool {
        self.tokens.is_some() || self.cost_usd.is_some()
    }
}

/// `docs/overnight.md` has the rules. All times are in milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct WatchdogSettings {
    pub idle: u64,
    /// How fresh other evidence must be to excuse silence. It counts for no more than `idle`.
    pub evidence_ttl: u64,
    /// The most silence that evidence can excuse, over one launch.
    pub quiet_ceiling: u64,
    pub session_ceiling: u64,
    /// How long an agent may stay after its answer.
    pub linger: u64,
    /// How long, and how often, it may retry without getting anywhere.
    pub retrying: u64,
    pub retries: u32,
}

impl Default for WatchdogSettings {
    fn default() -> Self {
        Self {
            idle: 300_000,
            evidence_ttl: 30_000,
            quiet_ceiling: 1_800_000,
            session_ceiling: 3_300_000,
            linger: 5000,
            retrying: 20_000,
            retries: 3,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WatchdogVerdict {
    /// If not, it lets a silent agent go on.
    pub ends_attempt: bool,
    pub reason: String,
    pub active_channel: Option<String>,
    pub evidence_summary: Vec<Evidence>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub channel: String,
    pub last_at: Option<Timestamp>,
    pub age_seconds: Option<f64>,
    pub counter: u64,
}

impl std::fmt::Display for WatchdogVerdict {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let describe = |it: &Evidence| match it.age_seconds {
            Some(age) => format!("{} {age:.0} s ago", it.channel),
            None => format!("{} never", it.channel),
        };
        write!(
            formatter,
            "{} ({})",
            self.reason,
            self.evidence_summary
                .iter()
                .map(describe)
                .collect::<Vec<_>>()
                .join(", ")
        )
    }
}
