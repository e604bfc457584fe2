//! Checks one phase: the keys that its role needs, and those that would have no effect.

use ralph_model::BudgetState;
use ralph_model::text::list;

use crate::contracts::Contracts;
use crate::document::{Key, Report, Reporter, key};
use crate::pipeline::file::{PipelineFile, targets};
use crate::pipeline::format::{PhaseSpec, Role, VerificationKind};

/// The keys that only one role reads, each with that role.
const ROLE_KEYS: [(&str, Role); 10] = [
    ("verification", Role::Verification),
    ("bypass_routes", Role::Review),
    ("clean_outcome", Role::Review),
    ("issues_outcome", Role::Review),
    ("artifact_required", Role::Execution),
    ("artifact_proof_policy", Role::Execution),
    ("parallelization", Role::Execution),
    ("loopback_prompt_template", Role::Execution),
    ("continuation_template", Role::Execution),
    ("terminal_outcome", Role::Terminal),
];
/// The keys that get no warning in a terminal. `parallelization` gets an error instead, and Ralph
/// Workflow demands the last two of every phase.
const TERMINAL_KEYS: [&str; 6] = [
    "role",
    "terminal_outcome",
    "display_style",
    "parallelization",
    "drain",
    "transitions",
];

/// Checks the phase `name`.
pub(super) fn check(file: &PipelineFile, contracts: &Contracts, name: &str, report: &mut Report) {
    let mut validator = PhaseValidator {
        file,
        name,
        phase: &file.pipeline.phases[name],
        table: key!["phases", name],
        reporter: Reporter::new(&file.document, report),
    };
    validator.check_all(contracts);
}

/// The checks of one phase. A `path` in its methods is a dotted key inside the phase's table.
struct PhaseValidator<'a> {
    file: &'a PipelineFile,
    name: &'a str,
    phase: &'a PhaseSpec,
    table: Key,
    reporter: Reporter<'a>,
}

