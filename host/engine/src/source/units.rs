//! Fan-out: a worker for each work unit of a plan, all in the lead's checkout, each confined to its
//! own directories.

use std::path::Path;
use std::sync::Arc;

use ralph_model::checkout::{WorkerEnv, WorkerFactory};
use ralph_model::text::{headline, list};
use ralph_model::{
    Assignment, CheckRule, Committer, Contract, FanOut, Halt, Outcome, Phase, PhaseName, Step,
    UnitResult, WORKERS_DIR, WorkPhase, WorkUnit, Workflow, digest,
};

use crate::pool::{self, Source};
use crate::worker::{Worker, WorkerSeed, reconcile};

/// The work units that a phase's policy has handed out.
struct Units<'a> {
    /// The name of the phase.
    phase: PhaseName,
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
    let is_done = lead.shared(|shared| shared.units.are_joined(&name));
    let is_possible =
        work.may_edit && lead.context().factory.is_some() && lead.state().iteration().is_none();
    let Some(limits) = work.fan_out.as_ref().filter(|_| is_possible && !is_done) else {
        return Ok(None);
    };
    if let Some(breach) = breach(limits, units) {
        return Err(Halt::plugin(
            &work.policy.name,
            format!("asked for {breach}"),
        ));
    }
    lead.record_with_snapshot(Step::FannedOut { units: name })?;
    let source = Units {
        phase: lead.phase_name(),
        work,
        units,
    };
    let worked = pool::run_workers(lead, &source, limits.workers);
    reconcile::after_attempt(lead)?;
    worked?;
    let results = units.iter().map(|unit| result_of(lead, unit));
    Ok(Some(results.collect::<Result<_, _>>()?))
}

/// Returns what has come of a unit, which fails if it was never started.
fn result_of(lead: &mut Worker, unit: &WorkUnit) -> Result<UnitResult, Halt> {
    let id = unit.id.clone();
    let outcome = lead.shared(|shared| shared.units.outcomes.get(&id).cloned());
    let outcome = outcome.unwrap_or_else(|| {
        let needs = list(&unit.needs);
        Outcome::failure(format!("it was not started, since it needs {needs}"))
    });
    let artifact = match lead.shared(|shared| shared.units.artifacts.get(&id).cloned()) {
        Some(stored) if outcome.succeeded => Some(lead.load(&stored)?),
        _ => None,
    };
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
            let outcomes = &shared.units.outcomes;
            let has_succeeded = |id| outcomes.get(id).is_some_and(|it| it.succeeded);
            let is_running = |id| shared.assignments().any(|(_, it)| it.id() == id);
            self.units.iter().find(|unit| {
                let is_taken = outcomes.contains_key(&unit.id) || is_running(&unit.id);
                !is_taken && unit.needs.iter().all(has_succeeded)
            })
        });
        Ok(unit.map(|unit| Assignment::Unit { unit: unit.clone() }))
    }

    fn open(
        &self,
        factory: &dyn WorkerFactory,
        number: u32,
        seed: &mut WorkerSeed,
    ) -> Result<WorkerEnv, Halt> {
        let unit = seed.state.unit();
        let own = format!("{WORKERS_DIR}/{}", unit.map_or("", |unit| &unit.id));
        let mut writable = unit.map(|it| it.directories.clone()).unwrap_or_default();
        if let Some(fan_out) = &self.work.fan_out {
            writable.extend(fan_out.build_dirs.clone());
        }
        seed.workflow = Arc::new(self.workflow_for_unit(&seed.workflow, &own));
        writable.push(own);
        factory.open_dirs(number, &writable)
    }
}

impl Units<'_> {
    /// Returns the workflow of a unit's worker, whose artifact goes into `directory`. It has no
    /// checks and makes no commit, since the checkout is not its own.
    fn workflow_for_unit(&self, workflow: &Workflow, directory: &str) -> Workflow {
        let artifact = self.work.artifact.clone().map(|contract| {
            let name = Path::new(&contract.path).file_name().unwrap_or_default();
            Contract {
                path: format!("{directory}/artifacts/{}", name.display()),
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

/// Says what is wrong with the units that a policy has asked for, if anything is.
fn breach(limits: &FanOut, units: &[WorkUnit]) -> Option<String> {
    if units.len() > limits.most_units as usize {
        return Some(format!("more than {} work units", limits.most_units));
    }
    let is_plain_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    let is_plain = |id: &str| (1..=64).contains(&id.len()) && id.bytes().all(is_plain_byte);
    let odd = units.iter().find(|unit| !is_plain(&unit.id))?;
    let id = headline(&odd.id, 80);
    Some(format!("a work unit `{id}`, which is no plain name"))
}
