//! The tools that the host offers to agents, and MCP in both directions.
//!
//! A [`Toolbox`] holds what the tools work with. `catalog.rs` lists every tool with the function
//! that implements it, and `dispatch.rs` makes the calls. [`mcp`] serves a toolbox to an agent, and
//! `upstream/` is the client of the user's own servers, whose tools are offered beside the host's.
//!
//! **Invariant:** a tool can do nothing that a command in the sandbox could not.

#![warn(missing_docs)]

mod access;
mod activity;
mod arguments;
mod artifacts;
mod catalog;
mod coordination;
mod dispatch;
mod exec;
mod files;
mod git;
pub mod mcp;
mod media;
mod plan;
mod reply;
mod sync;
mod toolbox;
mod upstream;
mod web;

pub use crate::access::{Access, UnknownCapability};
pub use crate::activity::Activity;
pub use crate::media::support::ModelInfo;
pub use crate::reply::Reply;
pub use crate::toolbox::{ArtifactContext, Services, State, Toolbox};
