//! Reads one item from the system's keyring, which no confined process can reach.

use std::time::Duration;

use ralph_model::text::headline;
use ralph_process::{Command, ProcessError, Sandbox, secrets};
use serde_json::Value;

/// The system's program for reading the keyring.
pub(super) const PROGRAM: &str = if cfg!(target_os = "macos") {
    "security"
} else {
    "secret-tool"
};
/// How long the program may take. A locked keyring would wait for a person.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Why the keyring has given no key.
#[derive(Debug, thiserror::Error)]
pub(super) enum KeyringError {
    #[error(transparent)]
    Process(#[from] ProcessError),
    /// The program has failed, with this on its standard error.
    #[error("{0}")]
    Refused(String),
    #[error("it has no key for `{0}`")]
    NoKey(String),
}

/// Returns the key in an item or, if the item is JSON, the key at the pointer `field` in it.
pub(super) fn read(
    sandbox: &Sandbox,
    service: &str,
    account: &str,
    field: Option<&str>,
) -> Result<String, KeyringError> {
    let args = if cfg!(target_os = "macos") {
        ["find-generic-password", "-w", "-s", service, "-a", account]
    } else {
        ["lookup", "--", "service", service, "account", account]
    };
    let command = Command::new(PROGRAM, "/").args(args).time_limit(TIME_LIMIT);
    let output = sandbox.unconfined().output(&command.plumbing(true))?;
    let item = String::from_utf8_lossy(&output.stdout);
    let json: Value = serde_json::from_str(&item).unwrap_or_default();
    let key = match field {
        Some(field) => json.pointer(field).and_then(Value::as_str).unwrap_or(""),
        None => item.trim(),
    };
    if output.succeeded() && !key.is_empty() {
        secrets::learn(key);
        return Ok(key.to_owned());
    }
    match headline(&String::from_utf8_lossy(&output.stderr), 200) {
        printed if printed.is_empty() => Err(KeyringError::NoKey(service.to_owned())),
        printed => Err(KeyringError::Refused(printed)),
    }
}
