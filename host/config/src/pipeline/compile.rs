//! Gives each phase of a valid pipeline file its plugins, agents, artifact and edges.

use std::collections::{BTreeMap, BTreeSet};

use ralph_model::text::headline;
use ralph_model::{
    ArtifactHistory, Chain, Check, Contract, Diagnostic, Edge, FailureKind, FanOut, JOBS_LIMIT,
    LoopLimit, Phase, PhaseName, PluginUse, WorkPhase,
};
use serde_json::{Value, json};

use super::edges::Routes;
use super::format::{
    DEFAULT_ROUTERS, DispatchMode, FailureCategory, Parallelization, PhaseSpec, RECOVERY_ROUTER,
    Role, TerminalOutcome,
};
use super::graph::Graph;
use super::inputs::Inputs;
use crate::agents::{Chains, drains};
use crate::contracts::Contracts;
use crate::settings::{DEFAULT_CHECK_TIMEOUT_MS, DrainEntry};
use crate::templates::{self, Templates};

/// The directory that keeps earlier versions of artifacts.
pub(crate) const HISTORY_DIR: &str = ".agent/artifacts/history";
/// The roles and the classes whose agents may not change files.
const READ_ONLY: [&str; 3] = ["planning", "analysis", "review"];

/// Compiles every phase.
pub(crate) fn phases(
    inputs: Inputs,
    templates: &Templates,
    chains: &mut Chains,
) -> Result<BTreeMap<PhaseName, Phase>, Diagnostic> {
    let specs = &inputs.file.pipeline.phases;
    let judges = specs
        .values()
        .filter(|it| it.is(Role::Analysis) || it.is(Role::Review));
    let verdicts = judges.filter_map(|phase| contract(inputs.contracts, phase));
    let compiler = Compiler {
        inputs,
        templates,
        verdict_types: verdicts.map(|contract| contract.kind).collect(),
        unit_limits: specs.values().find_map(|it| it.parallelization.as_ref()),
    };
    let mut phases = BTreeMap::new();
    for (name, phase) in specs {
        let compiled = match phase.terminal_outcome.filter(|_| phase.is(Role::Terminal)) {
            Some(TerminalOutcome::Success) => Phase::Success,
            Some(TerminalOutcome::Failure) => Phase::Failure,
            None => Phase::Work(Box::new(compiler.work_phase(name, phase, chains)?)),
        };
        phases.insert(name.into(), compiled);
    }
    Ok(phases)
}

/// What compiling one phase needs to know of the rest.
struct Compiler<'a> {
    inputs: Inputs<'a>,
    templates: &'a Templates,
    /// The types of artifact that can send work back.
    verdict_types: BTreeSet<String>,
    /// The limits on work units, which the planning phase must be told.
    unit_limits: Option<&'a Parallelization>,
}

