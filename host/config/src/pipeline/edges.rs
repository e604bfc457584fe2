//! Compiles a phase's routes into edges and counter steps, which is all that the engine knows.

use ralph_model::{CounterStep, Edge};

use super::layers::Written;
use super::{Phase, Role};
use crate::document::{Key, key};

/// What leaving a commit phase does to the counters.
pub(super) struct Tally<'a> {
    pub resets: &'a [String],
    pub increments: Option<&'a String>,
    pub counts_skipped: bool,
    /// The budget that picks the route.
    pub budget: Option<&'a String>,
}

impl Written {
    pub(super) fn tally<'a>(&'a self, name: &str, phase: &'a Phase) -> Option<Tally<'a>> {
        let (policy, pipeline) = (phase.commit_policy.as_ref()?, &self.pipeline);
        let group = self.completions.get(name).map(|it| &pipeline.blocks[it]);
        let increments = group
            .map_or(&policy.increments_counter, |it| &it.increments_counter)
            .as_ref();
        let routes_by = group
            .and(increments)
            .or(policy.route_counter.as_ref())
            .or(policy.increments_counter.as_ref());
        Some(Tally {
            resets: group.map_or(&policy.loop_resets, |it| &it.loop_resets),
            increments: increments.filter(|it| pipeline.has_counter(it)),
            counts_skipped: group.is_some() || policy.skipped_advances_progress != Some(false),
            budget: routes_by.filter(|it| pipeline.tracks(it)),
        })
    }

