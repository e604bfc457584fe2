//! The world of a [`Scene`]. It ends the run once the phase's way out has been chosen.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::ports::*;
use ralph_model::*;
use serde_json::Value;

use super::absent;
use super::scene::{ARTIFACT_FILE, Change, Scene, Seen};
use super::tree::TreeScript;

/// The engine waits an outage out for ever.
const MOST_ATTEMPTS: usize = 100;

#[derive(Clone)]
pub(super) struct Stage {
    scene: Arc<Scene>,
    plugins: Arc<dyn Plugins>,
    subject: String,
    interface: Interface,
    facts: Arc<Mutex<Facts>>,
}

#[derive(Default)]
struct Facts {
    seen: Seen,
    is_over: bool,
    now: Timestamp,
    artifact: Option<Vec<u8>>,
    /// The number of attempts at the last commit.
    committed_at: Option<usize>,
}

impl Stage {
    pub(super) fn new(
        scene: Scene,
        plugins: Arc<dyn Plugins>,
        subject: &str,
        interface: Interface,
    ) -> Self {
        Self {
            scene: Arc::new(scene),
            plugins,
            subject: subject.to_owned(),
            interface,
            facts: Arc::default(),
        }
    }

    /// `None` if a fault has ended the run.
    pub(super) fn take_seen(&self) -> Option<Seen> {
        let facts = std::mem::take(&mut *self.facts());
        facts.is_over.then_some(facts.seen)
    }

    fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn attempts(&self) -> usize {
        self.facts().seen.prompts.len()
    }

    /// The item for the latest attempt. The last one holds for all that follow.
    fn for_attempt<T: Clone>(&self, items: &[T]) -> Option<T> {
        items
            .get(self.attempts().checked_sub(1)?)
            .or(items.last())
            .cloned()
    }
}

impl Plugins for Stage {
    fn execute(&self, policy: &str, phase: &mut dyn PhaseHost) -> Result<Outcome, Halt> {
        if self.interface == Interface::Policy {
            return self.plugins.execute(policy, phase);
        }
        let has_answer = phase.ask_agent(phase.task())?.is_ok();
        phase.run_checks()?;
        let wanted = self.scene.outcome.clone();
        // What a guard has found is all that is wanted of it.
        self.facts().is_over |= self.interface == Interface::Guard;
        Ok(Outcome {
            succeeded: has_answer && wanted.succeeded.unwrap_or(true),
            decision: wanted.decision,
            summary: wanted.summary,
            feedback: None,
        })
    }
    fn route(
        &self,
        router: &str,
        run: &mut dyn RunHost,
        outcome: &Outcome,
        edges: &[Edge],
    ) -> Result<Option<Choice>, Halt> {
        let choice = self.plugins.route(router, run, outcome, edges)?;
        let facts = &mut *self.facts();
        if router == self.subject && self.interface == Interface::Router {
            facts.seen.route.clone_from(&choice);
        }
        // The engine has yet to vet the subject's choice, but what the others make of it does not matter.
        facts.is_over |= choice.is_none() || router != self.subject;
        Ok(choice)
    }
    fn recover(
        &self,
        router: &str,
        run: &mut dyn RunHost,
        failed: &AttemptFailure,
    ) -> Result<Option<Recovery>, Halt> {
        let recovery = self.plugins.recover(router, run, failed)?;
        let facts = &mut *self.facts();
        if router == self.subject && facts.seen.recovery.is_none() {
            facts.seen.recovery.clone_from(&recovery);
        }
        facts.is_over |= matches!(recovery, Some(Recovery::Halt { .. }));
        Ok(recovery)
    }
    fn inspect(&self, guard: &str, run: &mut dyn RunHost) -> Result<Vec<Finding>, Halt> {
        self.plugins
            .inspect(guard, run)
            .inspect(|it| self.facts().seen.findings.clone_from(it))
    }
    fn info(&self, plugin: &str) -> Option<PluginInfo> {
        self.plugins.info(plugin)
    }
    fn template(&self, plugin: &str, name: &str) -> Option<String> {
        self.plugins.template(plugin, name)
    }
    fn read_backlog(
        &self,
        _: &str,
        _: &str,
        _: &str,
    ) -> Result<Result<Option<Backlog>, String>, Halt> {
        Err(absent("backlog"))
    }
    fn describe_story(&self, _: &str, _: &str, _: &str) -> Result<Value, Halt> {
        Err(absent("backlog"))
    }
    fn update_story(&self, _: &str, _: &str, _: &str, _: StoryUpdate) -> Result<String, Halt> {
        Err(absent("backlog"))
    }
}

