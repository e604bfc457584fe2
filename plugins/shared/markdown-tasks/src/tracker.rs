//! Joins a [`Format`] to the host. Nothing else in this crate calls the host.

use std::marker::PhantomData;

use ralph_plugin_sdk::{Backlog, StoryUpdate, Tracker, tracker_host};
use serde_json::Value;

use crate::{Document, Format};

/// The most warnings that are passed on.
const WARNING_LIMIT: usize = 20;

/// The tracker of the format `F`.
pub struct Markdown<F>(PhantomData<F>);

impl<F: Format> Tracker for Markdown<F> {
    fn read(_file_name: &str, content: &str) -> Result<Option<Backlog>, String> {
        if !tracker_host::is_chosen() && !Document::recognises::<F>(&tracker_host::path(), content)
        {
            return Ok(None);
        }
        let document = Document::parse::<F>(content)?;
        tracker_host::arrange(&document.placements(builds_optional()?));
        if F::RULES.started.is_some() {
            tracker_host::resume_in_progress();
        }
        for warning in document.warnings.iter().take(WARNING_LIMIT) {
            tracker_host::warn(warning);
        }
        if let more @ 1.. = document.warnings.len().saturating_sub(WARNING_LIMIT) {
            tracker_host::warn(&format!("{more} more warnings are not shown"));
        }
        Ok(Some(document.backlog()))
    }

    fn describe(content: &str, id: &str) -> Result<Value, String> {
        Document::parse::<F>(content)?.describe(id)
    }

    fn update(content: &str, id: &str, update: &StoryUpdate) -> Result<String, String> {
        Document::parse::<F>(content)?.update(id, update)
    }
}

/// Reads the setting `optional`.
fn builds_optional() -> Result<bool, String> {
    let settings: Value = serde_json::from_str(&tracker_host::settings()).unwrap_or_default();
    match &settings["optional"] {
        Value::Null => Ok(false),
        Value::Bool(builds) => Ok(*builds),
        other => Err(format!(
            "the setting `optional` is {other}. Write `true` or `false`"
        )),
    }
}
