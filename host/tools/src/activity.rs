//! The calls that are going on.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::lock;

#[derive(Default)]
pub struct Activity {
    calls: Mutex<Calls>,
    ended: Condvar,
}

#[derive(Default)]
struct Calls {
    running: usize,
    has_news: bool,
    is_closed: bool,
}

pub(crate) struct Busy<'a>(&'a Activity);

impl Activity {
    /// Whether a call has gone on since this was last asked.
    pub fn take_news(&self) -> bool {
        let mut calls = lock(&self.calls);
        std::mem::take(&mut calls.has_news) || calls.running > 0
    }

    /// `None` once it is closed.
    pub(crate) fn begin(&self) -> Option<Busy<'_>> {
        let mut calls = Some(lock(&self.calls)).filter(|it| !it.is_closed)?;
        calls.running += 1;
        Some(Busy(self))
    }

    pub(crate) fn is_closed(&self) -> bool {
        lock(&self.calls).is_closed
    }

    /// Once this has returned, no tool changes anything.
    pub(crate) fn close(&self) {
        let mut calls = lock(&self.calls);
        calls.is_closed = true;
        drop(
            self.ended
                .wait_while(calls, |it| it.running > 0)
                .unwrap_or_else(PoisonError::into_inner),
        );
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        let mut calls = lock(&self.0.calls);
        (calls.running, calls.has_news) = (calls.running - 1, true);
        self.0.ended.notify_all();
    }
}
