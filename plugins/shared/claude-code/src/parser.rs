//! Turns Claude Code's output into events.

use std::collections::BTreeMap;

use ralph_plugin_sdk::{
    Event, Exit, Failure, FailureKind, LastLines, ModelUsage, Parser, Reset, ToolCall, ToolResult,
    Usage, is_usage_limit, report_overage,
};
use serde_json::Value;

use crate::stream::{Block, Line, Message, RateLimit, Tokens};

/// The parser of Claude Code's `stream-json` output, its plain output and its transcripts.
#[derive(Default)]
pub struct ClaudeParser {
    /// Whether the output has turned out to be JSON lines, and not plain text.
    is_stream: bool,
    has_result: bool,
    has_session: bool,
    has_text: bool,
    /// Whether any tool call has succeeded.
    has_working_tool: bool,
    /// The latest reply of the main agent, and of each subagent. Its lines repeat its usage.
    replies: BTreeMap<Option<String>, Reply>,
    usage: ModelUsage,
    /// The end of the usage limit that has been reached, if any has.
    reset: Option<Reset>,
    /// The latest retry that had a known cause, until the model answers.
    retrying: Option<Failure>,
    /// The reason why the agent could not use its tools, if it could not.
    blocked: Option<String>,
    /// Output that is not part of the stream.
    stray: LastLines,
}

/// One response of the model's, which may span several lines.
struct Reply {
    id: Option<String>,
    model: String,
    /// The output tokens counted so far. A reply's first lines have only the start of the count.
    output_tokens: u64,
}

impl Parser for ClaudeParser {
    fn stdout(&mut self, text: &str, events: &mut Vec<Event>) {
        let Ok(line) = serde_json::from_str::<Line>(text) else {
            if !self.is_stream {
                // Without `--output-format`, the whole output is the answer.
                events.push(Event::Text(format!("{text}\n")));
                self.stray.push(text);
            }
            return;
        };
        if !std::mem::replace(&mut self.is_stream, true) {
            events.push(Event::MessageEnd);
        }
        if !self.has_session
            && let Some(id) = &line.session_id
        {
            self.has_session = true;
            events.push(Event::Session(id.clone()));
        }
        match line.kind.as_str() {
            // An API error is also printed as if the assistant had said it.
            "assistant" if line.is_api_error_message == Some(true) => {}
            "assistant" | "user" => self.message(&line, events),
            "system" => self.system(line, events),
            "stream_event" => self.stream_event(line, events),
            "rate_limit_event" => self.rate_limit(line.rate_limit_info),
            "result" => self.result(line, events),
            // This is the last line of a transcript.
            "cost-state" => events.push(Event::SessionUsage(session_usage(&line))),
            _ => {}
        }
    }

    fn stderr(&mut self, line: &str, _: &mut Vec<Event>) {
        self.stray.push(line);
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        let said = self.stray.text();
        let failure = match exit {
            _ if self.has_result => return,
            Exit::Code(0) | Exit::EndedByHost
                if !self.is_stream && said.as_ref().is_some_and(|it| !is_usage_limit(it)) =>
            {
                return events.extend([Event::MessageEnd, Event::Finished]);
            }
            Exit::EndedByHost => self.retrying.take().unwrap_or_else(|| {
                Failure::new(FailureKind::Stalled, "it was ended before it had answered")
            }),
            Exit::Code(_) if !self.is_stream && said.is_some() => {
                let message = said.unwrap_or_default();
                let kind = kind_of_text(&message).unwrap_or(FailureKind::Misconfigured);
                Failure::new(kind, message)
            }
            Exit::Code(_) | Exit::Signal(_) => {
                let message = said.unwrap_or_else(|| "it ended without a result".to_owned());
                Failure::new(FailureKind::Agent, message)
            }
        };
        events.push(Event::Failure(failure));
    }
}

