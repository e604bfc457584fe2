//! The phase engine and its journal.
//!
//! A [source](source) yields work items, a [worker](worker) takes each through a phase graph in a
//! checkout, and the result is [integrated](integrate) and delivered. The
//! [coordinator](coordinator) owns what the workers share. All state is a fold over the journal's
//! records, so resuming is reading the journal and carrying on.
//!
//! **Invariant:** no Wasmtime, process or git. The world is reached through [`Ports`].

mod backlog;
mod bounds;
mod budget;
mod coordinator;
mod integrate;
mod preflight;
mod run;
mod scheduler;
mod simulation;
mod source;
mod state;
mod worker;

pub use backlog::{locate_fault, unfinished_reason};
pub use bounds::CallBounds;
pub use ralph_artifact::templates::{handoff, template_warnings as template_faults};
pub use run::{Ports, Run, Start};
pub use simulation::{Scene, Script, Seen, Simulation, UntrackedTree};
pub use state::{History, Question, State};
