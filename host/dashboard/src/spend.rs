//! Cost and tokens, as totals and broken down.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use ralph_journal::Spend;
use serde::Serialize;

/// The same spend broken down in three ways, each by name.
#[derive(Default)]
pub(crate) struct SpendBy {
    pub story: BTreeMap<String, Spend>,
    pub phase: BTreeMap<String, Spend>,
    pub agent: BTreeMap<String, Spend>,
}

/// What the page shows of a [`SpendBy`]. Each list has the most costly first.
#[derive(Default, Serialize)]
pub(crate) struct SpendByView {
    story: Vec<SpendView>,
    phase: Vec<SpendView>,
    agent: Vec<SpendView>,
}

/// What the page shows of a [`Spend`].
#[derive(Default, Serialize)]
pub(crate) struct SpendView {
    /// The story, phase or agent, in a breakdown.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    attempts: u32,
    tokens: Option<u64>,
    cost_usd: Option<f64>,
    /// Whether part of the cost was worked out from prices.
    is_estimate: bool,
    /// Whether the cost of some attempts is not known.
    is_partial: bool,
}

impl SpendBy {
    pub(crate) fn add(&mut self, other: &Self) {
        for (ours, theirs) in [
            (&mut self.story, &other.story),
            (&mut self.phase, &other.phase),
            (&mut self.agent, &other.agent),
        ] {
            for (name, spend) in theirs {
                *ours.entry(name.clone()).or_default() += *spend;
            }
        }
    }

    pub(crate) fn view(&self) -> SpendByView {
        SpendByView {
            story: breakdown(&self.story),
            phase: breakdown(&self.phase),
            agent: breakdown(&self.agent),
        }
    }
}

fn breakdown(by_name: &BTreeMap<String, Spend>) -> Vec<SpendView> {
    let size = |spend: &Spend| spend.usage.map(|it| (it.dollars(), it.tokens()));
    let mut rows = Vec::from_iter(by_name.iter().filter(|(_, spend)| spend.attempts > 0));
    rows.sort_by(|(_, a), (_, b)| size(b).partial_cmp(&size(a)).unwrap_or(Ordering::Equal));
    let view = |(name, spend): (&String, _)| SpendView {
        name: Some(name.clone()),
        ..SpendView::of(spend)
    };
    rows.into_iter().map(view).collect()
}

impl SpendView {
    pub(crate) fn of(spend: &Spend) -> Self {
        let priced = spend.usage.filter(|_| spend.attempts_with_cost > 0);
        Self {
            name: None,
            attempts: spend.attempts,
            tokens: spend.usage.map(|it| it.tokens()),
            cost_usd: priced.map(|it| it.dollars()),
            is_estimate: priced.is_some_and(|it| it.estimated_cost_usd.is_some()),
            is_partial: priced.is_some() && spend.attempts_with_cost < spend.attempts,
        }
    }
}
