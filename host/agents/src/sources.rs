//! Reads the values that a manifest points to.
//!
//! A *source* is `$VARIABLE`, `FILE#/key` for keys of a JSON or TOML file, or `FILE` for the path
//! of a file that exists.

use std::path::PathBuf;

use ralph_model::{name_matches, text};
use ralph_process::{expand, select_keys};
use serde_json::Value;

/// Expands a path in a manifest. Returns `None` unless it starts with a variable that is set, or
/// lies below the home directory.
pub(crate) fn granted_path(granted: &str) -> Option<PathBuf> {
    let is_below_home = granted.starts_with("~/") && granted != "~/";
    expand(granted.as_ref()).filter(|_| is_below_home || granted.starts_with('$'))
}

/// Returns all the values of a source.
pub(crate) fn values(source: &str) -> Vec<String> {
    if let Some((file, keys)) = source.split_once('#') {
        let document = read_document(file).unwrap_or_default();
        let texts =
            select_keys(&document, keys)
                .into_iter()
                .map(|(_, value)| match value.as_str() {
                    Some(text) => text.to_owned(),
                    None => value.to_string(),
                });
        return texts.collect();
    }
    match source.strip_prefix('$') {
        Some(variable) if !variable.contains('/') => Vec::from_iter(std::env::var(variable)),
        _ => {
            let path = granted_path(source).filter(|path| path.exists());
            Vec::from_iter(path.map(|path| path.display().to_string()))
        }
    }
}

/// Returns the first value of these sources that is not empty.
pub(crate) fn first_value<'a>(sources: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let mut all = sources.into_iter().flat_map(values);
    all.find(|value| !value.is_empty())
}

/// Whether a condition of a [`ralph_model::Login`] holds for an agent with this model.
///
/// A condition is `SOURCE=PATTERN`, or `SOURCE` for any value that does not mean "off". The word
/// `model` is a source here too.
pub(crate) fn holds(condition: &str, model: Option<&str>) -> bool {
    let (source, pattern) = condition.split_once('=').unzip();
    let found = match source.unwrap_or(condition) {
        "model" => Vec::from_iter(model.map(String::from)),
        source => values(source),
    };
    found.iter().any(|value| match pattern {
        Some(pattern) => name_matches(pattern, value),
        None => !["", "0", "false", "no", "null", "off"].contains(&&*value.to_lowercase()),
    })
}

/// Reads a JSON or TOML file that a manifest names. Returns `None` if it is missing or broken.
pub(crate) fn read_document(granted: &str) -> Option<Value> {
    let path = granted_path(granted).filter(|path| path.is_file())?;
    let text = text::decode(&std::fs::read(path).ok()?);
    if granted.ends_with(".toml") {
        toml::from_str(&text).ok()
    } else {
        json5::from_str(&text).ok()
    }
}
