//! Puts a prompt to a phase's chain of agents, until one answers or none is left.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use ralph_model::ports::AttemptRequest;
use ralph_model::text::list;
use ralph_model::{
    Agent, AgentReport, Answer, EventSummary, Failure, FailureKind, Halt, Problem, Recovery,
    Setback, Step, Verdict, WorkPhase,
};

use crate::Run;
use crate::progress::Turn;
use crate::view::RunView;

/// No router can make a retry wait longer.
const LONGEST_WAIT: Duration = Duration::from_hours(24);

impl Run {
    /// Each step is recorded before the next, so a resumed run goes on from where this stood.
    pub(crate) fn ask_chain(
        self: &Arc<Self>,
        work: &WorkPhase,
        prompt: &str,
    ) -> Result<Answer, Halt> {
        loop {
            let turn = self.state().progress.turn.clone();
            match turn {
                Turn::Idle => self.attempt(work, prompt, Duration::ZERO)?,
                Turn::Due { after_ms } => {
                    self.attempt(work, prompt, Duration::from_millis(after_ms))?
                }
                Turn::Failed(failure) => self.recover(work, failure)?,
                Turn::Answered(report) => return Ok(Ok(self.load(&report)?)),
                Turn::GaveUp(failure) => return Ok(Err(failure)),
            }
        }
    }

