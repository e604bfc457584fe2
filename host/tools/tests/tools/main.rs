//! Tests of the tools and their HTTP server, on a real directory and on loopback.
//!
//! The tools that start a process are tested in `tests/e2e`, since only `ralph` can supervise one.
#![expect(clippy::unwrap_used, reason = "tests")]

mod artifacts;
mod files;
mod server;
mod support;
mod web;
