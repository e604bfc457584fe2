//! Writes to the standard streams, above any rows that stay at the bottom of the terminal.
//!
//! During a run, lines wait in a queue and a thread writes them, so that a slow terminal or a pipe
//! that nobody reads holds up no agent.

use std::io;
use std::io::Write;
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};

use ralph_util::lock;

/// While more bytes than this are waiting, lines that can be done without are dropped.
const QUEUE_LIMIT: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stream {
    Out,
    Err,
}

struct Queue {
    /// How many runs are using the queue. With none, lines are written at once.
    runs: usize,
    waiting: Vec<(Stream, String)>,
    /// The size of what is waiting and of what is being written.
    bytes: usize,
    /// How many lines have been dropped since the last one that was queued.
    dropped: usize,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    runs: 0,
    waiting: Vec::new(),
    bytes: 0,
    dropped: 0,
});
static QUEUE_CHANGED: Condvar = Condvar::new();
/// The rows that stay at the bottom of the terminal. Only a thread that has locked them may write.
static ROWS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Writes text that ends in a line end, or queues it during a run.
pub(super) fn write(stream: Stream, text: String) {
    let mut queue = lock(&QUEUE);
    if queue.runs == 0 {
        drop(queue);
        return write_now(&[(stream, text)]);
    }
    let dropped = std::mem::take(&mut queue.dropped);
    if dropped > 0 {
        let why = "since they came faster than they could be shown; the logs have all";
        queue.push(Stream::Out, format!("   ({dropped} left out, {why})\n"));
    }
    queue.push(stream, text);
    QUEUE_CHANGED.notify_all();
}

impl Queue {
    fn push(&mut self, stream: Stream, text: String) {
        self.bytes += text.len();
        self.waiting.push((stream, text));
    }
}

/// Whether the queue has room for a line that can be done without. If not, it counts as dropped.
pub(super) fn has_room() -> bool {
    let mut queue = lock(&QUEUE);
    let has_room = queue.bytes < QUEUE_LIMIT;
    queue.dropped += usize::from(!has_room);
    has_room
}

/// Replaces the rows at the bottom of the terminal.
pub(super) fn set_rows(new: Vec<String>) {
    let mut rows = lock(&ROWS);
    if *rows != new {
        write_raw(&(erase(&rows) + &draw(&new)));
        *rows = new;
    }
}

/// The escape sequence that moves up over the rows and clears them.
fn erase(rows: &[String]) -> String {
    match rows.len() {
        0 => String::new(),
        count => format!("\r\x1b[{count}A\x1b[J"),
    }
}

/// The rows with wrapping turned off, so that each takes one line however narrow the terminal is.
fn draw(rows: &[String]) -> String {
    rows.iter()
        .map(|row| format!("\x1b[?7l{row}\x1b[?7h\n"))
        .collect()
}

/// Writes past the filter that removes escape sequences where colours are off.
fn write_raw(text: &str) {
    let mut stdout = io::stdout();
    let _ = stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush());
}

fn write_now(lines: &[(Stream, String)]) {
    let rows = lock(&ROWS);
    write_raw(&erase(&rows));
    for of_one_stream in lines.chunk_by(|(a, _), (b, _)| a == b) {
        let text: String = of_one_stream.iter().map(|(_, line)| &**line).collect();
        let _ = match of_one_stream[0].0 {
            Stream::Out => anstream::stdout().write_all(text.as_bytes()),
            Stream::Err => anstream::stderr().write_all(text.as_bytes()),
        };
    }
    write_raw(&draw(&rows));
}

/// Has lines queued for as long as it lives. Dropping it waits until all have been written.
pub(super) struct Background(());

impl Background {
    pub(super) fn begin() -> Self {
        static WRITER: Once = Once::new();
        WRITER.call_once(|| drop(std::thread::spawn(write_for_ever)));
        lock(&QUEUE).runs += 1;
        Self(())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        wait_while(|queue| queue.bytes > 0).runs -= 1;
    }
}

fn write_for_ever() {
    loop {
        let lines = std::mem::take(&mut wait_while(|queue| queue.waiting.is_empty()).waiting);
        write_now(&lines);
        lock(&QUEUE).bytes -= lines.iter().map(|(_, line)| line.len()).sum::<usize>();
        QUEUE_CHANGED.notify_all();
    }
}

fn wait_while(condition: fn(&mut Queue) -> bool) -> MutexGuard<'static, Queue> {
    let queue = QUEUE_CHANGED.wait_while(lock(&QUEUE), condition);
    queue.unwrap_or_else(PoisonError::into_inner)
}
