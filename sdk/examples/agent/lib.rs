//! An agent: how to start its program, and how to read what that prints.

use ralph_plugin_sdk::{
    Adapter, Attempt, Event, Exit, Failure, Flags, Parser, ToolCall, export_adapter, export_parser,
};
use serde_json::Value;

#[derive(Default)]
struct Agent;

impl Adapter for Agent {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let mut command = attempt.command("acme", "example-agent");
        command.add_args(attempt.flags(Flags {
            output: "--json",
            model: "--model {}",
            session: "--resume {}",
            ..Flags::default()
        }));
        command.stdin = Some(attempt.prompt());
        attempt.run_program(&command).map(drop)
    }
}

impl Parser for Agent {
    fn stdout(&mut self, line: &str, events: &mut Vec<Event>) {
        let line: Value = serde_json::from_str(line).unwrap_or_default();
        let text = |key: &str| line[key].as_str().unwrap_or_default().to_owned();
        match text("type").as_str() {
            "session" => events.push(Event::Session(text("id"))),
            "message" => events.extend([Event::Text(text("text")), Event::MessageEnd]),
            "tool" => events.push(Event::ToolCall(ToolCall {
                id: text("id"),
                name: text("name"),
                input: line["input"].to_string(),
            })),
            // The error's wording decides whether ralph retries, waits or stops.
            "error" => events.push(Event::Failure(Failure::of_provider(None, text("message")))),
            _ => {}
        }
    }

    fn stderr(&mut self, line: &str, events: &mut Vec<Event>) {
        events.push(Event::Notice(line.to_owned()));
    }

    fn finish(&mut self, _: Exit, _: &mut Vec<Event>) {}
}

export_adapter!(Agent);
export_parser!(Agent);
