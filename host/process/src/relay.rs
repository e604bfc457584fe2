//! Starts a launch, relays its input and output while it runs, and ends it.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use ralph_model::{Channel, Exit};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio, retry_on_intr};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process_group, waitid, waitpid,
};

use crate::command::Command;
use crate::error::ProcessError;
use crate::interrupt::Interrupt;
use crate::launch::Launch;
use crate::secrets::Masker;
use crate::streams::Streams;
use crate::supervisor::control::ControlSocket;
use crate::supervisor::process::GRACE;
use crate::watcher::{Next, Watcher};
use crate::{process_table, system};

/// The most bytes that one read takes.
const CHUNK: usize = 64 << 10;
/// How many times each pipe is read after the exit: enough to empty the largest that Linux allows
/// by default.
const LAST_READS: usize = 16;

/// Runs `launch`, which was made from `command`, until it and all its descendants have ended.
pub(crate) fn run(
    launch: &Launch,
    command: &Command,
    interrupt: &Interrupt,
    watcher: &mut dyn Watcher,
) -> Result<Exit, ProcessError> {
    let (streams, child_ends) = Streams::open(command)?;
    let start_error = |source| ProcessError::Start {
        program: command.name(),
        source,
    };
    let follow =
        |root: Pid, exited: BorrowedFd| relay(root, streams, exited, command, interrupt, watcher);

    // Inert plumbing runs nothing that an agent could have written, so it needs no supervisor.
    let (ended_itself, status) = if command.is_inert() && !launch.uses_bubblewrap() {
        let group = system::spawn(launch, child_ends).map_err(start_error)?;
        follow_unsupervised(group, follow)?
    } else {
        let control = ControlSocket::open(launch, child_ends).map_err(start_error)?;
        let ended_itself = follow(control.supervisor, control.as_fd());
        let status = control.close();
        (ended_itself?, status)
    };
    Ok(match status.code() {
        _ if !ended_itself => Exit::EndedByHost,
        Some(code) => Exit::Code(code),
        None => Exit::Signal(status.signal().unwrap_or(0)),
    })
}

/// Calls `follow` on a child that has no supervisor, and then ends the child's process group.
/// Returns whether the child exited by itself, and its status.
fn follow_unsupervised(
    group: Pid,
    follow: impl FnOnce(Pid, BorrowedFd) -> Result<bool, ProcessError>,
) -> Result<(bool, ExitStatus), ProcessError> {
    let exited = exit_notice(group).map_err(ProcessError::from);
    let ended_itself = exited.and_then(|exited| {
        let ended_itself = follow(group, exited.as_fd());
        if !matches!(ended_itself, Ok(true)) {
            let _ = kill_process_group(group, Signal::TERM);
            let _ = wait_for(&mut [PollFd::new(&exited, PollFlags::IN)], GRACE);
        }
        ended_itself
    });
    // The leader has not been reaped yet, so the group's id cannot have gone to another.
    let _ = kill_process_group(group, Signal::KILL);
    let reaped = retry_on_intr(|| waitpid(Some(group), WaitOptions::empty()));
    let reaped = reaped.map_err(io::Error::from)?;
    let status = reaped.map_or(libc::SIGKILL, |(_, status)| status.as_raw());
    Ok((ended_itself?, ExitStatus::from_raw(status)))
}

/// Returns a pipe that becomes readable when the process exits. Waiting for the end of its output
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

/// Relays the streams until `exited` is readable, and returns true, or until the watcher ends the
/// process, and returns false. `root` is the top of the processes whose load (CPU time and network
/// traffic) is measured.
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
        let Next::After(period) = watcher.tick(&|| process_table::load(root))? else {
            return pipes.flush(watcher).map(|()| false);
        };
        if let (Some(keys), Some(terminal)) = (watcher.keys(), &pipes.stdin) {
            // If the terminal is full, its program is not reading, and the keys are dropped.
            let _ = rustix::io::write(terminal, keys.as_bytes());
        }
        let mut watched = vec![PollFd::new(&exited, PollFlags::IN)];
        if command.is_interruptible {
            watched.push(PollFd::from_borrowed_fd(interrupt.urgent(), PollFlags::IN));
        }
        for (fd, flags) in pipes.to_poll() {
            watched.push(PollFd::from_borrowed_fd(fd, flags));
        }
        let left = deadline.map_or(period, |at| at.saturating_duration_since(Instant::now()));
        wait_for(&mut watched, left.min(period))?;
        let has_exited = !watched[0].revents().is_empty();
        let is_interrupted = command.is_interruptible && !watched[1].revents().is_empty();

        if has_exited {
            return pipes.flush(watcher).map(|()| true);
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

/// Waits until one of `watched` is ready, or for at most `limit`.
fn wait_for(watched: &mut [PollFd], limit: Duration) -> io::Result<()> {
    // Some systems refuse a longer wait. The caller's loop waits again.
    let limit = Timespec::try_from(limit.min(Duration::from_hours(1))).ok();
    retry_on_intr(|| poll(watched, limit.as_ref()))?;
    Ok(())
}

/// `ralph`'s non-blocking ends of a running process's streams. Each becomes `None` when it closes.
struct Pipes<'a> {
    stdin: Option<OwnedFd>,
    /// The input that the process has yet to take.
    unwritten: &'a [u8],
    outputs: [(Channel, Option<OwnedFd>); 2],
    buffer: Vec<u8>,
    /// A masker for each output. `None` for plumbing, whose output is data.
    maskers: Option<[Masker; 2]>,
}

impl<'a> Pipes<'a> {
    fn of(streams: Streams, command: &'a Command) -> io::Result<Self> {
        let unwritten = &command.stdin[..];
        let needs_stdin = !unwritten.is_empty() || command.has_terminal;
        let pipes = Self {
            stdin: streams.stdin.filter(|_| needs_stdin),
            unwritten,
            outputs: [
                (Channel::Stdout, streams.stdout),
                (Channel::Stderr, streams.stderr),
            ],
            buffer: vec![0; CHUNK],
            maskers: (!command.is_plumbing).then(Default::default),
        };
        for (fd, _) in pipes.to_poll() {
            ioctl_fionbio(fd, true)?;
        }
        Ok(pipes)
    }

    /// Returns the pipes to poll, each with the event to wait for.
    fn to_poll(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let outputs = self.outputs.iter().flat_map(|(_, pipe)| pipe);
        let stdin = self.stdin.iter().filter(|_| !self.unwritten.is_empty());
        let stdin = stdin.map(|pipe| (pipe.as_fd(), PollFlags::OUT));
        stdin.chain(outputs.map(|pipe| (pipe.as_fd(), PollFlags::IN)))
    }

    /// Writes as much input as the pipe takes, and closes it after the last byte.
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

    /// Passes on the output that is left in the pipes and the maskers, without waiting for more.
    fn flush(&mut self, watcher: &mut dyn Watcher) -> Result<(), ProcessError> {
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

    /// Reads a chunk from each output that has one, and returns whether any had.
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
                    match &mut self.maskers {
                        Some(maskers) => watcher.output(*channel, &maskers[index].feed(bytes))?,
                        None => watcher.output(*channel, bytes)?,
                    }
                }
                Err(Errno::AGAIN) => {}
                Err(error) => return Err(io::Error::from(error).into()),
            }
        }
        Ok(has_read)
    }
}
