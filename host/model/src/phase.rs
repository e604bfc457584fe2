//! What passes between the engine and its policies, routers and guards. Most types here mirror one
//! in `wit/`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CommitId, Failure, StoryId};

/// How a phase ended. A router turns this into an edge of the graph.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// Whether the phase did its job.
    pub succeeded: bool,
    /// A word that says which way the phase went, such as a reviewer's verdict.
    pub decision: Option<String>,
    /// One line for the person watching.
    pub summary: String,
    /// What to tell the agent of the phase that comes next.
    pub feedback: Option<String>,
}

impl Outcome {
    /// Makes a success with no decision or feedback.
    pub fn success(summary: impl Into<String>) -> Self {
        Self {
            succeeded: true,
            decision: None,
            summary: summary.into(),
            feedback: None,
        }
    }

    /// Makes a failure with no decision or feedback.
    pub fn failure(summary: impl Into<String>) -> Self {
        Self {
            succeeded: false,
            ..Self::success(summary)
        }
    }
}

/// The edge that a router has chosen.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Choice {
    /// The edge's label.
    pub label: String,
    /// Why, for the person watching.
    pub reason: String,
}

/// A failed or refused attempt, with what a router needs to choose a [`Recovery`].
#[derive(Debug, Clone, PartialEq)]
pub struct AttemptFailure {
    /// The agent's name, with its model.
    pub agent: String,
    /// Why the attempt failed. Any reset time has been turned into milliseconds from now.
    pub failure: Failure,
    /// The retries that this agent has had in this phase. Refusals and other failures count apart.
    pub retries: u32,
    /// The retries after which the engine takes the next agent, whatever a router says.
    pub max_retries: u32,
    /// The chain's first delay between retries.
    pub retry_delay_ms: u64,
    /// How many other agents of the chain have not been passed over yet.
    pub agents_left: u32,
    /// How many cooldowns this agent has had since any agent last answered.
    pub cooldowns: u32,
    /// A number from 0 up to 1 that differs from run to run, for spreading out retries.
    pub jitter: f64,
}

/// What to do after a failed attempt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Recovery {
    /// Try the same agent again.
    Retry {
        /// How long to wait first.
        after_ms: u64,
    },
    /// Try the same agent again at once, in a new conversation.
    FreshSession,
    /// Take the chain's next agent.
    NextAgent {
        /// How long later phases try this agent last.
        #[serde(rename = "rest_ms")]
        cooldown_ms: u64,
    },
    /// Leave the agent alone for a time. Another takes over meanwhile or, if there is none, the run
    /// waits. This uses up no retry.
    #[serde(rename = "rest")]
    Cooldown {
        /// How long the agent cannot work.
        ms: u64,
    },
    /// Leave the policy's prompt unanswered.
    GiveUp,
    /// Stop the run, which can be resumed.
    Halt {
        /// What a person should do.
        #[serde(rename = "remedy")]
        hint: String,
    },
}

/// What an agent said when it finished.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentReport {
    /// The assistant's last message.
    pub final_text: String,
}

impl AgentReport {
    /// Returns the question for a person, if the message ends with `<question>...</question>`.
    pub fn question(&self) -> Option<String> {
        let text = format!("\n{}", self.final_text);
        let (_, question) = text
            .trim_end()
            .strip_suffix("</question>")?
            .rsplit_once("\n<question>")?;
        Some(question.trim().to_owned()).filter(|question| !question.is_empty())
    }
}

/// The verdict on an artifact that an agent was to hand in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Submission {
    /// The artifact is valid, and has this content.
    Accepted(Value),
    /// The phase has no artifact.
    NotWanted,
    /// There is no artifact. The text is for the agent.
    Missing(String),
    /// The artifact does not fit its schema. The text is for the agent.
    Invalid(String),
}

/// The result of one of the user's checks, or of another demand on the work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckReport {
    /// The check's name.
    pub name: String,
    /// Whether the check passed.
    pub passed: bool,
    /// The end of the check's output.
    pub output_tail: String,
}

impl CheckReport {
    /// Makes the report of a demand that the work does not meet.
    pub fn failed(name: impl Into<String>, output_tail: String) -> Self {
        Self {
            name: name.into(),
            passed: false,
            output_tail,
        }
    }
}

/// The answer to a policy's request to commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CommitResult {
    /// The work is committed, and HEAD has this id.
    Committed(CommitId),
    /// No commit was made or accepted.
    NothingToCommit,
    /// A guard, a hook or a check has refused the commit. The text is for the agent.
    Refused(String),
}

/// A part of the receipt to which a policy can add lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReceiptSection {
    /// What was done.
    Outcome,
    /// What a reviewer should look at.
    Review,
}

/// The story or work unit in hand, as a plugin sees it.
#[derive(Debug, Clone, PartialEq)]
pub struct WorkItem {
    /// The id of the story or unit.
    pub id: String,
    /// The story's title, or the unit's description.
    pub title: String,
    /// All else that is known of it. `wit/host.wit` lists the keys.
    pub details: Value,
}

/// What a guard's finding leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// The receipt points the finding out.
    Note,
    /// The change may stay in the checkout, but cannot be committed.
    BlocksCommit,
    /// The finding counts as a failed check.
    BlocksWork,
}

/// A guard's objection, to one file or to the whole change.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    /// The guard's name.
    pub guard: String,
    /// The file, if the objection is to one.
    pub path: Option<String>,
    /// The line of that file, counted from 1, if the guard knows it.
    #[serde(default)]
    pub line: Option<u32>,
    /// What is wrong.
    pub message: String,
    /// What the objection leads to.
    pub severity: Severity,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(formatter, "`{path}:{line}`: ")?,
            (Some(path), None) => write!(formatter, "`{path}`: ")?,
            (None, _) => {}
        }
        write!(formatter, "{} (guard `{}`)", self.message, self.guard)
    }
}

/// What a person sends to a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Message {
    /// An instruction that is added to the next prompt.
    Steer {
        /// The instruction.
        text: String,
    },
    /// The answer to an agent's question.
    Answer {
        /// The id of the story whose agent asked. `None` in a loop or a pipeline.
        story: Option<StoryId>,
        /// The answer.
        text: String,
    },
}

/// How a prompt to a phase's agents ended: one of them answered, or the last one failed.
pub type Answer = Result<AgentReport, Failure>;
