//! The demo's sample project: the real pipeline, plugins, checks and git, with a scripted agent.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use fs_err as fs;
use ralph_config::{Flags, Project, SETTINGS_FILE, TASK_FILE};
use ralph_model::{Diagnostic, SandboxMode};
use ralph_workspace::Repository;

use crate::app::App;
use crate::run::RunSpec;

const FILES: [(&str, &str); 5] = [
    (TASK_FILE, include_str!("../../demo/PROMPT.md")),
    (
        SETTINGS_FILE,
        include_str!("../../demo/ralph-workflow.toml"),
    ),
    (
        ".agent/scripted-agent.sh",
        include_str!("../../demo/scripted-agent.sh"),
    ),
    ("leap.sh", include_str!("../../demo/leap.sh")),
    ("test.sh", include_str!("../../demo/test.sh")),
];

/// Makes the sample project in `directory`, or else in a temporary one that is kept. It turns
/// `app` to that project, and returns the run to make there.
pub fn create(app: &mut App, directory: Option<PathBuf>) -> Result<RunSpec, Diagnostic> {
    let directory = match directory {
        Some(directory) => directory,
        None => tempfile::Builder::new()
            .prefix("ralph-demo-")
            .tempdir()?
            .keep(),
    };
    fs::create_dir_all(&directory)?;
    if fs::read_dir(&directory)?.next().is_some() {
        let message = format!("`{}` is not empty", directory.display());
        return Err(Diagnostic::new(
            message,
            "Name a new folder, or none to get a temporary one.",
        ));
    }
    let root = fs::canonicalize(directory)?;
    fs::create_dir(root.join(".agent"))?;
    for (name, text) in FILES {
        fs::write(root.join(name), text)?;
        if name.ends_with(".sh") {
            fs::set_permissions(root.join(name), PermissionsExt::from_mode(0o755))?;
        }
    }
    let sandbox = app.sandbox_for_git()?;
    Repository::create(&root, ("ralph demo", "demo@ralph.invalid"), &sandbox)?;

    // The user's own agents and checks have no place here.
    let trusted = [("agents.scripted.cmd".to_owned(), vec!["*".to_owned()])].into();
    app.project = Project {
        root,
        trusted,
        ..Project::default()
    };
    // The agent is ralph's own script, which is safe to run even on a system with no sandbox.
    let flags = Flags {
        sandbox: (!sandbox.tier().confines()).then_some(SandboxMode::Off),
        ..Flags::default()
    };
    RunSpec::load(app, flags)
}
