//! Where a run stands: a fold over its records. No I/O and no clock.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use ralph_model::ports::Unsettled;
use ralph_model::text::list;
use ralph_model::{
    CheckReport, CounterValues, Edge, Failure, FailureKind, Finding, IterationResult, Outcome,
    Record, Recovery, Route, RunResult, Setup, Shelf, Step, Stored, Story,
};

use crate::progress::{Progress, Turn};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct State {
    pub project: PathBuf,
    pub setup: Option<Setup>,
    /// The latest snapshot of the work tree.
    pub snapshot: Option<String>,
    /// How the run stopped, if that is the last thing that it did.
    pub result: Option<RunResult>,
    /// The phase that it is in or is about to enter. `None` before the first.
    pub phase: Option<String>,
    /// How many iterations have ended.
    pub iterations: u32,

    pub(crate) seq: u64,
    pub(crate) position: Position,
    /// How many times a phase has been entered.
    pub(crate) entry: u32,
    pub(crate) progress: Progress,
    pub(crate) counters: CounterValues,
    pub(crate) feedback: Option<String>,
    /// The feedback that each phase gave when it last ended.
    pub(crate) objections: BTreeMap<String, Option<String>>,
    pub(crate) loops_back: bool,
    pub(crate) artifacts: BTreeMap<String, Stored>,

    pub(crate) attempts: u32,
    pub(crate) unsettled: Option<Unsettled>,
    /// The tree may hold changes of Ralph's that no snapshot has yet.
    pub(crate) is_mid_effect: bool,
    /// Agents to try last, and until when, in milliseconds since the epoch.
    pub(crate) resting: BTreeMap<String, i64>,

    pub(crate) check_runs: u32,
    pub(crate) check_reports: BTreeMap<String, CheckReport>,
    pub(crate) checked: Option<Checked>,
    pub(crate) is_checking: bool,
    /// A tree's fingerprint, and what the guards found in it.
    pub(crate) guarded: Option<(String, Vec<Finding>)>,
    pub(crate) has_commits: bool,

    pub(crate) iteration: Option<Iteration>,
    pub(crate) last_iteration: Option<(IterationResult, String)>,
    pub(crate) last_attempt_ended: Option<Timestamp>,
    /// The digest of the backlog's last good content.
    pub(crate) backlog: Option<String>,
    /// By id and title.
    histories: BTreeMap<(String, String), History>,

    /// Entries into each phase in this cycle.
    pub(crate) visits: BTreeMap<String, u32>,
    /// Failures of each phase since any phase succeeded.
    pub(crate) failures: BTreeMap<String, u32>,
    /// Failure edges taken.
    pub(crate) recoveries: u32,
    /// The phase that ended last, and its summary.
    pub(crate) previous: Option<(String, String)>,
    /// Whether a failure terminal leads back to the previous phase.
    pub(crate) may_retry: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Position {
    #[default]
    Before,
    Inside,
    After(Outcome),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Iteration {
    pub number: u32,
    pub snapshot_before: String,
    pub story: Option<Story>,
    pub details: Option<Stored>,
    /// The agent has marked the story done since its last answer was refused.
    pub is_claimed: bool,
}

/// What has come of one story in this run.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct History {
    pub first_snapshot: String,
    pub failures: u32,
    pub result: IterationResult,
    pub feedback: String,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Checked {
    pub tree: String,
    pub passed: bool,
    pub at: Timestamp,
}

impl State {
    pub fn is_mid_iteration(&self) -> bool {
        self.iteration.is_some()
    }

    /// The backlog's last good content, if an agent may have changed the file unseen.
    pub fn unvetted_backlog(&self) -> Option<&str> {
        self.unsettled.as_ref().and(self.backlog.as_deref())
    }

    pub(crate) fn history(&self, story: &Story) -> Option<&History> {
        self.histories.get(&(story.id.clone(), story.title.clone()))
    }

    pub fn apply(&mut self, record: &Record) {
        self.seq = record.seq;
        if record.snapshot.is_some() {
            self.snapshot.clone_from(&record.snapshot);
        }
        let stopped = self.result.take();
        match &record.step {
            Step::RunStarted { project, setup, .. } => {
                (self.project, self.setup) = (project.clone(), Some(setup.clone()));
            }
            Step::RunResumed { setup, reloaded } => self.resume(setup, *reloaded, stopped),
            Step::PhaseEntered { phase, entry, policy_digest } => {
                (self.phase, self.entry) = (Some(phase.clone()), *entry);
                (self.position, self.is_mid_effect) = (Position::Inside, false);
                self.progress =
                    Progress { policy_digest: policy_digest.clone(), ..Progress::default() };
                *self.visits.entry(phase.clone()).or_default() += 1;
            }
            Step::ArtifactsCleared { kinds } => {
                self.artifacts.retain(|kind, _| !kinds.contains(kind))
            }
            Step::EffectIntended { .. } => self.is_mid_effect = true,
            Step::CallAnswered { name, request, answer, .. } => {
                self.is_mid_effect = false;
                self.progress.answer(name, request, answer);
            }
            Step::AttemptStarted { attempt, agent, model, may_edit } => {
                self.attempts = *attempt;
                let snapshot_before = self.snapshot.clone().unwrap_or_default();
                self.unsettled =
                    Some(Unsettled { snapshot_before, may_edit: *may_edit, is_after_crash: false });
                self.progress.start_attempt(ralph_model::agent_id(agent, model.as_deref()));
            }
            Step::AttemptEnded { verdict, session, .. } => {
                self.last_attempt_ended = Some(record.at);
                self.progress.end_attempt(verdict, session.as_ref())
            }
            Step::AttemptSettled => self.unsettled = None,
            Step::BacklogRead { blob } => self.backlog = Some(blob.clone()),
            Step::IterationStarted { number, story, details, .. } => {
                if let Some(story) = story {
                    self.feedback = self.history(story).map(|it| it.feedback.clone());
                }
                let (snapshot_before, story, details) =
                    (self.snapshot.clone().unwrap_or_default(), story.clone(), details.clone());
                self.iteration = Some(Iteration {
                    number: *number,
                    snapshot_before,
                    story,
                    details,
                    is_claimed: false,
                });
            }
            Step::StoryClaimed => self.iteration.iter_mut().for_each(|it| it.is_claimed = true),
            Step::IterationEnded { result, reason, shelf, .. } => {
                self.end_iteration(*result, reason, shelf.as_ref())
            }
            Step::GuardsRan { tree, findings } => {
                self.guarded = Some((tree.clone(), findings.clone()))
            }
            Step::Shelved { shelf, .. } if self.is_mid_effect => {
                self.progress.shelves.push(shelf.name.clone())
            }
            Step::Unshelved { shelf } => self.progress.shelves.retain(|name| name != shelf),
            Step::AnswerRefused { feedback } => {
                self.iteration.iter_mut().for_each(|it| it.is_claimed = false);
                self.progress.refusal = Some(feedback.clone());
                self.progress.turn = Turn::Failed(Failure::new(FailureKind::Refused, feedback));
            }
            Step::RecoveryChosen { agent, recovery, .. } => {
                if let Recovery::NextAgent { rest_ms } = recovery {
                    let until = record.at.as_millisecond().saturating_add_unsigned(*rest_ms);
                    self.resting.insert(agent.clone(), until);
                }
                self.progress.recover(recovery);
            }
            Step::CheckStarted { .. } => {
                (self.check_runs, self.checked, self.is_checking) =
                    (self.check_runs + 1, None, true)
            }
            Step::CheckEnded { report, .. } => {
                self.check_reports.insert(report.name.clone(), report.clone());
            }
            Step::TreeChecked { tree, passed } => {
                self.is_checking = false;
                self.checked = Some(Checked { tree: tree.clone(), passed: *passed, at: record.at });
            }
            Step::ArtifactAccepted { kind, content } => {
                self.artifacts.insert(kind.clone(), content.clone());
            }
            Step::Committed { commits } => {
                (self.has_commits, self.guarded) = (true, None);
                self.progress.committed = commits.last().map(|it| it.id.clone())
            }
            Step::PhaseEnded { outcome } => self.end_phase(outcome),
            Step::Routed(route) => self.follow(route),
            Step::RunStopped { ending, .. } => {
                (self.result, self.is_checking) = (Some(ending.result), false);
                self.is_mid_effect &= record.snapshot.is_none();
            }
            Step::Shelved { .. } | Step::Reported { .. } | Step::Notice { .. } => {}
        }
    }

    fn resume(&mut self, setup: &Setup, reloaded: bool, stopped: Option<RunResult>) {
        (self.setup, self.is_checking, self.guarded) = (Some(setup.clone()), false, None);
        self.unsettled.iter_mut().for_each(|it| it.is_after_crash = true);
        // A person has seen the run stop, and may have mended the cause, so it gets a fresh start.
        if stopped.is_some() {
            (self.recoveries, self.may_retry) = (0, true);
            self.histories.retain(|_, it| it.result != IterationResult::Blocked);
            self.failures.clear();
            self.visits.clear();
            self.resting.clear();
            self.checked.take_if(|checked| !checked.passed);
            let progress = &mut self.progress;
            (progress.passed, progress.retries, progress.refusals) = (Vec::new(), 0, 0);
        }
        if reloaded {
            self.checked = None;
            self.check_reports.clear();
            // The phase starts again, since its journalled answers may no longer fit.
            if self.position == Position::Inside {
                self.position = Position::Before;
            }
        }
    }

    fn end_phase(&mut self, outcome: &Outcome) {
        let phase = self.phase.clone().unwrap_or_default();
        if outcome.succeeded {
            self.failures.clear();
        } else {
            *self.failures.entry(phase.clone()).or_default() += 1;
        }
        // A phase that failed will be tried again, and needs the feedback that it had.
        if outcome.succeeded || outcome.feedback.is_some() {
            self.feedback.clone_from(&outcome.feedback);
        }
        self.objections.insert(phase.clone(), outcome.feedback.clone());
        self.previous = Some((phase, outcome.summary.clone()));
        self.progress.shelves.clear();
        self.position = Position::After(outcome.clone());
    }

    fn end_iteration(&mut self, result: IterationResult, reason: &str, shelf: Option<&Shelf>) {
        let Some(iteration) = self.iteration.take() else { return };
        (self.iterations, self.is_mid_effect) = (iteration.number, false);
        self.last_iteration = Some((result, reason.to_owned()));
        let Some(story) = iteration.story else { return };
        let mut feedback = format!("The reason: {reason}");
        if let Position::After(Outcome { feedback: Some(obstacle), .. }) = &self.position {
            feedback += &format!("\n\n{obstacle}");
        }
        if let Some(Shelf { folder, paths, .. }) = shelf {
            let (paths, folder) = (list(paths), folder.display());
            feedback += &format!(
                "\n\nIts uncommitted changes to {paths} were taken out. Copy back what is of use from {folder}"
            );
        }
        let earlier = self.histories.remove(&(story.id.clone(), story.title.clone()));
        let (first_snapshot, failures) =
            earlier.map_or((iteration.snapshot_before, 0), |it| (it.first_snapshot, it.failures));
        let failures = failures + u32::from(result != IterationResult::Succeeded);
        self.histories.insert(
            (story.id, story.title),
            History { first_snapshot, failures, result, feedback },
        );
    }

    fn follow(&mut self, route: &Route) {
        (self.phase, self.position) = (Some(route.to.clone()), Position::Before);
        (self.counters, self.loops_back) = (route.counters.clone(), route.loops_back);
        self.may_retry = route.label == Edge::FAILURE;
        self.recoveries += u32::from(self.may_retry);
        if route.begins_cycle {
            self.visits.clear();
        }
    }
}
