//! Turns an ACP agent's messages into events. Unknown updates and fields are passed over.

use std::collections::BTreeMap;

use ralph_plugin_sdk::{
    Event, Exit, Failure, FailureKind, LastLines, Parser, ToolCall, ToolResult, Usage,
    is_usage_limit,
};
use serde_json::Value;

use super::message::{
    INITIALIZE, LOAD_SESSION, Message, NEW_SESSION, PROMPT, RESUME_SESSION, continuing_method,
};
use super::{failure, usage};

/// The most of a line or a message that a failure quotes.
const QUOTE_LIMIT: usize = 600;
/// The agents whose response to a prompt counts the tokens of only their last request to the model.
const PARTIAL_COUNTERS: [&str; 2] = ["Kilo", "OpenCode"];

/// How far the conversation has come.
#[derive(Default, PartialEq)]
enum Stage {
    /// The agent has not answered `initialize` yet.
    #[default]
    Starting,
    /// The session is not open yet. Any updates are a replay of its history.
    Opening,
    /// The agent is working on the prompt.
    Open,
    Answered,
    Failed,
}

/// The state of one conversation, as far as the agent's side shows it.
#[derive(Default)]
pub(crate) struct AcpParser {
    stage: Stage,
    /// The name that the agent has for itself.
    agent: String,
    /// Whether the agent can continue a session.
    can_continue: bool,
    /// Whether the session's id has been reported.
    has_session: bool,
    /// Whether the agent has said anything or called a tool.
    has_content: bool,
    message_id: Value,
    /// The provider's latest error. Copilot sends one as a message, and then ends as if all were
    /// well.
    last_error: Option<String>,
    /// The start of the latest message, which is where some agents report a usage limit.
    last_words: String,
    /// The line of reasoning that is not whole yet.
    thought: String,
    /// The calls that have no result yet, each with whether it has been reported.
    calls: BTreeMap<String, bool>,
    tokens: Option<Usage>,
    stderr: LastLines,
}

impl Parser for AcpParser {
    fn stdout(&mut self, line: &str, events: &mut Vec<Event>) {
        if matches!(self.stage, Stage::Answered | Stage::Failed) || line.trim().is_empty() {
            return;
        }
        let Some(message) = Message::read(line) else {
            let kind = if self.stage == Stage::Starting {
                FailureKind::Misconfigured
            } else {
                FailureKind::Agent
            };
            let words = format!(
                "it printed a line that is no JSON message, which ACP forbids: {}",
                quote(line)
            );
            return self.conclude(Some(Failure::new(kind, words)), events);
        };
        if let Some(error) = message.rejection() {
            let words = format!("it rejected a request: {}", failure::words(error));
            return self.conclude(
                Some(Failure::new(FailureKind::Misconfigured, words)),
                events,
            );
        }
        match (message.answers(), &message.error) {
            (Some(method), Some(error)) => {
                if let Some(failure) = failure::of_error(method, error) {
                    self.conclude(Some(failure), events);
                }
            }
            (Some(method), None) => self.result(method, &message.result, events),
            (None, _)
                if self.stage == Stage::Open
                    && message.method.as_deref() == Some("session/update") =>
            {
                self.name_session(&message.params, events);
                self.update(&message.params["update"], events);
            }
            (None, _) => {}
        }
    }

    fn stderr(&mut self, line: &str, _: &mut Vec<Event>) {
        self.stderr.push(line);
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        let said = self
            .stderr
            .text()
            .map(|it| format!(": {it}"))
            .unwrap_or_default();
        let failure = match (&self.stage, exit) {
            // How it exits once its input is closed says nothing about its answer.
            (Stage::Answered, _) => return events.push(Event::Finished),
            (Stage::Failed, _) => return,
            (_, Exit::EndedByHost) => {
                Failure::new(FailureKind::Stalled, "it was ended before it had answered")
            }
            (Stage::Starting, Exit::Code(_)) => {
                let kind = FailureKind::of_words(&said).unwrap_or(FailureKind::Misconfigured);
                Failure::new(kind, format!("it ended before ACP's handshake{said}"))
            }
            _ => failure::of_words(None, format!("it ended before it had answered{said}")),
        };
        self.conclude(Some(failure), events);
    }
}

