//! The [`Observer`] trait.

use crate::RunEvent;
use crate::bindings::observer::exports::ralph::plugin::observer::Guest;

/// Is told what happens in a run, and can pass that on with [`crate::service`].
pub trait Observer {
    /// Takes the events since the last call, oldest first. An error is reported to the user, and
    /// those events are not offered again.
    fn observe(events: &[RunEvent]) -> Result<(), String>;
}

impl<T: Observer> Guest for T {
    fn observe(events: Vec<RunEvent>) -> Result<(), String> {
        <T as Observer>::observe(&events)
    }
}

/// Exports a type that implements [`Observer`].
#[macro_export]
macro_rules! export_observer {
    ($observer:ident) => {
        $crate::bindings::observer::export!($observer);
    };
}
