//! A worker's way through the phase graph.

use std::collections::BTreeMap;

use ralph_model::{CounterValues, Edge, Outcome, PhaseName, Route, Step};

/// Where a worker is in the graph, and what it has met on the way there.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct GraphPath {
    /// The phase that the worker is in, or is about to enter. `None` before the first.
    pub phase: Option<PhaseName>,
    pub position: Position,
    /// How many times any phase has been entered.
    pub entry: u32,
    pub counters: CounterValues,
    /// Whether the last route sent work back.
    pub loops_back: bool,
    /// The phase that ended last, and its summary.
    pub previous: Option<(PhaseName, String)>,
    /// The feedback that each phase gave when it last ended.
    pub objections: BTreeMap<PhaseName, String>,
    /// Entries into each phase in this cycle.
    visits: BTreeMap<PhaseName, u32>,
    /// Failures of each phase since any phase succeeded.
    failures: BTreeMap<PhaseName, u32>,
    /// How many failure edges have been taken since the run last stopped.
    pub failure_edges: u32,
    /// Whether a failure terminal leads back to the previous phase.
    pub may_retry: bool,
    /// Whether the worker has left a success terminal, for a check that runs only there.
    pub has_gone_back: bool,
}

/// Where a worker is in relation to its phase.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Position {
    /// The phase has been chosen, and not entered yet.
    #[default]
    Before,
    /// The phase has been entered, and has not ended.
    Inside,
    /// The phase has ended like this, and no route has been chosen yet.
    After(Outcome),
}

impl GraphPath {
    /// Returns the path of a new worker that starts at this one's phase.
    pub(super) fn branch_off(&self) -> Self {
        Self {
            phase: self.phase.clone(),
            counters: self.counters.clone(),
            ..Self::default()
        }
    }

    /// Returns the path of a new worker that starts at the graph's entry.
    pub(super) fn with_counters(counters: CounterValues) -> Self {
        Self {
            counters,
            ..Self::default()
        }
    }

    /// Takes in the next step.
    pub(super) fn apply(&mut self, step: &Step, resumed_after_stop: bool) {
        match step {
            Step::RunMoved { .. } | Step::Parked { .. } => self.restart_phase(),
            Step::RunResumed { reloaded, .. } => {
                if resumed_after_stop {
                    self.failure_edges = 0;
                    self.may_retry = true;
                    self.failures.clear();
                    self.visits.clear();
                }
                if *reloaded {
                    self.restart_phase();
                }
            }
            Step::WorkerStarted { counters, .. } => self.counters.clone_from(counters),
            Step::PhaseEntered { phase, entry, .. } => {
                self.phase = Some(phase.clone());
                self.entry = *entry;
                self.position = Position::Inside;
                *self.visits.entry(phase.clone()).or_default() += 1;
            }
            Step::PhaseEnded { outcome } => self.end_phase(outcome),
            Step::Routed(route) => self.follow(route),
            _ => {}
        }
    }

    /// Has the phase start again, since its journalled calls may no longer fit the settings.
    fn restart_phase(&mut self) {
        if self.position == Position::Inside {
            self.position = Position::Before;
        }
    }

    fn end_phase(&mut self, outcome: &Outcome) {
        let phase = self.phase.clone().unwrap_or_default();
        if outcome.succeeded {
            self.failures.clear();
        } else {
            *self.failures.entry(phase.clone()).or_default() += 1;
        }
        match &outcome.feedback {
            Some(feedback) => self.objections.insert(phase.clone(), feedback.clone()),
            None => self.objections.remove(&phase),
        };
        self.previous = Some((phase, outcome.summary.clone()));
        self.position = Position::After(outcome.clone());
    }

    fn follow(&mut self, route: &Route) {
        self.phase = Some(route.to.clone());
        self.position = Position::Before;
        self.counters.clone_from(&route.counters);
        self.loops_back = route.loops_back;
        self.may_retry = route.label == Edge::FAILURE;
        self.has_gone_back |= route.label == Route::FINISH_CHECKS;
        self.failure_edges += u32::from(self.may_retry);
        if route.begins_cycle {
            self.visits.clear();
        }
    }

    /// Returns how often a phase has been entered in this cycle.
    pub(crate) fn visits(&self, phase: &str) -> u32 {
        self.visits.get(phase).copied().unwrap_or(0)
    }

    /// Returns how often a phase has failed since any phase succeeded.
    pub(crate) fn failures(&self, phase: &str) -> u32 {
        self.failures.get(phase).copied().unwrap_or(0)
    }
}
