//! A process's three standard streams: pipes, or a terminal of its own.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::command::Command;

/// The size of a process's terminal. It is wide, so that a program seldom has to wrap its answer.
const SIZE: Winsize = Winsize {
    ws_row: 50,
    ws_col: 200,
    ws_xpixel: 0,
    ws_ypixel: 0,
};

/// `ralph`'s ends of a process's standard streams.
pub(crate) struct Streams {
    /// The input. `None` if the process reads it from elsewhere.
    pub stdin: Option<OwnedFd>,
    /// The output.
    pub stdout: Option<OwnedFd>,
    /// The error output. `None` for a terminal, where it is part of `stdout`.
    pub stderr: Option<OwnedFd>,
}

impl Streams {
    /// Opens the streams that `command` asks for. Returns `ralph`'s ends, and the process's.
    pub(crate) fn open(command: &Command) -> io::Result<(Self, [OwnedFd; 3])> {
        if !command.has_terminal {
            let (their_in, stdin) = match &command.stdin_source {
                Some(pipe) => (pipe.as_fd().try_clone_to_owned()?, None),
                None if command.shares_stdin => (io::stdin().as_fd().try_clone_to_owned()?, None),
                None => io::pipe().map(|(theirs, ours)| (theirs.into(), Some(ours.into())))?,
            };
            let (stdout, their_out) = io::pipe()?;
            let (stderr, their_err) = io::pipe()?;
            let ours = Self {
                stdin,
                stdout: Some(stdout.into()),
                stderr: Some(stderr.into()),
            };
            return Ok((ours, [their_in, their_out.into(), their_err.into()]));
        }
        let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        fcntl_setfd(&ours, FdFlags::CLOEXEC)?;
        grantpt(&ours).and_then(|()| unlockpt(&ours))?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs = rustix::fs::open(ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
        tcsetwinsize(&theirs, SIZE)?;
        let ours = Self {
            stdin: Some(ours.try_clone()?),
            stdout: Some(ours),
            stderr: None,
        };
        Ok((ours, [theirs.try_clone()?, theirs.try_clone()?, theirs]))
    }
}
