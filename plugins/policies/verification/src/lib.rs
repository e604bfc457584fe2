//! A gate: commands that must pass, or an agent that must vouch for the work.

use ralph_plugin_sdk::{Outcome, Phase, Policy, Since, Stop, Submission, export_policy};
use serde::Deserialize;
use serde_json::json;

/// This plugin's settings.
#[derive(Deserialize)]
struct Settings {
    #[serde(default)]
    kind: Kind,
    gate_for: Option<String>,
    prompt_template: Option<String>,
}

/// What passes the gate: the checks, an agent's artifact, or any answer of an agent's.
#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    Command,
    Artifact,
    None,
}

struct Verification;

impl Policy for Verification {
    fn execute(phase: &Phase) -> Result<Outcome, Stop> {
        let run = phase.run();
        let settings: Settings = run.settings_as()?;
        let objection = if settings.kind == Kind::Command {
            phase.check_failures()
        } else {
            let changed: Vec<_> = run
                .changes(Since::Run)
                .into_iter()
                .map(|file| file.path)
                .collect();
            let values = json!({ "changed_files": changed, "gate_for": settings.gate_for });
            let prompt = phase.render(
                settings
                    .prompt_template
                    .as_deref()
                    .unwrap_or("verification.jinja"),
                &values.to_string(),
            )?;
            let answer = phase.ask_agent(&prompt)?.final_text();
            // The agent is not asked again for the artifact, which would be asking it to say yes.
            let has_vouched = matches!(phase.collect_artifact(), Submission::Accepted(_));
            (!has_vouched && settings.kind == Kind::Artifact)
                .then(|| format!("The verifier has not vouched for the work.\n\n{answer}"))
        };
        Ok(match objection {
            None => Outcome::success("the gate is passed"),
            Some(objection) => {
                let outcome = Outcome::failure(objection.lines().next().unwrap_or_default());
                Outcome {
                    decision: Some("failed".to_owned()),
                    feedback: Some(objection),
                    ..outcome
                }
            }
        })
    }
}

export_policy!(Verification);
