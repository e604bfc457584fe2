//! `[issues]`: how far `ralph` goes with an issue and its pull request.

use ralph_model::forge::MergeMethod;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::units::Dollars;

/// The US dollars after which no further run starts, unless the user sets a limit.
const DEFAULT_SPEND_LIMIT: f64 = 25.0;

/// The table, as it is written.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct IssuesTable {
    /// The label by which somebody with write access approves an issue's text, and has it built.
    /// Default: `"ralph"`.
    label: Option<String>,
    /// Whether a pull request is merged once it is verified and approved, and CI has passed.
    /// Default: `false`.
    merge: bool,
    /// How it is merged. Default: the repository's own way.
    merge_method: Option<MergeMethod>,
    /// How often a pull request is worked on after it is opened, before a person is asked for.
    /// Default: `5`.
    max_rounds: Option<u32>,
    /// The most US dollars for an issue and its pull request together. Default: no run is cut
    /// short, and none starts once `25` are spent.
    max_cost: Option<Dollars>,
}

/// The settings of `[issues]` that are in force.
#[derive(Debug, Clone, PartialEq)]
pub struct IssueSettings {
    /// The label that approves an issue.
    pub label: String,
    /// Whether requests are merged.
    pub merge: bool,
    /// How they are merged, if not in the repository's own way.
    pub merge_method: Option<MergeMethod>,
    /// The most rounds of work on a request after it is opened.
    pub max_rounds: u32,
    /// The most US dollars for an issue and its request, if the user has set that. It is also a
    /// budget of each run, which the default cannot be, since not every agent reports a cost.
    pub max_cost: Option<f64>,
}

impl IssuesTable {
    pub(crate) fn settings(&self) -> IssueSettings {
        IssueSettings {
            label: self.label.clone().unwrap_or("ralph".to_owned()),
            merge: self.merge,
            merge_method: self.merge_method,
            max_rounds: self.max_rounds.unwrap_or(5),
            max_cost: self.max_cost.map(|it| it.0),
        }
    }
}

impl Default for IssueSettings {
    fn default() -> Self {
        IssuesTable::default().settings()
    }
}

impl IssueSettings {
    /// Returns the US dollars after which no further run starts on an issue or its request.
    pub fn spend_limit(&self) -> f64 {
        self.max_cost.unwrap_or(DEFAULT_SPEND_LIMIT)
    }
}
