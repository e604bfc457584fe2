//! MCP: a server for our tools, and a client of the user's servers. Only here is anything asynchronous.

mod connection;
mod handler;
mod http;
mod upstream;

use std::io;
use std::sync::{Arc, OnceLock};

use rmcp::ServiceExt;
use tokio::runtime::Runtime;

pub use self::http::{Endpoint, random_token};
pub use self::upstream::{Checked, Upstreams};

use crate::Toolbox;

/// The most calls that are worked on at once.
const MOST_CALLS: usize = 64;

/// Serves one client, until it closes standard input or this process is interrupted.
pub fn serve_stdio(toolbox: Toolbox) -> io::Result<()> {
    let (toolbox, (end, ended)) = (Arc::new(toolbox), std::sync::mpsc::channel());
    let (handler, interrupt, on_interrupt) =
        (handler::Handler(Arc::clone(&toolbox)), toolbox.sandbox.interrupt().clone(), end.clone());
    runtime()?.spawn(async move {
        end.send(match handler.serve((tokio::io::stdin(), tokio::io::stdout())).await {
            Ok(server) => server.waiting().await.map(drop).map_err(io::Error::other),
            Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        })
    });
    std::thread::Builder::new().spawn(move || {
        interrupt.wait();
        on_interrupt.send(Ok(()))
    })?;
    let served = ended.recv().unwrap_or(Ok(()));
    toolbox.state.activity.close();
    served
}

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
    RUNTIME.get_or_init(build).as_ref().map_err(|error| io::Error::other(error.to_string()))
}
