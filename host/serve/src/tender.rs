//! A tender: sees one piece through, from its claim to its outcome on the forge.

use std::time::{Duration, Instant};

use jiff::ZonedDateTime;
use ralph_fleet::{Ending, Error, Outcome, Permit, Piece, PieceId, Standing, Step, Wait, Work};
use ralph_model::forge::Topic;
use ralph_model::{Diagnostic, RunId};
use ralph_workspace::Repository;
use tracing::debug;

use crate::budget::{Grant, Need};
use crate::event::{Event, PieceResult};
use crate::executor::{Job, JobState, Kept};
use crate::service::Context;
use crate::state::backoff;

/// How many of a piece's jobs may fail before a person is asked.
const MOST_FAILURES: u32 = 3;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAY_WORK: Permit = Permit {
    is_named: false,
    may_work: true,
};

/// Why the wait for a job has ended.
enum WaitEnd {
    Finished,
    Failed(String),
    Unstartable(Diagnostic),
    Unwanted,
    Stopping,
}

impl Context<'_> {
    /// Claims a topic and, if it still needs work, has that done. After an error the topic stays
    /// queued, with its job if that exists.
    pub(crate) fn tend(&self, topic: Topic) -> Result<(), Error> {
        let earlier = self.with_topic(topic, |entry| entry.job.clone());
        let step = self.watched.coordinator.step(topic, MAY_WORK)?;
        let is_adopted =
            matches!(&step, Step::Work(it) if Some(&it.piece().id) == earlier.as_ref());
        if let Some(piece) = earlier.filter(|_| !is_adopted) {
            match step {
                // The job is that of the instance which holds the claim.
                Step::Rest(Standing::Waiting {
                    wait: Wait::Claim, ..
                }) => self.charge(&piece, None)?,
                _ => self.discard(&piece, Kept::Receipt)?,
            };
            self.with_topic(topic, |entry| entry.job = None);
        }
        match step {
            Step::Work(work) => self.run(*work, is_adopted),
            Step::Rest(standing) => {
                self.rest(topic, standing);
                Ok(())
            }
        }
    }

    /// `is_adopted` says that the piece's job exists already.
    fn run(&self, work: Work, is_adopted: bool) -> Result<(), Error> {
        let mut piece = work.piece().clone();
        let job = self.job(&piece.id);
        let topic = piece.topic;
        let clone = self.watched.clone.up_to_date();
        let clone = clone.inspect_err(|_| self.hold_back())?;
        if self.service.is_stopping() && !is_adopted {
            return Ok(());
        }
        let budget = &self.service.budget;
        let need = Need {
            limit: piece.max_cost,
            cost_so_far: match is_adopted {
                true => None,
                false => self.service.executor.remove(&job, Kept::Progress)?,
            },
            is_running: is_adopted,
        };
        match budget.reserve(&job, need, &ZonedDateTime::now())? {
            Grant::UpTo(cap) => piece.max_cost = cap,
            Grant::Refused => return Ok(()),
        }
        self.start(&job, &piece, &clone, is_adopted)?;
        match self.wait_for(&job, &work) {
            WaitEnd::Finished => self.finish(work, &piece, &clone),
            WaitEnd::Failed(reason) => {
                self.end(&piece, PieceResult::Failed)?;
                self.give_up_or_retry(work, Outcome::failed(&piece, &reason), &reason)
            }
            WaitEnd::Unstartable(error) => {
                self.hold_back();
                budget.release(&piece.id, &ZonedDateTime::now())?;
                self.end(&piece, PieceResult::Failed)?;
                Err(error.into())
            }
            WaitEnd::Unwanted => {
                self.end(&piece, PieceResult::Cancelled)?;
                self.with_topic(topic, |entry| entry.is_due = true);
                Ok(())
            }
            WaitEnd::Stopping if self.service.executor.outlives_service() => {
                work.detach();
                Ok(())
            }
            WaitEnd::Stopping => Ok(self.end(&piece, PieceResult::Interrupted)?),
        }
    }

    fn start(
        &self,
        job: &Job,
        piece: &Piece,
        clone: &Repository,
        is_adopted: bool,
    ) -> Result<(), Diagnostic> {
        let executor = &self.service.executor;
        if let Err(error) = executor.start(job, piece, clone) {
            self.hold_back();
            if !is_adopted {
                self.service
                    .budget
                    .release(&piece.id, &ZonedDateTime::now())?;
            }
            return Err(error);
        }
        self.with_topic(piece.topic, |entry| {
            entry.job = Some(piece.id.clone());
            entry.is_working = true;
            entry.reported = None;
        });
        self.service.report(&Event::PieceStarted {
            repository: job.repository.clone(),
            topic: piece.topic,
            piece: piece.id.clone(),
            task: piece.task.kind(),
            max_cost: piece.max_cost,
        });
        Ok(())
    }

    /// Waits for a job. It runs on through an outage of the forge or of the executor.
    fn wait_for(&self, job: &Job, work: &Work) -> WaitEnd {
        let interval = self.service.options.interval;
        let mut checked_at = Instant::now();
        let mut has_complained = false;
        loop {
            match self.service.executor.poll(job) {
                Ok(JobState::Finished) => return WaitEnd::Finished,
                // A signal for the service may have reached the job too.
                _ if self.service.is_stopping() => return WaitEnd::Stopping,
                Ok(JobState::Failed(reason)) => return WaitEnd::Failed(reason),
                Ok(JobState::Unstartable(error)) => return WaitEnd::Unstartable(error),
                Ok(JobState::Running) => has_complained = false,
                Err(_) if has_complained => {}
                Err(error) => {
                    has_complained = true;
                    self.report_problem(Some(work.piece().topic), error);
                }
            }
            if checked_at.elapsed() >= interval {
                match self.is_wanted(work) {
                    Ok(false) => return WaitEnd::Unwanted,
                    Ok(true) => {}
                    Err(error) => debug!(%error, "cannot tell whether a piece is still wanted"),
                }
                checked_at = Instant::now();
            }
            self.service.sleep(interval.min(POLL_INTERVAL));
        }
    }

    /// Whether the topic is open, its claim is held, and its issue has the label.
    fn is_wanted(&self, work: &Work) -> Result<bool, Error> {
        if !self.watched.coordinator.is_wanted(work)? {
            return Ok(false);
        }
        let issue = work.piece().issue.unwrap_or_default();
        let label = self.service.options.issues.label.to_lowercase();
        let labels = self.watched.forge.issue(issue)?.labels;
        Ok(labels.iter().any(|it| it.to_lowercase() == label))
    }

    /// Takes in the outcome of a job that has finished. `piece` has the cap that it ran under.
    fn finish(&self, work: Work, piece: &Piece, clone: &Repository) -> Result<(), Error> {
        let job = self.job(&piece.id);
        let outcome = self.service.executor.collect(&job, piece, clone)?;
        let spent = outcome.usage.dollars();
        let cost = self.charge(&piece.id, Some(spent))?;
        self.report_end(piece, (&outcome.ending).into(), cost, outcome.run.clone());
        let has_own_room = work.piece().max_cost.is_none_or(|limit| spent < limit);
        match &outcome.ending {
            Ending::OverBudget if has_own_room => {
                debug!(piece = %piece.id, "it has used its share, and stays queued");
                self.remove_job(piece, Kept::Progress)?;
                Ok(())
            }
            Ending::Unfinished { reason } => {
                self.remove_job(piece, Kept::Progress)?;
                self.give_up_or_retry(work, outcome.clone(), reason)
            }
            _ => {
                self.with(|state| state.failed_jobs = 0);
                self.apply(work, &outcome)
            }
        }
    }

    /// Counts a failed job. If it is one too many, applying `outcome` asks for a person.
    fn give_up_or_retry(&self, work: Work, outcome: Outcome, reason: &str) -> Result<(), Error> {
        self.hold_back();
        let budget = &self.service.budget;
        let failures = budget.count_failure(&outcome.piece, &ZonedDateTime::now())?;
        if failures >= MOST_FAILURES {
            return self.apply(work, &outcome);
        }
        let hint = format!("That was try {failures} of {MOST_FAILURES}, and the next resumes it.");
        Err(Diagnostic::new(format!("its run has stopped: {reason}"), hint).into())
    }

    /// Publishes an outcome. Until that has succeeded the job stays, so nothing is built again.
    fn apply(&self, work: Work, outcome: &Outcome) -> Result<(), Error> {
        let piece = work.piece().clone();
        if !self.is_wanted(&work)? {
            self.remove_job(&piece, Kept::Progress)?;
            self.with_topic(piece.topic, |entry| entry.is_due = true);
            return Ok(());
        }
        let standing = self.watched.coordinator.apply(work, outcome)?;
        if outcome.ending == Ending::OverBudget {
            self.remove_job(&piece, Kept::Progress)?;
        } else {
            self.remove_job(&piece, Kept::Receipt)?;
        }
        let pass = self.with(|state| state.pass);
        self.with_topic(piece.topic, |entry| entry.wake(pass));
        self.rest(piece.topic, standing);
        Ok(())
    }

    /// Ends a job that has no outcome. Its progress stays, in case the piece is wanted again.
    fn end(&self, piece: &Piece, result: PieceResult) -> Result<(), Diagnostic> {
        let cost = self.remove_job(piece, Kept::Progress)?;
        self.report_end(piece, result, cost, None);
        Ok(())
    }

    fn remove_job(&self, piece: &Piece, kept: Kept) -> Result<f64, Diagnostic> {
        let cost = self.discard(&piece.id, kept)?;
        self.with_topic(piece.topic, |entry| entry.job = None);
        Ok(cost)
    }

    /// Removes a piece's job, and returns what has been charged for it.
    pub(crate) fn discard(&self, piece: &PieceId, kept: Kept) -> Result<f64, Diagnostic> {
        let total = self.service.executor.remove(&self.job(piece), kept)?;
        let cost = self.charge(piece, total)?;
        if kept == Kept::Receipt {
            self.service.budget.forget(piece, &ZonedDateTime::now())?;
        }
        Ok(cost)
    }

    fn charge(&self, piece: &PieceId, total: Option<f64>) -> Result<f64, Diagnostic> {
        let cost = self
            .service
            .budget
            .settle(piece, total, &ZonedDateTime::now())?;
        self.with(|state| state.totals.cost += cost);
        Ok(cost)
    }

    /// Starts no job in the repository for a while, since a lost login would fail them all.
    fn hold_back(&self) {
        self.with(|state| {
            state.failed_jobs += 1;
            state.held_until = state.pass + backoff(state.failed_jobs);
        });
    }

    fn rest(&self, topic: Topic, standing: Standing) {
        let pass = self.with(|state| state.pass);
        self.with_topic(topic, |entry| entry.rest(standing, pass));
    }

    fn report_end(&self, piece: &Piece, result: PieceResult, cost: f64, run: Option<RunId>) {
        self.with(|state| *state.totals.pieces.entry(result).or_default() += 1);
        self.service.report(&Event::PieceEnded {
            repository: self.watched.name.clone(),
            topic: piece.topic,
            piece: piece.id.clone(),
            result,
            cost,
            run,
        });
    }

    fn job(&self, piece: &PieceId) -> Job {
        Job {
            repository: self.watched.name.clone(),
            piece: piece.clone(),
        }
    }
}
