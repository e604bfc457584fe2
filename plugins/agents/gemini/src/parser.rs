//! Turns the lines of `gemini --output-format stream-json` into events. Unknown types and fields
//! are passed over.

use ralph_plugin_sdk::{
    Event, Exit, Failure, FailureKind, LastLines, ModelUsage, Parser, ToolCall, ToolResult, Usage,
};
use serde_json::Value;

/// The HTTP statuses to look for in the exit status. That is the only place where they show, and it
/// keeps only their lowest byte.
const STATUSES: [u16; 10] = [401, 402, 403, 404, 429, 500, 502, 503, 504, 529];
/// The exit status for a missing login.
const NO_LOGIN: i32 = 41;

/// The state of reading one run of Gemini.
#[derive(Default)]
pub(crate) struct GeminiParser {
    /// Whether the output has turned out to be JSON lines, and not plain text.
    is_stream: bool,
    has_plain_answer: bool,
    has_finished: bool,
    /// The reason for a failed result, kept until the exit status shows its kind.
    error: Option<String>,
    /// The latest warning, which explains a failed result that has no reason of its own.
    warning: Option<String>,
    stderr: LastLines,
}

impl Parser for GeminiParser {
    fn stdout(&mut self, text: &str, events: &mut Vec<Event>) {
        let line: Value = serde_json::from_str(text).unwrap_or_default();
        let id = || text_of(&line["tool_id"]);
        match line["type"].as_str().unwrap_or_default() {
            "init" => {
                self.is_stream = true;
                self.has_plain_answer = false;
                events.extend([
                    Event::MessageEnd,
                    Event::Session(text_of(&line["session_id"])),
                ]);
            }
            // Without `--output-format`, the whole output is the answer.
            _ if !self.is_stream => {
                self.has_plain_answer = true;
                events.push(Event::Text(format!("{text}\n")));
            }
            "message" if line["role"] == "assistant" => {
                events.push(Event::Text(text_of(&line["content"])));
            }
            "tool_use" => {
                let name = text_of(&line["tool_name"]);
                let input = line["parameters"].to_string();
                let call = ToolCall {
                    id: id(),
                    name,
                    input,
                };
                events.extend([Event::MessageEnd, Event::ToolCall(call)]);
            }
            "tool_result" => events.push(Event::ToolResult(ToolResult {
                id: id(),
                ok: line["status"] == "success",
                output: text_of(line.pointer("/error/message").unwrap_or(&line["output"])),
            })),
            "error" => {
                self.warning = Some(text_of(&line["message"]));
                events.extend(self.warning.clone().map(Event::Notice));
            }
            "result" => {
                events.push(Event::MessageEnd);
                events.extend(line.get("stats").map(report_usage));
                if line["status"] == "success" {
                    self.has_finished = true;
                    events.push(Event::Finished);
                } else {
                    let reason = line["error"]["message"].as_str().map(String::from);
                    self.error = reason.or(self.warning.take());
                }
            }
            _ => {}
        }
    }

    fn stderr(&mut self, line: &str, events: &mut Vec<Event>) {
        if let Some((attempt, cause)) = line.split_once(". Retrying with backoff... ") {
            let status = attempt
                .rsplit_once("status ")
                .and_then(|(_, it)| it.parse().ok());
            events.push(Event::Retrying(classify(status, cause.to_owned())));
        }
        // Stack traces would push out the reason.
        if !line.starts_with(' ') {
            self.stderr.push(line);
        }
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        let has_error = self.error.is_some();
        let said = self.error.take().or_else(|| self.stderr.text());
        let said = said.unwrap_or_else(|| "it ended without a result".to_owned());
        let failure = match exit {
            _ if self.has_finished => return,
            Exit::Code(0) if self.has_plain_answer => {
                return events.extend([Event::MessageEnd, Event::Finished]);
            }
            Exit::EndedByHost if !has_error => {
                Failure::new(FailureKind::Stalled, "it was ended before it had answered")
            }
            Exit::Code(NO_LOGIN) => Failure::new(FailureKind::Auth, said),
            Exit::Code(code) => {
                let status = STATUSES.into_iter().find(|it| i32::from(it % 256) == code);
                match classify(status, said) {
                    Failure {
                        kind: FailureKind::Agent,
                        message,
                        ..
                    } if !self.is_stream => Failure::new(FailureKind::Misconfigured, message),
                    failure => failure,
                }
            }
            Exit::EndedByHost | Exit::Signal(_) => classify(None, said),
        };
        events.push(Event::Failure(failure));
    }
}

fn classify(status: Option<u16>, message: String) -> Failure {
    const PHRASES: [(&str, FailureKind); 3] = [
        ("Error resuming session", FailureKind::BadSession),
        ("API key not valid", FailureKind::Auth),
        ("fetch failed", FailureKind::Offline),
    ];
    match PHRASES
        .into_iter()
        .find(|(phrase, _)| status.is_none() && message.contains(phrase))
    {
        Some((_, kind)) => Failure::new(kind, message),
        None => Failure::of_provider(status, message),
    }
}

/// Tells the host each model's usage, and returns the event for the total.
fn report_usage(stats: &Value) -> Event {
    let mut by_model = ModelUsage::default();
    for (model, stats) in stats["models"].as_object().into_iter().flatten() {
        by_model.add(model, usage(stats));
    }
    Event::Usage(usage(stats))
}

/// Converts Gemini's counts, whose input includes cached tokens. Reasoning is only in the total.
fn usage(stats: &Value) -> Usage {
    let count = |key: &str| stats[key].as_u64().unwrap_or(0);
    Usage {
        input_tokens: count("input_tokens").saturating_sub(count("cached")),
        cache_read_tokens: count("cached"),
        output_tokens: count("total_tokens")
            .saturating_sub(count("input_tokens"))
            .max(count("output_tokens")),
        ..Usage::NONE
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
