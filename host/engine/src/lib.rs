//! The phase engine and its journal.
//!
//! The engine's whole state is a fold over the journal's records, and it changes only by
//! appending one. So resuming is reading the journal and carrying on.
//!
//! **Invariant:** no Wasmtime, process or git. The world is reached through [`Ports`].

mod artifacts;
mod attempts;
mod backlog;
mod checks;
mod commits;
mod guards;
mod iterations;
mod journal;
mod phase;
mod progress;
mod routing;
mod run;
mod state;
mod templates;
mod view;

pub use backlog::{locate_fault, unfinished_reason};
pub use journal::{FileJournal, RunDir, Runs};
pub use run::{Ports, Run, Start};
pub use state::State;
