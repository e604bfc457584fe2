//! Has an agent look for defects, and sends the work back with them.

use ralph_plugin_sdk::{Outcome, Phase, Policy, ReceiptSection, Since, Stop, export_policy};
use serde::Deserialize;
use serde_json::json;

/// This plugin's settings.
#[derive(Deserialize)]
struct Settings {
    prompt_template: Option<String>,
    /// The decision for a review that is skipped because nothing has changed.
    clean_outcome: Option<String>,
}

/// The artifact that the reviewer hands in.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Findings {
    summary: String,
    issues: Vec<Issue>,
    how_to_fix: Vec<String>,
    reviewer_focus: Vec<String>,
}

#[derive(Deserialize)]
struct Issue {
    path: Option<String>,
    summary: String,
}

struct Review;

impl Policy for Review {
    fn execute(phase: &Phase) -> Result<Outcome, Stop> {
        let run = phase.run();
        let settings: Settings = run.settings_as()?;
        if phase.is_repeat() {
            let earlier = run
                .artifact("issues")
                .and_then(|it| serde_json::from_str::<Findings>(&it).ok());
            let standing = earlier
                .filter(|it| !it.issues.is_empty())
                .map(|it| it.feedback());
            if let Some(issues) = &standing {
                phase.report(
                    ReceiptSection::Review,
                    &format!("Nothing was changed after this review: {issues}"),
                );
            }
            let outcome = Outcome::success("nothing has changed since its last review");
            return Ok(Outcome {
                decision: settings.clean_outcome,
                feedback: standing,
                ..outcome
            });
        }
        let changed: Vec<_> = run
            .changes(Since::Run)
            .into_iter()
            .map(|file| file.path)
            .collect();
        phase.ask(
            settings
                .prompt_template
                .as_deref()
                .unwrap_or("review.jinja"),
            &json!({ "changed_files": changed }),
        )?;

        let findings: Findings = phase.require_artifact()?;
        for point in &findings.reviewer_focus {
            phase.report(ReceiptSection::Review, point);
        }
        if findings.issues.is_empty() {
            return Ok(Outcome::success(findings.summary));
        }
        Ok(Outcome {
            feedback: Some(findings.feedback()),
            ..Outcome::decided("loopback", findings.summary)
        })
    }
}

impl Findings {
    fn feedback(&self) -> String {
        let issue = |Issue { path, summary }: &Issue| match path {
            Some(path) => format!("`{path}`: {summary}"),
            None => summary.clone(),
        };
        let mut text = format!(
            "{}\n\nIssues:\n- {}",
            self.summary,
            self.issues
                .iter()
                .map(issue)
                .collect::<Vec<_>>()
                .join("\n- ")
        );
        if !self.how_to_fix.is_empty() {
            text += &format!("\n\nHow to fix them:\n- {}", self.how_to_fix.join("\n- "));
        }
        text
    }
}

export_policy!(Review);
