//! One streamed request for a chat completion.

use ralph_plugin_sdk::{Attempt, Failure, FailureKind, Request, Reset, Response};
use serde_json::{Value, json};

use crate::reply::{Reply, provider_failure};

const USUAL_URL: &str = "https://openrouter.ai/api/v1";
/// The default model: OpenRouter's name for the newest of a family, which is never retired.
const USUAL_MODEL: &str = "~anthropic/claude-opus-latest";
const PATH: &str = "/chat/completions";
/// The number of bytes after which an error's body is not read further.
const ERROR_LIMIT: usize = 64 << 10;

/// The address to post to, and what all of an attempt's requests have in common.
pub(crate) struct Endpoint {
    url: String,
    /// The request's body, without the messages.
    body: Value,
}

impl Endpoint {
    pub(crate) fn of(attempt: &Attempt) -> Self {
        let base = attempt.base_url().unwrap_or_else(|| USUAL_URL.to_owned());
        let offered: Vec<Value> = serde_json::from_str(&attempt.tools()).unwrap_or_default();
        let tool = |tool: &Value| {
            let function = json!({
                "name": tool["name"],
                "description": tool["description"],
                "parameters": tool["input_schema"],
            });
            json!({"type": "function", "function": function})
        };
        let mut body = Value::Object(attempt.setting("request").unwrap_or_default());
        let model = attempt.model().unwrap_or_else(|| USUAL_MODEL.to_owned());
        // Anthropic's models cache only when asked to. Other endpoints may refuse the key, and
        // name their models otherwise.
        if model.trim_start_matches('~').starts_with("anthropic/")
            && body.get("cache_control").is_none()
        {
            body["cache_control"] = json!({"type": "ephemeral"});
        }
        body["model"] = model.into();
        body["tools"] = offered.iter().map(tool).collect();
        body["stream"] = true.into();
        body["stream_options"] = json!({"include_usage": true});
        Self {
            url: base.trim_end_matches('/').trim_end_matches(PATH).to_owned() + PATH,
            body,
        }
    }

    /// Sends the messages, and streams the answer into `reply`. On a failure, that has what came.
    pub(crate) fn ask(
        &self,
        attempt: &Attempt,
        messages: &[Value],
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        let mut body = self.body.clone();
        body["messages"] = messages.into();
        let response = attempt.post(&Request {
            url: self.url.clone(),
            headers: vec![("Content-Type".into(), "application/json".into())],
            key_header: Some(("Authorization".into(), "Bearer ".into())),
            body: body.to_string(),
        })?;
        if response.status() != 200 {
            return Err(refusal(&response));
        }
        let mut pending = Vec::new();
        let emit = &mut |event| attempt.emit(&event);
        while let Some(bytes) = response.read()? {
            pending.extend_from_slice(&bytes);
            if let Some(end) = bytes.iter().rposition(|it| *it == b'\n') {
                let lines: Vec<_> = pending
                    .drain(..pending.len() - bytes.len() + end + 1)
                    .collect();
                reply.read(&String::from_utf8_lossy(&lines), emit)?;
            }
            if reply.is_done {
                break;
            }
        }
        reply.read(&String::from_utf8_lossy(&pending), emit)?;
        reply.conclude(emit)
    }
}

/// Classifies a response whose status is not 200, with the reset time in its headers.
fn refusal(response: &Response) -> Failure {
    let mut body = Vec::new();
    while body.len() < ERROR_LIMIT
        && let Ok(Some(bytes)) = response.read()
    {
        body.extend(bytes);
    }
    let text = String::from_utf8_lossy(&body);
    let error = serde_json::from_str(&text)
        .unwrap_or_else(|_| Value::from(&text[..text.floor_char_boundary(500)]));
    let mut failure = provider_failure(Some(response.status()), &error);
    if (300..400).contains(&response.status()) {
        failure.kind = FailureKind::Misconfigured;
    }
    failure.reset = reset_time(response);
    failure
}

/// Reads the time to try again from `Retry-After`, in seconds or as a date, or from OpenRouter's
/// `X-RateLimit-Reset`.
fn reset_time(response: &Response) -> Option<Reset> {
    let retry_after = response.header("retry-after").unwrap_or_default();
    if let Ok(seconds) = retry_after.trim().parse::<f64>() {
        return Some(Reset::AfterMs((seconds * 1000.0) as u64));
    }
    let limit_reset = response.header("x-ratelimit-reset").unwrap_or_default();
    // A smaller number is not milliseconds since 1970.
    if response.status() == 429
        && let Ok(ms) = limit_reset.parse::<u64>()
        && ms > 1 << 40
    {
        return Some(Reset::At(ms));
    }
    let date = httpdate::parse_http_date(&retry_after).ok()?;
    let since_epoch = date.duration_since(std::time::UNIX_EPOCH).ok()?;
    since_epoch.as_millis().try_into().ok().map(Reset::At)
}
