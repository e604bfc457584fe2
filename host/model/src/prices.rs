//! What tokens cost: by the user's prices, or by the list that is bundled.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Usage;

/// A model and its four prices on each line. `cargo xtask prices` writes it.
const LIST: &str = include_str!("prices.tsv");

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// The price of input tokens that are not cached. Required.
    pub input: f64,
    /// The price of output tokens. Required.
    pub output: f64,
    /// The price of tokens read from the cache. Default: `input`.
    pub cache_read: Option<f64>,
    /// The price of tokens written to the cache. Default: `input`.
    pub cache_write: Option<f64>,
}

impl Price {
    /// The list price of a model. One that is newer than the list has that of the newest in its
    /// family, and one that has left the list that of the dearest.
    pub fn listed(model: &str) -> Option<Self> {
        if model.ends_with(":free") || model.ends_with("-free") {
            return Some(Self {
                input: 0.0,
                output: 0.0,
                cache_read: None,
                cache_write: None,
            });
        }
        let wanted = ModelName::read(model);
        let rows = LIST.lines().filter_map(|line| line.split_once('\t'));
        let family = rows
            .map(|(name, prices)| (ModelName::read(name), prices))
            .filter(|(name, _)| name.family == wanted.family)
            .filter_map(|(name, prices)| Some((name, Self::read(prices)?)));
        let family = Vec::from_iter(family);
        let same = family
            .iter()
            .filter(|(name, _)| name.version == wanted.version);
        let newest = family.iter().max_by_key(|(name, _)| &name.version);
        let is_past = |(name, _): &&(ModelName, Self)| {
            wanted.version.is_empty() || name.version < wanted.version
        };
        let dearest = || {
            family
                .iter()
                .max_by(|a, b| a.1.output.total_cmp(&b.1.output))
        };
        let found = same.max_by_key(|(name, _)| name.text == wanted.text);
        found
            .or(newest.filter(is_past))
            .or_else(dearest)
            .map(|(_, price)| *price)
    }

    fn read(prices: &str) -> Option<Self> {
        let mut prices = prices.split('\t').map(|it| it.parse().ok());
        let mut next = || prices.next().flatten();
        Some(Self {
            input: next()?,
            output: next()?,
            cache_read: next(),
            cache_write: next(),
        })
    }

    /// The day on which the bundled list was made.
    pub fn list_date() -> &'static str {
        LIST.lines()
            .find_map(|it| it.strip_prefix("# Date: "))
            .unwrap_or_default()
    }

    fn of(self, usage: &Usage) -> f64 {
        let parts = [
            (usage.input_tokens, self.input),
            (usage.output_tokens, self.output),
            (
                usage.cache_read_tokens,
                self.cache_read.unwrap_or(self.input),
            ),
            (
                usage.cache_write_tokens,
                self.cache_write.unwrap_or(self.input),
            ),
        ];
        parts
            .into_iter()
            .map(|(tokens, price)| tokens as f64 * price / 1e6)
            .sum()
    }
}

/// A model's name, without what differs from one provider or agent to the next.
#[derive(Debug, Default)]
struct ModelName {
    text: String,
    /// Such as `claude` and `opus`.
    family: Vec<String>,
    version: Vec<u32>,
}

impl ModelName {
    fn read(text: &str) -> Self {
        let text = text.to_ascii_lowercase();
        // As in `anthropic/claude-opus-5.5:high`, `us.anthropic.claude-opus-5-v1:0` and `opus[1m]`.
        let name = text.rsplit('/').next().unwrap_or_default();
        let name = name.rsplit("anthropic.").next().unwrap_or_default();
        let name = name.split([':', '[', '@']).next().unwrap_or_default();
        let mut read = Self {
            text: name.to_owned(),
            ..Self::default()
        };
        for word in name.split(['-', '.', '_', ' ']) {
            match word.parse() {
                Ok(number) if word.len() < 4 && !word.starts_with('0') => read.version.push(number),
                Ok(_) if word == "0" => read.version.push(0),
                // A date ends the name.
                Ok(_) => break,
                Err(_) if ["latest", "preview", "v1"].contains(&word) => {}
                Err(_) => read.family.push(word.to_owned()),
            }
        }
        read
    }
}

/// Estimates what one attempt has cost, where its agent does not say.
#[derive(Debug, Default)]
pub struct CostEstimator {
    /// The user's price for this agent, which holds for all of its models.
    own: Option<Price>,
    /// The list price of the model that the agent is taken to use.
    usual: Option<Price>,
    by_model: BTreeMap<String, (Option<Price>, Usage)>,
}

impl CostEstimator {
    const MOST_MODELS: usize = 32;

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

    /// The dollars for all of the attempt's tokens. `None` if some have no price.
    pub fn dollars(&self, total: &Usage) -> Option<f64> {
        if let Some(own) = self.own {
            return Some(own.of(total));
        }
        let mut dollars = 0.0;
        let mut rest = *total;
        for (price, usage) in self.by_model.values() {
            dollars += price.or(self.usual)?.of(usage);
            rest = rest.since(*usage);
        }
        let is_all_priced = rest.tokens() == 0 && !self.by_model.is_empty();
        Some(
            dollars
                + if is_all_priced {
                    0.0
                } else {
                    self.usual?.of(&rest)
                },
        )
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
    fn a_model_is_found_however_it_is_spelled_and_a_newer_one_by_its_family() {
        let old = Price::listed("claude-sonnet-4-5").unwrap();
        assert_eq!(
            (old.input, old.output, old.cache_read),
            (3.0, 15.0, Some(0.3))
        );
        for spelling in [
            "anthropic/claude-sonnet-4.5:high",
            "claude-sonnet-4-5-20250929[1m]",
            "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        ] {
            assert_eq!(Price::listed(spelling), Some(old), "{spelling}");
        }
        assert_eq!(
            Price::listed("claude-sonnet-99"),
            Price::listed("claude-sonnet")
        );
        assert_ne!(Price::listed("claude-sonnet-99"), None);
        let output = |model| Price::listed(model).unwrap().output;
        assert_eq!(
            [
                output("claude-sonnet-4"),
                output("gpt-4"),
                output("a/gpt-4:free")
            ],
            [15.0, 60.0, 0.0]
        );
        assert_eq!(Price::listed("my-own-model"), None);
        assert!(Price::list_date().parse::<jiff::civil::Date>().is_ok());
    }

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