impl Agents for Stage {
    fn attempt(
        &self,
        request: AttemptRequest,
        observer: Arc<dyn AttemptObserver>,
    ) -> Result<(), Halt> {
        self.facts().seen.prompts.push(request.prompt);
        if self.attempts() > MOST_ATTEMPTS {
            return Err(Diagnostic {
                message: format!("the phase has not ended after {MOST_ATTEMPTS} attempts"),
                hint: None,
            }
            .into());
        }
        let reply = self.for_attempt(&self.scene.replies).unwrap_or_default();
        self.facts().artifact = reply.artifact.map(|it| it.to_string().into_bytes());
        let events = match reply.fails {
            Some(kind) => vec![Event::Failure(Failure::new(kind, reply.text))],
            None => vec![
                Event::Text(reply.text),
                Event::MessageEnd,
                Event::Exited(Exit::Code(0)),
            ],
        };
        events.iter().for_each(|it| observer.event(it));
        Ok(())
    }
}

impl Checks for Stage {
    fn run(&self, check: &Check, _: &str) -> Result<CheckReport, Halt> {
        let passed = self.for_attempt(&self.scene.checks).unwrap_or(true);
        Ok(CheckReport {
            name: check.name.clone(),
            passed,
            output_tail: if passed { "" } else { "1 test failed" }.to_owned(),
        })
    }
    fn diagnose(&self, _: &CheckReport) -> Option<Diagnosis> {
        None
    }
}

impl Observer for Stage {
    fn record(&self, record: &Record) {
        let facts = &mut *self.facts();
        match &record.step {
            Step::Reported { text, .. } => facts.seen.reports.push(text.clone()),
            Step::QuestionAsked { question } => facts.seen.question = Some(question.clone()),
            Step::PhaseEnded { outcome } if facts.seen.outcome.is_none() => {
                facts.seen.outcome = Some(outcome.clone())
            }
            Step::Routed(_) => facts.is_over = true,
            _ => {}
        }
    }
    fn event(&self, _: &Event) {}
}

impl Clock for Stage {
    fn now(&self) -> Timestamp {
        self.facts().now
    }
    fn zone(&self) -> jiff::tz::TimeZone {
        jiff::tz::TimeZone::UTC
    }
    fn sleep(&self, duration: Duration) -> Result<(), Halt> {
        let facts = &mut *self.facts();
        facts.now = facts.now.saturating_add(duration).unwrap_or(Timestamp::MAX);
        if facts.is_over {
            Err(Halt::Interrupted)
        } else {
            Ok(())
        }
    }
}

impl ProjectFiles for Stage {
    fn absolute(&self, path: &Path) -> PathBuf {
        Path::new("/project").join(path)
    }
    fn read(&self, path: &Path, _: u64) -> io::Result<Option<Vec<u8>>> {
        Ok(self
            .facts()
            .artifact
            .clone()
            .filter(|_| path == ARTIFACT_FILE))
    }
    fn excerpt(&self, _: &Path, _: u64) -> io::Result<String> {
        Ok(String::new())
    }
    fn list(&self, _: &Path) -> Vec<String> {
        Vec::new()
    }
    fn write(&self, _: &Path, _: &[u8]) -> io::Result<()> {
        Ok(())
    }
    fn clear(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}

impl TreeScript for Stage {
    fn changes(&self, since: Since) -> Vec<Change> {
        let attempts = self.attempts();
        let is_committed = self.facts().committed_at == Some(attempts)
            && matches!(since, Since::LastCommit | Since::Accepted);
        let usual = || Vec::from_iter((attempts > 0).then(Change::sample));
        if is_committed {
            Vec::new()
        } else {
            self.scene.changes.clone().unwrap_or_else(usual)
        }
    }
    fn version(&self) -> usize {
        self.attempts()
    }
    fn begin_cycle(&self) {}
    fn note_commit(&self, message: &str) {
        let facts = &mut *self.facts();
        facts.committed_at = Some(facts.seen.prompts.len());
        facts.seen.commits.push(message.trim().to_owned());
    }
}
