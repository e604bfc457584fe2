//! The JSON of a run's phase graph.

use std::collections::BTreeSet;

use ralph_model::Phase;
use serde_json::{Value, json};

use crate::summary::Details;

/// Returns the phases that can be reached, breadth first, and the edges between them: those that
/// were taken, and the ordinary ones that are declared. A pruned run has no graph.
pub(crate) fn view(details: &Details, is_running: bool) -> Option<Value> {
    let phases = &details.workflow.phases;
    let mut reached = vec![phases.get_key_value(&details.workflow.entry)?];
    let mut nodes = Vec::new();
    let mut edges = Vec::new();
    while let Some(&(from, phase)) = reached.get(nodes.len()) {
        nodes.push(node(details, from, phase, is_running));
        let routes = details.routes.get(from);
        let taken = routes
            .into_iter()
            .flatten()
            .map(|(to, route)| (to, &route.label));
        let declared = phase.work().into_iter().flat_map(|work| &work.edges);
        let ordinary = declared.filter(|edge| edge.is_ordinary());
        let mut drawn = BTreeSet::new();
        for (to, label) in taken.chain(ordinary.map(|edge| (&edge.target, &edge.label))) {
            let Some(target) = phases.get(to) else {
                continue;
            };
            if reached.iter().all(|(name, _)| *name != to) {
                reached.push((to, target));
            }
            if drawn.insert(to) {
                let route = routes.and_then(|it| it.get(to));
                edges.push(json!({
                    "from": from,
                    "to": to,
                    "label": label.trim_start_matches("decision:"),
                    "taken": route.map_or(0, |it| it.count),
                    "reason": route.map(|it| &it.reason),
                }));
            }
        }
    }
    Some(json!({"phases": nodes, "edges": edges}))
}

fn node(details: &Details, name: &str, phase: &Phase, is_running: bool) -> Value {
    let kind = match phase {
        Phase::Work(_) => "work",
        Phase::Success => "success",
        Phase::Failure => "failure",
    };
    let entries = details.phase_entries.get(name).unwrap_or(&0);
    let mut workers = details.workers.values();
    let is_live = is_running && workers.any(|it| it.activity.phase.as_deref() == Some(name));
    json!({"name": name, "kind": kind, "entries": entries, "is_live": is_live})
}
