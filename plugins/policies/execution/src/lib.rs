//! Asks for a plan or for work, and refuses it until its artifact is valid and the checks pass.

mod fan_out;
mod proof;
mod units;

use ralph_plugin_sdk::{
    Outcome, Phase, Policy, ReceiptSection, Since, Stop, Submission, export_policy, is_empty_plan,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::proof::{Demands, ProofPolicy};

/// This plugin's settings.
#[derive(Deserialize)]
struct Settings {
    prompt_template: Option<String>,
    /// The template for work that an analysis has sent back.
    loopback_prompt_template: Option<String>,
    /// The template for a pass that builds on the run's earlier changes.
    continuation_template: Option<String>,
    artifact_required: Option<bool>,
    artifact_proof_policy: Option<ProofPolicy>,
    /// The types of artifact that can send work back.
    #[serde(default)]
    verdicts: Vec<String>,
    parallelization: Option<Value>,
    /// The limits on a plan's work units, in a pipeline that has parallel work.
    unit_limits: Option<units::Limits>,
}

struct Execution;

impl Policy for Execution {
    fn execute(phase: &Phase) -> Result<Outcome, Stop> {
        let run = phase.run();
        let settings: Settings = run.settings_as()?;
        if let Some(joined) = fan_out::join(phase, &run) {
            return Ok(joined);
        }
        let unit = run.item();
        let changed: Vec<_> = run
            .changes(Since::Run)
            .into_iter()
            .map(|file| file.path)
            .collect();
        let default = if phase.may_edit() {
            "developer_iteration.jinja"
        } else {
            "planning.jinja"
        };
        let template = (settings
            .loopback_prompt_template
            .filter(|_| run.feedback().is_some()))
        .or(settings
            .continuation_template
            .filter(|_| !changed.is_empty()))
        .or(settings.prompt_template);
        let demands = settings
            .artifact_proof_policy
            .filter(|_| unit.is_none())
            .map(|it| Demands::of(&run, &it, &settings.verdicts))
            .unwrap_or_default();
        let parallelization = settings.parallelization.filter(|_| unit.is_none());
        let values = json!({
            "changed_files": changed,
            "proof": demands,
            "parallelization": parallelization,
            "is_unit": unit.is_some(),
            "unit_limits": settings.unit_limits,
        });
        let mut prompt =
            phase.render(template.as_deref().unwrap_or(default), &values.to_string())?;
        if let Some(unit) = &unit {
            prompt += &fan_out::brief(phase, unit)?;
        }
        phase.ask_agent(&prompt)?;

        // With nothing planned there is no work to report on.
        let is_required = unit.is_some()
            || (settings.artifact_required != Some(false)
                && !(phase.may_edit() && run.has_empty_plan()));
        let artifact = loop {
            let (artifact, artifact_error) = match phase.collect_artifact() {
                Submission::Accepted(json) => {
                    let artifact = serde_json::from_str(&json).unwrap_or_default();
                    let error = demands
                        .unmet(&artifact)
                        .or_else(|| settings.unit_limits.as_ref()?.unmet(&artifact));
                    (Some(artifact), error)
                }
                Submission::Invalid(error) => (None, Some(error)),
                Submission::Missing(error) => (None, Some(error).filter(|_| is_required)),
                Submission::NotWanted => (None, None),
            };
            let check_errors = phase.may_edit().then(|| phase.check_failures()).flatten();
            let errors: Vec<_> = check_errors.into_iter().chain(artifact_error).collect();
            if errors.is_empty() {
                break artifact.unwrap_or(Value::Null);
            }
            phase.refuse(&errors.join("\n\n"))?;
        };
        Ok(conclude(phase, &artifact))
    }
}

/// Adds what an accepted artifact says to the receipt, and returns the phase's outcome.
fn conclude(phase: &Phase, artifact: &Value) -> Outcome {
    let summary = artifact["summary"].as_str();
    if is_empty_plan(artifact) {
        return Outcome::decided("noop", summary.unwrap_or("nothing is left to do"));
    }
    if let Some(summary) = summary.filter(|_| phase.may_edit()) {
        phase.report(ReceiptSection::Outcome, summary);
    }
    if artifact["status"] == "partial" {
        let left = artifact["next_steps"]
            .as_str()
            .unwrap_or("it did not say what is left");
        phase.report(
            ReceiptSection::Review,
            &format!("The agent called its work partial: {left}"),
        );
    }
    for point in artifact["reviewer_focus"].as_array().into_iter().flatten() {
        phase.report(ReceiptSection::Review, point.as_str().unwrap_or_default());
    }
    Outcome::success(
        match (artifact["steps"].as_array().map(Vec::len), summary) {
            (Some(1), _) => "a plan of 1 step".to_owned(),
            (Some(steps), _) => format!("a plan of {steps} steps"),
            (None, summary) => summary.unwrap_or("done").to_owned(),
        },
    )
}

export_policy!(Execution);
