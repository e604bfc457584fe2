//! Starts and confines every process that `ralph` runs. No other crate starts one.

mod awake;
mod browser;
mod checks;
mod command;
mod descriptors;
mod diagnosis;
mod interrupt;
pub mod itself;
pub mod keeper;
mod launch;
mod nursery;
mod sandbox;
mod scratch;
pub mod secrets;
mod streams;
mod supervise;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "other_system.rs")]
mod system;
mod table;
mod watchdog;

pub use awake::StayAwake;
pub use browser::open_in_browser;
pub use checks::ShellChecks;
pub use command::{Command, Output, find_program};
pub use interrupt::Interrupt;
pub use sandbox::{
    Access, Guarantee, Part, Protected, Sandbox, Tier, View, expand, real_path,
    recover_from_crashes, recover_moved, replace_dir, select_keys, without_credentials,
};
pub use scratch::{Scratch, named_pipe};
pub use supervise::{Next, Watcher};
pub use table::{Load, end_marked};
pub use watchdog::Watchdog;

use std::io;

use ralph_model::{Diagnostic, Halt};

#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    #[error("failed to start `{program}`")]
    Start { program: String, source: io::Error },
    #[error("`{program}` ran past its limit of {seconds} s")]
    TimedOut { program: String, seconds: u64 },
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Io(#[from] io::Error),
    /// From the reader of the output.
    #[error(transparent)]
    Halt(#[from] Halt),
}

impl From<ProcessError> for Halt {
    fn from(error: ProcessError) -> Self {
        match error {
            ProcessError::Interrupted => Self::Interrupted,
            ProcessError::Halt(halt) => halt,
            other => Diagnostic::from_error(&other).into(),
        }
    }
}
