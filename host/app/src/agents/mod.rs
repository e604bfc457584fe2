//! What the user does with agents outside a run: lists them, tries them, and saves a choice.

pub mod choice;
mod list;
mod ping;
mod smoke;

pub use list::{AgentListing, Provider, describe_agents, list_agents, list_providers};
pub use ping::ping;
pub use smoke::{SmokeReport, smoke};
