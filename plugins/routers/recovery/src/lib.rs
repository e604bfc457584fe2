//! Retries, waits, falls back to the next agent or stops, by the kind of failure.

use ralph_plugin_sdk::{FailureKind, Recovery, Reset, Router, Run, Setback, export_router};
use serde::Deserialize;

const SECOND_MS: u64 = 1000;
const MINUTE_MS: u64 = 60 * SECOND_MS;

/// This plugin's settings.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    on_outage: OnOutage,
    /// Whether a failure of no known kind is left to the next iteration, and not retried.
    skip_plain_retries: bool,
    backoff_multiplier: Option<f64>,
    max_backoff_ms: Option<u64>,
}

/// What to do when a transient failure outlasts the retries.
#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnOutage {
    /// Wait for the provider, or use another agent meanwhile.
    #[default]
    Wait,
    /// Stop the run, so that the outage counts against nothing.
    Stop,
    /// Fail the phase.
    Fail,
}

struct ByKind;

impl Router for ByKind {
    fn recover(run: &Run, setback: &Setback) -> Option<Recovery> {
        let settings: Settings = match run.settings_as() {
            Ok(settings) => settings,
            Err(error) => return Some(Recovery::Halt(format!("Correct `recovery`: {error}."))),
        };
        let next_agent_or_halt = |cooldown_ms: u64, hint: &str| match setback.agents_left {
            0 => Recovery::Halt(hint.to_owned()),
            _ => Recovery::NextAgent(cooldown_ms),
        };
        let backoff = |first_ms: u64, factor: f64, round: u32, longest_ms: u64| {
            let delay = (first_ms as f64 * factor.powf(round.min(64).into()))
                .min(longest_ms.max(first_ms) as f64);
            (delay * (1.0 + setback.jitter / 4.0)) as u64
        };
        let cooldown = |first_ms: u64, longest_ms: u64| {
            Recovery::Rest(backoff(first_ms, 2.0, setback.rests, longest_ms))
        };
        let is_spent = setback.retries >= setback.max_retries;
        Some(match (setback.failure.kind, &setback.failure.reset) {
            // Neither trying again nor waiting cures these two.
            (FailureKind::Auth, _) => {
                next_agent_or_halt(u64::MAX, "Log in to it, or set its API key.")
            }
            (FailureKind::Misconfigured, _) => next_agent_or_halt(
                u64::MAX,
                "Check its installation, its model and its settings; `ralph doctor` helps.",
            ),
            // A limit often outlasts its stated time a little.
            (FailureKind::UsageLimit, Some(Reset::AfterMs(0))) => {
                cooldown(5 * SECOND_MS, 30 * MINUTE_MS)
            }
            (FailureKind::UsageLimit | FailureKind::Transient, Some(Reset::AfterMs(ms @ 1..))) => {
                Recovery::Rest(ms.saturating_add((ms / 20).clamp(SECOND_MS, 2 * MINUTE_MS)))
            }
            (FailureKind::UsageLimit, _) => cooldown(MINUTE_MS, 30 * MINUTE_MS),
            (FailureKind::Offline, _) if setback.agents_left > 0 => {
                cooldown(MINUTE_MS, 5 * MINUTE_MS)
            }
            (FailureKind::Offline, _) => cooldown(2 * SECOND_MS, 5 * MINUTE_MS),
            (FailureKind::Refused, _) if is_spent => Recovery::NextAgent(0),
            (FailureKind::Refused, _) => Recovery::RetryAfterMs(0),
            (FailureKind::Transient, _) if is_spent => match settings.on_outage {
                OnOutage::Wait if setback.agents_left > 0 => {
                    cooldown(5 * MINUTE_MS, 10 * MINUTE_MS)
                }
                OnOutage::Wait => cooldown(15 * SECOND_MS, 10 * MINUTE_MS),
                OnOutage::Stop => {
                    next_agent_or_halt(5 * MINUTE_MS, "Try again once its provider is back.")
                }
                OnOutage::Fail => Recovery::NextAgent(5 * MINUTE_MS),
            },
            (FailureKind::Agent | FailureKind::Stalled, _) if settings.skip_plain_retries => {
                Recovery::NextAgent(0)
            }
            _ if is_spent => Recovery::NextAgent(5 * MINUTE_MS),
            (FailureKind::ContextOverflow | FailureKind::BadSession, _) => Recovery::FreshSession,
            _ => {
                let factor = settings.backoff_multiplier.unwrap_or(2.0);
                let longest_ms = settings.max_backoff_ms.unwrap_or(MINUTE_MS);
                Recovery::RetryAfterMs(backoff(
                    setback.retry_delay_ms,
                    factor,
                    setback.retries,
                    longest_ms,
                ))
            }
        })
    }
}

export_router!(ByKind);
