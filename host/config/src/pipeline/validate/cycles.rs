//! Warns of the cycles in a compiled graph that no counter bounds.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use ralph_model::text::list;
use ralph_model::{BudgetState, CounterStep, Phase, PhaseName};

use crate::document::{Reporter, key};

/// One way from a phase to another.
struct Transition<'a> {
    from: &'a str,
    to: &'a str,
    steps: &'a [CounterStep],
    /// The counter whose cap closes this way, unless the counter is reset or stands still.
    limit: Option<&'a String>,
}

/// Warns of each unbounded cycle, at a phase of it that the user has written if there is one.
pub(crate) fn warn_of_unbounded(phases: &BTreeMap<PhaseName, Phase>, reporter: &mut Reporter) {
    let mut pending = cyclic_components(transitions(phases));
    while let Some(component) = pending.pop() {
        let size = component.len();
        let free = without_bounded(component);
        if free.len() < size {
            // What is left may still have a smaller cycle.
            pending.extend(cyclic_components(free));
            continue;
        }
        let cycle = BTreeSet::from_iter(free.iter().map(|transition| transition.from));
        let keys = Vec::from_iter(cycle.iter().map(|name| key!["phases", name]));
        let written = keys.iter().find(|key| reporter.document.is_written(key));
        let message = format!(
            "no counter bounds the cycle through {}, so only ralph's own cap would stop it",
            list(&cycle)
        );
        reporter.warn(written.unwrap_or(&keys[0]), message);
    }
}

/// Returns the graph's transitions. Failures are left out, since `recovery.cycle_cap` bounds them.
fn transitions(phases: &BTreeMap<PhaseName, Phase>) -> Vec<Transition<'_>> {
    let mut transitions = Vec::new();
    for (from, phase) in phases {
        let Some(work) = phase.work() else { continue };
        let loop_limit = work.loop_limit.as_ref();
        transitions.extend(loop_limit.map(|limit| Transition {
            from,
            to: &limit.skip_to,
            steps: &[],
            limit: None,
        }));
        let loop_counter = loop_limit.map(|limit| &limit.counter);
        for edge in work.edges.iter().filter(|edge| edge.is_ordinary()) {
            let limit = match &edge.condition {
                Some((budget, BudgetState::Remaining)) => Some(budget),
                _ => loop_counter.filter(|counter| advances(&edge.steps, counter)),
            };
            transitions.push(Transition {
                from,
                to: &edge.target,
                steps: &edge.steps,
                limit,
            });
        }
    }
    transitions
}

fn advances(steps: &[CounterStep], counter: &str) -> bool {
    steps.contains(&CounterStep::Advance(counter.to_owned()))
}

/// Removes the transitions that can be taken only so often without leaving the component.
fn without_bounded(mut component: Vec<Transition>) -> Vec<Transition> {
    let mut reset = BTreeSet::new();
    // The phases that advance each counter.
    let mut advancers = BTreeMap::<_, BTreeSet<_>>::new();
    for transition in &component {
        for step in transition.steps {
            match step {
                CounterStep::Advance(name) => {
                    advancers.entry(name).or_default().insert(transition.from)
                }
                CounterStep::Reset(name) | CounterStep::Wrap(name) => reset.insert(name),
            };
        }
    }
    component.retain(|transition| {
        let Some(counter) = transition.limit.filter(|it| !reset.contains(it)) else {
            return true;
        };
        let mut phases = advancers.get(counter).into_iter().flatten();
        let is_advanced_elsewhere = phases.any(|phase| *phase != transition.from);
        !advances(transition.steps, counter) && !is_advanced_elsewhere
    });
    component
}

/// Returns the transitions inside each strongly connected component that has any.
fn cyclic_components(transitions: Vec<Transition>) -> Vec<Vec<Transition>> {
    let mut graph = DiGraph::<&str, ()>::new();
    let mut nodes = BTreeMap::new();
    for transition in &transitions {
        let mut node = |name| *nodes.entry(name).or_insert_with(|| graph.add_node(name));
        let from = node(transition.from);
        let to = node(transition.to);
        graph.add_edge(from, to, ());
    }
    let mut component_of = BTreeMap::new();
    for (index, nodes) in kosaraju_scc(&graph).into_iter().enumerate() {
        component_of.extend(nodes.into_iter().map(|node| (graph[node], index)));
    }
    let mut components = BTreeMap::<_, Vec<_>>::new();
    for transition in transitions {
        let index = component_of[transition.from];
        if index == component_of[transition.to] {
            components.entry(index).or_default().push(transition);
        }
    }
    components.into_values().collect()
}
