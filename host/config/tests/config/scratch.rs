//! A project in a temporary directory, and the ways to read its configuration.

use std::fs;
use std::path::PathBuf;

use ralph_config::{
    CompiledPipeline, Configuration, Flags, LoopFlags, Project, SETTINGS_FILE, StoryOptions, Trust,
    TrustRequest,
};
use ralph_model::{Agent, Backlog, Diagnostic, WorkPhase, Workflow};
use tempfile::TempDir;

use crate::machine::Machine;

/// The project's pipeline file.
pub(crate) const PIPELINE: &str = ".agent/pipeline.toml";
/// The user's own settings, from the project.
pub(crate) const USER_SETTINGS: &str = "../user/ralph-workflow.toml";

/// A project whose user has the script `true` as their agent.
pub(crate) struct Scratch {
    _directory: TempDir,
    /// The directory that has `project` and `user`.
    pub top: PathBuf,
    pub project: Project,
    pub flags: Flags,
    pub machine: Machine,
    /// The warnings about the last workflow that was built, with the paths shortened.
    pub warnings: Vec<String>,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let top = directory.path().canonicalize().unwrap();
        let project = Project {
            root: top.join("project"),
            user_config: Some(top.join("user")),
            trust_file: Some(top.join("trust.json")),
            ..Project::default()
        };
        fs::create_dir(&project.root).unwrap();
        let scratch = Self {
            _directory: directory,
            top,
            project,
            flags: Flags::default(),
            machine: Machine(vec!["true"]),
            warnings: Vec::new(),
        };
        scratch.write(USER_SETTINGS, "[general]\nagent_cmd = 'true'");
        scratch
    }

    /// Returns a project that has one file.
    pub(crate) fn with(path: &str, text: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        scratch.write(path, text);
        scratch
    }

    /// Writes a file, by its path from the project.
    pub(crate) fn write(&self, path: &str, text: impl AsRef<[u8]>) {
        let path = self.project.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub(crate) fn settings(&self, text: &str) {
        self.write(SETTINGS_FILE, text);
    }

    pub(crate) fn read(&self) -> Result<Configuration, Diagnostic> {
        Configuration::read(&self.project, &self.flags)
    }

    /// Returns what the project asks for.
    pub(crate) fn requests(&self) -> Vec<TrustRequest> {
        self.read()
            .unwrap()
            .requests(Vec::new(), &self.machine)
            .unwrap()
    }

    /// Allows what the project asks for, as `ralph trust --yes` does.
    pub(crate) fn trust(&self) {
        let file = self.project.trust_file.as_ref().unwrap();
        let mut trust = Trust::read(file).unwrap();
        trust.set(&self.project.root, &self.requests());
        fs::write(file, serde_json::to_string(&trust).unwrap()).unwrap();
    }

    /// Calls `build` with the configuration, and keeps the warnings.
    pub(crate) fn build<T>(
        &mut self,
        build: impl FnOnce(&mut Configuration, &Machine) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let mut configuration = Configuration::read_deferring_errors(&self.project, &self.flags)?;
        let built = build(&mut configuration, &self.machine);
        self.warnings = Vec::from_iter(configuration.warnings.iter().map(|it| self.shorten(it)));
        built
    }

    /// Compiles the pipeline as `ralph --check-policy` does.
    pub(crate) fn inspect(&mut self) -> Result<CompiledPipeline, Diagnostic> {
        self.build(|configuration, machine| configuration.inspect_pipeline(machine))
    }

    pub(crate) fn pipeline_workflow(&mut self) -> Result<Workflow, Diagnostic> {
        self.build(|it, machine| it.pipeline_workflow("task".to_owned(), machine))
    }

    pub(crate) fn story_workflow(&mut self) -> Result<Workflow, Diagnostic> {
        self.story_workflow_with(StoryOptions::default())
    }

    pub(crate) fn story_workflow_with(
        &mut self,
        options: StoryOptions,
    ) -> Result<Workflow, Diagnostic> {
        let backlog = Backlog::default();
        self.build(|it, machine| it.story_workflow(options, &backlog, machine))
    }

    pub(crate) fn loop_workflow(&mut self) -> Result<Workflow, Diagnostic> {
        let flags = LoopFlags {
            memory: "memory.md".into(),
            done_before: 2,
            max_iterations: 7,
            ..LoopFlags::default()
        };
        self.build(|it, machine| it.loop_workflow("task".to_owned(), &flags, machine))
    }

    /// Returns the warnings and then the error of `result`, as `ralph` prints them.
    pub(crate) fn messages<T>(&self, result: Result<T, Diagnostic>) -> String {
        let mut text = String::new();
        for warning in &self.warnings {
            text += &format!("warning: {warning}\n");
        }
        if let Err(Diagnostic { message, hint }) = result {
            text += &format!("error: {message}\nhint: {}\n", hint.unwrap());
        }
        self.shorten(&text)
    }

    /// Asserts that the pipeline is refused, and returns all the messages.
    #[track_caller]
    pub(crate) fn refusal(&mut self) -> String {
        let result = self.inspect();
        assert!(result.is_err(), "the pipeline is accepted");
        self.messages(result)
    }

    /// Asserts that the pipeline is accepted, and returns the warnings.
    #[track_caller]
    pub(crate) fn acceptance(&mut self) -> String {
        self.inspect().unwrap();
        self.messages(Ok(()))
    }

    /// Makes the paths in `text` relative to the project or, outside it, to `top`.
    pub(crate) fn shorten(&self, text: &str) -> String {
        let text = text.replace(&format!("{}/", self.project.root.display()), "");
        text.replace(self.top.to_str().unwrap(), "")
    }
}

pub(crate) fn work<'a>(workflow: &'a Workflow, phase: &str) -> &'a WorkPhase {
    workflow.phases[phase].work().unwrap()
}

/// Returns the identifiers of a phase's agents.
pub(crate) fn agent_ids(workflow: &Workflow, phase: &str) -> Vec<String> {
    work(workflow, phase)
        .chain
        .agents
        .iter()
        .map(Agent::id)
        .collect()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

/// Asserts that `text` is as in the file `snapshots/NAME.snap`.
macro_rules! assert_snapshot_file {
    ($name:expr, $text:expr) => {
        insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
            insta::assert_snapshot!($name, $text);
        })
    };
}
pub(crate) use assert_snapshot_file;