impl AcpParser {
    /// Reads the successful response to `method`.
    fn result(&mut self, method: &str, result: &Value, events: &mut Vec<Event>) {
        match method {
            INITIALIZE => {
                self.stage = Stage::Opening;
                self.agent = text_of(&result["agentInfo"]["name"]);
                self.can_continue = continuing_method(&result["agentCapabilities"]).is_some();
            }
            NEW_SESSION | LOAD_SESSION | RESUME_SESSION => {
                self.stage = Stage::Open;
                self.name_session(result, events);
            }
            PROMPT => {
                let is_whole = self.tokens.is_none() && !PARTIAL_COUNTERS.contains(&&*self.agent);
                events.extend(
                    usage::of_tokens(&result["usage"])
                        .filter(|_| is_whole)
                        .map(Event::Usage),
                );
                let failure = self.failure_of_turn(&text_of(&result["stopReason"]));
                self.conclude(failure, events);
            }
            _ => {}
        }
    }

    /// Reports the session's id, if the agent can continue it. The host would try to continue any
    /// session that it is told of.
    fn name_session(&mut self, holder: &Value, events: &mut Vec<Event>) {
        if let Some(id) = holder["sessionId"]
            .as_str()
            .filter(|_| self.can_continue && !self.has_session)
        {
            self.has_session = true;
            events.push(Event::Session(id.to_owned()));
        }
    }

    /// Returns the failure, if any, of a prompt that ended for `stop_reason`.
    fn failure_of_turn(&mut self, stop_reason: &str) -> Option<Failure> {
        let (kind, message) = match stop_reason {
            "end_turn" if self.last_error.is_some() => {
                return self.last_error.take().map(|it| failure::of_words(None, it));
            }
            "end_turn" if is_usage_limit(&self.last_words) => {
                (FailureKind::UsageLimit, self.last_words.clone())
            }
            "end_turn" if self.has_content => return None,
            // Some agents end in this way at a usage limit or an outage.
            "end_turn" => (
                FailureKind::Agent,
                "it ended its turn without a word or a tool call".to_owned(),
            ),
            "refusal" => (
                FailureKind::Refused,
                "the model has declined the task".to_owned(),
            ),
            "cancelled" => (FailureKind::Stalled, "its turn was cancelled".to_owned()),
            other => (
                FailureKind::Agent,
                format!("it stopped for the reason `{}`", quote(other)),
            ),
        };
        Some(Failure::new(kind, message))
    }

    /// Ends the attempt. Any later output is ignored.
    fn conclude(&mut self, failure: Option<Failure>, events: &mut Vec<Event>) {
        self.stage = if failure.is_some() {
            Stage::Failed
        } else {
            Stage::Answered
        };
        self.end_thought(events);
        events.extend([
            Event::MessageEnd,
            failure.map_or(Event::Finished, Event::Failure),
        ]);
    }

