//! A call's arguments, read as models write them: a number may be quoted, and a list may be just
//! its one item.

use serde_json::{Map, Value};

use crate::reply::{ToolError, ToolResult};

/// The arguments of one call, by name.
pub(crate) struct Arguments(pub Map<String, Value>);

impl Arguments {
    /// Returns an argument as it was given.
    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// Returns a string, which is empty if it is not given.
    pub(crate) fn text(&self, name: &str) -> ToolResult<&str> {
        let text = self.get(name).map_or(Some(""), Value::as_str);
        text.ok_or_else(|| must_be(name, "a string"))
    }

    /// Returns a whole number, if one is given.
    pub(crate) fn number(&self, name: &str) -> ToolResult<Option<u64>> {
        let read = |value| number(value).ok_or_else(|| must_be(name, "a whole number, 0 or more"));
        self.get(name).map(read).transpose()
    }

    /// Returns a number other than 0. Some models fill in every argument, with 0 for "none".
    pub(crate) fn positive(&self, name: &str) -> ToolResult<Option<u64>> {
        Ok(self.number(name)?.filter(|number| *number > 0))
    }

    /// Returns a whole number, for use as a count or an index.
    pub(crate) fn count(&self, name: &str) -> ToolResult<Option<usize>> {
        let number = self.number(name)?;
        Ok(number.map(|it| usize::try_from(it).unwrap_or(usize::MAX)))
    }

    /// Returns a boolean, or `default` if it is not given.
    pub(crate) fn flag(&self, name: &str, default: bool) -> ToolResult<bool> {
        let flag = match self.get(name) {
            None => Some(default),
            Some(Value::String(text)) => text.to_ascii_lowercase().parse().ok(),
            Some(other) => other.as_bool(),
        };
        flag.ok_or_else(|| must_be(name, "true or false"))
    }

    /// Returns a list, which may have been given as a string of JSON, or as its one item.
    pub(crate) fn items(&self, name: &str) -> Vec<Value> {
        match self.get(name).cloned() {
            Some(Value::Array(items)) => items,
            Some(Value::String(text)) => {
                serde_json::from_str(&text).unwrap_or_else(|_| vec![text.into()])
            }
            other => Vec::from_iter(other),
        }
    }

    /// Returns a list of strings.
    pub(crate) fn texts(&self, name: &str) -> ToolResult<Vec<String>> {
        let texts = serde_json::from_value(self.items(name).into());
        texts.map_err(|_| must_be(name, "a list of strings"))
    }

    /// Returns a command's words: a list of strings, or one string that is split as a shell would.
    pub(crate) fn words(&self, name: &str) -> ToolResult<Vec<String>> {
        match self.shell_line(name) {
            Some(line) => shlex::split(line).ok_or_else(|| must_be(name, "quoted as in a shell")),
            None => self.texts(name),
        }
    }

    /// Returns an argument if it is a string, and not the JSON for a list of strings.
    pub(crate) fn shell_line(&self, name: &str) -> Option<&str> {
        let text = self.get(name)?.as_str()?;
        (!text.starts_with("[\"")).then_some(text)
    }
}

/// Reads a whole number, which may be quoted or written as `3.0`.
pub(crate) fn number(value: &Value) -> Option<u64> {
    match value {
        Value::String(text) => text.trim().parse().ok(),
        _ => (value.as_u64()).or_else(|| value.as_f64()?.to_string().parse().ok()),
    }
}

fn must_be(name: &str, wanted: &str) -> ToolError {
    format!("`{name}` must be {wanted}.").into()
}
