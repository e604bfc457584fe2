//! The tools that read from git. They run it in the sandbox, as any other command.

use ralph_process::{Command, Watcher};

use crate::arguments::Arguments;
use crate::exec::{self, DEFAULT_TIME_LIMIT, Ending};
use crate::files::paths::resolve;
use crate::reply::ToolResult;
use crate::toolbox::Toolbox;

/// The starts of the options that write a file, read any file or run a program. Git accepts an
/// option by any prefix that is its alone.
const REFUSED: [&str; 5] = ["--ou", "--ext", "--textc", "--no-in", "-O"];

/// `git_status`: runs `git status`.
pub(crate) fn status(toolbox: &Toolbox, _: &Arguments, watcher: &mut dyn Watcher) -> ToolResult {
    git(toolbox, &["status"], &[], watcher)
}

/// `git_diff`: runs `git diff` with the caller's arguments.
pub(crate) fn diff(
    toolbox: &Toolbox,
    arguments: &Arguments,
    watcher: &mut dyn Watcher,
) -> ToolResult {
    let diff_args = arguments.words("args")?;
    git(toolbox, &["diff", "--no-ext-diff"], &diff_args, watcher)
}

/// `git_log`: lists the last commits, one to a line.
pub(crate) fn log(
    toolbox: &Toolbox,
    arguments: &Arguments,
    watcher: &mut dyn Watcher,
) -> ToolResult {
    let count = format!("--max-count={}", arguments.number("count")?.unwrap_or(10));
    git(toolbox, &["log", "--oneline", &count], &[], watcher)
}

/// `git_show`: shows a commit, or a file in one.
pub(crate) fn show(
    toolbox: &Toolbox,
    arguments: &Arguments,
    watcher: &mut dyn Watcher,
) -> ToolResult {
    let fixed = ["show", "--no-ext-diff", "--end-of-options"];
    git(toolbox, &fixed, &[arguments.text("ref")?.into()], watcher)
}

/// Runs git with the tool's `fixed` arguments, and then the caller's if they are safe.
fn git(
    toolbox: &Toolbox,
    fixed: &[&str],
    given: &[String],
    watcher: &mut dyn Watcher,
) -> ToolResult {
    for word in given {
        // With a path outside the repository, `git diff` compares any two files.
        let is_outside = !word.starts_with('-') && resolve(toolbox, word).is_err();
        if is_outside || REFUSED.iter().any(|option| word.starts_with(option)) {
            let reason = "this tool only reads the repository";
            return Err(format!("`{word}` is refused: {reason}.").into());
        }
    }
    let command = Command::new("git", &toolbox.project)
        .args(["--no-optional-locks", "-c", "color.ui=false"])
        .args(fixed)
        .args(given)
        .time_limit(DEFAULT_TIME_LIMIT);
    let output = exec::run(toolbox, command, watcher)?;
    match output.status {
        Ending::Code(0) => Ok(output.stdout.into()),
        Ending::Code(_) => Err([output.stdout, output.stderr].join("\n").trim().into()),
        Ending::NoCode(why) => Err(format!("Git {why}.").into()),
    }
}
