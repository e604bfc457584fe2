//! A pipeline whose agents choose among a few fixed acts, for tests of routing and recovery.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ralph_model::{Ending, Event, Failure, FailureKind, Halt, Record, Step, Usage, Workflow};
use ralph_testkit::{Attempt, Fault, Files, World};
use serde_json::{Value, json};

use super::plugins::RUNTIME;
use super::project::{PIPELINE_FILE, Project};

/// The file that says whether the latest edit breaks the check: `red` if it does.
const HEALTH: &str = "health";

/// Returns the default pipeline with an overlay. Each letter of `models` is an agent's model.
pub(crate) fn pipeline_workflow(cycles: u32, models: &str, overlay: &str) -> Workflow {
    let agents = models.chars().map(|model| format!("custom/{model}"));
    let project = Project::pipeline()
        .config(PIPELINE_FILE, overlay)
        .check("test")
        .flags(|flags| {
            flags.agents = agents.collect();
            flags.cycles = Some(cycles);
        });
    project.compile().unwrap().0
}

/// What an agent does in one attempt. Every attempt uses 100 tokens.
pub(crate) enum Act {
    /// Hands in a sound artifact and, in development, sound work.
    Succeed,
    /// Hands in a sound artifact, and changes nothing.
    Idle,
    /// Hands in a sound artifact and, in development, work that fails the check.
    BreakCheck,
    /// Hands in this artifact, and changes nothing.
    Submit(Value),
    /// Fails in this way.
    Fail(FailureKind),
    /// Fails with a usage limit that has this message.
    HitLimit(&'static str),
}

/// One run of a pipeline.
pub(crate) struct ScriptedPipeline {
    pub world: World,
    attempts_started: Arc<AtomicUsize>,
}

/// One entry into a phase.
#[derive(Debug, PartialEq)]
pub(crate) struct Entry {
    pub phase: String,
    /// The model of each attempt that has ended, a letter each.
    pub models: String,
}

impl ScriptedPipeline {
    /// Creates a run. `script` gets the phase, the agent's model, and the number of attempts that
    /// have ended in that phase so far.
    pub(crate) fn new(
        workflow: Workflow,
        script: impl Fn(&str, &str, usize) -> Act + Send + Sync + 'static,
    ) -> Self {
        Self::editing_in("development", workflow, script)
    }

    /// Creates a run whose agents edit in `editing_phase`, instead of in `development`.
    pub(crate) fn editing_in(
        editing_phase: &'static str,
        workflow: Workflow,
        script: impl Fn(&str, &str, usize) -> Act + Send + Sync + 'static,
    ) -> Self {
        let attempts_started = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&attempts_started);
        let world = World::new(workflow, move |attempt| {
            counter.fetch_add(1, Ordering::Relaxed);
            let phase = attempt.phase();
            let model = attempt.request.agent.model.as_deref().unwrap();
            let mut earlier = attempt.read_journal(entries);
            earlier.retain(|entry| entry.phase == phase);
            let ended = earlier.iter().map(|entry| entry.models.len()).sum();

            let act = script(phase, model, ended);
            let health = match act {
                Act::Succeed => Some("green"),
                Act::BreakCheck => Some("red"),
                _ => None,
            };
            if let Some(health) = health.filter(|_| phase == editing_phase) {
                attempt.write(&format!("{ended}.rs"), "work");
                attempt.write(HEALTH, health);
            }
            answer(attempt, act);
        });
        let world = world.with_plugins(RUNTIME.clone());
        Self {
            world: world.with_checks(|_, files| check(files)),
            attempts_started,
        }
    }

    /// Kills the next run once the journal has so many records.
    pub(crate) fn kill_after(&self, records: usize) {
        self.world.fail_at(records as u64 + 1, Fault::KillBefore);
    }

    /// Starts or resumes the run, and asserts that it commits nothing that fails the check.
    pub(crate) fn run(&self) -> Result<Ending, Halt> {
        let ending = self.world.run();
        for commit in self.world.user().log() {
            assert_eq!(check(&commit.files), Ok(()), "in {commit:?}");
        }
        ending
    }

    pub(crate) fn entries(&self) -> Vec<Entry> {
        entries(&self.world.records())
    }

    /// Returns the journal's last step, if it has any.
    pub(crate) fn last_step(&self) -> Option<Step> {
        self.world.records().pop().map(|record| record.step)
    }

    /// Returns how often an agent was started, whether or not the journal has the attempt's end.
    pub(crate) fn attempts_started(&self) -> usize {
        self.attempts_started.load(Ordering::Relaxed)
    }

    /// Returns the labels of the commits on the user's branch.
    pub(crate) fn commits(&self) -> Vec<String> {
        let log = self.world.user().log();
        log.into_iter().filter_map(|commit| commit.label).collect()
    }

    /// Returns the length of each sleep, in milliseconds.
    pub(crate) fn sleeps(&self) -> Vec<u64> {
        let sleeps = self.world.sleeps();
        sleeps.iter().map(|it| it.as_millis() as u64).collect()
    }
}

fn check(files: &Files) -> Result<(), String> {
    match files.get(HEALTH) {
        Some(health) if health == "red" => Err("red".to_owned()),
        _ => Ok(()),
    }
}

fn entries(records: &[Record]) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut current_model = "";
    for record in records {
        match &record.step {
            Step::PhaseEntered { phase, .. } => entries.push(Entry {
                phase: phase.to_string(),
                models: String::new(),
            }),
            Step::AttemptStarted { model, .. } => current_model = model.as_deref().unwrap(),
            Step::AttemptEnded { .. } => entries.last_mut().unwrap().models += current_model,
            _ => {}
        }
    }
    entries
}

/// Ends the attempt with an artifact or a failure.
fn answer(attempt: &Attempt<'_>, act: Act) {
    attempt.emit(Event::Usage(Usage {
        output_tokens: 100,
        ..Usage::default()
    }));
    let fail = |kind, message| attempt.emit(Event::Failure(Failure::new(kind, message)));
    let artifact = match act {
        Act::Fail(kind) => return fail(kind, "scripted"),
        Act::HitLimit(message) => return fail(FailureKind::UsageLimit, message),
        Act::Submit(artifact) => artifact,
        // These fields make it a sound artifact of every type.
        Act::Succeed | Act::Idle | Act::BreakCheck => json!({
            "steps": [{"title": "t", "content": "c"}],
            "status": "completed",
            "summary": "s",
            "analysis_complete": true,
            "actions": [],
            "type": "commit",
            "subject": "work",
        }),
    };
    if let Some(path) = attempt.variable("RALPH_ARTIFACT") {
        attempt.write(path, &artifact.to_string());
    }
}
