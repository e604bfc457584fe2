//! Starts and confines every process that `ralph` runs. No other crate starts one.
//!
//! A caller describes a program with [`Command`] and runs it through a [`Sandbox`]:
//!
//! 1. `sandbox/config.rs` turns the two into a `Launch`, with the sandbox rules resolved.
//! 2. `supervisor/` forks a process that starts the program, and cleans up after it.
//! 3. `linux/` or `sandbox/seatbelt.rs` enforces the rules, by the means that the [`Tier`] names.
//! 4. `relay.rs` feeds the program's input, and passes its output to a [`Watcher`].

#![warn(missing_docs)]

mod browser;
mod checks;
mod command;
mod descriptors;
mod diagnosis;
mod error;
mod files;
pub mod instances;
mod interrupt;
mod launch;
mod paths;
mod process_table;
mod relay;
mod sandbox;
mod sanitize;
mod scratch;
pub mod secrets;
mod stay_awake;
mod streams;
mod supervisor;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "other_system.rs")]
mod system;
mod watchdog;
mod watcher;

pub use browser::open_in_browser;
pub use checks::ShellChecks;
pub use command::{Command, Output, find_program};
pub use error::{ProcessError, SandboxError};
pub use interrupt::Interrupt;
pub use paths::{expand, real_path};
pub use process_table::{Load, kill_run_processes};
pub use sandbox::Sandbox;
pub use sandbox::access::Access;
pub use sandbox::allowlist::credentials::without_credentials;
pub use sandbox::guarantees::Guarantee;
pub use sandbox::protect::parts::{Part, select_keys};
pub use sandbox::protect::protected::Protected;
pub use sandbox::protect::{recover_from_crashes, recover_moved};
pub use sandbox::tier::Tier;
pub use sandbox::view::{View, replace_dir};
pub use sanitize::sanitize;
pub use scratch::{Scratch, named_pipe};
pub use stay_awake::StayAwake;
pub use watchdog::Watchdog;
pub use watcher::{Next, Watcher};

/// Acts as a helper process, if this process was started as one. Call it first thing in `main`.
///
/// `ralph` starts its own executable as the fork server, and as the entry point inside bubblewrap.
/// In those processes this never returns.
pub fn serve_if_asked() {
    #[cfg(target_os = "linux")]
    system::enter_if_asked();
    supervisor::fork_server::serve_if_asked();
}
