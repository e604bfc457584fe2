//! Lists each setting with the place that it came from, for `ralph config show`.

use serde::Serialize;
use serde_json::json;
use toml::{Table, Value};

use crate::agents::DEFAULT_TRIES;
use crate::document::{BUNDLED, Document, Key, key};
use crate::settings::{PERMISSION_KEYS, Settings};

/// The subject of the settings files.
const SETTINGS: &str = "ralph-workflow";

/// One setting, with the place that it came from.
#[derive(Debug, Serialize)]
pub struct Origin {
    /// The kind of file that the key belongs in: `ralph-workflow`, `pipeline` or `artifacts`.
    pub subject: &'static str,
    /// The dotted key.
    pub key: String,
    /// The value, or `(hidden)` for a secret.
    pub value: serde_json::Value,
    /// A file's name, `(bundled)` or `(flag)`.
    pub source: String,
    /// The line in that file.
    pub line: Option<usize>,
    /// Whether the value counts. One that awaits the user's trust does not.
    pub in_force: bool,
}

impl Origin {
    /// Returns the origin of a setting that comes from no file.
    fn without_file(key: &str, value: serde_json::Value, source: &str) -> Self {
        Self {
            subject: SETTINGS,
            key: key.to_owned(),
            value,
            source: source.to_owned(),
            line: None,
            in_force: true,
        }
    }
}

/// Returns the origin of every value in a document.
pub(crate) fn of_document(subject: &'static str, document: &Document) -> Vec<Origin> {
    let origin = |(key, value): (Key, &Value)| {
        let location = document.name_at(&key);
        // A webhook's URL is a secret.
        let is_secret = key[0] == "notify" && value.to_string().contains("://");
        Origin {
            subject,
            key: key.to_string(),
            value: if is_secret {
                json!("(hidden)")
            } else {
                json!(value)
            },
            source: location.file_name().to_owned(),
            line: (location.file_name() != BUNDLED).then(|| location.line()),
            in_force: true,
        }
    };
    leaves(&key![], &document.table)
        .into_iter()
        .map(origin)
        .collect()
}

/// Returns each value that is no table, at any depth inside the table at `parent`.
fn leaves<'a>(parent: &Key, table: &'a Table) -> Vec<(Key, &'a Value)> {
    let below = |(name, value): (&String, &'a Value)| match value {
        Value::Table(inner) => leaves(&parent.child(name), inner),
        _ => vec![(parent.child(name), value)],
    };
    table.iter().flat_map(below).collect()
}

/// Returns the origins of the settings, with the main flags and defaults, sorted by key.
pub(crate) fn of_settings(settings: &Settings) -> Vec<Origin> {
    let mut origins = of_document(SETTINGS, &settings.document);
    origins.extend(of_permissions(settings));

    let flags = &settings.flags;
    let agents = (!flags.agents.is_empty()).then_some(&flags.agents);
    for (key, value) in [
        ("general.developer_iters", json!(flags.cycles)),
        ("general.agent", json!(agents)),
        ("sandbox.mode", json!(flags.sandbox)),
    ] {
        if !value.is_null() {
            origins.retain(|origin| origin.key != key);
            origins.push(Origin::without_file(key, value, "(flag)"));
        }
    }

    let watchdog = settings.watchdog_with_flags();
    let idle_key = "general.agent_idle_timeout_seconds";
    let session_seconds = watchdog.session_ceiling / 1000;
    for (key, value) in [
        ("general.max_same_agent_retries", json!(DEFAULT_TRIES)),
        ("general.max_retries", json!(DEFAULT_TRIES)),
        (idle_key, json!(watchdog.idle / 1000)),
        ("general.agent_max_session_seconds", json!(session_seconds)),
        ("sandbox.mode", json!(settings.sandbox().mode)),
        ("keep_days", json!(settings.keep_days())),
    ] {
        let is_set = |key: &str| origins.iter().any(|it| it.in_force && it.key == key);
        let has_synonym = key == idle_key && is_set("general.idle_timeout");
        if !is_set(key) && !has_synonym {
            origins.push(Origin::without_file(key, value, BUNDLED));
        }
    }
    origins.sort_by(|one, other| one.key.cmp(&other.key));
    origins
}

/// Returns the origins of the keys that were taken out of a project's files, which add to the
/// user's own once they are trusted.
fn of_permissions(settings: &Settings) -> Vec<Origin> {
    let mut origins = Vec::new();
    for layer in &settings.document.layers {
        let taken = PERMISSION_KEYS
            .iter()
            .filter(|key| !layer.table.contains_key(**key));
        let alone = Document {
            layers: vec![layer.clone()],
            table: taken.filter_map(|key| layer.original_entry(key)).collect(),
        };
        origins.extend(of_document(SETTINGS, &alone));
    }
    for origin in &mut origins {
        let is_within = |key: &str| origin.key == key || origin.key.starts_with(&format!("{key}."));
        let needs_trust = settings.permissions.iter().any(|it| is_within(&it.key));
        origin.in_force = settings.is_trusted || !needs_trust;
    }
    origins
}
