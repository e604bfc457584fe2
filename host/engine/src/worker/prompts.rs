//! Fills a policy's prompt templates. `docs/pipeline.md` lists the variables.

use ralph_artifact::templates;
use ralph_model::text::list;
use ralph_model::{Check, Diagnostic, Halt, WorkPhase};
use serde_json::{Map, Value, json};

use super::{Worker, artifacts, checks, review};

/// Renders a prompt. The inner error is for the policy: the template is missing or broken.
pub(super) fn render(
    worker: &mut Worker,
    work: &WorkPhase,
    name: &str,
    values: &Value,
) -> Result<Result<String, String>, Halt> {
    let mut variables = variables(worker, work)?;
    if review::is_review(work) {
        variables["evidence"] = review::evidence(worker)?;
    }
    if let (Some(variables), Some(values)) = (variables.as_object_mut(), values.as_object()) {
        variables.extend(values.clone());
    }
    let workflow = worker.workflow();
    let users = workflow
        .templates
        .get(name)
        .filter(|_| work.artifact.is_some())
        .cloned();
    let context = worker.context();
    let policy = work.policy.name.clone();
    let find = move |name: &str| {
        workflow
            .templates
            .get(name)
            .cloned()
            .or_else(|| context.plugins.template(&policy, name))
    };
    let rendered = templates::render(find.clone(), name, &variables)
        .map_err(|error| Diagnostic::from_error(&error).message);
    let (Ok(prompt), Some(source)) = (&rendered, users) else {
        return Ok(rendered.map(|prompt| prompt + "\n"));
    };
    // A template that was written for another tool knows neither our variables nor how to hand in.
    let unknown = templates::unknown_variables(&source, &variables);
    let lacks = |value: &Value| !prompt.contains(value.as_str().unwrap_or_default());
    let mut parts = Vec::new();
    if !unknown.is_empty() {
        let unknown = list(&unknown);
        worker.tell_reviewer(format!(
            "The template `{name}` uses {unknown}, which ralph leaves empty."
        ))?;
        parts.extend(lacks(&variables["task"]).then_some("task.jinja"));
    }
    parts.extend(lacks(&variables["artifact"]["path"]).then_some("submit.jinja"));
    let added = parts
        .into_iter()
        .flat_map(|part| templates::render(find.clone(), part, &variables));
    Ok(Ok(added.fold(prompt.clone(), |prompt, part| {
        format!("{prompt}\n\n{part}")
    }) + "\n"))
}

fn variables(worker: &Worker, work: &WorkPhase) -> Result<Value, Halt> {
    let workflow = worker.workflow();
    let mut artifacts = Map::new();
    let mut handoffs = Map::new();
    for contract in workflow.contracts() {
        if let Some(content) = artifacts::latest(worker, &contract.kind)? {
            handoffs.insert(
                contract.kind.clone(),
                templates::handoff(contract, &content).into(),
            );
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
        let failed = state
            .checks()
            .report(&check.name)
            .filter(|report| !report.passed);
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
        "feedback": state.feedback(),
        "check_rule": work.checks,
        "checks": checks::active(&workflow, worker).into_iter().map(describe).collect::<Vec<_>>(),
        "counters": state.path().counters().with_caps(&workflow.counters),
        "base_commit": base_commit,
        "artifact": artifact,
        "artifacts": artifacts,
        "handoffs": handoffs,
    }))
}
