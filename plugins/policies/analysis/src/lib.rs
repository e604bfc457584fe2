//! Has an agent judge a plan or a piece of work, and passes its feedback on.

use std::collections::BTreeMap;

use ralph_plugin_sdk::{Outcome, Phase, Policy, ReceiptSection, Since, Stop, export_policy};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// This plugin's settings.
#[derive(Deserialize)]
struct Settings {
    prompt_template: Option<String>,
    /// The decisions that the agent may make, by their words.
    #[serde(default)]
    decisions: BTreeMap<String, Route>,
}

/// Where a decision leads.
#[derive(Deserialize, Serialize)]
struct Route {
    target: String,
    /// Whether the decision accepts the work. Otherwise it sends the work back.
    accepts: bool,
}

/// The artifact that the agent hands in. Its `status` is the decision's word.
#[derive(Deserialize)]
struct Decision {
    status: String,
    summary: String,
    #[serde(default)]
    what_came_up_short: Vec<String>,
    #[serde(default)]
    how_to_fix: Vec<String>,
    #[serde(default)]
    reviewer_focus: Vec<String>,
}

struct Analysis;

impl Policy for Analysis {
    fn execute(phase: &Phase) -> Result<Outcome, Stop> {
        let run = phase.run();
        let settings: Settings = run.settings_as()?;
        // Of the decisions that accept, `completed` is preferred.
        let accepting = settings
            .decisions
            .iter()
            .filter(|(_, it)| it.accepts)
            .min_by_key(|(word, _)| *word != "completed");
        if let Some((word, _)) = accepting
            && run.has_empty_plan()
            && run.changes(Since::Cycle).is_empty()
        {
            return Ok(Outcome::decided(
                word,
                "the plan is empty, so there is nothing to judge",
            ));
        }
        let template = settings
            .prompt_template
            .as_deref()
            .unwrap_or("development_analysis.jinja");
        let changed: Vec<_> = run
            .changes(Since::Run)
            .into_iter()
            .map(|file| file.path)
            .collect();
        phase.ask(
            template,
            &json!({ "changed_files": changed, "decisions": settings.decisions }),
        )?;

        let decision: Decision = phase.require_artifact()?;
        for point in &decision.reviewer_focus {
            phase.report(ReceiptSection::Review, point);
        }
        let objects = settings
            .decisions
            .get(&decision.status)
            .is_some_and(|it| !it.accepts);
        let feedback = objects.then(|| feedback(&decision));
        Ok(Outcome {
            feedback,
            ..Outcome::decided(decision.status, decision.summary)
        })
    }
}

fn feedback(decision: &Decision) -> String {
    let mut text = decision.summary.clone();
    for (heading, points) in [
        ("What came up short", &decision.what_came_up_short),
        ("How to fix it", &decision.how_to_fix),
    ] {
        if !points.is_empty() {
            text += &format!("\n\n{heading}:\n- {}", points.join("\n- "));
        }
    }
    text
}

export_policy!(Analysis);
