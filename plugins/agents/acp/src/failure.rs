//! Classifies an agent's errors. ACP has no code for a limit or an outage, so the wording decides.

use ralph_plugin_sdk::{Failure, FailureKind};
use serde_json::Value;

use super::message::{AUTHENTICATE, INITIALIZE, LOAD_SESSION, NEW_SESSION, PROMPT, RESUME_SESSION};

/// ACP's error code for "authentication required".
const LOGIN_NEEDED: i64 = -32000;

/// Classifies the error with which the agent has answered `method`. Returns `None` for a method
/// whose errors the adapter reports itself.
pub(super) fn of_error(method: &str, error: &Value) -> Option<Failure> {
    let code = error["code"].as_i64();
    // Gemini uses its provider's HTTP status as the code.
    let failure = of_words(code.and_then(|it| u16::try_from(it).ok()), words(error));
    let kind = match (method, failure.kind) {
        (AUTHENTICATE, _) => FailureKind::Auth,
        (_, FailureKind::Agent | FailureKind::Auth) if code == Some(LOGIN_NEEDED) => {
            FailureKind::Auth
        }
        (LOAD_SESSION | RESUME_SESSION, _) => FailureKind::BadSession,
        (INITIALIZE | NEW_SESSION, FailureKind::Agent) => FailureKind::Misconfigured,
        (INITIALIZE | NEW_SESSION | PROMPT, kind) => kind,
        _ => return None,
    };
    Some(Failure { kind, ..failure })
}

/// Returns an error's message, with the details in which some agents have the cause.
pub(super) fn words(error: &Value) -> String {
    let data = &error["data"];
    let parts = [
        &error["message"],
        data,
        &data["details"],
        &data["message"],
        &data["errorName"],
    ];
    let words = Vec::from_iter(parts.into_iter().filter_map(Value::as_str)).join(": ");
    if words.is_empty() {
        error.to_string()
    } else {
        words
    }
}

/// Classifies a provider's error, whose status may follow a colon, as in `Last error: 500 ...`.
pub(super) fn of_words(status: Option<u16>, message: String) -> Failure {
    let starts = message
        .split(": ")
        .filter_map(|it| it.split(' ').next()?.parse().ok());
    let status = status
        .into_iter()
        .chain(starts)
        .find(|it| (400..600).contains(it));
    Failure::of_provider(status, message)
}
