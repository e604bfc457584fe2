//! In-memory ports and scripted agents, for testing the real engine in milliseconds.
//!
//! A [`World`] is one project with one run. A test gives it a workflow and a closure that plays
//! the agent, acts as the [`User`], and can inject a [`Fault`] at any record of the journal.
//! A [`MemoryForge`] stands in for a forge, and a [`WebServer`] for the API behind one.
//!
//! **Invariant:** no disk, process, git or WebAssembly. Files are merged whole, the run always has
//! a checkout of its own, and that checkout starts without the user's uncommitted edits. A test of
//! anything finer needs the real workspace.
#![warn(missing_docs)]

mod checkout;
mod doubles;
mod fault;
mod files;
mod forge;
mod journal;
mod machine;
mod paths;
mod repository;
mod scripts;
mod source;
mod user;
mod web_server;
pub mod workflows;
mod world;

pub use fault::Fault;
pub use forge::{BranchTips, ForgeState, MemoryForge};
pub use paths::{CHECK_FILE, INSTALLED, LOCK_FILE, PROJECT, TEST_FILE};
pub use repository::{Files, StoredCommit};
pub use scripts::Attempt;
pub use source::Board;
pub use user::User;
pub use web_server::{WebRequest, WebResponse, WebServer};
pub use world::World;
