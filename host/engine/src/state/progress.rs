//! The part of a run's state that begins anew with each entry into a phase.

use std::mem::swap;

use ralph_model::{
    CommitId, Failure, FailureKind, Recovery, Session, Step, Stored, Verdict, agent_id,
};

/// The name in the journal of the call behind `is-repeat`, whose answer is a digest of HEAD and
/// the files.
pub(crate) const REVISION_CALL: &str = "revision";

/// How far the present entry into a phase has come.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Progress {
    /// The digest of the policy with which the phase was entered.
    pub policy_digest: Option<String>,
    /// The policy's calls that have been answered, in order.
    pub calls: Vec<AnsweredCall>,
    pub prompt: PromptState,
    /// The number of the latest attempt.
    pub attempt: u32,
    /// The agent that made the latest attempt, unless the chain has moved on from it.
    pub agent: Option<String>,
    /// Whether that agent has had a cooldown since, so that the chain's order counts again.
    has_had_cooldown: bool,
    /// The agents from which the chain has moved on.
    pub passed_over: Vec<String>,
    /// The present agent's retries after failures.
    retries: u32,
    /// The present agent's retries after its answers were turned down.
    refusals: u32,
    /// The conversation that the next attempt continues.
    pub session: Option<Session>,
    /// Why the last answer to the present prompt was turned down.
    pub refusal: Option<String>,
    /// The commit that the call in progress has made.
    pub committed: Option<CommitId>,
    /// Shelves that the policy has made, and not put back.
    pub shelves: Vec<String>,
    /// Whether the verdict of this entry has been recorded.
    pub is_reviewed: bool,
    /// Set while the policy asks another chain. The fields from `prompt` to `refusal` are then
    /// about that chain.
    detour: Option<Box<Detour>>,
}

