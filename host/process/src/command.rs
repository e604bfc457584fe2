//! The description of a program to run, and its collected output.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ralph_model::Exit;

/// Finds `program` on `PATH` or, if its name has a slash, relative to `directory`.
pub fn find_program(program: &str, directory: &Path) -> Option<PathBuf> {
    which::which_in(program, std::env::var_os("PATH"), directory).ok()
}

/// A program to run through a [`Sandbox`](crate::Sandbox).
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Command {
    /// The program's name or path.
    pub(crate) program: OsString,
    /// The arguments after the program.
    pub(crate) args: Vec<OsString>,
    /// The working directory.
    pub(crate) directory: PathBuf,
    /// Changes to the environment, in order. `None` removes the variable.
    pub(crate) env: Vec<(OsString, Option<OsString>)>,
    /// The bytes to write to standard input.
    pub(crate) stdin: Vec<u8>,
    /// The time after which the program is ended.
    pub(crate) time_limit: Option<Duration>,
    /// Whether an urgent interrupt ends the program.
    pub(crate) is_interruptible: bool,
    /// Whether the command is [plumbing](Self::plumbing).
    pub(crate) is_plumbing: bool,
    /// Whether plumbing may start a program of the user's.
    pub(crate) runs_users_programs: bool,
    /// Whether standard input is this process's own.
    pub(crate) shares_stdin: bool,
    /// The pipe to use as standard input.
    pub(crate) stdin_source: Option<Arc<OwnedFd>>,
    /// Whether the streams are a pseudo-terminal.
    pub(crate) has_terminal: bool,
}

impl Command {
    /// Describes a run of `program` in `directory`, with empty input and no time limit.
    pub fn new(program: impl Into<OsString>, directory: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            directory: directory.into(),
            is_interruptible: true,
            ..Self::default()
        }
    }

    /// Appends arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|it| (&it).into()));
        self
    }

    /// Sets an environment variable, even one that the sandbox would withhold.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), Some(value.into())));
        self
    }

    /// Removes an environment variable.
    pub fn unset(mut self, name: impl Into<OsString>) -> Self {
        self.env.push((name.into(), None));
        self
    }

    /// Writes `bytes` to standard input, and then closes it. A process never gets the user's
    /// terminal.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    /// Gives the program this process's own standard input.
    pub fn shared_stdin(mut self) -> Self {
        self.shares_stdin = true;
        self
    }

    /// Gives the program `pipe` as its standard input, so that the caller can hold a conversation.
    pub fn stdin_from(mut self, pipe: OwnedFd) -> Self {
        self.stdin_source = Some(Arc::new(pipe));
        self
    }

    /// Gives the program a pseudo-terminal for all three streams, which is read as standard output.
    pub fn in_terminal(mut self, has_terminal: bool) -> Self {
        self.has_terminal = has_terminal;
        self
    }

    /// Ends the program after `limit`.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = Some(limit);
        self
    }

    /// Sets whether an urgent interrupt ends the program, as it does by default. Work that cleans
    /// up for a stop has to go on.
    pub fn interruptible(mut self, is_interruptible: bool) -> Self {
        self.is_interruptible = is_interruptible;
        self
    }

    /// Marks the command as *plumbing*: a quick command of Ralph's own, whose output is data.
    /// Plumbing gets no supervisor and no masking.
    pub fn plumbing(mut self, is_plumbing: bool) -> Self {
        self.is_plumbing = is_plumbing;
        self
    }

    /// Marks plumbing that may start a git filter or the like, and so needs a supervisor after all.
    pub fn runs_users_programs(mut self, runs_users_programs: bool) -> Self {
        self.runs_users_programs = runs_users_programs;
        self
    }

    /// Whether the command is plumbing that runs nothing that an agent could have written.
    pub(crate) fn is_inert(&self) -> bool {
        self.is_plumbing && !self.runs_users_programs
    }

    /// Returns the program's name, for messages.
    pub(crate) fn name(&self) -> String {
        self.program.to_string_lossy().into_owned()
    }
}

/// The result of a command that has run to its end.
#[derive(Debug)]
pub struct Output {
    /// How the process ended.
    pub exit: Exit,
    /// The whole standard output.
    pub stdout: Vec<u8>,
    /// The standard error, or only its end if it was long.
    pub stderr: Vec<u8>,
}

impl Output {
    /// Whether the process exited with status 0.
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }
}

/// Appends `bytes` to `kept`, and drops old bytes so that between `limit` and twice that remain.
pub(crate) fn keep_tail(kept: &mut Vec<u8>, bytes: &[u8], limit: usize) {
    kept.extend_from_slice(bytes);
    if kept.len() > 2 * limit {
        kept.drain(..kept.len() - limit);
    }
}
