//! Works out the most agent calls that a workflow can make.

use std::collections::HashMap;

use ralph_model::{Chain, CounterValues, Edge, PhaseName, WorkPhase, Workflow};
use serde::Serialize;

use crate::moves;
use crate::worker::phase::PROMPT_LIMIT;
use crate::worker::routing::visit_cap;

/// The most nodes that are searched. Past that, the bound follows from the engine's own caps.
const NODE_LIMIT: usize = 200_000;

/// Upper bounds on a run's attempts. One that ends in a wait for a limit or a connection is not
/// counted.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct CallBounds {
    /// The bound if every first answer is accepted.
    pub without_retries: u64,
    /// The bound if every retry and fallback is used, and no phase fails.
    pub with_retries: u64,
    /// The bound if phases also fail, as often as the workflow allows.
    pub with_failures: u64,
}

/// A state that a run can be in: a phase, with the counters' values.
type Node = (PhaseName, CounterValues);

/// A measure of one entry into a phase.
type Weight = fn(&WorkPhase) -> u64;

impl CallBounds {
    /// Works out the bounds of a workflow.
    pub fn of(workflow: &Workflow) -> Self {
        let bound = |weight: Weight| match heaviest_path(workflow, weight) {
            Some(one_pass) => one_pass.saturating_mul(passes(workflow)),
            None => at_the_cap(workflow, weight),
        };
        let with_retries = bound(most_attempts);
        let mut edges = workflow.work_phases().flat_map(|work| &work.edges);
        let failure_leads_on = edges
            .any(|edge| edge.label == Edge::FAILURE && workflow.work_phase(&edge.target).is_some());
        let with_failures = if failure_leads_on {
            at_the_cap(workflow, most_attempts)
        } else {
            // Each failure can only have its own phase entered again.
            let dearest = workflow.work_phases().map(most_attempts).max().unwrap_or(0);
            with_retries.saturating_add(dearest.saturating_mul(workflow.cycle_cap.into()))
        };
        Self {
            without_retries: bound(|work| prompts(work) * executions(work)),
            with_retries,
            with_failures,
        }
    }
}

/// Returns how often one entry runs the phase's policy: once, and once more for each work unit.
fn executions(work: &WorkPhase) -> u64 {
    1 + u64::from(work.fan_out.as_ref().map_or(0, |it| it.most_units))
}

/// Returns the most prompts that one execution of the phase's policy sends.
fn prompts(work: &WorkPhase) -> u64 {
    work.prompts.unwrap_or(PROMPT_LIMIT).into()
}

/// Returns the most attempts of one entry. The prompts to the phase's own chain share its retries,
/// and each one to another chain has that chain's afresh.
fn most_attempts(work: &WorkPhase) -> u64 {
    let Some(further_prompts) = prompts(work).checked_sub(1) else {
        return 0;
    };
    let tries = 1 + u64::from(work.chain.max_retries) + u64::from(work.chain.max_refusals);
    let most = further_prompts + tries * work.chain.agents.len() as u64;
    let of_other = |it: &Chain| (1 + u64::from(it.max_retries)) * it.agents.len() as u64;
    let dearest = work.other_chains.values().map(of_other).max().unwrap_or(0);
    let most = most.saturating_add(dearest.saturating_mul(prompts(work)));
    most.saturating_mul(executions(work))
}

/// Returns how often the graph can be gone through. A check that runs only at the finish can send
/// the run back to its start, once.
fn passes(workflow: &Workflow) -> u64 {
    1 + u64::from(workflow.checks.iter().any(|check| check.at_finish))
}

/// Returns the weight of entering every phase as often as the engine allows, in every cycle.
fn at_the_cap(workflow: &Workflow, weight: Weight) -> u64 {
    let budgets = workflow.counters.values().filter(|spec| spec.is_budget);
    let cycles = passes(workflow) + budgets.map(|spec| u64::from(spec.cap)).sum::<u64>();
    let weights = workflow.work_phases().map(weight);
    let round = weights.fold(0, u64::saturating_add);
    round
        .saturating_mul(visit_cap(workflow).into())
        .saturating_mul(cycles)
}

/// Returns the weight of the heaviest way through the graph on which no phase fails. Returns `None`
/// if a run can come back to a node, or there are too many nodes.
fn heaviest_path(workflow: &Workflow, weight: Weight) -> Option<u64> {
    let start = (workflow.entry.clone(), CounterValues::default());
    // The heaviest way on from each node. It is `None` while the search is beyond that node.
    let mut heaviest = HashMap::<Node, Option<u64>>::new();
    let mut stack = vec![(start.clone(), false)];
    while let Some((node, is_return)) = stack.pop() {
        let next = successors(workflow, &node);
        match heaviest.get(&node) {
            _ if is_return => {
                let own = workflow.work_phase(&node.0).map_or(0, weight);
                let onward = next.iter().filter_map(|it| heaviest[it]).max().unwrap_or(0);
                heaviest.insert(node, Some(onward.saturating_add(own)));
            }
            Some(Some(_)) => {}
            Some(None) => return None,
            None if heaviest.len() > NODE_LIMIT => return None,
            None => {
                heaviest.insert(node.clone(), None);
                stack.push((node, true));
                stack.extend(next.into_iter().map(|it| (it, false)));
            }
        }
    }
    heaviest[&start]
}

/// Returns the nodes that a run can go on to, if the phase does not fail.
fn successors(workflow: &Workflow, (phase, counters): &Node) -> Vec<Node> {
    let Some(work) = workflow.work_phase(phase) else {
        return Vec::new();
    };
    let edges = moves::edges_on_offer(workflow, work, counters).into_iter();
    let ordinary = edges.filter(Edge::is_ordinary);
    let moves = ordinary.map(|edge| moves::follow(workflow, &edge, counters));
    moves.map(|it| (it.to, it.counters)).collect()
}
