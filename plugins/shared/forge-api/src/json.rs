//! Reads the values in a forge's JSON, where almost any of them can be null or missing.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ralph_plugin_sdk::forge::{Instant, Issue};
use serde_json::Value;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Escapes a text as one segment of a path, or one value in a query.
pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Returns a string, or an empty one for anything else.
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Returns a whole number, or 0 for anything else.
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Returns the items of an array, or none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns a time in RFC 3339, or 0 for anything else.
pub fn time(value: &Value) -> Instant {
    value.as_str().and_then(parse_time).unwrap_or_default()
}

/// Whether a time is `start` or later. One that cannot be read may be, so it counts.
pub fn is_since(value: &Value, start: Instant) -> bool {
    let time = value.as_str().and_then(parse_time);
    time.is_none_or(|time| time >= start)
}

/// Writes a time for a query.
pub fn format_time(time: Instant) -> String {
    let time = UNIX_EPOCH + Duration::from_millis(time);
    encode(&humantime::format_rfc3339_seconds(time).to_string())
}

/// Whether an issue has a label, in any case.
pub fn has_label(issue: &Issue, label: &str) -> bool {
    let label = label.to_lowercase();
    issue.labels.iter().any(|it| it.to_lowercase() == label)
}

pub(crate) fn instant(time: SystemTime) -> Option<Instant> {
    let since_epoch = time.duration_since(UNIX_EPOCH).ok()?;
    since_epoch.as_millis().try_into().ok()
}

/// Parses a time in UTC or with an offset, as a server in another time zone writes it.
fn parse_time(text: &str) -> Option<Instant> {
    let (local, offset) = text.split_at(text.rfind(['Z', '+', '-'])?);
    let local = instant(humantime::parse_rfc3339_weak(local).ok()?)?;
    let Some((hours, minutes)) = offset[1..].split_once(':') else {
        return Some(local);
    };
    let minutes =
        u64::from(hours.parse::<u8>().ok()?) * 60 + u64::from(minutes.parse::<u8>().ok()?);
    if offset.starts_with('+') {
        local.checked_sub(minutes * 60_000)
    } else {
        local.checked_add(minutes * 60_000)
    }
}
