//! One streamed request for a chat completion.

use ralph_plugin_sdk::{Attempt, Failure, FailureKind, Request, Reset, Response};
use serde_json::{Value, json};

use crate::reply::{Reply, provider_failure};

const USUAL_URL: &str = "https://openrouter.ai/api/v1";
/// OpenRouter's name for the newest of the family, which no retirement takes away.
const USUAL_MODEL: &str = "~anthropic/claude-opus-latest";
const PATH: &str = "/chat/completions";
const ERROR_LIMIT: usize = 64 << 10;

pub(crate) struct Endpoint {
    url: String,
    /// Without the messages.
    body: Value,
}

impl Endpoint {
    pub(crate) fn of(attempt: &Attempt) -> Self {
        let base = attempt.base_url().unwrap_or_else(|| USUAL_URL.to_owned());
        let offered: Vec<Value> = serde_json::from_str(&attempt.tools()).unwrap_or_default();
        let tool = |it: &Value| json!({"type": "function", "function": {"name": it["name"], "description": it["description"], "parameters": it["input_schema"]}});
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
        (body["stream"], body["stream_options"]) = (true.into(), json!({"include_usage": true}));
        Self {
            url: base.trim_end_matches('/').trim_end_matches(PATH).to_owned() + PATH,
            body,
        }
    }

    /// Fills in `reply` as far as it gets.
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
        let (mut pending, emit) = (Vec::new(), &mut |event| attempt.emit(&event));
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

fn refusal(response: &Response) -> Failure {
    let mut body = Vec::new();
    while let (true, Ok(Some(bytes))) = (body.len() < ERROR_LIMIT, response.read()) {
        body.extend(bytes);
    }
    let text = String::from_utf8_lossy(&body);
    let error = serde_json::from_str(&text)
        .unwrap_or_else(|_| Value::from(&text[..text.floor_char_boundary(500)]));
    let mut failure = provider_failure(Some(response.status()), &error);
    if (300..400).contains(&response.status()) {
        failure.kind = FailureKind::Misconfigured;
    }
    let seconds = response
        .header("retry-after")
        .and_then(|it| it.trim().parse::<f64>().ok());
    let at = || {
        response
            .header("x-ratelimit-reset")?
            .parse()
            .ok()
            .filter(|ms: &u64| *ms > 1 << 40 && response.status() == 429)
    };
    let date = || {
        let time = httpdate::parse_http_date(&response.header("retry-after")?).ok()?;
        time.duration_since(std::time::UNIX_EPOCH)
            .ok()?
            .as_millis()
            .try_into()
            .ok()
    };
    Failure {
        reset: seconds
            .map(|it| Reset::AfterMs((it * 1000.0) as u64))
            .or_else(|| at().map(Reset::At))
            .or_else(|| date().map(Reset::At)),
        ..failure
    }
}
