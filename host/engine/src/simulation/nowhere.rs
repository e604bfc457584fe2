//! A world with no agents, files or time. Its checks pass, and a cycle has changed something
//! unless each of its commits was skipped.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::ports::*;
use ralph_model::*;
use serde_json::Value;

use super::scene::Change;
use super::tree::TreeScript;
use super::{Script, absent};

#[derive(Clone)]
pub(super) struct Nowhere {
    plugins: Arc<dyn Plugins>,
    facts: Arc<Mutex<Facts>>,
}

struct Facts {
    script: Script,
    terminals: BTreeSet<String>,
    /// Up to the first terminal.
    steps: Vec<Step>,
    has_ended: bool,
    commit_phases: BTreeSet<String>,
    /// `None` before this cycle's first commit phase.
    has_committed: Option<bool>,
}

impl Nowhere {
    pub(super) fn new(workflow: &Workflow, plugins: Arc<dyn Plugins>, script: Script) -> Self {
        let named = |is_it: fn(Option<&WorkPhase>) -> bool| {
            workflow
                .phases
                .iter()
                .filter(|(_, it)| is_it(it.work()))
                .map(|(name, _)| name.clone())
                .collect()
        };
        let facts = Facts {
            script,
            terminals: named(|work| work.is_none()),
            steps: Vec::new(),
            has_ended: false,
            commit_phases: named(|work| {
                work.is_some_and(|it| it.edges.iter().any(|it| it.label == Edge::NO_COMMIT))
            }),
            has_committed: None,
        };
        Self {
            plugins,
            facts: Arc::new(Mutex::new(facts)),
        }
    }

    pub(super) fn take_steps(&self) -> Vec<Step> {
        std::mem::take(&mut self.facts().steps)
    }

    fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Plugins for Nowhere {
    fn execute(&self, _: &str, phase: &mut dyn PhaseHost) -> Result<Outcome, Halt> {
        let (name, facts) = (phase.phase_name(), &mut *self.facts());
        let scripted = facts
            .script
            .outcomes
            .get_mut(&name)
            .and_then(|it| it.pop_front());
        let outcome = scripted
            .or_else(|| facts.script.otherwise.get(&name).cloned())
            .ok_or_else(|| absent("outcome for a phase"))?;
        if facts.commit_phases.contains(&name) {
            *facts.has_committed.get_or_insert(false) |=
                outcome.succeeded && outcome.decision.is_none();
        }
        Ok(outcome)
    }
    fn route(
        &self,
        router: &str,
        run: &mut dyn RunHost,
        outcome: &Outcome,
        edges: &[Edge],
    ) -> Result<Option<Choice>, Halt> {
        self.plugins.route(router, run, outcome, edges)
    }
    fn info(&self, plugin: &str) -> Option<PluginInfo> {
        self.plugins.info(plugin)
    }
    fn template(&self, _: &str, _: &str) -> Option<String> {
        None
    }
    fn recover(
        &self,
        _: &str,
        _: &mut dyn RunHost,
        _: &AttemptFailure,
    ) -> Result<Option<Recovery>, Halt> {
        Err(absent("attempts"))
    }
    fn inspect(&self, _: &str, _: &mut dyn RunHost) -> Result<Vec<Finding>, Halt> {
        Err(absent("guards"))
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

impl Observer for Nowhere {
    fn record(&self, record: &Record) {
        let facts = &mut *self.facts();
        if !facts.has_ended {
            facts.has_ended = matches!(&record.step, Step::PhaseEntered { phase, .. } if facts.terminals.contains(phase));
            facts.steps.push(record.step.clone());
        }
    }
    fn event(&self, _: &Event) {}
}

impl Clock for Nowhere {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }
    fn zone(&self) -> jiff::tz::TimeZone {
        jiff::tz::TimeZone::UTC
    }
    fn sleep(&self, _: Duration) -> Result<(), Halt> {
        if self.facts().has_ended {
            Err(Halt::Interrupted)
        } else {
            Ok(())
        }
    }
}

impl Agents for Nowhere {
    fn attempt(&self, _: AttemptRequest, _: Arc<dyn AttemptObserver>) -> Result<(), Halt> {
        Err(absent("agents"))
    }
}

impl Checks for Nowhere {
    fn run(&self, _: &Check, _: &str) -> Result<CheckReport, Halt> {
        Err(absent("checks"))
    }
    fn diagnose(&self, _: &CheckReport) -> Option<Diagnosis> {
        None
    }
}

impl ProjectFiles for Nowhere {
    fn absolute(&self, path: &Path) -> PathBuf {
        path.to_owned()
    }
    fn read(&self, _: &Path, _: u64) -> io::Result<Option<Vec<u8>>> {
        Ok(None)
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

impl TreeScript for Nowhere {
    fn changes(&self, _: Since) -> Vec<Change> {
        Vec::from_iter(
            self.facts()
                .has_committed
                .unwrap_or(true)
                .then(Change::sample),
        )
    }
    fn version(&self) -> usize {
        0
    }
    fn begin_cycle(&self) {
        self.facts().has_committed = None;
    }
    fn note_commit(&self, _: &str) {}
}
