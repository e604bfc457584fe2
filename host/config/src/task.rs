//! The task that a run is to do.

use ralph_model::Diagnostic;

use crate::{Flags, Project, files};

pub const TASK_FILE: &str = "PROMPT.md";

const STARTER_MARK: &str = "<!-- ralph:starter-prompt";

/// What `ralph init` puts in the task file.
pub const STARTER: &str = "\
<!-- ralph:starter-prompt: describe your task below, then delete this line. -->

# Goal

What should be different afterwards, and why?

# Done when

- Something that a test or a reviewer can confirm.

# Leave alone

- Files, interfaces or behaviour that must not change.
";

pub fn read_task(project: &Project, flags: &Flags) -> Result<String, Diagnostic> {
    let inline = "or give the task directly: `ralph -Q \"fix the login bug\"`";
    if let Some(task) = &flags.task {
        return match task.trim() {
            "" => Err(Diagnostic::new(
                "the task is empty",
                "Say what to do: `ralph -Q \"fix the login bug\"`.",
            )),
            _ => Ok(task.clone()),
        };
    }
    let file = flags.task_file().display();
    match files::read_text(&project.root.join(flags.task_file()))? {
        None => Err(Diagnostic::new(
            format!(
                "there is no task: `{}` has no `{file}`",
                project.root.display()
            ),
            format!(
                "Run `ralph init` and describe the task in `{file}`, {inline}. `ralph run \"TASK\"` starts a loop, and `ralph prd \"IDEA\"` a backlog."
            ),
        )),
        Some(task) if task.trim().is_empty() => Err(Diagnostic::new(
            format!("there is no task: `{file}` is empty"),
            format!("Describe the task there, {inline}."),
        )),
        Some(task) if is_starter(&task) => Err(Diagnostic::new(
            format!("`{file}` is still the starter"),
            format!(
                "Edit it to describe your task, and delete the line that begins `{STARTER_MARK}`."
            ),
        )),
        Some(task) => Ok(task),
    }
}

pub fn is_starter(task: &str) -> bool {
    let is_untouched = STARTER
        .split_once('\n')
        .is_some_and(|(_, rest)| rest.split_whitespace().eq(task.split_whitespace()));
    is_untouched
        || task
            .lines()
            .any(|line| line.trim_start().starts_with(STARTER_MARK))
}
