//! The server over standard input and output, a message to a line.

use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::sync::{Arc, mpsc};
use std::thread;

use ralph_model::DOCUMENT_LIMIT;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::net::unix::pipe;

use super::handler::Handler;
use super::message;
use crate::Toolbox;

/// Serves one client, until it closes standard input or this process is interrupted.
pub fn serve_stdio(toolbox: Toolbox) -> io::Result<()> {
    let (toolbox, runtime, (end, ended)) = (Arc::new(toolbox), super::runtime()?, mpsc::channel());
    let ((input, requests), (replies, output)) = (io::pipe()?, io::pipe()?);
    let pipes = {
        let _within = runtime.enter();
        (
            pipe::Receiver::from_owned_fd(input.into())?,
            pipe::Sender::from_owned_fd(output.into())?,
        )
    };
    let (handler, on_fault) = (Handler(Arc::clone(&toolbox)), end.clone());
    runtime.spawn(async move {
        match handler.serve(pipes).await {
            Ok(server) => _ = server.waiting().await,
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            Err(error) => _ = on_fault.send(Err(io::Error::other(error))),
        }
    });
    let (interrupt, on_interrupt) = (toolbox.sandbox.interrupt().clone(), end.clone());
    thread::Builder::new().spawn(move || pass_requests(requests))?;
    thread::Builder::new().spawn(move || {
        end.send(
            BufReader::new(replies)
                .lines()
                .try_for_each(|line| say(&line?)),
        )
    })?;
    thread::Builder::new().spawn(move || {
        interrupt.wait();
        on_interrupt.send(Ok(()))
    })?;
    let served = ended.recv().unwrap_or(Ok(()));
    toolbox.state.activity.close();
    served
}

/// The SDK would pass over a line that is no message, and leave its sender waiting.
fn pass_requests(mut requests: PipeWriter) -> io::Result<()> {
    let (mut stdin, mut line) = (io::stdin().lock(), Vec::new());
    while stdin
        .by_ref()
        .take(DOCUMENT_LIMIT)
        .read_until(b'\n', &mut line)?
        > 0
    {
        if line.len() as u64 == DOCUMENT_LIMIT && !line.ends_with(b"\n") {
            stdin.skip_until(b'\n')?;
            say(&message::TOO_LARGE.as_json().to_string())?;
        } else if !line.trim_ascii().is_empty() {
            match message::vet(&line) {
                Ok(_) => requests.write_all(&[line.trim_ascii(), b"\n"].concat())?,
                Err(refusal) => say(&refusal.as_json().to_string())?,
            }
        }
        line.clear();
    }
    Ok(())
}

fn say(line: &str) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{line}")
}
