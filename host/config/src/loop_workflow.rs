//! The workflow of a loop.

use ralph_model::{Committer, Diagnostic, Note, Repeat, Workflow};
use serde_json::json;

use crate::pipeline::{CYCLE_BUDGET, Graph, IterationSettings};
use crate::{Configuration, Inventory, LoopFlags, review};

/// How much of the memory goes into a prompt, in bytes.
const MEMORY_LIMIT: u64 = 24 << 10;

impl Configuration {
    pub fn loop_workflow(
        &mut self,
        task: String,
        flags: &LoopFlags,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        let settings = IterationSettings {
            repeat: Repeat {
                counter: CYCLE_BUDGET.to_owned(),
                cap_is_goal: false,
                pause_ms: flags.delay_seconds.saturating_mul(1000),
                max_idle_iterations: self.settings.max_idle_iterations(),
                max_same_failures: self.settings.max_same_failures(),
                last_terminal: None,
                backlog: None,
            },
            max_iterations: flags.max_iterations.saturating_sub(flags.done_before),
            policy: "memory-loop",
            policy_settings: json!({
                "done_before": flags.done_before,
                "max_iterations": flags.max_iterations,
                "memory_path": flags.memory,
                "commits": flags.commit,
            }),
            max_retries: None,
            retry_delay_ms: None,
        };
        let memory = Note {
            path: flags.memory.clone(),
            prompt_limit: MEMORY_LIMIT,
        };
        let mut workflow = self.iteration_workflow(Graph::Loop, task, settings, inventory)?;
        review::apply(
            &mut workflow,
            review::is_on_for_loops(&self.settings),
            &self.settings,
        );
        Ok(Workflow {
            committer: if flags.commit {
                Committer::Ralph
            } else {
                Committer::Agents
            },
            notes: [("memory".to_owned(), memory)].into(),
            ..workflow
        })
    }
}
