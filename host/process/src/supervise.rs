//! Feeds, reads and ends one running process.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::time::{Duration, Instant};

use ralph_model::{Channel, Exit, Halt};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio, retry_on_intr};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::{Command, Interrupt, ProcessError};

/// How long a process has between TERM and KILL.
const GRACE: Duration = Duration::from_secs(3);
const CHUNK: usize = 64 << 10;
/// Enough reads to empty the largest pipe that Linux allows by default.
const LAST_READS: usize = 16;

type Reader<'a> = dyn FnMut(Channel, &[u8]) -> Result<(), Halt> + 'a;

pub(crate) fn supervise(
    mut child: Child,
    command: &Command,
    interrupt: &Interrupt,
    read: &mut Reader,
) -> Result<Exit, ProcessError> {
    let group = Pid::from_child(&child);
    let relayed = exit_notice(group).map_err(ProcessError::from).and_then(|exited| {
        let relayed = relay(&mut child, &exited, command, interrupt, read);
        if relayed.is_err() {
            // TERM first: agents pass it on to commands that they run in other sessions.
            let _ = kill_process_group(group, Signal::TERM);
            let _ = wait_for(&mut [PollFd::new(&exited, PollFlags::IN)], Some(GRACE));
        }
        relayed
    });
    // The leader has not been reaped yet, so the group's id cannot have gone to another.
    let _ = kill_process_group(group, Signal::KILL);
    let status = child.wait()?;
    relayed?;
    Ok(status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or(0)), Exit::Code))
}

/// A pipe that becomes readable when the process exits. Waiting for the end of its output
/// instead would mean waiting for any child that it left holding the pipe.
fn exit_notice(process: Pid) -> io::Result<PipeReader> {
    let (reader, writer) = io::pipe()?;
    std::thread::Builder::new().stack_size(64 << 10).spawn(move || {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let _ = retry_on_intr(|| waitid(WaitId::Pid(process), options));
        drop(writer);
    })?;
    Ok(reader)
}

fn relay(
    child: &mut Child,
    exited: &PipeReader,
    command: &Command,
    interrupt: &Interrupt,
    read: &mut Reader,
) -> Result<(), ProcessError> {
    let deadline = command.time_limit.and_then(|limit| Instant::now().checked_add(limit));
    let mut pipes = Pipes::of(child, &command.stdin)?;
    loop {
        let mut watched = vec![PollFd::new(exited, PollFlags::IN)];
        if command.is_interruptible {
            watched.push(PollFd::from_borrowed_fd(interrupt.urgent(), PollFlags::IN));
        }
        watched.extend(pipes.open().map(|(fd, flags)| PollFd::from_borrowed_fd(fd, flags)));
        wait_for(&mut watched, deadline.map(|at| at.saturating_duration_since(Instant::now())))?;
        let has_exited = !watched[0].revents().is_empty();
        let is_interrupted = command.is_interruptible && !watched[1].revents().is_empty();

        if has_exited {
            for _ in 0..LAST_READS {
                if !pipes.read(read)? {
                    break;
                }
            }
            return Ok(());
        }
        pipes.write();
        pipes.read(read)?;
        if is_interrupted {
            return Err(ProcessError::Interrupted);
        }
        if deadline.is_some_and(|at| Instant::now() >= at) {
            let seconds = command.time_limit.unwrap_or_default().as_secs();
            return Err(ProcessError::TimedOut { program: command.name(), seconds });
        }
    }
}

fn wait_for(watched: &mut [PollFd], limit: Option<Duration>) -> io::Result<()> {
    // Some systems refuse a longer wait. The caller's loop waits again.
    let limit = limit.and_then(|it| Timespec::try_from(it.min(Duration::from_hours(1))).ok());
    retry_on_intr(|| poll(watched, limit.as_ref()))?;
    Ok(())
}

struct Pipes<'a> {
    stdin: Option<OwnedFd>,
    unwritten: &'a [u8],
    outputs: [(Channel, Option<OwnedFd>); 2],
    buffer: Vec<u8>,
}

impl<'a> Pipes<'a> {
    fn of(child: &mut Child, unwritten: &'a [u8]) -> io::Result<Self> {
        let pipes = Self {
            stdin: child.stdin.take().map(OwnedFd::from).filter(|_| !unwritten.is_empty()),
            unwritten,
            outputs: [
                (Channel::Stdout, child.stdout.take().map(OwnedFd::from)),
                (Channel::Stderr, child.stderr.take().map(OwnedFd::from)),
            ],
            buffer: vec![0; CHUNK],
        };
        pipes.open().try_for_each(|(fd, _)| ioctl_fionbio(fd, true))?;
        Ok(pipes)
    }

    fn open(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let outputs = self.outputs.iter().flat_map(|(_, pipe)| pipe);
        let stdin = self.stdin.iter().map(|pipe| (pipe.as_fd(), PollFlags::OUT));
        stdin.chain(outputs.map(|pipe| (pipe.as_fd(), PollFlags::IN)))
    }

    fn write(&mut self) {
        let Some(stdin) = &self.stdin else { return };
        match rustix::io::write(stdin, self.unwritten) {
            Ok(written) => self.unwritten = &self.unwritten[written..],
            Err(Errno::AGAIN | Errno::INTR) => {}
            // A process is free not to read its input.
            Err(_) => self.unwritten = &[],
        }
        if self.unwritten.is_empty() {
            self.stdin = None;
        }
    }

    /// Reads a chunk from each output that has one, and says whether any had.
    fn read(&mut self, read: &mut Reader) -> Result<bool, ProcessError> {
        let mut has_read = false;
        for (channel, pipe) in &mut self.outputs {
            let Some(fd) = pipe else { continue };
            match retry_on_intr(|| rustix::io::read(&*fd, &mut self.buffer[..])) {
                Ok(0) => *pipe = None,
                Ok(length) => {
                    has_read = true;
                    read(*channel, &self.buffer[..length])?;
                }
                Err(Errno::AGAIN) => {}
                Err(error) => return Err(io::Error::from(error).into()),
            }
        }
        Ok(has_read)
    }
}
