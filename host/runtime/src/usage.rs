//! What plugins report about an attempt's cost, beyond its events.

use std::collections::BTreeMap;

use ralph_model::{Reset, Usage};

/// What a parser has reported since it was last asked.
#[derive(Debug, Default)]
pub struct UsageReports {
    /// What the attempt has used so far of each model, by the model's name.
    pub by_model: BTreeMap<String, Usage>,
    /// The report that the agent has begun to spend paid credits, if there was one.
    pub overage: Option<Overage>,
}

/// A report that an agent is past its plan's limit, and goes on with paid credits.
#[derive(Debug)]
pub struct Overage {
    /// When the plan's limit resets, if the agent has said.
    pub reset: Option<Reset>,
}
