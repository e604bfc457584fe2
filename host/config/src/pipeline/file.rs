//! The files of one graph, merged.

use std::collections::BTreeMap;

use serde::Serialize;

use super::format::{PhaseSpec, Pipeline};
use super::graph::Graph;
use crate::document::{BUNDLED, Document, Key, key};

/// One of the files that a pipeline was merged from.
#[derive(Debug, Clone, Serialize)]
pub struct PipelineSource {
    /// The file's name, or `(bundled)`.
    pub file: String,
    /// Whether the file is a whole pipeline. If not, it is an overlay on the files before it.
    pub is_whole: bool,
}

/// The merged files of one graph, with their blocks flattened into phases.
pub(crate) struct PipelineFile {
    pub graph: Graph,
    /// The merged values.
    pub pipeline: Pipeline,
    pub document: Document,
    /// The files that count, lowest first.
    pub sources: Vec<PipelineSource>,
    /// The group of blocks that a phase's commit completes, by the phase's name.
    pub completions: BTreeMap<String, String>,
}

/// What leaving a commit phase does to the counters.
pub(super) struct CommitCounters<'a> {
    /// The loop counters that are reset.
    pub resets: &'a [String],
    /// The counter that is advanced.
    pub increments: Option<&'a String>,
    /// Whether `increments` is advanced even if there was nothing to commit.
    pub counts_skipped: bool,
    /// The budget whose state picks the route.
    pub budget: Option<&'a String>,
}

impl PipelineFile {
    /// Whether any file of the user's counts.
    pub(crate) fn is_customised(&self) -> bool {
        self.sources.iter().any(|source| source.file != BUNDLED)
    }

    /// Returns what leaving the phase `name` does to the counters, if it has a `commit_policy`. A
    /// group that the phase completes overrides that table.
    pub(super) fn commit_counters(&self, name: &str) -> Option<CommitCounters<'_>> {
        let pipeline = &self.pipeline;
        let commit = pipeline.phases.get(name)?.commit_policy.as_ref()?;
        let group = self.completions.get(name).map(|it| &pipeline.blocks[it]);
        let increments = group.map_or(&commit.increments_counter, |it| &it.increments_counter);
        let routes_by = group
            .and(increments.as_ref())
            .or(commit.route_counter.as_ref())
            .or(commit.increments_counter.as_ref());
        Some(CommitCounters {
            resets: group.map_or(&commit.loop_resets, |it| &it.loop_resets),
            increments: increments.as_ref().filter(|it| pipeline.has_counter(it)),
            counts_skipped: group.is_some() || commit.skipped_advances_progress != Some(false),
            budget: routes_by.filter(|it| pipeline.is_tracked_budget(it)),
        })
    }
}

/// Returns the target of each route that the phase `name` declares, with the key that names it.
pub(super) fn targets<'a>(name: &str, phase: &'a PhaseSpec) -> Vec<(Key, &'a String)> {
    let table = key!["phases", name];
    let transitions = &phase.transitions;
    let fallback = phase.workflow_fallback.as_ref().map(|it| &it.target);
    let failed_gate = phase.verification.as_ref().map(|it| &it.on_failure_route);
    let mut targets = Vec::new();
    for (path, target) in [
        ("transitions.on_success", &transitions.on_success),
        ("transitions.on_failure", &transitions.on_failure),
        ("transitions.on_loopback", &transitions.on_loopback),
        ("transitions.on_finish", &transitions.on_finish),
        ("workflow_fallback.target", fallback.unwrap_or(&None)),
        (
            "verification.on_failure_route",
            failed_gate.unwrap_or(&None),
        ),
    ] {
        targets.extend(target.as_ref().map(|it| (table.descendant(path), it)));
    }
    for (word, decision) in &phase.decisions {
        let key = key!["phases", name, "decisions", word, "target"];
        targets.extend(decision.target.as_ref().map(|target| (key, target)));
    }
    for (word, target) in &phase.bypass_routes {
        targets.push((key!["phases", name, "bypass_routes", word], target));
    }
    targets
}
