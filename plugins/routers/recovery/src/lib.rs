//! Retries, falls back to the next agent or stops, by the kind of failure.

use ralph_plugin_sdk::{FailureKind, Recovery, Router, Run, Setback, export_router};
use serde::Deserialize;

const MINUTE_MS: u64 = 60_000;
const LONGEST_DELAY_MS: u64 = MINUTE_MS;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    /// Stop the run when an outage outlasts the retries, so that it counts against nothing.
    halt_on_outage: bool,
    /// Leave a failure of no known kind to the next iteration.
    skip_plain_retries: bool,
}

struct ByKind;

impl Router for ByKind {
    fn recover(run: &Run, setback: &Setback) -> Option<Recovery> {
        let settings: Settings = run.settings_as().unwrap_or_default();
        let next_agent_or_halt = |rest_ms: u64, remedy: &str| match setback.agents_left {
            0 => Recovery::Halt(remedy.to_owned()),
            _ => Recovery::NextAgent(rest_ms),
        };
        let is_spent = setback.retries >= setback.max_retries;
        Some(match setback.failure.kind {
            // Trying again cures none of these three.
            FailureKind::Auth => next_agent_or_halt(u64::MAX, "Log in to it, or set its API key."),
            FailureKind::Misconfigured => next_agent_or_halt(
                u64::MAX,
                "Check its installation, its model and its settings; `ralph doctor` helps.",
            ),
            FailureKind::UsageLimit => next_agent_or_halt(
                30 * MINUTE_MS,
                "Wait until the limit resets, or add another agent to the chain.",
            ),
            FailureKind::Refused if is_spent => Recovery::NextAgent(0),
            FailureKind::Refused => Recovery::RetryAfterMs(0),
            FailureKind::Transient | FailureKind::Offline
                if is_spent && settings.halt_on_outage =>
            {
                next_agent_or_halt(5 * MINUTE_MS, "Try again once its provider is back.")
            }
            FailureKind::Agent if settings.skip_plain_retries => Recovery::NextAgent(0),
            _ if is_spent => Recovery::NextAgent(5 * MINUTE_MS),
            FailureKind::ContextOverflow | FailureKind::BadSession => Recovery::FreshSession,
            _ => {
                let factor = 2_u64.saturating_pow(setback.retries);
                let longest = LONGEST_DELAY_MS.max(setback.retry_delay_ms);
                Recovery::RetryAfterMs(setback.retry_delay_ms.saturating_mul(factor).min(longest))
            }
        })
    }
}

export_router!(ByKind);
