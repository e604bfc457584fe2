//! MCP: a server for our tools, and a client of the user's servers. Only here is anything asynchronous.

mod connection;
mod handler;
mod http;
mod message;
mod stdio;
mod upstream;

use std::io;
use std::sync::OnceLock;

use tokio::runtime::Runtime;

pub use self::http::{Endpoint, random_token};
pub use self::stdio::serve_stdio;
pub use self::upstream::{Checked, Upstreams};

/// The most calls that are worked on at once.
const MOST_CALLS: usize = 64;

/// It is made when first needed, and its thread sleeps while there is nothing to do.
fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
    let build = || {
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(MOST_CALLS)
            .enable_all()
            .build()
    };
    RUNTIME
        .get_or_init(build)
        .as_ref()
        .map_err(|error| io::Error::other(error.to_string()))
}
