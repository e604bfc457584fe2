//! The source of a loop or a story build: it yields iterations until something ends the run.

use std::time::Duration;

use ralph_model::checkout::{CheckoutStart, WorkerEnv};
use ralph_model::text::{count, headline, list};
use ralph_model::{
    Assignment, BacklogSpec, Diagnostic, Ending, Halt, IterationResult, Repeat, RunResult, Stored,
    Story,
};

use super::{Source, stories};
use crate::integrate::{delivery, finish};
use crate::worker::checks::CheckRunner;
use crate::worker::{Worker, WorkerSeed};

/// A loop that writes only its memory may be doing research, and gets this many times as long.
const PATIENCE_WITH_NOTES: u32 = 3;
const HOPELESS_STORIES: usize = 3;

/// The iterations that this process is to do.
pub(crate) struct Iterations<'a> {
    repeat: &'a Repeat,
    first: u32,
    /// `None` to go on to the end.
    last: Option<u32>,
}

/// What comes next, when no worker is busy.
pub(crate) enum Next {
    /// An iteration, with its story and that story's details unless the run is a loop.
    Iteration(Option<(Story, Stored)>),
    End(Ending),
}

impl<'a> Iterations<'a> {
    /// The source for a run that has ended `done` iterations, and is to do up to `limit` more.
    pub(crate) fn new(repeat: &'a Repeat, done: u32, limit: Option<u32>) -> Self {
        Self {
            repeat,
            first: done + 1,
            last: limit.map(|limit| done + limit),
        }
    }

    /// How many iterations may be under way at once.
    pub(crate) fn jobs(&self) -> u32 {
        self.repeat.backlog.as_ref().map_or(1, |spec| spec.jobs)
    }

    /// Whether numbered workers do the iterations, and not the lead.
    pub(crate) fn has_workers(&self) -> bool {
        self.repeat
            .backlog
            .as_ref()
            .is_some_and(BacklogSpec::has_workers)
    }

    pub(crate) fn next(&self, lead: &mut Worker) -> Result<Next, Halt> {
        let number = lead.shared(|shared| shared.history().ended()) + 1;
        if delivery::notice_taken_back(lead)? {
            delivery::follow_user(lead)?;
        }
        let story = self.next_story(lead)?;
        if self.repeat.backlog.is_some() && story.is_none() {
            let ending = stories::ending_if_unfinished(lead)?;
            return ending
                .map_or_else(|| finish::finish(lead), Ok)
                .map(Next::End);
        }
        if let Some(ending) = open_question(lead).filter(|_| number > self.first) {
            return Ok(Next::End(ending));
        }
        if self.is_capped(lead) || self.last.is_some_and(|last| number > last) {
            return self.ending_at_cap(lead, number).map(Next::End);
        }
        // A tick that finds nothing to do is healthy.
        if let Some(ending) = self.lack_of_progress(lead).filter(|_| self.last.is_none()) {
            return Ok(Next::End(ending));
        }
        lead.may_begin_work()?;
        if number > self.first && self.repeat.backlog.is_none() {
            self.pause(lead)?;
        }
        Ok(Next::Iteration(story))
    }

    fn next_story(&self, lead: &mut Worker) -> Result<Option<(Story, Stored)>, Halt> {
        lead.request(|coordinator| coordinator.recorder().read_inbox())?;
        self.repeat
            .backlog
            .as_ref()
            .map_or(Ok(None), |spec| stories::next(lead, spec))
    }

    fn is_capped(&self, lead: &Worker) -> bool {
        lead.state()
            .path()
            .counters()
            .is_spent(&lead.workflow().counters, &self.repeat.counter)
    }

    /// Waits between a loop's iterations. Other loops take their turns meanwhile.
    fn pause(&self, lead: &mut Worker) -> Result<(), Halt> {
        let context = lead.context();
        let length =
            Duration::from_millis(self.repeat.pause_ms.min(lead.balance().time_left_ms()?));
        let Some(turns) = &context.turns else {
            return context.clock.sleep(length);
        };
        if length.is_zero() && !turns.is_wanted()? {
            return Ok(());
        }
        let passed = turns.pass(length);
        delivery::deliver_commits(lead)?;
        delivery::follow_user(lead)?;
        passed
    }

