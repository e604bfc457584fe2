//! `mcp.toml`: the user's MCP servers, and the settings of the web tools.

mod read;
mod validate;

pub(crate) use self::read::{read, requests};
pub(crate) use self::validate::is_web_address;
