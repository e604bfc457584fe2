//! Works out which edges of a phase are on offer, and where each leads, given the counters.

use ralph_model::{CounterStep, CounterValues, Edge, PhaseName, WorkPhase, Workflow};

/// The result of taking an edge.
pub(crate) struct Move {
    /// The phase to enter.
    pub to: PhaseName,
    /// The phases that were passed over, because their loop counters are at their caps.
    pub skipped: Vec<PhaseName>,
    /// The counters after the move.
    pub counters: CounterValues,
    /// Whether a budget counter has gone up.
    pub begins_cycle: bool,
}

/// Returns, for each label, the phase's first edge whose condition holds.
pub(crate) fn edges_on_offer(
    workflow: &Workflow,
    work: &WorkPhase,
    counters: &CounterValues,
) -> Vec<Edge> {
    let mut offered: Vec<Edge> = Vec::new();
    for edge in &work.edges {
        let holds = edge.condition.as_ref().is_none_or(|(counter, state)| {
            let after = counters_after(workflow, edge, counters);
            after.budget_state(&workflow.counters, counter) == *state
        });
        if holds && offered.iter().all(|other| other.label != edge.label) {
            offered.push(edge.clone());
        }
    }
    offered
}

/// Takes an edge, and then passes over each phase that has reached its loop limit.
pub(crate) fn follow(workflow: &Workflow, edge: &Edge, before: &CounterValues) -> Move {
    let specs = &workflow.counters;
    let mut counters = counters_after(workflow, edge, before);
    let begins_cycle = specs
        .iter()
        .any(|(name, spec)| spec.is_budget && counters.get(name) > before.get(name));
    let mut to = edge.target.clone();
    let mut skipped = Vec::new();
    while let Some(work) = workflow.work_phase(&to)
        && let Some(limit) = &work.loop_limit
        && counters.is_spent(specs, &limit.counter)
        && !skipped.contains(&to)
    {
        counters.apply(specs, &CounterStep::Reset(limit.counter.clone()));
        skipped.push(std::mem::replace(&mut to, limit.skip_to.clone()));
    }
    Move {
        to,
        skipped,
        counters,
        begins_cycle,
    }
}

/// Returns the counters as the edge's own steps leave them.
fn counters_after(workflow: &Workflow, edge: &Edge, before: &CounterValues) -> CounterValues {
    let mut counters = before.clone();
    for step in &edge.steps {
        counters.apply(&workflow.counters, step);
    }
    counters
}
