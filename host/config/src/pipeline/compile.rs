//! Gives each phase of a valid policy its plugins, agents and artifact.

use std::collections::{BTreeMap, BTreeSet};

use ralph_model::{
    Chain, Check, Contract, Diagnostic, Edge, FailureKind, FanOut, History, JOBS_LIMIT, LoopLimit,
    Phase, PluginUse, WorkPhase,
};
use serde_json::{Value, json};

use super::layers::Written;
use super::{DispatchMode, FailureCategory, Graph, Role, TerminalOutcome, VerificationKind};
use crate::agents::Chains;
use crate::contracts::Contracts;
use crate::settings::CHECK_TIME_LIMIT_MS;

/// The budget that `-D`, `-Q`, `-T` and `developer_iters` set.
pub const CYCLE_BUDGET: &str = "iteration";
pub(super) const HISTORY_DIR: &str = ".agent/artifacts/history";
/// Asked after a phase's own routers.
pub(super) const DEFAULT_ROUTERS: [&str; 2] = ["declared", RECOVERY];
pub(super) const RECOVERY: &str = "recovery";
const READ_ONLY: [&str; 3] = ["planning", "analysis", "review"];

pub(super) struct Compiler<'a, 'b> {
    pub written: &'a Written,
    pub contracts: &'a Contracts,
    pub chains: Chains<'b>,
    /// The user's. It gains those of one policy that a phase of another asks for.
    pub templates: &'a mut BTreeMap<String, String>,
}

/// What a phase's policy is told of other phases.
struct Wider {
    /// The types of artifact that can send work back.
    verdicts: BTreeSet<String>,
    unit_limits: Option<Value>,
}

impl Compiler<'_, '_> {
    pub(super) fn has_template(&self, policy: &str, name: &str) -> bool {
        self.templates.contains_key(name)
            || self
                .chains
                .inventory
                .manifest(policy)
                .is_some_and(|it| it.templates.contains_key(name))
    }

    pub(super) fn phases(&mut self) -> Result<BTreeMap<String, Phase>, Diagnostic> {
        let judges = self
            .written
            .pipeline
            .phases
            .values()
            .filter(|it| it.is(Role::Analysis) || it.is(Role::Review));
        let verdicts = judges
            .filter_map(|it| Some(self.contract(it, it.drain.as_deref()?)?.kind))
            .collect();
        let wider = Wider {
            verdicts,
            unit_limits: self
                .written
                .pipeline
                .phases
                .values()
                .find_map(|it| it.parallelization.as_ref())
                .map(|it| json!(it)),
        };
        let mut phases = BTreeMap::new();
        for (name, phase) in &self.written.pipeline.phases {
            let compiled = match phase.terminal_outcome.filter(|_| phase.is(Role::Terminal)) {
                Some(TerminalOutcome::Success) => Phase::Success,
                Some(TerminalOutcome::Failure) => Phase::Failure,
                None => Phase::Work(Box::new(self.work_phase(name, phase, &wider)?)),
            };
            phases.insert(name.clone(), compiled);
        }
        Ok(phases)
    }

    fn work_phase(
        &mut self,
        name: &str,
        phase: &super::Phase,
        wider: &Wider,
    ) -> Result<WorkPhase, Diagnostic> {
        let (drain, edges) = (
            phase.drain.as_deref().unwrap_or_default(),
            self.written.edges(name, phase),
        );
        let (role, class) = (
            phase.role.map(|it| it.to_string()),
            self.chains.class(drain).to_owned(),
        );
        let is_gate =
            phase.is(Role::Verification) && !["development", "fix"].contains(&class.as_str());
        let gate = phase.verification.as_ref().filter(|it| {
            phase.is(Role::Verification) && it.kind == Some(VerificationKind::Command)
        });
        let parallel = phase
            .parallelization
            .as_ref()
            .filter(|it| it.dispatch_mode == DispatchMode::RalphFanOut && !phase.skip_invocation);
        let fan_out = parallel.map(|it| FanOut {
            workers: it.max_parallel_workers.get().min(JOBS_LIMIT),
            most_units: it.max_work_units.get(),
            build_dirs: it.build_directories.clone(),
        });
        Ok(WorkPhase {
            may_edit: !is_gate
                && !role
                    .iter()
                    .chain([&class])
                    .any(|it| READ_ONLY.contains(&it.as_str())),
            class: self
                .chains
                .capability_class(drain)
                .map_or(class, String::from),
            role,
            is_skipped: phase.skip_invocation,
            questions: questions(phase),
            fan_out,
            checks: phase.checks,
            gate: gate.and_then(|it| {
                let command = it.command.clone()?;
                let timeout_ms = it.timeout.map_or(CHECK_TIME_LIMIT_MS, |it| it.ms);
                Some(Check {
                    name: format!("{name}: {}", ralph_model::text::headline(&command, 80)),
                    command,
                    timeout_ms,
                    advisory: false,
                    retries: 0,
                    at_finish: false,
                    held_out: None,
                })
            }),
            policy: self.policy(phase, drain, wider),
            routers: self.routers(phase, drain, &edges),
            guards: phase.guards.iter().map(|it| plugin(phase, it)).collect(),
            chain: if questions(phase) == Some(0) {
                Chain::default()
            } else {
                self.chain(phase, drain)?
            },
            loop_limit: phase
                .loop_counter()
                .cloned()
                .zip(phase.transitions.on_success.clone())
                .map(|(counter, skip_to)| LoopLimit { counter, skip_to }),
            edges,
            artifact: self
                .contract(phase, drain)
                .filter(|_| questions(phase) != Some(0)),
            clears: phase
                .clear_drains_on_fresh_entry
                .iter()
                .filter_map(|it| self.contracts.kind(it))
                .collect(),
            style: phase.display_style.clone(),
        })
    }

