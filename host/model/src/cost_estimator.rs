//! Estimates the cost of an attempt whose agent reports only tokens.

use std::collections::BTreeMap;

use crate::{Price, Usage};

/// Estimates what one attempt has cost, where its agent does not say.
#[derive(Debug, Default)]
pub struct CostEstimator {
    /// The user's price for this agent, which holds for all of its models.
    own: Option<Price>,
    /// The list price of the model that the agent is taken to use.
    usual: Option<Price>,
    /// Each model that the attempt has used: its list price, and the usage so far.
    by_model: BTreeMap<String, (Option<Price>, Usage)>,
}

impl CostEstimator {
    /// The most models that are told apart, which bounds the memory.
    const MOST_MODELS: usize = 32;

    /// Makes an estimator with the agent's prices.
    pub fn for_agent(agent: &crate::Agent) -> Self {
        Self {
            own: agent.price,
            usual: agent.list_price,
            by_model: BTreeMap::new(),
        }
    }

    /// Takes in what the attempt has used of one model so far.
    pub fn observe(&mut self, model: &str, usage: Usage) {
        if let Some(known) = self.by_model.get_mut(model) {
            known.1 = usage;
        } else if self.by_model.len() < Self::MOST_MODELS {
            self.by_model
                .insert(model.to_owned(), (Price::listed(model), usage));
        }
    }

    /// Returns the US dollars for all of the attempt's tokens, or `None` if some have no price.
    pub fn dollars(&self, total: &Usage) -> Option<f64> {
        if let Some(own) = self.own {
            return Some(own.of(total));
        }
        let mut dollars = 0.0;
        let mut unattributed = *total;
        for (price, usage) in self.by_model.values() {
            dollars += price.or(self.usual)?.of(usage);
            unattributed = unattributed.since(*usage);
        }
        if unattributed.tokens() > 0 || self.by_model.is_empty() {
            dollars += self.usual?.of(&unattributed);
        }
        Some(dollars)
    }

    /// Adds an estimate to a usage that has no cost.
    pub fn complete(&self, usage: Usage) -> Usage {
        let estimate = usage.lacks_cost().then(|| self.dollars(&usage)).flatten();
        Usage {
            estimated_cost_usd: estimate,
            ..usage
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_model_has_its_price_unless_the_user_has_given_one() {
        let million = |count: u64| Usage {
            output_tokens: count * 1_000_000,
            ..Usage::default()
        };
        let flat = |output| {
            Some(Price {
                input: 0.0,
                output,
                cache_read: None,
                cache_write: None,
            })
        };
        let mut estimator = CostEstimator::default();
        estimator.observe("claude-sonnet-4-5", million(1));
        estimator.observe("claude-haiku-4-5", million(2));
        assert_eq!(estimator.dollars(&million(3)), Some(25.0));
        assert_eq!(estimator.dollars(&million(4)), None);
        estimator.usual = flat(100.0);
        assert_eq!(estimator.dollars(&million(4)), Some(125.0));
        estimator.own = flat(1.0);
        assert_eq!(estimator.dollars(&million(4)), Some(4.0));
    }
}
