//! Puts what an agent does before its overseer and the watchdog.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ralph_model::ports::{AttemptObserver, AttemptRequest};
use ralph_model::{Channel, Event, Failure, FailureKind, Halt};
use ralph_process::{Load, Next, Watchdog, Watcher};

use crate::usage_host::Overage;

/// How often a silence is mentioned.
const REMINDER_MS: u64 = 60_000;

pub(crate) struct Monitor {
    watchdog: Watchdog,
    pub observer: Arc<dyn AttemptObserver>,
    /// The calls that the host is serving for it.
    pub tools: Option<Arc<ralph_tools::Activity>>,
    started: Instant,
    reminders: u64,
    avoids_overage: bool,
    /// Why it has to end, or has been ended.
    pub failure: Option<Failure>,
}

impl Monitor {
    pub(crate) fn new(
        request: &AttemptRequest,
        prints_at_end: bool,
        observer: Arc<dyn AttemptObserver>,
    ) -> Self {
        Self {
            watchdog: Watchdog::new(request.watchdog, prints_at_end),
            avoids_overage: request.agent.avoids_overage,
            observer,
            tools: None,
            started: Instant::now(),
            reminders: 0,
            failure: None,
        }
    }

    /// For a piece of output, with what was made of it.
    pub(crate) fn observe(&mut self, events: &[Event]) {
        events.iter().for_each(|event| self.observer.event(event));
        // After the display, which a full pipe can hold up for any length of time.
        self.watchdog.observe(self.now(), events);
    }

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

    fn now(&self) -> u64 {
        milliseconds(self.started.elapsed())
    }
}

impl Watcher for Monitor {
    fn output(&mut self, _: Channel, _: &[u8]) -> Result<(), Halt> {
        self.observe(&[]);
        Ok(())
    }

    fn tick(&mut self, load: &dyn Fn() -> Load) -> Result<Next, Halt> {
        // An answer that has been paid for is not thrown away.
        self.observer
            .may_go_on()
            .or_else(|halt| self.watchdog.has_concluded().then_some(()).ok_or(halt))?;
        self.failure.take_if(|_| self.watchdog.has_concluded());
        if self.failure.is_some() {
            return Ok(Next::End);
        }
        let now = self.now();
        let observer = &self.observer;
        if self.tools.as_ref().is_some_and(|it| it.take_news()) {
            self.watchdog.observe_tool(now);
        }
        let silence = self.watchdog.silence(now);
        if std::mem::replace(&mut self.reminders, silence / REMINDER_MS) < self.reminders {
            observer.event(&Event::Silence(silence));
        }
        let file_age = || {
            let changed = observer.last_file_change()?;
            Some(
                u64::try_from(jiff::Timestamp::now().duration_since(changed).as_millis())
                    .unwrap_or(0),
            )
        };
        let Some(verdict) = self.watchdog.judge(now, load, file_age) else {
            return Ok(Next::After(self.watchdog.period()));
        };
        let next = if verdict.ends_attempt {
            Next::End
        } else {
            Next::After(self.watchdog.period())
        };
        self.failure = self
            .watchdog
            .failure(&verdict)
            .filter(|_| verdict.ends_attempt);
        observer.event(&Event::Watchdog(verdict));
        Ok(next)
    }
}

fn milliseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
