//! Compiles a phase's routes into edges and counter steps, which is all that the engine knows.

use ralph_model::{BudgetState, CounterStep, Edge};

use super::file::{CommitCounters, PipelineFile};
use super::format::{PhaseSpec, Role};
use crate::document::{Key, key};

/// The routes out of one phase.
pub(super) struct Routes<'a> {
    pub file: &'a PipelineFile,
    pub name: &'a str,
    pub phase: &'a PhaseSpec,
}

impl Routes<'_> {
    /// Returns the phase's edges. The one for failure comes last.
    pub(super) fn edges(&self) -> Vec<Edge> {
        let phase = self.phase;
        let transitions = &phase.transitions;
        let Some(success) = self.transition("success", &transitions.on_success) else {
            return Vec::new();
        };
        if phase.skip_invocation {
            return vec![success, self.failure()];
        }
        let mut edges = match self.file.commit_counters(self.name) {
            Some(counters) => self.commit_edges(&counters, &success),
            None if phase.is(Role::Analysis) => vec![Edge {
                steps: self.loop_steps(&[CounterStep::Reset]),
                ..success
            }],
            None => vec![success],
        };
        edges.extend(self.decisions());
        for (word, target) in &phase.bypass_routes {
            let label = format!("decision:{word}");
            edges.push(Edge {
                is_idle: phase.is_predictable() && phase.clean_outcome.as_ref() != Some(word),
                ..self.edge(&label, key!["bypass_routes", word], target)
            });
        }
        if let Some(loopback) = self.transition("loopback", &transitions.on_loopback) {
            let sends_back = phase.is(Role::Review) || phase.is(Role::CommitCleanup);
            edges.push(Edge {
                steps: self.loop_steps(&[CounterStep::Advance]),
                note: self.loopback_note().or(phase.issues_outcome.clone()),
                is_idle: phase.is_predictable() && !sends_back,
                ..loopback
            });
        }
        edges.extend(self.failed_gate("decision:failed"));
        edges.extend(self.transition("finish", &transitions.on_finish));
        edges.push(self.failure());
        edges
    }

    /// Returns a plain edge that is declared at `key`, which is relative to the phase's table.
    fn edge(&self, label: &str, key: Key, target: &String) -> Edge {
        let key = key!["phases", self.name].extended(&key);
        let is_loopback = self.phase.transitions.on_loopback.as_ref() == Some(target);
        Edge {
            label: label.to_owned(),
            target: target.into(),
            declaration: self.file.document.name_at(&key).spelling.to_string(),
            loops_back: target == self.name || is_loopback,
            ..Edge::default()
        }
    }

    /// Returns the edge that `transitions.on_LABEL` declares.
    fn transition(&self, label: &str, target: &Option<String>) -> Option<Edge> {
        let key = key!["transitions", format!("on_{label}")];
        Some(self.edge(label, key, target.as_ref()?))
    }

    fn failed_gate(&self, label: &str) -> Option<Edge> {
        let target = self.phase.gate()?.on_failure_route.as_ref()?;
        Some(Edge {
            loops_back: true,
            ..self.edge(label, key!["verification", "on_failure_route"], target)
        })
    }

    /// Returns the edge for a used-up chain, from the most specific key that declares one.
    fn failure(&self) -> Edge {
        if let Some(fallback) = &self.phase.workflow_fallback
            && let Some(target) = &fallback.target
        {
            return Edge {
                note: fallback.note.clone(),
                ..self.edge(Edge::FAILURE, key!["workflow_fallback"], target)
            };
        }
        self.failed_gate(Edge::FAILURE)
            .or_else(|| self.transition(Edge::FAILURE, &self.phase.transitions.on_failure))
            .unwrap_or_else(|| Edge {
                label: Edge::FAILURE.to_owned(),
                target: self.file.pipeline.failed_route().into(),
                declaration: "recovery.failed_route".to_owned(),
                ..Edge::default()
            })
    }

    fn decisions(&self) -> Vec<Edge> {
        let phase = self.phase;
        let mut edges = Vec::new();
        for (word, decision) in &phase.decisions {
            let Some(target) = &decision.target else {
                continue;
            };
            let mut edge = self.edge(&format!("decision:{word}"), key!["decisions", word], target);
            edge.steps = if decision.reset_loop {
                self.loop_steps(&[CounterStep::Reset])
            } else if decision.target == phase.transitions.on_success {
                // Without the wrap, a counter at its cap would skip this phase for the next work.
                self.loop_steps(&[CounterStep::Advance, CounterStep::Wrap])
            } else {
                self.loop_steps(&[CounterStep::Advance])
            };
            if let Some(counter) = &decision.increments_counter
                && self.file.pipeline.has_counter(counter)
            {
                edge.steps.push(CounterStep::Advance(counter.clone()));
            }
            edge.note = self.loopback_note().filter(|_| edge.loops_back);
            edge.is_idle = phase.is_predictable() && !phase.is(Role::Analysis) && word != "noop";
            edges.push(edge);
        }
        edges
    }

    /// Returns these steps for the phase's loop counter, or none if it has no such counter.
    fn loop_steps(&self, steps: &[fn(String) -> CounterStep]) -> Vec<CounterStep> {
        match self.phase.loop_counter() {
            Some(counter) => steps.iter().map(|step| step(counter.clone())).collect(),
            None => Vec::new(),
        }
    }

    fn loopback_note(&self) -> Option<String> {
        let loop_policy = self.phase.loop_policy.as_ref()?;
        loop_policy.loopback_review_outcome.clone()
    }

    /// Returns the edges for a commit that was made and for one that was skipped: the routes by
    /// budget or, with no budget, `on_success`.
    fn commit_edges(&self, counters: &CommitCounters, success: &Edge) -> Vec<Edge> {
        let pipeline = &self.file.pipeline;
        let mut edges = Vec::new();
        for (label, advances) in [
            ("success", true),
            (Edge::NO_COMMIT, counters.counts_skipped),
        ] {
            let mut plain = success.clone();
            plain.label = label.to_owned();
            let resets = counters.resets.iter().filter(|it| pipeline.has_counter(it));
            plain.steps = resets.cloned().map(CounterStep::Reset).collect();
            if advances && let Some(counter) = counters.increments {
                plain.steps.push(CounterStep::Advance(counter.clone()));
            }
            let Some(budget) = counters.budget else {
                edges.push(plain);
                continue;
            };
            for (index, route) in pipeline.routes_after(self.name) {
                let (Some(target), Some(state)) = (&route.target, route.when.budget_state) else {
                    continue;
                };
                let note = match state {
                    BudgetState::Remaining => format!("`{budget}` is not used up"),
                    _ => format!("`{budget}` is used up"),
                };
                edges.push(Edge {
                    target: target.into(),
                    loops_back: target == self.name,
                    declaration: format!("post_commit_routes.{index}"),
                    condition: Some((budget.clone(), state)),
                    note: Some(note),
                    ..plain.clone()
                });
            }
        }
        edges
    }
}
