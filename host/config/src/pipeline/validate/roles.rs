//! What each phase must have, by its role, and which of its keys would have no effect.

use ralph_model::BudgetState;
use ralph_model::text::list;

use super::super::layers::Written;
use super::super::{Phase, Role, VerificationKind};
use crate::contracts::Contracts;
use crate::document::{Key, key};
use crate::report::Report;

/// Keys that only some roles read.
const READ_BY: [(&str, &[Role]); 10] = [
    ("verification", &[Role::Verification]),
    ("bypass_routes", &[Role::Review]),
    ("clean_outcome", &[Role::Review]),
    ("issues_outcome", &[Role::Review]),
    ("artifact_required", &[Role::Execution]),
    ("artifact_proof_policy", &[Role::Execution]),
    ("parallelization", &[Role::Execution]),
    ("loopback_prompt_template", &[Role::Execution]),
    ("continuation_template", &[Role::Execution]),
    ("terminal_outcome", &[Role::Terminal]),
];
/// A terminal has to have the last two elsewhere, so they pass without remark.
const TERMINAL_KEYS: [&str; 6] = [
    "role",
    "terminal_outcome",
    "display_style",
    "parallelization",
    "drain",
    "transitions",
];

pub(super) struct Check<'a> {
    pub written: &'a Written,
    pub contracts: &'a Contracts,
    pub name: &'a str,
    pub phase: &'a Phase,
    pub report: &'a mut Report,
}

