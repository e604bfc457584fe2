//! Warns of drains, chains, artifacts, counters and keys that are declared and never used.

use std::collections::BTreeSet;

use ralph_model::text::list;

use crate::agents::drains;
use crate::document::{BUNDLED, Report, Reporter, key};
use crate::pipeline::file::PipelineFile;
use crate::pipeline::format::PhaseSpec;
use crate::pipeline::inputs::Inputs;
use crate::settings::Settings;

/// The drains of loops, stories and one-shot commands, which are in use whatever the pipeline.
const OTHER_RUNS_DRAINS: [&str; 3] = ["development", "planning", "commit"];
/// The keys of a phase that matter only if it starts an agent.
const AGENT_KEYS: [&str; 6] = [
    "prompt_template",
    "loopback_prompt_template",
    "continuation_template",
    "artifact_required",
    "artifact_proof_policy",
    "parallelization",
];

fn used_drains(file: &PipelineFile) -> BTreeSet<&str> {
    let phases = file.pipeline.phases.values();
    phases.filter_map(|phase| phase.drain.as_deref()).collect()
}

/// Warns of each binding or artifact whose drain is unused, and is spelt nearly like a used drain
/// that lacks one.
pub(crate) fn warn_of_misspelt_drains(inputs: Inputs, report: &mut Report) {
    let used = used_drains(inputs.file);
    let Settings {
        agent_drains,
        document,
        ..
    } = inputs.settings;
    let locate = |drain: &str| document.name_at(&key!["agent_drains", drain]);
    let bindings = agent_drains.keys().map(|it| (it.as_str(), locate(it)));
    for declared in [Vec::from_iter(bindings), inputs.contracts.drains()] {
        let names = BTreeSet::from_iter(declared.iter().map(|(drain, _)| *drain));
        for (drain, location) in declared.into_iter().filter(|it| !used.contains(it.0)) {
            let mut lacking = used.difference(&names);
            if let Some(meant) = lacking.find(|it| strsim::damerau_levenshtein(it, drain) <= 2) {
                let message = format!("no phase has the drain `{drain}`; did you mean `{meant}`?");
                report.warn(location, message);
            }
        }
    }
}

/// Warns of drains, chains and artifacts that no graph uses. `elsewhere` has the phases of the
/// other graphs. Each table gets one warning, since generated files have many such entries.
pub(crate) fn warn_of_drains(inputs: Inputs, elsewhere: &[PhaseSpec], report: &mut Report) {
    let settings = inputs.settings;
    let mut used = used_drains(inputs.file);
    used.insert(drains::REVIEW);
    used.extend(elsewhere.iter().filter_map(|it| it.drain.as_deref()));
    let mut artifacts = inputs.contracts.drains();
    artifacts.retain(|(drain, at)| !used.contains(drain) && at.file_name() != BUNDLED);

    used.extend(OTHER_RUNS_DRAINS);
    let used_chains = BTreeSet::from_iter(
        used.iter()
            .filter_map(|it| drains::chain_name(settings, it)),
    );
    let bindings = settings
        .agent_drains
        .keys()
        .filter(|it| !used.contains(it.as_str()));
    let mut phases = inputs.file.pipeline.phases.values().chain(elsewhere);
    let may_ask_any = phases.any(|phase| phase.may_ask_chains(inputs.inventory));
    let chains = settings
        .agent_chains
        .keys()
        .filter(|it| !may_ask_any && !used_chains.contains(it.as_str()));
    for (table, verb, names) in [
        ("agent_drains", "has the drain", Vec::from_iter(bindings)),
        ("agent_chains", "uses the chain", Vec::from_iter(chains)),
    ] {
        if let Some(first) = names.first() {
            let message = format!("no phase {verb} {}", list(&names));
            report.warn(settings.document.name_at(&key![table, first]), message);
        }
    }

    let names = list(artifacts.iter().map(|(drain, _)| drain));
    if let Some((_, first)) = artifacts.into_iter().next() {
        let message = format!("no phase has the drain {names}, so nobody hands in that artifact");
        report.warn(first, message);
    }
}

/// Warns of unused counters, and of keys that their phase never gets to use.
pub(crate) fn warn_of_keys(file: &PipelineFile, has_checks: bool, report: &mut Report) {
    let reporter = &mut Reporter::new(&file.document, report);
    warn_of_counters(file, reporter);
    for (name, phase) in &file.pipeline.phases {
        let table = key!["phases", name];
        if let Some(limits) = &phase.parallelization {
            let key = table.descendant("parallelization.post_fanout_verification");
            if has_checks && !limits.post_fanout_verification {
                let why = ": the checks always run once the work units are done";
                reporter.no_effect_if_written(&key, why);
            } else if !has_checks && limits.post_fanout_verification {
                reporter.no_effect_if_written(&key, ": no check is declared");
            }
        }
        if phase.skip_invocation {
            for key in AGENT_KEYS.map(|key| table.child(key)) {
                reporter.no_effect_if_written(&key, ": the phase has `skip_invocation`");
            }
        }
    }
}

fn warn_of_counters(file: &PipelineFile, reporter: &mut Reporter) {
    let pipeline = &file.pipeline;
    // A plugin that is not bundled may read any counter.
    if !pipeline.phases.values().all(PhaseSpec::is_predictable) {
        return;
    }
    let mut used = BTreeSet::new();
    for (name, phase) in &pipeline.phases {
        if let Some(counters) = file.commit_counters(name) {
            used.extend(counters.increments);
            used.extend(counters.budget);
        }
        used.extend(phase.loop_counter());
        used.extend(
            phase
                .decisions
                .values()
                .flat_map(|it| &it.increments_counter),
        );
    }
    let loops = pipeline
        .loop_counters
        .keys()
        .map(|it| ("loop_counters", it));
    let budgets = pipeline
        .budget_counters
        .keys()
        .map(|it| ("budget_counters", it));
    for (table, name) in loops.chain(budgets) {
        let key = key![table, name];
        // A lower file's counter is spared: an overlay may have routed around its phase.
        if !used.contains(name) && file.document.is_in_top_layer(&key) {
            reporter.no_effect_if_written(&key, ": no phase counts with it");
        }
    }
}
