//! In-memory ports and scripted agents, for testing the real engine in milliseconds.
//!
//! A [`World`] is one project with one run, which a [`Fault`] can cut short at any record.
//!
//! **Invariant:** no disk, process, git or WebAssembly. Files merge whole, the run always has a
//! checkout of its own, and that starts without the user's uncommitted edits. Tests of anything
//! finer need the real workspace.

mod checkout;
mod doubles;
mod files;
mod journal;
mod machine;
mod repository;
mod scripts;
mod user;
pub mod workflows;
mod world;

pub use checkout::{CHECK_FILE, INSTALLED, LOCK_FILE};
pub use journal::Fault;
pub use repository::{Files, StoredCommit};
pub use scripts::Attempt;
pub use user::User;
pub use world::World;
