//! Where an edge leads, given the counters.

use crate::{CounterStep, CounterValues, Edge, Phase, WorkPhase, Workflow};

pub struct Move {
    pub to: String,
    /// Phases passed over at their loop cap.
    pub skipped: Vec<String>,
    pub counters: CounterValues,
    pub begins_cycle: bool,
}

impl Workflow {
    /// For each label, the first edge whose condition holds.
    pub fn edges_on_offer<'a>(
        &self,
        work: &'a WorkPhase,
        counters: &CounterValues,
    ) -> Vec<&'a Edge> {
        let mut offered: Vec<&Edge> = Vec::new();
        for edge in &work.edges {
            let holds = edge.condition.as_ref().is_none_or(|(counter, state)| {
                self.counters_after(edge, counters)
                    .budget_state(&self.counters, counter)
                    == *state
            });
            if holds && offered.iter().all(|other| other.label != edge.label) {
                offered.push(edge);
            }
        }
        offered
    }

    pub fn follow(&self, edge: &Edge, before: &CounterValues) -> Move {
        let (specs, mut counters) = (&self.counters, self.counters_after(edge, before));
        let begins_cycle = specs
            .iter()
            .any(|(name, spec)| spec.is_budget && counters.get(name) > before.get(name));
        let (mut to, mut skipped) = (edge.target.clone(), Vec::new());
        while let Some(limit) = self
            .phases
            .get(&to)
            .and_then(Phase::work)
            .and_then(|it| it.loop_limit.as_ref())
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

    fn counters_after(&self, edge: &Edge, before: &CounterValues) -> CounterValues {
        let mut counters = before.clone();
        edge.steps
            .iter()
            .for_each(|step| counters.apply(&self.counters, step));
        counters
    }
}
