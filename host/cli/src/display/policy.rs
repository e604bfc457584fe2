//! Explains a pipeline in words, for `--check-policy` and `--explain-policy`.

use std::collections::BTreeSet;

use ralph_config::{CompiledPipeline, CounterCap};
use ralph_engine::CallBounds;
use ralph_model::text::{count, list};
use ralph_model::{Agent, CheckRule, LoopLimit, PluginUse, WorkPhase};

use super::diagram::{branches, in_order, is_default_failure, role};
use super::write::{blank_line, field, heading, line, table};

/// Prints a pipeline's files, its size, its counters, and how many calls of agents it could make.
pub(crate) fn policy_summary(pipeline: &CompiledPipeline) {
    let workflow = &pipeline.workflow;
    for source in &pipeline.sources {
        let kind = if source.is_whole {
            "a whole policy"
        } else {
            "an overlay"
        };
        field("File", &format!("{}: {kind}", source.file));
    }
    let phases = count(workflow.phases.len(), "phase");
    let drains = count(BTreeSet::from_iter(pipeline.drains.values()).len(), "drain");
    let kinds = BTreeSet::from_iter(workflow.contracts().map(|it| &it.kind));
    let kinds = count(kinds.len(), "artifact type");
    let entry = &workflow.entry;
    field(
        "Has",
        &format!("{phases}, {drains}, {kinds}; it starts at `{entry}`"),
    );
    blank_line();
    let row = |cap: &CounterCap| {
        let kind = if cap.is_budget { "budget" } else { "loop" };
        let what = cap.description.as_deref().unwrap_or_default();
        [&cap.name, &cap.cap.to_string(), kind, cap.set_by, what].map(String::from)
    };
    if !pipeline.caps.is_empty() {
        let headings = ["Counter", "Cap", "Kind", "Set by", "Counts"];
        table(headings, pipeline.caps.iter().map(row));
        blank_line();
    }
    call_bounds(&CallBounds::of(workflow));
}

/// Prints the most calls of agents that a run could make.
pub(crate) fn call_bounds(bounds: &CallBounds) {
    line(&format!(
        "Most agent calls: {} if each first answer is accepted, {} with every retry and fallback, \
         {} if phases fail as often as they may.",
        bounds.without_retries, bounds.with_retries, bounds.with_failures
    ));
}

/// Prints what each phase and group does and where it leads, and then the summary.
pub(crate) fn explanation(pipeline: &CompiledPipeline) {
    let workflow = &pipeline.workflow;
    for name in in_order(workflow) {
        let Some(work) = workflow.phases[name].work() else {
            continue;
        };
        heading(name);
        describe_phase(work, pipeline.drains.get(name));
        for (label, edge) in branches(workflow, work) {
            line(&format!(
                "  {label} -> {} ({})",
                edge.target, edge.declaration
            ));
        }
    }
    for group in &pipeline.groups {
        heading(&format!("group {}", group.name));
        let children = list(&group.children);
        line(&format!(
            "  {children}; a cycle is complete at `{}`",
            group.completion
        ));
        for (when, blocks) in [
            ("before", &group.before_complete),
            ("after", &group.after_complete),
        ] {
            if !blocks.is_empty() {
                line(&format!("  {when} that: {}", list(blocks)));
            }
        }
    }
    let mut edges = workflow.work_phases().flat_map(|it| &it.edges);
    if edges.any(|edge| is_default_failure(workflow, edge)) {
        line(&format!(
            "\nAny other failure leads to `{}`, at most {} times in a run.",
            workflow.failed_route, workflow.cycle_cap
        ));
    }
    blank_line();
    policy_summary(pipeline);
}

fn describe_phase(work: &WorkPhase, drain: Option<&String>) {
    let say = |text: String| line(&format!("  {text}"));
    let edits = if work.may_edit {
        "may edit"
    } else {
        "may not edit"
    };
    let role = role(work);
    let policy = &work.policy.name;
    say(format!(
        "role {role}, policy `{policy}`, drain {}; {edits}",
        list(drain)
    ));
    if !work.chain.agents.is_empty() {
        let agents = Vec::from_iter(work.chain.agents.iter().map(Agent::id)).join(", then ");
        let retries = count(work.chain.max_retries as usize, "retry");
        say(format!("agents: {agents}; each gets {retries}"));
    }
    if !work.other_chains.is_empty() {
        say(format!(
            "may also ask the chains {}",
            list(work.other_chains.keys())
        ));
    }
    if let Some(contract) = &work.artifact {
        say(format!("hands in `{}`", contract.kind));
    }
    if let Some(gate) = &work.gate {
        say(format!("runs `{}`", gate.command));
    }
    match work.checks {
        CheckRule::Pass => {}
        CheckRule::Fail => say("must leave a check failing".to_owned()),
        CheckRule::Skip => say("runs no check".to_owned()),
    }
    if let Some(LoopLimit {
        counter, skip_to, ..
    }) = &work.loop_limit
    {
        say(format!(
            "once `{counter}` is at its cap, it is skipped for `{skip_to}`"
        ));
    }
    let names = |plugins: &[PluginUse]| list(plugins.iter().map(|it| &it.name));
    if !work.guards.is_empty() {
        say(format!("guards: {}", names(&work.guards)));
    }
    say(format!("routers: {}", names(&work.routers)));
}