impl Compiler<'_> {
    fn work_phase(
        &self,
        name: &str,
        phase: &PhaseSpec,
        chains: &mut Chains,
    ) -> Result<WorkPhase, Diagnostic> {
        let Inputs {
            file,
            contracts,
            settings,
            ..
        } = self.inputs;
        let edges = Routes { file, name, phase }.edges();
        let role = phase.role.map(|role| role.to_string());
        let class = drains::class(settings, phase.drain());
        let binding = settings.agent_drains.get(phase.drain());
        let capability_class = binding.and_then(DrainEntry::capability_class);
        let only_verifies =
            phase.is(Role::Verification) && !["development", "fix"].contains(&class);
        let has_read_only_role = role.as_deref().is_some_and(|it| READ_ONLY.contains(&it));
        let cleared_drains = phase.clear_drains_on_fresh_entry.iter();
        let mut work = WorkPhase {
            may_edit: !only_verifies && !has_read_only_role && !READ_ONLY.contains(&class),
            class: capability_class.unwrap_or(class).to_owned(),
            role,
            is_skipped: phase.skip_invocation,
            prompts: phase.prompt_count(),
            fan_out: fan_out(phase),
            checks: phase.checks,
            gate: gate(name, phase),
            policy: self.policy(phase),
            routers: self.routers(phase, &edges),
            guards: phase.guards.iter().map(|it| plugin(phase, it)).collect(),
            chain: Chain::default(),
            other_chains: BTreeMap::new(),
            loop_limit: loop_limit(phase),
            edges,
            artifact: None,
            clears: cleared_drains.filter_map(|it| contracts.kind(it)).collect(),
            style: phase.display_style.clone(),
        };
        if phase.needs_agent() {
            work.chain = self.chain(phase, chains)?;
            work.artifact = contract(contracts, phase);
            if phase.may_ask_chains(self.inputs.inventory) {
                let defaults = file.pipeline.default_phase_retry_policy.retries();
                let is_named = |chain: &str| has_text(&work.policy.settings, chain);
                work.other_chains = chains.declared(defaults, is_named)?;
            }
        }
        Ok(work)
    }

    /// Returns the phase's policy, with the phase's keys that it reads added to its settings.
    fn policy(&self, phase: &PhaseSpec) -> PluginUse {
        let Inputs {
            file,
            contracts,
            inventory,
            ..
        } = self.inputs;
        let name = phase.policy_name();
        let mut policy = plugin(phase, &name);
        let mut set = |key: &str, value: Value| {
            if !value.is_null() {
                policy.settings[key] = value;
            }
        };
        let exists =
            |template: &&str| templates::exists(self.templates, inventory, &name, template);
        let drain_template = contracts.template(phase.drain());
        set("prompt_template", json!(drain_template.filter(exists)));
        for (key, template) in phase.templates() {
            set(key, json!(template.as_deref().filter(exists)));
        }
        let required_by_commit = phase
            .commit_policy
            .as_ref()
            .and_then(|it| it.requires_artifact);
        set(
            "artifact_required",
            json!(phase.artifact_required.or(required_by_commit)),
        );
        let mut decisions = Value::Null;
        for (word, decision) in &phase.decisions {
            let target = decision.target.as_deref().unwrap_or_default();
            let accepts = decision.target == phase.transitions.on_success
                || file.pipeline.is_terminal(target, TerminalOutcome::Success);
            decisions[word] = json!({ "target": target, "accepts": accepts });
        }
        set("decisions", decisions);
        if let Some(proof) = &phase.artifact_proof_policy {
            set("artifact_proof_policy", json!(proof));
            set("verdicts", json!(self.verdict_types));
        }
        set("parallelization", json!(phase.parallelization));
        if contracts.kind(phase.drain()).as_deref() == Some("plan") {
            set("unit_limits", json!(self.unit_limits));
        }
        set("clean_outcome", json!(phase.clean_outcome));
        if let Some(gate) = &phase.verification
            && !phase.is(Role::FanoutJoin)
        {
            set("kind", json!(gate.kind));
            set("gate_for", json!(gate.gate_for));
        }
        policy
    }

    /// Returns the phase's own routers and then the default ones.
    fn routers(&self, phase: &PhaseSpec, edges: &[Edge]) -> Vec<PluginUse> {
        let Inputs { file, settings, .. } = self.inputs;
        let mut names = Vec::from_iter(phase.routers.iter().map(String::as_str));
        for name in DEFAULT_ROUTERS {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let mut routers = Vec::from_iter(names.iter().map(|name| plugin(phase, name)));

        let mut recovery_defaults = settings.backoff();
        let mut failures = edges.iter().filter(|edge| edge.label == Edge::FAILURE);
        let has_own_route = failures.any(|edge| edge.target != file.pipeline.failed_route());
        let limits_retries = phase.retry_policy.max_retries.is_some()
            || drains::limits_retries(settings, phase.drain());
        // A user who has said where a failure leads, or how many times to retry, wants no waiting.
        if has_own_route || limits_retries {
            // An outage must not count against an iteration, so a build or a loop stops instead.
            let fails = has_own_route || file.graph == Graph::Pipeline;
            let on_outage = if fails { "fail" } else { "stop" };
            recovery_defaults.insert("on_outage".to_owned(), json!(on_outage));
        }
        for router in routers.iter_mut().filter(|it| it.name == RECOVERY_ROUTER) {
            for (key, value) in &recovery_defaults {
                if router.settings[key].is_null() {
                    router.settings[key] = value.clone();
                }
            }
        }
        routers
    }

    fn chain(&self, phase: &PhaseSpec, chains: &mut Chains) -> Result<Chain, Diagnostic> {
        let pipeline = &self.inputs.file.pipeline;
        let defaults = pipeline.default_phase_retry_policy;
        let mut chain = chains.build(phase.drain(), defaults.retries())?;
        phase.retry_policy.retries().apply(&mut chain);
        if phase
            .retry_policy
            .retry_in_session
            .or(defaults.retry_in_session)
            == Some(true)
        {
            let categories = pipeline.recovery.preserve_session_on_categories.as_deref();
            let categories = categories.unwrap_or(&[FailureCategory::Agent]);
            chain.resumes_after = categories.iter().flat_map(failure_kinds).copied().collect();
        }
        Ok(chain)
    }
}