impl ClaudeParser {
    fn message(&mut self, line: &Line, events: &mut Vec<Event>) {
        let message = line
            .message
            .and_then(|raw| serde_json::from_str::<Message>(raw.get()).ok());
        let Some(message) = message else { return };
        self.retrying = None;
        let is_new = self
            .replies
            .get(&line.parent_tool_use_id)
            .is_none_or(|it| it.id != message.id);
        if let Some(usage) = message.usage.filter(|_| is_new).map(Tokens::usage) {
            events.push(Event::Usage(self.usage.add(&message.model, usage)));
            let reply = Reply {
                id: message.id,
                model: message.model,
                output_tokens: usage.output_tokens,
            };
            self.replies.insert(line.parent_tool_use_id.clone(), reply);
        }
        if let Some(parent) = &line.parent_tool_use_id {
            return events.push(Event::Subagent(parent.clone()));
        }
        for block in message.content {
            match (line.kind.as_str(), block.kind.as_str()) {
                ("assistant", "text") => {
                    self.has_text = true;
                    events.extend([Event::Text(block.text), Event::MessageEnd]);
                }
                ("assistant", "thinking") => events.push(Event::Thinking(block.text)),
                ("assistant", "tool_use") => {
                    let input = block.input.map_or("{}", |raw| raw.get()).to_owned();
                    events.push(Event::ToolCall(ToolCall {
                        id: block.id,
                        name: block.name,
                        input,
                    }));
                }
                ("user", "tool_result") => events.push(self.tool_result(block)),
                _ => {}
            }
        }
    }

    /// Reads a piece of a reply, only for its usage. Its words come again when their block is
    /// whole.
    fn stream_event(&mut self, line: Line, events: &mut Vec<Event>) {
        self.show_work(events);
        let whole = line.event.and_then(|it| it.usage).map(Tokens::usage);
        if let Some(whole) = whole
            && let Some(reply) = self.replies.get_mut(&line.parent_tool_use_id)
        {
            let counted = std::mem::replace(&mut reply.output_tokens, whole.output_tokens);
            let rest = Usage {
                output_tokens: whole.output_tokens.saturating_sub(counted),
                ..Usage::NONE
            };
            events.push(Event::Usage(self.usage.add(&reply.model, rest)));
        }
    }

    /// Tells the watchdog that the model answers, so that an earlier retry no longer counts.
    fn show_work(&mut self, events: &mut Vec<Event>) {
        self.retrying = None;
        events.push(Event::Thinking(String::new()));
    }

    fn rate_limit(&mut self, limit: Option<RateLimit>) {
        let rejected = limit.filter(|it| it.status == "rejected");
        let seconds = rejected.as_ref().and_then(|it| it.resets_at);
        self.reset = seconds.map(|seconds| Reset::At(seconds.saturating_mul(1000)));
        // On paid credits the agent goes on, so a later failure has another cause.
        if rejected.is_some_and(|it| it.is_using_overage) {
            report_overage(self.reset.take().as_ref());
        }
    }

    fn tool_result(&mut self, block: Block) -> Event {
        let ok = block.is_error != Some(true);
        self.has_working_tool |= ok;
        let output = match block.content {
            Some(Value::String(text)) => text,
            Some(Value::Array(parts)) => parts
                .iter()
                .filter_map(|part| part["text"].as_str())
                .collect::<Vec<_>>()
                .join("\n"),
            _ => String::new(),
        };
        Event::ToolResult(ToolResult {
            id: block.id,
            ok,
            output,
        })
    }

