//! Finds the cycles that no counter bounds.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use ralph_model::{BudgetState, CounterStep, Phase};

struct Arc<'a> {
    from: &'a str,
    to: &'a str,
    steps: &'a [CounterStep],
    /// It can be taken only so often, unless this counter is reset or stands still.
    gate: Option<&'a String>,
}

/// The phases of each. Failures are left out, since `recovery.cycle_cap` bounds them.
pub(super) fn unbounded(phases: &BTreeMap<String, Phase>) -> Vec<BTreeSet<&str>> {
    let mut arcs = Vec::new();
    for (from, work) in phases
        .iter()
        .filter_map(|(name, it)| Some((name, it.work()?)))
    {
        let limit = work.loop_limit.as_ref();
        arcs.extend(limit.map(|it| Arc {
            from,
            to: &it.skip_to,
            steps: &[],
            gate: None,
        }));
        arcs.extend(work.edges.iter().filter(|it| it.is_ordinary()).map(|edge| {
            let budget = edge
                .condition
                .as_ref()
                .filter(|(_, state)| *state == BudgetState::Remaining)
                .map(|(it, _)| it);
            let own = limit
                .map(|it| &it.counter)
                .filter(|it| edge.steps.contains(&CounterStep::Advance((*it).clone())));
            Arc {
                from,
                to: &edge.target,
                steps: &edge.steps,
                gate: budget.or(own),
            }
        }));
    }
    let (mut found, mut left) = (Vec::new(), knots(arcs));
    while let Some(knot) = left.pop() {
        let (mut reset, mut advanced) = (BTreeSet::new(), BTreeMap::<_, BTreeSet<_>>::new());
        for (from, step) in knot
            .iter()
            .flat_map(|arc| arc.steps.iter().map(|it| (arc.from, it)))
        {
            match step {
                CounterStep::Advance(name) => advanced.entry(name).or_default().insert(from),
                CounterStep::Reset(name) | CounterStep::Wrap(name) => reset.insert(name),
            };
        }
        let is_bounded = |arc: &Arc| {
            arc.gate
                .filter(|it| !reset.contains(it))
                .is_some_and(|gate| {
                    arc.steps.contains(&CounterStep::Advance(gate.clone()))
                        || advanced
                            .get(gate)
                            .is_some_and(|by| by.iter().any(|it| *it != arc.from))
                })
        };
        let (bounded, free): (Vec<_>, Vec<_>) = knot.into_iter().partition(is_bounded);
        match bounded.is_empty() {
            true => found.push(free.iter().map(|it| it.from).collect()),
            false => left.extend(knots(free)),
        }
    }
    found
}

/// The arcs inside each strongly connected part that has any.
fn knots(arcs: Vec<Arc>) -> Vec<Vec<Arc>> {
    let (mut graph, mut nodes) = (DiGraph::<&str, ()>::new(), BTreeMap::new());
    for arc in &arcs {
        let [from, to] =
            [arc.from, arc.to].map(|it| *nodes.entry(it).or_insert_with(|| graph.add_node(it)));
        graph.add_edge(from, to, ());
    }
    let parts = kosaraju_scc(&graph).into_iter().enumerate();
    let part_of: BTreeMap<_, _> = parts
        .flat_map(|(part, nodes)| nodes.into_iter().map(move |it| (it, part)))
        .map(|(it, part)| (graph[it], part))
        .collect();
    let mut knots = BTreeMap::<_, Vec<_>>::new();
    for arc in arcs
        .into_iter()
        .filter(|it| part_of[it.from] == part_of[it.to])
    {
        knots.entry(part_of[arc.from]).or_default().push(arc);
    }
    knots.into_values().collect()
}
