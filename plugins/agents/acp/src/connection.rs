//! Sends requests to the agent, and answers the agent's own requests while it waits.

use ralph_plugin_sdk::{Failure, FailureKind, Output, Process};
use serde_json::{Value, json};

use super::message::{Message, PROMPT};

const METHOD_NOT_FOUND: i32 = -32601;

/// Why the conversation cannot go on.
pub(super) enum Stop {
    /// The agent has refused a request, and the parser has reported that.
    Reported,
    /// The program has ended or is to be ended, and the parser or the host says why.
    Ended,
    /// The adapter itself has found a failure, which nobody has reported yet.
    Failed(Failure),
}

/// The JSON-RPC connection to a running agent.
pub(super) struct Connection {
    process: Process,
    /// How long the agent may be silent before a session has its prompt.
    handshake_seconds: u64,
}

impl Connection {
    pub(super) fn new(process: Process, handshake_seconds: u64) -> Self {
        Self {
            process,
            handshake_seconds,
        }
    }

    /// Sends a request and returns its result. An error response stops the conversation.
    pub(super) fn call(&mut self, method: &str, params: Value) -> Result<Value, Stop> {
        let response = self.request(method, params)?;
        if response.error.is_some() {
            Err(Stop::Reported)
        } else {
            Ok(response.result)
        }
    }

    /// Sends a request and returns the response, even if that is an error.
    pub(super) fn request(&mut self, method: &str, params: Value) -> Result<Message, Stop> {
        let cancellation =
            json!({"method": "session/cancel", "params": {"sessionId": params["sessionId"]}});
        self.send(json!({"id": method, "method": method, "params": params}));
        // From the prompt on, the watchdog tells work from a hang.
        let limit_ms = (method != PROMPT).then(|| self.handshake_seconds.saturating_mul(1000));
        let mut is_cancelled = false;
        loop {
            match self.process.read_line(limit_ms).map_err(Stop::Failed)? {
                Output::Line(line) if line.trim().is_empty() => {}
                Output::Line(line) => {
                    let message = Message::read(&line)
                        .filter(|it| it.rejection().is_none())
                        .ok_or(Stop::Ended)?;
                    if message.answers() == Some(method) {
                        return Ok(message);
                    }
                    self.answer(&message, is_cancelled);
                }
                Output::Timeout => return Err(Stop::Failed(self.no_answer(method))),
                Output::Ending if method == PROMPT => {
                    is_cancelled = true;
                    self.send(cancellation.clone());
                }
                Output::Ending | Output::Exited(_) => return Err(Stop::Ended),
            }
        }
    }

    /// Closes the agent's input, and waits for it to save its session. The watchdog ends one that
    /// lingers.
    pub(super) fn hang_up(self) {
        self.process.close_input();
        while let Ok(Output::Line(_) | Output::Ending) = self.process.read_line(None) {}
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.process.write_line(&message.to_string());
    }

    /// Answers a request of the agent's. Only requests for permission are served: offering no files
    /// and no terminal keeps the agent's work in its sandbox.
    fn answer(&self, request: &Message, is_cancelled: bool) {
        let Some(method) = request.method.as_deref().filter(|_| !request.id.is_null()) else {
            return;
        };
        let response = if method == "session/request_permission" {
            let outcome = match permitting_option(&request.params).filter(|_| !is_cancelled) {
                Some(option) => json!({"outcome": "selected", "optionId": option}),
                None => json!({"outcome": "cancelled"}),
            };
            json!({"id": request.id, "result": {"outcome": outcome}})
        } else {
            let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
            json!({"id": request.id, "error": error})
        };
        self.send(response);
    }

    /// Returns the failure for a step of the handshake that has timed out.
    fn no_answer(&self, method: &str) -> Failure {
        let message = format!(
            "it did not answer `{method}` within {} s; see that its command starts it in ACP \
             mode, or raise its `handshake_seconds`",
            self.handshake_seconds
        );
        // After `initialize` the agent is known to speak ACP, and may be waiting for its provider.
        let is_first = method == super::message::INITIALIZE;
        Failure::new(
            if is_first {
                FailureKind::Misconfigured
            } else {
                FailureKind::Stalled
            },
            message,
        )
    }
}

/// Chooses the option that grants a request for permission, since the sandbox is what limits the
/// agent. "Always" would be saved in the agent's settings, so "once" comes first.
fn permitting_option(request: &Value) -> Option<&Value> {
    let options = request["options"].as_array()?;
    let of_kind = |kind| options.iter().find(|it| it["kind"] == kind);
    let chosen = ["allow_once", "allow_always", "reject_once"]
        .into_iter()
        .find_map(of_kind)?;
    Some(&chosen["optionId"])
}
