//! Asks for a plan or for work, and refuses it until its artifact is valid and the checks pass.

use ralph_plugin_sdk::{
    Outcome, Phase, Policy, ReceiptSection, Run, Since, Stop, Submission, export_policy,
};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Settings {
    prompt_template: Option<String>,
    /// For work that an analysis sent back.
    loopback_prompt_template: Option<String>,
    /// For a pass that builds on the run's earlier changes.
    continuation_template: Option<String>,
    artifact_required: Option<bool>,
}

struct Execution;

impl Policy for Execution {
    fn execute(phase: &Phase) -> Result<Outcome, Stop> {
        let run = phase.run();
        let settings: Settings = run.settings_as()?;
        let changed: Vec<_> = run.changes(Since::Run).into_iter().map(|file| file.path).collect();
        let default = if phase.may_edit() { "developer_iteration.jinja" } else { "planning.jinja" };
        let template = (settings.loopback_prompt_template.filter(|_| run.feedback().is_some()))
            .or(settings.continuation_template.filter(|_| !changed.is_empty()))
            .or(settings.prompt_template);
        phase.ask(template.as_deref().unwrap_or(default), &json!({ "changed_files": changed }))?;

        let is_required =
            settings.artifact_required != Some(false) && !follows_empty_plan(phase, &run);
        let artifact = loop {
            let (artifact, artifact_fault) = match phase.collect_artifact() {
                Submission::Accepted(json) => (serde_json::from_str(&json).ok(), None),
                Submission::Invalid(fault) => (None, Some(fault)),
                Submission::Missing(fault) => (None, Some(fault).filter(|_| is_required)),
                Submission::NotWanted => (None, None),
            };
            let check_faults = phase.may_edit().then(|| phase.check_failures()).flatten();
            let faults: Vec<_> = check_faults.into_iter().chain(artifact_fault).collect();
            if faults.is_empty() {
                break artifact.unwrap_or(Value::Null);
            }
            phase.refuse(&faults.join("\n\n"))?;
        };
        Ok(conclude(phase, &artifact))
    }
}

/// With nothing planned there is no work to report on.
fn follows_empty_plan(phase: &Phase, run: &Run) -> bool {
    let plan = phase.may_edit().then(|| run.artifact("plan")).flatten();
    plan.and_then(|json| serde_json::from_str(&json).ok()).is_some_and(|plan| is_empty_plan(&plan))
}

fn is_empty_plan(artifact: &Value) -> bool {
    let length = |key: &str| artifact[key].as_array().map(Vec::len);
    artifact["noop"] == true
        || (length("steps") == Some(0) && length("work_units").unwrap_or(0) == 0)
}

fn conclude(phase: &Phase, artifact: &Value) -> Outcome {
    let summary = artifact["summary"].as_str();
    if is_empty_plan(artifact) {
        return Outcome::decided("noop", summary.unwrap_or("nothing is left to do"));
    }
    if let Some(summary) = summary.filter(|_| phase.may_edit()) {
        phase.report(ReceiptSection::Outcome, summary);
    }
    if artifact["status"] == "partial" {
        let left = artifact["next_steps"].as_str().unwrap_or("it did not say what is left");
        phase.report(ReceiptSection::Review, &format!("The agent called its work partial: {left}"));
    }
    for point in artifact["reviewer_focus"].as_array().into_iter().flatten() {
        phase.report(ReceiptSection::Review, point.as_str().unwrap_or_default());
    }
    Outcome::success(match (artifact["steps"].as_array().map(Vec::len), summary) {
        (Some(1), _) => "a plan of 1 step".to_owned(),
        (Some(steps), _) => format!("a plan of {steps} steps"),
        (None, summary) => summary.unwrap_or("done").to_owned(),
    })
}

export_policy!(Execution);
