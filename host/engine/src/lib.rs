//! The phase engine.
//!
//! A `source` yields work items, a `worker` takes each through a phase graph in a checkout, and
//! `integrate` lands and delivers the result. The `coordinator` owns what the workers share. All
//! `state` is a fold over the journal's records, so resuming is reading the journal and carrying
//! on. To follow a run, read `run.rs`, `scheduler.rs` and `worker/graph.rs`.
//!
//! **Invariant:** no Wasmtime, process or git. The world is reached through [`Ports`].

#![warn(missing_docs)]

mod backlog;
mod bounds;
mod budget;
mod context;
mod coordinator;
mod integrate;
mod merge_queue;
mod moves;
mod pool;
mod preflight;
pub mod reset;
mod run;
mod scheduler;
mod simulation;
mod source;
mod state;
mod worker;

pub use backlog::{locate_error, unfinished_reason, unreadable_backlog};
pub use bounds::CallBounds;
pub use integrate::story::NOTHING_CHANGED;
pub use run::{Ports, Run, Start};
pub use simulation::{Observed, Played, PluginTest, Script, Simulation, UntrackedTree};
pub use state::{History, Question, State};
