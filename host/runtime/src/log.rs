//! What a plugin prints: each line is passed on, and the last ones explain a trap.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use ralph_model::text;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

/// Of one instance. It may print more, which nobody is told.
const LINES_PASSED_ON: usize = 1000;
const LINE_LIMIT: usize = 2000;
/// What Rust and JavaScript add to each of their crashes.
const NOISE: [&str; 2] = ["RUST_BACKTRACE", "mozalloc_abort"];

/// Gets a plugin's name, and a line that it has printed.
pub type Listener = fn(&str, &str);

#[derive(Clone)]
pub(crate) struct Log(Arc<Mutex<Lines>>);

struct Lines {
    plugin: String,
    listener: Listener,
    unended: Vec<u8>,
    count: usize,
    last: String,
}

impl Log {
    pub(crate) fn new(plugin: &str, listener: Listener) -> Self {
        Self(Arc::new(Mutex::new(Lines {
            plugin: plugin.to_owned(),
            listener,
            unended: Vec::new(),
            count: 0,
            last: String::new(),
        })))
    }

    fn add(&self, bytes: &[u8]) {
        let lines = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for piece in bytes.split_inclusive(|it| *it == b'\n') {
            lines.unended.extend(
                piece
                    .iter()
                    .take(LINE_LIMIT.saturating_sub(lines.unended.len())),
            );
            if piece.ends_with(b"\n") {
                lines.end();
            }
        }
    }

    /// The end of what it has printed, on one line.
    pub(crate) fn last_words(&self) -> String {
        let lines = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        lines.end();
        lines.last.trim().to_owned()
    }
}

impl Lines {
    fn end(&mut self) {
        let bytes = std::mem::take(&mut self.unended);
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_end();
        if line.is_empty() || NOISE.iter().any(|it| line.contains(it)) {
            return;
        }
        self.count += 1;
        match self.count {
            ..=LINES_PASSED_ON => (self.listener)(&self.plugin, line),
            count if count == LINES_PASSED_ON + 1 => {
                (self.listener)(&self.plugin, "(the rest is not shown)")
            }
            _ => {}
        }
        self.last = text::tail(&format!("{} {}", self.last, line.trim()), 1000).to_owned();
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        self.end();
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
