//! The merge queue: the line in which workers wait to land.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use ralph_model::WorkerId;

/// First come, first served. A worker whose story goes back to its agent keeps its place, so that
/// it is never overtaken twice.
#[derive(Default)]
pub(crate) struct MergeQueue {
    workers: Mutex<VecDeque<WorkerId>>,
    changed: Condvar,
}

impl MergeQueue {
    /// Returns once the worker is at the head, where it stays until it leaves.
    pub(crate) fn join(&self, worker: WorkerId) {
        let mut workers = self.workers.lock().unwrap_or_else(PoisonError::into_inner);
        if !workers.contains(&worker) {
            workers.push_back(worker);
        }
        drop(
            self.changed
                .wait_while(workers, |workers| workers.front() != Some(&worker)),
        );
    }

    pub(crate) fn leave(&self, worker: WorkerId) {
        self.workers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .retain(|it| *it != worker);
        self.changed.notify_all();
    }
}