    /// Each route that a phase declares, with its key.
    pub(super) fn targets<'a>(&'a self, name: &str, phase: &'a Phase) -> Vec<(Key, &'a String)> {
        let own = |parts: &[&str], target: &'a Option<String>| {
            Some((
                [
                    key!["phases", name],
                    parts.iter().map(ToString::to_string).collect(),
                ]
                .concat(),
                target.as_ref()?,
            ))
        };
        let transitions = &phase.transitions;
        let mut targets = vec![
            own(&["transitions", "on_success"], &transitions.on_success),
            own(&["transitions", "on_failure"], &transitions.on_failure),
            own(&["transitions", "on_loopback"], &transitions.on_loopback),
            own(&["transitions", "on_finish"], &transitions.on_finish),
            phase
                .workflow_fallback
                .as_ref()
                .and_then(|it| own(&["workflow_fallback", "target"], &it.target)),
            phase
                .verification
                .as_ref()
                .and_then(|it| own(&["verification", "on_failure_route"], &it.on_failure_route)),
        ];
        targets.extend(
            phase
                .decisions
                .iter()
                .map(|(word, it)| own(&["decisions", word, "target"], &it.target)),
        );
        let bypasses = phase
            .bypass_routes
            .iter()
            .map(|(word, it)| (key!["phases", name, "bypass_routes", word], it));
        targets.into_iter().flatten().chain(bypasses).collect()
    }

    pub(super) fn edges(&self, name: &str, phase: &Phase) -> Vec<Edge> {
        let (transitions, counter) = (&phase.transitions, phase.loop_counter());
        let edge = |label: &str, parts: &[&str], target: &Option<String>| {
            let key = [
                key!["phases", name],
                parts.iter().map(ToString::to_string).collect(),
            ]
            .concat();
            let target = target.clone()?;
            Some(Edge {
                label: label.to_owned(),
                declaration: self.document.at(key).key.join("."),
                loops_back: target == name || transitions.on_loopback.as_ref() == Some(&target),
                target,
                ..Edge::default()
            })
        };
        let Some(success) = edge(
            "success",
            &["transitions", "on_success"],
            &transitions.on_success,
        ) else {
            return Vec::new();
        };
        let gate = phase
            .verification
            .as_ref()
            .filter(|_| phase.is(Role::Verification));
        let failed_gate = |label: &str| {
            edge(
                label,
                &["verification", "on_failure_route"],
                &gate?.on_failure_route,
            )
            .map(|it| Edge {
                loops_back: true,
                ..it
            })
        };
        let fallback = phase.workflow_fallback.as_ref().and_then(|it| {
            Some(Edge {
                note: it.note.clone(),
                ..edge(Edge::FAILURE, &["workflow_fallback"], &it.target)?
            })
        });
        let failure = fallback
            .or_else(|| failed_gate(Edge::FAILURE))
            .or_else(|| {
                edge(
                    Edge::FAILURE,
                    &["transitions", "on_failure"],
                    &transitions.on_failure,
                )
            })
            .unwrap_or_else(|| Edge {
                label: Edge::FAILURE.to_owned(),
                target: self.pipeline.failed_route().to_owned(),
                declaration: "recovery.failed_route".to_owned(),
                ..Edge::default()
            });
        if phase.skip_invocation {
            return vec![success, failure];
        }

        let is_analysis = phase.is(Role::Analysis);
        let mut edges = match self.tally(name, phase) {
            Some(tally) => self.commit_edges(name, &tally, &success),
            None => vec![Edge {
                steps: Vec::from_iter(
                    counter
                        .filter(|_| is_analysis)
                        .cloned()
                        .map(CounterStep::Reset),
                ),
                ..success.clone()
            }],
        };
        let sent_back = phase
            .loop_policy
            .as_ref()
            .and_then(|it| it.loopback_review_outcome.clone());
        for (word, decision) in &phase.decisions {
            let Some(edge) = edge(
                &format!("decision:{word}"),
                &["decisions", word],
                &decision.target,
            ) else {
                continue;
            };
            let own: &[fn(String) -> CounterStep] = match decision.reset_loop {
                true => &[CounterStep::Reset],
                // Or the next piece of work would go unchecked for this one's sake.
                false if edge.target == success.target => {
                    &[CounterStep::Advance, CounterStep::Wrap]
                }
                false => &[CounterStep::Advance],
            };
            let extra = decision
                .increments_counter
                .clone()
                .filter(|it| self.pipeline.has_counter(it))
                .map(CounterStep::Advance);
            let steps = own
                .iter()
                .filter_map(|step| counter.cloned().map(step))
                .chain(extra)
                .collect();
            edges.push(Edge {
                steps,
                note: sent_back.clone().filter(|_| edge.loops_back),
                is_idle: phase.is_plain() && !is_analysis && word != "noop",
                ..edge
            });
        }
        for (word, target) in &phase.bypass_routes {
            let is_idle = phase.is_plain() && phase.clean_outcome.as_ref() != Some(word);
            edges.extend(
                edge(
                    &format!("decision:{word}"),
                    &["bypass_routes", word],
                    &Some(target.clone()),
                )
                .map(|it| Edge { is_idle, ..it }),
            );
        }
        edges.extend(
            edge(
                "loopback",
                &["transitions", "on_loopback"],
                &transitions.on_loopback,
            )
            .map(|it| Edge {
                steps: Vec::from_iter(counter.cloned().map(CounterStep::Advance)),
                note: sent_back.or(phase.issues_outcome.clone()),
                is_idle: phase.is_plain()
                    && !phase.is(Role::Review)
                    && !phase.is(Role::CommitCleanup),
                ..it
            }),
        );
        edges.extend(failed_gate("decision:failed"));
        edges.extend(edge(
            "finish",
            &["transitions", "on_finish"],
            &transitions.on_finish,
        ));
        edges.push(failure);
        edges
    }

    /// For a commit that was made and for one that was skipped: the routes by budget or, with no
    /// budget, `on_success`.
    fn commit_edges(&self, name: &str, tally: &Tally, success: &Edge) -> Vec<Edge> {
        let mut edges = Vec::new();
        for (label, advances) in [("success", true), (Edge::NO_COMMIT, tally.counts_skipped)] {
            let resets = tally
                .resets
                .iter()
                .filter(|it| self.pipeline.has_counter(it))
                .cloned()
                .map(CounterStep::Reset);
            let steps = resets
                .chain(
                    tally
                        .increments
                        .filter(|_| advances)
                        .cloned()
                        .map(CounterStep::Advance),
                )
                .collect();
            let plain = Edge {
                label: label.to_owned(),
                steps,
                ..success.clone()
            };
            let Some(budget) = tally.budget else {
                edges.push(plain);
                continue;
            };
            edges.extend(self.routes_after(name).filter_map(|(index, route)| {
                let (target, state) = (route.target.clone()?, route.when.budget_state?);
                Some(Edge {
                    loops_back: target == name,
                    target,
                    declaration: format!("post_commit_routes.{index}"),
                    condition: Some((budget.clone(), state)),
                    note: Some(format!(
                        "`{budget}` is {}",
                        if state == ralph_model::BudgetState::Remaining {
                            "not used up"
                        } else {
                            "used up"
                        }
                    )),
                    ..plain.clone()
                })
            }));
        }
        edges
    }

    pub(super) fn routes_after(
        &self,
        phase: &str,
    ) -> impl Iterator<Item = (usize, &super::PostCommitRoute)> {
        self.pipeline
            .post_commit_routes
            .iter()
            .enumerate()
            .filter(move |(_, it)| it.when.phase.as_deref() == Some(phase))
    }
}
