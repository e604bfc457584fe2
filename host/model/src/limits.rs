//! What bounds a run and its attempts: the budget, and the watchdog that ends a stuck agent.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The most that a whole run may use, retries and waits included. `None` is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    /// The most US dollars.
    pub cost_usd: Option<f64>,
    /// The most tokens, of all kinds together.
    pub tokens: Option<u64>,
    /// The most working time.
    pub time_ms: Option<u64>,
}

impl Budget {
    /// Fills in the limits that this budget lacks from `other`.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            cost_usd: self.cost_usd.or(other.cost_usd),
            tokens: self.tokens.or(other.tokens),
            time_ms: self.time_ms.or(other.time_ms),
        }
    }

    /// Whether the budget limits tokens or cost, and so depends on what agents report.
    pub fn limits_usage(&self) -> bool {
        self.tokens.is_some() || self.cost_usd.is_some()
    }
}

/// When the watchdog ends an agent. Times are in milliseconds; `docs/overnight.md` has the rules.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct WatchdogSettings {
    /// How long an agent may print nothing.
    pub idle: u64,
    /// How fresh other evidence of work must be to excuse silence. It is capped at `idle`.
    pub evidence_ttl: u64,
    /// The most silence that evidence can excuse, over one launch.
    pub quiet_ceiling: u64,
    /// How long one launch of an agent may take.
    pub session_ceiling: u64,
    /// How long an agent may stay after its answer.
    pub linger: u64,
    /// How long an agent may retry by itself without getting anywhere.
    pub retrying: u64,
    /// How often an agent may retry by itself without getting anywhere.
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

/// The watchdog's decision about an agent that seems stuck.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WatchdogVerdict {
    /// Whether the agent is ended. If not, its silence is excused.
    pub ends_attempt: bool,
    /// Why, for the person watching.
    pub reason: String,
    /// The kind of evidence that excuses the silence.
    pub active_channel: Option<String>,
    /// What each kind of evidence showed.
    pub evidence_summary: Vec<Evidence>,
}

/// One kind of sign that an agent is at work, such as its output or changes to files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The name of the kind.
    pub channel: String,
    /// When there was last such a sign.
    pub last_at: Option<Timestamp>,
    /// How long before the verdict that was.
    pub age_seconds: Option<f64>,
    /// How many such signs there have been.
    pub counter: u64,
}

impl std::fmt::Display for WatchdogVerdict {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let describe = |it: &Evidence| match it.age_seconds {
            Some(age) => format!("{} {age:.0} s ago", it.channel),
            None => format!("{} never", it.channel),
        };
        let evidence: Vec<_> = self.evidence_summary.iter().map(describe).collect();
        write!(formatter, "{} ({})", self.reason, evidence.join(", "))
    }
}

/// Returns the milliseconds from `start` to `end`, or zero if `end` is the earlier.
pub fn elapsed_ms(start: Timestamp, end: Timestamp) -> u64 {
    u64::try_from(end.duration_since(start).as_millis()).unwrap_or(0)
}
