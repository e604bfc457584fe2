//! What agents do and how they fail, the same for every agent. `wit/types.wit` documents each case.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::{WatchdogVerdict, text};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
    /// From a table of prices, for what has no `cost_usd`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_cost_usd: Option<f64>,
    /// Under a budget, what an agent that has reported nothing is taken to have used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_tokens: Option<u64>,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        [
            self.input_tokens,
            self.cache_read_tokens,
            self.cache_write_tokens,
            self.output_tokens,
        ]
        .into_iter()
        .fold(self.estimated_tokens.unwrap_or(0), u64::saturating_add)
    }

    /// What counts against a budget of cost.
    pub fn dollars(&self) -> f64 {
        self.cost_usd.unwrap_or(0.0) + self.estimated_cost_usd.unwrap_or(0.0)
    }

    /// Whether it has reported tokens whose cost is neither known nor estimated. Agents say that
    /// the cost is zero for a model whose price they lack.
    pub fn lacks_cost(&self) -> bool {
        let has_cost =
            self.cost_usd.is_some_and(|it| it > 0.0) || self.estimated_cost_usd.is_some();
        self.tokens() > self.estimated_tokens.unwrap_or(0) && !has_cost
    }

    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            cache_read_tokens: self
                .cache_read_tokens
                .saturating_sub(earlier.cache_read_tokens),
            cache_write_tokens: self
                .cache_write_tokens
                .saturating_sub(earlier.cache_write_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cost_usd: self
                .cost_usd
                .map(|cost| (cost - earlier.cost_usd.unwrap_or(0.0)).max(0.0)),
            ..Self::default()
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cache_read_tokens = self
            .cache_read_tokens
            .saturating_add(more.cache_read_tokens);
        self.cache_write_tokens = self
            .cache_write_tokens
            .saturating_add(more.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        let sum = |costs: [Option<f64>; 2]| costs.into_iter().flatten().reduce(|a, b| a + b);
        self.cost_usd = sum([self.cost_usd, more.cost_usd]);
        self.estimated_cost_usd = sum([self.estimated_cost_usd, more.estimated_cost_usd]);
        let estimates = [self.estimated_tokens, more.estimated_tokens];
        self.estimated_tokens = estimates.into_iter().flatten().reduce(u64::saturating_add);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    Transient,
    UsageLimit,
    Offline,
    Auth,
    Misconfigured,
    ContextOverflow,
    BadSession,
    Refused,
    Stalled,
    Agent,
}

impl fmt::Display for FailureKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reset {
    AfterMs(u64),
    At(u64),
    WallClock(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reset: Option<Reset>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            reset: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    Session(String),
    Text(String),
    Thinking(String),
    MessageEnd,
    ToolCall {
        id: String,
        name: String,
        input: String,
    },
    ToolResult {
        id: String,
        ok: bool,
        output: String,
    },
    Subagent(String),
    Usage(Usage),
    SessionUsage(Usage),
    Retrying(Failure),
    Failure(Failure),
    Finished,
    Notice(String),
    Keys(String),
    /// From the host, after the parser's last event.
    Exited(Exit),
    /// From the host: there has been no output for so many milliseconds.
    Silence(u64),
    Watchdog(WatchdogVerdict),
}

impl Event {
    /// Whether it shows the agent getting somewhere.
    pub fn is_progress(&self) -> bool {
        use Event::{Notice, Subagent, Text, Thinking, ToolCall, ToolResult};
        matches!(
            self,
            Text(_) | Thinking(_) | ToolCall { .. } | ToolResult { .. } | Subagent(_) | Notice(_)
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Stdout,
    Stderr,
}

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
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
    pub id: String,
    /// What the agent last reported for the whole conversation.
    pub totals: Option<Usage>,
    /// Whether the model did anything in this attempt.
    pub has_work: bool,
    /// The user wants it continued after this attempt's failure.
    pub is_wanted: bool,
}

/// What an attempt's events come to. Its size does not depend on how many there were.
#[derive(Debug, Default)]
pub struct EventSummary {
    message: String,
    message_is_whole: bool,
    session: Option<String>,
    has_used_tools: bool,
    usage: Option<Usage>,
    session_usage: Option<Usage>,
    failure: Option<Failure>,
}

impl EventSummary {
    const TEXT_LIMIT: usize = 1 << 20;
    const FAILURE_LIMIT: usize = 4 << 10;

    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Text(words) => {
                if std::mem::take(&mut self.message_is_whole) {
                    self.message.clear();
                }
                self.message.push_str(words);
                // Trimming at twice the limit keeps the cost of a long message linear.
                if self.message.len() > 2 * Self::TEXT_LIMIT {
                    self.message = text::tail(&self.message, Self::TEXT_LIMIT).to_owned();
                }
            }
            Event::MessageEnd => self.message_is_whole = true,
            Event::ToolCall { .. } | Event::Subagent(_) => self.has_used_tools = true,
            Event::Session(id) => self.session = Some(id.clone()),
            Event::Usage(usage) => self.usage = Some(*usage),
            Event::SessionUsage(usage) => self.session_usage = Some(*usage),
            Event::Failure(failure) => {
                let message = text::head(&failure.message, Self::FAILURE_LIMIT).to_owned();
                self.failure = Some(Failure {
                    message,
                    reset: failure.reset.clone(),
                    ..*failure
                });
            }
            // The parser's account of a failure beats the exit status.
            Event::Exited(exit) if !matches!(exit, Exit::Code(0) | Exit::EndedByHost) => {
                self.failure
                    .get_or_insert_with(|| Failure::new(FailureKind::Agent, format!("it {exit}")));
            }
            _ => {}
        }
    }

    /// The assistant's last message, or its end if it is very long.
    pub fn final_text(&self) -> &str {
        text::tail(&self.message, Self::TEXT_LIMIT).trim()
    }

    pub fn has_used_tools(&self) -> bool {
        self.has_used_tools
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    pub fn session(&self) -> Option<Session> {
        let has_work = self.has_used_tools || !self.message.is_empty();
        self.session.clone().map(|id| Session {
            id,
            totals: self.session_usage,
            has_work,
            is_wanted: false,
        })
    }

    /// What this attempt alone used, given the session that it was asked to continue.
    pub fn usage(&self, continued: Option<&Session>) -> Option<Usage> {
        let earlier = continued
            .filter(|session| Some(&session.id) == self.session.as_ref())
            .and_then(|session| session.totals)
            .unwrap_or_default();
        let increase = self.session_usage.map(|totals| totals.since(earlier));
        let reports = [self.usage, increase].into_iter().flatten();
        let tokens = reports
            .clone()
            .find(|it| it.tokens() > 0)
            .or(self.usage)
            .or(increase)?;
        Some(Usage {
            cost_usd: reports.filter_map(|it| it.cost_usd).next(),
            ..tokens
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summarize(events: &[Event]) -> EventSummary {
        let mut summary = EventSummary::default();
        events.iter().for_each(|event| summary.observe(event));
        summary
    }

    fn usage(output_tokens: u64, cost_usd: Option<f64>) -> Usage {
        Usage {
            output_tokens,
            cost_usd,
            ..Usage::default()
        }
    }

    #[test]
    fn a_continued_session_is_not_counted_twice() {
        let summary = summarize(&[
            Event::Session("s".into()),
            Event::SessionUsage(usage(70, Some(3.0))),
        ]);
        let earlier = |id: &str| Session {
            id: id.into(),
            totals: Some(usage(30, Some(1.0))),
            has_work: true,
            is_wanted: false,
        };
        assert_eq!(
            summary.usage(Some(&earlier("s"))),
            Some(usage(40, Some(2.0)))
        );
        assert_eq!(
            summary.usage(Some(&earlier("other"))),
            Some(usage(70, Some(3.0)))
        );
    }

    #[test]
    fn only_the_end_of_an_endless_message_is_kept() {
        let mut summary = summarize(&[Event::Text("earlier".into()), Event::MessageEnd]);
        (0..50).for_each(|_| summary.observe(&Event::Text("é".repeat(100_000))));
        summary.observe(&Event::Text("the end".into()));
        assert!(summary.message.len() <= 2 * EventSummary::TEXT_LIMIT);
        assert!(summary.final_text().starts_with('é') && summary.final_text().ends_with("the end"));
    }
}
