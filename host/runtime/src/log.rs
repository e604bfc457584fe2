//! Collects what a plugin prints: each line is passed on, and the last ones explain a trap.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use bytes::Bytes;
use ralph_model::text;
use ralph_util::lock;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

/// The most lines of one instance that reach the listener.
const MAX_LINES: usize = 1000;
/// The most bytes that are kept of one line.
const LINE_LIMIT: usize = 2000;
/// Words of the lines that Rust and JavaScript add to every crash, which are left out.
const NOISE: [&str; 2] = ["RUST_BACKTRACE", "mozalloc_abort"];

/// A function that gets a plugin's name, and a line that the plugin has printed.
pub type LogListener = fn(&str, &str);

/// The standard output and standard error of one instance.
#[derive(Clone)]
pub(crate) struct Log(Arc<Mutex<Lines>>);

struct Lines {
    plugin: String,
    listener: LogListener,
    /// The start of a line that has not ended yet.
    partial: Vec<u8>,
    count: usize,
    /// The end of all that was printed, joined into one line.
    last: String,
}

impl Log {
    /// Makes an empty log for an instance of the plugin of this name.
    pub(crate) fn new(plugin: &str, listener: LogListener) -> Self {
        Self(Arc::new(Mutex::new(Lines {
            plugin: plugin.to_owned(),
            listener,
            partial: Vec::new(),
            count: 0,
            last: String::new(),
        })))
    }

    fn add(&self, bytes: &[u8]) {
        let lines = &mut *lock(&self.0);
        for piece in bytes.split_inclusive(|it| *it == b'\n') {
            let room = LINE_LIMIT.saturating_sub(lines.partial.len());
            lines.partial.extend(piece.iter().take(room));
            if piece.ends_with(b"\n") {
                lines.end_line();
            }
        }
    }

    /// Returns the end of what the plugin has printed, on one line.
    pub(crate) fn tail(&self) -> String {
        let lines = &mut *lock(&self.0);
        lines.end_line();
        lines.last.trim().to_owned()
    }
}

impl Lines {
    fn end_line(&mut self) {
        let bytes = std::mem::take(&mut self.partial);
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_end();
        if line.is_empty() || NOISE.iter().any(|it| line.contains(it)) {
            return;
        }
        self.count += 1;
        if self.count <= MAX_LINES {
            (self.listener)(&self.plugin, line);
        } else if self.count == MAX_LINES + 1 {
            (self.listener)(&self.plugin, "(the rest is not shown)");
        }
        self.last = text::tail(&format!("{} {}", self.last, line.trim()), 1000).to_owned();
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        self.end_line();
    }
}

impl IsTerminal for Log {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Log {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Log {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.add(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Log {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Log {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.add(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
