//! The merge queue: the line in which workers wait to land.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use ralph_model::WorkerId;

/// Lets one worker land at a time, first come, first served. A worker whose story goes back to its
/// agent keeps its place, so that it is never overtaken twice.
#[derive(Default)]
pub(crate) struct MergeQueue {
    workers: Mutex<VecDeque<WorkerId>>,
    changed: Condvar,
}

impl MergeQueue {
    /// Waits until the worker is at the head of the queue, where it stays until it leaves.
    pub(crate) fn join(&self, worker: WorkerId) {
        let mut workers = self.workers.lock().unwrap_or_else(PoisonError::into_inner);
        if !workers.contains(&worker) {
            workers.push_back(worker);
        }
        let is_behind = |workers: &mut VecDeque<_>| workers.front() != Some(&worker);
        drop(self.changed.wait_while(workers, is_behind));
    }

    /// Takes the worker out of the queue, if it is in it.
    pub(crate) fn leave(&self, worker: WorkerId) {
        let mut workers = self.workers.lock().unwrap_or_else(PoisonError::into_inner);
        workers.retain(|other| *other != worker);
        self.changed.notify_all();
    }
}
