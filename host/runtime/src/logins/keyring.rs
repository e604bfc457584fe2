//! Reads one item from the system's keyring, which no confined process can reach.

use std::time::Duration;

use ralph_model::Diagnostic;
use ralph_model::text::headline;
use ralph_process::{Command, Sandbox, secrets};

pub(super) const PROGRAM: &str = if cfg!(target_os = "macos") {
    "security"
} else {
    "secret-tool"
};
/// A locked keyring waits for a person.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// The key in an item or, if the item is JSON, at `field` in it. The error says what went wrong.
pub(super) fn read(
    sandbox: &Sandbox,
    service: &str,
    account: &str,
    field: Option<&str>,
) -> Result<String, String> {
    let words = if cfg!(target_os = "macos") {
        vec!["find-generic-password", "-w", "-s", service, "-a", account]
    } else {
        vec!["lookup", "--", "service", service, "account", account]
    };
    let command = Command::new(PROGRAM, "/")
        .args(words)
        .time_limit(TIME_LIMIT)
        .plumbing(true);
    let output = sandbox
        .unconfined()
        .output(&command)
        .map_err(|it| Diagnostic::from_error(&it).message)?;
    let item = String::from_utf8_lossy(&output.stdout);
    let key = match field {
        Some(field) => serde_json::from_str::<serde_json::Value>(&item)
            .ok()
            .and_then(|it| Some(it.pointer(field)?.as_str()?.to_owned())),
        None => Some(item.trim().to_owned()),
    };
    let said = headline(&String::from_utf8_lossy(&output.stderr), 200);
    let fault = if said.is_empty() {
        format!("it has no key for `{service}`")
    } else {
        said
    };
    key.filter(|it| output.succeeded() && !it.is_empty())
        .inspect(|it| secrets::learn(it))
        .ok_or(fault)
}