    fn system(&mut self, line: Line, events: &mut Vec<Event>) {
        match (line.subtype.as_deref(), line.content) {
            (Some("api_retry"), _) => {
                let failure = match line.error_status {
                    Some(status) => {
                        let error = line
                            .error
                            .as_ref()
                            .and_then(Value::as_str)
                            .unwrap_or("error");
                        Failure::new(
                            FailureKind::of_status(status),
                            format!("HTTP {status}, {error}"),
                        )
                    }
                    None => Failure::new(FailureKind::Offline, "no answer from the API"),
                };
                self.retrying = line.error_status.map(|_| failure.clone());
                events.push(Event::Retrying(failure));
            }
            (Some("informational"), Some(Value::String(text))) => {
                if line.tag.as_deref() == Some("sandbox_commands_refused") {
                    self.blocked = Some(text.clone());
                }
                events.push(Event::Notice(text));
            }
            (Some("thinking_tokens"), _) => self.show_work(events),
            (Some("compact_boundary"), _) => {
                events.push(Event::Notice("compacted its context".to_owned()));
            }
            _ => {}
        }
    }

    /// Reads the last line of a run, which has its usage and says how it ended.
    fn result(&mut self, line: Line, events: &mut Vec<Event>) {
        self.has_result = true;
        let has_totals = line.session_usage.as_ref().is_some_and(|it| !it.is_empty());
        let own = match &line.model_usage_since_last_result {
            Some(models) => Some(total(models)),
            // The host then takes the growth of the session's totals, which have the subagents.
            None if has_totals => Some(Usage::NONE),
            None => line.usage.map(Tokens::usage),
        };
        events.extend(own.map(Event::Usage));
        events.push(Event::SessionUsage(session_usage(&line)));

        if line.is_error == Some(true) {
            return events.push(Event::Failure(self.api_failure(line)));
        }
        if let Some(denial) = line.permission_denials.iter().flatten().next() {
            let text = format!("it was not allowed to use its `{}` tool", denial.tool_name);
            // One denial in a run that otherwise works is no failure.
            if self.has_working_tool {
                events.push(Event::Notice(text));
            } else {
                self.blocked = Some(text);
            }
        }
        if !self.has_text
            && let Some(text) = line.result
        {
            events.extend([Event::Text(text), Event::MessageEnd]);
        }
        events.push(match self.blocked.take() {
            Some(reason) => Event::Failure(Failure::new(FailureKind::Misconfigured, reason)),
            None => Event::Finished,
        });
    }

    /// Classifies a result that is an error.
    fn api_failure(&mut self, line: Line) -> Failure {
        let errors = line
            .errors
            .map(|errors| errors.join("\n"))
            .filter(|text| !text.is_empty());
        let message = line.result.or(errors).or(line.subtype).unwrap_or_default();
        let kind = match (line.api_error.as_deref(), line.terminal_reason.as_deref()) {
            (Some("usage_limit_reached"), _) => FailureKind::UsageLimit,
            (Some("no_credential"), _) => FailureKind::Auth,
            (Some("connection_failed"), _) => FailureKind::Offline,
            (_, Some("prompt_too_long")) => FailureKind::ContextOverflow,
            _ if self.reset.is_some() => FailureKind::UsageLimit,
            _ => kind_of_text(&message)
                .or(line.api_error_status.map(FailureKind::of_status))
                .unwrap_or(FailureKind::Agent),
        };
        Failure {
            kind,
            message,
            reset: self.reset.take(),
        }
    }
}

fn session_usage(line: &Line) -> Usage {
    Usage {
        cost_usd: line.total_cost_usd,
        ..line.session_usage.as_ref().map_or(Usage::NONE, total)
    }
}

fn total(models: &BTreeMap<String, Tokens>) -> Usage {
    models
        .values()
        .fold(Usage::NONE, |sum, tokens| sum.plus(tokens.usage()))
}

fn kind_of_text(message: &str) -> Option<FailureKind> {
    const PHRASES: [(&str, FailureKind); 2] = [
        ("no conversation found", FailureKind::BadSession),
        ("please run /login", FailureKind::Auth),
    ];
    if is_usage_limit(message) {
        return Some(FailureKind::UsageLimit);
    }
    let message = message.to_ascii_lowercase();
    let own = PHRASES
        .into_iter()
        .find(|(phrase, _)| message.contains(phrase))
        .map(|(_, kind)| kind);
    own.or_else(|| FailureKind::of_words(&message))
}
