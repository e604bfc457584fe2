//! The service behind `ralph serve`, which polls repositories and has their pieces of work run.
//!
//! Start with [`Service::run`], which starts two kinds of thread:
//!
//! - A *pass* (`pass.rs`) reads one repository, and takes a step on each topic that has changed.
//!   What the forge's lists do not show, it finds with a *probe*.
//! - A *tender* (`tender.rs`) claims a topic that needs work, has an [`Executor`] run its piece
//!   within the [budget](Spend), and applies the outcome.
//!
//! They share only the `state`, which is a cache. What has been done is recorded on the forge, as
//! [`ralph_fleet`] explains, and what has been spent in the budget's ledger.
//!
//! **Invariant:** nothing here prints. Whatever happens is an [`Event`].
#![warn(missing_docs)]

mod budget;
mod clone;
mod endpoint;
mod event;
mod executor;
mod local;
mod metrics;
mod pass;
mod probe;
mod service;
mod state;
mod status;
mod store;
mod tender;
#[cfg(test)]
mod tests;
mod watched;

pub use budget::Spend;
pub use endpoint::{Endpoint, ListenError};
pub use event::{Event, PieceResult};
pub use executor::{Executor, Job, JobState, Kept};
pub use local::LocalExecutor;
pub use service::{Options, Service, Summary};
pub use status::{RepositoryStatus, Status, TopicState, TopicStatus};
pub use watched::Watched;