impl PhaseValidator<'_> {
    fn check_all(&mut self, contracts: &Contracts) {
        let phase = self.phase;
        let phases = &self.file.pipeline.phases;
        for (key, target) in targets(self.name, phase) {
            if !phases.contains_key(target) {
                self.reporter.unknown(&key, "phase", target, phases.keys());
            }
        }
        for (key, is_set, role) in [
            ("embeds_analysis", phase.embeds_analysis, Role::Analysis),
            ("requires_commit", phase.requires_commit, Role::Commit),
        ] {
            if is_set {
                let hint = format!("Add a phase with `role = \"{role}\"`.");
                self.error(key, format!("has `{key}`, which is no longer read"), hint);
            }
        }
        match phase.role {
            Some(Role::Terminal) => return self.check_terminal(),
            Some(Role::Analysis) => self.check_analysis(contracts),
            Some(Role::CommitCleanup) => self.require("loop_policy", &phase.loop_policy),
            Some(Role::Review) => self.check_review(),
            Some(Role::Commit) => self.require("commit_policy", &phase.commit_policy),
            Some(Role::Verification) => self.check_gate(),
            None if phase.policy.is_none() => {
                self.missing("role");
                // A terminal that lacks only its role is not told what a work phase needs.
                if phase.terminal_outcome.is_some() {
                    return;
                }
            }
            None | Some(Role::Execution | Role::FanoutJoin) => {}
        }
        self.check_routes();
        self.check_loop_policy();
        self.check_counter_names();
        self.check_commit();
        self.warn_of_unread_keys();
    }

    fn check_terminal(&mut self) {
        self.require("terminal_outcome", &self.phase.terminal_outcome);
        if self.phase.parallelization.is_some() {
            let complaint = "is a terminal, and has a `parallelization`";
            let hint = "Move that to the phase that develops.";
            self.error("parallelization", complaint, hint);
        }
        let table = self
            .file
            .document
            .get(&self.table)
            .and_then(toml::Value::as_table);
        for key in table.into_iter().flat_map(toml::Table::keys) {
            if !TERMINAL_KEYS.contains(&key.as_str()) {
                self.no_effect(key, " in a terminal");
            }
        }
    }

    fn check_routes(&mut self) {
        let phase = self.phase;
        let transitions = &phase.transitions;
        self.require("drain", &phase.drain);
        self.require("transitions.on_success", &transitions.on_success);
        if let Some(fallback) = &phase.workflow_fallback {
            self.require("workflow_fallback.target", &fallback.target);
        }
        for (word, decision) in &phase.decisions {
            self.require(&format!("decisions.{word}.target"), &decision.target);
        }
        let repeats = transitions.on_success.as_deref() == Some(self.name);
        if repeats && transitions.on_loopback.is_none() {
            let complaint = "has an `on_success` that leads back to itself";
            let hint = "Name the phase that comes next.";
            self.error("transitions.on_success", complaint, hint);
        }
        if let Some(limits) = &phase.parallelization
            && limits.max_work_units < limits.max_parallel_workers
        {
            let complaint = format!(
                "has `max_work_units` {}, which is less than `max_parallel_workers` {}",
                limits.max_work_units, limits.max_parallel_workers
            );
            let hint = "Raise the one, or lower the other.";
            self.error("parallelization.max_work_units", complaint, hint);
        }
    }

    fn check_loop_policy(&mut self) {
        let phase = self.phase;
        if phase.loop_policy.is_none() {
            return;
        }
        let role_loops = matches!(
            phase.role,
            None | Some(Role::Analysis | Role::CommitCleanup)
        );
        if !role_loops && phase.policy.is_none() {
            let complaint = "has a `loop_policy`, which its role cannot use";
            let hint = "Move it to an `analysis` or `commit_cleanup` phase.";
            self.error("loop_policy", complaint, hint);
        }
        let path = "loop_policy.iteration_state_field";
        let known = &self.file.pipeline.loop_counters;
        match phase.loop_counter() {
            None => self.missing(path),
            Some(counter) if known.contains_key(counter) => {}
            Some(counter) => {
                let key = self.table.descendant(path);
                self.reporter
                    .unknown(&key, "loop counter", counter, known.keys());
            }
        }
    }

    /// Checks the counters that the phase's commit and its decisions advance or route by.
    fn check_counter_names(&mut self) {
        if let Some(commit) = &self.phase.commit_policy {
            let path = "commit_policy.increments_counter";
            let budgets = &self.file.pipeline.budget_counters;
            match &commit.increments_counter {
                Some(name) if name == "none" || budgets.contains_key(name) => {}
                Some(name) if !budgets.is_empty() => {
                    let key = self.table.descendant(path);
                    self.reporter.unknown(&key, "budget", name, budgets.keys());
                }
                counter => self.warn_if_no_counter(path, counter),
            }
            self.warn_if_no_counter("commit_policy.route_counter", &commit.route_counter);
        }
        for (word, decision) in &self.phase.decisions {
            let path = format!("decisions.{word}.increments_counter");
            self.warn_if_no_counter(&path, &decision.increments_counter);
        }
    }

    fn warn_if_no_counter(&mut self, path: &str, counter: &Option<String>) {
        let name = counter.as_deref().unwrap_or("none");
        if name != "none" && !self.file.pipeline.has_counter(name) {
            self.no_effect(path, format!(": there is no counter `{name}`"));
        }
    }

    /// Checks that a commit has a route for each state of its budget, and warns of the keys of its
    /// `commit_policy` that a group overrides.
    fn check_commit(&mut self) {
        let counters = self.file.commit_counters(self.name);
        let (Some(counters), Some(own)) = (counters, &self.phase.commit_policy) else {
            return;
        };
        let mut unrouted = vec![
            BudgetState::Remaining,
            BudgetState::Exhausted,
            BudgetState::NoReview,
        ];
        for (_, route) in self.file.pipeline.routes_after(self.name) {
            unrouted.retain(|state| route.when.budget_state != Some(*state));
        }
        if let Some(budget) = counters.budget
            && !unrouted.is_empty()
            && !self
                .reporter
                .report
                .has_dropped(&key!["post_commit_routes"])
        {
            let complaint = format!(
                "routes by the budget `{budget}`, and `post_commit_routes` has nothing for {}",
                list(unrouted.iter().map(BudgetState::to_string))
            );
            let hint = "Add a route from it for each of the three values of `budget_state`.";
            self.error("commit_policy", complaint, hint);
        }

        let Some(group) = self.file.completions.get(self.name) else {
            return;
        };
        let why = &format!(": the group `{group}` has the say there");
        let increments = own.increments_counter.as_ref();
        if increments.is_some() && increments != counters.increments {
            self.no_effect("commit_policy.increments_counter", why);
        }
        if !own
            .loop_resets
            .iter()
            .all(|it| counters.resets.contains(it))
        {
            self.no_effect("commit_policy.loop_resets", why);
        }
        if own.skipped_advances_progress == Some(false) {
            self.no_effect("commit_policy.skipped_advances_progress", why);
        }
    }

    /// Checks that an analysis has a route for each word of its drain's vocabulary, and no other.
    fn check_analysis(&mut self, contracts: &Contracts) {
        let decisions = &self.phase.decisions;
        self.require("loop_policy", &self.phase.loop_policy);
        if decisions.is_empty() {
            return self.missing("decisions");
        }
        let Some(drain) = self.phase.drain.as_ref().filter(|_| contracts.is_complete) else {
            return;
        };
        let vocabulary = contracts.vocabulary(drain);
        if vocabulary.is_empty() {
            let complaint = format!("has no `decision_vocabulary` for its drain `{drain}`");
            let hint = format!(
                "In `artifacts.toml`, give the drain `{drain}` an entry with \
                 `decision_vocabulary = {:?}`.",
                Vec::from_iter(decisions.keys())
            );
            return self.error("drain", complaint, hint);
        }
        let name = self.name;
        let its_vocabulary = format!("the `decision_vocabulary` of `{drain}`");
        for word in decisions.keys().filter(|word| !vocabulary.contains(word)) {
            let key = self.table.child("decisions").child(word);
            let message = format!(
                "phase `{name}` has the decision `{word}`, which is not in {its_vocabulary}"
            );
            let words = list(vocabulary);
            let hint = format!("Add it there, in `artifacts.toml`, or use one of {words}.");
            self.reporter.key_error(&key, message, hint);
        }
        for word in vocabulary.iter().filter(|it| !decisions.contains_key(*it)) {
            let complaint = format!("has no decision for `{word}`, which is in {its_vocabulary}");
            let hint = format!("Add `decisions.{word}`, with a `target`.");
            self.error("decisions", complaint, hint);
        }
    }

    fn check_review(&mut self) {
        let phase = self.phase;
        let bypasses = &phase.bypass_routes;
        self.require("issues_outcome", &phase.issues_outcome);
        match &phase.clean_outcome {
            None if !bypasses.is_empty() => {
                let complaint = "has `bypass_routes` and no `clean_outcome`";
                let hint = "Name the route's word in `clean_outcome`.";
                self.error("bypass_routes", complaint, hint);
            }
            Some(clean) if !bypasses.contains_key(clean) => {
                let complaint = format!(
                    "has the `clean_outcome` `{clean}`, which is not among its `bypass_routes`"
                );
                let hint = "Add a route for it, or take it out.";
                self.error("clean_outcome", complaint, hint);
            }
            Some(clean) if phase.is_predictable() => {
                for word in bypasses.keys().filter(|word| *word != clean) {
                    let why = ": only the route of `clean_outcome` is taken";
                    self.no_effect(&format!("bypass_routes.{word}"), why);
                }
            }
            _ => {}
        }
    }

    fn check_gate(&mut self) {
        let Some(gate) = &self.phase.verification else {
            return self.missing("verification");
        };
        self.require("verification.kind", &gate.kind);
        let is_command = gate.kind == Some(VerificationKind::Command);
        if !is_command {
            self.require("verification.gate_for", &gate.gate_for);
        }
        if gate.command.as_ref().is_some_and(|it| it.trim().is_empty()) {
            let complaint = "has an empty command, which could never fail";
            let hint = "Give one, or take the key out.";
            self.error("verification.command", complaint, hint);
        }
        if !is_command || gate.command.is_none() {
            let why = " without `kind = \"command\"` and a `command`";
            self.no_effect("verification.command", why);
            self.no_effect("verification.timeout", why);
        }
    }

    /// Warns of keys that the role's policy does not read. Another policy may read any.
    fn warn_of_unread_keys(&mut self) {
        let phase = self.phase;
        let (Some(role), None) = (phase.role, &phase.policy) else {
            return;
        };
        let with_role = &format!(" with the role `{role}`");
        for (key, _) in ROLE_KEYS.iter().filter(|(_, reader)| *reader != role) {
            self.no_effect(key, with_role);
        }
        // The decision `noop` is followed outside an analysis too.
        let has_decisions = phase.decisions.keys().any(|word| word != "noop");
        if has_decisions && role != Role::Analysis && phase.is_predictable() {
            self.no_effect("decisions", with_role);
        }
        if phase.routers.is_empty() {
            let why = " without a router such as `early-finish`";
            self.no_effect("transitions.on_finish", why);
        }
        let failed_route = self.file.pipeline.failed_route();
        let has_own_route = phase.transitions.on_failure.as_deref() != Some(failed_route);
        if phase.workflow_fallback.is_some() && has_own_route {
            self.no_effect("transitions.on_failure", ": `workflow_fallback` beats it");
        }
    }

    /// Reports the key at `path` as missing, unless `value` is there.
    fn require<T>(&mut self, path: &str, value: &Option<T>) {
        if value.is_none() {
            self.missing(path);
        }
    }

    fn missing(&mut self, path: &str) {
        let table = self.file.document.name_at(&self.table).spelling;
        let hint = format!("Add it under `[{table}]`.");
        self.error(path, format!("has no `{path}`"), hint);
    }

    /// Reports an error whose message is "phase `NAME`" followed by `complaint`.
    fn error(&mut self, path: &str, complaint: impl AsRef<str>, hint: impl AsRef<str>) {
        let message = format!("phase `{}` {}", self.name, complaint.as_ref());
        self.reporter
            .error(&self.table.descendant(path), message, hint);
    }

    /// Warns that the key at `path` has no effect, if the user has written it.
    fn no_effect(&mut self, path: &str, why: impl AsRef<str>) {
        let key = self.table.descendant(path);
        self.reporter.no_effect_if_written(&key, why);
    }
}
