//! Cost and tokens, added up and divided.

use std::collections::BTreeMap;

use ralph_model::{Spend, Usage};
use serde_json::{Value, json};

#[derive(Default)]
pub(crate) struct SpendBy {
    pub story: BTreeMap<String, Spend>,
    pub phase: BTreeMap<String, Spend>,
    pub agent: BTreeMap<String, Spend>,
}

impl SpendBy {
    pub(crate) fn add(&mut self, other: &Self) {
        for (ours, theirs) in [
            (&mut self.story, &other.story),
            (&mut self.phase, &other.phase),
            (&mut self.agent, &other.agent),
        ] {
            theirs
                .iter()
                .for_each(|(name, it)| *ours.entry(name.clone()).or_default() += *it);
        }
    }

    /// The dearest first.
    pub(crate) fn view(&self) -> Value {
        let rows = |all: &BTreeMap<String, Spend>| {
            let weight = |it: &Spend| it.usage.map(|it| (it.dollars(), it.tokens()));
            let mut rows = Vec::from_iter(all.iter().filter(|it| it.1.attempts > 0));
            rows.sort_by(|a, b| {
                weight(b.1)
                    .partial_cmp(&weight(a.1))
                    .unwrap_or(std::cmp::Ordering::Equal)
            });
            Vec::from_iter(
                rows.into_iter()
                    .map(|(name, it)| crate::run::merged(json!({"name": name}), view(it))),
            )
        };
        json!({"story": rows(&self.story), "phase": rows(&self.phase), "agent": rows(&self.agent)})
    }
}

pub(crate) fn view(spend: &Spend) -> Value {
    let priced = spend.usage.filter(|_| spend.attempts_with_cost > 0);
    json!({
    "attempts": spend.attempts,
    "tokens": spend.usage.map(|it: Usage| it.tokens()),
    "cost_usd": priced.map(|it| it.dollars()),
    "is_estimate": priced.is_some_and(|it| it.estimated_cost_usd.is_some()),
    "is_partial": priced.is_some() && spend.attempts_with_cost < spend.attempts,
    })
}
