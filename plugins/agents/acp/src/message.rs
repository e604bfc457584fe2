//! A JSON-RPC message from the agent.
//!
//! Each of our requests has its method's name as its id. So the parser, which sees only the agent's
//! side, can tell what a response answers.

use serde::Deserialize;
use serde_json::Value;

pub(super) const PROTOCOL_VERSION: u64 = 1;
pub(super) const INITIALIZE: &str = "initialize";
pub(super) const AUTHENTICATE: &str = "authenticate";
pub(super) const NEW_SESSION: &str = "session/new";
pub(super) const LOAD_SESSION: &str = "session/load";
pub(super) const RESUME_SESSION: &str = "session/resume";
pub(super) const PROMPT: &str = "session/prompt";

/// A request, a notification or a response.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    pub id: Value,
    pub method: Option<String>,
    pub params: Value,
    pub result: Value,
    pub error: Option<Value>,
}

impl Message {
    /// Parses a line, or returns `None` if it is not a JSON object.
    pub(super) fn read(line: &str) -> Option<Self> {
        line.trim_start()
            .starts_with('{')
            .then(|| serde_json::from_str(line).ok())?
    }

    /// Returns the error with which an agent answers a line that it cannot parse as a request.
    pub(super) fn rejection(&self) -> Option<&Value> {
        self.error.as_ref().filter(|_| self.id.is_null())
    }

    /// Returns the method of the request that this answers, if it is a response.
    pub(super) fn answers(&self) -> Option<&str> {
        self.id.as_str().filter(|_| self.method.is_none())
    }
}

/// Returns the method by which an agent with these capabilities continues a session, if it can.
pub(super) fn continuing_method(capabilities: &Value) -> Option<&'static str> {
    if capabilities["sessionCapabilities"]["resume"].is_object() {
        Some(RESUME_SESSION)
    } else {
        (capabilities["loadSession"] == true).then_some(LOAD_SESSION)
    }
}
