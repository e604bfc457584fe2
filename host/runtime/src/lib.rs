//! Runs plugins: WebAssembly components with no authority beyond their grants.
//!
//! **Invariant:** the only crate that knows WIT or Wasmtime.

mod access;
mod agents;
mod attached;
mod attempt_host;
mod bindings;
mod cache;
mod catalog;
mod conversation;
mod convert;
mod follow;
mod guest;
mod http;
mod lent_file;
mod limits;
mod log;
mod logins;
mod monitor;
mod own_agent;
mod parser;
mod phase_host;
mod plugin;
mod plugins;
mod process_host;
mod program;
mod recording;
mod relay;
mod runtime;
mod sources;
mod usage_host;
mod wasi;

pub use agents::PluginAgents;
pub use catalog::Catalog;
pub use log::Listener;
pub use logins::Logins;
pub use parser::Parser;
pub use plugin::{INTERFACE_VERSION, Plugin};
pub use recording::{Recording, Started};
pub use runtime::Runtime;
