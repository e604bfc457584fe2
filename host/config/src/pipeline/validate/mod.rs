//! What a policy must have, as a whole. `roles` has what each phase must.

mod roles;

use std::collections::{BTreeMap, BTreeSet};

use super::layers::Written;
use super::{CYCLE_BUDGET, Graph, Role, TerminalOutcome};
use crate::contracts::Contracts;
use crate::document::key;
use crate::report::Report;

/// They once stood for a failure terminal that needed no declaration.
const RESERVED: [&str; 2] = ["phase_failed", "exit_failure"];

impl Written {
    /// It also drops the phases that an overlay has routed around.
    pub(super) fn validate(&mut self, contracts: &Contracts, report: &mut Report) {
        self.check_counters(report);
        if self.graph != Graph::Pipeline {
            self.check_iteration_keys(report);
        }
        self.check_routes(report);
        self.check_ends(report);
        self.check_reach(report);
        self.check_histories(report);
        for (name, phase) in &self.pipeline.phases {
            roles::Check {
                written: self,
                contracts,
                name,
                phase,
                report,
            }
            .all();
        }
        if self.pipeline.parallel_execution.is_some() {
            let spot = self.document.name_at(key!["parallel_execution"]);
            report.fault(
                spot,
                "`[parallel_execution]` is no longer read",
                "Move its keys to the phase's `parallelization`.",
            );
        }
    }

    /// Checks the keys that a pipeline may have, and the graph of a story or a loop may not.
    fn check_iteration_keys(&self, report: &mut Report) {
        for table in ["budget_counters", "loop_counters"] {
            let key = key![table, CYCLE_BUDGET];
            if self.document.is_users(&key) {
                report.fault(
                    self.document.name_at(key),
                    format!(
                        "the counter `{CYCLE_BUDGET}` is reserved: it counts the run's iterations"
                    ),
                    "Give yours another name.",
                );
            }
        }
        if self.pipeline.recovery.cycle_cap.is_some() {
            let spot = self.document.name_at(key!["recovery", "cycle_cap"]);
            report.no_effect(spot, ": a failure ends only the iteration");
        }
    }

    fn check_counters(&self, report: &mut Report) {
        let (pipeline, document) = (&self.pipeline, &self.document);
        for (name, counter) in &pipeline.budget_counters {
            let spot = document.at(key!["budget_counters", name, "default_max"]);
            match counter.default_max {
                _ if pipeline.loop_counters.contains_key(name) => {
                    let spot = document.name_at(key!["budget_counters", name]);
                    report.fault(
                        spot,
                        format!("`{name}` is both a budget and a loop counter"),
                        "Rename one of them.",
                    );
                }
                None => report.fault(
                    spot,
                    format!("the budget `{name}` has no `default_max`"),
                    "Give it the most cycles that it allows.",
                ),
                Some(0) if pipeline.tracks(name) => {
                    report.fault(
                        spot,
                        format!("the budget `{name}` has a `default_max` of 0"),
                        "Give it 1 or more, or `tracks_budget = false`.",
                    );
                }
                Some(_) => {}
            }
        }
        let used: BTreeSet<_> = pipeline
            .phases
            .values()
            .filter_map(|it| it.loop_counter())
            .collect();
        for (name, policy) in pipeline
            .phases
            .iter()
            .filter_map(|(name, it)| Some((name, it.commit_policy.as_ref()?)))
        {
            for (index, counter) in policy
                .loop_resets
                .iter()
                .enumerate()
                .filter(|(_, it)| !used.contains(it))
            {
                let key = key!["phases", name, "commit_policy", "loop_resets", index];
                if document.is_users(&key) {
                    let message = format!(
                        "phase `{name}` has `{counter}` in `loop_resets`, and no phase uses that counter"
                    );
                    report.fault(
                        document.at(key),
                        message,
                        "Name the counter of some phase's `loop_policy`, or take it out.",
                    );
                }
            }
        }
        for (name, group) in &pipeline.blocks {
            let resets = group
                .loop_resets
                .iter()
                .enumerate()
                .map(|(index, it)| (key!["blocks", name, "loop_resets", index], it));
            let named = resets.chain(
                group
                    .increments_counter
                    .iter()
                    .map(|it| (key!["blocks", name, "increments_counter"], it)),
            );
            for (key, counter) in named.filter(|(_, it)| !pipeline.has_counter(it) && *it != "none")
            {
                report.no_effect(
                    document.at(key),
                    &format!(": there is no counter `{counter}`"),
                );
            }
        }
        for (phase, group) in self.completions.iter().filter(|(it, _)| {
            pipeline
                .phases
                .get(*it)
                .is_some_and(|it| it.commit_policy.is_none())
        }) {
            report.no_effect(
                document.at(key!["blocks", group, "completion_block"]),
                &format!(": `{phase}` makes no commit"),
            );
        }
    }

