//! The workflows of one phase, which ask an agent for one artifact: a PRD, a task, or a commit
//! message.

use std::path::Path;

use ralph_model::{
    Chain, Committer, Contract, Diagnostic, Edge, Phase, PluginUse, WorkPhase, Workflow,
};
use serde_json::{Value, json};

use super::builder::{Builder, Purpose};
use crate::contracts;
use crate::pipeline::RECOVERY_ROUTER;
use crate::retries::Retries;
use crate::templates::{add_missing, bundled};

/// The guide to writing a PRD, for `ralph prd` and for the PRD skill that `ralph` installs for
/// agents.
pub const PRD_GUIDE: &str = include_str!("../../defaults/prompts/prd-guide.md");

const SUCCESS: &str = "complete";
const FAILURE: &str = "failed";

/// Returns the workflow in which `chain` writes a PRD to `out`.
pub(crate) fn prd(
    mut builder: Builder,
    request: String,
    out: &Path,
    chain: Chain,
) -> Result<Workflow, Diagnostic> {
    let schema = include_str!("../../defaults/artifacts/prd.json");
    let contract = Contract {
        kind: "prd".to_owned(),
        path: out.display().to_string(),
        schema: serde_json::from_str(schema).unwrap_or_default(),
        handoff_path: None,
        handoff_template: String::new(),
        is_deliverable: true,
        history: None,
    };
    let policy = plugin("execution", json!({ "prompt_template": "prd.jinja" }));
    let mut workflow = build(&mut builder, "prd", request, (policy, chain, contract))?;
    workflow.guards.clear();
    let defaults = [bundled!("prd.jinja"), bundled!("prd-guide.md")];
    add_missing(&mut workflow.templates, defaults);
    if let Some(directory) = out.parent()
        && !directory.starts_with(&builder.project.root)
    {
        workflow.sandbox.write.push(directory.to_owned());
    }
    Ok(workflow)
}

/// Returns the workflow that turns an idea into a task.
pub(crate) fn task_from_idea(mut builder: Builder, idea: String) -> Result<Workflow, Diagnostic> {
    let declared = contracts::read_valid(builder.project, builder.warnings)?;
    // The empty name is no drain's, so the contract is found by its type alone.
    let mut contract = declared.of_kind("", "product_spec");
    let default_handoff = ".agent/tmp/PRODUCT_SPEC.md".to_owned();
    contract.handoff_path.get_or_insert(default_handoff);
    let retries = Retries::default();
    let chain = builder.chains(Purpose::Run).build("planning", retries)?;
    let policy = plugin("execution", json!({ "prompt_template": "spec.jinja" }));
    let mut workflow = build(&mut builder, "spec", idea, (policy, chain, contract))?;
    workflow.guards.clear();
    add_missing(&mut workflow.templates, [bundled!("spec.jinja")]);
    Ok(workflow)
}

/// Returns the workflow that writes a message for the user's uncommitted changes. It works in
/// place, since those changes are what it commits. Guards and hooks apply. Without `should_commit`,
/// it only writes the message.
pub(crate) fn message(mut builder: Builder, should_commit: bool) -> Result<Workflow, Diagnostic> {
    let settings = builder.settings;
    let has_chain = |drain: &&str| settings.agent_drains.contains_key(*drain);
    let drain = ["commit", "development_commit"].into_iter().find(has_chain);
    let drain = drain.unwrap_or("commit");
    let retries = Retries::default();
    let mut chain = builder.chains(Purpose::Run).build(drain, retries)?;
    chain.agents.retain(|agent| {
        let entry = settings.agents.get(&agent.name);
        entry.and_then(|it| it.can_commit).unwrap_or(true)
    });
    if chain.agents.is_empty() {
        let message = "every agent of the commit chain has `can_commit = false`";
        return Err(Diagnostic::new(message, "Name another with `--agent`."));
    }
    let declared = contracts::read_valid(builder.project, builder.warnings)?;
    let contract = declared.of_kind(drain, "commit_message");
    let task = "The author has made these changes by hand, and wants them committed as they are.";
    let parts = (plugin("commit", json!({})), chain, contract);
    let mut workflow = build(&mut builder, "commit", task.to_owned(), parts)?;
    workflow.adopts_changes = true;
    workflow.in_place = true;
    if should_commit {
        workflow.committer = Committer::Ralph;
    }
    Ok(workflow)
}

/// Returns a workflow with no checks, whose one phase hands in an artifact. Its agent's edits are
/// not kept.
fn build(
    builder: &mut Builder,
    name: &str,
    task: String,
    (policy, chain, contract): (PluginUse, Chain, Contract),
) -> Result<Workflow, Diagnostic> {
    let mut workflow = builder.base(task)?;
    builder.settings_report.finish(builder.warnings)?;
    let recovery = plugin(RECOVERY_ROUTER, builder.settings.backoff().into());
    let work = WorkPhase {
        policy,
        // The `declared` router takes the edge that the outcome names.
        routers: vec![plugin("declared", json!({})), recovery],
        chain,
        edges: vec![edge("success", SUCCESS), edge(Edge::FAILURE, FAILURE)],
        artifact: Some(contract),
        // The class only picks the agent's tools.
        class: "planning".to_owned(),
        ..WorkPhase::default()
    };
    let phases = [
        (name, Phase::Work(Box::new(work))),
        (SUCCESS, Phase::Success),
        (FAILURE, Phase::Failure),
    ];
    workflow.phases = phases.map(|(name, phase)| (name.into(), phase)).into();
    workflow.entry = name.into();
    // A terminal as the failed route means that the failed phase is entered again.
    workflow.failed_route = FAILURE.into();
    workflow.checks.clear();
    Ok(workflow)
}

fn edge(label: &str, target: &str) -> Edge {
    Edge {
        label: label.to_owned(),
        target: target.into(),
        declaration: label.to_owned(),
        ..Edge::default()
    }
}

fn plugin(name: &str, settings: Value) -> PluginUse {
    let name = name.to_owned();
    PluginUse { name, settings }
}
