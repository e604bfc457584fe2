//! The conversation with the model, and how it is shortened when the context is full.

use ralph_plugin_sdk::{Attempt, ToolResult};
use serde_json::{Value, json};

use crate::reply::Reply;

const INSTRUCTIONS: &str = "You are a software engineer, working alone in a project with the \
    tools you are given. Nobody is there to answer you. Read what you need, make the changes, and \
    run the tests to see that they work. A reply without a tool call ends your turn, so give one \
    only when you have finished or cannot go on.";
const CONTINUE: &str = "Your reply was cut off for its length. Go on, in smaller steps.";
/// The number of messages that are never dropped: the instructions and the task.
const OPENING: usize = 2;
const DROPPED: &str = "[Dropped to save room. Call the tool again if you need this.]";

/// The messages so far, in the form of the chat completions API.
pub(crate) struct Conversation {
    messages: Vec<Value>,
    /// The number of tool calls so far.
    calls: usize,
}

impl Conversation {
    pub(crate) fn begin(attempt: &Attempt) -> Self {
        let instructions = format!(
            "{INSTRUCTIONS}\n\nThe project is in {}. If it has an AGENTS.md, follow that.",
            attempt.folder()
        );
        Self {
            messages: vec![
                json!({"role": "system", "content": instructions}),
                json!({"role": "user", "content": attempt.prompt()}),
            ],
            calls: 0,
        }
    }

    pub(crate) fn messages(&self) -> &[Value] {
        &self.messages
    }

    pub(crate) fn has_used_tools(&self) -> bool {
        self.calls > 0
    }

    /// Adds a reply that has tool calls, and assigns an id to each call that has none.
    pub(crate) fn add_reply(&mut self, reply: &mut Reply) {
        let mut calls = Vec::new();
        for call in &mut reply.calls {
            self.calls += 1;
            if call.id.is_empty() {
                call.id = format!("call_{}", self.calls);
            }
            // Servers refuse a conversation in which a call's arguments are not JSON.
            let arguments = if serde_json::from_str::<Value>(&call.arguments).is_ok() {
                &call.arguments
            } else {
                "{}"
            };
            let function = json!({"name": call.name, "arguments": arguments});
            let mut sent = json!({"id": call.id, "type": "function", "function": function});
            if let Some(extra) = call.extra_content.take() {
                sent["extra_content"] = extra;
            }
            calls.push(sent);
        }
        let mut message = json!({"role": "assistant", "content": reply.text, "tool_calls": calls});
        if !reply.reasoning_details.is_empty() {
            message["reasoning_details"] = std::mem::take(&mut reply.reasoning_details).into();
        }
        if let Some(reasoning) = reply.reasoning_content.take() {
            message["reasoning_content"] = reasoning.into();
        }
        self.messages.push(message);
    }

    pub(crate) fn add_result(&mut self, result: ToolResult) {
        let content = if result.output.is_empty() {
            "[empty]"
        } else {
            &result.output
        };
        self.messages
            .push(json!({"role": "tool", "tool_call_id": result.id, "content": content}));
    }

    /// Adds a reply that was cut off, and asks the model to go on.
    pub(crate) fn add_unfinished(&mut self, reply: &Reply) {
        let text = if reply.text.is_empty() {
            "[cut off]"
        } else {
            &reply.text
        };
        self.messages.extend([
            json!({"role": "assistant", "content": text}),
            json!({"role": "user", "content": CONTINUE}),
        ]);
    }

    /// Drops the older half of the tools' results or, once those are gone, of the steps. Returns
    /// `None` if only the task is left.
    pub(crate) fn shorten(&mut self) -> Option<()> {
        let is_long = |message: &&mut Value| {
            let length = message["content"].as_str().map_or(0, str::len);
            message["role"] == "tool" && length > DROPPED.len()
        };
        let mut results: Vec<_> = self.messages.iter_mut().filter(is_long).collect();
        if !results.is_empty() {
            let half = results.len().div_ceil(2);
            for result in &mut results[..half] {
                result["content"] = DROPPED.into();
            }
            return Some(());
        }
        // A result cannot stay without its call.
        let starts: Vec<_> = (OPENING..self.messages.len())
            .filter(|it| self.messages[*it]["role"] == "assistant")
            .collect();
        let end = starts
            .get(starts.len().div_ceil(2))
            .copied()
            .unwrap_or(self.messages.len());
        (self.messages.drain(OPENING..end).len() > 0).then_some(())
    }
}
