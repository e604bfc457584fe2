//! Compiles a pipeline's roles and routes into edges and counter steps, which is all that the
//! engine knows.

use std::collections::BTreeMap;

use ralph_model::text::list;
use ralph_model::{
    CounterSpec, CounterStep, Edge, Interface, LoopLimit, Phase, PluginUse, Problem, WorkPhase,
};
use serde_json::json;

use crate::agents::Chains;
use crate::contracts::Contracts;
use crate::files::nearest;
use crate::pipeline::{self, CommitPolicy, Pipeline, TerminalOutcome};
use crate::settings::Settings;

/// The budget that `-D`, `-Q`, `-T` and `developer_iters` set.
pub(crate) const CYCLE_BUDGET: &str = "iteration";
/// Asked after a phase's own routers.
const DEFAULT_ROUTERS: [&str; 2] = ["declared", RECOVERY];
const RECOVERY: &str = "recovery";
const READ_ONLY: [&str; 3] = ["planning", "analysis", "review"];

pub(crate) fn counters(
    pipeline: &Pipeline,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> BTreeMap<String, CounterSpec> {
    let mut counters = BTreeMap::new();
    for (declared, are_budgets) in
        [(&pipeline.loop_counters, false), (&pipeline.budget_counters, true)]
    {
        for (name, counter) in declared {
            let is_budget = are_budgets && counter.tracks_budget != Some(false);
            counters.insert(
                name.clone(),
                CounterSpec { cap: counter.default_max.unwrap_or(3), is_budget },
            );
        }
    }
    match (
        settings.flags.cycles.or(settings.general.developer_iters.map(u32::from)),
        counters.get_mut(CYCLE_BUDGET),
    ) {
        (Some(cycles), Some(counter)) => counter.cap = cycles,
        (Some(_), None) => warnings.push(format!(
            "the number of cycles has no effect: the pipeline has no `{CYCLE_BUDGET}` budget"
        )),
        (None, _) => {}
    }
    counters
}

pub(crate) struct Graph<'a> {
    pub pipeline: &'a Pipeline,
    pub counters: &'a BTreeMap<String, CounterSpec>,
    pub contracts: &'a Contracts,
}

