//! Estimates an attempt's tokens from its events, for a budget, while its agent has reported none.
//!
//! Some agents tell their usage only when they finish. One that kept crashing would cost nothing.

use ralph_model::{Event, Usage};

const BYTES_PER_TOKEN: usize = 4;
/// About what an agent's own instructions and tools take.
const PREAMBLE_TOKENS: u64 = 10_000;
/// An agent compacts its conversation at about this size.
const CONTEXT_TOKENS: u64 = 200_000;

/// Follows the conversation. Each reply of the model reads all that came before it.
pub(super) struct TokenEstimate {
    used: Usage,
    /// What the model has read or written before, and so finds in its cache.
    cached: u64,
    /// What it has yet to read: the prompt, or tools' results.
    unread: u64,
}

impl TokenEstimate {
    pub(super) fn new(prompt: &str) -> Self {
        Self {
            used: Usage::default(),
            cached: 0,
            unread: PREAMBLE_TOKENS + tokens(prompt),
        }
    }

    pub(super) fn observe(&mut self, event: &Event) {
        let written = match event {
            Event::Text(text) | Event::Thinking(text) if !text.is_empty() => text,
            Event::ToolCall { input, .. } => input,
            Event::ToolResult { output, .. } => return self.unread += tokens(output).max(1),
            _ => return,
        };
        if self.unread > 0 {
            self.used.cache_read_tokens += self.cached.min(CONTEXT_TOKENS);
            self.used.input_tokens += self.unread.min(CONTEXT_TOKENS);
            self.cached += std::mem::take(&mut self.unread);
        }
        self.used.output_tokens += tokens(written);
        self.cached += tokens(written);
    }

    /// Whether the model has replied more than once. Before that, the agent's own report may be on its way.
    pub(super) fn is_past_first_reply(&self) -> bool {
        self.used.cache_read_tokens > 0
    }

    /// `None` until the model has replied.
    pub(super) fn usage(&self) -> Option<Usage> {
        Some(self.used).filter(|it| it.tokens() > 0)
    }
}

fn tokens(text: &str) -> u64 {
    text.len().div_ceil(BYTES_PER_TOKEN) as u64
}
