//! A check as a file declares it, and the list of checks that the declarations come to.
//!
//! The doc comments of the fields are what an editor shows, through the schemas.

use std::path::PathBuf;

use ralph_model::Check;
use ralph_model::text::headline;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::units::TimeLimit;

/// The time limit of a check that declares none.
pub(crate) const DEFAULT_CHECK_TIMEOUT_MS: u64 = 30 * 60_000;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "a check is a command, or a table with `command` and perhaps `name`, \
                 `advisory`, `retries`, `at_finish`, `held_out` and a `timeout` such as 90 \
                 or \"10m\""
)]
pub(crate) enum CheckEntry {
    Command(String),
    Table(CheckTable),
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CheckTable {
    /// Required. A line for `/bin/sh -c`, which runs in the sandbox and passes by exiting with 0.
    command: String,
    /// Its name in messages and the receipt. Default: the command.
    name: Option<String>,
    /// The longest that it may take. Default: `"30m"`.
    timeout: Option<TimeLimit>,
    /// Its failure is reported, and refuses nothing.
    #[serde(default)]
    advisory: bool,
    /// Further runs after a failure. If one passes, the receipt calls the check flaky.
    #[serde(default)]
    retries: u8,
    /// For a slow check: it joins the others only when the run is about to succeed, or takes its
    /// last unfinished story.
    #[serde(default)]
    at_finish: bool,
    /// A folder or file outside the project that only this check can read, as `$RALPH_HELD_OUT`.
    /// Agents are told neither its command nor its output.
    held_out: Option<PathBuf>,
}

/// Returns one check for each distinct command, each with a name of its own.
pub(super) fn resolve(entries: impl Iterator<Item = CheckEntry>) -> Vec<Check> {
    let mut checks: Vec<Check> = Vec::new();
    for entry in entries {
        let table = match entry {
            CheckEntry::Command(command) => CheckTable {
                command,
                ..CheckTable::default()
            },
            CheckEntry::Table(table) => table,
        };
        let command = table.command.trim();
        // A check that is declared twice is held to the stricter declaration.
        if let Some(same) = checks.iter_mut().find(|check| check.command == command) {
            same.advisory &= table.advisory;
            same.at_finish &= table.at_finish;
            continue;
        }
        let mut name = match table.name {
            Some(name) => name,
            // Agents see the name, and must not learn the command.
            None if table.held_out.is_some() => "held-out check".to_owned(),
            None => headline(command, 80),
        };
        if checks.iter().any(|check| check.name == name) {
            name = format!("{name} ({})", checks.len() + 1);
        }
        checks.push(Check {
            name,
            command: command.to_owned(),
            timeout_ms: table.timeout.map_or(DEFAULT_CHECK_TIMEOUT_MS, |it| it.ms),
            advisory: table.advisory,
            retries: table.retries.into(),
            at_finish: table.at_finish,
            held_out: table.held_out,
        });
    }
    checks
}
