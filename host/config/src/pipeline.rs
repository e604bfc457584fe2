//! `pipeline.toml`, as it is written.

use std::collections::BTreeMap;

use ralph_model::{BudgetState, CheckRule, Problem};
use serde::Deserialize;
use toml::Table;

use crate::{Project, files};

const DEFAULT: &str = include_str!("../defaults/pipeline.toml");
const KEYS: &str = "entry_phase phases loop_counters budget_counters default_max tracks_budget \
    post_commit_routes when budget_state target recovery failed_route cycle_cap role drain policy \
    routers settings transitions on_success on_failure on_loopback on_finish loop_policy \
    iteration_state_field decisions reset_loop increments_counter commit_policy route_counter \
    loop_resets skipped_advances_progress terminal_outcome workflow_fallback prompt_template \
    loopback_prompt_template continuation_template artifact_required clear_drains_on_fresh_entry checks";

#[derive(Debug, Deserialize)]
#[serde(default)]
pub(crate) struct Pipeline {
    pub entry_phase: String,
    pub phases: BTreeMap<String, Phase>,
    pub loop_counters: BTreeMap<String, Counter>,
    pub budget_counters: BTreeMap<String, Counter>,
    pub post_commit_routes: Vec<PostCommitRoute>,
    pub recovery: Recovery,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self {
            entry_phase: "planning".to_owned(),
            phases: BTreeMap::new(),
            loop_counters: BTreeMap::new(),
            budget_counters: BTreeMap::new(),
            post_commit_routes: Vec::new(),
            recovery: Recovery::default(),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default)]
pub(crate) struct Recovery {
    pub failed_route: String,
    pub cycle_cap: u32,
}

impl Default for Recovery {
    fn default() -> Self {
        Self { failed_route: "failed_terminal".to_owned(), cycle_cap: 200 }
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Counter {
    pub default_max: Option<u32>,
    pub tracks_budget: Option<bool>,
    #[serde(rename = "description")]
    _for_readers: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct PostCommitRoute {
    pub when: When,
    pub target: String,
}

#[derive(Debug, Deserialize)]
pub(crate) struct When {
    pub phase: String,
    pub budget_state: BudgetState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Phase {
    pub role: Option<String>,
    pub drain: Option<String>,
    pub terminal_outcome: Option<TerminalOutcome>,
    pub policy: Option<String>,
    pub routers: Vec<String>,
    /// A table for each plugin, by its name.
    pub settings: BTreeMap<String, Table>,
    pub transitions: Transitions,
    pub workflow_fallback: Option<Fallback>,
    pub loop_policy: Option<LoopPolicy>,
    pub decisions: BTreeMap<String, Decision>,
    pub commit_policy: Option<CommitPolicy>,
    pub clear_drains_on_fresh_entry: Vec<String>,
    pub prompt_template: Option<String>,
    pub loopback_prompt_template: Option<String>,
    pub continuation_template: Option<String>,
    pub artifact_required: Option<bool>,
    pub checks: CheckRule,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TerminalOutcome {
    Success,
    Failure,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Transitions {
    pub on_success: Option<String>,
    pub on_failure: Option<String>,
    pub on_loopback: Option<String>,
    pub on_finish: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Fallback {
    pub target: String,
    #[serde(rename = "note")]
    _for_readers: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct LoopPolicy {
    pub iteration_state_field: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Decision {
    pub target: String,
    pub reset_loop: bool,
    pub increments_counter: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct CommitPolicy {
    pub skipped_advances_progress: Option<bool>,
    pub increments_counter: Option<String>,
    pub route_counter: Option<String>,
    pub loop_resets: Vec<String>,
}

/// A file that declares its own success terminal is a whole pipeline. Any other is an overlay.
pub(crate) fn read(project: &Project, warnings: &mut Vec<String>) -> Result<Pipeline, Problem> {
    let mut merged = files::bundled(DEFAULT)?;
    for path in project.layers("pipeline") {
        let Some(layer) = files::read_layer::<Pipeline>(&path, KEYS, warnings)? else { continue };
        if layer.contains_key("blocks") {
            let message =
                format!("`{}` uses `[blocks]`, which ralph does not read", path.display());
            return Err(Problem::new(
                message,
                "Write each phase as `[phases.NAME]`, or remove the file to get the default.",
            ));
        }
        let phases = files::finish::<Pipeline>(layer.clone())?.phases;
        if phases
            .values()
            .any(|phase| matches!(phase.terminal_outcome, Some(TerminalOutcome::Success)))
        {
            merged = layer;
        } else {
            files::merge(&mut merged, layer);
        }
    }
    files::finish(merged)
}
