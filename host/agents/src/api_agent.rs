//! The host's side of an adapter that starts no program, and calls a model's API itself.
//!
//! The host sends its requests, runs its tool calls and logs its events. With no process to end,
//! the watchdog acts whenever the adapter waits: once it has ended the attempt, every wait fails.

use std::io::Write;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use ralph_model::{Event, Failure, FailureKind, Halt, text};
use ralph_process::secrets::{self, Masker};
use ralph_process::{Load, Next, Watcher};
use ralph_runtime::{CallError, HttpRequest, ResponseHead, ToolOutput};
use ralph_tools::Toolbox;
use serde_json::{Value, json};

use crate::context::{AttemptContext, RESULT_LIMIT};
use crate::http::{self, ResponsePart};
use crate::monitor::Monitor;

/// How soon an interruption is noticed.
const POLL_PERIOD: Duration = Duration::from_millis(250);

/// What the host keeps for such an adapter during one attempt.
pub(crate) struct ApiAgent {
    toolbox: Toolbox,
    /// Masks the agent's API keys in whatever the adapter gets, so that it never sees one.
    pub masker: Masker,
    /// The head of the latest response.
    pub head: ResponseHead,
    /// The rest of the latest response.
    response: Option<Receiver<ResponsePart>>,
    pub monitor: Monitor,
    /// The longest that one request may take.
    time_limit: Duration,
    log: fs_err::File,
}

impl ApiAgent {
    /// Starts the watchdog, and makes a toolbox whose commands get none of the agent's keys.
    pub(crate) fn new(context: &AttemptContext) -> Result<Self, Halt> {
        let request = &context.request;
        let granted = context.grants.key_variables();
        let key_variables = Vec::from_iter(granted.chain(request.agent.key_variable.as_deref()));
        let mut toolbox = context.toolbox()?;
        let withheld = key_variables.iter().map(|name| (name.to_string(), None));
        toolbox.env.extend(withheld);
        Ok(Self {
            toolbox,
            masker: Masker::of(key_variables.iter().flat_map(std::env::var)),
            head: ResponseHead::default(),
            response: None,
            monitor: Monitor::new(request, false, Arc::clone(&context.observer)),
            time_limit: Duration::from_millis(request.watchdog.session_ceiling),
            log: context.open_log("stdout")?,
        })
    }

    /// Passes on an event, and logs it as text, since there is no program's output to log.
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

    /// Sends a request in place of any earlier one, and waits for the response's head.
    pub(crate) fn post(
        &mut self,
        request: HttpRequest,
        key: Option<String>,
    ) -> Result<(), CallError> {
        self.response = None;
        // No request is paid for once the budget is spent.
        self.check_may_go_on()?;
        let masker = self.masker.clone();
        self.response = Some(http::post(request, key, masker, self.time_limit));
        self.read().map(drop)
    }

    /// Waits for the next part of the response, and returns it if it is a chunk of the body.
    pub(crate) fn read(&mut self) -> Result<Option<Vec<u8>>, CallError> {
        let Some(response) = self.response.take() else {
            return Ok(None);
        };
        let part = self.wait(&response, None);
        self.response = Some(response);
        match part? {
            Some(ResponsePart::Head(head)) => self.head = head,
            Some(ResponsePart::Body(bytes)) => return Ok(Some(bytes)),
            Some(ResponsePart::Failed(failure)) => return Err(CallError::Failed(failure)),
            None => {}
        }
        Ok(None)
    }

    /// Waits for `length`, or until the attempt has to end.
    pub(crate) fn sleep(&mut self, length: Duration) -> Result<(), CallError> {
        let (_sender, never) = mpsc::channel::<()>();
        let deadline = Instant::now().checked_add(length);
        self.wait(&never, deadline).map(drop)
    }

    /// Returns the tools' definitions, in the form that `tools` in `wit/host.wit` describes.
    pub(crate) fn tools(&self) -> Value {
        let definitions = self.toolbox.definitions(false).into_iter();
        let convert = |tool: Value| {
            json!({
                "name": tool["name"],
                "description": tool["description"],
                "input_schema": tool["inputSchema"],
            })
        };
        definitions.map(convert).collect()
    }

    /// Calls a tool for the model, and reports the call and its result as events.
    pub(crate) fn call_tool(
        &mut self,
        id: &str,
        name: &str,
        input: &str,
    ) -> Result<ToolOutput, CallError> {
        self.check_may_go_on()?;
        self.emit(Event::ToolCall {
            id: id.to_owned(),
            name: name.to_owned(),
            input: input.to_owned(),
        })?;
        let input = if input.trim().is_empty() { "{}" } else { input };
        let (ok, output) = match serde_json::from_str(input) {
            Ok(arguments) => match self.toolbox.call(name, arguments, &mut self.monitor)? {
                Some(reply) => (!reply.is_error, reply.text()),
                None => (false, self.toolbox.no_such_tool(name)),
            },
            Err(error) => (false, format!("The arguments are no JSON object: {error}.")),
        };
        let output = shorten(self.masker.whole(&output));
        self.emit(Event::ToolResult {
            id: id.to_owned(),
            ok,
            output: output.clone(),
        })?;
        Ok(ToolOutput { ok, output })
    }

    /// Fails if the user, a budget or the watchdog has ended the attempt. Otherwise returns how
    /// soon to check again.
    fn check_may_go_on(&mut self) -> Result<Duration, CallError> {
        if self.toolbox.sandbox.interrupt().is_urgent() {
            return Err(Halt::Interrupted.into());
        }
        if self.monitor.failure.is_none()
            && let Next::After(period) = self.monitor.tick(&Load::default)?
        {
            return Ok(period.min(POLL_PERIOD));
        }
        let failure = Failure::new(FailureKind::Stalled, "the watchdog has ended it");
        Err(CallError::Failed(failure))
    }

    /// Waits for a message. Returns `None` once the channel has closed, or `deadline` has come.
    fn wait<T>(
        &mut self,
        channel: &Receiver<T>,
        deadline: Option<Instant>,
    ) -> Result<Option<T>, CallError> {
        loop {
            let period = self.check_may_go_on()?;
            let now = Instant::now();
            let left = deadline.map_or(Duration::MAX, |it| it.saturating_duration_since(now));
            match channel.recv_timeout(period.min(left)) {
                Err(RecvTimeoutError::Timeout) if !left.is_zero() => {}
                received => return Ok(received.ok()),
            }
        }
    }
}

/// Cuts the middle out of a very long tool result. The host's own tools keep near the limit by
/// themselves, but those of the user's servers may not.
fn shorten(result: String) -> String {
    if result.len() <= 2 * RESULT_LIMIT {
        return result;
    }
    let start = text::head(&result, RESULT_LIMIT);
    let end = text::tail(&result, RESULT_LIMIT / 2);
    format!("{start}\n[The middle is left out]\n{end}")
}
