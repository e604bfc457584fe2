//! The plain types that the parts of `ralph` share, and the traits through which the engine
//! reaches the world. Nothing here does I/O.

mod agent;
mod backlog;
pub mod checkout;
mod counters;
mod evidence;
mod halt;
mod ids;
mod limits;
mod login;
mod manifest;
mod moves;
mod phase;
pub mod ports;
mod prices;
mod receipt;
mod record;
pub mod reset;
mod sandbox;
mod secret;
pub mod text;
mod tools;
mod tree;
mod worker;
mod workflow;

pub use agent::*;
pub use backlog::*;
pub use counters::*;
pub use evidence::*;
pub use halt::*;
pub use ids::*;
pub use limits::*;
pub use login::*;
pub use manifest::*;
pub use moves::Move;
pub use phase::*;
pub use prices::*;
pub use receipt::*;
pub use record::*;
pub use sandbox::*;
pub use secret::*;
pub use tools::*;
pub use tree::*;
pub use worker::*;
pub use workflow::*;

use sha2::{Digest, Sha256};

/// The most bytes that a task, a configuration file or an artifact may have.
pub const DOCUMENT_LIMIT: u64 = 16 << 20;

/// The most bytes that a plugin may have.
pub const PLUGIN_LIMIT: u64 = 128 << 20;

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}
