//! The Tokio runtime that the MCP library needs.

use std::io;
use std::sync::OnceLock;

use tokio::runtime::{Builder, Runtime};

/// The most tool calls that are worked on at once.
const MAX_CALLS: usize = 64;

/// Returns the runtime, which is made when first needed. Its one thread sleeps while it is idle.
pub(crate) fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
    let runtime = RUNTIME.get_or_init(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).max_blocking_threads(MAX_CALLS);
        builder.enable_all().build()
    });
    runtime.as_ref().map_err(io::Error::other)
}
