//! What to run, and what came of it.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ralph_model::Exit;

/// Where `program` is, by `PATH` or, if it has a slash, from `folder`.
pub fn find_program(program: &str, directory: &Path) -> Option<PathBuf> {
    which::which_in(program, std::env::var_os("PATH"), directory).ok()
}

#[derive(Debug, Clone)]
#[must_use]
pub struct Command {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) directory: PathBuf,
    /// `None` withholds the variable.
    pub(crate) env: Vec<(OsString, Option<OsString>)>,
    pub(crate) stdin: Vec<u8>,
    pub(crate) time_limit: Option<Duration>,
    pub(crate) is_interruptible: bool,
    pub(crate) is_plumbing: bool,
    pub(crate) runs_users_programs: bool,
    pub(crate) shares_stdin: bool,
    pub(crate) stdin_source: Option<Arc<OwnedFd>>,
    pub(crate) has_terminal: bool,
}

impl Command {
    pub fn new(program: impl Into<OsString>, directory: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            directory: directory.into(),
            env: Vec::new(),
            stdin: Vec::new(),
            time_limit: None,
            is_interruptible: true,
            is_plumbing: false,
            runs_users_programs: false,
            shares_stdin: false,
            stdin_source: None,
            has_terminal: false,
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), Some(value.into())));
        self
    }

    pub fn unset(mut self, name: impl Into<OsString>) -> Self {
        self.env.push((name.into(), None));
        self
    }

    /// Standard input is closed after these bytes. A process never gets the user's terminal.
    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            stdin: bytes.into(),
            ..self
        }
    }

    /// Gives it this process's own standard input instead.
    pub fn shared_stdin(self) -> Self {
        Self {
            shares_stdin: true,
            ..self
        }
    }

    /// Gives it this pipe instead, for a conversation.
    pub fn stdin_from(self, pipe: OwnedFd) -> Self {
        Self {
            stdin_source: Some(Arc::new(pipe)),
            ..self
        }
    }

    /// Gives it a terminal of its own for all three streams, which is read as standard output.
    pub fn in_terminal(self, has_terminal: bool) -> Self {
        Self {
            has_terminal,
            ..self
        }
    }

    pub fn time_limit(self, limit: Duration) -> Self {
        Self {
            time_limit: Some(limit),
            ..self
        }
    }

    /// Whether an interruption ends it, as it does by default. Work that puts things in order
    /// for a stop has to go on.
    pub fn interruptible(self, is_interruptible: bool) -> Self {
        Self {
            is_interruptible,
            ..self
        }
    }

    /// For a quick command of Ralph's own, whose output is data: it gets no keeper and no masking.
    pub fn plumbing(self, is_plumbing: bool) -> Self {
        Self {
            is_plumbing,
            ..self
        }
    }

    /// For plumbing that may start a filter or the like, and so needs a keeper after all.
    pub fn runs_users_programs(self, runs_users_programs: bool) -> Self {
        Self {
            runs_users_programs,
            ..self
        }
    }

    /// Whether it runs nothing that an agent could have written.
    pub(crate) fn is_inert(&self) -> bool {
        self.is_plumbing && !self.runs_users_programs
    }

    pub(crate) fn name(&self) -> String {
        self.program.to_string_lossy().into_owned()
    }
}

#[derive(Debug)]
pub struct Output {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    /// Only its end, if it was long.
    pub stderr: Vec<u8>,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }
}

/// Appends to `kept`, of which at least the last `limit` bytes stay, and at most twice that.
pub(crate) fn keep_tail(kept: &mut Vec<u8>, bytes: &[u8], limit: usize) {
    kept.extend_from_slice(bytes);
    if kept.len() > 2 * limit {
        kept.drain(..kept.len() - limit);
    }
}
