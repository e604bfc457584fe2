//! The most agent calls that a workflow can make.

use std::collections::HashMap;

use ralph_model::{CounterValues, Edge, Phase, WorkPhase, Workflow};
use serde::Serialize;

use crate::worker::{QUESTION_LIMIT, visit_cap};

/// Of the places that are looked at. Past it, the engine's own cap is the answer.
const PLACE_LIMIT: usize = 200_000;

/// An attempt that ends in a wait for a limit or a connection is not counted.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct CallBounds {
    /// If every first answer is accepted.
    pub without_retries: u64,
    /// If every retry and fallback is used, and no phase fails.
    pub with_retries: u64,
    /// If phases also fail, as often as the workflow allows.
    pub with_failures: u64,
}

type Place = (String, CounterValues);

impl CallBounds {
    pub fn of(workflow: &Workflow) -> Self {
        // Each worker has tries of its own.
        let askers = |work: &WorkPhase| {
            1 + work
                .fan_out
                .as_ref()
                .map_or(0, |it| u64::from(it.most_units))
        };
        let each = |work: &WorkPhase| u64::from(work.questions.unwrap_or(QUESTION_LIMIT));
        let questions = |work: &WorkPhase| each(work) * askers(work);
        let attempts = |work: &WorkPhase| {
            let tries = 1 + u64::from(work.chain.max_retries) + u64::from(work.chain.max_refusals);
            let most = each(work)
                .checked_sub(1)
                .map_or(0, |more| more + tries * work.chain.agents.len() as u64);
            most.saturating_mul(askers(work))
        };
        // A check that runs only at the finish can send the run back to its start, once.
        let passes = 1 + u64::from(workflow.checks.iter().any(|it| it.at_finish));
        let bound = |weight: &dyn Fn(&WorkPhase) -> u64| {
            heaviest_path(workflow, weight).map_or_else(
                || at_the_cap(workflow, weight),
                |it| it.saturating_mul(passes),
            )
        };
        let (without_retries, with_retries) = (bound(&questions), bound(&attempts));
        let ends_or_retries = |edge: &Edge| {
            edge.label != Edge::FAILURE || workflow.phases[&edge.target].work().is_none()
        };
        let with_failures = if workflow
            .work_phases()
            .flat_map(|it| &it.edges)
            .all(ends_or_retries)
        {
            let dearest = workflow.work_phases().map(attempts).max().unwrap_or(0);
            with_retries.saturating_add(dearest.saturating_mul(workflow.cycle_cap.into()))
        } else {
            at_the_cap(workflow, &attempts)
        };
        Self {
            without_retries,
            with_retries,
            with_failures,
        }
    }
}

/// With every phase entered as often as the engine lets it be, in every cycle.
fn at_the_cap(workflow: &Workflow, weight: &dyn Fn(&WorkPhase) -> u64) -> u64 {
    let budgets = workflow
        .counters
        .values()
        .filter(|it| it.is_budget)
        .map(|it| u64::from(it.cap));
    let cycles =
        1 + budgets.sum::<u64>() + u64::from(workflow.checks.iter().any(|it| it.at_finish));
    let round = workflow
        .work_phases()
        .map(weight)
        .fold(0, u64::saturating_add);
    round
        .saturating_mul(visit_cap(workflow).into())
        .saturating_mul(cycles)
}

/// `None` if a run can come back to where it has been, counters and all.
fn heaviest_path(workflow: &Workflow, weight: &dyn Fn(&WorkPhase) -> u64) -> Option<u64> {
    let onward = |work: &WorkPhase, counters: &CounterValues| -> Vec<Place> {
        let edges = workflow
            .edges_on_offer(work, counters)
            .into_iter()
            .filter(|it| it.is_ordinary());
        edges
            .map(|edge| workflow.follow(edge, counters))
            .map(|it| (it.to, it.counters))
            .collect()
    };
    let start = (workflow.entry.clone(), CounterValues::default());
    // A place has `None` while the search is beyond it.
    let (mut known, mut stack) = (
        HashMap::<Place, Option<u64>>::new(),
        vec![(start.clone(), false)],
    );
    while let Some((place, is_return)) = stack.pop() {
        let work = workflow.phases.get(&place.0).and_then(Phase::work);
        let next = work.map(|it| onward(it, &place.1)).unwrap_or_default();
        match known.get(&place) {
            _ if is_return => {
                let rest = next.iter().filter_map(|it| known[it]).max().unwrap_or(0);
                known.insert(place, Some(rest.saturating_add(work.map_or(0, weight))));
            }
            Some(Some(_)) => {}
            Some(None) => return None,
            None if known.len() > PLACE_LIMIT => return None,
            None => {
                known.insert(place.clone(), None);
                stack.push((place, true));
                stack.extend(next.into_iter().map(|it| (it, false)));
            }
        }
    }
    known[&start]
}
