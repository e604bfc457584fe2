//! Compiles the graph of a story or a loop, and adds what flags and settings say.

use ralph_model::{CounterSpec, Diagnostic, Phase, Repeat, WorkPhase, Workflow};
use serde_json::{Value, json};

use super::compile::{RECOVERY, templates_of};
use super::layers::Written;
use super::policy::Compiled;
use super::{CYCLE_BUDGET, Graph};
use crate::document::key;
use crate::report::Report;
use crate::single_phase::DRAIN;
use crate::{Configuration, Inventory};

/// What flags and settings say about a story build or a loop.
pub(crate) struct IterationSettings {
    /// Its `last_terminal` is left for the graph to give.
    pub repeat: Repeat,
    pub max_iterations: u32,
    /// The policy that does an iteration's work. The fields below are for its phases.
    pub policy: &'static str,
    pub policy_settings: Value,
    /// These beat the chain's, but not a phase's own `retry_policy`.
    pub max_retries: Option<u32>,
    pub retry_delay_ms: Option<u64>,
}

impl Configuration {
    /// The workflow of a run that goes through `graph` once in each iteration.
    pub(crate) fn iteration_workflow(
        &mut self,
        graph: Graph,
        task: String,
        settings: IterationSettings,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        let Compiled {
            mut workflow,
            written,
            ..
        } = self.compile(graph, task, inventory, true)?;
        let mut report = Report::default();
        for (name, phase) in &mut workflow.phases {
            if let Phase::Work(work) = phase
                && work.policy.name == settings.policy
            {
                settings.warn_of_idle_keys(&written, name, &mut report);
                settings.apply(&written.pipeline.phases[name], work);
            }
        }
        report.hand_over_warnings(&mut self.warnings);

        let budget = CounterSpec {
            cap: settings.max_iterations,
            is_budget: true,
        };
        workflow.counters.insert(CYCLE_BUDGET.to_owned(), budget);
        let last_terminal = written
            .pipeline
            .terminal_phase
            .filter(|_| graph == Graph::Loop);
        workflow.repeat = Some(Repeat {
            last_terminal,
            ..settings.repeat
        });
        Ok(workflow)
    }
}

impl IterationSettings {
    fn apply(&self, written: &super::Phase, work: &mut WorkPhase) {
        // The drain's artifact and class are those of a pipeline's phase. This policy always edits,
        // and its agent answers with a signal.
        work.artifact = None;
        if written.drain.as_deref() == Some(DRAIN) {
            work.class = DRAIN.to_owned();
            work.may_edit = true;
        }
        if let Some(settings) = work.policy.settings.as_object_mut() {
            settings.shift_remove("decisions");
            settings.extend(
                self.policy_settings
                    .as_object()
                    .cloned()
                    .unwrap_or_default(),
            );
        }

        let own = written.retry_policy;
        let chain = &mut work.chain;
        chain.max_retries = own
            .max_retries
            .or(self.max_retries)
            .unwrap_or(chain.max_retries);
        chain.retry_delay_ms = own
            .retry_delay_ms
            .or(self.retry_delay_ms)
            .unwrap_or(chain.retry_delay_ms);
        // Whoever limits the retries wants no waiting.
        let on_outage = if self.max_retries.is_some() {
            "stop"
        } else {
            "wait"
        };
        for router in work.routers.iter_mut().filter(|it| it.name == RECOVERY) {
            if router.settings["on_outage"].is_null() {
                router.settings["on_outage"] = json!(on_outage);
            }
        }
    }

    fn warn_of_idle_keys(&self, written: &Written, phase: &str, report: &mut Report) {
        let mut warn = |key, why| {
            if written.document.is_users(&key) {
                report.no_effect(written.document.name_at(key), why);
            }
        };
        for (name, _) in self.policy_settings.as_object().into_iter().flatten() {
            warn(
                key!["phases", phase, "settings", self.policy, name],
                ": the run sets it",
            );
        }
        for (name, _) in templates_of(&written.pipeline.phases[phase]) {
            warn(
                key!["phases", phase, name],
                ": the phase's policy has its own prompt",
            );
        }
    }
}
