//! Turns the lines of `pi --mode json` into events. Unknown types and fields are passed over.

use ralph_plugin_sdk::{
    Event, Exit, Failure, FailureKind, LastLines, ModelUsage, Parser, ToolCall, ToolResult, Usage,
};
use serde_json::Value;

/// The state of reading one run of Pi.
#[derive(Default)]
pub(crate) struct PiParser {
    /// Whether the output has turned out to be JSON lines, and not plain text.
    is_stream: bool,
    has_answer: bool,
    /// Whether Pi has said that it is finished.
    has_settled: bool,
    is_retrying: bool,
    /// The failure of the latest reply. Pi exits with 0 all the same.
    error: Option<Failure>,
    usage: ModelUsage,
    /// The model of the latest reply, to which a compaction's usage is also charged.
    model: String,
    stderr: LastLines,
}

impl Parser for PiParser {
    fn stdout(&mut self, text: &str, events: &mut Vec<Event>) {
        let line: Value = serde_json::from_str(text).unwrap_or_default();
        let id = || text_of(&line["toolCallId"]);
        match line["type"].as_str().unwrap_or_default() {
            "session" => {
                self.is_stream = true;
                self.has_answer = false;
                events.extend([Event::MessageEnd, Event::Session(text_of(&line["id"]))]);
            }
            // Without `--mode`, the whole output is the answer.
            _ if !self.is_stream => {
                self.has_answer = true;
                events.push(Event::Text(format!("{text}\n")));
            }
            "message_end" if line["message"]["role"] == "assistant" => {
                self.reply(&line["message"], events);
            }
            "tool_execution_start" => events.push(Event::ToolCall(ToolCall {
                id: id(),
                name: text_of(&line["toolName"]),
                input: line["args"].to_string(),
            })),
            "tool_execution_end" => events.push(Event::ToolResult(ToolResult {
                id: id(),
                ok: line["isError"] != true,
                output: joined(&line["result"], "text"),
            })),
            // This ends the retry for the host, which would not wait as long as the reply may take.
            "message_update" if std::mem::take(&mut self.is_retrying) => {
                events.push(Event::Notice("the model answers again".to_owned()));
            }
            "auto_retry_start" => {
                self.is_retrying = true;
                events.push(Event::Retrying(classify(text_of(&line["errorMessage"]))));
            }
            "compaction_start" => events.push(Event::Notice("compacting its context".to_owned())),
            "compaction_end" => self.count(&line["result"]["usage"], events),
            "agent_settled" => {
                self.has_settled = true;
                events.push(self.error.take().map_or(Event::Finished, Event::Failure));
            }
            _ => {}
        }
    }

    fn stderr(&mut self, line: &str, _: &mut Vec<Event>) {
        self.stderr.push(line);
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        if self.has_settled {
            return;
        }
        let said = self
            .stderr
            .text()
            .unwrap_or_else(|| "it ended without a result".to_owned());
        let failure = self.error.take().or_else(|| match exit {
            Exit::Code(0) if self.has_answer => None,
            Exit::EndedByHost => Some(Failure::new(
                FailureKind::Stalled,
                "it was ended before it had answered",
            )),
            Exit::Code(_) | Exit::Signal(_) => Some(match classify(said) {
                Failure {
                    kind: FailureKind::Agent,
                    message,
                    ..
                } if !self.is_stream => Failure::new(FailureKind::Misconfigured, message),
                failure => failure,
            }),
        });
        events.extend([
            Event::MessageEnd,
            failure.map_or(Event::Finished, Event::Failure),
        ]);
    }
}

impl PiParser {
    fn count(&mut self, used: &Value, events: &mut Vec<Event>) {
        let count = |key: &str| used[key].as_u64().unwrap_or(0);
        let usage = self.usage.add(
            &self.model,
            Usage {
                input_tokens: count("input"),
                cache_read_tokens: count("cacheRead"),
                cache_write_tokens: count("cacheWrite"),
                output_tokens: count("output"),
                cost_usd: used["cost"]["total"].as_f64(),
            },
        );
        events.push(Event::Usage(usage));
    }

    fn reply(&mut self, message: &Value, events: &mut Vec<Event>) {
        self.model = text_of(&message["model"]);
        self.count(&message["usage"], events);
        let reason = message["stopReason"].as_str().unwrap_or_default();
        self.error = matches!(reason, "error" | "aborted").then(|| {
            classify(
                message["errorMessage"]
                    .as_str()
                    .unwrap_or(reason)
                    .to_owned(),
            )
        });
        self.has_answer = self.error.is_none();
        if self.has_answer {
            let said = |kind| Some(joined(message, kind)).filter(|it| !it.is_empty());
            events.extend(said("thinking").map(Event::Thinking));
            events.extend(said("text").map(Event::Text));
            events.push(Event::MessageEnd);
        }
    }
}

/// Classifies an error. A provider's starts with its status, or with text such as `OpenAI API error
/// (503)`.
fn classify(message: String) -> Failure {
    const PHRASES: [(&str, FailureKind); 7] = [
        ("No session found", FailureKind::BadSession),
        ("extract accountId", FailureKind::Auth),
        ("--list-models", FailureKind::Misconfigured),
        ("No model", FailureKind::Misconfigured),
        ("is not configured", FailureKind::Misconfigured),
        ("Request timed out", FailureKind::Stalled),
        ("Stream ended without", FailureKind::Transient),
    ];
    match PHRASES
        .into_iter()
        .find(|(phrase, _)| message.contains(phrase))
    {
        Some((_, kind)) => Failure::new(kind, message),
        None => {
            let start = message
                .split_once("API error (")
                .map_or(&*message, |(_, rest)| rest);
            let status = start
                .split([':', ' ', ')'])
                .next()
                .and_then(|it| it.parse().ok());
            Failure::of_provider(status, message)
        }
    }
}

/// Joins the blocks of one kind in a message's content.
fn joined(message: &Value, kind: &str) -> String {
    let blocks = message["content"].as_array().into_iter().flatten();
    blocks
        .filter_map(|block| block[kind].as_str())
        .collect::<Vec<_>>()
        .join("\n")
}

fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
