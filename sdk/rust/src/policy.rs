//! The [`Policy`] trait, and helpers for the steps that most policies share.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::bindings::policy::exports::ralph::plugin::policy::Guest;
use crate::{CheckReport, CommitResult, Failure, FailureKind, Outcome, Phase, Run, Submission};

/// Carries out one phase, as straight-line code.
///
/// After a crash the host runs it again and answers its calls from the journal, so it must make
/// the same calls when given the same answers.
pub trait Policy {
    /// Does the phase's work.
    fn execute(phase: &Phase) -> Result<Outcome, Stop>;
}

/// Why a policy ends without an outcome of its own. `?` converts the host's errors into it.
#[derive(Debug)]
pub enum Stop {
    /// No agent of the chain gave an acceptable answer. The phase fails, and is routed.
    Unanswered(Failure),
    /// The phase cannot work as it is configured. The run stops.
    Misconfigured(String),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Unanswered(failure)
    }
}

impl From<String> for Stop {
    fn from(message: String) -> Self {
        Self::Misconfigured(message)
    }
}

impl<T: Policy> Guest for T {
    fn execute(phase: &Phase) -> Result<Outcome, String> {
        match <T as Policy>::execute(phase) {
            Ok(outcome) => Ok(outcome),
            Err(Stop::Misconfigured(message)) => Err(message),
            Err(Stop::Unanswered(Failure { kind, message, .. })) => {
                let what = match kind {
                    FailureKind::Refused => "the last answer was refused",
                    _ => "the last agent failed",
                };
                let why = message.lines().next().unwrap_or_default();
                Ok(Outcome::failure(format!("{what}: {why}")))
            }
        }
    }
}

/// Exports a type that implements [`Policy`].
#[macro_export]
macro_rules! export_policy {
    ($policy:ident) => {
        $crate::bindings::policy::export!($policy);
    };
}

impl Outcome {
    /// Makes a success with no decision and no feedback.
    pub fn success(summary: impl Into<String>) -> Self {
        Self {
            succeeded: true,
            decision: None,
            summary: summary.into(),
            feedback: None,
        }
    }

    /// Makes a failure with no decision and no feedback.
    pub fn failure(summary: impl Into<String>) -> Self {
        Self {
            succeeded: false,
            ..Self::success(summary)
        }
    }

    /// Makes a success with a decision, by which a router can choose an edge.
    pub fn decided(decision: impl Into<String>, summary: impl Into<String>) -> Self {
        Self {
            decision: Some(decision.into()),
            ..Self::success(summary)
        }
    }
}

impl Run {
    /// Returns the present value of a counter, or 0 if there is none of that name.
    pub fn counter(&self, name: &str) -> u32 {
        self.counters()
            .iter()
            .find(|counter| counter.name == name)
            .map_or(0, |it| it.value)
    }

    /// Whether the latest plan has found nothing to do.
    pub fn has_empty_plan(&self) -> bool {
        self.artifact("plan")
            .and_then(|it| serde_json::from_str(&it).ok())
            .is_some_and(|it| is_empty_plan(&it))
    }

    /// Parses this plugin's settings for this phase. `?` works on the result in a policy or a
    /// guard.
    pub fn settings_as<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_str(&self.settings()).map_err(|error| {
            // The line and column are those of the host's JSON, which no user has seen.
            let message = error.to_string();
            let end = message.rfind(" at line ").unwrap_or(message.len());
            format!("bad settings: {}", &message[..end])
        })
    }
}

impl Phase {
    /// Fills a template, and asks the phase's agents with it.
    pub fn ask(&self, template: &str, values: &Value) -> Result<(), Stop> {
        let prompt = self.render(template, &values.to_string())?;
        self.ask_agent(&prompt)?;
        Ok(())
    }

    /// Returns the phase's artifact. The agent's answer is refused until there is a valid one.
    pub fn require_artifact<T: DeserializeOwned>(&self) -> Result<T, Stop> {
        loop {
            let feedback = match self.collect_artifact() {
                Submission::Accepted(json) => match serde_json::from_str(&json) {
                    Ok(artifact) => return Ok(artifact),
                    Err(error) => format!("The artifact cannot be used: {error}."),
                },
                Submission::Missing(feedback) | Submission::Invalid(feedback) => feedback,
                Submission::NotWanted => {
                    let message = "the phase's drain needs an entry in `artifacts.toml`";
                    return Err(Stop::Misconfigured(message.to_owned()));
                }
            };
            self.refuse(&feedback)?;
        }
    }

    /// Runs the checks and, if they pass, commits. Returns the reason if either step fails.
    pub fn check_and_commit(&self, message: &str) -> Option<String> {
        self.check_failures()
            .or_else(|| match self.commit(message) {
                CommitResult::Refused(reason) => Some(reason),
                CommitResult::Committed(_) | CommitResult::NothingToCommit => None,
            })
    }

    /// Runs the checks. If any fails, returns what to tell the agent.
    pub fn check_failures(&self) -> Option<String> {
        let describe = |check: &CheckReport| {
            let output = check.output_tail.trim_end().replace('\n', "\n    ");
            format!("The check `{}` fails.\n\n    {output}\n\n", check.name)
        };
        let failures: String = self
            .run_checks()
            .iter()
            .filter(|check| !check.passed)
            .map(describe)
            .collect();
        (!failures.is_empty()).then(|| {
            failures + "Fix the cause. Do not weaken, skip or delete a test to get past it."
        })
    }
}

/// Whether an artifact is a plan that has found nothing to do.
pub fn is_empty_plan(artifact: &Value) -> bool {
    let length = |key: &str| artifact[key].as_array().map(Vec::len);
    let units = length("work_units").unwrap_or(0) + length("parallel_plan").unwrap_or(0);
    artifact["noop"] == true || (length("steps") == Some(0) && units == 0)
}
