//! Finds the phases that no route leads to.

use std::collections::{BTreeMap, BTreeSet};

use crate::document::{Reporter, key};
use crate::pipeline::file::targets;
use crate::pipeline::format::{Pipeline, Role, TerminalOutcome};
use crate::spelling::nearest;

/// The phases that each phase has a route to.
type Successors<'a> = BTreeMap<&'a str, Vec<&'a str>>;

/// Reports the unreachable phases that the top file declares. Those of a lower file are dropped
/// instead, since an overlay may route around them.
pub(super) fn check_and_prune(pipeline: &mut Pipeline, reporter: &mut Reporter) {
    let document = reporter.document;
    let successors = successors(pipeline);
    if !is_intact(pipeline, &successors, reporter) {
        return check_unnamed(pipeline, &successors, reporter);
    }
    let mut reached = BTreeSet::new();
    let mut pending = vec![pipeline.entry(), pipeline.failed_route()];
    while let Some(name) = pending.pop() {
        if reached.insert(name.to_owned()) {
            pending.extend(successors.get(name).into_iter().flatten());
        }
    }
    let is_success = |name: &String| pipeline.is_terminal(name, TerminalOutcome::Success);
    let can_succeed = reached.iter().any(is_success);
    for name in pipeline.phases.keys().filter(|it| !reached.contains(*it)) {
        let key = key!["phases", name];
        if document.is_only_in_top_layer(&key) || (!can_succeed && is_success(name)) {
            report_unreachable(pipeline, name, reporter);
        } else if document.is_in_top_layer(&key) {
            reporter.no_effect(&key, ": no route leads to it");
        }
    }
    pipeline.phases.retain(|name, phase| {
        let is_reported = document.is_only_in_top_layer(&key!["phases", name]);
        reached.contains(name) || phase.is(Role::Terminal) || is_reported
    });
}

fn successors(pipeline: &Pipeline) -> Successors<'_> {
    let mut successors = Successors::new();
    for (name, phase) in pipeline.work_phases() {
        let targets = targets(name, phase).into_iter();
        successors.insert(name, targets.map(|(_, it)| it.as_str()).collect());
    }
    for route in &pipeline.post_commit_routes {
        let from = route.when.phase.as_deref().unwrap_or_default();
        successors
            .entry(from)
            .or_default()
            .extend(route.target.as_deref());
    }
    successors
}

/// Whether no route is missing or misspelt. Otherwise nobody can tell what was meant to be reached.
fn is_intact(pipeline: &Pipeline, successors: &Successors, reporter: &Reporter) -> bool {
    let exists = |name: &str| pipeline.phases.contains_key(name);
    let has_dead_end = pipeline.work_phases().any(|(name, phase)| {
        let layers = reporter.document.layers_with(&key!["phases", name]);
        phase.transitions.on_success.is_none() && layers.len() == 1
    });
    let targets_exist = successors.values().flatten().all(|target| exists(target));
    let nothing_was_dropped = reporter.report.dropped_keys.is_empty();
    nothing_was_dropped && exists(pipeline.entry()) && targets_exist && !has_dead_end
}

/// Reports, in a graph that cannot be walked, the phases that no route names or nearly names.
fn check_unnamed(pipeline: &Pipeline, successors: &Successors, reporter: &mut Reporter) {
    let phases = &pipeline.phases;
    let mut named = BTreeSet::from([pipeline.entry(), pipeline.failed_route()]);
    named.extend(successors.values().flatten());
    let has_dead_end = pipeline.work_phases().any(|(name, phase)| {
        phase.transitions.on_success.is_none() && named.contains(name.as_str())
    });
    if has_dead_end || !phases.contains_key(pipeline.entry()) {
        return;
    }
    let misspelt = named.iter().filter(|name| !phases.contains_key(**name));
    let meant = |name: &&str| nearest(name, phases.keys().map(String::as_str));
    // The limit keeps a file with thousands of errors from taking quadratic time.
    let meant = Vec::from_iter(misspelt.take(50).filter_map(meant));
    named.extend(meant);
    for name in phases.keys().filter(|it| !named.contains(it.as_str())) {
        if reporter
            .document
            .is_only_in_top_layer(&key!["phases", name])
        {
            report_unreachable(pipeline, name, reporter);
        }
    }
}

fn report_unreachable(pipeline: &Pipeline, name: &str, reporter: &mut Reporter) {
    let message = format!("phase `{name}` is unreachable from `{}`", pipeline.entry());
    let hint = "Route to it, or take it out.";
    reporter.key_error(&key!["phases", name], message, hint);
}
