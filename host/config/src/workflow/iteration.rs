//! What story builds and loops share: a graph that the run goes through once in each iteration.

use ralph_model::{CounterSpec, Diagnostic, Phase, Repeat, WorkPhase, Workflow};
use serde_json::{Value, json};

use super::builder::{Builder, Purpose};
use crate::agents::drains::DEVELOPMENT;
use crate::document::{Report, Reporter, key};
use crate::pipeline::{CYCLE_BUDGET, Graph, PhaseSpec, RECOVERY_ROUTER};
use crate::retries::Retries;
use crate::settings::Settings;

/// What flags and settings add to the graph of a story or a loop.
pub(super) struct IterationSettings {
    pub graph: Graph,
    /// How the graph is repeated. Its `last_terminal` is taken from the graph.
    pub repeat: Repeat,
    pub max_iterations: u32,
    /// The policy that does an iteration's work. The fields below are for its phases.
    pub policy: &'static str,
    /// An object whose keys override the policy's settings.
    pub policy_settings: Value,
    /// Retries that override the chain's, but not a phase's own `retry_policy`.
    pub retries: Retries,
}

/// Returns the way to repeat a graph as far as the settings decide it.
pub(super) fn repeat(settings: &Settings) -> Repeat {
    let max_idle_iterations = settings.general.max_idle_iterations.unwrap_or(4);
    // Turning off the limit on idle iterations turns off every stop for lack of progress.
    let default_failures = if max_idle_iterations == 0 { 0 } else { 3 };
    let max_same_failures = settings.general.max_same_failures;
    Repeat {
        counter: CYCLE_BUDGET.to_owned(),
        cap_is_goal: false,
        pause_ms: 0,
        max_idle_iterations,
        max_same_failures: max_same_failures.unwrap_or(default_failures),
        last_terminal: None,
        backlog: None,
    }
}

impl IterationSettings {
    /// Compiles the graph, and applies these settings to it.
    pub(super) fn build(
        mut self,
        builder: &mut Builder,
        task: String,
    ) -> Result<Workflow, Diagnostic> {
        let compiled = builder.compile(self.graph, task, Purpose::Run)?;
        let pipeline = compiled.file.pipeline;
        let mut workflow = compiled.workflow;
        let mut report = Report::default();
        let mut reporter = Reporter::new(&compiled.file.document, &mut report);
        for (name, phase) in &mut workflow.phases {
            if let Phase::Work(work) = phase
                && work.policy.name == self.policy
            {
                let spec = &pipeline.phases[name.as_str()];
                self.warn_of_overridden_keys(name, spec, &mut reporter);
                self.apply(spec, work);
            }
        }
        report.move_warnings(builder.warnings);

        let budget = CounterSpec {
            cap: self.max_iterations,
            is_budget: true,
        };
        workflow.counters.insert(CYCLE_BUDGET.to_owned(), budget);
        if self.graph == Graph::Loop {
            self.repeat.last_terminal = pipeline.terminal_phase.map(Into::into);
        }
        workflow.repeat = Some(self.repeat);
        Ok(workflow)
    }

    fn apply(&self, spec: &PhaseSpec, work: &mut WorkPhase) {
        // The drain's artifact and class are meant for a pipeline's phase. This policy always
        // edits, and its agent answers with a signal.
        work.artifact = None;
        if spec.drain() == DEVELOPMENT {
            work.class = DEVELOPMENT.to_owned();
            work.may_edit = true;
        }
        if let Value::Object(settings) = &mut work.policy.settings
            && let Value::Object(overrides) = &self.policy_settings
        {
            settings.shift_remove("decisions");
            settings.extend(overrides.clone());
        }
        self.retries.apply(&mut work.chain);
        spec.retry_policy.retries().apply(&mut work.chain);
        // A user who limits the retries wants no waiting.
        let waits = self.retries.max.is_none();
        for router in &mut work.routers {
            if router.name == RECOVERY_ROUTER && router.settings["on_outage"].is_null() {
                router.settings["on_outage"] = json!(if waits { "wait" } else { "stop" });
            }
        }
    }

    fn warn_of_overridden_keys(&self, phase: &str, spec: &PhaseSpec, reporter: &mut Reporter) {
        for (name, _) in self.policy_settings.as_object().into_iter().flatten() {
            let key = key!["phases", phase, "settings", self.policy, name];
            reporter.no_effect_if_written(&key, ": the run sets it");
        }
        for (name, _) in spec.templates() {
            let why = ": the phase's policy has its own prompt";
            reporter.no_effect_if_written(&key!["phases", phase, name], why);
        }
    }
}
