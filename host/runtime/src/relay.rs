//! Takes one process's output to its logs, its parser and the monitor.

use std::collections::VecDeque;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use fs_err as fs;
use ralph_model::{Channel, Event, Exit, FailureKind, Halt};
use ralph_process::{Load, Next, Watcher};

use crate::Parser;
use crate::follow::FollowedFile;
use crate::monitor::Monitor;

/// A program that is still drawing a dialog drops what is typed, and takes keys that come at once
/// for a paste.
const KEY_PAUSE: Duration = Duration::from_millis(500);
const MOST_KEYS: usize = 100;
const FOLLOW_PERIOD: Duration = Duration::from_millis(250);

pub(crate) struct Relay {
    stdout: fs::File,
    stderr: fs::File,
    parser: Parser,
    pub monitor: Monitor,
    /// They count as standard error.
    pub followed: Vec<FollowedFile>,
    /// Where what is written is no sign of work, since it is drawn again and again.
    pub has_screen: bool,
    keys: VecDeque<(Instant, String)>,
}

impl Relay {
    pub(crate) fn open(logs: &Path, parser: Parser, monitor: Monitor) -> Result<Self, Halt> {
        let log = |name: &str| {
            fs::OpenOptions::new()
                .create(true)
                .append(true)
                .open(logs.join(name))
        };
        Ok(Self {
            stdout: log("stdout")?,
            stderr: log("stderr")?,
            parser,
            monitor,
            followed: Vec::new(),
            has_screen: false,
            keys: VecDeque::new(),
        })
    }

    pub(crate) fn finish(mut self, exit: Exit) -> Result<(), Halt> {
        while self.read_followed()? {}
        let events = self.parser.finish(exit)?;
        self.pass_on_reports();
        let Monitor {
            observer, failure, ..
        } = self.monitor;
        events.iter().for_each(|event| observer.event(event));
        // The parser may know better, from an answer without a line end or an error of the agent's.
        let is_explained = events.iter().any(|event| match event {
            Event::Failure(failure) => failure.kind != FailureKind::Stalled,
            other => *other == Event::Finished,
        });
        failure
            .filter(|_| !is_explained && exit == Exit::EndedByHost)
            .into_iter()
            .for_each(|it| observer.event(&Event::Failure(it)));
        Ok(())
    }

    fn pass_on_reports(&mut self) {
        let reports = self.parser.take_reports();
        for (model, usage) in reports.by_model {
            self.monitor.observer.model_usage(&model, usage);
        }
        if let Some(overage) = reports.overage {
            self.monitor.observe_overage(overage);
        }
    }

    /// Says whether there was anything new.
    fn read_followed(&mut self) -> Result<bool, Halt> {
        let news: Vec<_> = self
            .followed
            .iter_mut()
            .filter_map(FollowedFile::read)
            .collect();
        news.iter()
            .try_for_each(|it| self.output(Channel::Stderr, it))
            .map(|()| !news.is_empty())
    }
}

impl Watcher for Relay {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        if channel == Channel::Stdout {
            &mut self.stdout
        } else {
            &mut self.stderr
        }
        .write_all(bytes)?;
        let events = self.parser.feed(channel, bytes)?;
        self.pass_on_reports();
        for event in &events {
            if let (Event::Keys(keys), true) =
                (event, self.has_screen && self.keys.len() < MOST_KEYS)
            {
                self.keys.push_back((
                    self.keys.back().map_or_else(Instant::now, |it| it.0) + KEY_PAUSE,
                    keys.clone(),
                ));
            }
        }
        if !(self.has_screen && events.is_empty()) {
            self.monitor.observe(&events);
        }
        Ok(())
    }

    fn tick(&mut self, load: &dyn Fn() -> Load) -> Result<Next, Halt> {
        self.read_followed()?;
        Ok(match self.monitor.tick(load)? {
            Next::After(period) if !self.followed.is_empty() => {
                Next::After(period.min(FOLLOW_PERIOD))
            }
            other => other,
        })
    }

    fn keys(&mut self) -> Option<String> {
        self.keys
            .pop_front_if(|(due, _)| *due <= Instant::now())
            .map(|(_, keys)| keys)
    }
}
