//! Takes one program's output to the attempt's logs, the parser and the monitor.

use std::collections::VecDeque;
use std::io::Write;
use std::time::{Duration, Instant};

use fs_err::File;
use ralph_model::{Channel, Event, Exit, FailureKind, Halt};
use ralph_process::{Load, Next, Watcher};
use ralph_runtime::{CallError, Parser};

use crate::context::AttemptContext;
use crate::follow::FollowedFile;
use crate::monitor::Monitor;

/// The pause before each typing into a terminal. A program that is still drawing a dialog drops
/// what is typed, and mistakes keys that arrive together for pasted text.
const KEY_PAUSE: Duration = Duration::from_millis(500);
const MAX_QUEUED_KEYS: usize = 100;
/// How often followed files are read.
const FOLLOW_PERIOD: Duration = Duration::from_millis(250);

/// The reader of one program's output.
pub(crate) struct Relay {
    stdout: File,
    stderr: File,
    parser: Parser,
    pub monitor: Monitor,
    /// Files that the program appends to. What it adds counts as standard error.
    pub followed: Vec<FollowedFile>,
    /// Whether the program runs in a terminal. Output there is no sign of work unless the parser
    /// makes an event of it, since the screen is drawn again and again.
    pub has_terminal: bool,
    /// What the parser wants typed into the terminal, each with the time when it is due.
    keys: VecDeque<(Instant, String)>,
}

impl Relay {
    /// Opens the attempt's logs, to which each of its programs appends.
    pub(crate) fn open(
        context: &AttemptContext,
        parser: Parser,
        monitor: Monitor,
    ) -> Result<Self, Halt> {
        Ok(Self {
            stdout: context.open_log("stdout")?,
            stderr: context.open_log("stderr")?,
            parser,
            monitor,
            followed: Vec::new(),
            has_terminal: false,
            keys: VecDeque::new(),
        })
    }

    /// Reports the last events of a program that has ended, or why it could not start. Returns
    /// `ended`, unless the parser stops the run.
    pub(crate) fn finish(self, ended: Result<Exit, CallError>) -> Result<Exit, CallError> {
        match &ended {
            Ok(exit) => self.report_exit(*exit)?,
            Err(CallError::Failed(failure)) => {
                let event = Event::Failure(failure.clone());
                self.monitor.observer.event(&event);
            }
            Err(CallError::Halt(_)) => {}
        }
        ended
    }

    fn report_exit(mut self, exit: Exit) -> Result<(), Halt> {
        while self.read_followed()? {}
        let mut events = self.parser.finish(exit)?;
        self.pass_on_usage();
        // The parser may know better than the watchdog why the program went silent. The agent may
        // have printed an error, or a final answer with no line ending, which only `finish` parses.
        let is_explained = events.iter().any(|event| match event {
            Event::Failure(failure) => failure.kind != FailureKind::Stalled,
            other => *other == Event::Finished,
        });
        if exit == Exit::EndedByHost && !is_explained {
            events.extend(self.monitor.failure.map(Event::Failure));
        }
        for event in &events {
            self.monitor.observer.event(event);
        }
        Ok(())
    }

    /// Passes on the usage by model, and any overage, that the parser has reported.
    fn pass_on_usage(&mut self) {
        let reports = self.parser.take_usage();
        for (model, usage) in reports.by_model {
            self.monitor.observer.model_usage(&model, usage);
        }
        if let Some(overage) = reports.overage {
            self.monitor.observe_overage(overage);
        }
    }

    /// Relays what has been added to the followed files. Returns whether there was anything.
    fn read_followed(&mut self) -> Result<bool, Halt> {
        let chunks = Vec::from_iter(self.followed.iter_mut().filter_map(FollowedFile::read));
        for chunk in &chunks {
            self.output(Channel::Stderr, chunk)?;
        }
        Ok(!chunks.is_empty())
    }
}

impl Watcher for Relay {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        match channel {
            Channel::Stdout => self.stdout.write_all(bytes)?,
            Channel::Stderr => self.stderr.write_all(bytes)?,
        }
        let events = self.parser.feed(channel, bytes)?;
        self.pass_on_usage();
        for event in &events {
            if let Event::Keys(keys) = event
                && self.has_terminal
                && self.keys.len() < MAX_QUEUED_KEYS
            {
                let previous = self.keys.back().map_or_else(Instant::now, |(due, _)| *due);
                self.keys.push_back((previous + KEY_PAUSE, keys.clone()));
            }
        }
        let is_only_redrawing = self.has_terminal && events.is_empty();
        if !is_only_redrawing {
            self.monitor.observe(&events);
        }
        Ok(())
    }

    fn tick(&mut self, load: &dyn Fn() -> Load) -> Result<Next, Halt> {
        self.read_followed()?;
        Ok(match self.monitor.tick(load)? {
            Next::After(wait) if !self.followed.is_empty() => Next::After(wait.min(FOLLOW_PERIOD)),
            other => other,
        })
    }

    fn keys(&mut self) -> Option<String> {
        let (_, keys) = self.keys.pop_front_if(|(due, _)| *due <= Instant::now())?;
        Some(keys)
    }
}
