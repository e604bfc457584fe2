//! A process to start, with everything about it settled.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::landlock;

/// It can be handed to a keeper. Paths are `OsString`s, since those need not be text.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub folder: OsString,
    /// Changes to the environment, in order. `None` withholds the variable.
    pub env: Vec<(OsString, Option<OsString>)>,
    /// `None` if it is not confined.
    pub writable: Option<Vec<OsString>>,
}

impl Launch {
    #[expect(clippy::disallowed_methods, reason = "this is the one place for other programs")]
    #[expect(unsafe_code, reason = "a new session must begin between fork and exec")]
    pub(crate) fn command(&self) -> io::Result<std::process::Command> {
        let mut process = std::process::Command::new(&self.program);
        process.args(&self.args).current_dir(&self.folder);
        for (name, value) in &self.env {
            match value {
                Some(value) => process.env(name, value),
                None => process.env_remove(name),
            };
        }
        // Its own session keeps it from the terminal, and Ctrl-C from it.
        let detach = || {
            rustix::process::setsid()?;
            landlock::die_with_parent()
        };
        // SAFETY: the closure makes system calls only; it neither allocates nor locks.
        unsafe { process.pre_exec(detach) };
        if let Some(writable) = &self.writable {
            landlock::confine(
                &mut process,
                &writable.iter().map(PathBuf::from).collect::<Vec<_>>(),
            )?;
        }
        Ok(process)
    }
}
