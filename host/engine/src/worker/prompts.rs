//! Fills a policy's prompt templates. `docs/pipeline.md` lists the variables.

use ralph_artifact::templates;
use ralph_model::ports::Rendered;
use ralph_model::text::list;
use ralph_model::{Check, Diagnostic, Halt, WorkPhase};
use serde_json::{Map, Value, json};

use super::{Worker, artifacts, checks, review};

/// Fills the template `name`, with the policy's `values` laid over the usual variables.
pub(super) fn render(
    worker: &mut Worker,
    work: &WorkPhase,
    name: &str,
    values: &Value,
) -> Result<Rendered, Halt> {
    let mut variables = variables(worker, work)?;
    if work.is_review() {
        variables["evidence"] = review::evidence(worker)?;
    }
    if let (Some(variables), Some(values)) = (variables.as_object_mut(), values.as_object()) {
        variables.extend(values.clone());
    }
    let workflow = worker.workflow();
    let users = workflow.templates.get(name).cloned();
    let context = worker.context();
    let policy = work.policy.name.clone();
    let find = move |name: &str| match workflow.templates.get(name) {
        Some(source) => Some(source.clone()),
        None => context.plugins.template(&policy, name),
    };
    let mut prompt = match templates::render(find.clone(), name, &variables) {
        Ok(prompt) => prompt,
        Err(error) => return Ok(Rendered::Failed(Diagnostic::from_error(&error).message)),
    };
    // A user's template may have been written for another tool, and so know neither our variables
    // nor how to hand an artifact in. What it leaves out is added.
    if work.artifact.is_some()
        && let Some(source) = users
    {
        let unknown = list(templates::unknown_variables(&source, &variables));
        let lacks = |value: &Value| !prompt.contains(value.as_str().unwrap_or_default());
        let mut parts = Vec::new();
        if !unknown.is_empty() {
            let remark = format!("The template `{name}` uses {unknown}, which ralph leaves empty.");
            worker.note_in_receipt(remark)?;
            parts.extend(lacks(&variables["task"]).then_some("task.jinja"));
        }
        parts.extend(lacks(&variables["artifact"]["path"]).then_some("submit.jinja"));
        for part in parts {
            if let Ok(text) = templates::render(find.clone(), part, &variables) {
                prompt += &format!("\n\n{text}");
            }
        }
    }
    Ok(Rendered::Text(prompt + "\n"))
}

/// Returns the variables that every template gets.
fn variables(worker: &Worker, work: &WorkPhase) -> Result<Value, Halt> {
    let workflow = worker.workflow();
    let mut artifacts = Map::new();
    let mut handoffs = Map::new();
    for contract in workflow.contracts() {
        if let Some(content) = artifacts::latest(worker, &contract.kind)? {
            let handoff = templates::handoff(contract, &content);
            handoffs.insert(contract.kind.clone(), handoff.into());
            artifacts.insert(contract.kind.clone(), content);
        }
    }
    let artifact = work.artifact.as_ref().map(|contract| {
        json!({
            "type": contract.kind,
            "path": worker.files().absolute(contract.path.as_ref()).display().to_string(),
            "schema": contract.schema.to_string(),
            "history": artifacts::earlier_versions(worker, contract),
        })
    });
    let state = worker.state();
    let describe = |check: &Check| {
        let report = state.checks.reports.get(&check.name);
        let failed = report.filter(|report| !report.passed);
        json!({
            "name": check.name,
            "command": check.shown_command(),
            "advisory": check.advisory,
            "failure": failed.map(|report| &report.output_tail),
        })
    };
    let tree = &worker.env().tree;
    let base_commit = if worker.state().story().is_some() {
        tree.accepted_commit()
    } else {
        tree.base_commit()
    };
    Ok(json!({
        "task": worker.task().trim(),
        "phase": worker.phase_name(),
        "feedback": state.feedback,
        "check_rule": work.checks,
        "checks": checks::active(worker).iter().map(describe).collect::<Vec<_>>(),
        "counters": state.path.counters.with_caps(&workflow.counters),
        "base_commit": base_commit,
        "artifact": artifact,
        "artifacts": artifacts,
        "handoffs": handoffs,
    }))
}
