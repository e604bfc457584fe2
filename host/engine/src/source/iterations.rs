//! The source of a loop or a story build: it yields iterations until something ends the run.

use std::time::Duration;

use ralph_model::checkout::{CheckoutStart, WorkerEnv, WorkerFactory};
use ralph_model::text::{count, headline, list};
use ralph_model::{
    Assignment, BacklogSpec, Diagnostic, Ending, Halt, IterationResult, Repeat, RunResult, Stored,
    Story,
};

use super::stories;
use crate::integrate::{delivery, finish};
use crate::pool::Source;
use crate::worker::checks::CheckRunner;
use crate::worker::{Worker, WorkerSeed};

/// How many times the limit on idle iterations a loop gets that writes only its memory. It may be
/// doing research.
const PATIENCE_WITH_NOTES: u32 = 3;
/// How many stories in a row may be blocked without any progress before the run stops.
const HOPELESS_STORIES: usize = 3;

/// The iterations that this process is to do.
pub(crate) struct Iterations<'a> {
    repeat: &'a Repeat,
    /// The number of the first iteration.
    first: u32,
    /// The number of the last iteration. `None` to go on to the end.
    last: Option<u32>,
}

/// What comes next, when no worker is busy.
pub(crate) enum Next {
    /// An iteration, with its story and that story's details unless the run is a loop.
    Iteration(Option<Box<(Story, Stored)>>),
    /// The run ends.
    End(Ending),
}

impl<'a> Iterations<'a> {
    /// Makes the source for a run that has ended `done` iterations, and is to do up to `limit`
    /// more.
    pub(crate) fn new(repeat: &'a Repeat, done: u32, limit: Option<u32>) -> Self {
        Self {
            repeat,
            first: done + 1,
            last: limit.map(|limit| done + limit),
        }
    }

    /// Returns how many iterations may be under way at once.
    pub(crate) fn jobs(&self) -> u32 {
        self.repeat.backlog.as_ref().map_or(1, |spec| spec.jobs)
    }

    /// Whether numbered workers do the iterations, and not the lead.
    pub(crate) fn has_workers(&self) -> bool {
        let backlog = self.repeat.backlog.as_ref();
        backlog.is_some_and(BacklogSpec::has_workers)
    }

    /// Decides whether the run ends or has another iteration, and waits until that is due.
    pub(crate) fn next(&self, lead: &mut Worker) -> Result<Next, Halt> {
        let number = lead.shared(|shared| shared.history.ended()) + 1;
        if delivery::notice_taken_back(lead)? {
            delivery::follow_user(lead)?;
        }
        let story = self.next_story(lead)?;
        if self.repeat.backlog.is_some() && story.is_none() {
            return Ok(Next::End(match stories::ending_if_unfinished(lead)? {
                Some(ending) => ending,
                None => finish::finish(lead)?,
            }));
        }
        if number > self.first
            && let Some(ending) = open_question(lead)
        {
            return Ok(Next::End(ending));
        }
        if self.is_capped(lead) || self.last.is_some_and(|last| number > last) {
            return self.ending_at_cap(lead, number).map(Next::End);
        }
        // A run that a schedule starts for a few iterations may well find nothing to do.
        if self.last.is_none()
            && let Some(ending) = self.lack_of_progress(lead)
        {
            return Ok(Next::End(ending));
        }
        lead.may_begin_work()?;
        if number > self.first && self.repeat.backlog.is_none() {
            self.pause(lead)?;
        }
        Ok(Next::Iteration(story.map(Box::new)))
    }

    /// Reads any answers in the inbox, and returns the next story if the run has a backlog.
    fn next_story(&self, lead: &mut Worker) -> Result<Option<(Story, Stored)>, Halt> {
        lead.read_inbox()?;
        match &self.repeat.backlog {
            Some(spec) => stories::next(lead, spec),
            None => Ok(None),
        }
    }

    /// Whether the counter of iterations has reached its cap.
    fn is_capped(&self, lead: &Worker) -> bool {
        let counters = &lead.state().path.counters;
        counters.is_spent(&lead.workflow().counters, &self.repeat.counter)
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

    /// Returns the end of a run whose latest iterations have got nowhere.
    fn lack_of_progress(&self, lead: &mut Worker) -> Option<Ending> {
        let limit = self.repeat.max_idle_iterations;
        let streaks = lead.shared(|shared| shared.history.streaks.clone());
        if self.repeat.backlog.is_none()
            && let Some(reason) = streaks.same_failure.beyond(self.repeat.max_same_failures)
        {
            let hint = "Mend the cause or sharpen the task, and resume. For a check that is to \
                        fail until the end, raise `general.max_same_failures`.";
            return Some(Ending::stopped(reason, hint));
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
        let last = lead.shared(|shared| shared.history.last.clone());
        let last = last.map(|(_, why)| headline(&why, 300)).unwrap_or_default();
        Some(Ending::stopped(
            format!("no progress: {evidence}. The last ended with: {last}"),
            "Read the agent's output for the cause. `general.max_idle_iterations = 0` turns this \
             off.",
        ))
    }

    /// Returns the end of a run that may not begin the iteration `number`.
    fn ending_at_cap(&self, lead: &mut Worker, number: u32) -> Result<Ending, Halt> {
        let was_asked_to_stop = self.repeat.cap_is_goal || self.last.is_some_and(|it| number > it);
        if !was_asked_to_stop {
            let done = count(number as usize - 1, "iteration");
            let reason = format!("it reached its cap after {done}");
            let hint = "To go on, raise the cap with `--max-iter N`.";
            return Ok(Ending::stopped(reason, hint));
        }
        let last = lead.shared(|shared| shared.history.last.clone());
        if let Some((IterationResult::Failed | IterationResult::Blocked, why)) = last {
            let reason = format!("the last iteration failed: {why}");
            return Ok(Ending::new(RunResult::Failure, reason));
        }
        if self.has_workers() {
            CheckRunner::new(lead).run()?;
        }
        let reason = "it did the iterations asked for, and work is left";
        Ok(finish::work_stuck(lead)?.unwrap_or(Ending::new(RunResult::Paused, reason)))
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

    fn open(
        &self,
        factory: &dyn WorkerFactory,
        number: u32,
        seed: &mut WorkerSeed,
    ) -> Result<WorkerEnv, Halt> {
        if let Some(snapshot) = seed.state.tree.snapshot.clone() {
            return factory.open_checkout(number, &CheckoutStart::Resumed(snapshot));
        }
        let Some(tip) = seed.link.request(|it| it.state().branch.tip.clone()) else {
            let message = "the repository has no commit for workers to start from";
            let hint = "Make a first commit, or leave out `--jobs`.";
            return Err(Diagnostic::new(message, hint).into());
        };
        factory.open_checkout(number, &CheckoutStart::Fresh(tip))
    }
}

/// Returns the end of a loop whose agent waits for a person's answer.
fn open_question(lead: &mut Worker) -> Option<Ending> {
    let question = lead.shared(|shared| shared.history.question(None).cloned());
    let question = question.filter(|question| question.answer.is_none())?;
    let reason = format!("the agent asks: {}", question.text);
    let hint = "Reply with `ralph answer \"TEXT\"`.";
    Some(Ending::stopped(reason, hint))
}
