//! A process's three standard streams: pipes, or a terminal of its own.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::Command;

/// Wide, so that a program which wraps its answer seldom has to.
const SIZE: Winsize = Winsize {
    ws_row: 50,
    ws_col: 200,
    ws_xpixel: 0,
    ws_ypixel: 0,
};

/// Our ends of them.
pub(crate) struct Streams {
    pub stdin: Option<OwnedFd>,
    pub stdout: Option<OwnedFd>,
    pub stderr: Option<OwnedFd>,
}

impl Streams {
    /// Gives the process's ends too.
    pub(crate) fn open(command: &Command) -> io::Result<(Self, [OwnedFd; 3])> {
        if !command.has_terminal {
            let (their_in, stdin) = match &command.stdin_source {
                Some(pipe) => (pipe.as_fd().try_clone_to_owned()?, None),
                None if command.shares_stdin => (io::stdin().as_fd().try_clone_to_owned()?, None),
                None => io::pipe().map(|(theirs, ours)| (theirs.into(), Some(ours.into())))?,
            };
            let ((stdout, their_out), (stderr, their_err)) = (io::pipe()?, io::pipe()?);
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
        let theirs = rustix::fs::open(
            ptsname(&ours, Vec::new())?,
            OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        tcsetwinsize(&theirs, SIZE)?;
        let ours = Self {
            stdin: Some(ours.try_clone()?),
            stdout: Some(ours),
            stderr: None,
        };
        Ok((ours, [theirs.try_clone()?, theirs.try_clone()?, theirs]))
    }
}
