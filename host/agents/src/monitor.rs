//! Passes an agent's events to the attempt's observer and the watchdog, and decides when to end it.

use std::sync::Arc;
use std::time::Instant;

use ralph_model::ports::{AttemptObserver, AttemptRequest};
use ralph_model::{Channel, Event, Failure, FailureKind, Halt};
use ralph_process::{Load, Next, Watchdog, Watcher};
use ralph_runtime::Overage;
use ralph_tools::Activity;

/// How often the user is told that an agent is still silent.
const REMINDER_MS: u64 = 60_000;

/// Follows one program, or one adapter that calls a model's API itself.
pub(crate) struct Monitor {
    watchdog: Watchdog,
    pub observer: Arc<dyn AttemptObserver>,
    /// The agent's calls to the attempt's MCP endpoint, which are a sign of work.
    pub tool_activity: Option<Arc<Activity>>,
    started: Instant,
    /// How many reminders the present silence has had.
    reminders: u64,
    /// Whether the user wants the attempt ended once it would spend paid credits.
    avoids_overage: bool,
    /// Why the host has ended the attempt, or is about to.
    pub failure: Option<Failure>,
}

impl Monitor {
    /// Starts the watchdog's clock. With `prints_at_end`, silence is no sign of a hang.
    pub(crate) fn new(
        request: &AttemptRequest,
        prints_at_end: bool,
        observer: Arc<dyn AttemptObserver>,
    ) -> Self {
        Self {
            watchdog: Watchdog::new(request.watchdog, prints_at_end),
            avoids_overage: request.agent.avoids_overage,
            observer,
            tool_activity: None,
            started: Instant::now(),
            reminders: 0,
            failure: None,
        }
    }

    /// Notes that there was output, and passes on the events that were made of it.
    pub(crate) fn observe(&mut self, events: &[Event]) {
        for event in events {
            self.observer.event(event);
        }
        // The time is taken after the display, which a full pipe can hold up for any length.
        self.watchdog.observe(self.elapsed_ms(), events);
    }

    /// Tells the user that the agent spends paid credits or, if they want none spent, has the next
    /// tick end the attempt.
    pub(crate) fn observe_overage(&mut self, Overage { reset }: Overage) {
        if !self.avoids_overage {
            return self.observer.overage();
        }
        let message = "it has reached its plan's limit, and is set not to spend paid credits";
        self.failure = Some(Failure {
            reset,
            ..Failure::new(FailureKind::UsageLimit, message)
        });
    }

    /// Whether the agent has given its answer, or its reason for failing.
    pub(crate) fn has_concluded(&self) -> bool {
        self.watchdog.has_concluded()
    }

    fn elapsed_ms(&self) -> u64 {
        u64::try_from(self.started.elapsed().as_millis()).unwrap_or(u64::MAX)
    }
}

impl Watcher for Monitor {
    fn output(&mut self, _: Channel, _: &[u8]) -> Result<(), Halt> {
        self.observe(&[]);
        Ok(())
    }

    fn tick(&mut self, load: &dyn Fn() -> Load) -> Result<Next, Halt> {
        let permission = self.observer.may_go_on();
        if self.has_concluded() {
            // An answer that has been paid for is not thrown away, for a budget or an overage.
            self.failure = None;
        } else {
            permission?;
        }
        if self.failure.is_some() {
            return Ok(Next::End);
        }
        let now = self.elapsed_ms();
        if self.tool_activity.as_deref().is_some_and(Activity::poll) {
            self.watchdog.observe_tool(now);
        }
        let silence = self.watchdog.silence(now);
        let reminders_due = silence / REMINDER_MS;
        if reminders_due > self.reminders {
            self.observer.event(&Event::Silence(silence));
        }
        self.reminders = reminders_due;

        let file_age_ms = || {
            let age = jiff::Timestamp::now().duration_since(self.observer.last_file_change()?);
            Some(u64::try_from(age.as_millis()).unwrap_or(0))
        };
        if let Some(verdict) = self.watchdog.judge(now, load, file_age_ms) {
            let ends_attempt = verdict.ends_attempt;
            tracing::debug!(?verdict, "the watchdog has judged the agent");
            self.failure = self.watchdog.failure(&verdict).filter(|_| ends_attempt);
            self.observer.event(&Event::Watchdog(verdict));
            if ends_attempt {
                return Ok(Next::End);
            }
        }
        Ok(Next::After(self.watchdog.period()))
    }
}
