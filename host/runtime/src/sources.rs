//! Reads the values that a manifest names: variables, and keys in an agent's settings.

use std::path::PathBuf;

use ralph_model::{name_matches, text};
use ralph_process::{expand, select_keys};
use serde_json::Value;

/// The path of a file that a manifest names. It has to lie in the home directory or below a variable.
pub(crate) fn granted_path(granted: &str) -> Option<PathBuf> {
    let is_sound = granted.starts_with('$')
        || granted
            .strip_prefix("~/")
            .is_some_and(|rest| !rest.is_empty());
    expand(granted.as_ref()).filter(|_| is_sound)
}

/// The values of `$VARIABLE` or of `FILE#/key`. A `FILE` that exists stands for its path.
pub(crate) fn values(source: &str) -> Vec<String> {
    match (source.split_once('#'), source.strip_prefix('$')) {
        (Some((file, keys)), _) => {
            let document = read_document(file).unwrap_or_default();
            let text = |value: &Value| {
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), String::from)
            };
            select_keys(&document, keys)
                .iter()
                .map(|(_, value)| text(value))
                .collect()
        }
        (None, Some(variable)) if !variable.contains('/') => {
            Vec::from_iter(std::env::var(variable))
        }
        _ => Vec::from_iter(
            granted_path(source)
                .filter(|it| it.exists())
                .map(|it| it.display().to_string()),
        ),
    }
}

/// The first value of any of the sources that is not empty.
pub(crate) fn first<'a>(sources: impl IntoIterator<Item = &'a str>) -> Option<String> {
    sources
        .into_iter()
        .flat_map(values)
        .find(|it| !it.is_empty())
}

/// Whether a condition of a [`ralph_model::Login`] holds for an agent with this model.
pub(crate) fn holds(condition: &str, model: Option<&str>) -> bool {
    let (source, pattern) = condition.split_once('=').unzip();
    let source = source.unwrap_or(condition);
    let found = if source == "model" {
        Vec::from_iter(model.map(String::from))
    } else {
        values(source)
    };
    found.iter().any(|value| match pattern {
        Some(pattern) => name_matches(pattern, value),
        None => !["", "0", "false", "no", "null", "off"].contains(&&*value.to_lowercase()),
    })
}

/// A JSON or TOML file that a manifest names.
pub(crate) fn read_document(granted: &str) -> Option<Value> {
    let path = granted_path(granted).filter(|it| it.is_file())?;
    let text = text::decode(&std::fs::read(path).ok()?);
    if granted.ends_with(".toml") {
        toml::from_str(&text).ok()
    } else {
        json5::from_str(&text).ok()
    }
}
