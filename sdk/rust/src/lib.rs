//! Write plugins for `ralph` in Rust.
//!
//! Implement [`Adapter`], [`Parser`], [`Policy`], [`Router`], [`Guard`], [`Tracker`],
//! [`WorkSource`], [`Observer`] or [`forge::Forge`], name the type in the matching `export_*!`
//! macro, and build a `cdylib` for `wasm32-wasip2`.
//!
//! ```
//! use ralph_plugin_sdk::{Choice, Edge, Outcome, Router, Run, export_router};
//!
//! struct StopAtFirstSuccess;
//!
//! impl Router for StopAtFirstSuccess {
//!     fn route(_: &Run, outcome: &Outcome, edges: &[Edge]) -> Option<Choice> {
//!         let finish = edges.iter().find(|edge| edge.label == "finish")?;
//!         outcome.succeeded.then(|| finish.choose("one success is enough"))
//!     }
//! }
//!
//! export_router!(StopAtFirstSuccess);
//! # fn main() {}
//! ```
#![warn(missing_docs)]

mod adapter;
#[doc(hidden)]
pub mod bindings;
mod failure;
pub mod forge;
mod guard;
mod limit;
mod observer;
mod parser;
mod policy;
mod router;
mod screen;
pub mod service;
mod signal;
mod tracker;
mod usage;
mod work_source;

pub use adapter::{
    ARGUMENT_LIMIT, Adapter, ENDPOINT_PLACEHOLDER, Flags, TOKEN_VARIABLE, TOOL_TIMEOUT_SECONDS,
    tool_headers,
};
pub use bindings::guard::exports::ralph::plugin::guard::{Finding, Severity};
pub use bindings::host::ralph::plugin::attempt_host::{Attempt, Command, Request, Response};
pub use bindings::host::ralph::plugin::phase_host::{
    AgentReport, CheckReport, CommitResult, Phase, ReceiptSection, Submission, UnitResult, WorkUnit,
};
pub use bindings::host::ralph::plugin::process_host::{Output, Process};
pub use bindings::host::ralph::plugin::run_host::{Counter, Patch, Run, Since, WorkItem};
pub use bindings::host::ralph::plugin::tracker_host;
pub use bindings::host::ralph::plugin::types::{
    ChangeKind, ChangedFile, Event, Exit, Failure, FailureKind, Outcome, Reset, ToolCall,
    ToolResult, Usage,
};
pub use bindings::observer::exports::ralph::plugin::observer::RunEvent;
pub use bindings::router::exports::ralph::plugin::router::{Choice, Edge, Recovery, Setback};
pub use bindings::tracker::exports::ralph::plugin::tracker::{Backlog, Status, Story, StoryUpdate};
pub use bindings::work_source::exports::ralph::plugin::work_source::{
    Item, ItemStatus, ItemUpdate, Page,
};
pub use guard::{Globs, Guard};
pub use limit::is_usage_limit;
pub use observer::Observer;
#[doc(hidden)]
pub use parser::LineReader;
pub use parser::{LastLines, Parser};
pub use policy::{Policy, Stop, is_empty_plan};
pub use router::Router;
pub use screen::without_escapes;
pub use signal::Signal;
pub use tracker::{Tracker, terms_hash};
pub use usage::{ModelUsage, report_overage};
pub use work_source::WorkSource;