impl Graph<'_> {
    pub(crate) fn phases(&self, chains: &mut Chains) -> Result<BTreeMap<String, Phase>, Problem> {
        self.check_phase("entry_phase", &self.pipeline.entry_phase)?;
        for route in &self.pipeline.post_commit_routes {
            self.check_phase("post_commit_routes.when.phase", &route.when.phase)?;
        }
        let compile = |(name, phase): (&String, &pipeline::Phase)| {
            let compiled = match (phase.role.as_deref(), phase.terminal_outcome) {
                (_, Some(TerminalOutcome::Success)) => Phase::Success,
                (_, Some(TerminalOutcome::Failure)) => Phase::Failure,
                (Some("terminal"), None) => return Err(lacks(name, "terminal_outcome")),
                _ => Phase::Work(Box::new(self.work_phase(name, phase, chains)?)),
            };
            Ok((name.clone(), compiled))
        };
        self.pipeline.phases.iter().map(compile).collect()
    }

    fn work_phase(
        &self,
        name: &str,
        phase: &pipeline::Phase,
        chains: &mut Chains,
    ) -> Result<WorkPhase, Problem> {
        let role_policy = phase.role.as_ref().map(|role| role.replace('_', "-"));
        let policy = phase.policy.clone().or(role_policy).ok_or_else(|| lacks(name, "role"))?;
        let on_success = phase
            .transitions
            .on_success
            .clone()
            .ok_or_else(|| lacks(name, "transitions.on_success"))?;
        let drain = phase.drain.as_deref().unwrap_or(name);

        let plugin = |plugin: &str, interface: Interface| {
            let known = chains.inventory.plugins(interface);
            if !known.iter().any(|it| it == plugin) {
                return Err(unknown(
                    &format!("phases.{name}"),
                    &format!("{interface} plugin"),
                    plugin,
                    &known,
                ));
            }
            Ok(PluginUse {
                name: plugin.to_owned(),
                settings: json!(phase.settings.get(plugin).cloned().unwrap_or_default()),
            })
        };
        let mut policy = plugin(&policy, Interface::Policy)?;
        for (key, value) in [
            ("prompt_template", json!(phase.prompt_template)),
            ("loopback_prompt_template", json!(phase.loopback_prompt_template)),
            ("continuation_template", json!(phase.continuation_template)),
            ("artifact_required", json!(phase.artifact_required)),
        ] {
            if !value.is_null() {
                policy.settings[key] = value;
            }
        }
        let defaults =
            DEFAULT_ROUTERS.into_iter().filter(|it| !phase.routers.iter().any(|own| own == it));
        let routers = phase.routers.iter().map(String::as_str).chain(defaults);
        let mut routers: Vec<_> =
            routers.map(|router| plugin(router, Interface::Router)).collect::<Result<_, _>>()?;
        // Whoever has said where a failure leads, or how often to retry, wants that and no waiting.
        if chains.limits_retries(drain)
            || phase.workflow_fallback.is_some()
            || phase.transitions.on_failure.is_some()
        {
            let recovery = routers
                .iter_mut()
                .filter(|it| it.name == RECOVERY && it.settings["on_outage"].is_null());
            recovery.for_each(|it| it.settings["on_outage"] = json!("fail"));
        }

        let edges = self.edges(name, phase, &on_success);
        self.check_edges(&edges)?;
        self.check_vocabulary(name, phase, drain)?;
        let counter = phase.loop_policy.as_ref().map(|it| it.iteration_state_field.clone());
        counter
            .iter()
            .try_for_each(|it| self.check_counter(&format!("phases.{name}.loop_policy"), it))?;
        let kinds = [phase.role.as_deref().unwrap_or_default(), chains.class(drain)];
        Ok(WorkPhase {
            may_edit: !kinds.iter().any(|kind| READ_ONLY.contains(kind)),
            checks: phase.checks,
            policy,
            routers,
            chain: chains.chain(drain)?,
            edges,
            loop_limit: counter.map(|counter| LoopLimit { counter, skip_to: on_success }),
            artifact: self.contracts.contract(drain, &phase.decisions.keys().collect::<Vec<_>>()),
            clears: phase
                .clear_drains_on_fresh_entry
                .iter()
                .filter_map(|it| self.contracts.kind(it))
                .collect(),
        })
    }

    fn edges(&self, name: &str, phase: &pipeline::Phase, on_success: &str) -> Vec<Edge> {
        let transitions = &phase.transitions;
        let edge = |label: &str, key: &str, target: &str| Edge {
            label: label.to_owned(),
            target: target.to_owned(),
            declaration: format!("phases.{name}.{key}"),
            steps: Vec::new(),
            condition: None,
            loops_back: target == name || transitions.on_loopback.as_deref() == Some(target),
        };
        let loop_counter = phase.loop_policy.as_ref().map(|it| it.iteration_state_field.clone());

        let success = edge("success", "transitions.on_success", on_success);
        let mut edges = match &phase.commit_policy {
            Some(policy) => self.commit_edges(name, policy, &success),
            None => vec![success],
        };
        for (word, decision) in &phase.decisions {
            let step = if decision.reset_loop { CounterStep::Reset } else { CounterStep::Advance };
            let extra = decision.increments_counter.clone().map(CounterStep::Advance);
            let steps = loop_counter.clone().map(step).into_iter().chain(extra).collect();
            edges.push(Edge {
                steps,
                ..edge(&format!("decision:{word}"), &format!("decisions.{word}"), &decision.target)
            });
        }
        if let Some(target) = &transitions.on_loopback {
            let steps = loop_counter.into_iter().map(CounterStep::Advance).collect();
            edges.push(Edge { steps, ..edge("loopback", "transitions.on_loopback", target) });
        }
        edges.extend(
            transitions.on_finish.iter().map(|it| edge("finish", "transitions.on_finish", it)),
        );
        edges.push(match (&phase.workflow_fallback, &transitions.on_failure) {
            (Some(fallback), _) => edge(Edge::FAILURE, "workflow_fallback", &fallback.target),
            (None, Some(target)) => edge(Edge::FAILURE, "transitions.on_failure", target),
            (None, None) => Edge {
                declaration: "recovery.failed_route".to_owned(),
                ..edge(Edge::FAILURE, "", &self.pipeline.recovery.failed_route)
            },
        });
        edges
    }

    /// For a commit that was made and for one that was skipped: the routes by budget, and then
    /// `on_success` for when none of them applies.
    fn commit_edges(&self, name: &str, policy: &CommitPolicy, success: &Edge) -> Vec<Edge> {
        let named = |counter: &Option<String>| counter.clone().filter(|it| it != "none");
        let budget = named(&policy.route_counter.clone().or(policy.increments_counter.clone()));
        let budget = budget.filter(|it| self.counters.get(it).is_none_or(|spec| spec.is_budget));
        let mut edges = Vec::new();
        for (label, advances) in [
            ("success", true),
            ("decision:skipped", policy.skipped_advances_progress != Some(false)),
        ] {
            let advance =
                named(&policy.increments_counter).filter(|_| advances).map(CounterStep::Advance);
            let steps =
                policy.loop_resets.iter().cloned().map(CounterStep::Reset).chain(advance).collect();
            let plain = Edge { label: label.to_owned(), steps, ..success.clone() };
            let routes =
                self.pipeline.post_commit_routes.iter().filter(|route| route.when.phase == name);
            edges.extend(routes.filter_map(|route| {
                Some(Edge {
                    target: route.target.clone(),
                    declaration: "post_commit_routes".to_owned(),
                    condition: Some((budget.clone()?, route.when.budget_state)),
                    ..plain.clone()
                })
            }));
            edges.push(plain);
        }
        edges
    }

    fn check_edges(&self, edges: &[Edge]) -> Result<(), Problem> {
        for edge in edges {
            self.check_phase(&edge.declaration, &edge.target)?;
            let stepped =
                edge.steps.iter().map(|(CounterStep::Reset(it) | CounterStep::Advance(it))| it);
            for counter in stepped.chain(edge.condition.iter().map(|(it, _)| it)) {
                self.check_counter(&edge.declaration, counter)?;
            }
        }
        Ok(())
    }

    fn check_vocabulary(
        &self,
        name: &str,
        phase: &pipeline::Phase,
        drain: &str,
    ) -> Result<(), Problem> {
        let vocabulary = self.contracts.vocabulary(drain);
        if let Some(word) = vocabulary.iter().find(|word| !phase.decisions.contains_key(*word)) {
            return Err(lacks(name, &format!("decisions.{word}")));
        }
        match phase
            .decisions
            .keys()
            .find(|word| !vocabulary.is_empty() && !vocabulary.contains(word))
        {
            Some(word) => {
                Err(unknown(&format!("phases.{name}.decisions"), "decision", word, vocabulary))
            }
            None => Ok(()),
        }
    }

    fn check_phase(&self, key: &str, name: &str) -> Result<(), Problem> {
        check_declared(key, "phase", name, &self.pipeline.phases)
    }

    fn check_counter(&self, key: &str, name: &str) -> Result<(), Problem> {
        check_declared(key, "counter", name, self.counters)
    }
}

fn check_declared<T>(
    key: &str,
    kind: &str,
    name: &str,
    declared: &BTreeMap<String, T>,
) -> Result<(), Problem> {
    if declared.contains_key(name) {
        return Ok(());
    }
    Err(unknown(key, kind, name, &declared.keys().cloned().collect::<Vec<_>>()))
}

fn unknown(key: &str, kind: &str, name: &str, known: &[String]) -> Problem {
    let remedy = match nearest(name, known.iter().map(String::as_str)) {
        Some(nearest) => format!("Did you mean `{nearest}`?"),
        None if known.is_empty() => "Declare it in `pipeline.toml`.".to_owned(),
        None => format!("Use one of {}.", list(known)),
    };
    Problem::new(
        format!("`{key}` in the pipeline needs the {kind} `{name}`, which does not exist"),
        remedy,
    )
}

fn lacks(phase: &str, key: &str) -> Problem {
    Problem::new(
        format!("phase `{phase}` has no `{key}`"),
        format!("Add it under `[phases.{phase}]` in `pipeline.toml`."),
    )
}
