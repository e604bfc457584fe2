//! The way to the terminal. During a run a thread does the writing, so that a slow terminal or
//! a pipe that nobody reads holds up no agent.

use std::io::Write;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// With more than this waiting, what agents say and do is left out.
const BACKLOG_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stream {
    Out,
    Err,
}

struct Queue {
    /// How many runs are writing through it.
    users: usize,
    waiting: Vec<(Stream, String)>,
    /// Of what waits, and of what is being written.
    bytes: usize,
    left_out: usize,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    users: 0,
    waiting: Vec::new(),
    bytes: 0,
    left_out: 0,
});
static CHANGED: Condvar = Condvar::new();
/// The lines that stay at the bottom of the terminal. Whoever holds them may write.
static ROWS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub(super) fn set_rows(new: Vec<String>) {
    let mut rows = ROWS.lock().unwrap_or_else(PoisonError::into_inner);
    if *rows != new {
        control(&(erasing(&rows) + &drawing(&new)));
        *rows = new;
    }
}

fn erasing(rows: &[String]) -> String {
    if rows.is_empty() {
        String::new()
    } else {
        format!("\r\x1b[{}A\x1b[J", rows.len())
    }
}

/// With wrapping off, each takes one line whatever the terminal's width is.
fn drawing(rows: &[String]) -> String {
    rows.iter()
        .map(|it| format!("\x1b[?7l{it}\x1b[?7h\n"))
        .collect()
}

/// Past the filter that takes colours out.
fn control(text: &str) {
    let mut stdout = std::io::stdout();
    let _ = stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush());
}

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn write(stream: Stream, text: String) {
    let mut queue = queue();
    if queue.users == 0 {
        drop(queue);
        return write_now(&[(stream, text)]);
    }
    let gap = match std::mem::take(&mut queue.left_out) {
        0 => None,
        count => Some((
            Stream::Out,
            format!(
                "   ({count} left out, since they came faster than they could be shown; the logs have all)\n"
            ),
        )),
    };
    for item in gap.into_iter().chain([(stream, text)]) {
        queue.bytes += item.1.len();
        queue.waiting.push(item);
    }
    CHANGED.notify_all();
}

/// Asked before a line that can be done without. If not, that counts as left out.
pub(super) fn has_room() -> bool {
    let mut queue = queue();
    let has_room = queue.bytes < BACKLOG_BYTES;
    queue.left_out += usize::from(!has_room);
    has_room
}

fn write_now(items: &[(Stream, String)]) {
    let rows = ROWS.lock().unwrap_or_else(PoisonError::into_inner);
    control(&erasing(&rows));
    for run in items.chunk_by(|a, b| a.0 == b.0) {
        let text: String = run.iter().map(|it| it.1.as_str()).collect();
        let _ = match run[0].0 {
            Stream::Out => anstream::stdout().write_all(text.as_bytes()),
            Stream::Err => anstream::stderr().write_all(text.as_bytes()),
        };
    }
    control(&drawing(&rows));
}

/// While there is one, writing does not wait. When it goes, all has been written.
pub(super) struct Background(());

impl Background {
    pub(super) fn begin() -> Self {
        static WRITER: std::sync::Once = std::sync::Once::new();
        WRITER.call_once(|| drop(std::thread::spawn(write_for_ever)));
        queue().users += 1;
        Self(())
    }
}

fn write_for_ever() {
    loop {
        let items = std::mem::take(
            &mut CHANGED
                .wait_while(queue(), |it| it.waiting.is_empty())
                .unwrap_or_else(PoisonError::into_inner)
                .waiting,
        );
        write_now(&items);
        queue().bytes -= items.iter().map(|it| it.1.len()).sum::<usize>();
        CHANGED.notify_all();
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        CHANGED
            .wait_while(queue(), |it| it.bytes > 0)
            .unwrap_or_else(PoisonError::into_inner)
            .users -= 1;
    }
}
