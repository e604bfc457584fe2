//! Puts a prompt to a phase's chain of agents, until one answers or none is left.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::ports::AttemptRequest;
use ralph_model::{
    Agent, AgentReport, Answer, DOCUMENT_LIMIT, Diagnostic, EventSummary, Failure, FailureKind,
    Halt, Session, Step, Usage, Verdict, WatchdogSettings, WorkPhase, text,
};

use super::attempt_observer::AttemptRecorder;
use super::{Worker, artifacts, reconcile, recovery};
use crate::state::{SharedState, Turn};

/// No router can make a retry wait longer.
const LONGEST_DELAY: Duration = Duration::from_hours(24);
/// The most bytes of a question that are kept.
const QUESTION_LENGTH: usize = 2 << 10;

/// The agents of one phase, at work for one worker.
pub(super) struct AgentChain<'a> {
    worker: &'a mut Worker,
    work: &'a WorkPhase,
}

impl<'a> AgentChain<'a> {
    pub(super) fn new(worker: &'a mut Worker, work: &'a WorkPhase) -> Self {
        Self { worker, work }
    }

    /// Each step is recorded before the next, so a resumed run goes on from where this stood.
    pub(super) fn ask(&mut self, prompt: &str) -> Result<Answer, Halt> {
        loop {
            match self.worker.state().progress().turn().clone() {
                Turn::Idle => self.attempt(prompt, Duration::ZERO)?,
                Turn::Due { after_ms } => self.attempt(prompt, Duration::from_millis(after_ms))?,
                Turn::Failed(failure) => recovery::recover(self.worker, self.work, failure)?,
                Turn::Answered(report) => {
                    return self.park_if_asking(self.worker.load(&report)?).map(Ok);
                }
                Turn::GaveUp(failure) => return Ok(Err(failure)),
            }
        }
    }

    /// Stops a pipeline whose agent has a question. In a loop or a story, the policy deals with it.
    fn park_if_asking(&mut self, report: AgentReport) -> Result<AgentReport, Halt> {
        let Some(question) = report
            .question()
            .filter(|_| self.worker.workflow().repeat.is_none())
        else {
            return Ok(report);
        };
        let question = text::head(&question, QUESTION_LENGTH).to_owned();
        let message = format!("the agent asks: {question}");
        self.worker.record(Step::Parked { question })?;
        Err(Halt::Spent(Diagnostic::new(
            message,
            "Reply with `ralph answer \"TEXT\"`, and use `ralph resume`.",
        )))
    }

    fn attempt(&mut self, prompt: &str, delay: Duration) -> Result<(), Halt> {
        self.worker
            .request(|coordinator| coordinator.recorder().count_summaries(false))?;
        self.worker.balance().check(Usage::default())?;
        self.worker.wait(delay.min(LONGEST_DELAY))?;
        let agent = recovery::await_agent(self.worker, self.work)?;
        self.worker
            .request(|coordinator| coordinator.recorder().read_inbox())?;
        reconcile::copy_backlog(self.worker)?;
        let snapshot = self.worker.tree().snapshot()?;
        let started = |shared: &SharedState| Step::AttemptStarted {
            attempt: shared.spending().attempts() + 1,
            agent: agent.name.clone(),
            model: agent.model.clone(),
            may_edit: self.work.may_edit,
        };
        self.worker.append(started, Some(snapshot))?;

        let request = self.request(agent, prompt)?;
        let observer = Arc::new(AttemptRecorder::new(self.worker, &request));
        let started_at = self.worker.context().clock.now();
        let ended = self.worker.env().agents.attempt(request, observer.clone());
        let usage = observer.usage();
        let session = observer.session();
        let summary = observer.summary();
        let verdict = if ended.is_ok() {
            self.judge(agent, &summary, started_at)?
        } else {
            Verdict::Cut
        };
        self.record_end(&summary, verdict, usage, session)?;
        reconcile::after_attempt(self.worker)?;
        ended
    }

    fn request(&mut self, agent: &Agent, prompt: &str) -> Result<AttemptRequest, Halt> {
        let workflow = self.worker.workflow();
        let id = self.worker.id();
        let steering = self
            .worker
            .shared(|shared| shared.history().answers() + &shared.mailbox().steering_for(id));
        let session_ceiling = agent
            .timeout_ms
            .unwrap_or(workflow.watchdog.session_ceiling);
        let notes = workflow
            .notes
            .values()
            .map(|note| self.worker.files().absolute(&note.path));
        Ok(AttemptRequest {
            notes: notes.collect(),
            number: self.worker.state().progress().attempt(),
            agent: agent.clone(),
            prompt: self.prompt_for_attempt(prompt)? + &steering,
            session: self
                .worker
                .state()
                .progress()
                .session()
                .map(|session| session.id.clone()),
            env: self.variables(),
            watchdog: WatchdogSettings {
                session_ceiling,
                ..workflow.watchdog
            },
            cost_left: self.worker.balance().cost_left(),
            may_edit: self.work.may_edit,
            class: self.work.class.clone(),
            artifact: self.work.artifact.clone(),
            plan: artifacts::latest(self.worker, "plan")?,
        })
    }

