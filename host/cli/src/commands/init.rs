//! `ralph init`: a short configuration that fits the project, and a starter task.

use std::io::{ErrorKind, Write};
use std::path::Path;

use fs_err as fs;
use ralph_config::{Inventory, SETTINGS_FILE, STARTER, TASK_FILE, test_command};
use ralph_model::text::list;
use ralph_model::{Problem, SandboxSettings};

use crate::display;
use crate::exit::Status;
use crate::machine::Machine;

pub(crate) fn run() -> Result<Status, Problem> {
    let mut machine = Machine::here()?;
    // A folder with tests of its own is a project, even inside a larger repository.
    let here = std::env::current_dir()?;
    if test_command(&here).is_some() && !here.ends_with("tests") && !here.ends_with("test") {
        machine.project.root.clone_from(&here);
    }
    let root = &machine.project.root;
    let (agents, check) = (machine.installed_agents(), test_command(root));
    display::line(&match &agents[..] {
        [] => "Agents: none is installed; `ralph doctor` says how to get one".to_owned(),
        _ => format!("Agents: {}", list(&agents)),
    });
    display::line(&match check {
        Some(command) => format!("Check: `{command}`"),
        None => "Check: no test command was found; add one, or the work goes unverified".to_owned(),
    });
    for (name, text) in [(SETTINGS_FILE, &*settings(&agents, check)), (TASK_FILE, STARTER)] {
        let path = root.join(name);
        let shown = path.strip_prefix(&here).unwrap_or(&path).display();
        display::line(&match create(&path, text) {
            Ok(()) => format!("Wrote `{shown}`"),
            Err(error) if error.kind() == ErrorKind::AlreadyExists && path.exists() => {
                format!("Kept your `{shown}`")
            }
            Err(error) => {
                return Err(Problem::new(
                    error.to_string(),
                    "Make room for the file, in a folder that you can write.",
                ));
            }
        });
    }
    if let Err(Problem { message, remedy }) = machine.repository(&SandboxSettings::default()) {
        display::warning(&format!("{message}. {}", remedy.unwrap_or_default()));
    }
    display::line(&format!("\nNext: describe your task in `{TASK_FILE}`, then run `ralph`."));
    Ok(Status::Done)
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::File::create_new(path)?.write_all(text.as_bytes())
}

fn settings(agents: &[String], check: Option<&str>) -> String {
    let agent = if agents.is_empty() {
        "# agent = [\"NAME\"]".to_owned()
    } else {
        format!("agent = {agents:?}")
    };
    let off = if check.is_some() { "" } else { "# " };
    let command = check.unwrap_or("make test");
    format!(
        "\
# How ralph works in this project. Flags beat this file, which beats ~/.config/ralph-workflow.toml.

[general]
# The agents to use: when one fails, the next takes over. \"NAME/MODEL\" picks a model.
{agent}
# The most cycles of planning, work and review. A run ends sooner once nothing is left to do.
# developer_iters = 5

# Nothing is committed unless every check passes. Repeat the table for each check.
{off}[[checks]]
{off}command = {command:?}
{off}timeout = \"30m\"

# Other agents for one kind of work: planning, development, analysis or commit.
# [agent_chains]
# commit = [\"NAME/MODEL\"]
"
    )
}
