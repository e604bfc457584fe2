//! Tests of attempts with real adapters and parsers, in which no program starts.
//!
//! A recording is played in a program's place, and a model's API is a server on loopback.
#![expect(clippy::unwrap_used, reason = "tests")]

mod acp;
mod api_agent;
mod grants;
mod support;
mod tool_server;