    fn judge(
        &mut self,
        agent: &Agent,
        summary: &EventSummary,
        started_at: Timestamp,
    ) -> Result<Verdict, Halt> {
        let Some(failure) = summary.failure().filter(|it| !self.answered_before(it)) else {
            let report = AgentReport {
                final_text: summary.final_text().to_owned(),
            };
            return Ok(Verdict::Answered(self.worker.store(&report)?));
        };
        // Providers keep rewording their failures. An agent that did nothing cannot have failed at
        // its task, so whatever the words, the fault is the provider's.
        let is_unexplained = matches!(failure.kind, FailureKind::Agent | FailureKind::Stalled);
        let is_providers = is_unexplained
            && agent.has_provider
            && !summary.has_used_tools()
            && self
                .worker
                .env()
                .activity
                .last_change()
                .is_none_or(|it| it < started_at);
        let kind = if is_providers {
            FailureKind::Transient
        } else {
            failure.kind
        };
        Ok(Verdict::Failed(Failure {
            kind,
            ..failure.clone()
        }))
    }

    fn record_end(
        &mut self,
        summary: &EventSummary,
        verdict: Verdict,
        usage: Option<Usage>,
        session: Option<Session>,
    ) -> Result<(), Halt> {
        let resumes_after = &self.work.chain.resumes_after;
        let is_wanted = summary
            .failure()
            .is_some_and(|it| resumes_after.contains(&it.kind));
        self.worker.record(Step::AttemptEnded {
            attempt: self.worker.state().progress().attempt(),
            verdict,
            usage,
            session: session.map(|session| Session {
                is_wanted,
                ..session
            }),
        })
    }

    fn prompt_for_attempt(&self, prompt: &str) -> Result<String, Halt> {
        let progress = self.worker.state().progress();
        Ok(match (progress.refusal(), progress.session()) {
            (Some(refusal), Some(_)) => format!("Your answer was not accepted.\n\n{refusal}\n"),
            (Some(refusal), None) => format!(
                "{prompt}\n\n# An earlier answer was not accepted\n\n\
                 Its work is still in the folder.\n\n{refusal}\n"
            ),
            (None, Some(_)) => {
                "You were cut off by a passing fault. Carry on from where you were.\n".to_owned()
            }
            (None, None) => {
                // What an attempt that failed has left is no answer to this one.
                if let Some(contract) = &self.work.artifact {
                    artifacts::remove(self.worker, contract, [contract.path.as_str()])?;
                }
                prompt.to_owned()
            }
        })
    }

    /// An artifact that was handed in is an answer, even from an agent that then hangs. A work
    /// unit's is one whatever its agent exits with.
    fn answered_before(&self, failure: &Failure) -> bool {
        let is_unit = self.worker.state().unit().is_some();
        let may_count =
            failure.kind == FailureKind::Stalled || (failure.kind == FailureKind::Agent && is_unit);
        let Some(contract) = self.work.artifact.as_ref().filter(|_| may_count) else {
            return false;
        };
        matches!(
            self.worker
                .files()
                .read(contract.path.as_ref(), DOCUMENT_LIMIT),
            Ok(Some(_))
        )
    }

    /// The variables that tell the agent's process where in the run it is.
    fn variables(&self) -> Vec<(String, String)> {
        let worker = &*self.worker;
        let mut env = vec![("RALPH_RUN", worker.context().run.clone())];
        env.push(("RALPH_PHASE", worker.phase_name()));
        if let Some(contract) = &self.work.artifact {
            let path = worker.files().absolute(contract.path.as_ref());
            env.push(("RALPH_ARTIFACT_TYPE", contract.kind.clone()));
            env.push(("RALPH_ARTIFACT", path.display().to_string()));
        }
        env.extend(
            worker
                .state()
                .story()
                .map(|story| ("RALPH_STORY", story.id.replace('\0', ""))),
        );
        env.extend(
            worker
                .state()
                .unit()
                .map(|unit| ("RALPH_UNIT", unit.id.clone())),
        );
        let env = env
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value));
        env.chain(worker.workflow().env.clone()).collect()
    }
}
