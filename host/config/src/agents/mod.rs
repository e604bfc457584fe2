//! Which agents do a phase's work.
//!
//! A phase names a *drain*, which is a kind of job such as `planning`. A drain is bound to a
//! *chain*, which lists agents in fallback order. An agent is named by an identifier, `NAME` or
//! `NAME/MODEL`, and is run by an adapter plugin.

mod chains;
pub(crate) mod drains;
mod overrides;
mod readiness;
mod resolve;
pub(crate) mod validate;

pub(crate) use self::chains::{Chains, DEFAULT_TRIES};
pub use self::overrides::AgentOverrides;
pub(crate) use self::readiness::obstacle;
pub(crate) use self::resolve::resolve;