    fn check_routes(&self, report: &mut Report) {
        let (phases, document) = (&self.pipeline.phases, &self.document);
        let mut seen = BTreeSet::new();
        for (index, route) in self.pipeline.post_commit_routes.iter().enumerate() {
            let key = |last: &str| {
                [
                    key!["post_commit_routes", index],
                    last.split('.').map(String::from).collect(),
                ]
                .concat()
            };
            let (when, state) = (
                &route.when,
                route.when.budget_state.map(|it| format!("`{it}`")),
            );
            for (last, value) in [
                ("target", &route.target),
                ("when.phase", &when.phase),
                ("when.budget_state", &state),
            ] {
                match value {
                    None => report.fault(
                        document.at(key(last)),
                        format!("one of `post_commit_routes` has no `{last}`"),
                        "Give each a `target`, a `when.phase` and a `when.budget_state`.",
                    ),
                    Some(name) if last != "when.budget_state" && !phases.contains_key(name) => {
                        report.unknown(document.at(key(last)), "phase", name, phases.keys())
                    }
                    Some(_) => {}
                }
            }
            let Some(((name, phase), state)) = when
                .phase
                .as_ref()
                .and_then(|it| phases.get_key_value(it))
                .zip(state)
            else {
                continue;
            };
            if !seen.insert((name, state.clone())) {
                report.fault(
                    document.at(key("when.budget_state")),
                    format!("`post_commit_routes` has two routes from `{name}` for {state}"),
                    "Keep one.",
                );
            } else if self.tally(name, phase).is_none_or(|it| it.budget.is_none())
                && document.is_users(&key("target"))
            {
                report.no_effect(
                    document.at(key("target")),
                    &format!(": `{name}` is no commit phase with a tracked budget"),
                );
            }
        }
    }

