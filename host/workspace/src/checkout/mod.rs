//! One checkout in which a worker's agents run.
//!
//! `state` has the [`state::Checkout`] type, which scans the files and answers queries about them.
//! Each of the other files is one group of operations on it. `exchange`, `rebase`, `renames`,
//! `repair` and `setup` are only for a copy, and `undo` only for the user's own checkout.

pub(crate) mod attribution;
pub(crate) mod changes;
pub(crate) mod commit;
pub(crate) mod exchange;
pub(crate) mod history;
pub(crate) mod hooks;
pub(crate) mod ignore;
pub(crate) mod ignored_writes;
pub(crate) mod ledger;
pub(crate) mod rebase;
pub(crate) mod reconcile;
mod renames;
pub(crate) mod repair;
pub(crate) mod setup;
pub(crate) mod shelf;
pub(crate) mod snapshot;
pub(crate) mod stage;
pub(crate) mod state;
pub(crate) mod undo;
