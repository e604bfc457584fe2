//! Keeps some rows at the bottom of the terminal up to date, on a thread of their own.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use ralph_process::sanitize;
use ralph_util::lock;

use super::look::{LOOK, cut_to};
use super::terminal_writer;

/// The longest and the shortest time between two drawings.
const LONGEST_PERIOD: Duration = Duration::from_secs(1);
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);

/// The thread that draws the rows. They are erased when this is dropped.
pub(super) struct Rows {
    wake: Option<mpsc::SyncSender<()>>,
    painter: Option<JoinHandle<()>>,
}

impl Rows {
    /// Starts drawing the `lines` of `source`, if standard output is a terminal.
    pub(super) fn show<T: Send + 'static>(
        source: Arc<Mutex<T>>,
        lines: fn(&T) -> Vec<String>,
    ) -> Self {
        let (wake, woken) = mpsc::sync_channel(1);
        let fit =
            |line: &String| cut_to(&sanitize(line).replace(['\t', '\n'], " "), LOOK.width() - 1);
        let paint = move || {
            while woken.recv_timeout(LONGEST_PERIOD) != Err(mpsc::RecvTimeoutError::Disconnected) {
                let lines = lines(&lock(&source));
                // A row that had scrolled out of sight could not be erased.
                let hidden = lines.len().saturating_sub(LOOK.height().saturating_sub(2));
                terminal_writer::set_rows(lines[hidden..].iter().map(fit).collect());
                std::thread::park_timeout(SHORTEST_PERIOD);
            }
            terminal_writer::set_rows(Vec::new());
        };
        Self {
            wake: Some(wake),
            painter: LOOK.is_terminal.then(|| std::thread::spawn(paint)),
        }
    }

    /// Has the rows drawn anew soon.
    pub(super) fn refresh(&self) {
        if let Some(wake) = &self.wake {
            let _ = wake.try_send(());
        }
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.wake = None;
        if let Some(painter) = self.painter.take() {
            painter.thread().unpark();
            let _ = painter.join();
        }
    }
}
