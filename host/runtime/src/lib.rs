//! Runs plugins: WebAssembly components with no authority beyond their grants.
//!
//! A [`Plugin`] is one component with its manifest, and the [`Catalog`] holds all that are
//! available. The [`Runtime`] compiles them and calls their exports. The calls that a plugin makes
//! in return arrive in `imports/`, which checks each against the plugin's grants and limits.
//!
//! **Invariant:** the only crate that knows WIT or Wasmtime. It starts no process and makes no
//! request: a plugin does those through the [`AttemptHost`] or [`ServiceHost`] that it is given.

#![warn(missing_docs)]

mod attempt;
mod bindings;
mod cache;
mod catalog;
mod convert;
mod forge;
mod grants;
mod guest;
mod imports;
mod limits;
mod log;
mod manifest;
mod observer;
mod parser;
mod plugin;
mod plugins;
mod runtime;
mod service;
mod usage;
mod wasi;
mod work_source;

pub use attempt::{
    AttemptHost, CallError, HttpRequest, ProcessId, ProcessOutput, ProgramRequest, ResponseHead,
    ToolOutput,
};
pub use catalog::Catalog;
pub use forge::ForgeServer;
pub use log::LogListener;
pub use manifest::ManifestError;
pub use observer::RunEvent;
pub use parser::Parser;
pub use plugin::{Defect, INTERFACE_VERSION, Plugin, ReadError};
pub use runtime::{Runtime, SetupError};
pub use service::{ProgramOutput, ServiceError, ServiceHost, ServiceRequest, ServiceResponse};
pub use usage::{Overage, UsageReports};
pub use work_source::SourcePlugin;
