//! Turns the lines of `opencode run --format json` into events. Unknown types and fields are
//! passed over.

use ralph_plugin_sdk::{
    Event, Exit, Failure, FailureKind, LastLines, Parser, ToolCall, ToolResult, Usage,
    without_escapes,
};
use serde_json::Value;

/// The state of reading one run of OpenCode.
#[derive(Default)]
pub(crate) struct OpenCodeParser {
    /// Whether the output has turned out to be JSON lines, and not plain text.
    is_stream: bool,
    has_text: bool,
    has_finished: bool,
    has_failed: bool,
    /// Whether a tool call has been denied for lack of permission.
    was_denied: bool,
    is_retrying: bool,
    /// Whether the present step is the summary that follows an overflow, and not an answer.
    is_compacting: bool,
    has_compacted: bool,
    /// The latest overflow, until the model has answered again.
    overflow: Option<Failure>,
    usage: Option<Usage>,
    stderr: LastLines,
}

impl Parser for OpenCodeParser {
    fn stdout(&mut self, text: &str, events: &mut Vec<Event>) {
        let line: Value = serde_json::from_str(text).unwrap_or_default();
        let Some((kind, session)) = line["type"].as_str().zip(line["sessionID"].as_str()) else {
            if !self.is_stream {
                // Without `--format`, the whole output is the answer.
                self.has_text = true;
                events.push(Event::Text(format!("{text}\n")));
            }
            return;
        };
        if !std::mem::replace(&mut self.is_stream, true) {
            self.has_text = false;
            events.extend([Event::MessageEnd, Event::Session(session.to_owned())]);
        }
        let part = &line["part"];
        match kind {
            "step_finish" => self.finish_step(part, events),
            // After a failure, any sign of work would keep the host from ending the program.
            _ if self.has_failed => {}
            "error" => self.error(&line["error"], events),
            // This ends the retry for the host, which would not wait as long as the reply may take.
            "step_start" if std::mem::take(&mut self.is_retrying) => {
                events.push(Event::Notice("the model answers again".to_owned()));
            }
            _ if self.is_compacting => {}
            // What looked like the last step was a summary, and the host must go on waiting.
            "step_start" | "text" if std::mem::take(&mut self.has_finished) => {
                events.push(Event::Thinking("Going on from a summary.".to_owned()));
            }
            "text" if part["synthetic"] != true => {
                self.has_text = true;
                events.extend([Event::Text(text_of(&part["text"])), Event::MessageEnd]);
            }
            "reasoning" => events.push(Event::Thinking(text_of(&part["text"]))),
            "tool_use" => events.extend(tool_use(part)),
            _ => {}
        }
    }

    fn stderr(&mut self, line: &str, events: &mut Vec<Event>) {
        let report: Value = serde_json::from_str(line).unwrap_or_default();
        if report["type"] == "subagent_step_finish" {
            self.count(&report["part"], events);
            return events.push(Event::Subagent(text_of(&report["part"]["sessionID"])));
        }
        let line = without_escapes(line);
        self.was_denied |= line.contains("auto-rejecting");
        if let Some(failure) = logged_retry(&line) {
            self.is_retrying = true;
            events.push(Event::Retrying(failure));
        }
        self.stderr.push(logged(&line, "error").unwrap_or(&line));
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        if self.has_failed {
            return;
        }
        if self.has_finished {
            // OpenCode exits with 1 even after an overflow that it has recovered from.
            return events.extend(self.has_compacted.then_some(Event::Finished));
        }
        let said = self
            .stderr
            .text()
            .unwrap_or_else(|| "it ended without a result".to_owned());
        let failure = self.overflow.take().or_else(|| match exit {
            // OpenCode stops at the first tool that it may not use, and exits with 0.
            _ if self.was_denied => Some(Failure::new(
                FailureKind::Misconfigured,
                "it was not allowed to use its tools",
            )),
            Exit::Code(0) if self.has_text => None,
            Exit::EndedByHost => Some(Failure::new(
                FailureKind::Stalled,
                "it was ended before it had answered",
            )),
            _ if said.contains("Session not found") => {
                Some(Failure::new(FailureKind::BadSession, said))
            }
            _ if said.contains("Model not found") => {
                Some(Failure::new(FailureKind::Misconfigured, said))
            }
            Exit::Code(1..) if !self.is_stream => {
                let kind = FailureKind::of_words(&said).unwrap_or(FailureKind::Misconfigured);
                Some(Failure::new(kind, said))
            }
            Exit::Code(_) | Exit::Signal(_) => Some(Failure::of_provider(None, said)),
        });
        events.extend([
            Event::MessageEnd,
            failure.map_or(Event::Finished, Event::Failure),
        ]);
    }
}

