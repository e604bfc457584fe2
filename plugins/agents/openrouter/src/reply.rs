//! Puts a model's reply together from a stream of server-sent events.

use ralph_plugin_sdk::{Event, Failure, FailureKind, Usage};
use serde_json::Value;

/// One reply of the model's, as far as it has come.
#[derive(Default)]
pub(crate) struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
    /// The model's reasoning. Some cannot go on from a tool's result unless they get it back.
    pub reasoning_details: Vec<Value>,
    /// The reasoning in the form that endpoints such as DeepSeek's have.
    pub reasoning_content: Option<String>,
    pub usage: Option<Usage>,
    /// Whether the reply ran into the model's limit on output.
    pub is_cut_short: bool,
    /// Whether the stream has sent `[DONE]`.
    pub is_done: bool,
    /// Whether the reply has had a `finish_reason`.
    has_ended: bool,
    /// Whether anything has come since the last event.
    has_progress: bool,
    /// The reasoning that has not been shown yet.
    thinking: String,
    /// Lines that are no part of a stream, from a server that has answered in one piece.
    other: String,
}

/// One tool call, which is put together from pieces.
#[derive(Default)]
pub(crate) struct Call {
    index: Option<u64>,
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// Gemini's signature of its thoughts, which it wants back with the call.
    pub extra_content: Option<Value>,
}

impl Reply {
    /// Reads whole lines of the stream, and emits what they add.
    pub(crate) fn read(
        &mut self,
        lines: &str,
        emit: &mut impl FnMut(Event),
    ) -> Result<(), Failure> {
        let said = self.text.len();
        let read = self.read_lines(lines);
        self.show(said, emit);
        read
    }

    fn read_lines(&mut self, lines: &str) -> Result<(), Failure> {
        for line in lines.lines() {
            match line.strip_prefix("data:").map(str::trim) {
                Some("[DONE]") => self.is_done = true,
                Some(data) => {
                    if let Ok(chunk) = serde_json::from_str(data) {
                        self.add(&chunk, "delta")?;
                    }
                }
                // A comment only keeps the connection open.
                None if line.starts_with(':') => {}
                None => self.other += line,
            }
        }
        Ok(())
    }

    /// Checks that the reply is whole, once the response has ended. It reads one that was not
    /// streamed.
    pub(crate) fn conclude(&mut self, emit: &mut impl FnMut(Event)) -> Result<(), Failure> {
        if !self.has_ended
            && let Ok(whole) = serde_json::from_str(&self.other)
        {
            self.add(&whole, "message")?;
            self.show(0, emit);
        }
        if !self.has_ended && self.other.trim_start().starts_with('<') {
            return Err(Failure::new(
                FailureKind::Misconfigured,
                "the endpoint answered with a web page; check `base_url`",
            ));
        }
        let broken = || {
            Failure::new(
                FailureKind::Transient,
                "the answer broke off before its end",
            )
        };
        (self.has_ended || self.is_done)
            .then_some(())
            .ok_or_else(broken)
    }

    /// Emits new reasoning, and the text beyond the first `said` bytes.
    fn show(&mut self, said: usize, emit: &mut impl FnMut(Event)) {
        // Thinking comes a word at a time, and is shown a line at a time.
        let is_over = self.has_ended || self.text.len() > said;
        let end = if is_over {
            self.thinking.len().checked_sub(1)
        } else {
            self.thinking.rfind('\n')
        };
        if let Some(end) = end {
            emit(Event::Thinking(self.thinking.drain(..=end).collect()));
        }
        // Even an empty event tells the watchdog that the model is at work.
        if std::mem::take(&mut self.has_progress) && (self.text.len() > said || !self.has_ended) {
            emit(if self.text.len() > said {
                Event::Text(self.text[said..].to_owned())
            } else {
                Event::Thinking(String::new())
            });
        }
    }

