//! The one way in which a run's state changes, for the run and its workers alike.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ralph_model::{Halt, Record, Step};

use crate::{Ports, State};

#[derive(Default)]
pub(crate) struct Recorder {
    state: Mutex<State>,
    /// Held from numbering a record until it has been shown, so that all see one order.
    turn: Mutex<()>,
}

thread_local! {
    static IS_READING: Cell<bool> = const { Cell::new(false) };
}

/// The run's state, or one worker's. No thread can record a step while this is held.
pub(crate) struct Reading<'a> {
    state: MutexGuard<'a, State>,
    worker: Option<u32>,
}

impl Recorder {
    /// A panic leaves a run that resumes, where waiting for itself would hang it all night.
    #[track_caller]
    pub(crate) fn read(&self, worker: Option<u32>) -> Reading<'_> {
        assert!(!IS_READING.replace(true), "the engine has borrowed its state twice");
        Reading { state: self.state.lock().unwrap_or_else(PoisonError::into_inner), worker }
    }

    pub(crate) fn take_up(&self, state: State) {
        *self.read(None).state = state;
    }

    /// `step` gets the run's state as it is just before.
    pub(crate) fn append(
        &self,
        ports: &Ports,
        worker: Option<u32>,
        step: impl FnOnce(&State) -> Step,
        snapshot: Option<String>,
    ) -> Result<(), Halt> {
        assert!(!IS_READING.get(), "the engine has borrowed its state twice");
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let record = {
            let state = self.read(None);
            Record {
                seq: state.seq + 1,
                at: ports.clock.now(),
                worker,
                step: step(&state),
                snapshot,
            }
        };
        ports.journal.append(&record)?;
        self.read(None).state.apply(&record);
        ports.observer.record(&record);
        Ok(())
    }
}

impl Deref for Reading<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.state.of(self.worker)
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        IS_READING.set(false);
    }
}
