//! Serves a toolbox over MCP, on HTTP or on standard input and output.
//!
//! Only this module and the client of the user's servers are asynchronous, as their library is.

mod handler;
mod http;
mod message;
mod stdio;

pub use self::http::{Endpoint, random_token};
pub use self::stdio::serve_stdio;
pub use crate::upstream::{Checked, Upstreams};
