//! A toolbox in a project of its own.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use ralph_model::{Channel, SandboxMode, SandboxSettings};
use ralph_process::{Interrupt, Sandbox};
use ralph_tools::{Access, ArtifactContext, ModelInfo, Reply, Services, State, Toolbox};
use serde_json::Value;
use tempfile::TempDir;

/// A directory with `PROMPT.md`, and `notes.txt` with twelve lines.
pub(crate) struct Project {
    pub path: PathBuf,
    root: TempDir,
}

impl Project {
    pub(crate) fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().canonicalize().unwrap().join("project");
        let project = Self { path, root };
        project.write("PROMPT.md", "Write hello.txt.\n");
        let lines = (1..=12).map(|number| format!("line {number}\n"));
        project.write("notes.txt", String::from_iter(lines));
        project
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path.join(path)).unwrap()
    }

    /// Makes a toolbox as `ralph mcp` does. `settings` is the text of `mcp.toml`, and `network` has
    /// the only hosts that may be reached, if there is such a list.
    pub(crate) fn toolbox(&self, settings: &str, network: Option<&str>) -> Toolbox {
        let rules = SandboxSettings {
            mode: SandboxMode::Off,
            network: network.map(|host| vec![host.parse().unwrap()]),
            ..SandboxSettings::default()
        };
        let home = self.root.path().join("home");
        let sandbox = Sandbox::new(&rules, &home, &self.path, Interrupt::new().unwrap());
        let project = ralph_config::Project {
            root: self.path.clone(),
            ..ralph_config::Project::default()
        };
        let configuration = ralph_config::Configuration::read(&project, &Default::default());
        Toolbox {
            project: self.path.clone(),
            sandbox: sandbox.unwrap(),
            services: Arc::new(Services {
                settings: toml::from_str(settings).unwrap(),
                ..Services::default()
            }),
            env: Vec::new(),
            access: Access::everything(),
            artifacts: ArtifactContext {
                contracts: configuration.unwrap().contracts().unwrap(),
                is_in_run: false,
                plan: None,
                draft: ".agent/draft.json".into(),
                drain: String::new(),
            },
            notes: Vec::new(),
            result_limit: 5_000_000,
            model_info: ModelInfo::default(),
            after_command: None,
            state: State::default(),
        }
    }
}

/// A toolbox that a test calls directly.
pub(crate) struct Tools {
    pub toolbox: Toolbox,
    pub project: Project,
}

impl Tools {
    pub(crate) fn new() -> Self {
        Self::with("", None)
    }

    /// Takes the arguments of [`Project::toolbox`].
    pub(crate) fn with(settings: &str, network: Option<&str>) -> Self {
        let project = Project::new();
        let toolbox = project.toolbox(settings, network);
        Self { toolbox, project }
    }

    fn call(&self, name: &str, arguments: Value) -> Reply {
        let arguments = serde_json::from_value(arguments).unwrap();
        let mut watcher = |_: Channel, _: &[u8]| Ok(());
        let reply = self.toolbox.call(name, arguments, &mut watcher);
        reply.unwrap().expect("there is such a tool")
    }

    /// Returns the text of a call that must go well.
    #[track_caller]
    pub(crate) fn text(&self, name: &str, arguments: Value) -> String {
        let reply = self.call(name, arguments);
        assert!(!reply.is_error, "{}", reply.text());
        reply.text()
    }

    /// Returns the JSON of a call that must go well.
    #[track_caller]
    pub(crate) fn json(&self, name: &str, arguments: Value) -> Value {
        serde_json::from_str(&self.text(name, arguments)).unwrap()
    }

    /// Asserts that a call fails with these words.
    #[track_caller]
    pub(crate) fn refuses(&self, name: &str, arguments: Value, words: &str) {
        let reply = self.call(name, arguments);
        assert!(reply.is_error, "{}", reply.text());
        assert_has(&reply.text(), words);
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected `{wanted}` in:\n{text}");
}
