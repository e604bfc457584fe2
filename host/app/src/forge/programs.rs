//! Asks the user's own programs about hosts, outside the sandbox.

use std::time::Duration;

use ralph_model::{Diagnostic, ForgeHosting};
use ralph_process::{Command, Sandbox, find_program};

use super::site::UserPrograms;
use crate::app::App;

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Where the programs run. In a project they would read that project's settings.
const DIRECTORY: &str = "/";

/// The programs on the user's `PATH`.
#[derive(Clone)]
pub(super) struct Programs(Sandbox);

impl Programs {
    pub(super) fn new(app: &App) -> Result<Self, Diagnostic> {
        Ok(Self(app.sandbox_off()?.unconfined()))
    }

    /// Returns what a program prints, if it is installed and succeeds.
    fn output(&self, program: &str, prepare: impl FnOnce(Command) -> Command) -> Option<String> {
        let path = find_program(program, DIRECTORY.as_ref())?;
        let command = Command::new(path, DIRECTORY).time_limit(TIME_LIMIT);
        let output = self.0.output(&prepare(command.plumbing(true))).ok()?;
        tracing::debug!(program, exit = ?output.exit, "asked a program about a host");
        let stdout = output.succeeded().then_some(output.stdout)?;
        String::from_utf8(stdout).ok()
    }
}

impl UserPrograms for Programs {
    fn login(&self, hosting: &ForgeHosting, host: &str) -> Option<String> {
        let (program, args) = hosting.login.split_first()?;
        let printed = self.output(program, |command| {
            // With one of these set, the program would print it for any host.
            let command = hosting.token_variables().fold(command, Command::unset);
            command
                .args(args.iter().map(|arg| arg.replace("{host}", host)))
                .stdin(format!("protocol=https\nhost={host}\n\n"))
        })?;
        token_in(&printed).map(String::from)
    }

    fn ssh_host(&self, name: &str) -> Option<String> {
        let printed = self.output("ssh", |command| command.args(["-G", "--", name]))?;
        let mut lines = printed.lines();
        Some(
            lines
                .find_map(|it| it.strip_prefix("hostname "))?
                .to_owned(),
        )
    }
}

/// Returns the token in a program's output: all of it, or a password in git's format.
pub(super) fn token_in(printed: &str) -> Option<&str> {
    let password = printed.lines().find_map(|it| it.strip_prefix("password="));
    Some(password.unwrap_or(printed).trim()).filter(|token| is_token(token))
}

/// Whether a text can be sent as a token.
pub(super) fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}
