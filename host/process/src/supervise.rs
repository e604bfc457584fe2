//! Feeds, reads and ends one running process.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use ralph_model::{Channel, Exit, Halt};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio, retry_on_intr};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process_group, waitid, waitpid,
};

use crate::keeper::{GRACE, Line};
use crate::secrets::Masker;
use crate::streams::Streams;
use crate::{Command, Interrupt, Load, ProcessError, table};

const CHUNK: usize = 64 << 10;
/// Enough reads to empty the largest pipe that Linux allows by default.
const LAST_READS: usize = 16;

/// Follows a running process. An error from either call ends it.
pub trait Watcher {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt>;
    /// Called after each round of output, and at the latest when it last asked to be. `load`
    /// measures the process and all below it.
    fn tick(&mut self, _load: &dyn Fn() -> Load) -> Result<Next, Halt> {
        Ok(Next::After(Duration::MAX))
    }
    /// What to type into its terminal now.
    fn keys(&mut self) -> Option<String> {
        None
    }
}

pub enum Next {
    After(Duration),
    End,
}

impl<F: FnMut(Channel, &[u8]) -> Result<(), Halt>> Watcher for F {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        self(channel, bytes)
    }
}

pub(crate) enum Process {
    Bare(Pid),
    Kept(Line),
}

pub(crate) fn supervise(
    process: Process,
    streams: Streams,
    command: &Command,
    interrupt: &Interrupt,
    watcher: &mut dyn Watcher,
) -> Result<Exit, ProcessError> {
    let (relayed, status) = match process {
        Process::Kept(line) => (
            relay(
                line.keeper,
                streams,
                line.as_fd(),
                command,
                interrupt,
                watcher,
            ),
            line.close(),
        ),
        Process::Bare(group) => {
            let relayed = exit_notice(group)
                .map_err(ProcessError::from)
                .and_then(|exited| {
                    let relayed =
                        relay(group, streams, exited.as_fd(), command, interrupt, watcher);
                    if !matches!(relayed, Ok(true)) {
                        let _ = kill_process_group(group, Signal::TERM);
                        let _ = wait_for(&mut [PollFd::new(&exited, PollFlags::IN)], Some(GRACE));
                    }
                    relayed
                });
            // The leader has not been reaped yet, so the group's id cannot have gone to another.
            let _ = kill_process_group(group, Signal::KILL);
            let ended = retry_on_intr(|| waitpid(Some(group), WaitOptions::empty()))
                .map_err(io::Error::from)?;
            (
                relayed,
                ExitStatus::from_raw(ended.map_or(libc::SIGKILL, |it| it.1.as_raw())),
            )
        }
    };
    Ok(match (relayed?, status.code()) {
        (false, _) => Exit::EndedByHost,
        (true, Some(code)) => Exit::Code(code),
        (true, None) => Exit::Signal(status.signal().unwrap_or(0)),
    })
}

/// A pipe that becomes readable when the process exits. Waiting for the end of its output
/// instead would mean waiting for any child that it left holding the pipe.
fn exit_notice(process: Pid) -> io::Result<PipeReader> {
    let (reader, writer) = io::pipe()?;
    std::thread::Builder::new()
        .stack_size(64 << 10)
        .spawn(move || {
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = retry_on_intr(|| waitid(WaitId::Pid(process), options));
            drop(writer);
        })?;
    Ok(reader)
}

