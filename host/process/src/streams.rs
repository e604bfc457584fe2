//! A process's three standard streams: pipes, or a terminal of its own.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{Child, Stdio};

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::Command;

/// Wide, so that a program which wraps its answer seldom has to.
const SIZE: Winsize = Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };

/// Our side of a terminal, if it has one.
pub(crate) struct Streams(Option<OwnedFd>);

impl Streams {
    /// Gives the process's side too.
    pub(crate) fn open(command: &Command) -> io::Result<(Self, [Stdio; 3])> {
        if !command.has_terminal {
            let stdin = match &command.stdin_source {
                Some(pipe) => pipe.try_clone()?.into(),
                None if command.shares_stdin => Stdio::inherit(),
                None => Stdio::piped(),
            };
            return Ok((Self(None), [stdin, Stdio::piped(), Stdio::piped()]));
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
        Ok((
            Self(Some(ours)),
            [theirs.try_clone()?.into(), theirs.try_clone()?.into(), theirs.into()],
        ))
    }

    /// Puts the terminal where the pipes would be.
    pub(crate) fn attach(self, child: &mut Child) -> io::Result<()> {
        if let Some(terminal) = self.0 {
            (child.stdin, child.stdout) =
                (Some(terminal.try_clone()?.into()), Some(terminal.into()));
        }
        Ok(())
    }
}
