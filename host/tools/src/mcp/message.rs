//! What is refused before the SDK sees it.

use axum::http::StatusCode;
use serde_json::{Value, json};

/// Once parsed, each takes a few hundred bytes.
const MOST_VALUES: usize = 50_000;

/// A status, a JSON-RPC code, and a message.
pub(super) struct Refusal(pub StatusCode, pub i32, pub &'static str);

pub(super) const TOO_LARGE: Refusal = Refusal(
    StatusCode::PAYLOAD_TOO_LARGE,
    -32600,
    "A request can have at most 16 MiB, and 50,000 values.",
);

impl Refusal {
    pub(super) fn as_json(&self) -> Value {
        json!({"jsonrpc": "2.0", "id": null, "error": {"code": self.1, "message": self.2}})
    }
}

pub(super) fn vet(bytes: &[u8]) -> Result<Value, Refusal> {
    let (mut commas, mut is_in_string, mut is_escaped) = (0, false, false);
    for byte in bytes {
        commas += usize::from(*byte == b',' && !is_in_string);
        is_in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
    }
    if commas > MOST_VALUES {
        return Err(TOO_LARGE);
    }
    let message = serde_json::from_slice(bytes).ok().filter(Value::is_object);
    message.ok_or(Refusal(
        StatusCode::BAD_REQUEST,
        -32700,
        "A request must be one JSON-RPC object.",
    ))
}
