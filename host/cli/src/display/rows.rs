//! Lines that stay at the bottom of a terminal, and are drawn anew by a thread of their own.

use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use textwrap::core::display_width;

use super::{LOOK, outlet, plain};

const PERIOD: Duration = Duration::from_secs(1);
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);

/// They go when it does.
pub(super) struct Rows {
    wake: Option<mpsc::SyncSender<()>>,
    painter: Option<JoinHandle<()>>,
}

impl Rows {
    /// Nothing is drawn unless standard output is a terminal.
    pub(super) fn show<T: Send + 'static>(
        facts: &Arc<Mutex<T>>,
        lines: fn(&T) -> Vec<String>,
    ) -> Self {
        let (facts, (wake, woken)) = (Arc::clone(facts), mpsc::sync_channel(1));
        let paint = move || {
            while woken.recv_timeout(PERIOD) != Err(mpsc::RecvTimeoutError::Disconnected) {
                let lines = lines(&facts.lock().unwrap_or_else(PoisonError::into_inner));
                // Rows that have scrolled out of sight could not be erased.
                let shown = lines
                    .iter()
                    .skip(lines.len().saturating_sub(LOOK.height().saturating_sub(2)));
                outlet::set_rows(shown.map(|it| fitted(it)).collect());
                std::thread::park_timeout(SHORTEST_PERIOD);
            }
            outlet::set_rows(Vec::new());
        };
        Self {
            wake: Some(wake),
            painter: LOOK.is_terminal.then(|| std::thread::spawn(paint)),
        }
    }

    pub(super) fn refresh(&self) {
        self.wake.iter().for_each(|it| _ = it.try_send(()));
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

fn fitted(line: &str) -> String {
    cut_to(&plain(line).replace(['\t', '\n'], " "), LOOK.width() - 1)
}

pub(super) fn cut_to(text: &str, cells: usize) -> String {
    if display_width(text) <= cells {
        return text.to_owned();
    }
    let (mark, mut used) = (LOOK.glyph("…", "..."), 0);
    let fits = |it: &char| {
        used += display_width(it.encode_utf8(&mut [0; 4]));
        used + display_width(mark) <= cells
    };
    text.chars().take_while(fits).collect::<String>() + mark
}
