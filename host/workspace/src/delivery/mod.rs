//! Brings a run's commits to the user's branch, and takes what was delivered out again.
//!
//! Uncommitted changes are delivered by `checkout::exchange`, since that needs a copy's ledger.

pub(crate) mod destination;
mod move_checkout;
pub(crate) mod revert;
mod reverted;
