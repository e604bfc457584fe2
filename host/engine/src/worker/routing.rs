//! Moves between phases. Routers choose among the edges; the caps are the engine's.

use std::time::Duration;

use ralph_model::text::{self, list};
use ralph_model::{
    Diagnostic, Ending, Halt, ImportedCheckpoint, Outcome, PhaseName, Route, RunResult, Step,
    WorkPhase, Workflow,
};

use super::view::RunView;
use super::{Worker, artifacts};
use crate::moves;

/// How often a phase may fail, with no phase succeeding in between, before the run gives up.
const FAILURES_IN_A_ROW: u32 = 3;
/// The entries into one phase that a cycle may have beyond what the loop counters allow. This ends
/// a loop that no counter bounds.
const SPARE_VISITS: u32 = 100;

/// Returns how often one phase may be entered in one cycle.
pub(crate) fn visit_cap(workflow: &Workflow) -> u32 {
    let loops = workflow.counters.values().filter(|spec| !spec.is_budget);
    loops.fold(SPARE_VISITS, |sum, spec| sum.saturating_add(spec.cap))
}

/// Asks the phase's routers for the way out of it.
pub(super) fn choose(
    worker: &mut Worker,
    work: &WorkPhase,
    outcome: &Outcome,
) -> Result<Route, Halt> {
    let workflow = worker.workflow();
    let context = worker.context();
    let phase = worker.phase_name();
    let counters = worker.state().path.counters.clone();
    let edges = moves::edges_on_offer(&workflow, work, &counters);
    for router in &work.routers {
        let view = &mut RunView::new(worker, router);
        let Some(choice) = context.plugins.route(&router.name, view, outcome, &edges)? else {
            continue;
        };
        let Some(edge) = edges.iter().find(|edge| edge.label == choice.label) else {
            let label = text::headline(&choice.label, 60);
            let declared = list(edges.iter().map(|edge| &edge.label));
            let error = format!("chose the edge `{label}`, but `{phase}` declares only {declared}");
            return Err(Halt::plugin(&router.name, error));
        };
        let taken = moves::follow(&workflow, edge, &counters);
        report_skipped(worker, &taken.skipped)?;
        return Ok(Route {
            from: phase,
            to: taken.to,
            label: choice.label,
            reason: match &edge.note {
                Some(note) => format!("{}: {note}", choice.reason),
                None => choice.reason,
            },
            by: Some(router.name.clone()),
            declaration: edge.declaration.clone(),
            skipped: taken.skipped,
            counters: taken.counters,
            begins_cycle: taken.begins_cycle,
            loops_back: edge.loops_back,
        });
    }
    let message = format!("no router chose a way out of `{phase}`");
    let hint = "Declare a transition for this outcome in the graph's file under `.agent/`.";
    Err(Diagnostic::new(message, hint).into())
}

/// Tells the reviewer of each phase that is passed over while it still has an objection.
fn report_skipped(worker: &mut Worker, skipped: &[PhaseName]) -> Result<(), Halt> {
    for phase in skipped {
        if let Some(objection) = worker.state().path.objections.get(phase) {
            let objection = text::head(objection, 2000).replace("\n\n", "\n");
            worker.note_in_receipt(format!(
                "`{phase}` reached its cap, so nobody saw whether its last objection was met: \
                 {objection}"
            ))?;
        }
    }
    Ok(())
}

/// Takes a route.
pub(crate) fn follow(worker: &mut Worker, route: Route) -> Result<(), Halt> {
    if !route.begins_cycle {
        return worker.record(Step::Routed(route));
    }
    worker.tree().begin_cycle()?;
    worker.record_with_snapshot(Step::Routed(route))
}

/// Makes a route back to an earlier phase, which the engine has chosen itself. It changes no
/// counter.
pub(crate) fn back_to(worker: &Worker, to: &PhaseName, label: &str, reason: String) -> Route {
    Route {
        from: worker.phase_name(),
        to: to.clone(),
        label: label.to_owned(),
        reason,
        by: None,
        declaration: label.to_owned(),
        skipped: Vec::new(),
        counters: worker.state().path.counters.clone(),
        begins_cycle: false,
        loops_back: true,
    }
}

/// Goes to where another tool's run stood, with the artifacts that it has left.
pub(crate) fn go_to_checkpoint(
    worker: &mut Worker,
    checkpoint: &ImportedCheckpoint,
) -> Result<(), Halt> {
    for contract in worker.workflow().contracts() {
        if worker.state().artifact(&contract.kind).is_none() {
            artifacts::collect(worker, contract)?;
        }
    }
    let reason = "an earlier run had got there".to_owned();
    let route = Route {
        declaration: checkpoint.source.clone(),
        counters: checkpoint.counters.clone(),
        ..back_to(worker, &checkpoint.phase, "checkpoint", reason)
    };
    follow(worker, route)
}

/// Returns the end of the run if entering this phase would pass a cap.
pub(super) fn refuse_entry(worker: &Worker, phase: &str) -> Option<Ending> {
    let workflow = worker.workflow();
    // A failure ends only an iteration, and the source decides whether there is another.
    if workflow.repeat.is_none()
        && let Some(ending) = give_up(worker, phase)
    {
        return Some(ending);
    }
    let visits = worker.state().path.visits(phase);
    let reason = format!("`{phase}` was entered {visits} times in one cycle");
    let hint = "Bound that loop with a counter in the graph's file under `.agent/`.";
    (visits >= visit_cap(&workflow)).then(|| Ending::stopped(reason, hint))
}

/// Returns the end of a run in which this phase, or phases in general, have failed too often.
fn give_up(worker: &Worker, phase: &str) -> Option<Ending> {
    let path = &worker.state.path;
    let cap = worker.workflow().cycle_cap;
    let last = path.previous.as_ref().map_or("", |(_, summary)| summary);
    let reason = if path.failures(phase) >= FAILURES_IN_A_ROW {
        format!("`{phase}` failed {FAILURES_IN_A_ROW} times in a row; {last}")
    } else if path.failure_edges <= cap {
        return None;
    } else if cap == 0 {
        last.to_owned()
    } else {
        format!("phases failed more often than `recovery.cycle_cap` allows; {last}")
    };
    Some(Ending::new(RunResult::Failure, reason))
}

/// Leaves a failure terminal: goes back to the phase that failed, or ends the run.
pub(super) fn retry_failed_phase(worker: &mut Worker) -> Result<Option<Ending>, Halt> {
    let workflow = worker.workflow();
    let terminal = worker.phase_name();
    let path = &worker.state.path;
    let (phase, summary) = path.previous.clone().unwrap_or_default();
    let leads_back =
        path.may_retry && (terminal == workflow.failed_route || path.failure_edges == 0);
    if !leads_back || phase.is_empty() {
        let reason = format!("`{phase}` led to `{terminal}`: {summary}");
        return Ok(Some(Ending::new(RunResult::Failure, reason)));
    }
    if let Some(ending) = give_up(worker, &phase) {
        return Ok(Some(ending));
    }
    let failures = path.failures(&phase);
    let work = workflow.work_phase(&phase);
    let delay_ms = work.map_or(0, |work| work.chain.retry_delay_ms);
    let backoff_ms = delay_ms.saturating_mul((1 << failures) / 2);
    worker.wait(Duration::from_millis(backoff_ms))?;
    let reason = format!("try {} of {FAILURES_IN_A_ROW}", failures + 1);
    let route = Route {
        declaration: "recovery.failed_route".to_owned(),
        ..back_to(worker, &phase, "retry", reason)
    };
    follow(worker, route).map(|()| None)
}
