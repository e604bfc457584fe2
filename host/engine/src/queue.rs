//! The line in which workers wait to land, first come first served.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

#[derive(Default)]
pub(crate) struct Queue {
    workers: Mutex<VecDeque<u32>>,
    changed: Condvar,
}

impl Queue {
    /// Returns once the worker is at the head, where it stays until it leaves.
    pub(crate) fn join(&self, worker: u32) {
        let mut workers = self.workers.lock().unwrap_or_else(PoisonError::into_inner);
        if !workers.contains(&worker) {
            workers.push_back(worker);
        }
        drop(self.changed.wait_while(workers, |it| it.front() != Some(&worker)));
    }

    pub(crate) fn leave(&self, worker: u32) {
        self.workers.lock().unwrap_or_else(PoisonError::into_inner).retain(|it| *it != worker);
        self.changed.notify_all();
    }
}
