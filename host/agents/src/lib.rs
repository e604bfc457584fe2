//! Runs attempts: one try by one agent at one prompt.
//!
//! ```text
//! adapter ─► attempt ─► program ─► relay ─► parser ─► monitor ─► observer, watchdog
//!               ├─► conversation: a program that the adapter talks with
//!               └─► api_agent: an adapter that calls a model's API itself
//! ```
//!
//! The adapter and the parser are plugins, which `ralph-runtime` runs and holds to their grants.
//! Start reading at `attempt.rs`.

#![warn(missing_docs)]

mod access;
mod api_agent;
mod attempt;
mod context;
mod conversation;
mod endpoint;
mod follow;
mod http;
mod lent_file;
mod logins;
mod monitor;
mod program;
mod recording;
mod relay;
mod sources;

pub use access::AgentGrants;
pub use context::PluginAgents;
pub use logins::Logins;
pub use recording::{Recording, StartedProgram};
