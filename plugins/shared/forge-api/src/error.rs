//! Tells what a forge's response says has gone wrong.

use ralph_plugin_sdk::forge::{ForgeError, Instant, Result};
use ralph_plugin_sdk::service::HttpResponse;
use serde_json::Value;

use crate::json::{instant, items};

/// The seconds to wait when a forge does not say. GitHub asks for at least this.
const USUAL_WAIT: u64 = 60;

/// Turns the error that something is not found into `None`.
pub fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(ForgeError::NotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// Returns the error for a request that has no clear answer.
pub(crate) fn unanswered(is_write: bool, message: String) -> ForgeError {
    if is_write {
        ForgeError::Uncertain(message)
    } else {
        ForgeError::Unavailable(message)
    }
}

/// Returns the error for a response that is no success. `request` names what was asked.
pub(crate) fn of_response(request: &str, is_write: bool, response: &HttpResponse) -> ForgeError {
    let said = explanation(response);
    let is_limited = is_used_up(response)
        || response.header("retry-after").is_some()
        || said.to_lowercase().contains("rate limit");
    let message = format!("`{request}` got {} {said}", response.status);
    let message = message.trim_end().to_owned();
    match response.status {
        429 => rate_limited(response),
        403 if is_limited => rate_limited(response),
        401 | 403 => ForgeError::NotAllowed(message),
        404 | 410 => ForgeError::NotFound(message),
        408 | 500.. => unanswered(is_write, message),
        _ => ForgeError::Refused(message),
    }
}

/// Returns the error for a rate limit, with the wait that the response's headers ask for.
pub(crate) fn rate_limited(response: &HttpResponse) -> ForgeError {
    let until = |end: Instant| Some(end.saturating_sub(server_time(response)?) / 1000 + 1);
    let asked = response.header("retry-after").and_then(|value| {
        let date = || until(instant(httpdate::parse_http_date(value).ok()?)?);
        value.trim().parse().ok().or_else(date)
    });
    // A secondary limit comes with the headers of a primary one that is not used up.
    let reset = limit_header(response, "reset").filter(|_| is_used_up(response));
    let reset = reset.and_then(|seconds| until(seconds.saturating_mul(1000)));
    let seconds = asked.or(reset).unwrap_or(USUAL_WAIT);
    ForgeError::RateLimited(seconds.try_into().unwrap_or(u32::MAX))
}

/// Returns the forge's own time. A plugin has no clock, and the two might differ anyway.
pub(crate) fn server_time(response: &HttpResponse) -> Option<Instant> {
    instant(httpdate::parse_http_date(response.header("date")?).ok()?)
}

fn is_used_up(response: &HttpResponse) -> bool {
    limit_header(response, "remaining") == Some(0)
}

fn limit_header(response: &HttpResponse, name: &str) -> Option<u64> {
    let header = |prefix| response.header(&format!("{prefix}{name}"));
    let value = header("x-ratelimit-").or_else(|| header("ratelimit-"))?;
    value.trim().parse().ok()
}

/// Returns the forge's own words. A proxy's page of HTML has none.
fn explanation(response: &HttpResponse) -> String {
    let body: Value = response.json().unwrap_or_default();
    let details = items(&body["errors"]).iter();
    let details = details.map(|error| error.get("message").unwrap_or(error));
    let parts = [&body["message"], &body["error"], &body["error_description"]];
    let parts = parts.into_iter().chain(details).filter(|it| !it.is_null());
    let as_text = |part: &Value| part.as_str().map_or_else(|| part.to_string(), String::from);
    Vec::from_iter(parts.map(as_text)).join(": ")
}
