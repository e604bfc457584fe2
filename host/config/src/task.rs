//! Reads the task that a run is to do.

use std::path::PathBuf;

use crate::files::{ReadError, read_text};
use crate::flags::Flags;
use crate::project::Project;

/// The start of the line that marks a task file as not yet edited.
const STARTER_MARK: &str = "<!-- ralph:starter-prompt";
const GIVE_DIRECTLY: &str = "or give the task directly: `ralph -Q \"fix the login bug\"`";

/// The text that `ralph init` puts in the task file.
pub const STARTER: &str = "\
<!-- ralph:starter-prompt: describe your task below, then delete this line. -->

# Goal

What should be different afterwards, and why?

# Done when

- Something that a test or a reviewer can confirm.

# Leave alone

- Files, interfaces or behaviour that must not change.
";

/// The reason why a run has no task.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum TaskError {
    /// The task on the command line is blank.
    #[error("the task is empty")]
    #[diagnostic(help("Say what to do: `ralph -Q \"fix the login bug\"`."))]
    Blank,
    /// The project has no task file.
    #[error("there is no task: `{root}` has no `{file}`")]
    #[diagnostic(help(
        "Run `ralph init` and describe the task in `{file}`, {}. \
         `ralph run \"TASK\"` starts a loop, and `ralph prd \"IDEA\"` a backlog.",
        GIVE_DIRECTLY
    ))]
    NoFile {
        /// The project's directory.
        root: PathBuf,
        /// The task file's name.
        file: String,
    },
    /// The task file, which is named here, is blank.
    #[error("there is no task: `{0}` is empty")]
    #[diagnostic(help("Describe the task there, {}.", GIVE_DIRECTLY))]
    BlankFile(String),
    /// The task file, which is named here, is as `ralph init` wrote it.
    #[error("`{0}` is still the starter")]
    #[diagnostic(help(
        "Edit it to describe your task, and delete the line that begins `{}`.",
        STARTER_MARK
    ))]
    Starter(String),
    /// The task file could not be read.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Read(#[from] ReadError),
}

ralph_model::into_diagnostic!(TaskError);

/// Returns the task that the command line gives, or else the text of the task file.
pub fn read_task(project: &Project, flags: &Flags) -> Result<String, TaskError> {
    match &flags.task {
        Some(task) if task.trim().is_empty() => return Err(TaskError::Blank),
        Some(task) => return Ok(task.clone()),
        None => {}
    }
    let root = project.root.clone();
    let file = flags.task_file().display().to_string();
    match read_text(&root.join(flags.task_file()))? {
        None => Err(TaskError::NoFile { root, file }),
        Some(task) if task.trim().is_empty() => Err(TaskError::BlankFile(file)),
        Some(task) if is_starter(&task) => Err(TaskError::Starter(file)),
        Some(task) => Ok(task),
    }
}

/// Whether `task` still has the starter's first line, or is the starter without that line.
pub fn is_starter(task: &str) -> bool {
    let body = STARTER.lines().skip(1).flat_map(str::split_whitespace);
    let is_mark = |line: &str| line.trim_start().starts_with(STARTER_MARK);
    body.eq(task.split_whitespace()) || task.lines().any(is_mark)
}
