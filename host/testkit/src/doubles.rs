//! Test doubles for the plugins. They do just enough to take a story through the engine.

use ralph_model::ports::{BacklogReading, PhaseHost, Plugins, RunHost};
use ralph_model::{
    AttemptFailure, Backlog, BacklogFileSpec, Choice, CommitResult, Edge, Finding, Halt, Outcome,
    PluginInfo, Recovery, Story, StoryUpdate, Submission, WorkUnit,
};
use serde_json::{Value, json};

use crate::workflows::{COMMIT, FAN_OUT, JUDGE, PATIENT_ROUTER};

/// The plugins that [`crate::workflows`] names.
pub(crate) struct Doubles;

/// Runs the checks and commits. Returns what to tell the agent if either fails.
fn check_and_commit(phase: &mut dyn PhaseHost) -> Result<Option<String>, Halt> {
    let reports = phase.run_checks()?;
    if let Some(failed) = reports.iter().find(|report| !report.passed) {
        let feedback = format!("`{}` fails: {}", failed.name, failed.output_tail);
        return Ok(Some(feedback));
    }
    let id = phase
        .item()?
        .map_or_else(|| "work".to_owned(), |item| item.id);
    Ok(match phase.commit(&format!("feat: {id}"))? {
        CommitResult::Refused(reason) => Some(reason),
        CommitResult::Committed(_) | CommitResult::NothingToCommit => None,
    })
}

/// Does the lead's part of [`FAN_OUT`]: hands out the units, and commits if they all succeed.
fn fan_out(phase: &mut dyn PhaseHost) -> Result<Outcome, Halt> {
    let unit = |id: &str, need: Option<&str>| WorkUnit {
        id: id.to_owned(),
        description: String::new(),
        directories: vec![id.to_owned()],
        needs: Vec::from_iter(need.map(String::from)),
    };
    let results = phase.fan_out(&[unit("x", None), unit("y", None), unit("z", Some("x"))])?;
    let units_succeeded =
        results.is_some_and(|results| results.iter().all(|unit| unit.outcome.succeeded));
    let succeeded = units_succeeded && check_and_commit(phase)?.is_none();
    Ok(Outcome {
        succeeded,
        decision: None,
        summary: "fanned out".to_owned(),
        feedback: None,
    })
}

/// Parses one line of a backlog: `ID STATUS DEPENDENCY...`.
pub(crate) fn parse_story(line: &str) -> Option<Story> {
    let mut words = line.split_whitespace().map(String::from);
    let id = words.next()?;
    Some(Story {
        title: id.clone(),
        id: id.into(),
        status: serde_json::from_value(words.next()?.into()).ok()?,
        depends_on: words.map(Into::into).collect(),
        ..Story::default()
    })
}

impl Plugins for Doubles {
    fn info(&self, _: &str) -> Option<PluginInfo> {
        None
    }

    fn template(&self, _: &str, _: &str) -> Option<String> {
        None
    }

    /// Asks the agent with the last feedback as its prompt. Its answer is the phase's decision.
    fn execute(&self, policy: &str, phase: &mut dyn PhaseHost) -> Result<Outcome, Halt> {
        if policy == FAN_OUT && phase.item()?.is_none() {
            return fan_out(phase);
        }
        let mut answer = phase.ask_agent(phase.feedback().unwrap_or_default())?;
        if policy == JUDGE
            && let Submission::Accepted(artifact) = phase.collect_artifact()?
            && let Ok(report) = &mut answer
        {
            report.final_text = artifact["verdict"]
                .as_str()
                .unwrap_or_default()
                .replace("accept", "");
        }
        while policy == COMMIT
            && answer.is_ok()
            && let Some(obstacle) = check_and_commit(phase)?
        {
            answer = phase.refuse(obstacle)?;
        }
        Ok(match answer {
            Ok(report) => {
                let decision = Some(report.final_text).filter(|text| !text.is_empty());
                let feedback = decision.clone();
                Outcome {
                    succeeded: true,
                    decision,
                    summary: "done".to_owned(),
                    feedback,
                }
            }
            Err(failure) => Outcome {
                succeeded: false,
                decision: None,
                summary: failure.message,
                feedback: None,
            },
        })
    }

    fn route(
        &self,
        _: &str,
        _: &mut dyn RunHost,
        outcome: &Outcome,
        _: &[Edge],
    ) -> Result<Option<Choice>, Halt> {
        let fallback = if outcome.succeeded {
            "success"
        } else {
            Edge::FAILURE
        };
        let label = outcome.decision.as_deref().unwrap_or(fallback).to_owned();
        Ok(Some(Choice {
            label,
            reason: outcome.summary.clone(),
        }))
    }

    /// Never gives up, so that only the engine's caps end a chain.
    fn recover(
        &self,
        router: &str,
        _: &mut dyn RunHost,
        _: &AttemptFailure,
    ) -> Result<Option<Recovery>, Halt> {
        Ok(Some(match router {
            PATIENT_ROUTER => Recovery::Cooldown { ms: 0 },
            _ => Recovery::Retry { after_ms: 0 },
        }))
    }

    fn inspect(&self, _: &str, _: &mut dyn RunHost) -> Result<Vec<Finding>, Halt> {
        Ok(Vec::new())
    }

    fn read_backlog(
        &self,
        _: &BacklogFileSpec,
        _: bool,
        content: &str,
    ) -> Result<BacklogReading, Halt> {
        let parse = |line| parse_story(line).ok_or_else(|| format!("`{line}` is no story"));
        let stories: Result<_, _> = content.lines().map(parse).collect();
        Ok(match stories {
            Ok(stories) => BacklogReading::Backlog(Backlog {
                stories,
                ..Backlog::default()
            }),
            Err(error) => BacklogReading::Invalid(error),
        })
    }

    fn describe_story(&self, _: &BacklogFileSpec, _: &str, id: &str) -> Result<Value, Halt> {
        Ok(json!({ "id": id }))
    }

    fn update_story(
        &self,
        _: &BacklogFileSpec,
        content: &str,
        id: &str,
        update: StoryUpdate,
    ) -> Result<String, Halt> {
        let status = serde_json::to_value(update.status)?;
        let update_line = |line: &str| {
            let mut words: Vec<_> = line.split_whitespace().collect();
            if let [first, second, ..] = &mut words[..]
                && *first == id
            {
                *second = status.as_str().unwrap_or_default();
            }
            words.join(" ") + "\n"
        };
        Ok(content.lines().map(update_line).collect())
    }
}
