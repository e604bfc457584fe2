//! A program that an adapter talks with while it runs.
//!
//! A thread runs the program with the usual relay and watchdog, and also sends each line of its
//! standard output to the adapter.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ralph_model::{Channel, Exit, Halt};
use ralph_process::{Interrupt, Load, Next, Watcher};
use ralph_runtime::{CallError, ProcessOutput};

use crate::program::Program;
use crate::relay::Relay;

/// How long the adapter has to ask its program to stop, before the host ends it.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// How soon the thread notices an interruption, or that the adapter is done.
const POLL_PERIOD: Duration = Duration::from_millis(250);
/// The most bytes of a line. A longer one is skipped.
const LINE_LIMIT: usize = 32 << 20;

/// The adapter's side of a running program. Dropping it ends the program.
pub(crate) struct Conversation {
    /// The queue for standard input, until that is closed.
    input: Option<Sender<String>>,
    /// The program's lines, until the adapter is done with it.
    output: Option<Receiver<ProcessOutput>>,
    /// Tells the thread to end the program at once.
    is_cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<Result<Exit, CallError>>>,
    /// How the program ended, once the thread has been joined.
    ended: Result<Exit, CallError>,
}

impl Conversation {
    /// Starts the program, with its standard input left open.
    pub(crate) fn start(mut program: Program, relay: Relay) -> io::Result<Self> {
        let (stdin, mut pipe) = io::pipe()?;
        let (input, queue) = mpsc::channel::<String>();
        // Writing has its own thread, so that a program which does not read holds up nothing else.
        let write_queue = move || {
            queue
                .iter()
                .try_for_each(|it| pipe.write_all(it.as_bytes()))
        };
        thread::Builder::new().spawn(write_queue)?;
        // On an interruption, the forwarder first lets the adapter ask the program to stop.
        let command = program.command.stdin_from(stdin.into());
        program.command = command.interruptible(false);
        let (sender, output) = mpsc::sync_channel(1);
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let forwarder = Forwarder {
            relay,
            output: sender,
            line: Some(Vec::new()),
            interrupt: program.sandbox.interrupt().clone(),
            is_cancelled: Arc::clone(&is_cancelled),
            deadline: None,
            halt: None,
        };
        Ok(Self {
            input: Some(input),
            output: Some(output),
            is_cancelled,
            thread: Some(thread::Builder::new().spawn(move || forwarder.run(&program))?),
            ended: Ok(Exit::EndedByHost),
        })
    }

    /// Queues text for the program. A program is free not to read its input, so this cannot fail.
    pub(crate) fn write(&mut self, text: String) {
        if let Some(input) = &self.input {
            let _ = input.send(text);
        }
    }

    /// Closes the program's standard input, once the queue is written.
    pub(crate) fn close_input(&mut self) {
        self.input = None;
    }

    /// Waits at most `limit` for the next line, or for the program's end.
    pub(crate) fn read(&mut self, limit: Duration) -> Result<ProcessOutput, CallError> {
        match self.output.as_ref().map(|lines| lines.recv_timeout(limit)) {
            Some(Ok(output)) => Ok(output),
            Some(Err(RecvTimeoutError::Timeout)) => Ok(ProcessOutput::Timeout),
            Some(Err(RecvTimeoutError::Disconnected)) | None => {
                self.end()?;
                self.ended.clone().map(ProcessOutput::Exited)
            }
        }
    }

    /// Ends the program if it still runs, and waits until it has gone. An error stops the run.
    pub(crate) fn end(&mut self) -> Result<(), Halt> {
        self.is_cancelled.store(true, Ordering::Relaxed);
        self.input = None;
        self.output = None;
        if let Some(thread) = self.thread.take() {
            let joined = thread.join();
            self.ended = joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        match &self.ended {
            Err(CallError::Halt(halt)) => Err(halt.clone()),
            _ => Ok(()),
        }
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        // An attempt that ends well has already called this. Any other is stopping the run anyway.
        let _ = self.end();
    }
}

/// The thread's side of a running program, which forwards its lines to the adapter.
struct Forwarder {
    relay: Relay,
    output: SyncSender<ProcessOutput>,
    /// The start of the next line, or `None` while one that is too long is skipped.
    line: Option<Vec<u8>>,
    interrupt: Interrupt,
    is_cancelled: Arc<AtomicBool>,
    /// The end of the grace period, once the adapter has been told that the attempt is ending.
    deadline: Option<Instant>,
    /// The reason to stop the run, which is held back until the program has ended.
    halt: Option<Halt>,
}

impl Forwarder {
    fn run(mut self, program: &Program) -> Result<Exit, CallError> {
        let mut ended = match program.run(&mut self) {
            halted @ Err(CallError::Halt(_)) => return halted,
            ended => ended,
        };
        if self.line.as_ref().is_some_and(|line| !line.is_empty()) {
            self.forward(b"\n");
        }
        // A program that has stopped as it was asked to has still been ended by the host.
        if self.deadline.is_some() && ended.is_ok() {
            ended = Ok(Exit::EndedByHost);
        }
        let ended = self.relay.finish(ended);
        match self.halt {
            Some(halt) => Err(halt.into()),
            None => ended,
        }
    }

    /// Sends the adapter each line that these bytes complete.
    fn forward(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            match &mut self.line {
                Some(line) if line.len() + piece.len() <= LINE_LIMIT => line.extend(piece),
                _ => self.line = None,
            }
            if piece.ends_with(b"\n")
                && let Some(line) = self.line.replace(Vec::new())
            {
                let text = String::from_utf8_lossy(&line);
                let text = text.trim_end_matches(['\r', '\n']).to_owned();
                // An adapter that has stopped reading is about to end the program.
                let _ = self.output.send(ProcessOutput::Line(text));
            }
        }
    }
}

impl Watcher for Forwarder {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        self.relay.output(channel, bytes)?;
        if channel == Channel::Stdout {
            self.forward(bytes);
        }
        Ok(())
    }

    fn tick(&mut self, load: &dyn Fn() -> Load) -> Result<Next, Halt> {
        let is_overdue = self.deadline.is_some_and(|it| Instant::now() >= it);
        if is_overdue || self.is_cancelled.load(Ordering::Relaxed) {
            return Ok(Next::End);
        }
        if self.deadline.is_some() {
            return Ok(Next::After(POLL_PERIOD));
        }
        let next = if self.interrupt.is_urgent() {
            Err(Halt::Interrupted)
        } else {
            self.relay.tick(load)
        };
        match next {
            Ok(Next::After(period)) => return Ok(Next::After(period.min(POLL_PERIOD))),
            Ok(Next::End) if self.relay.monitor.has_concluded() => return Ok(Next::End),
            Ok(Next::End) => {}
            Err(halt) => self.halt = Some(halt),
        }
        // The program is still at work, so the adapter gets the chance to stop it cleanly.
        self.deadline = Some(Instant::now() + GRACE_PERIOD);
        let _ = self.output.send(ProcessOutput::Ending);
        Ok(Next::After(POLL_PERIOD))
    }
}
