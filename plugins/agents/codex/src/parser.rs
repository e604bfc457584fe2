//! Turns the lines of `codex exec --json` into events. Unknown types and fields are passed over.

use std::collections::BTreeSet;

use ralph_plugin_sdk::{
    Event, Exit, Failure, FailureKind, LastLines, ModelUsage, Parser, ToolCall, ToolResult, Usage,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::classify;

/// The target in Codex's log that reports each response. It has no prompt or output in it.
pub(crate) const USAGE_LOG: &str = "codex_otel.trace_safe";

/// One line of the output. Each `type` has only some of the fields.
#[derive(Deserialize)]
struct Line {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    thread_id: String,
    #[serde(default)]
    message: String,
    #[serde(default)]
    item: Value,
    #[serde(default)]
    usage: Value,
    #[serde(default)]
    error: Value,
}

/// The state of reading one run of Codex.
#[derive(Default)]
pub(crate) struct CodexParser {
    /// Whether the output has turned out to be JSON lines, and not plain text.
    is_stream: bool,
    has_plain_answer: bool,
    turn_ended: bool,
    /// Whether any tool call has succeeded.
    has_working_tool: bool,
    /// Whether a tool call has been denied for lack of approval.
    was_denied: bool,
    running_tools: BTreeSet<String>,
    /// The latest error, until the model answers.
    error: Option<Failure>,
    usage: ModelUsage,
    stderr: LastLines,
}

impl Parser for CodexParser {
    fn stdout(&mut self, text: &str, events: &mut Vec<Event>) {
        let Ok(line) = serde_json::from_str::<Line>(text) else {
            if !self.is_stream {
                // Without `--json`, the whole output is the answer.
                self.has_plain_answer = true;
                events.push(Event::Text(format!("{text}\n")));
            }
            return;
        };
        if !std::mem::replace(&mut self.is_stream, true) {
            events.push(Event::MessageEnd);
        }
        match line.kind.as_str() {
            "thread.started" => events.push(Event::Session(line.thread_id)),
            "item.started" => self.start_tool(&line.item, events),
            "item.completed" => self.complete_item(&line.item, events),
            "error" => {
                let failure = classify(line.message, FailureKind::Agent);
                if failure.message.starts_with("Reconnecting") {
                    events.push(Event::Retrying(failure.clone()));
                }
                self.error = Some(failure);
            }
            "turn.completed" => {
                self.turn_ended = true;
                events.extend(line.usage.is_object().then(|| session_usage(&line.usage)));
                events.push(Event::Finished);
            }
            "turn.failed" => {
                self.turn_ended = true;
                let message = text_of(&line.error["message"]);
                events.push(Event::Failure(classify(message, FailureKind::Agent)));
            }
            _ => {}
        }
    }

    fn stderr(&mut self, line: &str, events: &mut Vec<Event>) {
        if line.contains(USAGE_LOG) {
            return self.read_log(line, events);
        }
        self.was_denied |= line.contains("approval request failed");
        self.stderr.push(line);
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        let said = self
            .stderr
            .text()
            .unwrap_or_else(|| "it ended without a result".to_owned());
        let failure = match exit {
            // One denial in a run that otherwise works is no failure.
            _ if self.was_denied && !self.has_working_tool => Failure::new(
                FailureKind::Misconfigured,
                "it was not allowed to use its tools",
            ),
            _ if self.turn_ended => return,
            Exit::Code(0) | Exit::EndedByHost if self.has_plain_answer && !self.is_stream => {
                return events.extend([Event::MessageEnd, Event::Finished]);
            }
            Exit::EndedByHost => self.error.take().unwrap_or_else(|| {
                Failure::new(FailureKind::Stalled, "it was ended before it had answered")
            }),
            Exit::Code(_) if !self.is_stream => classify(said, FailureKind::Misconfigured),
            Exit::Code(_) | Exit::Signal(_) => self
                .error
                .take()
                .unwrap_or_else(|| classify(said, FailureKind::Agent)),
        };
        events.push(Event::Failure(failure));
    }
}

impl CodexParser {
    /// Reads a response's usage from a line of the log.
    fn read_log(&mut self, line: &str, events: &mut Vec<Event>) {
        let line = ralph_plugin_sdk::without_escapes(line);
        let field = |key: &str| {
            line.split(' ')
                .find_map(|it| it.strip_prefix(key)?.strip_prefix('='))
        };
        let count = |key: &str| field(key).and_then(|it| it.parse().ok());
        if let (Some("response.completed"), Some(input)) =
            (field("event.kind"), count("input_token_count"))
        {
            let rest = [
                "cached_token_count",
                "cache_write_token_count",
                "output_token_count",
            ];
            let [read, written, output] = rest.map(|key| count(key).unwrap_or(0));
            let usage = usage_of(input, read, written, output);
            events.push(Event::Usage(
                self.usage.add(field("model").unwrap_or_default(), usage),
            ));
        }
    }

    /// Reports an item as a tool call, if it is one and has not been reported yet.
    fn start_tool(&mut self, item: &Value, events: &mut Vec<Event>) {
        let kind = text_of(&item["type"]);
        let (name, input) = match kind.as_str() {
            "command_execution" => (kind, json!({ "command": item["command"] })),
            "file_change" => (
                kind,
                json!({ "path": item["changes"][0]["path"], "changes": item["changes"] }),
            ),
            "collab_tool_call" => (
                kind,
                json!({ "tool": item["tool"], "prompt": item["prompt"] }),
            ),
            "web_search" => (kind, json!({ "query": item["query"] })),
            "mcp_tool_call" => {
                let name = format!("{}.{}", text_of(&item["server"]), text_of(&item["tool"]));
                (name, item["arguments"].clone())
            }
            _ => return,
        };
        let id = text_of(&item["id"]);
        if self.running_tools.insert(id.clone()) {
            events.push(Event::ToolCall(ToolCall {
                id,
                name,
                input: input.to_string(),
            }));
        }
    }

    fn complete_item(&mut self, item: &Value, events: &mut Vec<Event>) {
        self.error = None;
        match item["type"].as_str() {
            Some("agent_message") => {
                events.extend([Event::Text(text_of(&item["text"])), Event::MessageEnd]);
            }
            Some("reasoning") => events.push(Event::Thinking(text_of(&item["text"]))),
            Some("error") => events.push(Event::Notice(text_of(&item["message"]))),
            _ => {
                // A quick tool may complete without having been announced.
                self.start_tool(item, events);
                let id = text_of(&item["id"]);
                if self.running_tools.remove(&id) {
                    let ok = item["status"]
                        .as_str()
                        .is_none_or(|status| status == "completed")
                        && item["exit_code"].as_i64().unwrap_or(0) == 0;
                    self.has_working_tool |= ok;
                    let output = text_of(&item["aggregated_output"])
                        + &text_of(&item["result"]["content"][0]["text"])
                        + &text_of(&item["error"]["message"]);
                    events.push(Event::ToolResult(ToolResult { id, ok, output }));
                }
            }
        }
    }
}

/// Reads the usage of `turn.completed`, which covers the whole session but no subagent.
fn session_usage(usage: &Value) -> Event {
    let keys = [
        "input_tokens",
        "cached_input_tokens",
        "cache_write_input_tokens",
        "output_tokens",
    ];
    let [input, read, written, output] = keys.map(|key| usage[key].as_u64().unwrap_or(0));
    Event::SessionUsage(usage_of(input, read, written, output))
}

/// Makes a usage from Codex's counts, whose `input` includes the cached tokens.
fn usage_of(input: u64, read: u64, written: u64, output: u64) -> Usage {
    Usage {
        input_tokens: input.saturating_sub(read).saturating_sub(written),
        cache_read_tokens: read,
        cache_write_tokens: written,
        output_tokens: output,
        cost_usd: None,
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
