//! The real policies and routers, in the test kit's world in memory.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use ralph_config::{Configuration, Flags, Inventory, Project};
use ralph_model::{
    Ending, Event, Failure, FailureKind, Halt, Interface, Record, Step, Usage, Workflow,
};
use ralph_runtime::{Catalog, Plugin, Runtime};
use ralph_testkit::{Attempt, Fault, Files};
use serde_json::{Value, json};

pub static RUNTIME: LazyLock<Arc<Runtime>> = LazyLock::new(|| {
    let mut catalog = Catalog::bundled().unwrap();
    catalog.add(Plugin::open(&super::tests_dir().join("plugins/unruly.wasm")).unwrap());
    Arc::new(Runtime::new(catalog, super::compile_cache(), |_, _| {}).unwrap())
});

struct EverythingInstalled;

impl Inventory for EverythingInstalled {
    fn plugins(&self, interface: Interface) -> Vec<String> {
        let plugins = RUNTIME
            .catalog()
            .plugins()
            .filter(|it| it.interfaces.contains(&interface));
        plugins.map(|it| it.manifest.name.clone()).collect()
    }
    fn manifest(&self, plugin: &str) -> Option<&ralph_model::Manifest> {
        RUNTIME.catalog().get(plugin).map(|it| &it.manifest)
    }
    fn has_program(&self, _: &str) -> bool {
        true
    }
}

/// The default pipeline under an overlay, with the agents `custom/a`, `custom/b` and so on.
pub fn workflow(cycles: u32, models: &str, overlay: &str) -> Workflow {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join(".agent")).unwrap();
    std::fs::write(folder.path().join(".agent/pipeline.toml"), overlay).unwrap();
    let agents = models
        .chars()
        .map(|model| format!("custom/{model}"))
        .collect();
    let flags = Flags {
        agents,
        agent_command: Some("agent".into()),
        cycles: Some(cycles),
        checks: vec!["test".into()],
        ..Flags::default()
    };
    let project = Project {
        root: folder.path().to_owned(),
        ..Project::default()
    };
    Configuration::read(&project, &flags)
        .unwrap()
        .pipeline_workflow("A task.".into(), &EverythingInstalled)
        .unwrap()
}

/// What a scripted agent does in one attempt.
pub enum Act {
    /// Hands in a sound artifact and, in development, sound work.
    Well,
    /// Hands in a sound artifact and changes nothing.
    Idle,
    /// Like `Well`, but the check fails.
    Break,
    Submit(Value),
    Fail(FailureKind),
    Limit(&'static str),
}

/// The file that says whether the latest edit breaks the check.
const HEALTH: &str = "health";

/// One run, whose agents follow a script.
pub struct World {
    inner: ralph_testkit::World,
    attempts_run: Arc<AtomicUsize>,
}

impl World {
    /// The script gets the phase, the agent's model, and how many attempts that phase has finished.
    pub fn new(
        workflow: Workflow,
        script: impl Fn(&str, &str, usize) -> Act + Send + Sync + 'static,
    ) -> Self {
        Self::editing_in("development", workflow, script)
    }

    /// The same, with another phase as the one in which agents edit.
    pub fn editing_in(
        editor: &'static str,
        workflow: Workflow,
        script: impl Fn(&str, &str, usize) -> Act + Send + Sync + 'static,
    ) -> Self {
        let attempts_run = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&attempts_run);
        let inner = ralph_testkit::World::new(workflow, move |attempt| {
            counter.fetch_add(1, Ordering::Relaxed);
            let phase = attempt.phase();
            let earlier = attempt
                .read_journal(entries)
                .into_iter()
                .filter(|(it, _)| it == phase);
            let finished: usize = earlier.map(|(_, models)| models.len()).sum();
            let act = script(
                phase,
                attempt.request.agent.model.as_deref().unwrap(),
                finished,
            );
            if phase == editor && matches!(act, Act::Well | Act::Break) {
                attempt.write(&format!("{finished}.rs"), "work");
                attempt.write(
                    HEALTH,
                    if matches!(act, Act::Break) {
                        "red"
                    } else {
                        "green"
                    },
                );
            }
            answer(attempt, act);
        });
        let inner = inner.with_plugins(RUNTIME.clone()).with_checks(|_, files| {
            if is_red(files) {
                Err("red".to_owned())
            } else {
                Ok(())
            }
        });
        Self {
            inner,
            attempts_run,
        }
    }

    /// Kills the next run once the journal has so many records.
    pub fn crash_after(&self, records: usize) {
        self.inner.fail_at(records as u64 + 1, Fault::KillBefore);
    }

    /// Starts the run, or resumes it if the journal has anything.
    pub fn run(&self) -> Result<Ending, Halt> {
        let ending = self.inner.run();
        let has_red_commit = self
            .inner
            .user()
            .log()
            .iter()
            .any(|commit| is_red(&commit.files));
        assert!(!has_red_commit, "a commit was made while the check fails");
        ending
    }

    pub fn records(&self) -> Vec<Record> {
        self.inner.records()
    }

    /// Each phase entered, with the models of its finished attempts.
    pub fn entries(&self) -> Vec<(String, String)> {
        entries(&self.records())
    }

    /// How often an agent was started, whether or not the journal has the attempt's end.
    pub fn attempts_run(&self) -> usize {
        self.attempts_run.load(Ordering::Relaxed)
    }

    /// The labels of the commits on the user's branch.
    pub fn commits(&self) -> Vec<String> {
        self.inner
            .user()
            .log()
            .into_iter()
            .filter_map(|commit| commit.label)
            .collect()
    }

    /// Each sleep, in milliseconds.
    pub fn sleeps(&self) -> Vec<u64> {
        self.inner
            .sleeps()
            .iter()
            .map(|length| length.as_millis() as u64)
            .collect()
    }
}

fn is_red(files: &Files) -> bool {
    files.get(HEALTH).is_some_and(|health| health == "red")
}

fn entries(records: &[Record]) -> Vec<(String, String)> {
    let mut entries = Vec::<(String, String)>::new();
    let mut model = String::new();
    for record in records {
        match &record.step {
            Step::PhaseEntered { phase, .. } => entries.push((phase.clone(), String::new())),
            Step::AttemptStarted { model: started, .. } => model = started.clone().unwrap(),
            Step::AttemptEnded { .. } => entries.last_mut().unwrap().1 += &model,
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
        Act::Limit(message) => return fail(FailureKind::UsageLimit, message),
        Act::Submit(artifact) => artifact,
        Act::Well | Act::Idle | Act::Break => json!({
            "steps": [{"title": "t", "content": "c"}], "status": "completed", "summary": "s",
            "analysis_complete": true, "actions": [], "type": "commit", "subject": "work",
        }),
    };
    if let Some(path) = attempt.variable("RALPH_ARTIFACT") {
        attempt.write(path, &artifact.to_string());
    }
}
