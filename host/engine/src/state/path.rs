//! A worker's way through the phase graph.

use std::collections::BTreeMap;

use ralph_model::{CounterValues, Edge, Outcome, Route, Step};

/// Where a worker is in the graph, and what it has met on the way there.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct GraphPath {
    phase: Option<String>,
    position: Position,
    /// How many times a phase has been entered.
    entry: u32,
    counters: CounterValues,
    loops_back: bool,
    /// The phase that ended last, and its summary.
    previous: Option<(String, String)>,
    /// The feedback that each phase gave when it last ended.
    objections: BTreeMap<String, String>,
    /// Entries into each phase in this cycle.
    visits: BTreeMap<String, u32>,
    /// Failures of each phase since any phase succeeded.
    failures: BTreeMap<String, u32>,
    failure_edges: u32,
    /// Whether a failure terminal leads back to the previous phase.
    may_retry: bool,
    /// Whether it has left a success terminal, for a check that runs only there.
    has_gone_back: bool,
}

/// Where a worker is in relation to its phase.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Position {
    #[default]
    Before,
    Inside,
    After(Outcome),
}

impl GraphPath {
    /// The path of a new worker that starts at this one's phase.
    pub(super) fn branch_off(&self) -> Self {
        Self {
            phase: self.phase.clone(),
            counters: self.counters.clone(),
            ..Self::default()
        }
    }

    /// The path of a new worker that starts at the graph's entry.
    pub(super) fn with_counters(counters: CounterValues) -> Self {
        Self {
            counters,
            ..Self::default()
        }
    }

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

    pub(crate) fn phase(&self) -> Option<&str> {
        self.phase.as_deref()
    }

    pub(crate) fn position(&self) -> &Position {
        &self.position
    }

    pub(crate) fn entry(&self) -> u32 {
        self.entry
    }

    pub(crate) fn counters(&self) -> &CounterValues {
        &self.counters
    }

    pub(crate) fn loops_back(&self) -> bool {
        self.loops_back
    }

    pub(crate) fn previous(&self) -> Option<&(String, String)> {
        self.previous.as_ref()
    }

    pub(crate) fn objections(&self) -> &BTreeMap<String, String> {
        &self.objections
    }

    pub(crate) fn visits(&self, phase: &str) -> u32 {
        self.visits.get(phase).copied().unwrap_or(0)
    }

    pub(crate) fn failures(&self, phase: &str) -> u32 {
        self.failures.get(phase).copied().unwrap_or(0)
    }

    pub(crate) fn failure_edges(&self) -> u32 {
        self.failure_edges
    }

    pub(crate) fn may_retry(&self) -> bool {
        self.may_retry
    }

    pub(crate) fn has_gone_back(&self) -> bool {
        self.has_gone_back
    }
}