/// A prompt to a chain other than the phase's own.
#[derive(Debug, Clone, PartialEq)]
struct Detour {
    /// The other chain's name.
    chain: String,
    /// Where the phase's own chain stands.
    own: Progress,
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
pub(crate) enum PromptState {
    /// No prompt is waiting for an answer.
    #[default]
    Idle,
    /// An attempt is going on, or is to be made after this delay.
    Due { after_ms: u64 },
    /// An agent has answered with this report, which the policy has not received yet.
    Answered(Stored),
    /// The last attempt has failed, and no recovery has been chosen yet.
    Failed(Failure),
    /// No agent is left to try.
    GaveUp(Failure),
}

impl Progress {
    /// Takes in the next step.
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
            Step::ChainAsked { chain, .. } => {
                let mut own = Self::default();
                self.swap_chain(&mut own);
                let chain = chain.clone();
                self.detour = Some(Box::new(Detour { chain, own }));
            }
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
                self.prompt = PromptState::Failed(Failure::new(FailureKind::Refused, feedback));
            }
            Step::RecoveryChosen { recovery, .. } => self.recover(recovery),
            Step::Committed { commits } => self.committed = commits.last().map(|it| it.id.clone()),
            Step::Shelved { shelf, .. } if is_mid_effect => self.shelves.push(shelf.name.clone()),
            Step::Unshelved { shelf } => self.shelves.retain(|name| name != shelf),
            Step::Reviewed { .. } => self.is_reviewed = true,
            Step::PhaseEnded { .. } => self.shelves.clear(),
            _ => {}
        }
    }

    /// Exchanges all that is about one chain's attempts.
    fn swap_chain(&mut self, other: &mut Self) {
        swap(&mut self.prompt, &mut other.prompt);
        swap(&mut self.agent, &mut other.agent);
        swap(&mut self.has_had_cooldown, &mut other.has_had_cooldown);
        swap(&mut self.passed_over, &mut other.passed_over);
        swap(&mut self.retries, &mut other.retries);
        swap(&mut self.refusals, &mut other.refusals);
        swap(&mut self.session, &mut other.session);
        swap(&mut self.refusal, &mut other.refusal);
    }

    /// Returns the name of the chain that is being asked, unless that is the phase's own.
    pub(crate) fn other_chain(&self) -> Option<&str> {
        Some(&self.detour.as_ref()?.chain)
    }

    fn resume(&mut self, after_stop: bool) {
        if let Some(detour) = &mut self.detour {
            detour.own.resume(after_stop);
        }
        if let PromptState::Due { after_ms } = &mut self.prompt {
            *after_ms = 0;
        }
        if after_stop {
            self.passed_over.clear();
            self.retries = 0;
            self.refusals = 0;
        }
    }

    /// Stops a replay from comparing the calls' arguments. In format 1, a worker's prompts had the
    /// path of its linked worktree, which no prompt has in later formats.
    pub(super) fn forget_requests(&mut self) {
        for call in &mut self.calls {
            call.request = None;
        }
    }

    fn answer(&mut self, name: &str, request: &str, answer: &Stored) {
        self.calls.push(AnsweredCall {
            name: name.into(),
            request: Some(request.into()),
            answer: answer.clone(),
        });
        self.committed = None;
        if let Some(mut detour) = self.detour.take() {
            self.swap_chain(&mut detour.own);
        }
        // Once the chain has given up, it stays so for the rest of this entry.
        if !matches!(self.prompt, PromptState::GaveUp(_)) {
            self.prompt = PromptState::Idle;
        }
    }

    fn start_attempt(&mut self, agent: String) {
        if self.prompt == PromptState::Idle {
            self.session = None;
            self.refusal = None;
        }
        if self.agent.as_ref().is_some_and(|earlier| *earlier != agent) {
            self.start_afresh();
        }
        self.agent = Some(agent);
        self.has_had_cooldown = false;
        self.prompt = PromptState::Due { after_ms: 0 };
    }

    fn start_afresh(&mut self) {
        self.session = None;
        self.retries = 0;
        self.refusals = 0;
    }

    fn end_attempt(&mut self, verdict: &Verdict, session: Option<&Session>) {
        // A conversation is worth continuing if it led to an answer, or was only cut off.
        let is_passing = |kind| {
            matches!(
                kind,
                FailureKind::Transient | FailureKind::Offline | FailureKind::UsageLimit
            )
        };
        let is_worth_keeping = |session: &Session| match verdict {
            Verdict::Answered(_) => true,
            Verdict::Failed(failure) if is_passing(failure.kind) => session.has_work,
            Verdict::Failed(_) | Verdict::Cancelled => session.has_work && session.is_wanted,
        };
        match (session, &mut self.session) {
            (Some(new), Some(old)) if new.id == old.id => old.totals = new.totals.or(old.totals),
            (Some(new), _) if is_worth_keeping(new) => self.session = Some(new.clone()),
            _ => {}
        }
        match verdict {
            Verdict::Answered(report) => self.prompt = PromptState::Answered(report.clone()),
            Verdict::Failed(failure) => self.prompt = PromptState::Failed(failure.clone()),
            Verdict::Cancelled => {}
        }
    }

    fn recover(&mut self, recovery: &Recovery) {
        let due = |after_ms| PromptState::Due { after_ms };
        let PromptState::Failed(failure) = std::mem::replace(&mut self.prompt, due(0)) else {
            return;
        };
        // A refused answer was paid for, so it counts even if the router chooses to wait.
        if failure.kind == FailureKind::Refused {
            self.refusals += 1;
        } else if !matches!(recovery, Recovery::Cooldown { .. }) {
            self.retries += 1;
        }
        match recovery {
            Recovery::Cooldown { .. } => self.has_had_cooldown = true,
            Recovery::Retry { after_ms } => self.prompt = due(*after_ms),
            Recovery::FreshSession => self.session = None,
            Recovery::NextAgent { .. } => {
                self.passed_over.extend(self.agent.take());
                self.start_afresh();
            }
            Recovery::GiveUp => self.prompt = PromptState::GaveUp(failure),
            Recovery::Halt { .. } => {
                self.agent = None;
                self.session = None;
            }
        }
    }

    /// Returns what the policy last saw of the repository, if it looked.
    pub(super) fn revision(&self) -> Option<&Stored> {
        self.calls
            .iter()
            .rfind(|call| call.name == REVISION_CALL)
            .map(|call| &call.answer)
    }

    /// Whether this agent is at work on the prompt, and so comes before the others of its chain.
    pub(crate) fn is_current(&self, agent: &str) -> bool {
        self.agent.as_deref() == Some(agent) && !self.has_had_cooldown
    }

    /// Returns how many further tries the present agent has had after this kind of failure.
    pub(crate) fn tries_after(&self, kind: FailureKind) -> u32 {
        if kind == FailureKind::Refused {
            self.refusals
        } else {
            self.retries
        }
    }
}
