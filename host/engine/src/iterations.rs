//! A phase that repeats: the caps between iterations, and which story each one is for.

use std::sync::Arc;
use std::time::Duration;

use ralph_model::text::count;
use ralph_model::{
    Backlog, Ending, Halt, IterationResult, Outcome, Repeat, RunResult, Shelf, Since, Status, Step,
    Story, WorkPhase,
};

use crate::state::{Iteration, Position};
use crate::{Run, unfinished_reason};

/// Paths that the record of an iteration names.
const PATHS_KEPT: usize = 200;

/// The iterations that this process is to do, by their numbers.
pub(crate) struct Stretch {
    pub first: u32,
    pub last: Option<u32>,
}

impl Run {
    pub(crate) fn current_story(&self) -> Option<Story> {
        self.state().iteration.as_ref()?.story.clone()
    }

    /// Gives the run's end instead, if there is to be no other iteration.
    pub(crate) fn begin_iteration(
        self: &Arc<Self>,
        repeat: &Repeat,
        stretch: &Stretch,
    ) -> Result<Option<Ending>, Halt> {
        if self.state().is_mid_iteration() {
            return Ok(None);
        }
        let number = self.state().iterations + 1;
        let story = match self.vet_backlog()? {
            Some(file) => match self.next_story(&file.backlog) {
                Some(story) => Some((story.clone(), self.describe(&file, story)?)),
                None => return self.end_of_backlog(&file.backlog).map(Some),
            },
            None => None,
        };
        if let Some(ending) =
            self.end_of_iterations(repeat, stretch.last.is_some_and(|last| number > last))?
        {
            return Ok(Some(ending));
        }
        self.ports.clock.sleep(Duration::ZERO)?;
        if number > stretch.first {
            self.pause(Duration::from_millis(repeat.pause_ms))?;
        }
        // The prompt says which checks fail.
        self.run_checks()?;
        let (story, details) = story.unzip();
        let details = details.map(|details| self.store(&details)).transpose()?;
        let head = self.tree().head();
        self.record_with_tree(Step::IterationStarted { number, story, details, head })?;
        self.hold_story().map(|()| None)
    }

    pub(crate) fn hold_story(&self) -> Result<(), Halt> {
        self.unconcluded_story().map_or(Ok(()), |story| self.mark(&story, Status::InProgress, None))
    }

    /// While the run is stopped, nobody is working on its story.
    pub(crate) fn release_story(&self) -> Result<(), Halt> {
        self.unconcluded_story().map_or(Ok(()), |story| self.reopen(&story))
    }

    fn unconcluded_story(&self) -> Option<Story> {
        self.current_story().filter(|_| !matches!(self.state().position, Position::After(_)))
    }

    /// Whatever happens to the tree meanwhile is somebody else's doing.
    fn pause(&self, duration: Duration) -> Result<(), Halt> {
        let Some(turns) = &self.ports.turns else { return self.ports.clock.sleep(duration) };
        let before = self.state().snapshot.clone().unwrap_or_default();
        let passed = turns.pass(duration);
        let remark = self.tree().disown_changes(&before)?;
        remark.map_or(Ok(()), |remark| self.tell_reviewer(remark))?;
        passed
    }

    fn end_of_iterations(
        &self,
        repeat: &Repeat,
        has_done_its_stretch: bool,
    ) -> Result<Option<Ending>, Halt> {
        let is_spent = self.state().counters.is_spent(&self.workflow.counters, &repeat.counter);
        if !is_spent && !has_done_its_stretch {
            return Ok(None);
        }
        let last = self.state().last_iteration.clone();
        let done = self.state().iterations;
        let (result, reason) = match last {
            _ if !has_done_its_stretch && !repeat.cap_is_goal => (
                RunResult::Stopped,
                format!(
                    "it reached its cap after {}, with work left",
                    count(done as usize, "iteration")
                ),
            ),
            Some((IterationResult::Failed | IterationResult::Blocked, why)) => {
                (RunResult::Failure, format!("the last iteration failed: {why}"))
            }
            _ => {
                (RunResult::Paused, "it did the iterations asked for, and work is left".to_owned())
            }
        };
        let tree = self.tree().report()?;
        let stranded = self
            .work_left(&tree)
            .filter(|_| result == RunResult::Paused && !tree.stranded.is_empty());
        Ok(Some(stranded.unwrap_or(Ending { result, reason, remedy: None })))
    }

