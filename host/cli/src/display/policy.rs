//! A policy in words.

use ralph_config::Policy;
use ralph_engine::CallBounds;
use ralph_model::text::{count, list};
use ralph_model::{Agent, CheckRule, Edge, WorkPhase};

use super::diagram::{branches, in_order, role};
use super::{field, heading, line, table};

pub(crate) fn policy_summary(policy: &Policy) {
    let workflow = &policy.workflow;
    for source in &policy.sources {
        field(
            "File",
            &format!(
                "{}: {}",
                source.file,
                if source.is_whole {
                    "a whole policy"
                } else {
                    "an overlay"
                }
            ),
        );
    }
    let drains = std::collections::BTreeSet::from_iter(policy.drains.values());
    let kinds = std::collections::BTreeSet::from_iter(workflow.contracts().map(|it| &it.kind));
    let counts = [
        count(workflow.phases.len(), "phase"),
        count(drains.len(), "drain"),
        count(kinds.len(), "artifact type"),
    ];
    field(
        "Has",
        &format!("{}; it starts at `{}`", counts.join(", "), workflow.entry),
    );
    line("");
    let row = |it: &ralph_config::Cap| {
        let kind = if it.is_budget { "budget" } else { "loop" };
        [
            it.name.clone(),
            it.cap.to_string(),
            kind.to_owned(),
            it.set_by.to_owned(),
            it.description.clone().unwrap_or_default(),
        ]
    };
    if !policy.caps.is_empty() {
        table(
            ["Counter", "Cap", "Kind", "Set by", "Counts"],
            policy.caps.iter().map(row),
        );
        line("");
    }
    call_bounds(&CallBounds::of(workflow));
}

pub(crate) fn call_bounds(bounds: &CallBounds) {
    line(&format!(
        "Most agent calls: {} if each first answer is accepted, {} with every retry and fallback, {} if phases fail as often as they may.",
        bounds.without_retries, bounds.with_retries, bounds.with_failures
    ));
}

pub(crate) fn explanation(policy: &Policy) {
    let workflow = &policy.workflow;
    for (name, work) in in_order(workflow)
        .into_iter()
        .filter_map(|it| Some((it, workflow.phases[it].work()?)))
    {
        heading(name);
        let routes = branches(workflow, work)
            .into_iter()
            .map(|(label, it)| format!("{label} -> {} ({})", it.target, it.declaration));
        facts(work, policy.drains.get(name))
            .into_iter()
            .chain(routes)
            .for_each(|it| line(&format!("  {it}")));
    }
    for group in &policy.groups {
        heading(&format!("group {}", group.name));
        line(&format!(
            "  {}; a cycle is complete at `{}`",
            list(&group.children),
            group.completion
        ));
        for (when, blocks) in [
            ("before", &group.before_complete),
            ("after", &group.after_complete),
        ]
        .into_iter()
        .filter(|(_, it)| !it.is_empty())
        {
            line(&format!("  {when} that: {}", list(blocks)));
        }
    }
    if workflow
        .work_phases()
        .flat_map(|it| &it.edges)
        .any(|it| it.label == Edge::FAILURE && it.target == workflow.failed_route)
    {
        line(&format!(
            "\nAny other failure leads to `{}`, at most {} times in a run.",
            workflow.failed_route, workflow.cycle_cap
        ));
    }
    line("");
    policy_summary(policy);
}

fn facts(work: &WorkPhase, drain: Option<&String>) -> Vec<String> {
    let edits = if work.may_edit {
        "may edit"
    } else {
        "may not edit"
    };
    let mut facts = vec![format!(
        "role {}, policy `{}`, drain {}; {edits}",
        role(work),
        work.policy.name,
        list(drain)
    )];
    if !work.chain.agents.is_empty() {
        let agents: Vec<_> = work.chain.agents.iter().map(Agent::id).collect();
        facts.push(format!(
            "agents: {}; each gets {}",
            agents.join(", then "),
            count(work.chain.max_retries as usize, "retry")
        ));
    }
    facts.extend(
        work.artifact
            .as_ref()
            .map(|it| format!("hands in `{}`", it.kind)),
    );
    facts.extend(
        work.gate
            .as_ref()
            .map(|it| format!("runs `{}`", it.command)),
    );
    facts.extend(match work.checks {
        CheckRule::Pass => None,
        CheckRule::Fail => Some("must leave a check failing".to_owned()),
        CheckRule::Skip => Some("runs no check".to_owned()),
    });
    facts.extend(work.loop_limit.as_ref().map(|it| {
        format!(
            "once `{}` is at its cap, it is skipped for `{}`",
            it.counter, it.skip_to
        )
    }));
    facts.extend(
        (!work.guards.is_empty())
            .then(|| format!("guards: {}", list(work.guards.iter().map(|it| &it.name)))),
    );
    facts.push(format!(
        "routers: {}",
        list(work.routers.iter().map(|it| &it.name))
    ));
    facts
}
