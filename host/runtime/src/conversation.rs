//! A program that an adapter talks with. A thread supervises it as any other, and passes its lines on.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ralph_model::{Channel, Exit, Failure, Halt};
use ralph_process::{Interrupt, Load, Next, Watcher};

use crate::program::{self, Ended, Program};
use crate::relay::Relay;

/// How long the adapter has to ask its program to stop, before the host ends it.
const FAREWELL: Duration = Duration::from_secs(2);
/// How soon the thread notices an interruption, or that the adapter is done.
const PATIENCE: Duration = Duration::from_millis(250);
const LINE_LIMIT: usize = 32 << 20;

/// What the adapter reads.
pub(crate) enum Output {
    Line(String),
    Timeout,
    Ending,
    Exited(Exit),
}

/// The adapter's side.
pub(crate) struct Conversation {
    input: Option<Sender<String>>,
    output: Option<Receiver<Output>>,
    is_unwanted: Arc<AtomicBool>,
    thread: Option<JoinHandle<Result<Ended, Halt>>>,
    ended: Result<Ended, Halt>,
    /// What the adapter has written, in bytes.
    pub written: usize,
}

impl Conversation {
    pub(crate) fn start(mut program: Program, relay: Relay) -> io::Result<Self> {
        let (program_input, mut pipe) = io::pipe()?;
        let (input, lines) = mpsc::channel::<String>();
        // Of its own, so that a program which does not read holds up nothing else.
        std::thread::Builder::new().spawn(move || {
            lines
                .iter()
                .try_for_each(|it| pipe.write_all(it.as_bytes()))
        })?;
        program.command = program
            .command
            .stdin_from(program_input.into())
            .interruptible(false);
        let (sender, output) = mpsc::sync_channel(1);
        let is_unwanted = Arc::new(AtomicBool::new(false));
        let listener = Listener {
            relay,
            output: sender,
            line: Some(Vec::new()),
            interrupt: program.sandbox.interrupt().clone(),
            is_unwanted: Arc::clone(&is_unwanted),
            deadline: None,
            halt: None,
        };
        let thread = std::thread::Builder::new().spawn(move || listener.follow(&program))?;
        Ok(Self {
            input: Some(input),
            output: Some(output),
            is_unwanted,
            thread: Some(thread),
            ended: Ok(Ok(Exit::EndedByHost)),
            written: 0,
        })
    }

    /// A program is free not to read its input, so this cannot fail.
    pub(crate) fn write(&mut self, text: String) {
        self.written += text.len();
        let _ = self.input.as_ref().map(|it| it.send(text));
    }

    pub(crate) fn close_input(&mut self) {
        self.input = None;
    }

    pub(crate) fn read(&mut self, limit: Duration) -> Result<Result<Output, Failure>, Halt> {
        match self.output.as_ref().map(|it| it.recv_timeout(limit)) {
            Some(Ok(output)) => Ok(Ok(output)),
            Some(Err(RecvTimeoutError::Timeout)) => Ok(Ok(Output::Timeout)),
            _ => self
                .end()
                .and(self.ended.clone())
                .map(|ended| ended.map(Output::Exited)),
        }
    }

    /// Ends the program if it still runs, and waits until it has gone. An error stops the run.
    pub(crate) fn end(&mut self) -> Result<(), Halt> {
        self.is_unwanted.store(true, Ordering::Relaxed);
        self.input = None;
        self.output = None;
        if let Some(thread) = self.thread.take() {
            self.ended = thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        self.ended.clone().map(drop)
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// The thread's side.
struct Listener {
    relay: Relay,
    output: SyncSender<Output>,
    /// What has come of the next line. `None` while one that is too long is skipped.
    line: Option<Vec<u8>>,
    interrupt: Interrupt,
    is_unwanted: Arc<AtomicBool>,
    /// Set once the adapter has been told that the attempt is ending.
    deadline: Option<Instant>,
    /// What stops the run, once the program has ended.
    halt: Option<Halt>,
}

impl Listener {
    fn follow(mut self, program: &Program) -> Result<Ended, Halt> {
        let ended = program.watch(&mut self)?;
        if self.line.as_ref().is_some_and(|it| !it.is_empty()) {
            self.pass_on(b"\n");
        }
        // A program that has stopped as it was asked to has still been ended by the host.
        let ended = ended.map(|exit| {
            if self.deadline.is_some() {
                Exit::EndedByHost
            } else {
                exit
            }
        });
        let concluded = program::conclude(self.relay, ended);
        self.halt.map_or(concluded, Err)
    }

    fn pass_on(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|it| *it == b'\n') {
            self.line.take_if(|it| it.len() + piece.len() > LINE_LIMIT);
            self.line
                .iter_mut()
                .for_each(|it| it.extend_from_slice(piece));
            if piece.ends_with(b"\n")
                && let Some(line) = self.line.replace(Vec::new())
            {
                let text = String::from_utf8_lossy(&line)
                    .trim_end_matches(['\r', '\n'])
                    .to_owned();
                // An adapter that has stopped reading is about to end the program.
                let _ = self.output.send(Output::Line(text));
            }
        }
    }
}

impl Watcher for Listener {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        self.relay.output(channel, bytes)?;
        if channel == Channel::Stdout {
            self.pass_on(bytes);
        }
        Ok(())
    }

    fn tick(&mut self, load: &dyn Fn() -> Load) -> Result<Next, Halt> {
        let is_overdue = self.deadline.is_some_and(|it| Instant::now() >= it);
        if is_overdue || self.is_unwanted.load(Ordering::Relaxed) {
            return Ok(Next::End);
        }
        if self.deadline.is_some() {
            return Ok(Next::After(PATIENCE));
        }
        let next = if self.interrupt.is_urgent() {
            Err(Halt::Interrupted)
        } else {
            self.relay.tick(load)
        };
        match next {
            Ok(Next::After(period)) => return Ok(Next::After(period.min(PATIENCE))),
            Ok(Next::End) if self.relay.monitor.has_concluded() => return Ok(Next::End),
            Ok(Next::End) => {}
            Err(halt) => self.halt = Some(halt),
        }
        self.deadline = Some(Instant::now() + FAREWELL);
        let _ = self.output.send(Output::Ending);
        Ok(Next::After(PATIENCE))
    }
}
