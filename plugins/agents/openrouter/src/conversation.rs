//! The messages so far, and how to make them fewer.

use ralph_plugin_sdk::{Attempt, ToolResult};
use serde_json::{Value, json};

use crate::reply::Reply;

const INSTRUCTIONS: &str = "You are a software engineer, working alone in a project with the tools you are given. \
Nobody is there to answer you. Read what you need, make the changes, and run the tests to see that they work. \
A reply without a tool call ends your turn, so give one only when you have finished or cannot go on.";
/// The instructions and the task, which are never dropped.
const OPENING: usize = 2;
const DROPPED: &str = "[Dropped to save room. Call the tool again if you need this.]";

pub(crate) struct Conversation {
    messages: Vec<Value>,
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

    /// Gives an id to each call that has none.
    pub(crate) fn add_reply(&mut self, reply: &mut Reply) {
        let mut calls = Vec::new();
        for call in &mut reply.calls {
            self.calls += 1;
            if call.id.is_empty() {
                call.id = format!("call_{}", self.calls);
            }
            // Servers refuse a conversation in which they are not JSON.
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

    pub(crate) fn add_unfinished(&mut self, reply: &Reply) {
        self.messages.extend([
            json!({"role": "assistant", "content": if reply.text.is_empty() { "[cut off]" } else { &reply.text }}),
            json!({"role": "user", "content": "Your reply was cut off for its length. Go on, in smaller steps."}),
        ]);
    }

    /// Drops the older half of the tools' results or, once those are gone, of the steps. `None` if
    /// only the task is left.
    pub(crate) fn shorten(&mut self) -> Option<()> {
        let is_long = |it: &&mut Value| {
            it["role"] == "tool"
                && it["content"]
                    .as_str()
                    .is_some_and(|it| it.len() > DROPPED.len())
        };
        let mut results: Vec<_> = self.messages.iter_mut().filter(is_long).collect();
        if !results.is_empty() {
            let half = results.len().div_ceil(2);
            results[..half]
                .iter_mut()
                .for_each(|it| it["content"] = DROPPED.into());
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
