//! Fan-out: a worker for each work unit of a plan, all in the lead's checkout, each confined to its
//! own directories.

use std::path::Path;
use std::sync::Arc;

use ralph_model::checkout::WorkerEnv;
use ralph_model::text::{headline, list};
use ralph_model::{
    Assignment, CheckRule, Committer, Contract, FanOut, Halt, Outcome, Phase, Step, UnitResult,
    WORKERS_DIR, WorkPhase, WorkUnit, Workflow, digest,
};

use super::Source;
use crate::scheduler;
use crate::worker::{Worker, WorkerSeed, reconcile};

/// The work units that a phase's policy has handed out.
struct Units<'a> {
    phase: String,
    work: &'a WorkPhase,
    units: &'a [WorkUnit],
}

/// Has workers do the units. Returns `None` if one agent is to do all the work instead.
pub(crate) fn fan_out(
    lead: &mut Worker,
    work: &WorkPhase,
    units: &[WorkUnit],
) -> Result<Option<Vec<UnitResult>>, Halt> {
    let name = digest(serde_json::to_vec(units)?);
    let is_done = lead.shared(|shared| shared.units().are_joined(&name));
    let is_possible =
        work.may_edit && lead.context().factory().is_ok() && lead.state().iteration().is_none();
    let Some(limits) = work.fan_out.as_ref().filter(|_| is_possible && !is_done) else {
        return Ok(None);
    };
    if let Some(fault) = fault(limits, units) {
        return Err(Halt::plugin(
            &work.policy.name,
            format!("asked for {fault}"),
        ));
    }
    lead.record_with_snapshot(Step::FannedOut { units: name })?;
    let source = Units {
        phase: lead.phase_name(),
        work,
        units,
    };
    let worked = scheduler::run_workers(lead, &source, limits.workers);
    reconcile::after_attempt(lead)?;
    worked?;
    units
        .iter()
        .map(|unit| result_of(lead, unit))
        .collect::<Result<_, _>>()
        .map(Some)
}

fn result_of(lead: &mut Worker, unit: &WorkUnit) -> Result<UnitResult, Halt> {
    let id = unit.id.clone();
    let Some(outcome) = lead.shared(|shared| shared.units().outcome(&id).cloned()) else {
        let summary = format!("it was not started, since it needs {}", list(&unit.needs));
        let outcome = Outcome {
            succeeded: false,
            decision: None,
            summary,
            feedback: None,
        };
        return Ok(UnitResult {
            id,
            outcome,
            artifact: None,
        });
    };
    let stored = lead.shared(|shared| shared.units().artifact(&id).cloned());
    let artifact = stored
        .filter(|_| outcome.succeeded)
        .map(|it| lead.load(&it))
        .transpose()?;
    Ok(UnitResult {
        id,
        outcome,
        artifact,
    })
}

impl Source for Units<'_> {
    fn owns(&self, assignment: &Assignment) -> bool {
        matches!(assignment, Assignment::Unit { .. })
    }

    fn next_assignment(&self, lead: &mut Worker) -> Result<Option<Assignment>, Halt> {
        let unit = lead.shared(|shared| {
            let has_succeeded =
                |id: &String| shared.units().outcome(id).is_some_and(|it| it.succeeded);
            let is_taken = |id: &str| {
                shared.units().outcome(id).is_some()
                    || shared
                        .assignments()
                        .any(|(_, assignment)| assignment.id() == id)
            };
            self.units
                .iter()
                .find(|it| !is_taken(&it.id) && it.needs.iter().all(has_succeeded))
        });
        Ok(unit.map(|unit| Assignment::Unit { unit: unit.clone() }))
    }

    fn open(&self, seed: &mut WorkerSeed) -> Result<WorkerEnv, Halt> {
        let unit = seed.state.unit();
        let own = format!("{WORKERS_DIR}/{}", unit.map_or("", |unit| &unit.id));
        let mut directories = unit
            .map(|unit| unit.directories.clone())
            .unwrap_or_default();
        directories.extend(
            self.work
                .fan_out
                .iter()
                .flat_map(|it| it.build_dirs.clone()),
        );
        seed.workflow = Arc::new(self.workflow_for_unit(&seed.workflow, &own));
        directories.push(own);
        seed.context
            .factory()?
            .open_dirs(seed.id.number().unwrap_or(0), &directories)
    }
}

impl Units<'_> {
    /// A unit's worker has no checks and makes no commit, since the checkout is not its own.
    fn workflow_for_unit(&self, workflow: &Workflow, directory: &str) -> Workflow {
        let artifact = self.work.artifact.clone().map(|contract| {
            let name = Path::new(&contract.path)
                .file_name()
                .unwrap_or_default()
                .display();
            let path = format!("{directory}/artifacts/{name}");
            Contract {
                path,
                handoff_path: None,
                history: None,
                ..contract
            }
        });
        let work = WorkPhase {
            artifact,
            clears: Vec::new(),
            checks: CheckRule::Skip,
            gate: None,
            guards: Vec::new(),
            fan_out: None,
            ..self.work.clone()
        };
        let mut workflow = Workflow {
            checks: Vec::new(),
            guards: Vec::new(),
            required_guards: Vec::new(),
            committer: Committer::Nobody,
            ..workflow.clone()
        };
        workflow
            .phases
            .insert(self.phase.clone(), Phase::Work(Box::new(work)));
        workflow
    }
}

fn fault(limits: &FanOut, units: &[WorkUnit]) -> Option<String> {
    if units.len() > limits.most_units as usize {
        return Some(format!("more than {} work units", limits.most_units));
    }
    let is_plain = |id: &str| {
        (1..=64).contains(&id.len())
            && id
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    };
    let odd = units.iter().find(|unit| !is_plain(&unit.id))?;
    Some(format!(
        "a work unit `{}`, which is no plain name",
        headline(&odd.id, 80)
    ))
}
