//! Folds an attempt's events into its answer, failure, session and usage.

use crate::{Event, Exit, Failure, FailureKind, Session, Usage, text};

/// The result of an attempt, gathered from its events. Its size is bounded however many there are.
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

    /// Takes in the attempt's next event.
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

    /// Returns the assistant's last message, or its end if it is very long.
    pub fn final_text(&self) -> &str {
        text::tail(&self.message, Self::TEXT_LIMIT).trim()
    }

    /// Whether the agent has called a tool or a subagent.
    pub fn has_used_tools(&self) -> bool {
        self.has_used_tools
    }

    /// Returns why the attempt failed, if it did.
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// Returns the conversation, if the agent has given it an id.
    pub fn session(&self) -> Option<Session> {
        let has_work = self.has_used_tools || !self.message.is_empty();
        self.session.clone().map(|id| Session {
            id,
            totals: self.session_usage,
            has_work,
            is_wanted: false,
        })
    }

    /// Returns what this attempt alone used, given the session that it was asked to continue.
    pub fn usage(&self, continued: Option<&Session>) -> Option<Usage> {
        let earlier = continued
            .filter(|session| Some(&session.id) == self.session.as_ref())
            .and_then(|session| session.totals)
            .unwrap_or_default();
        let increase = self.session_usage.map(|totals| totals.since(earlier));
        // The attempt's own report is preferred, separately for the tokens and for the cost.
        let reports = [self.usage, increase].into_iter().flatten();
        let with_tokens = reports.clone().find(|report| report.tokens() > 0);
        let tokens = with_tokens.or(self.usage).or(increase)?;
        Some(Usage {
            cost_usd: reports.filter_map(|report| report.cost_usd).next(),
            ..tokens
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summarize(events: &[Event]) -> EventSummary {
        let mut summary = EventSummary::default();
        for event in events {
            summary.observe(event);
        }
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
        for _ in 0..50 {
            summary.observe(&Event::Text("é".repeat(100_000)));
        }
        summary.observe(&Event::Text("the end".into()));
        assert!(summary.message.len() <= 2 * EventSummary::TEXT_LIMIT);
        assert!(summary.final_text().starts_with('é') && summary.final_text().ends_with("the end"));
    }
}