    /// The agents that have not had their turn, the present one first and resting ones last.
    fn line_up<'a>(&self, work: &'a WorkPhase) -> Vec<&'a Agent> {
        let (state, now) = (self.state(), self.ports.clock.now().as_millisecond());
        let mut agents: Vec<_> = work
            .chain
            .agents
            .iter()
            .filter(|it| !state.progress.passed.contains(&it.id()))
            .collect();
        agents.sort_by_key(|agent| {
            let is_resting = state.resting.get(&agent.id()).is_some_and(|until| *until > now);
            (state.progress.agent != Some(agent.id()), is_resting)
        });
        agents
    }

    fn attempt(
        self: &Arc<Self>,
        work: &WorkPhase,
        prompt: &str,
        delay: Duration,
    ) -> Result<(), Halt> {
        self.ports.clock.sleep(delay.min(LONGEST_WAIT))?;
        let no_agent = || Problem::new("the phase has no agent", "Name one with `--agent`.");
        let agent = (*self.line_up(work).first().ok_or_else(no_agent)?).clone();
        let number = self.state().attempts + 1;
        let (name, model, may_edit) = (agent.name.clone(), agent.model.clone(), work.may_edit);
        self.record_with_tree(Step::AttemptStarted {
            attempt: number,
            agent: name,
            model,
            may_edit,
        })?;

        let (session, refusal) = {
            let progress = &self.state().progress;
            (progress.session.clone(), progress.refusal.clone())
        };
        let prompt = match (&refusal, &session) {
            (Some(refusal), Some(_)) => format!("Your answer was not accepted.\n\n{refusal}\n"),
            (Some(refusal), None) => format!(
                "{prompt}\n\n# An earlier answer was not accepted\n\nIts work is still in the folder.\n\n{refusal}\n"
            ),
            (None, Some(_)) => {
                "You were cut off by a passing fault. Carry on from where you were.\n".to_owned()
            }
            (None, None) => {
                // What an attempt that failed has left is no answer to this one.
                self.remove_artifacts(work.artifact.iter().map(|contract| contract.path.as_str()))?;
                prompt.to_owned()
            }
        };
        let continued = session.as_ref().map(|session| session.id.clone());
        let request =
            AttemptRequest { number, agent, prompt, session: continued, env: self.agent_env(work) };

        let summary = Arc::new(Mutex::new(EventSummary::default()));
        let (shared, observer) = (Arc::clone(&summary), Arc::clone(&self.ports.observer));
        let ended = self.ports.agents.attempt(
            request,
            Arc::new(move |event| {
                shared.lock().unwrap_or_else(PoisonError::into_inner).observe(event);
                observer.event(event);
            }),
        );

        let summary = summary.lock().unwrap_or_else(PoisonError::into_inner);
        let verdict = match (&ended, summary.failure()) {
            (Err(_), _) => Verdict::Cut,
            (Ok(()), Some(failure)) => Verdict::Failed(failure.clone()),
            (Ok(()), None) => Verdict::Answered(
                self.store(&AgentReport { final_text: summary.final_text().to_owned() })?,
            ),
        };
        let usage = summary.usage(session.as_ref());
        self.record(Step::AttemptEnded {
            attempt: number,
            verdict,
            usage,
            session: summary.session(),
        })?;
        self.settle()?;
        ended
    }

    fn agent_env(&self, work: &WorkPhase) -> Vec<(String, String)> {
        let mut env = vec![("RALPH_RUN", self.id.clone()), ("RALPH_PHASE", self.phase_name())];
        if let Some(contract) = &work.artifact {
            env.push(("RALPH_ARTIFACT_TYPE", contract.kind.clone()));
            env.push((
                "RALPH_ARTIFACT",
                self.ports.files.absolute(contract.path.as_ref()).display().to_string(),
            ));
        }
        env.extend(self.current_story().map(|story| ("RALPH_STORY", story.id.replace('\0', ""))));
        let env = env.into_iter().map(|(name, value)| (name.to_owned(), value));
        env.chain(self.workflow.env.clone()).collect()
    }

    /// Deals with what the last attempt did to the repository, if that has not been done.
    pub(crate) fn settle(self: &Arc<Self>) -> Result<(), Halt> {
        let Some(unsettled) = self.state().unsettled.clone() else { return Ok(()) };
        let label = format!("attempt-{}", self.state().attempts);
        self.vet_backlog()?;
        let settled = self.tree().settle(&label, &unsettled)?;
        settled.remarks.into_iter().try_for_each(|remark| self.tell_reviewer(remark))?;
        if let Some(shelf) = settled.shelf {
            let reason = format!("edited during `{}`, which may not edit", self.phase_name());
            let remark = format!(
                "Taken out, being {reason}: {}. They are in `{}`.",
                list(&shelf.paths),
                shelf.folder.display()
            );
            self.record(Step::Shelved { shelf, reason })?;
            self.tell_reviewer(remark)?;
        }
        self.vet_pending_commits(&label)?;
        self.record_with_tree(Step::AttemptSettled)
    }

    fn recover(self: &Arc<Self>, work: &WorkPhase, failure: Failure) -> Result<(), Halt> {
        let (progress, chain) = (self.state().progress.clone(), &work.chain);
        let (retries, max_retries) = match failure.kind {
            FailureKind::Refused => (progress.refusals, chain.max_refusals),
            _ => (progress.retries, chain.max_retries),
        };
        let setback = Setback {
            agent: progress.agent.unwrap_or_default(),
            failure,
            retries,
            max_retries,
            retry_delay_ms: chain.retry_delay_ms,
            agents_left: u32::try_from(self.line_up(work).len().saturating_sub(1))
                .unwrap_or(u32::MAX),
        };
        let (wanted, by) = self.ask_routers(work, &setback)?;
        let within_retries = match wanted {
            Recovery::Retry { .. } | Recovery::FreshSession if retries >= max_retries => {
                Recovery::NextAgent { rest_ms: 0 }
            }
            other => other,
        };
        let recovery = match within_retries {
            Recovery::NextAgent { .. } if setback.agents_left == 0 => Recovery::GiveUp,
            other => other,
        };
        self.record(Step::RecoveryChosen {
            agent: setback.agent.clone(),
            recovery: recovery.clone(),
            by,
        })?;
        match recovery {
            Recovery::Halt { remedy } => {
                let message =
                    format!("agent `{}` cannot go on: {}", setback.agent, setback.failure.message);
                Err(Problem::new(message, remedy).into())
            }
            _ => Ok(()),
        }
    }

    fn ask_routers(
        self: &Arc<Self>,
        work: &WorkPhase,
        setback: &Setback,
    ) -> Result<(Recovery, String), Halt> {
        for router in &work.routers {
            let view = Box::new(RunView::new(Arc::clone(self), router));
            if let Some(recovery) = self.ports.plugins.recover(&router.name, view, setback)? {
                return Ok((recovery, router.name.clone()));
            }
        }
        let message = format!("no router of `{}` deals with a failed attempt", self.phase_name());
        Err(Problem::new(message, "Add one that does to the phase's `routers`.").into())
    }
}
