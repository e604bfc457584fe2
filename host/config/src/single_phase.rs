//! The workflows that ask an agent for one artifact, such as a PRD.

use std::path::Path;

use ralph_model::{Chain, Contract, Diagnostic, Edge, Phase, PluginUse, WorkPhase, Workflow};
use serde_json::{Value, json};

use crate::{Configuration, Inventory, StorySettings, agent_choice};

/// How to write a PRD, for `ralph prd` and for the skill.
pub const PRD_GUIDE: &str = include_str!("../defaults/stories/prd-guide.md");

/// The drain of loops and of the story commands.
pub(crate) const DRAIN: &str = "development";
const SUCCESS: &str = "complete";
const FAILURE: &str = "failed";

impl Configuration {
    /// The chain of the story commands. `command_variables` may hold a shell line to use.
    pub fn story_chain(
        &mut self,
        story: &StorySettings,
        command_variables: &[&str],
        inventory: &dyn Inventory,
    ) -> Result<Chain, Diagnostic> {
        agent_choice::apply(
            &self.project,
            &mut self.settings,
            story,
            command_variables,
            &inventory.adapters(),
        )?;
        let mut chain = self.chains(inventory).chain(DRAIN)?;
        let limits_retries = self.chains(inventory).limits_retries(DRAIN);
        let usual_retries = if limits_retries { chain.max_retries } else { 2 };
        chain.max_retries = story.max_retries()?.unwrap_or(usual_retries);
        chain.retry_delay_ms = story.retry_delay_ms()?.unwrap_or(chain.retry_delay_ms);
        Ok(chain)
    }

    pub fn prd_workflow(
        &mut self,
        request: String,
        story: &StorySettings,
        out: &Path,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        let contract = Contract {
            kind: "prd".to_owned(),
            path: out.display().to_string(),
            schema: serde_json::from_str(include_str!("../defaults/artifacts/prd.json"))
                .unwrap_or_default(),
            handoff_path: None,
            handoff_template: String::new(),
            is_deliverable: true,
            history: None,
        };
        let chain = self.story_chain(story, &["PRD_AGENT_CMD", "AGENT_CMD"], inventory)?;
        let work = once(
            plugin("execution", json!({ "prompt_template": "prd.jinja" })),
            chain,
            contract,
        );
        let mut workflow = Workflow {
            checks: Vec::new(),
            guards: Vec::new(),
            ..self.around("prd", work, request, inventory)?
        };
        for (name, text) in [
            ("prd.jinja", include_str!("../defaults/prompts/prd.jinja")),
            ("prd-guide.md", PRD_GUIDE),
        ] {
            workflow
                .templates
                .entry(name.to_owned())
                .or_insert_with(|| text.to_owned());
        }
        workflow.sandbox.write.extend(
            out.parent()
                .filter(|it| !it.starts_with(&story.root))
                .map(Path::to_owned),
        );
        Ok(workflow)
    }

    pub(crate) fn around(
        &mut self,
        name: &str,
        mut work: WorkPhase,
        task: String,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        let recovery = work
            .routers
            .last_mut()
            .and_then(|it| it.settings.as_object_mut());
        recovery
            .into_iter()
            .for_each(|it| it.extend(self.settings.backoff()));
        let phases = [
            (name, Phase::Work(Box::new(work))),
            (SUCCESS, Phase::Success),
            (FAILURE, Phase::Failure),
        ];
        Ok(Workflow {
            entry: name.to_owned(),
            phases: phases.map(|(name, phase)| (name.to_owned(), phase)).into(),
            failed_route: FAILURE.to_owned(),
            ..self.common(task, inventory)?
        })
    }
}

/// A phase that hands in one artifact, and changes nothing.
pub(crate) fn once(policy: PluginUse, chain: Chain, contract: Contract) -> WorkPhase {
    WorkPhase {
        policy,
        routers: vec![plugin("declared", json!({})), plugin("recovery", json!({}))],
        chain,
        edges: vec![edge("success", SUCCESS), edge(Edge::FAILURE, FAILURE)],
        artifact: Some(contract),
        class: "planning".to_owned(),
        ..WorkPhase::default()
    }
}

fn edge(label: &str, target: &str) -> Edge {
    Edge {
        label: label.to_owned(),
        target: target.to_owned(),
        declaration: label.to_owned(),
        ..Edge::default()
    }
}

pub(crate) fn plugin(name: &str, settings: Value) -> PluginUse {
    PluginUse {
        name: name.to_owned(),
        settings,
    }
}
