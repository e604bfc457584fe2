//! A project with agents, and an observer that keeps what they report.

use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};

use ralph_agents::{PluginAgents, Recording};
use ralph_model::ports::{AttemptObserver, AttemptRequest};
use ralph_model::{Agent, Event, EventSummary, Exit, Failure, SandboxMode, SandboxSettings};
use ralph_process::{Interrupt, Sandbox};
use ralph_runtime::{Catalog, Plugin, Runtime};
use serde_json::json;
use tempfile::TempDir;

/// The bundled plugins and `unruly`. Their compiled code is cached on disk between test runs.
static RUNTIME: LazyLock<Arc<Runtime>> = LazyLock::new(|| {
    let unruly = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/plugins/unruly.wasm");
    let mut catalog = Catalog::bundled().unwrap();
    catalog.add(Plugin::open(&unruly).unwrap());
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compile-cache");
    Arc::new(Runtime::new(catalog, cache, |_, _| {}).unwrap())
});

/// An empty project, and the agents that work in it.
pub(crate) struct Project {
    pub agents: PluginAgents,
    _root: TempDir,
}

impl Project {
    pub(crate) fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let project = root.path().join("project");
        fs::create_dir(&project).unwrap();
        let settings = SandboxSettings {
            mode: SandboxMode::Off,
            ..SandboxSettings::default()
        };
        let home = root.path().join("home");
        let agents = PluginAgents {
            runtime: Arc::clone(&RUNTIME),
            sandbox: Sandbox::new(&settings, &home, &project, Interrupt::new().unwrap()).unwrap(),
            project,
            services: Arc::default(),
            logs: root.path().join("logs"),
            directories: Vec::new(),
        };
        Self {
            agents,
            _root: root,
        }
    }
}

/// Returns a request for an agent that has this adapter, and may edit.
pub(crate) fn request(adapter: &str) -> AttemptRequest {
    AttemptRequest {
        agent: Agent {
            adapter: adapter.to_owned(),
            settings: json!({}),
            ..Agent::default()
        },
        prompt: "Greet.".to_owned(),
        class: "development".to_owned(),
        may_edit: true,
        ..AttemptRequest::default()
    }
}

pub(crate) fn recording(stdout: &str, stderr: &str, code: i32) -> Recording {
    Recording {
        stdout: stdout.to_owned(),
        stderr: stderr.to_owned(),
        exit: Exit::Code(code),
    }
}

/// The events of an attempt.
#[derive(Default)]
pub(crate) struct Events(Mutex<Vec<Event>>);

impl AttemptObserver for Events {
    fn event(&self, event: &Event) {
        self.0.lock().unwrap().push(event.clone());
    }
}

impl Events {
    pub(crate) fn summary(&self) -> EventSummary {
        let mut summary = EventSummary::default();
        for event in self.0.lock().unwrap().iter() {
            summary.observe(event);
        }
        summary
    }

    /// Returns why the attempt has failed, which it must have.
    #[track_caller]
    pub(crate) fn failure(&self) -> Failure {
        let failure = self.summary().failure().cloned();
        failure.unwrap_or_else(|| panic!("no failure in {}", self.text()))
    }

    /// Returns the attempt's answer, which it must have.
    #[track_caller]
    pub(crate) fn answer(&self) -> String {
        assert_eq!(self.summary().failure(), None);
        self.summary().final_text().to_owned()
    }

    pub(crate) fn text(&self) -> String {
        format!("{:?}", self.0.lock().unwrap())
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected `{wanted}` in:\n{text}");
}
