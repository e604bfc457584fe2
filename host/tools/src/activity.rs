//! Counts a toolbox's calls in progress, for the watchdog and for shutting down.

use std::sync::{Condvar, Mutex};

use ralph_util::lock;

/// The calls that a toolbox is working on.
#[derive(Default)]
pub struct Activity {
    calls: Mutex<Calls>,
    /// Notified whenever a call ends.
    ended: Condvar,
}

#[derive(Default)]
struct Calls {
    running: usize,
    /// Whether a call has ended since the last poll.
    has_ended: bool,
    is_closed: bool,
}

/// One call in progress, which ends when this is dropped.
pub(crate) struct CallGuard<'a>(&'a Activity);

impl Activity {
    /// Whether a call has been in progress at any time since this was last called.
    pub fn poll(&self) -> bool {
        let mut calls = lock(&self.calls);
        std::mem::take(&mut calls.has_ended) || calls.running > 0
    }

    /// Counts a call as begun. Returns `None` once the toolbox is closed.
    pub(crate) fn begin(&self) -> Option<CallGuard<'_>> {
        let mut calls = lock(&self.calls);
        if calls.is_closed {
            return None;
        }
        calls.running += 1;
        Some(CallGuard(self))
    }

    /// Whether the toolbox is closed, so that a long call should give up.
    pub(crate) fn is_closed(&self) -> bool {
        lock(&self.calls).is_closed
    }

    /// Refuses new calls, and waits for those in progress. After that, no tool changes anything.
    pub(crate) fn close(&self) {
        let mut calls = lock(&self.calls);
        calls.is_closed = true;
        drop(self.ended.wait_while(calls, |calls| calls.running > 0));
    }
}

impl Drop for CallGuard<'_> {
    fn drop(&mut self) {
        let mut calls = lock(&self.0.calls);
        calls.running -= 1;
        calls.has_ended = true;
        self.0.ended.notify_all();
    }
}
