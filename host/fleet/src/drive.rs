//! `ralph issue` and `ralph follow`: steps and pieces for one topic, in this process.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use ralph_app::{App, RunDisplay};
use ralph_config::Flags;
use ralph_model::forge::{ForgeError, Topic};
use ralph_model::ports::Clock;
use ralph_model::{Diagnostic, Halt};

use crate::coordinator::Coordinator;
use crate::error::{Error, Result};
use crate::piece::{Ending, Outcome, Piece};
use crate::run::run_piece;
use crate::step::{Permit, Standing, Step, Wait};
use crate::work::Work;

/// How many fetches or pushes in a row may fail before that is taken for a refusal.
const MOST_GIT_FAILURES: u32 = 5;
/// How often a running piece's topic is looked at, in case it has been closed.
const WATCH_INTERVAL: Duration = Duration::from_mins(1);

/// What a [`Driver`] tells as it goes.
#[derive(Debug, Clone, Copy)]
pub enum Progress<'a> {
    /// A piece is about to run.
    Starting(&'a Piece),
    /// A piece has ended, and its outcome is about to be applied.
    Ended(&'a Outcome),
    /// The topic now waits for something else than before.
    Waiting(&'a Standing),
    /// A step has failed, and will be tried again.
    Trouble(&'a Diagnostic),
}

/// Works on a topic that the user has named.
pub struct Driver<'a> {
    /// The application, in the user's clone.
    pub app: &'a App,
    /// The coordinator of that clone's repository.
    pub coordinator: &'a Coordinator,
    /// The agents, checks and limits of each piece.
    pub flags: Flags,
    /// Shows each piece's run.
    pub display: &'a dyn RunDisplay,
    /// Is told of progress.
    pub report: &'a dyn Fn(Progress<'_>),
}

impl Driver<'_> {
    /// Does all that a topic needs now, and waits for nobody.
    pub fn advance(&self, topic: Topic) -> Result<Standing> {
        let permit = Permit {
            is_named: true,
            may_work: true,
        };
        loop {
            let step = self.coordinator.step(topic, permit);
            self.app.warn_of_each(self.coordinator.take_warnings());
            let work = match step? {
                Step::Work(work) => *work,
                Step::Rest(standing) => return Ok(standing),
            };
            (self.report)(Progress::Starting(work.piece()));
            let Some(outcome) = self.run(&work)? else {
                drop(work);
                return self.look(topic);
            };
            (self.report)(Progress::Ended(&outcome));
            if let Ending::Unfinished { reason } = outcome.ending {
                let reason = format!("{reason}\nThe same command carries on from here.");
                return Ok(Standing::needs_person(reason));
            }
            match self.coordinator.apply(work, &outcome)? {
                Standing::Waiting {
                    wait: Wait::Forge, ..
                } => {}
                standing => return Ok(standing),
            }
        }
    }

    /// Advances a topic after each `interval`, until it waits no longer. It outlasts an outage.
    pub fn follow(&self, topic: Topic, interval: Duration) -> Result<Standing> {
        let mut last = None;
        let mut git_failures = 0;
        loop {
            let mut pause = interval;
            match self.advance(topic) {
                Ok(standing @ Standing::Waiting { .. }) => {
                    git_failures = 0;
                    if last.as_ref() != Some(&standing) {
                        (self.report)(Progress::Waiting(last.insert(standing)));
                    }
                }
                Err(error) if error.is_transient() && git_failures < MOST_GIT_FAILURES => {
                    match &error {
                        Error::Forge(ForgeError::RateLimited(wait)) => pause = pause.max(*wait),
                        Error::Git(_) => git_failures += 1,
                        _ => {}
                    }
                    last = None;
                    (self.report)(Progress::Trouble(&error.into()));
                }
                ended => return ended,
            }
            self.app.interrupt.sleep(pause)?;
        }
    }

    /// Returns a topic's standing, and starts no work.
    fn look(&self, topic: Topic) -> Result<Standing> {
        let permit = Permit {
            is_named: true,
            may_work: false,
        };
        match self.coordinator.step(topic, permit)? {
            Step::Rest(standing) => Ok(standing),
            Step::Work(_) => unreachable!("no work is permitted"),
        }
    }

    /// Runs a piece. Returns `None` if it was stopped because it is no longer wanted.
    fn run(&self, work: &Work) -> Result<Option<Outcome>> {
        let mut app = self.app.clone();
        app.interrupt = self.app.interrupt.child()?;
        let interrupt = &app.interrupt;
        let coordinator = self.coordinator;
        let (running, ended) = mpsc::channel::<()>();
        let watch = move || {
            while ended.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Ok(false) = coordinator.is_wanted(work) {
                    interrupt.stop_now();
                    return true;
                }
            }
            false
        };
        std::thread::scope(|scope| {
            let watcher = scope.spawn(watch);
            let outcome = run_piece(&app, work.piece(), self.flags.clone(), self.display);
            drop(running);
            match (outcome, watcher.join()) {
                (Err(Halt::Interrupted), Ok(true)) => Ok(None),
                (outcome, _) => Ok(Some(outcome?)),
            }
        })
    }
}
