//! Checks a pipeline file, and warns of keys that have no effect.
//!
//! [`check`] needs only the file and its artifacts. `names` also needs the plugins and the
//! settings. `unused` and `cycles` are for a file that has no errors.

mod counters;
pub(crate) mod cycles;
pub(crate) mod names;
mod phase;
mod reachability;
mod terminals;
pub(crate) mod unused;

use std::collections::BTreeMap;

use super::file::PipelineFile;
use super::format::Pipeline;
use crate::contracts::Contracts;
use crate::document::{Report, Reporter, key};

/// Checks the graph and each phase. It also drops the phases that an overlay has routed around.
pub(crate) fn check(file: &mut PipelineFile, contracts: &Contracts, report: &mut Report) {
    let reporter = &mut Reporter::new(&file.document, report);
    counters::check(file, reporter);
    terminals::check(&file.pipeline, reporter);
    reachability::check_and_prune(&mut file.pipeline, reporter);
    check_histories(&file.pipeline, reporter);
    for name in file.pipeline.phases.keys() {
        phase::check(file, contracts, name, reporter.report);
    }
    if file.pipeline.parallel_execution.is_some() {
        let message = "`[parallel_execution]` is no longer read";
        let hint = "Move its keys to the phase's `parallelization`.";
        reporter.key_error(&key!["parallel_execution"], message, hint);
    }
}

/// Checks that the phases of one drain, which share an artifact, agree on keeping its history.
fn check_histories(pipeline: &Pipeline, reporter: &mut Reporter) {
    let mut first_of_drain = BTreeMap::new();
    for (name, phase) in &pipeline.phases {
        let (Some(drain), Some(history)) = (&phase.drain, &phase.artifact_history) else {
            continue;
        };
        let (other, enabled) = *first_of_drain
            .entry(drain)
            .or_insert((name, history.enabled));
        if enabled != history.enabled {
            let key = key!["phases", name, "artifact_history", "enabled"];
            let message = format!(
                "phases `{other}` and `{name}` share the drain `{drain}`, \
                 and disagree on `artifact_history.enabled`"
            );
            reporter.error(&key, message, "Give both the same value.");
        }
    }
}