    /// Adds a chunk, whose content is under `key`: `delta` in a stream, and otherwise `message`.
    fn add(&mut self, chunk: &Value, key: &str) -> Result<(), Failure> {
        self.usage = Some(&chunk["usage"])
            .filter(|it| it.is_object())
            .map(usage)
            .or(self.usage);
        let choice = &chunk["choices"][0];
        if let Some(holder) = [chunk, choice]
            .into_iter()
            .find(|it| !it["error"].is_null())
        {
            let failure = provider_failure(
                holder["error"]["code"]
                    .as_u64()
                    .and_then(|it| it.try_into().ok()),
                holder,
            );
            // The model had begun to answer, so the request itself was sound.
            return Err(if failure.kind == FailureKind::Agent {
                Failure {
                    kind: FailureKind::Transient,
                    ..failure
                }
            } else {
                failure
            });
        }
        let delta = &choice[key];
        self.has_progress |= delta.is_object();
        self.text += delta["content"].as_str().unwrap_or_default();
        self.thinking += delta["reasoning"]
            .as_str()
            .or(delta["reasoning_content"].as_str())
            .unwrap_or_default();
        if let Some(more) = delta["reasoning_content"].as_str() {
            self.reasoning_content
                .get_or_insert_default()
                .push_str(more);
        }
        for piece in delta["reasoning_details"].as_array().into_iter().flatten() {
            self.add_reasoning(piece);
        }
        for piece in delta["tool_calls"].as_array().into_iter().flatten() {
            self.add_to_call(piece);
        }
        match choice["finish_reason"].as_str() {
            Some("error") => {
                return Err(Failure::new(
                    FailureKind::Transient,
                    "the provider failed in the middle of its answer",
                ));
            }
            Some("content_filter") => {
                return Err(Failure::new(
                    FailureKind::Refused,
                    "the provider's content filter stopped the reply",
                ));
            }
            Some(reason) => {
                self.has_ended = true;
                self.is_cut_short = reason == "length";
            }
            None => {}
        }
        Ok(())
    }

    /// Adds a piece to the tool call with its index. Some servers give every call the same index,
    /// or none, so a new id also begins a new call.
    fn add_to_call(&mut self, piece: &Value) {
        let index = piece["index"].as_u64();
        let id = piece["id"].as_str().unwrap_or_default();
        let is_it = |call: &Call| {
            (index.is_none() || call.index == index) && (id.is_empty() || call.id == id)
        };
        let at = self.calls.iter().rposition(is_it).unwrap_or_else(|| {
            self.calls.push(Call {
                index,
                id: id.to_owned(),
                ..Call::default()
            });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        let function = &piece["function"];
        if let Some(name) = function["name"].as_str().filter(|it| *it != call.name) {
            call.name += name;
        }
        if piece["extra_content"].is_object() {
            call.extra_content = Some(piece["extra_content"].clone());
        }
        match &function["arguments"] {
            Value::String(part) => call.arguments += part,
            Value::Null => {}
            whole => call.arguments = whole.to_string(),
        }
    }

    /// Adds a piece to the last reasoning detail if it continues that, or else as a new one.
    fn add_reasoning(&mut self, piece: &Value) {
        let is_same = |it: &&mut Value| {
            it["type"] == piece["type"] && it["index"] == piece["index"] && piece["data"].is_null()
        };
        let Some(Value::Object(whole)) = self.reasoning_details.last_mut().filter(is_same) else {
            return self.reasoning_details.push(piece.clone());
        };
        for (key, value) in piece
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, it)| !it.is_null())
        {
            match (whole.get_mut(key), value) {
                (Some(Value::String(text)), Value::String(more))
                    if key == "text" || key == "summary" =>
                {
                    *text += more
                }
                _ => _ = whole.insert(key.clone(), value.clone()),
            }
        }
    }
}

fn usage(counts: &Value) -> Usage {
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let details = &counts["prompt_tokens_details"];
    let cache_read_tokens = count(&details["cached_tokens"]);
    let cache_write_tokens = count(&details["cache_write_tokens"]);
    Usage {
        input_tokens: count(&counts["prompt_tokens"])
            .saturating_sub(cache_read_tokens)
            .saturating_sub(cache_write_tokens),
        cache_read_tokens,
        cache_write_tokens,
        output_tokens: count(&counts["completion_tokens"]),
        cost_usd: counts["cost"].as_f64(),
    }
}

/// Classifies an error's body, which is some form of `{"error": {"message": ...}}`.
pub(crate) fn provider_failure(status: Option<u16>, body: &Value) -> Failure {
    let error = if body["error"].is_null() {
        body
    } else {
        &body["error"]
    };
    let parts = [
        error,
        &error["message"],
        &error["code"],
        &error["metadata"]["raw"],
    ]
    .map(Value::as_str);
    let words = Some(parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
        .filter(|it| !it.is_empty())
        .unwrap_or_else(|| error.to_string());
    let message = status.map_or(words.clone(), |status| format!("HTTP {status}: {words}"));
    // OpenRouter answers a bad key with 401. A 403 with reasons is a refusal of this request.
    if status == Some(403)
        && ["reasons", "patterns"]
            .iter()
            .any(|it| !error["metadata"][it].is_null())
    {
        return Failure::new(FailureKind::Refused, message);
    }
    Failure::of_provider(status, message)
}