    fn check_ends(&self, report: &mut Report) {
        let (pipeline, document) = (&self.pipeline, &self.document);
        let (phases, is_failure) = (&pipeline.phases, |name: &str| {
            pipeline.is_terminal(name, TerminalOutcome::Failure)
        });
        let is_sound = |name: &str| {
            !report.has_broken(&key!["phases", name])
                && phases.get(name).is_some_and(|it| it.role.is_some())
        };
        let sound: BTreeSet<_> = phases.keys().filter(|it| is_sound(it)).cloned().collect();
        if !phases.contains_key(pipeline.entry()) {
            report.unknown(
                document.at(key!["entry_phase"]),
                "phase",
                pipeline.entry(),
                phases.keys(),
            );
        }
        let has_success = phases
            .keys()
            .any(|it| pipeline.is_terminal(it, TerminalOutcome::Success));
        if let Some(name) = pipeline
            .terminal_phase
            .as_deref()
            .or((!has_success).then_some("complete"))
        {
            match phases.get(name) {
                None => report.unknown(
                    document.at(key!["terminal_phase"]),
                    "phase",
                    name,
                    phases.keys(),
                ),
                Some(phase)
                    if sound.contains(name) && (!phase.is(Role::Terminal) || is_failure(name)) =>
                {
                    report.fault(
                        document.at(key![
                            "phases",
                            name,
                            if is_failure(name) {
                                "terminal_outcome"
                            } else {
                                "role"
                            }
                        ]),
                        format!("`{name}` is the `terminal_phase`, and is no success terminal"),
                        "Give it `role = \"terminal\"` and `terminal_outcome = \"success\"`.",
                    )
                }
                Some(_) => {}
            }
        }

        let (failed_route, spot) = (
            pipeline.failed_route(),
            document.at(key!["recovery", "failed_route"]),
        );
        if failed_route == "failed" || RESERVED.contains(&failed_route) {
            report.fault(
                spot,
                format!("`recovery.failed_route` cannot be `{failed_route}`, which is reserved"),
                "Declare a failure terminal such as `failed_terminal`, and name that.",
            );
        } else if pipeline.is_terminal(failed_route, TerminalOutcome::Success) {
            let message = format!(
                "`recovery.failed_route` is `{failed_route}`, so a run that fails would count as done"
            );
            report.fault(
                spot,
                message,
                "Name a failure terminal. A phase that may fail gets an `on_failure` of its own.",
            );
        } else if !phases.contains_key(failed_route) {
            let message =
                format!("`recovery.failed_route` is `{failed_route}`, and there is no such phase");
            report.fault(spot, message, "Declare it with `role = \"terminal\"` and `terminal_outcome = \"failure\"`, or name another.");
        }
        if pipeline.recovery.terminal_recovery_route.is_some() {
            let spot = document.name_at(key!["recovery", "terminal_recovery_route"]);
            report.fault(
                spot,
                "`recovery.terminal_recovery_route` is no longer read",
                "Call it `failed_route`.",
            );
        }
        let hint = "Give it `role = \"terminal\"` and `terminal_outcome = \"failure\"`, or use another name.";
        if let Some(name) = pipeline
            .recovery
            .terminal_failure_phase
            .as_ref()
            .filter(|it| !is_failure(it))
        {
            let spot = document.at(key!["recovery", "terminal_failure_phase"]);
            report.fault(
                spot,
                format!("the `terminal_failure_phase`, `{name}`, is no failure terminal"),
                hint,
            );
        }
        for name in RESERVED
            .into_iter()
            .filter(|it| phases.contains_key(*it) && !is_failure(it))
        {
            report.fault(
                document.name_at(key!["phases", name]),
                format!("a phase named `{name}` must be a failure terminal"),
                hint,
            );
        }
        let mut with_failure_edge = phases
            .iter()
            .filter(|(_, it)| it.transitions.on_failure.is_some());
        if let Some((name, _)) = with_failure_edge
            .next()
            .filter(|_| !phases.keys().any(|it| is_failure(it)))
        {
            report.fault(
                document.at(key!["phases", name, "transitions", "on_failure"]),
                format!(
                    "phase `{name}` has an `on_failure`, and the policy has no failure terminal"
                ),
                "Declare a phase with `role = \"terminal\"` and `terminal_outcome = \"failure\"`.",
            );
        }
    }

