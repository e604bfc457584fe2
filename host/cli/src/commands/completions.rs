//! What is generated from the command line: completions for shells, and manual pages.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use ralph_model::Diagnostic;

use crate::args::Cli;
use crate::display;
use crate::exit::Status;
use crate::machine::variable;

pub(crate) fn show(shell: Option<Shell>) -> Result<Status, Diagnostic> {
    display::line(script(known(shell)?).trim_end());
    Ok(Status::Done)
}

pub(crate) fn manual(directory: &Path) -> Result<Status, Diagnostic> {
    fs_err::create_dir_all(directory)?;
    clap_mangen::generate_to(Cli::command(), directory)?;
    display::line(&format!(
        "The manual pages are in `{}`.",
        directory.display()
    ));
    Ok(Status::Done)
}

/// It edits no start-up file.
pub(crate) fn install(shell: Option<Shell>) -> Result<Status, Diagnostic> {
    let (shell, home) = (known(shell)?, std::env::home_dir().unwrap_or_default());
    let base = |name: &str, usual: &str| variable(name).unwrap_or_else(|| home.join(usual));
    let (path, advice) = match shell {
        Shell::Bash => (
            base("XDG_DATA_HOME", ".local/share").join("bash-completion/completions/ralph"),
            "",
        ),
        Shell::Fish => (
            base("XDG_CONFIG_HOME", ".config").join("fish/completions/ralph.fish"),
            "",
        ),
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
    path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
    fs_err::write(&path, script(shell))?;
    display::line(&format!("Wrote `{}`.{advice}", path.display()));
    Ok(Status::Done)
}

fn known(shell: Option<Shell>) -> Result<Shell, Diagnostic> {
    shell.or_else(Shell::from_env).ok_or_else(|| {
        Diagnostic::new(
            "`SHELL` names no shell that has completions",
            "Name one: bash, zsh, fish, elvish or powershell.",
        )
    })
}

fn script(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut Cli::command().mut_args(|it| it.hide(false)),
        "ralph",
        &mut script,
    );
    String::from_utf8_lossy(&script).into_owned()
}
