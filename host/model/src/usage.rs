//! Counts of tokens and money.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// The tokens and money that an agent has used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Tokens that the model read, other than from or into its cache.
    pub input_tokens: u64,
    /// Tokens that the model read from its cache.
    pub cache_read_tokens: u64,
    /// Tokens that the model wrote to its cache.
    pub cache_write_tokens: u64,
    /// Tokens that the model wrote.
    pub output_tokens: u64,
    /// The cost that the agent reported, in US dollars.
    pub cost_usd: Option<f64>,
    /// The cost by a table of prices, for tokens that have no `cost_usd`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_cost_usd: Option<f64>,
    /// An estimate for an agent that has reported nothing. It is made only under a budget.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_tokens: Option<u64>,
}

impl Usage {
    /// Returns the tokens of all kinds, estimated ones included.
    pub fn tokens(&self) -> u64 {
        [
            self.input_tokens,
            self.cache_read_tokens,
            self.cache_write_tokens,
            self.output_tokens,
        ]
        .into_iter()
        .fold(self.estimated_tokens.unwrap_or(0), u64::saturating_add)
    }

    /// Returns the reported and the estimated cost together, which is what a budget counts.
    pub fn dollars(&self) -> f64 {
        self.cost_usd.unwrap_or(0.0) + self.estimated_cost_usd.unwrap_or(0.0)
    }

    /// Whether there are reported tokens whose cost is neither known nor estimated. Agents report a
    /// cost of zero for a model whose price they lack.
    pub fn lacks_cost(&self) -> bool {
        let has_cost =
            self.cost_usd.is_some_and(|it| it > 0.0) || self.estimated_cost_usd.is_some();
        self.tokens() > self.estimated_tokens.unwrap_or(0) && !has_cost
    }

    /// Returns the reported usage that has been added since `earlier`.
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            cache_read_tokens: self
                .cache_read_tokens
                .saturating_sub(earlier.cache_read_tokens),
            cache_write_tokens: self
                .cache_write_tokens
                .saturating_sub(earlier.cache_write_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cost_usd: self
                .cost_usd
                .map(|cost| (cost - earlier.cost_usd.unwrap_or(0.0)).max(0.0)),
            ..Self::default()
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cache_read_tokens = self
            .cache_read_tokens
            .saturating_add(more.cache_read_tokens);
        self.cache_write_tokens = self
            .cache_write_tokens
            .saturating_add(more.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        let sum = |costs: [Option<f64>; 2]| costs.into_iter().flatten().reduce(|a, b| a + b);
        self.cost_usd = sum([self.cost_usd, more.cost_usd]);
        self.estimated_cost_usd = sum([self.estimated_cost_usd, more.estimated_cost_usd]);
        let estimates = [self.estimated_tokens, more.estimated_tokens];
        self.estimated_tokens = estimates.into_iter().flatten().reduce(u64::saturating_add);
    }
}
