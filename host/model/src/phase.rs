//! What passes between the engine and its policies and routers. `wit/` documents each item.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Failure;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub succeeded: bool,
    pub decision: Option<String>,
    pub summary: String,
    pub feedback: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Choice {
    pub label: String,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AttemptFailure {
    pub agent: String,
    pub failure: Failure,
    pub retries: u32,
    pub max_retries: u32,
    pub retry_delay_ms: u64,
    pub agents_left: u32,
    pub rests: u32,
    pub jitter: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Recovery {
    Retry {
        after_ms: u64,
    },
    FreshSession,
    NextAgent {
        rest_ms: u64,
    },
    Rest {
        ms: u64,
    },
    GiveUp,
    Halt {
        #[serde(rename = "remedy")]
        hint: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentReport {
    pub final_text: String,
}

impl AgentReport {
    /// What the agent asks a person, if its last message ends with `<question>...</question>`.
    pub fn question(&self) -> Option<String> {
        let text = format!("\n{}", self.final_text);
        let (_, question) = text
            .trim_end()
            .strip_suffix("</question>")?
            .rsplit_once("\n<question>")?;
        Some(question.trim().to_owned()).filter(|question| !question.is_empty())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Submission {
    Accepted(Value),
    NotWanted,
    Missing(String),
    Invalid(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckReport {
    pub name: String,
    pub passed: bool,
    pub output_tail: String,
}

impl CheckReport {
    /// The report of a demand that the work does not meet.
    pub fn failed(name: impl Into<String>, output_tail: String) -> Self {
        Self {
            name: name.into(),
            passed: false,
            output_tail,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CommitResult {
    Committed(String),
    NothingToCommit,
    Refused(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReceiptSection {
    Outcome,
    Review,
}

#[derive(Debug, Clone, PartialEq)]
pub struct WorkItem {
    pub id: String,
    pub title: String,
    pub details: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Note,
    BlocksCommit,
    BlocksWork,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    pub guard: String,
    pub path: Option<String>,
    pub message: String,
    pub severity: Severity,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path
            .iter()
            .try_for_each(|path| write!(formatter, "`{path}`: "))?;
        write!(formatter, "{} (guard `{}`)", self.message, self.guard)
    }
}

/// What a person sends to a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Message {
    Steer {
        text: String,
    },
    /// `story` is `None` in a loop.
    Answer {
        story: Option<String>,
        text: String,
    },
}