    fn check_reach(&mut self, report: &mut Report) {
        let (pipeline, document) = (&self.pipeline, &self.document);
        let mut onward: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        let mut is_torn =
            report.has_broken(&key![]) || !pipeline.phases.contains_key(pipeline.entry());
        for (name, phase) in pipeline
            .phases
            .iter()
            .filter(|(_, it)| !it.is(Role::Terminal))
        {
            is_torn |= phase.transitions.on_success.is_none()
                && document.layers_with(&key!["phases", name]).len() == 1;
            onward.insert(
                name,
                self.targets(name, phase)
                    .into_iter()
                    .map(|(_, it)| it.as_str())
                    .collect(),
            );
        }
        for route in &pipeline.post_commit_routes {
            onward
                .entry(route.when.phase.as_deref().unwrap_or_default())
                .or_default()
                .extend(route.target.as_deref());
        }
        // With a route at fault there is no telling what was meant to be reached.
        if is_torn
            || onward
                .values()
                .flatten()
                .any(|it| !pipeline.phases.contains_key(*it))
        {
            return self.check_orphans(&onward, report);
        }
        let (mut reached, mut left) = (
            BTreeSet::new(),
            vec![pipeline.entry(), pipeline.failed_route()],
        );
        while let Some(name) = left.pop() {
            if reached.insert(name.to_owned()) {
                left.extend(onward.get(name).into_iter().flatten());
            }
        }
        let can_succeed = reached
            .iter()
            .any(|it| pipeline.is_terminal(it, TerminalOutcome::Success));
        let top = document.layers.len() - 1;
        for name in pipeline.phases.keys().filter(|it| !reached.contains(*it)) {
            let (key, is_needed) = (
                key!["phases", name],
                !can_succeed && pipeline.is_terminal(name, TerminalOutcome::Success),
            );
            let layers = document.layers_with(&key);
            if layers.first() == Some(&top) || is_needed {
                self.report_unreachable(name, report);
            } else if layers.contains(&top) {
                report.no_effect(document.name_at(key), ": no route leads to it");
            }
        }
        let is_own =
            |name: &String| self.document.layers_with(&key!["phases", name]).first() == Some(&top);
        self.pipeline
            .phases
            .retain(|name, it| reached.contains(name) || it.is(Role::Terminal) || is_own(name));
    }

    /// Those that nothing names, in a graph that cannot be walked.
    fn check_orphans(&self, onward: &BTreeMap<&str, Vec<&str>>, report: &mut Report) {
        let (pipeline, top) = (&self.pipeline, self.document.layers.len() - 1);
        let named: BTreeSet<_> = onward
            .values()
            .flatten()
            .copied()
            .chain([pipeline.entry(), pipeline.failed_route()])
            .collect();
        let meant = |it: &&str| crate::nearest(it, pipeline.phases.keys().map(String::as_str));
        let meant: Vec<_> = named
            .iter()
            .filter(|it| !pipeline.phases.contains_key(**it))
            .take(50)
            .map(meant)
            .collect();
        let has_gap = pipeline.phases.iter().any(|(name, it)| {
            it.transitions.on_success.is_none()
                && !it.is(Role::Terminal)
                && named.contains(name.as_str())
        });
        if has_gap || !pipeline.phases.contains_key(pipeline.entry()) {
            return;
        }
        for name in pipeline
            .phases
            .keys()
            .filter(|it| !named.contains(it.as_str()) && !meant.contains(&Some(it)))
        {
            if self.document.layers_with(&key!["phases", name]).first() == Some(&top) {
                self.report_unreachable(name, report);
            }
        }
    }

    fn report_unreachable(&self, name: &str, report: &mut Report) {
        report.fault(
            self.document.name_at(key!["phases", name]),
            format!(
                "phase `{name}` is unreachable from `{}`",
                self.pipeline.entry()
            ),
            "Route to it, or take it out.",
        );
    }

    fn check_histories(&self, report: &mut Report) {
        let mut first = BTreeMap::new();
        for (name, phase) in &self.pipeline.phases {
            let Some((drain, history)) = phase.drain.as_ref().zip(phase.artifact_history.as_ref())
            else {
                continue;
            };
            let (other, enabled) = *first.entry(drain).or_insert((name, history.enabled));
            if enabled != history.enabled {
                report.fault(
                    self.document.at(key!["phases", name, "artifact_history", "enabled"]),
                    format!("phases `{other}` and `{name}` share the drain `{drain}`, and disagree on `artifact_history.enabled`"),
                    "Give both the same value.",
                );
            }
        }
    }
}
