//! What tokens cost, and the bundled list of models' prices.

use serde::{Deserialize, Serialize};

use crate::Usage;

/// The bundled prices: a model and its four prices on each line. `cargo xtask prices` writes it.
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
    /// Returns the list price of a model. A model that is newer than the list has the price of the
    /// newest in its family, and one that has left the list that of the most expensive.
    pub fn listed(model: &str) -> Option<Self> {
        if model.ends_with(":free") || model.ends_with("-free") {
            return Self::parse("0\t0");
        }
        let wanted = ModelName::parse(model);
        let family: Vec<(ModelName, Self)> = LIST
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .map(|(name, prices)| (ModelName::parse(name), prices))
            .filter(|(name, _)| name.family == wanted.family)
            .filter_map(|(name, prices)| Some((name, Self::parse(prices)?)))
            .collect();
        let same_version = family
            .iter()
            .filter(|(name, _)| name.version == wanted.version)
            .max_by_key(|(name, _)| name.text == wanted.text);
        let newest_if_older = family
            .iter()
            .max_by_key(|(name, _)| &name.version)
            .filter(|(name, _)| wanted.version.is_empty() || name.version < wanted.version);
        let dearest = family
            .iter()
            .max_by(|(_, a), (_, b)| a.output.total_cmp(&b.output));
        let (_, price) = same_version.or(newest_if_older).or(dearest)?;
        Some(*price)
    }

    /// Parses the prices on a line of the list.
    fn parse(prices: &str) -> Option<Self> {
        let mut prices = prices.split('\t').map(|it| it.parse().ok());
        let mut next = || prices.next().flatten();
        Some(Self {
            input: next()?,
            output: next()?,
            cache_read: next(),
            cache_write: next(),
        })
    }

    /// Returns the day on which the bundled list was made.
    pub fn list_date() -> &'static str {
        LIST.lines()
            .find_map(|it| it.strip_prefix("# Date: "))
            .unwrap_or_default()
    }

    /// Returns the US dollars that `usage` costs at this price.
    pub(crate) fn of(self, usage: &Usage) -> f64 {
        let cost = |tokens: u64, price: f64| tokens as f64 * price / 1e6;
        cost(usage.input_tokens, self.input)
            + cost(usage.output_tokens, self.output)
            + cost(
                usage.cache_read_tokens,
                self.cache_read.unwrap_or(self.input),
            )
            + cost(
                usage.cache_write_tokens,
                self.cache_write.unwrap_or(self.input),
            )
    }
}

/// A model's name, without what differs from one provider or agent to the next.
#[derive(Debug, Default)]
struct ModelName {
    /// The name in lower case, without a provider's prefix or suffix.
    text: String,
    /// The words of the name that are not numbers.
    family: Vec<String>,
    /// The numbers of the name, up to any date.
    version: Vec<u32>,
}

impl ModelName {
    fn parse(text: &str) -> Self {
        let text = text.to_ascii_lowercase();
        // As in `anthropic/claude-opus-5.5:high`, `us.anthropic.claude-opus-5-v1:0` and `opus[1m]`.
        let name = text.rsplit('/').next().unwrap_or_default();
        let name = name.rsplit("anthropic.").next().unwrap_or_default();
        let name = name.split([':', '[', '@']).next().unwrap_or_default();
        let mut parsed = Self {
            text: name.to_owned(),
            ..Self::default()
        };
        for word in name.split(['-', '.', '_', ' ']) {
            match word.parse() {
                Ok(number) if word.len() < 4 && !word.starts_with('0') => {
                    parsed.version.push(number)
                }
                Ok(_) if word == "0" => parsed.version.push(0),
                // A date ends the name.
                Ok(_) => break,
                Err(_) if ["latest", "preview", "v1"].contains(&word) => {}
                Err(_) => parsed.family.push(word.to_owned()),
            }
        }
        parsed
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
}
