//! Checks the counters, and the post-commit routes that depend on them.

use std::collections::BTreeSet;

use crate::document::{Reporter, key};
use crate::pipeline::file::PipelineFile;
use crate::pipeline::format::Pipeline;
use crate::pipeline::graph::{CYCLE_BUDGET, Graph};

/// Runs all of this file's checks.
pub(super) fn check(file: &PipelineFile, reporter: &mut Reporter) {
    check_budgets(&file.pipeline, reporter);
    check_resets(&file.pipeline, reporter);
    check_groups(file, reporter);
    if file.graph != Graph::Pipeline {
        check_iteration_keys(&file.pipeline, reporter);
    }
    check_routes(file, reporter);
}

fn check_budgets(pipeline: &Pipeline, reporter: &mut Reporter) {
    for (name, budget) in &pipeline.budget_counters {
        let table = key!["budget_counters", name];
        if pipeline.loop_counters.contains_key(name) {
            let message = format!("`{name}` is both a budget and a loop counter");
            reporter.key_error(&table, message, "Rename one of them.");
        } else if budget.default_max.is_none() {
            let message = format!("the budget `{name}` has no `default_max`");
            let hint = "Give it the most cycles that it allows.";
            reporter.error(&table.child("default_max"), message, hint);
        } else if budget.default_max == Some(0) && pipeline.is_tracked_budget(name) {
            let message = format!("the budget `{name}` has a `default_max` of 0");
            let hint = "Give it 1 or more, or `tracks_budget = false`.";
            reporter.error(&table.child("default_max"), message, hint);
        }
    }
}

/// Checks that a commit resets only counters that some phase counts with.
fn check_resets(pipeline: &Pipeline, reporter: &mut Reporter) {
    let used = BTreeSet::from_iter(pipeline.phases.values().filter_map(|it| it.loop_counter()));
    for (name, phase) in &pipeline.phases {
        let resets = phase.commit_policy.iter().flat_map(|it| &it.loop_resets);
        for (index, counter) in resets.enumerate() {
            let key = key!["phases", name, "commit_policy", "loop_resets", index];
            if !used.contains(counter) && reporter.document.is_written(&key) {
                let message = format!(
                    "phase `{name}` has `{counter}` in `loop_resets`, \
                     and no phase uses that counter"
                );
                let hint = "Name the counter of some phase's `loop_policy`, or take it out.";
                reporter.error(&key, message, hint);
            }
        }
    }
}

/// Warns of groups that name a missing counter, or end at a phase that makes no commit.
fn check_groups(file: &PipelineFile, reporter: &mut Reporter) {
    let pipeline = &file.pipeline;
    for (name, group) in &pipeline.blocks {
        let mut check = |key, counter: &str| {
            if !pipeline.has_counter(counter) && counter != "none" {
                reporter.no_effect(&key, format!(": there is no counter `{counter}`"));
            }
        };
        for (index, counter) in group.loop_resets.iter().enumerate() {
            check(key!["blocks", name, "loop_resets", index], counter);
        }
        if let Some(counter) = &group.increments_counter {
            check(key!["blocks", name, "increments_counter"], counter);
        }
    }
    for (name, group) in &file.completions {
        let phase = pipeline.phases.get(name);
        if phase.is_some_and(|phase| phase.commit_policy.is_none()) {
            let key = key!["blocks", group, "completion_block"];
            reporter.no_effect(&key, format!(": `{name}` makes no commit"));
        }
    }
}

/// Checks the keys that a pipeline run may have, and the graph of a story or a loop may not.
fn check_iteration_keys(pipeline: &Pipeline, reporter: &mut Reporter) {
    for table in ["budget_counters", "loop_counters"] {
        let key = key![table, CYCLE_BUDGET];
        if reporter.document.is_written(&key) {
            let message =
                format!("the counter `{CYCLE_BUDGET}` is reserved: it counts the run's iterations");
            reporter.key_error(&key, message, "Give yours another name.");
        }
    }
    if pipeline.recovery.cycle_cap.is_some() {
        let why = ": a failure ends only the iteration";
        reporter.no_effect(&key!["recovery", "cycle_cap"], why);
    }
}

/// Checks that each post-commit route is complete, unique, and leaves a phase that has a budget.
fn check_routes(file: &PipelineFile, reporter: &mut Reporter) {
    let phases = &file.pipeline.phases;
    let mut seen = BTreeSet::new();
    for (index, route) in file.pipeline.post_commit_routes.iter().enumerate() {
        let table = key!["post_commit_routes", index];
        let state = route.when.budget_state.map(|state| state.to_string());
        for (path, value, names_phase) in [
            ("target", &route.target, true),
            ("when.phase", &route.when.phase, true),
            ("when.budget_state", &state, false),
        ] {
            match value {
                None => {
                    let message = format!("one of `post_commit_routes` has no `{path}`");
                    let hint = "Give each a `target`, a `when.phase` and a `when.budget_state`.";
                    reporter.error(&table.descendant(path), message, hint);
                }
                Some(name) if names_phase && !phases.contains_key(name) => {
                    reporter.unknown(&table.descendant(path), "phase", name, phases.keys());
                }
                Some(_) => {}
            }
        }
        let from = route
            .when
            .phase
            .as_ref()
            .filter(|it| phases.contains_key(*it));
        let (Some(name), Some(state)) = (from, state) else {
            continue;
        };
        if !seen.insert((name, state.clone())) {
            let message =
                format!("`post_commit_routes` has two routes from `{name}` for `{state}`");
            reporter.error(&table.descendant("when.budget_state"), message, "Keep one.");
        } else if file
            .commit_counters(name)
            .and_then(|it| it.budget)
            .is_none()
        {
            let why = format!(": `{name}` is no commit phase with a tracked budget");
            reporter.no_effect_if_written(&table.child("target"), why);
        }
    }
}
