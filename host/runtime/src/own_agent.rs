//! The host's side of an adapter that is an agent itself: its requests, its tools and its events.

use std::io::Write;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use fs_err as fs;

use ralph_model::{Event, Failure, FailureKind, Grants, Halt, text};
use ralph_process::secrets::{self, Masker};
use ralph_process::{Load, Next, Watcher};
use ralph_tools::Toolbox;

use crate::agents::Attempt;
use crate::attached::RESULT_LIMIT;
use crate::bindings::attempt_host::Request;
use crate::http::{self, Head, Piece, Pieces};
use crate::monitor::Monitor;

/// How soon an interruption is noticed.
const PATIENCE: Duration = Duration::from_millis(250);

/// The outer error stops the run, and the inner one is for the adapter.
type Reply<T> = Result<Result<T, Failure>, Halt>;

pub(crate) struct OwnAgent {
    pub toolbox: Toolbox,
    /// For this agent's keys.
    pub masker: Masker,
    pub head: Head,
    pub monitor: Monitor,
    time_limit: Duration,
    log: fs::File,
    body: Option<Pieces>,
}

impl OwnAgent {
    pub(crate) fn begin(attempt: &Attempt, grants: &Grants) -> Result<Self, Halt> {
        let Attempt {
            request,
            observer,
            logs,
            ..
        } = attempt;
        let (variables, mut toolbox) = (
            || http::key_variables(&request.agent, grants),
            attempt.toolbox()?,
        );
        toolbox.env.extend(variables().map(|it| (it.clone(), None)));
        Ok(Self {
            toolbox,
            masker: Masker::of(variables().flat_map(std::env::var)),
            head: Head::default(),
            monitor: Monitor::new(request, false, Arc::clone(observer)),
            time_limit: Duration::from_millis(request.watchdog.session_ceiling),
            log: fs::OpenOptions::new()
                .create(true)
                .append(true)
                .open(logs.join("stdout"))?,
            body: None,
        })
    }

    /// Why the watchdog has ended it, if it has.
    pub(crate) fn fate(&self) -> Option<&Failure> {
        self.monitor.failure.as_ref()
    }

    /// With no program whose output to keep, the log has the events as text.
    pub(crate) fn emit(&mut self, event: Event) -> Result<(), Halt> {
        let text = match &event {
            Event::Text(text) => text.clone(),
            Event::MessageEnd => "\n".to_owned(),
            Event::ToolCall { name, input, .. } => format!("> {name} {input}\n"),
            Event::ToolResult { output, .. } | Event::Notice(output) => format!("{output}\n"),
            Event::Retrying(failure) | Event::Failure(failure) => {
                format!("{}: {}\n", failure.kind, failure.message)
            }
            _ => String::new(),
        };
        self.log.write_all(secrets::mask(&text).as_bytes())?;
        self.monitor.observe(&[event]);
        Ok(())
    }

    pub(crate) fn post(&mut self, request: Request, key: Option<String>) -> Reply<()> {
        self.body = None;
        // No request is paid for once the budget is spent.
        if let Err(failure) = self.sleep(Duration::ZERO)? {
            return Ok(Err(failure));
        }
        self.body = Some(http::post(
            request,
            key,
            self.masker.clone(),
            self.time_limit,
        ));
        Ok(self.read()?.map(drop))
    }

    pub(crate) fn read(&mut self) -> Reply<Option<Vec<u8>>> {
        let Some(pieces) = self.body.take() else {
            return Ok(Ok(None));
        };
        let piece = self.wait(&pieces, None)?.and_then(Option::transpose);
        self.body = Some(pieces);
        Ok(piece.map(|piece| match piece? {
            Piece::Head(head) => {
                self.head = head;
                None
            }
            Piece::Body(bytes) => Some(bytes),
        }))
    }

    pub(crate) fn sleep(&mut self, length: Duration) -> Reply<()> {
        let (_open, nothing) = mpsc::channel::<()>();
        Ok(self
            .wait(&nothing, Instant::now().checked_add(length))?
            .map(drop))
    }

    /// As `tools` in `wit/host.wit` has them.
    pub(crate) fn tools(&self) -> serde_json::Value {
        let definitions = self.toolbox.definitions(false).into_iter();
        definitions.map(|it| serde_json::json!({"name": it["name"], "description": it["description"], "input_schema": it["inputSchema"]})).collect()
    }

    /// Gives whether it went well, and what to tell the model.
    pub(crate) fn call_tool(&mut self, id: &str, name: &str, input: &str) -> Reply<(bool, String)> {
        if let Err(failure) = self.sleep(Duration::ZERO)? {
            return Ok(Err(failure));
        }
        self.emit(Event::ToolCall {
            id: id.to_owned(),
            name: name.to_owned(),
            input: input.to_owned(),
        })?;
        let (ok, output) =
            match serde_json::from_str(if input.trim().is_empty() { "{}" } else { input }) {
                Ok(arguments) => match self.toolbox.call(name, arguments, &mut self.monitor)? {
                    Some(reply) => (!reply.is_error, reply.text()),
                    None => (false, self.toolbox.no_such_tool(name)),
                },
                Err(error) => (false, format!("The arguments are no JSON object: {error}.")),
            };
        let output = shortened(self.masker.whole(&output));
        self.emit(Event::ToolResult {
            id: id.to_owned(),
            ok,
            output: output.clone(),
        })?;
        Ok(Ok((ok, output)))
    }

    /// `None` once the channel has closed, or `until` has come.
    fn wait<T>(&mut self, channel: &Receiver<T>, until: Option<Instant>) -> Reply<Option<T>> {
        loop {
            if self.toolbox.sandbox.interrupt().is_urgent() {
                return Err(Halt::Interrupted);
            }
            let next = if self.fate().is_some() {
                Next::End
            } else {
                self.monitor.tick(&Load::default)?
            };
            let Next::After(period) = next else {
                return Ok(Err(Failure::new(
                    FailureKind::Stalled,
                    "the watchdog has ended it",
                )));
            };
            let left = until.map_or(PATIENCE, |it| it.saturating_duration_since(Instant::now()));
            match channel.recv_timeout(period.min(left).min(PATIENCE)) {
                Err(RecvTimeoutError::Timeout) if !left.is_zero() => {}
                received => return Ok(Ok(received.ok())),
            }
        }
    }
}

/// Our own tools keep near the limit by themselves. Another server's may not.
fn shortened(result: String) -> String {
    if result.len() <= 2 * RESULT_LIMIT {
        return result;
    }
    format!(
        "{}\n[The middle is left out]\n{}",
        text::head(&result, RESULT_LIMIT),
        text::tail(&result, RESULT_LIMIT / 2)
    )
}
