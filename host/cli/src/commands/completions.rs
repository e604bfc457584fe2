//! What is generated from the command line's definition: completions for shells, and manual pages.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use fs_err as fs;
use ralph_model::Diagnostic;
use ralph_util::env::path_variable;

use crate::args::Cli;
use crate::display;
use crate::exit::{CommandResult, Status};

/// Prints the completions for a shell, or else for the user's.
pub(crate) fn show(shell: Option<Shell>) -> CommandResult {
    display::line(script(or_users(shell)?).trim_end());
    Ok(Status::Done)
}

/// Writes the manual pages into a directory.
pub(crate) fn manual(directory: &Path) -> CommandResult {
    fs::create_dir_all(directory)?;
    clap_mangen::generate_to(Cli::command(), directory)?;
    let directory = directory.display();
    display::line(&format!("The manual pages are in `{directory}`."));
    Ok(Status::Done)
}

/// Writes the completions to where the shell looks for them. It edits no start-up file.
pub(crate) fn install(shell: Option<Shell>) -> CommandResult {
    let shell = or_users(shell)?;
    let home = std::env::home_dir().unwrap_or_default();
    let data = path_variable("XDG_DATA_HOME").unwrap_or(home.join(".local/share"));
    let config = path_variable("XDG_CONFIG_HOME").unwrap_or(home.join(".config"));
    let (path, advice) = match shell {
        Shell::Bash => (data.join("bash-completion/completions/ralph"), ""),
        Shell::Fish => (config.join("fish/completions/ralph.fish"), ""),
        Shell::Zsh => (
            home.join(".zfunc/_ralph"),
            " Put `fpath+=~/.zfunc` before `compinit` in `~/.zshrc`.",
        ),
        _ => {
            return Err(Diagnostic::new(
                format!("ralph does not know where {shell} looks for completions"),
                format!("Save what `ralph completions {shell}` prints."),
            ));
        }
    };
    fs::create_dir_all(path.parent().unwrap_or(&home))?;
    fs::write(&path, script(shell))?;
    display::line(&format!("Wrote `{}`.{advice}", path.display()));
    Ok(Status::Done)
}

fn or_users(shell: Option<Shell>) -> Result<Shell, Diagnostic> {
    shell.or_else(Shell::from_env).ok_or(Diagnostic::new(
        "`SHELL` names no shell that has completions",
        "Name one: bash, zsh, fish, elvish or powershell.",
    ))
}

/// The completions for every flag, also those that `--help` hides.
fn script(shell: Shell) -> String {
    let mut command = Cli::command().mut_args(|it| it.hide(false));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "ralph", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