    fn policy(&self, phase: &super::Phase, drain: &str, wider: &Wider) -> PluginUse {
        let (mut policy, pipeline) = (plugin(phase, &policy_name(phase)), &self.written.pipeline);
        let accepts = |target: &Option<String>| {
            *target == phase.transitions.on_success
                || target
                    .as_ref()
                    .is_some_and(|it| pipeline.is_terminal(it, TerminalOutcome::Success))
        };
        let decisions: BTreeMap<_, _> = phase
            .decisions
            .iter()
            .map(|(word, it)| {
                (
                    word,
                    json!({ "target": it.target, "accepts": accepts(&it.target) }),
                )
            })
            .collect();
        let proof = phase.artifact_proof_policy.as_ref();

        let gate = phase
            .verification
            .as_ref()
            .filter(|_| !phase.is(Role::FanoutJoin));
        let own = templates_of(phase).map(|(key, name)| (key, name.as_deref()));
        let templates = [("prompt_template", self.contracts.template(drain))]
            .into_iter()
            .chain(own);
        let templates = templates.map(|(key, name)| {
            (
                key,
                json!(name.filter(|it| self.has_template(&policy.name, it))),
            )
        });
        let keys = [
            (
                "artifact_required",
                json!(
                    phase.artifact_required.or(phase
                        .commit_policy
                        .as_ref()
                        .and_then(|it| it.requires_artifact))
                ),
            ),
            (
                "decisions",
                json!(Some(decisions).filter(|it| !it.is_empty())),
            ),
            ("artifact_proof_policy", json!(proof)),
            ("verdicts", json!(proof.map(|_| &wider.verdicts))),
            ("parallelization", json!(phase.parallelization)),
            (
                "unit_limits",
                json!(
                    wider
                        .unit_limits
                        .as_ref()
                        .filter(|_| self.contracts.kind(drain).as_deref() == Some("plan"))
                ),
            ),
            ("clean_outcome", json!(phase.clean_outcome)),
            ("kind", json!(gate.and_then(|it| it.kind))),
            ("gate_for", json!(gate.and_then(|it| it.gate_for))),
        ];
        for (key, value) in templates
            .chain(keys)
            .filter(|(_, it)| !it.is_null())
            .collect::<Vec<_>>()
        {
            policy.settings[key] = value;
        }
        policy
    }

    fn routers(&self, phase: &super::Phase, drain: &str, edges: &[Edge]) -> Vec<PluginUse> {
        let defaults = DEFAULT_ROUTERS
            .into_iter()
            .filter(|it| !phase.routers.iter().any(|own| own == it));
        let mut routers: Vec<_> = phase
            .routers
            .iter()
            .map(String::as_str)
            .chain(defaults)
            .map(|it| plugin(phase, it))
            .collect();
        // Whoever has said where a failure leads, or how often to retry, wants that and no waiting.
        let has_own_route = edges.iter().any(|it| {
            it.label == Edge::FAILURE && it.target != self.written.pipeline.failed_route()
        });
        let gives_up = has_own_route
            || phase.retry_policy.max_retries.is_some()
            || self.chains.limits_retries(drain);
        let mut usual = self.chains.settings.backoff();
        // An outage does not count against an iteration, so the run stops instead.
        let fails = has_own_route || self.written.graph == Graph::Pipeline;
        let on_outage = if fails { "fail" } else { "stop" };
        usual.extend(gives_up.then(|| ("on_outage".to_owned(), json!(on_outage))));
        for (key, value) in usual {
            let recovery = routers
                .iter_mut()
                .filter(|it| it.name == RECOVERY && it.settings[&key].is_null());
            recovery.for_each(|it| it.settings[&key] = value.clone());
        }
        routers
    }

