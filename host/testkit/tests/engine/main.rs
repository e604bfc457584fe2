//! Tests of the real engine on the testkit's in-memory ports.
//!
//! The modules at this level use test doubles as plugins. Those in `bundled` use the real ones.
#![expect(clippy::unwrap_used, reason = "tests")]

mod bundled;
mod crashes;
mod delivery;
mod merge_queue;
mod phases;
mod preflight;
mod properties;
mod reviews;
mod stories;
mod support;
mod work_sources;
