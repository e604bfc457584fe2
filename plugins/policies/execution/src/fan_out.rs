//! Hands a plan's work units to workers, and joins what they hand in.

use ralph_plugin_sdk::{Outcome, Phase, ReceiptSection, Run, Submission, UnitResult, WorkItem};
use serde_json::{Value, json};

use crate::units;

/// Has workers do the plan's units, and returns the phase's outcome. Returns `None` if a single
/// agent is to take over: there are no units to hand out, or their work needs repair.
pub(crate) fn join(phase: &Phase, run: &Run) -> Option<Outcome> {
    let plan = run.artifact("plan").filter(|_| phase.may_edit())?;
    let units = units::of(&serde_json::from_str(&plan).ok()?);
    // A unit with no directories of its own could not be kept apart from the others.
    if units.is_empty() || units.iter().any(|it| it.folders.is_empty()) {
        return None;
    }
    let results = phase.fan_out(&units)?;
    let failed = results.iter().filter(|it| !it.outcome.succeeded);
    let failures = Vec::from_iter(failed.map(|it| format!("`{}`: {}", it.id, it.outcome.summary)));
    if !failures.is_empty() {
        return Some(Outcome::failure(format!(
            "not every work unit was done; {}",
            failures.join("; ")
        )));
    }
    if let Submission::Invalid(error) = phase.hand_in(&merged(&results).to_string()) {
        phase.report(
            ReceiptSection::Review,
            &format!("The workers' artifacts do not make one. {error}"),
        );
        return None;
    }
    phase
        .check_failures()
        .is_none()
        .then(|| Outcome::success(format!("{} work units are done", results.len())))
}

/// Renders the end of a worker's prompt. It is added separately, since a project's own template
/// knows nothing of workers.
pub(crate) fn brief(phase: &Phase, unit: &WorkItem) -> Result<String, String> {
    let details: Value = serde_json::from_str(&unit.details).unwrap_or_default();
    let values =
        json!({"unit": {"id": unit.id, "description": unit.title, "folders": details["folders"]}});
    Ok(format!(
        "\n{}",
        phase.render("work_unit.jinja", &values.to_string())?
    ))
}

/// Merges the workers' artifacts. Lists and summaries are joined. Of any other value the first
/// counts, unless a later one is `partial`.
fn merged(results: &[UnitResult]) -> Value {
    let mut whole = json!({});
    let artifacts = results
        .iter()
        .filter_map(|it| serde_json::from_str::<serde_json::Map<_, _>>(it.artifact.as_ref()?).ok());
    for (key, value) in artifacts.flatten() {
        match (&mut whole[&key], value) {
            (Value::Array(all), Value::Array(more)) => all.extend(more),
            (Value::String(all), Value::String(more))
                if ["summary", "next_steps"].contains(&key.as_str()) =>
            {
                *all += &format!("\n\n{more}")
            }
            (first, value) if first.is_null() || value == "partial" => *first = value,
            _ => {}
        }
    }
    whole
}
