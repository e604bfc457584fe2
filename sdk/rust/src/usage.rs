//! Adding up what an agent has used.

use crate::Usage;

impl Usage {
    /// No tokens, and no known cost.
    pub const NONE: Self = Self {
        input_tokens: 0,
        cache_read_tokens: 0,
        cache_write_tokens: 0,
        output_tokens: 0,
        cost_usd: None,
    };

    /// The sum. Its cost is known if that of either is.
    #[must_use]
    pub fn plus(self, more: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(more.input_tokens),
            cache_read_tokens: self.cache_read_tokens.saturating_add(more.cache_read_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_add(more.cache_write_tokens),
            output_tokens: self.output_tokens.saturating_add(more.output_tokens),
            cost_usd: [self.cost_usd, more.cost_usd].into_iter().flatten().reduce(|a, b| a + b),
        }
    }
}
