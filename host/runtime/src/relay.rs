//! Takes one process's output to its logs, its parser and the watchdog.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use fs_err as fs;
use ralph_model::ports::Overseer;
use ralph_model::{Channel, Event, Exit, Failure, FailureKind, Halt};
use ralph_process::{Next, Watchdog, Watcher};

use crate::Parser;

/// How often a silence is mentioned.
const REMINDER_MS: u64 = 60_000;

pub(crate) struct Relay<'a> {
    stdout: fs::File,
    stderr: fs::File,
    parser: Parser,
    watchdog: Watchdog,
    overseer: &'a dyn Overseer,
    started: Instant,
    reminders: u64,
    /// Why the watchdog has ended it.
    failure: Option<Failure>,
}

impl<'a> Relay<'a> {
    pub(crate) fn open(
        logs: &Path,
        parser: Parser,
        watchdog: Watchdog,
        overseer: &'a dyn Overseer,
    ) -> Result<Self, Halt> {
        let log =
            |name: &str| fs::OpenOptions::new().create(true).append(true).open(logs.join(name));
        Ok(Self {
            stdout: log("stdout")?,
            stderr: log("stderr")?,
            parser,
            watchdog,
            overseer,
            started: Instant::now(),
            reminders: 0,
            failure: None,
        })
    }

    pub(crate) fn finish(self, exit: Exit) -> Result<(), Halt> {
        let events = self.parser.finish(exit)?;
        events.iter().for_each(|event| self.overseer.event(event));
        // The parser may know better, from an answer without a line end or an error of the agent's.
        let is_explained = events.iter().any(|event| match event {
            Event::Failure(failure) => failure.kind != FailureKind::Stalled,
            other => *other == Event::Finished,
        });
        self.failure
            .filter(|_| !is_explained)
            .into_iter()
            .for_each(|it| self.overseer.event(&Event::Failure(it)));
        Ok(())
    }

    fn now(&self) -> u64 {
        milliseconds(self.started.elapsed())
    }
}

impl Watcher for Relay<'_> {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        if channel == Channel::Stdout { &mut self.stdout } else { &mut self.stderr }
            .write_all(bytes)?;
        let events = self.parser.feed(channel, bytes)?;
        events.iter().for_each(|event| self.overseer.event(event));
        // After the display, which a full pipe can hold up for any length of time.
        self.watchdog.observe(self.now(), &events);
        Ok(())
    }

    fn tick(&mut self, cpu: &dyn Fn() -> Duration) -> Result<Next, Halt> {
        // An answer that has been paid for is not thrown away.
        if !self.watchdog.has_concluded() {
            self.overseer.may_go_on()?;
        }
        let (now, overseer) = (self.now(), self.overseer);
        let silence = self.watchdog.silence(now);
        if std::mem::replace(&mut self.reminders, silence / REMINDER_MS) < self.reminders {
            overseer.event(&Event::Silence(silence));
        }
        let file_age = || {
            let changed = overseer.last_file_change()?;
            Some(
                u64::try_from(jiff::Timestamp::now().duration_since(changed).as_millis())
                    .unwrap_or(0),
            )
        };
        let Some(verdict) = self.watchdog.judge(now, || milliseconds(cpu()), file_age) else {
            return Ok(Next::After(self.watchdog.period()));
        };
        let next =
            if verdict.ends_attempt { Next::End } else { Next::After(self.watchdog.period()) };
        self.failure = self.watchdog.failure(&verdict).filter(|_| verdict.ends_attempt);
        overseer.event(&Event::Watchdog(verdict));
        Ok(next)
    }
}

fn milliseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
