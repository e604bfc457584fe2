//! Budgets and the watchdog's settings, as they are written.

use std::str::FromStr;
use std::time::Duration;

use ralph_model::{Budget, JOBS_LIMIT, Verbosity, Workflow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Seconds, or such as `90s`, `30m` or `8h`.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "toml::Value")]
#[schemars(!try_from, with = "crate::schema::Duration")]
pub struct Length {
    pub ms: u64,
}

impl FromStr for Length {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let seconds = text
            .trim()
            .parse()
            .ok()
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let length = seconds.or_else(|| humantime::parse_duration(text).ok());
        let ms = length
            .ok_or("not a length of time, such as 90, 30m or 8h")?
            .as_millis();
        // Far enough from overflow to be added to.
        Ok(Self {
            ms: u64::try_from(ms).unwrap_or(u64::MAX).min(1 << 50),
        })
    }
}

impl TryFrom<toml::Value> for Length {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
            .parse()
    }
}

/// A length of time that is more than nothing.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Length")]
pub struct TimeLimit {
    pub ms: u64,
}

impl TryFrom<Length> for TimeLimit {
    type Error = &'static str;

    fn try_from(Length { ms }: Length) -> Result<Self, Self::Error> {
        if ms > 0 {
            Ok(Self { ms })
        } else {
            Err("a time limit must be more than zero")
        }
    }
}

impl FromStr for TimeLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<Length>()?.try_into()
    }
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Dollars(pub f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        if amount.is_finite() && amount > 0.0 {
            Ok(Self(amount))
        } else {
            Err("not an amount of US dollars above zero, such as 5 or 0.50")
        }
    }
}

impl FromStr for Dollars {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim()
            .trim_start_matches('$')
            .parse()
            .unwrap_or(f64::NAN)
            .try_into()
    }
}

/// A number of workers, or `auto`.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "toml::Value")]
#[schemars(!try_from, with = "crate::schema::Duration")]
pub struct Jobs(pub u32);

impl FromStr for Jobs {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Agents mostly wait, but each also builds and tests, and providers limit how many may ask at once.
        let auto =
            || std::thread::available_parallelism().map_or(2, |it| it.get().clamp(2, 8) as u32);
        let jobs = text
            .trim()
            .eq_ignore_ascii_case("auto")
            .then(auto)
            .or(text.trim().parse().ok());
        jobs.filter(|it| (1..=JOBS_LIMIT).contains(it))
            .map(Self)
            .ok_or_else(|| format!("not `auto`, or a number from 1 to {JOBS_LIMIT}"))
    }
}

impl TryFrom<toml::Value> for Jobs {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
            .parse()
    }
}

/// Flags that can change when a run is resumed without its phase starting again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LimitFlags {
    pub budget: Budget,
    pub idle_ms: Option<u64>,
    pub notify: Vec<String>,
    pub verbosity: Option<Verbosity>,
    pub jobs: Option<u32>,
}

impl LimitFlags {
    pub fn apply(&self, workflow: &mut Workflow) {
        workflow.budget = self.budget.or(workflow.budget);
        workflow.verbosity = self.verbosity.unwrap_or(workflow.verbosity);
        if let Some(spec) = workflow.backlog_mut() {
            spec.jobs = self.jobs.unwrap_or(spec.jobs);
        }
        let watchdog = &mut workflow.watchdog;
        watchdog.idle = self.idle_ms.unwrap_or(watchdog.idle);
        watchdog.session_ceiling = watchdog.session_ceiling.max(self.idle_ms.unwrap_or(0));
        if !self.notify.is_empty() {
            workflow.notify.clone_from(&self.notify);
        }
    }
}