impl Check<'_> {
    pub(super) fn all(mut self) {
        let (Self { name, phase, .. }, phases) = (&self, &self.written.pipeline.phases);
        let (name, phase) = (*name, *phase);
        for (key, target) in self
            .written
            .targets(name, phase)
            .into_iter()
            .filter(|(_, it)| !phases.contains_key(*it))
        {
            self.report.unknown(
                self.written.document.at(key),
                "phase",
                target,
                phases.keys(),
            );
        }
        for (key, is_set, hint) in [
            (
                "embeds_analysis",
                phase.embeds_analysis,
                "Add a phase with `role = \"analysis\"`.",
            ),
            (
                "requires_commit",
                phase.requires_commit,
                "Add a phase with `role = \"commit\"`.",
            ),
        ] {
            self.refuse_if(
                is_set,
                key,
                &format!("has `{key}`, which is no longer read"),
                hint,
            );
        }
        match phase.role {
            Some(Role::Terminal) => return self.terminal(),
            None if phase.policy.is_none() => self.require(false, "role"),
            Some(Role::Analysis) => self.analysis(),
            Some(Role::CommitCleanup) => self.require(phase.loop_policy.is_some(), "loop_policy"),
            Some(Role::Review) => self.review(),
            Some(Role::Commit) => self.require(phase.commit_policy.is_some(), "commit_policy"),
            Some(Role::Verification) => self.verification(),
            None | Some(Role::Execution | Role::FanoutJoin) => {}
        }
        if phase.role.is_some() || phase.policy.is_some() || phase.terminal_outcome.is_none() {
            self.routes();
            self.counters();
            self.budget();
            self.idle_keys();
        }
    }

    fn terminal(&mut self) {
        self.require(self.phase.terminal_outcome.is_some(), "terminal_outcome");
        self.refuse_if(
            self.phase.parallelization.is_some(),
            "parallelization",
            "is a terminal, and has a `parallelization`",
            "Move that to the phase that develops.",
        );
        let table = self
            .written
            .document
            .get(&key!["phases", self.name])
            .and_then(|it| it.as_table());
        for key in table
            .into_iter()
            .flat_map(|it| it.keys())
            .filter(|it| !TERMINAL_KEYS.contains(&it.as_str()))
        {
            self.no_effect(key, " in a terminal");
        }
    }

    fn routes(&mut self) {
        let (phase, transitions) = (self.phase, &self.phase.transitions);
        self.require(phase.drain.is_some(), "drain");
        self.require(transitions.on_success.is_some(), "transitions.on_success");
        self.require(
            phase
                .workflow_fallback
                .as_ref()
                .is_none_or(|it| it.target.is_some()),
            "workflow_fallback.target",
        );
        for (word, _) in phase.decisions.iter().filter(|(_, it)| it.target.is_none()) {
            self.require(false, &format!("decisions.{word}.target"));
        }
        let is_stuck = transitions.on_success.as_deref() == Some(self.name)
            && transitions.on_loopback.is_none();
        self.refuse_if(
            is_stuck,
            "transitions.on_success",
            "has an `on_success` that leads back to itself",
            "Name the phase that comes next.",
        );
        if let Some(limits) = &phase.parallelization {
            let (units, workers) = (limits.max_work_units, limits.max_parallel_workers);
            let fault = format!(
                "has `max_work_units` {units}, which is less than `max_parallel_workers` {workers}"
            );
            self.refuse_if(
                units < workers,
                "parallelization.max_work_units",
                &fault,
                "Raise the one, or lower the other.",
            );
        }
    }

    fn counters(&mut self) {
        let (phase, pipeline) = (self.phase, &self.written.pipeline);
        if phase.loop_policy.is_some() {
            let may_loop = phase.policy.is_some()
                || phase
                    .role
                    .is_none_or(|it| [Role::Analysis, Role::CommitCleanup].contains(&it));
            self.refuse_if(
                !may_loop,
                "loop_policy",
                "has a `loop_policy`, which its role cannot use",
                "Move it to an `analysis` or `commit_cleanup` phase.",
            );
            self.require(
                phase.loop_counter().is_some(),
                "loop_policy.iteration_state_field",
            );
        }
        if let Some(counter) = phase
            .loop_counter()
            .filter(|it| !pipeline.loop_counters.contains_key(*it))
        {
            let spot = self
                .written
                .document
                .at(self.key("loop_policy.iteration_state_field"));
            self.report
                .unknown(spot, "loop counter", counter, pipeline.loop_counters.keys());
        }
        let policy = phase.commit_policy.iter();
        let of_commit = policy.flat_map(|it| {
            [
                (
                    "commit_policy.increments_counter".to_owned(),
                    &it.increments_counter,
                ),
                ("commit_policy.route_counter".to_owned(), &it.route_counter),
            ]
        });
        let of_decisions = phase.decisions.iter().map(|(word, it)| {
            (
                format!("decisions.{word}.increments_counter"),
                &it.increments_counter,
            )
        });
        for (key, counter) in of_commit.chain(of_decisions) {
            let Some(counter) = counter
                .as_ref()
                .filter(|it| *it != "none" && !pipeline.budget_counters.contains_key(*it))
            else {
                continue;
            };
            if key == "commit_policy.increments_counter" && !pipeline.budget_counters.is_empty() {
                self.report.unknown(
                    self.written.document.at(self.key(&key)),
                    "budget",
                    counter,
                    pipeline.budget_counters.keys(),
                );
            } else if !pipeline.has_counter(counter) {
                self.no_effect(&key, &format!(": there is no counter `{counter}`"));
            }
        }
    }

    fn budget(&mut self) {
        let Some(tally) = self.written.tally(self.name, self.phase) else {
            return;
        };
        let is_routed = |state| {
            self.written
                .routes_after(self.name)
                .any(|(_, it)| it.when.budget_state == Some(state))
        };
        let states = [
            BudgetState::Remaining,
            BudgetState::Exhausted,
            BudgetState::NoReview,
        ];
        let missing = list(
            states
                .into_iter()
                .filter(|it| !is_routed(*it))
                .map(|it| it.to_string()),
        );
        if let Some(budget) = tally
            .budget
            .filter(|_| !missing.is_empty() && !self.report.has_broken(&key!["post_commit_routes"]))
        {
            let fault = format!(
                "routes by the budget `{budget}`, and `post_commit_routes` has nothing for {missing}"
            );
            self.refuse_if(
                true,
                "commit_policy",
                &fault,
                "Add a route from it for each of the three values of `budget_state`.",
            );
        }
        let (Some(group), Some(own)) = (
            self.written.completions.get(self.name),
            &self.phase.commit_policy,
        ) else {
            return;
        };
        let overruled = [
            (
                "increments_counter",
                own.increments_counter.is_some()
                    && own.increments_counter.as_ref() != tally.increments,
            ),
            (
                "loop_resets",
                own.loop_resets.iter().any(|it| !tally.resets.contains(it)),
            ),
            (
                "skipped_advances_progress",
                own.skipped_advances_progress == Some(false),
            ),
        ];
        for (key, _) in overruled.into_iter().filter(|(_, differs)| *differs) {
            self.no_effect(
                &format!("commit_policy.{key}"),
                &format!(": the group `{group}` has the say there"),
            );
        }
    }

    fn analysis(&mut self) {
        let phase = self.phase;
        self.require(phase.loop_policy.is_some(), "loop_policy");
        self.require(!phase.decisions.is_empty(), "decisions");
        let Some(drain) = phase
            .drain
            .as_deref()
            .filter(|_| !phase.decisions.is_empty() && self.contracts.is_whole)
        else {
            return;
        };
        let vocabulary = self.contracts.vocabulary(drain);
        if vocabulary.is_empty() {
            let hint = format!(
                "In `artifacts.toml`, give the drain `{drain}` an entry with `decision_vocabulary = {:?}`.",
                Vec::from_iter(phase.decisions.keys())
            );
            return self.refuse_if(
                true,
                "drain",
                &format!("has no `decision_vocabulary` for its drain `{drain}`"),
                &hint,
            );
        }
        for word in phase.decisions.keys().filter(|it| !vocabulary.contains(it)) {
            let spot = self
                .written
                .document
                .name_at(key!["phases", self.name, "decisions", word]);
            let message = format!(
                "phase `{}` has the decision `{word}`, which is not in the `decision_vocabulary` of `{drain}`",
                self.name
            );
            self.report.fault(
                spot,
                message,
                format!(
                    "Add it there, in `artifacts.toml`, or use one of {}.",
                    list(vocabulary)
                ),
            );
        }
        for word in vocabulary
            .iter()
            .filter(|it| !phase.decisions.contains_key(*it))
        {
            let fault = format!(
                "has no decision for `{word}`, which is in the `decision_vocabulary` of `{drain}`"
            );
            self.refuse_if(
                true,
                "decisions",
                &fault,
                &format!("Add `decisions.{word}`, with a `target`."),
            );
        }
    }

    fn review(&mut self) {
        let (phase, bypasses) = (self.phase, &self.phase.bypass_routes);
        self.require(phase.issues_outcome.is_some(), "issues_outcome");
        match &phase.clean_outcome {
            None => self.refuse_if(
                !bypasses.is_empty(),
                "bypass_routes",
                "has `bypass_routes` and no `clean_outcome`",
                "Name the route's word in `clean_outcome`.",
            ),
            Some(word) if !bypasses.contains_key(word) => {
                self.refuse_if(
                    true,
                    "clean_outcome",
                    &format!(
                        "has the `clean_outcome` `{word}`, which is not among its `bypass_routes`"
                    ),
                    "Add a route for it, or take it out.",
                );
            }
            Some(clean) => {
                for word in bypasses
                    .keys()
                    .filter(|it| *it != clean && phase.is_plain())
                {
                    self.no_effect(
                        &format!("bypass_routes.{word}"),
                        ": only the route of `clean_outcome` is taken",
                    );
                }
            }
        }
    }

    fn verification(&mut self) {
        let Some(gate) = &self.phase.verification else {
            return self.require(false, "verification");
        };
        self.require(gate.kind.is_some(), "verification.kind");
        let is_command = gate.kind == Some(VerificationKind::Command);
        self.require(
            gate.gate_for.is_some() || is_command,
            "verification.gate_for",
        );
        let is_blank = gate.command.as_ref().is_some_and(|it| it.trim().is_empty());
        self.refuse_if(
            is_blank,
            "verification.command",
            "has an empty command, which could never fail",
            "Give one, or take the key out.",
        );
        if !is_command || gate.command.is_none() {
            ["verification.command", "verification.timeout"]
                .into_iter()
                .for_each(|it| self.no_effect(it, " without `kind = \"command\"` and a `command`"));
        }
    }

    fn idle_keys(&mut self) {
        let phase = self.phase;
        let Some(role) = phase.role.filter(|_| phase.policy.is_none()) else {
            return;
        };
        for (key, _) in READ_BY
            .into_iter()
            .filter(|(_, roles)| !roles.contains(&role))
        {
            self.no_effect(key, &format!(" with the role `{role}`"));
        }
        if phase.is_plain()
            && role != Role::Analysis
            && phase.decisions.keys().any(|it| it != "noop")
        {
            self.no_effect("decisions", &format!(" with the role `{role}`"));
        }
        if phase.routers.is_empty() {
            self.no_effect(
                "transitions.on_finish",
                " without a router such as `early-finish`",
            );
        }
        if phase.workflow_fallback.is_some()
            && phase.transitions.on_failure.as_deref() != Some(self.written.pipeline.failed_route())
        {
            self.no_effect("transitions.on_failure", ": `workflow_fallback` beats it");
        }
    }

    fn key(&self, dotted: &str) -> Key {
        [
            key!["phases", self.name],
            dotted.split('.').map(String::from).collect(),
        ]
        .concat()
    }

    fn require(&mut self, is_there: bool, key: &str) {
        if !is_there {
            let table = self
                .written
                .document
                .name_at(key!["phases", self.name])
                .key
                .join(".");
            self.refuse_if(
                true,
                key,
                &format!("has no `{key}`"),
                &format!("Add it under `[{table}]`."),
            );
        }
    }

    /// `fault` follows the phase's name.
    fn refuse_if(&mut self, is_so: bool, key: &str, fault: &str, hint: &str) {
        if is_so {
            self.report.fault(
                self.written.document.at(self.key(key)),
                format!("phase `{}` {fault}", self.name),
                hint,
            );
        }
    }

    /// If a file of the user's has that key.
    fn no_effect(&mut self, key: &str, why: &str) {
        if self.written.document.is_users(&self.key(key)) {
            self.report
                .no_effect(self.written.document.name_at(self.key(key)), why);
        }
    }
}
