//! Takes the real engine and routers through a graph, with scripted outcomes in place of policies.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use ralph_model::ports::{PhaseHost, Plugins};
use ralph_model::{Edge, Ending, Halt, Outcome, Phase, PhaseName, Route, Since, Step, Workflow};

use super::tree::{Change, TreeScript, absent};
use super::world::{self, Scenario, lock};

/// The outcome of each entry into a phase.
#[derive(Default)]
pub struct Script {
    /// The outcomes of each phase's first entries, in order.
    pub outcomes: BTreeMap<PhaseName, VecDeque<Outcome>>,
    /// The outcome of each phase's later entries.
    pub otherwise: BTreeMap<PhaseName, Outcome>,
}

/// The way that a run would take through a graph, up to the first terminal.
#[derive(Default)]
pub struct Simulation {
    /// The phases that were entered.
    pub phases: Vec<PhaseName>,
    /// The moves between those phases.
    pub routes: Vec<Route>,
    /// Whether the terminal was a success.
    pub succeeded: bool,
    /// The run's end, if a cap of the engine's or an error came before any terminal.
    pub cut_short: Option<Ending>,
}

impl Simulation {
    /// Simulates a workflow from its entry, without its checks, its guards and its limit on time.
    pub fn run(
        mut workflow: Workflow,
        plugins: Arc<dyn Plugins>,
        script: Script,
    ) -> Result<Self, Halt> {
        workflow.checks.clear();
        workflow.guards.clear();
        workflow.required_guards.clear();
        workflow.budget.time_ms = None;
        workflow.checkpoint = None;
        let scenario = Arc::new(ScriptedOutcomes {
            workflow: workflow.clone(),
            script: Mutex::new(script),
            simulation: Mutex::default(),
            has_committed: Mutex::default(),
        });
        let ending = world::run(workflow, plugins, scenario.clone())?;
        let terminal = scenario.terminal();
        Ok(Self {
            succeeded: terminal == Some(&Phase::Success),
            cut_short: terminal.is_none().then_some(ending),
            ..std::mem::take(&mut lock(&scenario.simulation))
        })
    }
}

/// The scenario of a simulation. A cycle has changed something unless all its commits were skipped.
struct ScriptedOutcomes {
    workflow: Workflow,
    script: Mutex<Script>,
    /// The phases and routes so far.
    simulation: Mutex<Simulation>,
    /// Whether this cycle has made a commit. `None` before its first commit phase.
    has_committed: Mutex<Option<bool>>,
}

impl ScriptedOutcomes {
    /// Returns the terminal that the run has entered, if it has.
    fn terminal(&self) -> Option<&Phase> {
        let last = self
            .workflow
            .phases
            .get(lock(&self.simulation).phases.last()?);
        last.filter(|phase| phase.work().is_none())
    }
}

impl Scenario for ScriptedOutcomes {
    const RUN: &str = "simulation";
    const PROJECT: &str = "";

    fn execute(
        &self,
        _: &dyn Plugins,
        _: &str,
        phase: &mut dyn PhaseHost,
    ) -> Result<Outcome, Halt> {
        let name = PhaseName::new(phase.phase_name());
        let mut script = lock(&self.script);
        let scripted = script.outcomes.get_mut(&name).and_then(VecDeque::pop_front);
        let outcome = scripted
            .or_else(|| script.otherwise.get(&name).cloned())
            .ok_or_else(|| absent("outcome for a phase"))?;
        // Only a commit phase has this edge.
        if let Some(work) = self.workflow.work_phase(&name)
            && work.edges.iter().any(|edge| edge.label == Edge::NO_COMMIT)
        {
            let commits = outcome.succeeded && outcome.decision.is_none();
            *lock(&self.has_committed).get_or_insert(false) |= commits;
        }
        Ok(outcome)
    }

    fn see_step(&self, step: &Step) {
        match step {
            _ if self.is_over() => {}
            Step::PhaseEntered { phase, .. } => lock(&self.simulation).phases.push(phase.clone()),
            Step::Routed(route) => lock(&self.simulation).routes.push(route.clone()),
            _ => {}
        }
    }

    fn is_over(&self) -> bool {
        self.terminal().is_some()
    }
}

impl TreeScript for ScriptedOutcomes {
    fn changes(&self, _: Since) -> Vec<Change> {
        let has_changes = lock(&self.has_committed).unwrap_or(true);
        Vec::from_iter(has_changes.then(Change::sample))
    }

    fn begin_cycle(&self) {
        *lock(&self.has_committed) = None;
    }
}
