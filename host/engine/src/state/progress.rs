//! The part of a run's state that begins anew with each entry into a phase.

use ralph_model::{Failure, FailureKind, Recovery, Session, Step, Stored, Verdict, agent_id};

use crate::worker::REVISION;

/// How far the present entry into a phase has come.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Progress {
    policy_digest: Option<String>,
    calls: Vec<AnsweredCall>,
    turn: Turn,
    /// The number of the latest attempt.
    attempt: u32,
    /// The agent whose turn it is, once it has begun.
    agent: Option<String>,
    /// Whether it has had a cooldown since, so that the chain's order counts again.
    has_rested: bool,
    /// Agents that have had their turn.
    passed: Vec<String>,
    retries: u32,
    refusals: u32,
    session: Option<Session>,
    /// Why the last answer to the present prompt was turned down.
    refusal: Option<String>,
    /// The commit that the call in progress has made.
    committed: Option<String>,
    /// Shelves that the policy has made, and not put back.
    shelves: Vec<String>,
    /// Whether the verdict of this entry has been recorded.
    is_reviewed: bool,
}

/// A call of the policy's, with the answer that a replay gets.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct AnsweredCall {
    pub name: String,
    /// A digest of its arguments. `None` if they cannot be expected to be the same again.
    pub request: Option<String>,
    pub answer: Stored,
}

/// Where the policy's present prompt to the agents stands.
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

impl Progress {
    pub(super) fn apply(&mut self, step: &Step, resumed_after_stop: bool, is_mid_effect: bool) {
        match step {
            Step::RunResumed { .. } => self.resume(resumed_after_stop),
            Step::PhaseEntered { policy_digest, .. } => {
                *self = Self {
                    policy_digest: policy_digest.clone(),
                    ..Self::default()
                };
            }
            Step::CallAnswered {
                name,
                request,
                answer,
                ..
            } => self.answer(name, request, answer),
            Step::AttemptStarted {
                attempt,
                agent,
                model,
                ..
            } => {
                self.attempt = *attempt;
                self.start_attempt(agent_id(agent, model.as_deref()));
            }
            Step::AttemptEnded {
                verdict, session, ..
            } => {
                self.end_attempt(verdict, session.as_ref());
            }
            Step::AnswerRefused { feedback } => {
                self.refusal = Some(feedback.clone());
                self.turn = Turn::Failed(Failure::new(FailureKind::Refused, feedback));
            }
            Step::RecoveryChosen { recovery, .. } => self.recover(recovery),
            Step::Committed { commits } => {
                self.committed = commits.last().map(|it| it.id.to_string())
            }
            Step::Shelved { shelf, .. } if is_mid_effect => self.shelves.push(shelf.name.clone()),
            Step::Unshelved { shelf } => self.shelves.retain(|name| name != shelf),
            Step::Reviewed { .. } => self.is_reviewed = true,
            Step::PhaseEnded { .. } => self.shelves.clear(),
            _ => {}
        }
    }

    fn resume(&mut self, after_stop: bool) {
        if let Turn::Due { after_ms } = &mut self.turn {
            *after_ms = 0;
        }
        if after_stop {
            self.passed.clear();
            self.retries = 0;
            self.refusals = 0;
        }
    }

    /// In format 1, a worker's prompts had the path of its linked worktree, which no prompt has now.
    pub(super) fn forget_requests(&mut self) {
        self.calls.iter_mut().for_each(|call| call.request = None);
    }

    fn answer(&mut self, name: &str, request: &str, answer: &Stored) {
        self.calls.push(AnsweredCall {
            name: name.into(),
            request: Some(request.into()),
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
            self.session = None;
            self.refusal = None;
        }
        if self.agent.as_ref().is_some_and(|earlier| *earlier != agent) {
            self.start_afresh();
        }
        self.agent = Some(agent);
        self.has_rested = false;
        self.turn = Turn::Due { after_ms: 0 };
    }

    fn start_afresh(&mut self) {
        self.session = None;
        self.retries = 0;
        self.refusals = 0;
    }

    fn end_attempt(&mut self, verdict: &Verdict, session: Option<&Session>) {
        // A conversation is worth continuing if it led to an answer, or was only cut off.
        let is_worth_keeping = |session: &Session| match verdict {
            Verdict::Answered(_) => true,
            Verdict::Failed(Failure {
                kind: FailureKind::Transient | FailureKind::Offline | FailureKind::UsageLimit,
                ..
            }) => session.has_work,
            Verdict::Failed(_) | Verdict::Cut => session.has_work && session.is_wanted,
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
        // A refused answer was paid for, so it counts even if the router chooses to wait.
        if failure.kind == FailureKind::Refused {
            self.refusals += 1;
        } else if !matches!(recovery, Recovery::Rest { .. }) {
            self.retries += 1;
        }
        match recovery {
            Recovery::Rest { .. } => self.has_rested = true,
            Recovery::Retry { after_ms } => {
                self.turn = Turn::Due {
                    after_ms: *after_ms,
                }
            }
            Recovery::FreshSession => self.session = None,
            Recovery::NextAgent { .. } => {
                self.passed.extend(self.agent.take());
                self.start_afresh();
            }
            Recovery::GiveUp => self.turn = Turn::GaveUp(failure),
            Recovery::Halt { .. } => {
                self.agent = None;
                self.session = None;
            }
        }
    }

    pub(crate) fn policy_digest(&self) -> Option<&String> {
        self.policy_digest.as_ref()
    }

    /// The policy's call with this index, if it has been answered.
    pub(crate) fn call(&self, index: u32) -> Option<&AnsweredCall> {
        self.calls.get(index as usize)
    }

    /// What the policy last saw of the repository, if it looked.
    pub(super) fn revision(&self) -> Option<&Stored> {
        self.calls
            .iter()
            .rfind(|call| call.name == REVISION)
            .map(|call| &call.answer)
    }

    pub(crate) fn turn(&self) -> &Turn {
        &self.turn
    }

    pub(crate) fn attempt(&self) -> u32 {
        self.attempt
    }

    pub(crate) fn agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    /// Whether this agent goes on with its turn.
    pub(crate) fn is_turn_of(&self, agent: &str) -> bool {
        self.agent() == Some(agent) && !self.has_rested
    }

    pub(crate) fn has_had_turn(&self, agent: &str) -> bool {
        self.passed.iter().any(|passed| passed == agent)
    }

    /// How many further tries the present agent has had after this kind of failure.
    pub(crate) fn tries_after(&self, kind: FailureKind) -> u32 {
        if kind == FailureKind::Refused {
            self.refusals
        } else {
            self.retries
        }
    }

    pub(crate) fn session(&self) -> Option<&Session> {
        self.session.as_ref()
    }

    pub(crate) fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    pub(crate) fn committed(&self) -> Option<&str> {
        self.committed.as_deref()
    }

    pub(crate) fn is_reviewed(&self) -> bool {
        self.is_reviewed
    }

    pub(crate) fn shelves(&self) -> &[String] {
        &self.shelves
    }
}