    fn chain(&mut self, phase: &super::Phase, drain: &str) -> Result<Chain, Diagnostic> {
        let pipeline = &self.written.pipeline;
        let (own, usual) = (phase.retry_policy, pipeline.default_phase_retry_policy);
        let chain = self
            .chains
            .chain_or(drain, usual.max_retries, usual.retry_delay_ms)?;
        let categories = pipeline
            .recovery
            .preserve_session_on_categories
            .as_deref()
            .unwrap_or(&[FailureCategory::Agent]);
        // The session outlasts the other failures anyway, or could not help with them.
        let kinds = categories.iter().flat_map(|it| match it {
            FailureCategory::Agent => &[FailureKind::Agent, FailureKind::Stalled][..],
            FailureCategory::Ambiguous => &[FailureKind::Agent],
            FailureCategory::Environmental
            | FailureCategory::ArtifactValidation
            | FailureCategory::UserConfig => &[],
        });
        Ok(Chain {
            max_retries: own.max_retries.unwrap_or(chain.max_retries),
            retry_delay_ms: own.retry_delay_ms.unwrap_or(chain.retry_delay_ms),
            resumes_after: kinds
                .filter(|_| own.retry_in_session.or(usual.retry_in_session) == Some(true))
                .copied()
                .collect(),
            ..chain
        })
    }

    fn contract(&self, phase: &super::Phase, drain: &str) -> Option<Contract> {
        let contract = match phase.role.filter(|_| phase.policy.is_none()) {
            Some(Role::Commit) => self.contracts.of_kind(drain, "commit_message"),
            Some(Role::CommitCleanup) => self.contracts.of_kind(drain, "commit_cleanup"),
            Some(Role::Review) => self.contracts.of_kind(drain, "issues"),
            Some(Role::Verification) => {
                let kind = self
                    .contracts
                    .kind(drain)
                    .unwrap_or_else(|| format!("{}_verification", drain.replace(['/', '.'], "_")));
                Contract {
                    schema: Value::Bool(true),
                    ..self.contracts.of_kind(drain, &kind)
                }
            }
            Some(Role::Execution) => self.contracts.contract(drain, &[])?,
            _ => self
                .contracts
                .contract(drain, &Vec::from_iter(phase.decisions.keys()))?,
        };
        let history = phase
            .artifact_history
            .as_ref()
            .filter(|it| it.enabled)
            .map(|it| History {
                directory: [HISTORY_DIR, &contract.kind].iter().collect(),
                clears: it.clear_on_fresh_entry != Some(false),
            });
        Some(Contract {
            history,
            ..contract
        })
    }
}

pub(super) fn policy_name(phase: &super::Phase) -> String {
    let role = phase.role.map(|it| {
        if it == Role::FanoutJoin {
            Role::Verification
        } else {
            it
        }
    });
    phase
        .policy
        .clone()
        .or(role.map(|it| it.to_string().replace('_', "-")))
        .unwrap_or_default()
}

pub(super) fn questions(phase: &super::Phase) -> Option<u32> {
    let runs_commands = phase.is(Role::Verification)
        && phase
            .verification
            .as_ref()
            .is_some_and(|it| it.kind == Some(VerificationKind::Command));
    match phase.policy {
        _ if phase.skip_invocation => Some(0),
        Some(_) => None,
        None => Some(u32::from(!runs_commands && !phase.is(Role::FanoutJoin))),
    }
}

pub(super) fn templates_of(phase: &super::Phase) -> [(&'static str, &Option<String>); 3] {
    [
        ("prompt_template", &phase.prompt_template),
        ("loopback_prompt_template", &phase.loopback_prompt_template),
        ("continuation_template", &phase.continuation_template),
    ]
}

fn plugin(phase: &super::Phase, name: &str) -> PluginUse {
    PluginUse {
        name: name.to_owned(),
        settings: json!(phase.settings.get(name).cloned().unwrap_or_default()),
    }
}
