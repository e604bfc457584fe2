//! A workflow as a picture: in characters, or for Mermaid.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ralph_model::{BudgetState, Edge, Phase, WorkPhase, Workflow};

pub(crate) fn ascii(workflow: &Workflow) -> String {
    let (order, mut lines) = (in_order(workflow), vec!["=ENTRY=>".to_owned()]);
    let places: BTreeMap<_, _> = order.iter().zip(0..).collect();
    for (place, name) in order.iter().enumerate() {
        let (phase, work) = (&workflow.phases[*name], workflow.phases[*name].work());
        lines.extend(work.into_iter().flat_map(|it| annotations(workflow, it)));
        let role = format!("role={}", work.map_or("terminal", role));
        let width = name.chars().count().max(role.len()).max(16);
        let rule = format!("+-{}-+", "-".repeat(width));
        lines.extend([
            rule.clone(),
            format!("| {name:^width$} |"),
            format!("| {role:width$} |"),
            rule,
        ]);
        let Some(work) = work else {
            lines.push(
                if *phase == Phase::Success {
                    "==SUCCESS==>\n"
                } else {
                    "==FAILURE==>\n"
                }
                .to_owned(),
            );
            continue;
        };
        let onward = onward(work).filter(|it| order.get(place + 1) == Some(&it.target.as_str()));
        for (label, edge) in branches(workflow, work)
            .into_iter()
            .filter(|(_, it)| Some(*it) != onward || it.condition.is_some())
        {
            let target = &edge.target;
            match places[&target.as_str()] <= place && workflow.phases[target].work().is_some() {
                true => lines.extend([
                    format!("    | loop back to {target} [{label}]"),
                    format!("    +---^  (returns to '{target}' phase)"),
                ]),
                false => lines.push(format!("    +--[{label}]--> {target}")),
            }
        }
        lines.push(if onward.is_some() { "    |\n    v" } else { "" }.to_owned());
    }
    lines.join("\n").trim_end().to_owned()
}

pub(crate) fn mermaid(workflow: &Workflow) -> String {
    // Names can hold anything, so they are only ever labels.
    let text = |words: &str| -> String {
        words
            .chars()
            .map(|it| {
                if it.is_alphanumeric() || " _-=,:".contains(it) {
                    it.to_string()
                } else {
                    format!("#{};", u32::from(it))
                }
            })
            .collect()
    };
    let order = in_order(workflow);
    let ids: BTreeMap<_, _> = order
        .iter()
        .zip(0..)
        .map(|(name, number): (_, usize)| (*name, format!("p{number}")))
        .collect();
    let (mut nodes, mut arrows) = (vec!["flowchart TD".to_owned()], Vec::new());
    for name in order {
        let Some(work) = workflow.phases[name].work() else {
            nodes.push(format!("    {}([\"{}\"])", ids[name], text(name)));
            continue;
        };
        nodes.push(format!(
            "    {}[\"{}<br/>{}\"]",
            ids[name],
            text(name),
            text(role(work))
        ));
        let failure = work
            .edges
            .iter()
            .filter(|it| is_usual_failure(workflow, it))
            .map(|it| ("failure".to_owned(), it));
        for (label, edge) in branches(workflow, work).into_iter().chain(failure) {
            let arrow = if edge.label == Edge::FAILURE {
                "-.->"
            } else {
                "-->"
            };
            arrows.push(format!(
                "    {} {arrow}|\"{}\"| {}",
                ids[name],
                text(&label),
                ids[edge.target.as_str()]
            ));
        }
    }
    [nodes, arrows].concat().join("\n")
}

pub(super) fn role(work: &WorkPhase) -> &str {
    work.role.as_deref().unwrap_or(&work.policy.name)
}

/// Along the way that a run takes when all goes well, then along each branch, and then the terminals.
pub(super) fn in_order(workflow: &Workflow) -> Vec<&str> {
    let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
    let mut starts = VecDeque::from([workflow.entry.as_str()]);
    let (working, terminals): (Vec<_>, Vec<_>) = workflow
        .phases
        .iter()
        .partition(|(_, it)| it.work().is_some());
    let mut rest = working
        .into_iter()
        .chain(terminals)
        .map(|(name, _)| name.as_str());
    while let Some(name) = starts.pop_front().or_else(|| rest.next()) {
        if !seen.insert(name) {
            continue;
        }
        order.push(name);
        let Some(work) = workflow.phases[name].work() else {
            continue;
        };
        let targets = work.edges.iter().map(|it| it.target.as_str());
        starts.extend(targets.filter(|it| workflow.phases[*it].work().is_some()));
        onward(work)
            .into_iter()
            .for_each(|it| starts.push_front(&it.target));
    }
    order
}

fn onward(work: &WorkPhase) -> Option<&Edge> {
    let is_last = |edge: &Edge| {
        edge.condition
            .as_ref()
            .is_none_or(|(_, state)| *state == BudgetState::NoReview)
    };
    work.edges
        .iter()
        .find(|it| it.label == "success" && is_last(it))
}

fn is_usual_failure(workflow: &Workflow, edge: &Edge) -> bool {
    edge.label == Edge::FAILURE && edge.target == workflow.failed_route
}

/// The edges that a reader needs to see, each with its label.
pub(super) fn branches<'a>(workflow: &Workflow, work: &'a WorkPhase) -> Vec<(String, &'a Edge)> {
    let is_shown = |edge: &&Edge| {
        !edge.is_idle && edge.label != Edge::NO_COMMIT && !is_usual_failure(workflow, edge)
    };
    let label = |edge: &Edge| match &edge.condition {
        Some((counter, state)) => format!("{counter} {state}"),
        None => edge.label.trim_start_matches("decision:").to_owned(),
    };
    work.edges
        .iter()
        .filter(is_shown)
        .map(|it| (label(it), it))
        .collect()
}

fn annotations(workflow: &Workflow, work: &WorkPhase) -> Vec<String> {
    let fanout = work.policy.settings.get("parallelization");
    let fanout = fanout.map(|it| {
        format!(
            "[fanout: max_workers={}, max_units={}]",
            it["max_parallel_workers"], it["max_work_units"]
        )
    });
    let limit = work.loop_limit.iter().map(|it| {
        format!(
            "[loop: counter={}, max={}]",
            it.counter, workflow.counters[&it.counter].cap
        )
    });
    fanout
        .into_iter()
        .chain(limit)
        .chain(
            work.is_skipped
                .then(|| "[skipped: no agent runs]".to_owned()),
        )
        .collect()
}
