//! Tests of the runtime, and of the bundled parsers in it.
//!
//! The limits of policies and routers are tested with the engine, in `ralph-testkit`, and those of
//! adapters in `ralph-agents`.
#![expect(clippy::unwrap_used, reason = "tests")]

mod cache;
mod parsers;
mod plugin_files;
