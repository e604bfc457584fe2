//! Estimates an attempt's tokens from its events, for a budget, while its agent has reported none.
//!
//! Some agents report their usage only when they finish. One that kept crashing would otherwise
//! cost nothing.

use ralph_model::{Event, Usage};

const BYTES_PER_TOKEN: usize = 4;
/// The rough size of an agent's own instructions and tools.
const PREAMBLE_TOKENS: u64 = 10_000;
/// The rough size at which an agent compacts its conversation.
const CONTEXT_TOKENS: u64 = 200_000;

/// An estimate that follows the conversation. Each reply of the model reads all that came before
/// it.
pub(super) struct TokenEstimate {
    used: Usage,
    /// What the model has read or written before, and so finds in its cache.
    cached: u64,
    /// What the model has yet to read: the prompt, or tools' results.
    unread: u64,
}

impl TokenEstimate {
    /// Starts the estimate for an attempt with this prompt.
    pub(super) fn new(prompt: &str) -> Self {
        Self {
            used: Usage::default(),
            cached: 0,
            unread: PREAMBLE_TOKENS + tokens(prompt),
        }
    }

    /// Takes in the attempt's next event.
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

    /// Whether the model has replied more than once.
    pub(super) fn is_past_first_reply(&self) -> bool {
        self.used.cache_read_tokens > 0
    }

    /// Returns the estimate, once the model has replied.
    pub(super) fn usage(&self) -> Option<Usage> {
        Some(self.used).filter(|it| it.tokens() > 0)
    }
}

fn tokens(text: &str) -> u64 {
    text.len().div_ceil(BYTES_PER_TOKEN) as u64
}