/// Whether `text` is one of the values in a plugin's settings, at any depth.
fn has_text(settings: &Value, text: &str) -> bool {
    match settings {
        Value::Array(items) => items.iter().any(|it| has_text(it, text)),
        Value::Object(table) => table.values().any(|it| has_text(it, text)),
        other => other == text,
    }
}

/// Returns the kinds of failure in a category after which a retry can continue the session.
fn failure_kinds(category: &FailureCategory) -> &'static [FailureKind] {
    match category {
        FailureCategory::Agent => &[FailureKind::Agent, FailureKind::Stalled],
        FailureCategory::Ambiguous => &[FailureKind::Agent],
        // The session outlasts these failures anyway, or could not help with them.
        FailureCategory::Environmental
        | FailureCategory::ArtifactValidation
        | FailureCategory::UserConfig => &[],
    }
}

/// Returns the artifact that the phase's agent hands in.
fn contract(contracts: &Contracts, phase: &PhaseSpec) -> Option<Contract> {
    let drain = phase.drain();
    let decisions = Vec::from_iter(phase.decisions.keys().cloned());
    let mut contract = match phase.role.filter(|_| phase.policy.is_none()) {
        Some(Role::Commit) => contracts.of_kind(drain, "commit_message"),
        Some(Role::CommitCleanup) => contracts.of_kind(drain, "commit_cleanup"),
        Some(Role::Review) => contracts.of_kind(drain, "issues"),
        Some(Role::Verification) => {
            let default_kind = format!("{}_verification", drain.replace(['/', '.'], "_"));
            Contract {
                schema: Value::Bool(true),
                ..contracts.of_kind(drain, &contracts.kind(drain).unwrap_or(default_kind))
            }
        }
        Some(Role::Execution) => contracts.of_drain(drain, &[])?,
        _ => contracts.of_drain(drain, &decisions)?,
    };
    let history = phase.artifact_history.as_ref().filter(|it| it.enabled);
    contract.history = history.map(|history| ArtifactHistory {
        directory: [HISTORY_DIR, &contract.kind].iter().collect(),
        clears: history.clear_on_fresh_entry != Some(false),
    });
    Some(contract)
}

/// Returns the limits on the workers that Ralph starts for the phase's work units.
fn fan_out(phase: &PhaseSpec) -> Option<FanOut> {
    let limits = phase.parallelization.as_ref()?;
    let fans_out = limits.dispatch_mode == DispatchMode::RalphFanOut && !phase.skip_invocation;
    fans_out.then(|| FanOut {
        workers: limits.max_parallel_workers.get().min(JOBS_LIMIT),
        most_units: limits.max_work_units.get(),
        build_dirs: limits.build_directories.clone(),
    })
}

/// Returns the command of the phase's gate as a check.
fn gate(name: &str, phase: &PhaseSpec) -> Option<Check> {
    let gate = phase.command_gate()?;
    let command = gate.command.clone()?;
    Some(Check {
        name: format!("{name}: {}", headline(&command, 80)),
        command,
        timeout_ms: gate.timeout.map_or(DEFAULT_CHECK_TIMEOUT_MS, |it| it.ms),
        advisory: false,
        retries: 0,
        at_finish: false,
        held_out: None,
    })
}

fn loop_limit(phase: &PhaseSpec) -> Option<LoopLimit> {
    Some(LoopLimit {
        counter: phase.loop_counter()?.clone(),
        skip_to: phase.transitions.on_success.as_ref()?.into(),
    })
}

/// Returns the plugin `name` with the settings that the phase gives it.
fn plugin(phase: &PhaseSpec, name: &str) -> PluginUse {
    PluginUse {
        name: name.to_owned(),
        settings: json!(phase.settings.get(name).cloned().unwrap_or_default()),
    }
}
