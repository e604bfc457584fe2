//! The checks on a request before the MCP library sees it, and the ways of refusing one.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

/// The most values in one request. Once parsed, each takes a few hundred bytes.
const MAX_VALUES: usize = 50_000;

// JSON-RPC's error codes. The last is from the range that it leaves to servers.
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const ACCESS_DENIED: i32 = -32001;

/// Why a request is refused.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("A request must be one JSON-RPC object.")]
    Malformed,
    #[error("A request can have at most 16 MiB, and 50,000 values.")]
    TooLarge,
    #[error("The request did not arrive in time.")]
    TooSlow,
    #[error("The paths are /mcp and /health.")]
    UnknownPath,
    #[error("Send the token, as `Authorization: Bearer TOKEN`.")]
    Unauthorized,
    #[error("`Host` does not name this machine.")]
    ForeignHost,
    #[error("`Origin` is another site.")]
    ForeignOrigin,
}

impl Refusal {
    /// Returns the JSON-RPC response.
    pub(super) fn to_json(&self) -> Value {
        let (_, code) = self.codes();
        json!({"jsonrpc": "2.0", "id": null, "error": {"code": code, "message": self.to_string()}})
    }

    /// Returns the HTTP status, and the JSON-RPC code.
    fn codes(&self) -> (StatusCode, i32) {
        match self {
            Self::Malformed => (StatusCode::BAD_REQUEST, PARSE_ERROR),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, INVALID_REQUEST),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, INVALID_REQUEST),
            Self::UnknownPath => (StatusCode::NOT_FOUND, METHOD_NOT_FOUND),
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, ACCESS_DENIED),
            Self::ForeignHost | Self::ForeignOrigin => (StatusCode::FORBIDDEN, ACCESS_DENIED),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, _) = self.codes();
        let wants_token = matches!(self, Self::Unauthorized);
        let challenge = wants_token.then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (challenge, json_response(status, &self.to_json())).into_response()
    }
}

/// Makes an HTTP response with a JSON body.
pub(super) fn json_response(status: StatusCode, body: &Value) -> Response {
    let headers = [(header::CONTENT_TYPE, "application/json")];
    (status, headers, body.to_string()).into_response()
}

/// Parses a request, if it is one JSON object of a bounded size in memory.
pub(super) fn parse(bytes: &[u8]) -> Result<Value, Refusal> {
    // The commas outside strings are about as many as the values, and need no memory to count.
    let mut commas = 0;
    let mut is_in_string = false;
    let mut is_escaped = false;
    for byte in bytes {
        commas += usize::from(*byte == b',' && !is_in_string);
        is_in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
    }
    if commas > MAX_VALUES {
        return Err(Refusal::TooLarge);
    }
    let message = serde_json::from_slice(bytes).ok().filter(Value::is_object);
    message.ok_or(Refusal::Malformed)
}
