//! The retries of an agent, which several flags, files and tables can each set in part.

use ralph_model::Chain;

/// The number and the delay of retries, as far as one source sets them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Retries {
    /// The most retries of one agent, after failed attempts.
    pub max: Option<u32>,
    /// The delay before the first retry.
    pub delay_ms: Option<u64>,
}

impl Retries {
    /// Makes the retries from their number and their first delay.
    pub fn new(max: Option<u32>, delay_ms: Option<u64>) -> Self {
        Self { max, delay_ms }
    }

    /// Overrides the chain's values with those that are set here.
    pub fn apply(self, chain: &mut Chain) {
        chain.max_retries = self.max.unwrap_or(chain.max_retries);
        chain.retry_delay_ms = self.delay_ms.unwrap_or(chain.retry_delay_ms);
    }
}
