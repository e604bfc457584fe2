//! Adds up the tokens and money that an agent has used.

use std::collections::BTreeMap;

use crate::bindings::host::ralph::plugin::usage_host;
use crate::{Reset, Usage};

/// Whether there is a host to call. A parser that is compiled for a test has none.
const HAS_HOST: bool = cfg!(target_arch = "wasm32");

/// Adds up an attempt's usage by model, and tells the host, which prices each model by its name.
#[derive(Debug, Default)]
pub struct ModelUsage(BTreeMap<String, Usage>);

impl ModelUsage {
    /// Adds what one response has used. Returns the total of all models, for
    /// [`crate::Event::Usage`].
    pub fn add(&mut self, model: &str, more: Usage) -> Usage {
        let usage = self.0.entry(model.to_owned()).or_insert(Usage::NONE);
        *usage = usage.plus(more);
        if HAS_HOST {
            usage_host::report_model(model, *usage);
        }
        self.0.values().fold(Usage::NONE, |sum, it| sum.plus(*it))
    }
}

/// Tells the host that the agent is past its plan's limit, and goes on with paid credits until
/// `reset`.
pub fn report_overage(reset: Option<&Reset>) {
    if HAS_HOST {
        usage_host::report_overage(reset);
    }
}

impl Usage {
    /// No tokens, and no known cost.
    pub const NONE: Self = Self {
        input_tokens: 0,
        cache_read_tokens: 0,
        cache_write_tokens: 0,
        output_tokens: 0,
        cost_usd: None,
    };

    /// Returns the sum of two usages. Its cost is known if that of either is.
    #[must_use]
    pub fn plus(self, more: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(more.input_tokens),
            cache_read_tokens: self
                .cache_read_tokens
                .saturating_add(more.cache_read_tokens),
            cache_write_tokens: self
                .cache_write_tokens
                .saturating_add(more.cache_write_tokens),
            output_tokens: self.output_tokens.saturating_add(more.output_tokens),
            cost_usd: [self.cost_usd, more.cost_usd]
                .into_iter()
                .flatten()
                .reduce(|a, b| a + b),
        }
    }
}
