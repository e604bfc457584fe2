//! The interface through which a caller follows a running process.

use std::time::Duration;

use ralph_model::{Channel, Halt};

use crate::process_table::Load;

/// A receiver of a running process's output. An error from any of its methods ends the process.
///
/// A closure with the signature of [`Self::output`] is a watcher too.
pub trait Watcher {
    /// Receives a chunk of output, with secrets masked unless the command is plumbing.
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt>;

    /// Decides whether the process goes on. It is called after each round of output, and at the
    /// latest when it last asked to be. `load` measures the process and its descendants.
    fn tick(&mut self, _load: &dyn Fn() -> Load) -> Result<Next, Halt> {
        Ok(Next::After(Duration::MAX))
    }

    /// Returns keystrokes to send to the process's terminal now.
    fn keys(&mut self) -> Option<String> {
        None
    }
}

/// A watcher's decision about its process.
pub enum Next {
    /// Let it run, and call [`Watcher::tick`] again within this time.
    After(Duration),
    /// End it now.
    End,
}

impl<F: FnMut(Channel, &[u8]) -> Result<(), Halt>> Watcher for F {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        self(channel, bytes)
    }
}