    /// Reads a `session/update`.
    fn update(&mut self, update: &Value, events: &mut Vec<Event>) {
        // Qwen reports each request's tokens here.
        if let Some(more) = usage::of_tokens(&update["_meta"]["usage"]) {
            self.tokens = Some(self.tokens.unwrap_or(Usage::NONE).plus(more));
            events.extend(self.tokens.map(Event::Usage));
        }
        if let Some(parent) = update["_meta"]["parentToolCallId"].as_str() {
            return events.push(Event::Subagent(parent.to_owned()));
        }
        let text = update["content"]["text"].as_str().unwrap_or_default();
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" if !text.is_empty() => {
                self.words(text, &update["messageId"], events)
            }
            "agent_thought_chunk" => self.think(text, events),
            "tool_call" | "tool_call_update" => self.tool_call(update, events),
            "usage_update" => events.extend(usage::of_session(update)),
            _ => {}
        }
    }

    /// Reads a piece of the assistant's message.
    fn words(&mut self, text: &str, message_id: &Value, events: &mut Vec<Event>) {
        self.end_thought(events);
        let is_copilot = self.agent == "Copilot";
        self.last_error = text
            .strip_prefix("Error: ")
            .filter(|_| is_copilot)
            .map(quote);
        if let Some(error) = &self.last_error {
            return events.push(Event::Notice(error.clone()));
        }
        if let Some(remark) = text.strip_prefix("Info: ").filter(|_| is_copilot) {
            return events.push(if remark.ends_with("Retrying...") {
                Event::Retrying(Failure::new(FailureKind::Transient, remark))
            } else {
                Event::Notice(remark.to_owned())
            });
        }
        if !message_id.is_null() && *message_id != self.message_id {
            self.message_id = message_id.clone();
            self.last_words.clear();
            events.push(Event::MessageEnd);
        }
        self.last_words = quote(&(std::mem::take(&mut self.last_words) + text));
        self.has_content |= !text.trim().is_empty();
        events.push(Event::Text(text.to_owned()));
    }

    /// Reads a piece of reasoning, which comes a word at a time and is shown a line at a time. An
    /// empty event still tells the watchdog that the agent is working.
    fn think(&mut self, text: &str, events: &mut Vec<Event>) {
        // Gemini reports a retry as a thought.
        if text.starts_with("[Retry ") {
            let kind = FailureKind::of_words(text).unwrap_or(FailureKind::Transient);
            return events.push(Event::Retrying(Failure::new(kind, quote(text))));
        }
        self.thought += text;
        let is_whole = text.contains('\n') || self.thought.len() > 10 * QUOTE_LIMIT;
        events.push(Event::Thinking(if is_whole {
            std::mem::take(&mut self.thought)
        } else {
            String::new()
        }));
    }

    fn end_thought(&mut self, events: &mut Vec<Event>) {
        let thought = std::mem::take(&mut self.thought);
        events.extend((!thought.is_empty()).then_some(Event::Thinking(thought)));
    }

    /// Reads a tool call or an update of one. A call's first update may lack its input, and an
    /// update may come without a call.
    fn tool_call(&mut self, update: &Value, events: &mut Vec<Event>) {
        self.end_thought(events);
        self.has_content = true;
        self.last_error = None;
        self.last_words.clear();
        let id = text_of(&update["toolCallId"]);
        let status = update["status"].as_str();
        let is_over = matches!(status, Some("completed" | "failed"));
        let input = &update["rawInput"];
        // OpenCode's first update has only the working directory, and the real input follows.
        let is_preparing = input
            .as_object()
            .is_some_and(|it| it.keys().all(|key| key == "cwd"));
        let is_reported = self.calls.entry(id.clone()).or_default();
        if !*is_reported && (!is_preparing || status.is_some_and(|it| it != "pending")) {
            *is_reported = true;
            let title = update["title"]
                .as_str()
                .or(update["kind"].as_str())
                .unwrap_or("tool");
            let name = update["_meta"]["toolName"]
                .as_str()
                .unwrap_or(title)
                .to_owned();
            let input = if input.is_null() {
                "{}".to_owned()
            } else {
                input.to_string()
            };
            events.extend([
                Event::MessageEnd,
                Event::ToolCall(ToolCall {
                    id: id.clone(),
                    name,
                    input,
                }),
            ]);
        }
        if is_over {
            self.calls.remove(&id);
            let parts = update["content"].as_array().into_iter().flatten();
            let output =
                Vec::from_iter(parts.filter_map(|it| it["content"]["text"].as_str())).join("\n");
            let result = ToolResult {
                id,
                ok: status == Some("completed"),
                output,
            };
            events.extend([Event::MessageEnd, Event::ToolResult(result)]);
        }
    }
}

fn quote(text: &str) -> String {
    text[..text.floor_char_boundary(QUOTE_LIMIT)].to_owned()
}

fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