    fn next_story<'a>(&self, backlog: &'a Backlog) -> Option<&'a Story> {
        let (state, spec) = (self.state(), self.workflow.backlog()?);
        // A format that cannot say "blocked" still says "open" of a story that was given up.
        let is_given_up =
            |it: &Story| state.history(it).is_some_and(|it| it.result == IterationResult::Blocked);
        backlog.next(&spec.eligibility, self.ports.clock.now(), is_given_up)
    }

    fn end_of_backlog(self: &Arc<Self>, backlog: &Backlog) -> Result<Ending, Halt> {
        let Some(problem) = unfinished_reason(backlog) else { return self.finish() };
        Ok(Ending { result: RunResult::Stopped, reason: problem.message, remedy: problem.remedy })
    }

    /// Does nothing outside an iteration. A story is done if its phase succeeded.
    pub(crate) fn end_iteration(
        self: &Arc<Self>,
        work: &WorkPhase,
        outcome: &Outcome,
    ) -> Result<(), Halt> {
        let Some(iteration) = self.state().iteration.clone() else { return Ok(()) };
        let (result, reason, shelf) = match &iteration.story {
            Some(story) if outcome.succeeded => self.finish_story(work, story, outcome)?,
            Some(story) => self.fail_story(&iteration, story, outcome)?,
            None if outcome.succeeded => {
                (IterationResult::Succeeded, outcome.summary.clone(), None)
            }
            None => (IterationResult::Failed, outcome.summary.clone(), None),
        };
        let paths = |since| -> Result<Vec<_>, Halt> {
            Ok(self.tree().changes(since)?.into_iter().take(PATHS_KEPT).map(|it| it.path).collect())
        };
        let (number, changed, uncommitted) =
            (iteration.number, paths(Since::Cycle)?, paths(Since::LastCommit)?);
        let head = self.tree().head();
        self.record_with_tree(Step::IterationEnded {
            number,
            result,
            reason,
            shelf,
            head,
            changed,
            uncommitted,
        })
    }

    fn finish_story(
        self: &Arc<Self>,
        work: &WorkPhase,
        story: &Story,
        outcome: &Outcome,
    ) -> Result<Conclusion, Halt> {
        if let Some(failing) = self.failing_checks()? {
            let fault =
                format!("called `{}` done without passing the checks: {failing} fails", story.id);
            return Err(Halt::plugin(&work.policy.name, fault));
        }
        self.record(Step::EffectIntended { name: "finish-story".to_owned() })?;
        self.accept_commits("story")?;
        self.mark_done(story)?;
        Ok((IterationResult::Succeeded, outcome.summary.clone(), None))
    }

    fn fail_story(
        self: &Arc<Self>,
        iteration: &Iteration,
        story: &Story,
        outcome: &Outcome,
    ) -> Result<Conclusion, Halt> {
        let label = format!("iteration-{}", iteration.number);
        let failures = self.state().history(story).map_or(0, |it| it.failures) + 1;
        self.record(Step::EffectIntended { name: "fail-story".to_owned() })?;
        let mut shelf = self.tree().shelve_since(&label, &iteration.snapshot_before)?;
        if self.workflow.backlog().is_some_and(|spec| failures < spec.max_failures) {
            self.reopen(story)?;
            return Ok((IterationResult::Failed, outcome.summary.clone(), shelf));
        }

        // The stories that follow must not build on commits that break the checks.
        if !self.tree().pending_commits()?.is_empty() {
            if self.failing_checks()?.is_some() {
                self.withdraw_commits(
                    &label,
                    "left the checks failing when their story was blocked",
                )?;
                let first = self.state().history(story).map(|it| it.first_snapshot.clone());
                shelf = self
                    .tree()
                    .shelve_since(
                        &format!("{label}-commits"),
                        first.as_ref().unwrap_or(&iteration.snapshot_before),
                    )?
                    .or(shelf);
            } else {
                self.accept_commits(&label)?;
            }
        }
        let reason = match outcome.decision {
            Some(_) => {
                format!("No completion signal after {}", count(failures as usize, "attempt"))
            }
            None => format!("Failed {}", count(failures as usize, "time")),
        };
        self.mark(story, Status::Blocked, Some(reason.clone()))?;
        Ok((IterationResult::Blocked, format!("{reason}; {}", outcome.summary), shelf))
    }
}

type Conclusion = (IterationResult, String, Option<Shelf>);
