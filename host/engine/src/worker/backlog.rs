//! A worker's requests about the backlog.

use std::time::Duration;

use ralph_model::{Halt, Step};

use super::Worker;
use crate::coordinator::{BacklogStore, FileStore};

impl Worker {
    /// Sends a request about the backlog. Returns the default if the run has no backlog.
    ///
    /// While a work source is down, the request is made again and again. Other workers go on
    /// between the tries.
    pub(crate) fn backlog<T: Default>(
        &mut self,
        serve: impl Fn(&mut dyn BacklogStore) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let mut waited = Duration::ZERO;
        loop {
            let mut pause = None;
            let served = self.request(|coordinator| {
                let Some(mut store) = coordinator.backlog() else {
                    return Ok(T::default());
                };
                serve(&mut *store).inspect_err(|_| pause = store.pause_before_retry(waited))
            });
            let (Err(halt), Some(pause)) = (&served, pause) else {
                return served;
            };
            if waited.is_zero() {
                let text = (self.context.mask)(&format!("{halt}; it will be asked again"));
                self.record(Step::Notice { text })?;
            }
            self.wait(pause)?;
            waited += pause;
        }
    }

    /// Sends a request about the backlog's file. Returns the default if the run has no such file.
    pub(super) fn backlog_file<T: Default>(
        &mut self,
        serve: impl FnOnce(&mut FileStore<'_>) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        self.request(|coordinator| match coordinator.backlog_file() {
            Some(mut store) => serve(&mut store),
            None => Ok(T::default()),
        })
    }
}
