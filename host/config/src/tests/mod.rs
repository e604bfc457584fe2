//! Tests that go from files in a scratch project to a workflow.

mod checkout;
mod graphs;

use std::path::Path;

use ralph_model::{Backlog, Diagnostic, Interface, Manifest, WorkPhase, Workflow};
use tempfile::TempDir;

use crate::{
    Configuration, Flags, Inventory, LoopFlags, Project, SETTINGS_FILE, StoryFlags, StorySettings,
};

/// The names of the bundled plugins, on a machine that has every program.
struct Bundled;

impl Inventory for Bundled {
    fn plugins(&self, interface: Interface) -> Vec<String> {
        let names: &[&str] = match interface {
            Interface::Adapter => &["custom"],
            Interface::Policy => &[
                "story",
                "memory-loop",
                "story-review",
                "execution",
                "review",
            ],
            Interface::Router => &["declared", "recovery", "early-finish"],
            _ => &[],
        };
        names.iter().map(ToString::to_string).collect()
    }

    fn manifest(&self, _: &str) -> Option<&Manifest> {
        None
    }

    fn has_program(&self, _: &str) -> bool {
        true
    }
}

/// A project whose user has one script as their agent.
struct Scratch {
    directory: TempDir,
    flags: Flags,
    /// The warnings about the last workflow that was built.
    warnings: Vec<String>,
}

impl Scratch {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let scratch = Self {
            directory,
            flags: Flags::default(),
            warnings: Vec::new(),
        };
        scratch.write("user/ralph-workflow.toml", "[general]\nagent_cmd = 'true'");
        scratch
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.directory.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    fn settings(&self, text: &str) {
        self.write(SETTINGS_FILE, text);
    }

    fn read(&self) -> Result<Configuration, Diagnostic> {
        let root = self.directory.path().to_owned();
        let project = Project {
            user_config: Some(root.join("user")),
            root,
            ..Project::default()
        };
        Configuration::read(&project, &self.flags)
    }

    fn story_workflow(&mut self) -> Result<Workflow, Diagnostic> {
        let root = self.directory.path();
        let story = StorySettings::read(root, &root.join("home"))?;
        let backlog = Backlog {
            title: String::new(),
            branch: None,
            quality_gates: Vec::new(),
            stories: Vec::new(),
        };
        let source = (Path::new("prd.json"), "prd-json", &backlog);
        let mut configuration = self.read()?;
        let workflow =
            configuration.story_workflow(&story, &StoryFlags::default(), source, "ralph", &Bundled);
        self.warnings = configuration.warnings;
        workflow
    }

    fn loop_workflow(&mut self) -> Result<Workflow, Diagnostic> {
        let flags = LoopFlags {
            memory: "memory.md".into(),
            done_before: 2,
            max_iterations: 7,
            ..LoopFlags::default()
        };
        let mut configuration = self.read()?;
        let workflow = configuration.loop_workflow("task".to_owned(), &flags, &Bundled);
        self.warnings = configuration.warnings;
        workflow
    }
}

fn work<'a>(workflow: &'a Workflow, phase: &str) -> &'a WorkPhase {
    workflow.phases[phase].work().unwrap()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