    fn lack_of_progress(&self, lead: &mut Worker) -> Option<Ending> {
        let limit = self.repeat.max_idle_iterations;
        let streaks = lead.shared(|shared| shared.history().streaks().clone());
        let stuck = streaks.same_failure.beyond(self.repeat.max_same_failures);
        if let Some(reason) = stuck.filter(|_| self.repeat.backlog.is_none()) {
            let hint = "Mend the cause or sharpen the task, and resume. For a check that is to fail \
                          until the end, raise `general.max_same_failures`.";
            return Some(Ending {
                result: RunResult::Stopped,
                reason,
                hint: Some(hint.to_owned()),
            });
        }
        let evidence = match self.repeat.backlog {
            _ if limit == 0 => return None,
            Some(_) if streaks.hopeless_stories.len() >= HOPELESS_STORIES => format!(
                "{} were blocked in a row, each with nothing changed or with a check failing \
                 before it began",
                list(&streaks.hopeless_stories)
            ),
            None if streaks.idle >= limit => format!(
                "the last {} changed no file, and not the memory either",
                count(streaks.idle as usize, "iteration")
            ),
            None if streaks.unproductive >= limit.saturating_mul(PATIENCE_WITH_NOTES) => format!(
                "the last {} changed nothing but the memory",
                count(streaks.unproductive as usize, "iteration")
            ),
            _ => return None,
        };
        let last = lead.shared(|shared| shared.history().last().cloned());
        let last = last
            .map(|(_, reason)| headline(&reason, 300))
            .unwrap_or_default();
        let hint = "Read the agent's output for the cause. `general.max_idle_iterations = 0` \
                      turns this off.";
        Some(Ending {
            result: RunResult::Stopped,
            reason: format!("no progress: {evidence}. The last ended with: {last}"),
            hint: Some(hint.to_owned()),
        })
    }

    /// The end of a run that may not begin the iteration `number`.
    fn ending_at_cap(&self, lead: &mut Worker, number: u32) -> Result<Ending, Halt> {
        let was_asked_to_stop = self.repeat.cap_is_goal || self.last.is_some_and(|it| number > it);
        if !was_asked_to_stop {
            let done = count(number as usize - 1, "iteration");
            return Ok(Ending {
                result: RunResult::Stopped,
                reason: format!("it reached its cap after {done}"),
                hint: Some("To go on, raise the cap with `--max-iter N`.".to_owned()),
            });
        }
        if let Some((IterationResult::Failed | IterationResult::Blocked, why)) =
            lead.shared(|shared| shared.history().last().cloned())
        {
            let reason = format!("the last iteration failed: {why}");
            return Ok(Ending {
                result: RunResult::Failure,
                reason,
                hint: None,
            });
        }
        if self.has_workers() {
            CheckRunner::new(lead).run()?;
        }
        let reason = "it did the iterations asked for, and work is left".to_owned();
        let paused = Ending {
            result: RunResult::Paused,
            reason,
            hint: None,
        };
        Ok(finish::work_stuck(lead)?.unwrap_or(paused))
    }
}

impl Source for Iterations<'_> {
    fn owns(&self, assignment: &Assignment) -> bool {
        matches!(assignment, Assignment::Story { .. })
    }

    fn next_assignment(&self, lead: &mut Worker) -> Result<Option<Assignment>, Halt> {
        if !self.has_workers() || self.is_capped(lead) || self.lack_of_progress(lead).is_some() {
            return Ok(None);
        }
        let story = self.next_story(lead)?;
        Ok(story.map(|(story, details)| Assignment::Story { story, details }))
    }

    fn open(&self, seed: &mut WorkerSeed) -> Result<WorkerEnv, Halt> {
        let start = match seed.state.tree().snapshot() {
            Some(snapshot) => CheckoutStart::Resumed(snapshot.clone()),
            None => {
                let tip = seed.link.request(|it| it.state().branch().tip().cloned());
                CheckoutStart::Fresh(tip.ok_or_else(|| {
                    Diagnostic::new(
                        "the repository has no commit for workers to start from",
                        "Make a first commit, or leave out `--jobs`.",
                    )
                })?)
            }
        };
        seed.context
            .factory()?
            .open_checkout(seed.id.number().unwrap_or(0), &start)
    }
}

fn open_question(lead: &mut Worker) -> Option<Ending> {
    let question = lead.shared(|shared| shared.history().question(None).cloned());
    let question = question.filter(|question| question.answer.is_none())?;
    Some(Ending {
        result: RunResult::Stopped,
        reason: format!("the agent asks: {}", question.text),
        hint: Some("Reply with `ralph answer \"TEXT\"`.".to_owned()),
    })
}
