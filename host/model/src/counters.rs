//! Counters, which bound the cycles of a phase graph.
//!
//! A *budget* counter counts whole cycles of work. Any other is a *loop* counter, which counts the
//! repeats of some phases within one cycle.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A counter as declared.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct CounterSpec {
    /// The highest value that the counter can reach.
    pub cap: u32,
    /// Whether it counts whole cycles, and so decides where a commit leads.
    pub is_budget: bool,
}

/// A counter with its present value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    /// The counter's name in the pipeline file.
    pub name: String,
    /// The present value.
    pub value: u32,
    /// The highest value that the counter can reach.
    pub cap: u32,
}

/// What taking an edge does to a counter.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CounterStep {
    /// Sets the counter to zero.
    Reset(String),
    /// Adds one, up to the cap.
    Advance(String),
    /// Sets the counter to zero if it has reached its cap.
    Wrap(String),
}

// How much is left of the budgets, as seen from one budget counter. An edge can depend on it.
#[expect(missing_docs, reason = "doc comments here become the JSON schema")]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BudgetState {
    Remaining,
    /// This budget is used up, and another is not.
    Exhausted,
    /// Every budget is used up.
    NoReview,
}

display_as_serialized!(BudgetState);

/// The values of a run's counters. One that is absent stands at zero.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CounterValues(pub BTreeMap<String, u32>);

impl CounterValues {
    /// Returns a counter's value.
    pub fn get(&self, name: &str) -> u32 {
        self.0.get(name).copied().unwrap_or(0)
    }

    /// Changes a counter by one step.
    pub fn apply(&mut self, specs: &BTreeMap<String, CounterSpec>, step: &CounterStep) {
        match step {
            CounterStep::Reset(name) => self.0.remove(name),
            CounterStep::Wrap(name) if self.is_spent(specs, name) => self.0.remove(name),
            CounterStep::Wrap(_) => None,
            CounterStep::Advance(name) if self.is_spent(specs, name) => None,
            CounterStep::Advance(name) => self.0.insert(name.clone(), self.get(name) + 1),
        };
    }

    /// Whether a counter has reached its cap. One that is not declared counts as spent.
    pub fn is_spent(&self, specs: &BTreeMap<String, CounterSpec>, name: &str) -> bool {
        specs
            .get(name)
            .is_none_or(|spec| self.get(name) >= spec.cap)
    }

    /// Whether any budget counter is below its cap.
    pub fn has_budget_left(&self, specs: &BTreeMap<String, CounterSpec>) -> bool {
        let mut budgets = specs.iter().filter(|(_, spec)| spec.is_budget);
        budgets.any(|(name, _)| !self.is_spent(specs, name))
    }

    /// Returns how much is left of the budgets, as seen from the counter `name`.
    pub fn budget_state(&self, specs: &BTreeMap<String, CounterSpec>, name: &str) -> BudgetState {
        if !self.is_spent(specs, name) {
            BudgetState::Remaining
        } else if self.has_budget_left(specs) {
            BudgetState::Exhausted
        } else {
            BudgetState::NoReview
        }
    }

    /// Returns every declared counter, with its value and its cap.
    pub fn with_caps(&self, specs: &BTreeMap<String, CounterSpec>) -> Vec<Counter> {
        let counter = |(name, spec): (&String, &CounterSpec)| Counter {
            name: name.clone(),
            value: self.get(name),
            cap: spec.cap,
        };
        specs.iter().map(counter).collect()
    }
}
