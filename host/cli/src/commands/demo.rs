//! `ralph demo`: the real pipeline, plugins, checks and git, with a script in the agent's place.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_config::{Flags, Project, SETTINGS_FILE, TASK_FILE};
use ralph_model::{Diagnostic, SandboxMode};

use ralph_workspace::Repository;

use crate::args::DemoArgs;

use crate::display;
use crate::exit::Status;
use crate::machine::AppContext;
use crate::session::Session;

const SAMPLE: [(&str, &str); 5] = [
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

pub(crate) fn run(args: DemoArgs) -> Result<Status, Diagnostic> {
    let mut machine = AppContext::here()?;
    let root = empty_dir(args.directory)?;
    write_sample(&root)?;
    let sandbox = machine.sandbox_for_git()?;
    Repository::create(&root, ("ralph demo", "demo@ralph.invalid"), &sandbox)?;

    // The user's own agents and checks have no place here.
    let trusted = [("agents.scripted.cmd".to_owned(), vec!["*".to_owned()])].into();
    machine.project = Project {
        root: root.clone(),
        trusted,
        ..Project::default()
    };
    // Its agent is ralph's own script, which is safe to run even on a machine with no sandbox.
    let flags = Flags {
        sandbox: (!sandbox.tier().confines()).then_some(SandboxMode::Off),
        ..Flags::default()
    };
    let workflow = crate::workflow::load(&machine, &flags, None)?;
    if !args.format.json {
        display::line(
            "This is a demo. The agent is scripted: a shell script with fixed answers, not a model.\n\
             The pipeline, the plugins, the check and git are real.\n",
        );
    }
    let status = Session::prepare(&machine, workflow, flags)?
        .start(args.format)?
        .into();
    if !args.format.json {
        display::line(&format!(
            "\nThe sample project is in `{}`. In a project of your own, start with `ralph init`.",
            root.display()
        ));
    }
    Ok(status)
}

fn empty_dir(wanted: Option<PathBuf>) -> Result<PathBuf, Diagnostic> {
    let directory = match wanted {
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
    Ok(fs::canonicalize(directory)?)
}

fn write_sample(root: &Path) -> std::io::Result<()> {
    fs::create_dir(root.join(".agent"))?;
    for (name, text) in SAMPLE {
        fs::write(root.join(name), text)?;
        if name.ends_with(".sh") {
            fs::set_permissions(root.join(name), std::fs::Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}
