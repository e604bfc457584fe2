//! The MCP server on standard input and output, with a message on each line.

use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::sync::{Arc, mpsc};
use std::thread;

use ralph_model::DOCUMENT_LIMIT;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::net::unix::pipe;

use super::handler::Handler;
use super::message::{self, Refusal};
use crate::sync::runtime;
use crate::toolbox::Toolbox;

/// Serves one client, until it closes standard input or this process is interrupted.
pub fn serve_stdio(toolbox: Toolbox) -> io::Result<()> {
    let toolbox = Arc::new(toolbox);
    let runtime = runtime()?;
    // The library gets pipes and not the real streams, so that each request can be checked first.
    let (library_input, requests) = io::pipe()?;
    let (replies, library_output) = io::pipe()?;
    let transport = {
        let _context = runtime.enter();
        let input = pipe::Receiver::from_owned_fd(library_input.into())?;
        (input, pipe::Sender::from_owned_fd(library_output.into())?)
    };
    // The first message on this channel ends the serving.
    let (on_output_end, ended) = mpsc::channel();
    let on_error = on_output_end.clone();
    let on_interrupt = on_output_end.clone();

    let handler = Handler(Arc::clone(&toolbox));
    runtime.spawn(async move {
        match handler.serve(transport).await {
            Ok(server) => _ = server.waiting().await,
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            Err(error) => _ = on_error.send(Err(io::Error::other(error))),
        }
    });
    thread::Builder::new().spawn(move || forward_requests(requests))?;
    thread::Builder::new().spawn(move || {
        let mut lines = BufReader::new(replies).lines();
        on_output_end.send(lines.try_for_each(|line| print_line(&line?)))
    })?;
    let interrupt = toolbox.sandbox.interrupt().clone();
    thread::Builder::new().spawn(move || {
        interrupt.wait();
        on_interrupt.send(Ok(()))
    })?;
    let served = ended.recv().unwrap_or(Ok(()));
    toolbox.state.activity.close();
    served
}

/// Passes each valid line of standard input to the library, and answers any other with an error.
/// The library would pass over such a line, and leave its sender waiting.
fn forward_requests(mut requests: PipeWriter) -> io::Result<()> {
    let mut stdin = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        let mut limited = stdin.by_ref().take(DOCUMENT_LIMIT);
        if limited.read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        if limited.limit() == 0 && !line.ends_with(b"\n") {
            stdin.skip_until(b'\n')?;
            print_line(&Refusal::TooLarge.to_json().to_string())?;
        } else if !line.trim_ascii().is_empty() {
            match message::parse(&line) {
                Ok(_) => requests.write_all(&[line.trim_ascii(), b"\n"].concat())?,
                Err(refusal) => print_line(&refusal.to_json().to_string())?,
            }
        }
    }
}

fn print_line(line: &str) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{line}")
}
