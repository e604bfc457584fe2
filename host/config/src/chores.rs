//! Workflows that ask an agent for one thing: a commit message, or a task.

use ralph_model::{Committer, Diagnostic, Workflow};
use serde_json::json;

use crate::single_phase::{once, plugin};
use crate::{Configuration, Inventory};

impl Configuration {
    /// The user's uncommitted changes count as the run's. It works in place, since those changes
    /// are what it commits. Guards and hooks apply, and no check.
    pub fn message_workflow(
        &mut self,
        commits: bool,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        let is_bound = |drain: &str| self.settings.agent_drains.contains_key(drain);
        let drain = if is_bound("development_commit") && !is_bound("commit") {
            "development_commit"
        } else {
            "commit"
        };
        let mut chain = self.chains(inventory).chain(drain)?;
        chain.agents.retain(|it| {
            self.settings
                .agents
                .get(&it.name)
                .is_none_or(|it| it.can_commit != Some(false))
        });
        if chain.agents.is_empty() {
            return Err(Diagnostic::new(
                "every agent of the commit chain has `can_commit = false`",
                "Name another with `--agent`.",
            ));
        }
        let work = once(
            plugin("commit", json!({})),
            chain,
            self.read_contracts()?.of_kind(drain, "commit_message"),
        );
        let task =
            "The author has made these changes by hand, and wants them committed as they are.";
        Ok(Workflow {
            checks: Vec::new(),
            committer: if commits {
                Committer::Ralph
            } else {
                Committer::Nobody
            },
            adopts_changes: true,
            in_place: true,
            ..self.around("commit", work, task.to_owned(), inventory)?
        })
    }

    pub fn spec_workflow(
        &mut self,
        idea: String,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        if !self.settings.flags.names_agents() {
            self.settings
                .flags
                .agents
                .extend(self.settings.prompt_helper.agent.clone());
        }
        let mut contract = self.read_contracts()?.of_kind("", "product_spec");
        contract
            .handoff_path
            .get_or_insert_with(|| ".agent/tmp/PRODUCT_SPEC.md".to_owned());
        let work = once(
            plugin("execution", json!({ "prompt_template": "spec.jinja" })),
            self.chains(inventory).chain("planning")?,
            contract,
        );
        let mut workflow = Workflow {
            checks: Vec::new(),
            guards: Vec::new(),
            ..self.around("spec", work, idea, inventory)?
        };
        workflow
            .templates
            .entry("spec.jinja".to_owned())
            .or_insert_with(|| include_str!("../defaults/prompts/spec.jinja").to_owned());
        Ok(workflow)
    }
}
