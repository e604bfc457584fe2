//! Draws a workflow's phases and edges: in characters, or as a Mermaid flowchart.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ralph_model::{BudgetState, Edge, LoopLimit, Phase, WorkPhase, Workflow};

/// Draws a box for each phase, from top to bottom, with its branches below it.
pub(crate) fn ascii(workflow: &Workflow) -> String {
    let order = in_order(workflow);
    let positions: BTreeMap<_, _> = order.iter().copied().zip(0..).collect();
    let mut lines = vec!["=ENTRY=>".to_owned()];
    for (position, name) in order.iter().copied().enumerate() {
        let phase = &workflow.phases[name];
        lines.extend(
            phase
                .work()
                .into_iter()
                .flat_map(|it| annotations(workflow, it)),
        );
        let role = format!("role={}", phase.work().map_or("terminal", role));
        let width = name.chars().count().max(role.len()).max(16);
        let rule = format!("+-{}-+", "-".repeat(width));
        lines.push(format!(
            "{rule}\n| {name:^width$} |\n| {role:width$} |\n{rule}"
        ));
        let Some(work) = phase.work() else {
            let word = if *phase == Phase::Success {
                "SUCCESS"
            } else {
                "FAILURE"
            };
            lines.push(format!("=={word}==>\n"));
            continue;
        };
        // An edge to the next box is drawn as an arrow, and needs no label unless it has a
        // condition.
        let arrow = main_edge(work).filter(|it| order.get(position + 1) == Some(&&*it.target));
        for (label, edge) in branches(workflow, work) {
            let target = &*edge.target;
            if Some(edge) == arrow && edge.condition.is_none() {
                continue;
            } else if positions[target] <= position && workflow.phases[target].work().is_some() {
                lines.push(format!("    | loop back to {target} [{label}]"));
                lines.push(format!("    +---^  (returns to '{target}' phase)"));
            } else {
                lines.push(format!("    +--[{label}]--> {target}"));
            }
        }
        lines.push(arrow.map_or("", |_| "    |\n    v").to_owned());
    }
    lines.join("\n").trim_end().to_owned()
}

/// Writes a Mermaid flowchart. Names can hold anything, so nodes are numbered and names are labels.
pub(crate) fn mermaid(workflow: &Workflow) -> String {
    let order = in_order(workflow);
    let ids: BTreeMap<_, usize> = order.iter().copied().zip(0..).collect();
    let mut nodes = vec!["flowchart TD".to_owned()];
    let mut arrows = Vec::new();
    for (id, name) in order.into_iter().enumerate() {
        let label = escape(name);
        let Some(work) = workflow.phases[name].work() else {
            nodes.push(format!("    p{id}([\"{label}\"])"));
            continue;
        };
        nodes.push(format!("    p{id}[\"{label}<br/>{}\"]", escape(role(work))));
        let failures = work
            .edges
            .iter()
            .filter(|it| is_default_failure(workflow, it));
        let failures = failures.map(|edge| ("failure".to_owned(), edge));
        for (label, edge) in branches(workflow, work).chain(failures) {
            let arrow = if edge.label == Edge::FAILURE {
                "-.->"
            } else {
                "-->"
            };
            let target = ids[&*edge.target];
            arrows.push(format!(
                "    p{id} {arrow}|\"{}\"| p{target}",
                escape(&label)
            ));
        }
    }
    [nodes, arrows].concat().join("\n")
}

/// Escapes text for a Mermaid label.
fn escape(text: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || " _-=,:".contains(letter);
    let one = |letter| {
        if is_plain(letter) {
            letter.to_string()
        } else {
            format!("#{};", u32::from(letter))
        }
    };
    text.chars().map(one).collect()
}

/// A phase's role or, if it has none, the name of its policy.
pub(super) fn role(work: &WorkPhase) -> &str {
    work.role.as_deref().unwrap_or(&work.policy.name)
}

/// The phases' names in the order for reading: along the way that a run takes when all goes well,
/// then along each branch, and then the terminal phases that are left.
pub(super) fn in_order(workflow: &Workflow) -> Vec<&str> {
    let is_work = |name: &&str| workflow.phases[*name].work().is_some();
    let names = workflow.phases.keys().map(|name| name.as_str());
    let mut unreached = names
        .clone()
        .filter(is_work)
        .chain(names.filter(|it| !is_work(it)));
    let mut order = Vec::new();
    let mut seen = BTreeSet::new();
    let mut queue = VecDeque::from([workflow.entry.as_str()]);
    while let Some(name) = queue.pop_front().or_else(|| unreached.next()) {
        if !seen.insert(name) {
            continue;
        }
        order.push(name);
        if let Some(work) = workflow.phases[name].work() {
            queue.extend(
                work.edges
                    .iter()
                    .map(|it| it.target.as_str())
                    .filter(is_work),
            );
            if let Some(edge) = main_edge(work) {
                queue.push_front(&edge.target);
            }
        }
    }
    order
}

/// The edge that a phase takes when it succeeds and no further cycle follows.
fn main_edge(work: &WorkPhase) -> Option<&Edge> {
    work.edges.iter().find(|edge| {
        edge.label == "success" && matches!(edge.condition, None | Some((_, BudgetState::NoReview)))
    })
}

/// Whether an edge is the one for a failure that every phase has unless it names another.
pub(super) fn is_default_failure(workflow: &Workflow, edge: &Edge) -> bool {
    edge.label == Edge::FAILURE && edge.target == workflow.failed_route
}

/// The edges of a phase that a reader needs to see, each with its label.
pub(super) fn branches<'a>(
    workflow: &Workflow,
    work: &'a WorkPhase,
) -> impl Iterator<Item = (String, &'a Edge)> {
    let is_shown = |edge: &&Edge| {
        !edge.is_idle && edge.label != Edge::NO_COMMIT && !is_default_failure(workflow, edge)
    };
    work.edges
        .iter()
        .filter(is_shown)
        .map(|edge| match &edge.condition {
            Some((counter, state)) => (format!("{counter} {state}"), edge),
            None => (edge.label.trim_start_matches("decision:").to_owned(), edge),
        })
}

/// The notes above a phase's box.
fn annotations(workflow: &Workflow, work: &WorkPhase) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(settings) = work.policy.settings.get("parallelization") {
        let workers = &settings["max_parallel_workers"];
        let units = &settings["max_work_units"];
        notes.push(format!(
            "[fanout: max_workers={workers}, max_units={units}]"
        ));
    }
    if let Some(LoopLimit { counter, .. }) = &work.loop_limit {
        let cap = workflow.counters[counter].cap;
        notes.push(format!("[loop: counter={counter}, max={cap}]"));
    }
    if work.is_skipped {
        notes.push("[skipped: no agent runs]".to_owned());
    }
    notes
}
