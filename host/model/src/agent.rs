//! What agents do and how they fail, in terms that are the same for every agent.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Usage, WatchdogVerdict};

/// Why an attempt failed, in the terms that decide what to do next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    /// Overload, a server error, a short rate limit or a dropped connection.
    Transient,
    /// A limit of the user's plan or credit, which lasts until it is reset.
    UsageLimit,
    /// The provider cannot be reached.
    Offline,
    /// The login is missing, or was refused.
    Auth,
    /// The program is missing, refused its flags or model, or may not use its tools.
    Misconfigured,
    /// The conversation no longer fits the model.
    ContextOverflow,
    /// The agent no longer knows the session that it was asked to continue.
    BadSession,
    /// A check or the policy turned the work down, or the model declined the task.
    Refused,
    /// The host ended the attempt before the agent had answered.
    Stalled,
    /// Any other failure, such as a non-zero exit status.
    Agent,
}

display_as_serialized!(FailureKind);

/// When a limit ends, as the agent reported it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reset {
    /// The limit ends after this many milliseconds.
    AfterMs(u64),
    /// The limit ends at this many milliseconds since the Unix epoch.
    At(u64),
    /// The limit ends at a time given in words, such as "3pm (Europe/Berlin)" or "in 2 hours".
    WallClock(String),
}

/// Why an attempt failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The category, which decides how to recover.
    pub kind: FailureKind,
    /// The error, in the agent's or the host's words.
    pub message: String,
    /// When trying again makes sense, if the agent said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reset: Option<Reset>,
}

impl Failure {
    /// Makes a failure with no reset time.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            reset: None,
        }
    }
}

/// One thing that happened during an attempt. Most come from the agent's parser.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// The id under which the conversation can be continued.
    Session(String),
    /// Part of the assistant's own words: never the prompt's echo or a tool's output.
    Text(String),
    /// Part of the model's reasoning.
    Thinking(String),
    /// The assistant's message is complete.
    MessageEnd,
    /// The agent has called one of its tools.
    ToolCall {
        /// Identifies the call within the attempt.
        id: String,
        /// The tool's name.
        name: String,
        /// The arguments, as JSON.
        input: String,
    },
    /// A tool has returned.
    ToolResult {
        /// The id of the call.
        id: String,
        /// Whether the tool succeeded.
        ok: bool,
        /// What the tool returned.
        output: String,
    },
    /// A delegated agent with this id is at work.
    Subagent(String),
    /// What this attempt has used so far. A later report replaces an earlier one.
    Usage(Usage),
    /// What the whole session has used, earlier attempts included.
    SessionUsage(Usage),
    /// A failure that the agent is still retrying by itself.
    Retrying(Failure),
    /// A failure that ends the attempt, whatever the exit status.
    Failure(Failure),
    /// The agent has finished answering, even if its process lingers.
    Finished,
    /// A remark for the person watching.
    Notice(String),
    /// Keys for the host to type, for a program that runs in a terminal.
    Keys(String),
    /// The process has ended. The host sends this after the parser's last event.
    Exited(Exit),
    /// The host has seen no output for this many milliseconds.
    Silence(u64),
    /// The watchdog has ended the attempt, or excused a silence.
    Watchdog(WatchdogVerdict),
}

impl Event {
    /// Whether the event shows that the agent is getting somewhere.
    pub fn is_progress(&self) -> bool {
        use Event::{Notice, Subagent, Text, Thinking, ToolCall, ToolResult};
        matches!(
            self,
            Text(_) | Thinking(_) | ToolCall { .. } | ToolResult { .. } | Subagent(_) | Notice(_)
        )
    }
}

/// An output stream of a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// The process exited with this status.
    Code(i32),
    /// The process was killed by this signal.
    Signal(i32),
    /// The host ended the process, so its status means nothing.
    EndedByHost,
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exited with status {code}"),
            Self::Signal(signal) => write!(formatter, "was killed by signal {signal}"),
            Self::EndedByHost => write!(formatter, "was ended by ralph"),
        }
    }
}

/// A conversation that an agent can continue.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// The agent's own id for the conversation.
    pub id: String,
    /// What the agent last reported for the whole conversation.
    pub totals: Option<Usage>,
    /// Whether the model did anything in this attempt.
    pub has_work: bool,
    /// Whether the user's settings ask to continue it after this attempt's kind of failure.
    pub is_wanted: bool,
}
