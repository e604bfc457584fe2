//! Turns the lines of `droid exec --output-format stream-json` into events. Unknown types and
//! fields are passed over.

use ralph_plugin_sdk::{
    Event, Exit, Failure, FailureKind, LastLines, Parser, ToolCall, ToolResult, Usage,
};
use serde_json::Value;

/// The state of reading one run of Droid.
#[derive(Default)]
pub(crate) struct DroidParser {
    /// Whether the output has turned out to be JSON lines, and not plain text.
    is_stream: bool,
    has_plain_answer: bool,
    has_finished: bool,
    /// The id of the latest reasoning, which Droid prints twice.
    reasoning: Value,
    /// The first error since the model last answered. Those after it only say that it has failed.
    error: Option<Failure>,
    stderr: LastLines,
}

impl Parser for DroidParser {
    fn stdout(&mut self, text: &str, events: &mut Vec<Event>) {
        let line: Value = serde_json::from_str(text).unwrap_or_default();
        let id = || text_of(&line["id"]);
        match line["type"].as_str().unwrap_or_default() {
            "system" if line["subtype"] == "init" => {
                self.is_stream = true;
                self.has_plain_answer = false;
                events.extend([
                    Event::MessageEnd,
                    Event::Session(text_of(&line["session_id"])),
                ]);
            }
            "error" => {
                self.error
                    .get_or_insert_with(|| classify(text_of(&line["message"])));
            }
            // Without `--output-format`, the whole output is the answer.
            _ if !self.is_stream => {
                self.has_plain_answer = true;
                events.push(Event::Text(format!("{text}\n")));
            }
            "message" if line["role"] == "assistant" => {
                self.error = None;
                events.extend([Event::Text(text_of(&line["text"])), Event::MessageEnd]);
            }
            "reasoning" if line["id"] != self.reasoning => {
                self.reasoning = line["id"].clone();
                events.push(Event::Thinking(text_of(&line["text"])));
            }
            "tool_call" => events.push(Event::ToolCall(ToolCall {
                id: id(),
                name: text_of(&line["toolName"]),
                input: line["parameters"].to_string(),
            })),
            "tool_result" => events.push(Event::ToolResult(ToolResult {
                id: id(),
                ok: line["isError"] != true,
                output: text_of(&line["value"]) + &text_of(&line["error"]["message"]),
            })),
            "completion" => {
                self.has_finished = self.error.is_none();
                events.extend(line.get("usage").map(usage));
                events.extend(self.has_finished.then_some(Event::Finished));
            }
            _ => {}
        }
    }

    fn stderr(&mut self, line: &str, _: &mut Vec<Event>) {
        // After an unknown model, Droid lists all its models, indented.
        if !line.starts_with("  ") {
            self.stderr.push(line);
        }
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        let failure = match (self.error.take(), exit, self.stderr.text()) {
            (Some(failure), ..) => failure,
            _ if self.has_finished => return,
            (_, Exit::Code(0), _) if self.has_plain_answer => {
                return events.extend([Event::MessageEnd, Event::Finished]);
            }
            (_, Exit::EndedByHost, _) => {
                Failure::new(FailureKind::Stalled, "it was ended before it had answered")
            }
            (_, Exit::Code(1), None) if !self.is_stream && !self.has_plain_answer => {
                Failure::new(FailureKind::Misconfigured, "it ended without a word")
            }
            (_, Exit::Code(_), Some(said)) if !self.is_stream => {
                let kind = FailureKind::of_words(&said).unwrap_or(FailureKind::Misconfigured);
                Failure::new(kind, said)
            }
            (.., said) => classify(said.unwrap_or_else(|| "it ended without a result".to_owned())),
        };
        events.push(Event::Failure(failure));
    }
}

/// Classifies a provider's error, which starts with its HTTP status.
fn classify(message: String) -> Failure {
    let status = message.split(' ').next().and_then(|it| it.parse().ok());
    Failure::of_provider(status, message)
}

fn usage(usage: &Value) -> Event {
    let count = |key: &str| usage[key].as_u64().unwrap_or(0);
    Event::Usage(Usage {
        input_tokens: count("input_tokens"),
        cache_read_tokens: count("cache_read_input_tokens"),
        cache_write_tokens: count("cache_creation_input_tokens"),
        output_tokens: count("output_tokens"),
        cost_usd: None,
    })
}

fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
