//! The part of a run's state that begins anew with each entry into a phase.

use ralph_model::{Failure, FailureKind, Recovery, Session, Stored, Verdict};

/// How far the present entry into a phase has come.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Progress {
    pub policy_digest: Option<String>,
    pub calls: Vec<AnsweredCall>,
    pub turn: Turn,
    /// The agent whose turn it is, once it has begun.
    pub agent: Option<String>,
    /// It has been sent to rest since, so the chain's order counts again.
    pub has_rested: bool,
    /// Agents that have had their turn.
    pub passed: Vec<String>,
    pub retries: u32,
    pub refusals: u32,
    pub session: Option<Session>,
    /// Why the last answer to the present prompt was turned down.
    pub refusal: Option<String>,
    /// The commit that the call in progress has made.
    pub committed: Option<String>,
    /// Shelves that the policy has made, and not put back.
    pub shelves: Vec<String>,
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

impl Progress {
    pub(crate) fn answer(&mut self, name: &str, request: &str, answer: &Stored) {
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

    pub(crate) fn start_attempt(&mut self, agent: String) {
        if self.turn == Turn::Idle {
            (self.session, self.refusal) = (None, None);
        }
        if self.agent.as_ref().is_some_and(|earlier| *earlier != agent) {
            (self.session, self.retries, self.refusals) = (None, 0, 0);
        }
        (self.agent, self.has_rested, self.turn) = (Some(agent), false, Turn::Due { after_ms: 0 });
    }

    pub(crate) fn end_attempt(&mut self, verdict: &Verdict, session: Option<&Session>) {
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

    pub(crate) fn recover(&mut self, recovery: &Recovery) {
        let Turn::Failed(failure) = std::mem::replace(&mut self.turn, Turn::Due { after_ms: 0 })
        else {
            return;
        };
        *if failure.kind == FailureKind::Refused {
            &mut self.refusals
        } else {
            &mut self.retries
        } += u32::from(!matches!(recovery, Recovery::Rest { .. }));
        match recovery {
            Recovery::Rest { .. } => self.has_rested = true,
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
