//! Checks the settings for values that have the right type, and still cannot be meant.

use std::path::PathBuf;

use ralph_model::text::list;
use ralph_model::{Interface, Price};

use super::format::GuardEntry;
use super::values::Settings;
use crate::document::{Location, Report, Reporter, key};
use crate::inventory::Inventory;

/// Runs the checks that need no knowledge of the installed plugins.
pub(super) fn check(settings: &Settings, report: &mut Report) {
    let document = &settings.document;
    let mut reporter = Reporter::new(document, report);
    if settings.checks(&[]).iter().any(|it| it.command.is_empty()) {
        let keys = [key!["checks"], key!["general", "checks"]];
        let at = match keys.iter().find(|key| document.is_written(key)) {
            Some(key) => document.name_at(key),
            None => Location::nowhere(key!["--check"]),
        };
        let message = "a check has no command, so it could never fail";
        let hint = "Give it a command, or remove it.";
        reporter.report.error(at, message, hint);
    }

    super::services::check_endpoints(settings, &mut reporter);
    super::forges::check(settings, &mut reporter);

    let sandbox = &settings.sandbox;
    let is_empty_or_pattern = |path: &&PathBuf| {
        path.as_os_str().is_empty() || path.to_string_lossy().contains(['*', '?'])
    };
    let hidden_root = sandbox.hide.iter().find(|path| path.parent().is_none());
    for path in sandbox
        .paths()
        .filter(is_empty_or_pattern)
        .chain(hidden_root)
    {
        let message = format!("`{}` cannot be used under `[sandbox]`", path.display());
        let hint = "Name each file or folder by its own path, with no pattern.";
        reporter.key_error(&key!["sandbox"], message, hint);
    }

    for (name, _) in settings.prices.iter().filter(|(_, it)| !is_valid(it)) {
        let message = format!("`prices.{name}` has a price below zero, or no number");
        let hint = "Give US dollars for a million tokens.";
        reporter.key_error(&key!["prices", name], message, hint);
    }

    let general = key!["general"];
    if !(1.0..=1000.0).contains(&settings.general.backoff_multiplier.unwrap_or(1.0)) {
        let message = "`general.backoff_multiplier` is out of range";
        let hint = "Use a number from 1 to 1000.";
        reporter.error(&general.child("backoff_multiplier"), message, hint);
    }

    let idle_timeout = general.child("idle_timeout");
    let its_synonym = general.child("agent_idle_timeout_seconds");
    if document.is_written(&idle_timeout) {
        reporter.no_effect_if_written(&its_synonym, ": `idle_timeout` beats it");
    }
    let watchdog = settings.watchdog();
    if watchdog.session_ceiling < watchdog.idle {
        let why = ": `agent_max_session_seconds` ends an attempt sooner";
        reporter.no_effect_if_written(&idle_timeout, why);
        reporter.no_effect_if_written(&its_synonym, why);
    }
}

fn is_valid(price: &Price) -> bool {
    let rates = [
        Some(price.input),
        Some(price.output),
        price.cache_read,
        price.cache_write,
    ];
    rates
        .iter()
        .flatten()
        .all(|it| it.is_finite() && *it >= 0.0)
}

/// Checks that each guard under `[guards]` exists, and reads the settings that it is given.
pub(crate) fn check_guards(settings: &Settings, inventory: &dyn Inventory, report: &mut Report) {
    let mut reporter = Reporter::new(&settings.document, report);
    let known = inventory.plugins(Interface::Guard);
    for (name, entry) in &settings.guards {
        let key = key!["guards", name];
        if !known.contains(name) && inventory.refusal(name).is_none() {
            let message = format!("there is no guard named `{name}`");
            reporter.key_error(&key, message, format!("The guards are {}.", list(&known)));
        }
        if let GuardEntry::Settings(table) = entry {
            reporter.check_options(&key, table.keys(), inventory.manifest(name));
        }
    }
}
