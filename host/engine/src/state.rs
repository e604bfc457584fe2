//! Where a run stands: a fold over its records. No I/O and no clock.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use ralph_model::{
    CheckReport, CounterValues, Edge, Failure, FailureKind, Outcome, Record, Recovery, Route,
    RunResult, Session, Setup, Step, Stored, Verdict,
};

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

/// How far the present entry into a phase has come.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Progress {
    pub policy_digest: Option<String>,
    pub calls: Vec<AnsweredCall>,
    pub turn: Turn,
    /// The agent whose turn it is, once it has begun.
    pub agent: Option<String>,
    /// Agents that have had their turn.
    pub passed: Vec<String>,
    pub retries: u32,
    pub refusals: u32,
    pub session: Option<Session>,
    /// Why the last answer to the present prompt was turned down.
    pub refusal: Option<String>,
    /// The commit that the call in progress has made.
    pub committed: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct AnsweredCall {
    pub name: String,
    pub request: String,
    pub answer: Stored,
}

/// Where the policy's present question to the agents stands.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Turn {
    #[default]
    Idle,
    Due {
        after_ms: u64,
    },
    Answered(Stored),
    Failed(Failure),
    GaveUp(Failure),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Unsettled {
    pub snapshot_before: String,
    pub may_edit: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Checked {
    pub tree: String,
    pub passed: bool,
    pub at: Timestamp,
}

impl State {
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
                self.unsettled = Some(Unsettled { snapshot_before, may_edit: *may_edit });
                self.progress.start_attempt(ralph_model::agent_id(agent, model.as_deref()));
            }
            Step::AttemptEnded { verdict, session, .. } => {
                self.progress.end_attempt(verdict, session.as_ref())
            }
            Step::AttemptSettled => self.unsettled = None,
            Step::AnswerRefused { feedback } => {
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
                (self.check_runs, self.checked) = (self.check_runs + 1, None)
            }
            Step::CheckEnded { report, .. } => {
                self.check_reports.insert(report.name.clone(), report.clone());
            }
            Step::TreeChecked { tree, passed } => {
                self.checked = Some(Checked { tree: tree.clone(), passed: *passed, at: record.at });
            }
            Step::ArtifactAccepted { kind, content } => {
                self.artifacts.insert(kind.clone(), content.clone());
            }
            Step::Committed { commits } => {
                self.progress.committed = commits.last().map(|it| it.id.clone())
            }
            Step::PhaseEnded { outcome } => self.end_phase(outcome),
            Step::Routed(route) => self.follow(route),
            Step::RunStopped { ending, .. } => {
                self.result = Some(ending.result);
                self.is_mid_effect &= record.snapshot.is_none();
            }
            Step::Shelved { .. } | Step::Reported { .. } | Step::Notice { .. } => {}
        }
    }

    fn resume(&mut self, setup: &Setup, reloaded: bool, stopped: Option<RunResult>) {
        self.setup = Some(setup.clone());
        // A person has seen the run stop, and may have mended the cause, so it gets a fresh start.
        if stopped.is_some() {
            (self.recoveries, self.may_retry) = (0, true);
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
        self.position = Position::After(outcome.clone());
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

impl Progress {
    fn answer(&mut self, name: &str, request: &str, answer: &Stored) {
        self.calls.push(AnsweredCall {
            name: name.into(),
            request: request.into(),
            answer: answer.clone(),
        });
        self.committed = None;
        // Once the chain has given up, it stays so for the rest of this entry.
        if !matches!(self.turn, Turn::GaveUp(_)) {
            self.turn = Turn::Idle;
        }
    }

    fn start_attempt(&mut self, agent: String) {
        if self.turn == Turn::Idle {
            (self.session, self.refusal) = (None, None);
        }
        (self.agent, self.turn) = (Some(agent), Turn::Due { after_ms: 0 });
    }

    fn end_attempt(&mut self, verdict: &Verdict, session: Option<&Session>) {
        // A conversation is worth continuing if it led to an answer, or was only cut off.
        let is_worth_keeping = |session: &Session| match verdict {
            Verdict::Answered(_) => true,
            Verdict::Failed(Failure {
                kind: FailureKind::Transient | FailureKind::Offline,
                ..
            }) => session.has_work,
            Verdict::Failed(_) | Verdict::Cut => false,
        };
        match (session, &mut self.session) {
            (Some(new), Some(old)) if new.id == old.id => old.totals = new.totals.or(old.totals),
            (Some(new), _) if is_worth_keeping(new) => self.session = Some(new.clone()),
            _ => {}
        }
        match verdict {
            Verdict::Answered(report) => self.turn = Turn::Answered(report.clone()),
            Verdict::Failed(failure) => self.turn = Turn::Failed(failure.clone()),
            Verdict::Cut => {}
        }
    }

    fn recover(&mut self, recovery: &Recovery) {
        let Turn::Failed(failure) = std::mem::replace(&mut self.turn, Turn::Due { after_ms: 0 })
        else {
            return;
        };
        *if failure.kind == FailureKind::Refused {
            &mut self.refusals
        } else {
            &mut self.retries
        } += 1;
        match recovery {
            Recovery::Retry { after_ms } => self.turn = Turn::Due { after_ms: *after_ms },
            Recovery::FreshSession => self.session = None,
            Recovery::NextAgent { .. } => {
                self.passed.extend(self.agent.take());
                (self.session, self.retries, self.refusals) = (None, 0, 0);
            }
            Recovery::GiveUp => self.turn = Turn::GaveUp(failure),
            Recovery::Halt { .. } => (self.agent, self.session) = (None, None),
        }
    }
}