/// True if the process exited by itself.
fn relay(
    root: Pid,
    streams: Streams,
    exited: BorrowedFd,
    command: &Command,
    interrupt: &Interrupt,
    watcher: &mut dyn Watcher,
) -> Result<bool, ProcessError> {
    let deadline = command
        .time_limit
        .and_then(|limit| Instant::now().checked_add(limit));
    let mut pipes = Pipes::of(streams, command)?;
    loop {
        let Next::After(period) = watcher.tick(&|| table::load(root))? else {
            return pipes.drain(watcher).map(|()| false);
        };
        if let (Some(keys), Some(terminal)) = (watcher.keys(), &pipes.stdin) {
            // A terminal that takes no more has a program that is not reading.
            let _ = rustix::io::write(terminal, keys.as_bytes());
        }
        let mut watched = vec![PollFd::new(&exited, PollFlags::IN)];
        if command.is_interruptible {
            watched.push(PollFd::from_borrowed_fd(interrupt.urgent(), PollFlags::IN));
        }
        watched.extend(
            pipes
                .open()
                .map(|(fd, flags)| PollFd::from_borrowed_fd(fd, flags)),
        );
        let left = deadline.map_or(period, |at| at.saturating_duration_since(Instant::now()));
        wait_for(&mut watched, Some(left.min(period)))?;
        let has_exited = !watched[0].revents().is_empty();
        let is_interrupted = command.is_interruptible && !watched[1].revents().is_empty();

        if has_exited {
            return pipes.drain(watcher).map(|()| true);
        }
        pipes.write();
        pipes.read(watcher)?;
        if is_interrupted {
            return Err(ProcessError::Interrupted);
        }
        if deadline.is_some_and(|at| Instant::now() >= at) {
            let seconds = command.time_limit.unwrap_or_default().as_secs();
            return Err(ProcessError::TimedOut {
                program: command.name(),
                seconds,
            });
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
    /// One for each output, unless it is data.
    maskers: Option<[Masker; 2]>,
}

impl<'a> Pipes<'a> {
    fn of(streams: Streams, command: &'a Command) -> io::Result<Self> {
        let unwritten = &command.stdin[..];
        let pipes = Self {
            stdin: streams
                .stdin
                .filter(|_| !unwritten.is_empty() || command.has_terminal),
            unwritten,
            outputs: [
                (Channel::Stdout, streams.stdout),
                (Channel::Stderr, streams.stderr),
            ],
            buffer: vec![0; CHUNK],
            maskers: (!command.is_plumbing).then(Default::default),
        };
        pipes
            .open()
            .try_for_each(|(fd, _)| ioctl_fionbio(fd, true))?;
        Ok(pipes)
    }

    fn open(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let outputs = self.outputs.iter().flat_map(|(_, pipe)| pipe);
        let stdin = self
            .stdin
            .iter()
            .filter(|_| !self.unwritten.is_empty())
            .map(|pipe| (pipe.as_fd(), PollFlags::OUT));
        stdin.chain(outputs.map(|pipe| (pipe.as_fd(), PollFlags::IN)))
    }

    fn write(&mut self) {
        let Some(stdin) = self.stdin.as_ref().filter(|_| !self.unwritten.is_empty()) else {
            return;
        };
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

    /// Hands over what is there, without waiting for more.
    fn drain(&mut self, watcher: &mut dyn Watcher) -> Result<(), ProcessError> {
        for _ in 0..LAST_READS {
            if !self.read(watcher)? {
                break;
            }
        }
        for ((channel, _), masker) in self.outputs.iter().zip(self.maskers.iter_mut().flatten()) {
            watcher.output(*channel, &masker.finish())?;
        }
        Ok(())
    }

    /// Reads a chunk from each output that has one, and says whether any had.
    fn read(&mut self, watcher: &mut dyn Watcher) -> Result<bool, ProcessError> {
        let mut has_read = false;
        for (index, (channel, pipe)) in self.outputs.iter_mut().enumerate() {
            let Some(fd) = pipe else { continue };
            match retry_on_intr(|| rustix::io::read(&*fd, &mut self.buffer[..])) {
                // A terminal ends with an error.
                Ok(0) | Err(Errno::IO) => *pipe = None,
                Ok(length) => {
                    has_read = true;
                    let bytes = &self.buffer[..length];
                    watcher.output(
                        *channel,
                        &self
                            .maskers
                            .as_mut()
                            .map_or(bytes.into(), |it| it[index].feed(bytes)),
                    )?;
                }
                Err(Errno::AGAIN) => {}
                Err(error) => return Err(io::Error::from(error).into()),
            }
        }
        Ok(has_read)
    }
}
