//! Loop and budget counters.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A counter as declared.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct CounterSpec {
    pub cap: u32,
    /// Whether it counts whole cycles, and so decides where a commit leads.
    pub is_budget: bool,
}

/// A counter with its present value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    pub name: String,
    pub value: u32,
    pub cap: u32,
}

/// What taking an edge does to a counter.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CounterStep {
    Reset(String),
    /// Adds one, up to the cap.
    Advance(String),
    /// Resets it, if it has come to its cap.
    Wrap(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BudgetState {
    Remaining,
    /// This budget is used up, and another is not.
    Exhausted,
    /// Every budget is used up.
    NoReview,
}

impl std::fmt::Display for BudgetState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// The values of a run's counters. One that is absent stands at zero.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CounterValues(pub BTreeMap<String, u32>);

impl CounterValues {
    pub fn get(&self, name: &str) -> u32 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn apply(&mut self, specs: &BTreeMap<String, CounterSpec>, step: &CounterStep) {
        match step {
            CounterStep::Reset(name) => self.0.remove(name),
            CounterStep::Wrap(name) if self.is_spent(specs, name) => self.0.remove(name),
            CounterStep::Wrap(_) => None,
            CounterStep::Advance(name) if self.is_spent(specs, name) => None,
            CounterStep::Advance(name) => self.0.insert(name.clone(), self.get(name) + 1),
        };
    }

    pub fn is_spent(&self, specs: &BTreeMap<String, CounterSpec>, name: &str) -> bool {
        specs
            .get(name)
            .is_none_or(|spec| self.get(name) >= spec.cap)
    }

    pub fn budget_state(&self, specs: &BTreeMap<String, CounterSpec>, name: &str) -> BudgetState {
        if !self.is_spent(specs, name) {
            BudgetState::Remaining
        } else if specs
            .iter()
            .any(|(other, spec)| spec.is_budget && !self.is_spent(specs, other))
        {
            BudgetState::Exhausted
        } else {
            BudgetState::NoReview
        }
    }

    pub fn with_caps(&self, specs: &BTreeMap<String, CounterSpec>) -> Vec<Counter> {
        let counter = |(name, spec): (&String, &CounterSpec)| Counter {
            name: name.clone(),
            value: self.get(name),
            cap: spec.cap,
        };
        specs.iter().map(counter).collect()
    }
}