impl OpenCodeParser {
    /// Adds a step's tokens and cost to the total.
    fn count(&mut self, part: &Value, events: &mut Vec<Event>) {
        let count = |path: &str| {
            part["tokens"]
                .pointer(path)
                .and_then(Value::as_u64)
                .unwrap_or(0)
        };
        let usage = self.usage.unwrap_or(Usage::NONE).plus(Usage {
            input_tokens: count("/input"),
            cache_read_tokens: count("/cache/read"),
            cache_write_tokens: count("/cache/write"),
            output_tokens: count("/output").saturating_add(count("/reasoning")),
            cost_usd: part["cost"].as_f64(),
        });
        self.usage = Some(usage);
        events.push(Event::Usage(usage));
    }

    fn finish_step(&mut self, part: &Value, events: &mut Vec<Event>) {
        self.count(part, events);
        if !std::mem::take(&mut self.is_compacting) && !self.has_failed {
            self.overflow = None;
            self.has_finished = part["reason"] == "stop";
            events.extend(self.has_finished.then_some(Event::Finished));
        }
    }

    fn error(&mut self, error: &Value, events: &mut Vec<Event>) {
        let name = text_of(&error["name"]);
        let data = &error["data"];
        let message = data["message"].as_str().unwrap_or(&name);
        let failure = match name.as_str() {
            "ContextOverflowError" => Failure::new(FailureKind::ContextOverflow, message),
            "ProviderAuthError" => Failure::new(FailureKind::Auth, message),
            // This error only refers to the log, which says more.
            "UnknownError" if data["ref"].is_string() => return self.stderr.push(message),
            _ => {
                let status = data["statusCode"]
                    .as_u64()
                    .and_then(|it| it.try_into().ok());
                Failure::of_provider(status, message)
            }
        };
        // OpenCode would compact and retry without end. Only the first time is worth waiting for.
        if name == "ContextOverflowError" && self.overflow.is_none() {
            self.overflow = Some(failure);
            self.is_compacting = true;
            self.has_compacted = true;
            return events.push(Event::Notice("compacting its context".to_owned()));
        }
        self.has_failed = true;
        events.push(Event::Failure(failure));
    }
}

/// Returns a tool's call and result, since OpenCode reports a call only once it has ended.
fn tool_use(part: &Value) -> [Event; 2] {
    let id = text_of(&part["callID"]);
    let name = text_of(&part["tool"]);
    let state = &part["state"];
    let ok = state["status"] == "completed"
        && name != "invalid"
        && state["metadata"]["exit"].as_i64().unwrap_or(0) == 0;
    let output = text_of(&state["output"]) + &text_of(&state["error"]);
    [
        Event::ToolCall(ToolCall {
            id: id.clone(),
            name,
            input: state["input"].to_string(),
        }),
        Event::ToolResult(ToolResult { id, ok, output }),
    ]
}

/// Returns the value of `key` in a line of OpenCode's log.
fn logged<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let value = line.split_once(&format!(" {key}=\""))?.1;
    Some(
        value
            .split_once("\" ")
            .map_or(value.trim_end_matches('"'), |(value, _)| value),
    )
}

/// Reads a failure that OpenCode will retry from a line of its log. The log has every failed
/// request, so the kind decides.
fn logged_retry(line: &str) -> Option<Failure> {
    // Subagents' errors are left out, since nothing would show that one has recovered.
    let cause = logged(line, "error.error").filter(|_| line.contains(" mode=primary "))?;
    let kind = FailureKind::of_words(cause).unwrap_or(FailureKind::Transient);
    matches!(
        kind,
        FailureKind::Transient | FailureKind::Offline | FailureKind::UsageLimit
    )
    .then(|| Failure::new(kind, cause))
}

fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
