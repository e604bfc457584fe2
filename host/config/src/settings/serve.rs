//! `[serve]`: what `ralph serve` watches, and its limits.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::units::{Dollars, Jobs, TimeLimit};

/// The settings of `ralph serve`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServeSettings {
    /// The git addresses of the repositories. Default: the one in the current directory.
    pub repositories: Vec<String>,
    /// How many runs there may be at once, or `"auto"`. Default: `2`.
    pub jobs: Option<Jobs>,
    /// The most US dollars for all runs in a day. Default: no limit.
    pub daily_budget: Option<Dollars>,
    /// How long to wait between passes over a repository. Default: `"30s"`.
    pub interval: Option<TimeLimit>,
    /// The address of `/healthz` and `/metrics`, or `"off"`. Default: `"127.0.0.1:9464"`.
    pub listen: Option<String>,
}
