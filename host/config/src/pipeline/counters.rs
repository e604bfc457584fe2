//! Gives each counter its cap, from the pipeline file, the settings and the flags.

use serde::Serialize;

use super::file::PipelineFile;
use super::format::Pipeline;
use super::graph::{CYCLE_BUDGET, Graph};
use crate::document::{Location, Report, key};
use crate::settings::Settings;

/// A counter, with its cap and the source of that.
#[derive(Debug, Serialize)]
pub struct CounterCap {
    /// The counter's name.
    pub name: String,
    /// The most that it counts to.
    pub cap: u32,
    /// Whether it is a budget that decides where a commit leads.
    pub is_budget: bool,
    /// The flag or the key that has set the cap.
    pub set_by: &'static str,
    /// What it counts, in the words of the pipeline file.
    pub description: Option<String>,
}

/// Returns the budgets and then the loop counters.
pub(crate) fn caps(
    file: &PipelineFile,
    settings: &Settings,
    report: &mut Report,
    warnings: &mut Vec<String>,
) -> Vec<CounterCap> {
    let pipeline = &file.pipeline;
    let mut caps = Vec::new();
    let mut add = |name: &String, cap, is_budget, description: &Option<String>| {
        caps.push(CounterCap {
            name: name.clone(),
            cap,
            is_budget,
            set_by: "default_max",
            description: description.clone(),
        });
    };
    for (name, budget) in &pipeline.budget_counters {
        let cap = budget.default_max.unwrap_or(0);
        add(
            name,
            cap,
            pipeline.is_tracked_budget(name),
            &budget.description,
        );
    }
    for (name, counter) in &pipeline.loop_counters {
        let cap = counter.default_max.unwrap_or(3);
        add(name, cap, /* is_budget */ false, &counter.description);
    }
    // The flags and the key that set caps are for pipeline runs alone.
    if file.graph != Graph::Pipeline {
        return caps;
    }

    let from_flag = settings.flags.cycles.map(|cap| (cap, "a flag"));
    let from_file = settings.general.developer_iters;
    let cycles = from_flag.or(from_file.map(|cap| (cap.get(), "developer_iters")));
    if cycles.is_some() && !pipeline.budget_counters.contains_key(CYCLE_BUDGET) {
        warnings.push(format!(
            "the number of cycles has no effect: the pipeline has no `{CYCLE_BUDGET}` budget; \
             `--counter NAME=N` sets another"
        ));
    }
    for name in settings.flags.counters.keys() {
        check_is_budget(pipeline, name, report);
    }
    for budget in &mut caps[..pipeline.budget_counters.len()] {
        (budget.cap, budget.set_by) = match (settings.flags.counters.get(&budget.name), cycles) {
            (Some(cap), _) => (*cap, "--counter"),
            (None, Some(cycles)) if budget.name == CYCLE_BUDGET => cycles,
            _ => continue,
        };
    }
    caps
}

/// Checks a name that `--counter` gives.
fn check_is_budget(pipeline: &Pipeline, name: &str, report: &mut Report) {
    let at = Location::nowhere(key!["--counter"]);
    if !pipeline.has_counter(name) {
        report.unknown(at, "budget", name, pipeline.budget_counters.keys());
    } else if !pipeline.budget_counters.contains_key(name) {
        let message = format!("`{name}` is a loop counter, and `--counter` sets only budgets");
        let hint = format!("Set `default_max` under `[loop_counters.{name}]`.");
        report.error(at, message, hint);
    }
}
