//! Puts a prompt to a phase's chain of agents, until one answers or none is left.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::ports::AttemptRequest;
use ralph_model::{
    Agent, AgentReport, Answer, Contract, DOCUMENT_LIMIT, Diagnostic, EventSummary, Failure,
    FailureKind, Halt, Step, Usage, Verdict, WorkPhase, text,
};
use tracing::{debug, info_span};

use super::attempt_observer::AttemptRecorder;
use super::{Worker, artifacts, reconcile, recovery};
use crate::state::{PromptState, SharedState};

/// The longest wait before a retry, whatever a router says.
const LONGEST_DELAY: Duration = Duration::from_hours(24);
/// The most bytes that are kept of a question for a person.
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

    /// Makes attempts until an agent answers or the chain gives up. Each step is recorded before
    /// the next, so a resumed run goes on from where this stood.
    pub(super) fn ask(&mut self, prompt: &str) -> Result<Answer, Halt> {
        loop {
            match self.worker.state.progress.prompt.clone() {
                PromptState::Idle => self.attempt(prompt, Duration::ZERO)?,
                PromptState::Due { after_ms } => {
                    self.attempt(prompt, Duration::from_millis(after_ms))?
                }
                PromptState::Failed(failure) => recovery::recover(self.worker, self.work, failure)?,
                PromptState::Answered(report) => {
                    return self.park_if_asking(self.worker.load(&report)?).map(Ok);
                }
                PromptState::GaveUp(failure) => return Ok(Err(failure)),
            }
        }
    }

    /// Stops a pipeline whose agent has a question. The policy deals with one in a loop or a story,
    /// and with one from another chain.
    fn park_if_asking(&mut self, report: AgentReport) -> Result<AgentReport, Halt> {
        let is_pipeline =
            self.worker.workflow.repeat.is_none() && self.worker.state.story().is_none();
        let is_own = self.worker.state.progress.other_chain().is_none();
        let Some(question) = report.question().filter(|_| is_pipeline && is_own) else {
            return Ok(report);
        };
        let question = text::head(&question, QUESTION_LENGTH).to_owned();
        let message = format!("the agent asks: {question}");
        self.worker.record(Step::Parked { question })?;
        let hint = "Reply with `ralph answer \"TEXT\"`, and use `ralph resume`.";
        Err(Halt::Spent(Diagnostic::new(message, hint)))
    }

    /// Waits for `delay` and for an agent that can work, makes one attempt and records its end.
    fn attempt(&mut self, prompt: &str, delay: Duration) -> Result<(), Halt> {
        self.worker
            .request(|it| it.recorder.count_summaries(false))?;
        self.worker.balance().check(Usage::default())?;
        self.worker.wait(delay.min(LONGEST_DELAY))?;
        let agent = recovery::await_agent(self.worker, self.work)?;
        self.worker.read_inbox()?;
        reconcile::copy_backlog(self.worker)?;
        let snapshot = self.worker.tree().snapshot()?;
        let started = |shared: &SharedState| Step::AttemptStarted {
            attempt: shared.spending.attempts + 1,
            agent: agent.name.clone(),
            model: agent.model.clone(),
            may_edit: self.work.may_edit,
        };
        self.worker.append(started, Some(snapshot))?;

        let number = self.worker.state.progress.attempt;
        let _span = info_span!("attempt", number, agent = agent.id()).entered();
        let request = self.request(agent, prompt)?;
        let observer = Arc::new(AttemptRecorder::new(self.worker, &request));
        let started_at = self.worker.context().clock.now();
        let ended = self.worker.env().agents.attempt(request, observer.clone());
        let usage = observer.usage();
        let mut session = observer.session();
        let summary = observer.summary();
        let verdict = if ended.is_ok() {
            self.judge(agent, &summary, started_at)?
        } else {
            Verdict::Cancelled
        };
        if let Some(session) = &mut session
            && let Some(failure) = summary.failure()
        {
            session.is_wanted = self.work.chain.resumes_after.contains(&failure.kind);
        }
        self.worker.record(Step::AttemptEnded {
            attempt: number,
            verdict,
            usage,
            session,
        })?;
        reconcile::after_attempt(self.worker)?;
        ended
    }

    /// Gathers all that the attempt needs, once its start has been recorded.
    fn request(&mut self, agent: &Agent, prompt: &str) -> Result<AttemptRequest, Halt> {
        let workflow = self.worker.workflow();
        let id = self.worker.id();
        let answers = self.worker.shared(|shared| shared.history.answers());
        let steering = self.worker.shared(|shared| shared.mailbox.steering_for(id));
        let mut watchdog = workflow.watchdog;
        watchdog.session_ceiling = agent.timeout_ms.unwrap_or(watchdog.session_ceiling);
        let files = self.worker.files();
        let notes = workflow.notes.values().map(|it| files.absolute(&it.path));
        let progress = &self.worker.state.progress;
        Ok(AttemptRequest {
            notes: notes.collect(),
            number: progress.attempt,
            agent: agent.clone(),
            prompt: self.prompt_for_attempt(prompt)? + &answers + &steering,
            session: progress.session.as_ref().map(|session| session.id.clone()),
            env: self.variables(),
            watchdog,
            cost_left: self.worker.balance().cost_left(),
            may_edit: self.work.may_edit,
            class: self.work.class.clone(),
            artifact: self.work.artifact.clone(),
            plan: artifacts::latest(self.worker, Contract::PLAN)?,
        })
    }

    /// Returns the verdict on an attempt that has run to its end.
    fn judge(
        &mut self,
        agent: &Agent,
        summary: &EventSummary,
        started_at: Timestamp,
    ) -> Result<Verdict, Halt> {
        let Some(failure) = summary.failure().filter(|it| !self.answered_before(it)) else {
            let final_text = summary.final_text().to_owned();
            let report = self.worker.store(&AgentReport { final_text })?;
            return Ok(Verdict::Answered(report));
        };
        // Providers keep rewording their failures. An agent that did nothing cannot have failed at
        // its task, so whatever the words, its provider has failed.
        let is_unexplained = matches!(failure.kind, FailureKind::Agent | FailureKind::Stalled);
        let activity = &self.worker.env.activity;
        let changed_nothing = || activity.last_change().is_none_or(|at| at < started_at);
        let mut failure = failure.clone();
        if is_unexplained && agent.has_provider && !summary.has_used_tools() && changed_nothing() {
            failure.kind = FailureKind::Transient;
        }
        debug!(kind = %failure.kind, "the attempt has failed");
        Ok(Verdict::Failed(failure))
    }

    /// Returns what to send, which depends on whether an answer was refused and a session goes on.
    fn prompt_for_attempt(&self, prompt: &str) -> Result<String, Halt> {
        let progress = &self.worker.state.progress;
        Ok(match (&progress.refusal, &progress.session) {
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

    /// Whether the agent handed in its artifact before this failure, so that it has answered all
    /// the same. That holds for an agent that then hangs, and for a work unit's whatever it exits
    /// with.
    fn answered_before(&self, failure: &Failure) -> bool {
        let is_unit = self.worker.state().unit().is_some();
        let may_count =
            failure.kind == FailureKind::Stalled || (failure.kind == FailureKind::Agent && is_unit);
        let Some(contract) = self.work.artifact.as_ref().filter(|_| may_count) else {
            return false;
        };
        let path = contract.path.as_ref();
        matches!(self.worker.files().read(path, DOCUMENT_LIMIT), Ok(Some(_)))
    }

    /// Returns the variables that tell the agent's process where in the run it is.
    fn variables(&self) -> Vec<(String, String)> {
        let worker = &*self.worker;
        let mut env = Vec::new();
        let mut set = |name: &str, value: &str| env.push((name.to_owned(), value.to_owned()));
        set("RALPH_RUN", &worker.context.run);
        set("RALPH_PHASE", &worker.phase_name());
        if let Some(contract) = &self.work.artifact {
            let path = worker.files().absolute(contract.path.as_ref());
            set("RALPH_ARTIFACT_TYPE", &contract.kind);
            set("RALPH_ARTIFACT", &path.to_string_lossy());
        }
        if let Some(story) = worker.state.story() {
            set("RALPH_STORY", &story.id.replace('\0', ""));
        }
        if let Some(chain) = worker.state.progress.other_chain() {
            set("RALPH_CHAIN", chain);
        }
        if let Some(unit) = worker.state.unit() {
            set("RALPH_UNIT", &unit.id);
        }
        env.extend(worker.workflow.env.clone());
        env
    }
}
