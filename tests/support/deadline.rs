//! Deadlines, which turn a hang into a failed test that shows what the child had printed.

use std::fs;
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::Output;
use crate::DEADLINE;

/// Returns the result of `wait`, which may block, and fails the test if the deadline comes first.
#[track_caller]
pub fn within<T: Send + 'static>(what: &str, wait: impl FnOnce() -> T + Send + 'static) -> T {
    match in_background(wait).recv_timeout(DEADLINE) {
        Ok(result) => result,
        Err(error) => panic!("waiting for {what}: {error}"),
    }
}

/// Returns what `read` takes from a child's output. If the deadline comes first, kills the child
/// and fails the test.
#[track_caller]
pub fn reading<T: Send + 'static>(
    child: &mut Child,
    read: impl FnOnce() -> T + Send + 'static,
) -> T {
    match in_background(read).recv_timeout(DEADLINE) {
        Ok(result) => result,
        Err(error) => {
            let _ = child.kill();
            panic!("reading from a child: {error}")
        }
    }
}

fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
    let (sender, result) = mpsc::channel();
    thread::spawn(move || _ = sender.send(work()));
    result
}

/// One output stream of a child, which a thread reads as it arrives.
pub(super) struct Capture {
    chunks: Receiver<Vec<u8>>,
    pub(super) bytes: Vec<u8>,
}

impl Capture {
    /// Starts reading `stream`. With none, the capture is empty.
    pub(super) fn of(stream: Option<impl Read + Send + 'static>) -> Self {
        let (sender, chunks) = mpsc::channel();
        if let Some(mut stream) = stream {
            thread::spawn(move || {
                let mut chunk = [0; 8192];
                // A terminal reports its end as an error.
                while let Ok(length @ 1..) = stream.read(&mut chunk) {
                    let _ = sender.send(chunk[..length].to_vec());
                }
            });
        }
        Self {
            chunks,
            bytes: Vec::new(),
        }
    }

    /// Waits until `limit` for more output.
    pub(super) fn read_more(&mut self, limit: Instant) -> Result<(), RecvTimeoutError> {
        let time_left = limit.checked_duration_since(Instant::now());
        let chunk = self
            .chunks
            .recv_timeout(time_left.ok_or(RecvTimeoutError::Timeout)?)?;
        self.bytes.extend(chunk);
        Ok(())
    }

    /// Reads until `limit`, and returns whether the stream ended by then.
    fn read_to_end(&mut self, limit: Instant) -> bool {
        loop {
            if let Err(error) = self.read_more(limit) {
                return error == RecvTimeoutError::Disconnected;
            }
        }
    }

    fn into_text(mut self) -> String {
        self.bytes.extend(self.chunks.try_iter().flatten());
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}

/// Waits for a child and its output to end. At the deadline, kills it and fails the test.
#[track_caller]
pub(super) fn finish(mut child: Child, mut stdout: Capture, mut stderr: Capture) -> Output {
    let limit = Instant::now() + DEADLINE;
    let pid = Pid::from_child(&child);
    // `NOWAIT` leaves the child unreaped, so its id stays valid for `kill`.
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    let exit = in_background(move || _ = waitid(WaitId::Pid(pid), options));
    let has_ended = exit.recv_timeout(DEADLINE).is_ok()
        && stdout.read_to_end(limit)
        && stderr.read_to_end(limit);
    if !has_ended {
        let _ = child.kill();
    }
    let output = Output {
        status: child.wait().unwrap().code(),
        stdout: stdout.into_text(),
        stderr: stderr.into_text(),
    };
    assert!(
        has_ended,
        "a child had not ended after {DEADLINE:?}:\n{}\n{}",
        output.stdout, output.stderr
    );
    output
}

/// Whether `pid` is a child of this process that has not ended.
pub(super) fn is_running(pid: Pid) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    matches!(waitid(WaitId::Pid(pid), options), Ok(None))
}

/// Ends the waits that a test makes by itself, on a child that it started or on a named pipe.
///
/// When the test has started nothing for the length of the deadline, the watchdog kills its
/// children, wakes whoever waits at a pipe, and fails the test once that is over. Children that
/// outlive the test are killed too.
pub(super) struct Watchdog {
    started: Option<Sender<Pid>>,
    /// Returns whether it killed a child at the deadline.
    thread: Option<JoinHandle<bool>>,
}

impl Watchdog {
    /// Starts a watchdog for the named pipes in the directory `pipes`.
    pub(super) fn new(pipes: PathBuf) -> Self {
        let (started, pids) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut children = Vec::new();
            let mut has_expired = false;
            loop {
                // Longer than the deadline, so that `finish` comes first and shows the output.
                match pids.recv_timeout(DEADLINE.mul_f32(1.1)) {
                    Ok(pid) => children.push(pid),
                    Err(RecvTimeoutError::Timeout) => {
                        has_expired |= kill_running(&children);
                        wake_pipes(&pipes);
                    }
                    Err(RecvTimeoutError::Disconnected) => {
                        kill_running(&children);
                        return has_expired;
                    }
                }
            }
        });
        Self {
            started: Some(started),
            thread: Some(thread),
        }
    }

    /// Adds a child, and starts the deadline again.
    pub(super) fn watch(&self, child: &Child) {
        self.started
            .as_ref()
            .unwrap()
            .send(Pid::from_child(child))
            .unwrap();
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        drop(self.started.take());
        let has_expired = self.thread.take().unwrap().join().unwrap();
        assert!(
            !has_expired || thread::panicking(),
            "a child was killed at the deadline"
        );
    }
}

/// Kills those of `children` that are running, and returns whether there was one.
fn kill_running(children: &[Pid]) -> bool {
    let running = Vec::from_iter(children.iter().filter(|pid| is_running(**pid)));
    for pid in &running {
        let _ = kill_process(**pid, Signal::KILL);
    }
    !running.is_empty()
}

/// Opens and closes each named pipe in a directory, which ends any wait for its other side.
fn wake_pipes(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_fifo()) {
            let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let _ = rustix::fs::open(entry.path(), flags, Mode::empty());
        }
    }
}
