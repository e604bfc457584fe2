//! What is in force, said before the first agent starts.

use std::collections::BTreeMap;
use std::path::Path;

use ralph_model::text::{count, dollars, duration, headline, list};
use ralph_model::{Agent, Budget, Workflow};
use ralph_process::Confinement;

use super::{field, warning};

pub(crate) fn in_force(run: &str, project: &Path, workflow: &Workflow, sandbox: Confinement) {
    let checks = match (&workflow.checks[..], ralph_config::test_command(project)) {
        ([], Some(command)) => {
            format!("none, so the work goes unverified; try `--check '{command}'`")
        }
        ([], None) => "none, so the work goes unverified; name one with `--check`".to_owned(),
        (checks, _) => list(checks.iter().map(|check| &check.name)),
    };
    let mut counters: Vec<_> = workflow.counters.iter().collect();
    counters.sort_by_key(|(_, spec)| !spec.is_budget);
    let capped = counters.iter().filter(|(_, spec)| spec.cap < u32::MAX);
    let mut caps: Vec<_> = capped.map(|(name, spec)| format!("{name} {}", spec.cap)).collect();
    caps.extend(
        workflow
            .backlog()
            .map(|it| format!("{} a story", count(it.max_failures as usize, "failed iteration"))),
    );
    let Budget { cost_usd, tokens, time_ms } = workflow.budget;
    caps.extend(
        [cost_usd.map(dollars), tokens.map(|it| format!("{it} tokens")), time_ms.map(duration)]
            .into_iter()
            .flatten(),
    );
    let watchdog = format!(
        "ends an agent after {} idle, or {} in all",
        duration(workflow.watchdog.idle),
        duration(workflow.watchdog.session_ceiling)
    );
    let guards = list(workflow.guards.iter().map(|guard| &guard.name));
    for (label, value) in [
        ("Run", format!("{run} in {}", project.display())),
        ("Task", headline(workflow.task.trim_start_matches(['#', ' ', '\n']), 100)),
        ("Agents", agents(workflow)),
        ("Checks", checks),
        ("Guards", if guards.is_empty() { "none".to_owned() } else { guards }),
        ("Caps", if caps.is_empty() { "none".to_owned() } else { caps.join(", ") }),
        ("Watchdog", watchdog),
        ("Sandbox", confinement(sandbox).to_owned()),
    ] {
        field(label, &value);
    }
}

/// Each chain, with the phases that use it where they do not all use one.
pub(crate) fn agents(workflow: &Workflow) -> String {
    let mut chains: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (name, work) in workflow.phases.iter().filter_map(|(name, it)| Some((name, it.work()?))) {
        let chain: Vec<_> = work.chain.agents.iter().map(Agent::id).collect();
        chains.entry(chain.join(", then ")).or_default().push(name);
    }
    let is_one = chains.len() == 1;
    let describe = |(chain, phases): (String, Vec<&str>)| {
        if is_one { chain } else { format!("{chain} ({})", phases.join(", ")) }
    };
    chains.into_iter().map(describe).collect::<Vec<_>>().join("; ")
}

pub(crate) fn confinement(confinement: Confinement) -> &'static str {
    match confinement {
        Confinement::Landlock => {
            "Landlock: writes only to the project, a temporary folder, package caches and the agent's state"
        }
        Confinement::Off => "off: agents can write whatever you can",
        Confinement::Unavailable => "none on this machine: agents can write whatever you can",
    }
}

/// The user did not ask for this, so it is said even under `--json`.
pub(crate) fn warn_if_unconfined(confinement: Confinement) {
    if confinement == Confinement::Unavailable {
        warning("this machine has no Landlock, so agents run without a sandbox");
    }
}
