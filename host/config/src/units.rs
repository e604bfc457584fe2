//! Quantities that flags and files accept: times, money, sizes and numbers of workers.
//!
//! The types' doc comments are what an editor shows, through the JSON Schemas.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use ralph_model::JOBS_LIMIT;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Value;

/// The reason why a text or a value is not the quantity that was wanted.
#[derive(Debug, thiserror::Error)]
pub enum UnitError {
    /// The text is no length of time.
    #[error("not a length of time, such as 90, 30m or 8h")]
    Time,
    /// The time limit is zero.
    #[error("a time limit must be more than zero")]
    ZeroTime,
    /// The amount is no number above zero.
    #[error("not an amount of US dollars above zero, such as 5 or 0.50")]
    Dollars,
    /// The number of workers is out of range, or no number.
    #[error("not `auto`, or a number from 1 to {JOBS_LIMIT}")]
    Jobs,
    /// The value is no number of bytes.
    #[error("not a size, such as \"500MB\", \"2GiB\" or a number of bytes")]
    Size,
}

/// Seconds, or such as `90s`, `30m` or `8h`.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "described::Duration")]
pub(crate) struct Length {
    pub ms: u64,
}

impl FromStr for Length {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let seconds = text.trim().parse().ok();
        let length = seconds
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .or_else(|| humantime::parse_duration(text).ok())
            .ok_or(UnitError::Time)?;
        // The cap is far enough from overflow for lengths to be added.
        let ms = length.as_millis().min(1 << 50) as u64;
        Ok(Self { ms })
    }
}

impl TryFrom<Value> for Length {
    type Error = UnitError;

    fn try_from(value: Value) -> Result<Self, UnitError> {
        as_text(&value).parse()
    }
}

/// A length of time that is more than nothing.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Length")]
pub struct TimeLimit {
    /// The limit in milliseconds.
    pub ms: u64,
}

impl TryFrom<Length> for TimeLimit {
    type Error = UnitError;

    fn try_from(Length { ms }: Length) -> Result<Self, UnitError> {
        (ms > 0).then_some(Self { ms }).ok_or(UnitError::ZeroTime)
    }
}

impl FromStr for TimeLimit {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        text.parse::<Length>()?.try_into()
    }
}

/// An amount of US dollars above zero.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(description = "")]
pub struct Dollars(pub f64);

impl TryFrom<f64> for Dollars {
    type Error = UnitError;

    fn try_from(amount: f64) -> Result<Self, UnitError> {
        let is_valid = amount.is_finite() && amount > 0.0;
        is_valid.then_some(Self(amount)).ok_or(UnitError::Dollars)
    }
}

impl FromStr for Dollars {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let amount = text.trim().trim_start_matches('$').parse::<f64>();
        amount.map_err(|_| UnitError::Dollars)?.try_into()
    }
}

/// A number of workers, or `auto`.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "described::Duration")]
pub struct Jobs(pub u32);

impl FromStr for Jobs {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        if text.trim().eq_ignore_ascii_case("auto") {
            // Agents mostly wait, but each also builds and tests, and providers limit how many may
            // ask at once.
            let cores = std::thread::available_parallelism().map_or(2, usize::from);
            return Ok(Self(cores.clamp(2, 8) as u32));
        }
        match text.trim().parse() {
            Ok(jobs @ 1..=JOBS_LIMIT) => Ok(Self(jobs)),
            _ => Err(UnitError::Jobs),
        }
    }
}

impl TryFrom<Value> for Jobs {
    type Error = UnitError;

    fn try_from(value: Value) -> Result<Self, UnitError> {
        as_text(&value).parse()
    }
}

/// A number of bytes, or such as `500MB` or `2GiB`.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(!try_from, with = "described::Size")]
pub(crate) struct Size {
    pub bytes: u64,
}

impl TryFrom<Value> for Size {
    type Error = UnitError;

    fn try_from(value: Value) -> Result<Self, UnitError> {
        let bytes = match value {
            Value::Integer(bytes) => u64::try_from(bytes).ok(),
            Value::String(text) => text.trim().parse().ok().map(|size: ByteSize| size.as_u64()),
            _ => None,
        };
        bytes.map(|bytes| Self { bytes }).ok_or(UnitError::Size)
    }
}

/// Returns a string's contents, or any other value as TOML writes it.
pub(crate) fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The forms in which quantities are written, for the JSON Schemas.
#[expect(dead_code, reason = "these types only describe")]
mod described {
    use schemars::JsonSchema;

    /// A number of bytes, or such as "500MB" or "2GiB".
    #[derive(JsonSchema)]
    #[schemars(untagged)]
    pub(super) enum Size {
        Bytes(u64),
        Text(String),
    }

    /// Seconds, or such as "90s", "30m" or "8h".
    #[derive(JsonSchema)]
    #[schemars(untagged)]
    pub(super) enum Duration {
        Seconds(f64),
        Text(String),
    }
}
