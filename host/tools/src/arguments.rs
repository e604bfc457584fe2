//! A call's arguments, read as models write them: a number may be quoted, and a list may be one item.

use serde_json::{Map, Value};

use crate::catalog::Tool;
use crate::reply::{Answer, Fault};

pub(crate) struct Arguments(pub Map<String, Value>);

impl Arguments {
    pub(crate) fn of(tool: &Tool, mut given: Map<String, Value>) -> Answer<Self> {
        given.retain(|_, it| !it.is_null());
        match tool
            .parameters()
            .find(|it| it.is_required && !given.contains_key(it.name))
        {
            Some(missing) => Err(format!("`{}` needs `{}`.", tool.name, missing.name).into()),
            None => Ok(Self(given)),
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// Empty if it is not given.
    pub(crate) fn text(&self, name: &str) -> Answer<&str> {
        self.get(name)
            .map_or(Some(""), Value::as_str)
            .ok_or_else(|| wrong(name, "a string"))
    }

    pub(crate) fn number(&self, name: &str) -> Answer<Option<u64>> {
        self.get(name)
            .map(|it| number(it).ok_or_else(|| wrong(name, "a whole number, 0 or more")))
            .transpose()
    }

    pub(crate) fn count(&self, name: &str) -> Answer<Option<usize>> {
        Ok(self
            .number(name)?
            .map(|it| usize::try_from(it).unwrap_or(usize::MAX)))
    }

    pub(crate) fn flag(&self, name: &str, usual: bool) -> Answer<bool> {
        let read = |it: &Value| {
            it.as_bool()
                .or_else(|| it.as_str()?.to_ascii_lowercase().parse().ok())
        };
        self.get(name)
            .map_or(Some(usual), read)
            .ok_or_else(|| wrong(name, "true or false"))
    }

    pub(crate) fn items(&self, name: &str) -> Vec<Value> {
        match self.get(name).cloned() {
            Some(Value::Array(items)) => items,
            Some(Value::String(text)) => {
                serde_json::from_str(&text).unwrap_or_else(|_| vec![text.into()])
            }
            other => Vec::from_iter(other),
        }
    }

    pub(crate) fn texts(&self, name: &str) -> Answer<Vec<String>> {
        let texts = self
            .items(name)
            .into_iter()
            .map(|it| it.as_str().map(String::from));
        texts
            .collect::<Option<_>>()
            .ok_or_else(|| wrong(name, "a list of strings"))
    }

    /// A list, or a string that is split as a shell would.
    pub(crate) fn words(&self, name: &str) -> Answer<Vec<String>> {
        match self
            .get(name)
            .and_then(Value::as_str)
            .filter(|it| !it.starts_with("[\""))
        {
            Some(line) => shlex::split(line).ok_or_else(|| wrong(name, "quoted as in a shell")),
            None => self.texts(name),
        }
    }
}

pub(crate) fn number(value: &Value) -> Option<u64> {
    let whole = |it: f64| it.to_string().parse().ok();
    value
        .as_u64()
        .or_else(|| value.as_str()?.trim().parse().ok())
        .or_else(|| value.as_f64().and_then(whole))
}

fn wrong(name: &str, wanted: &str) -> Fault {
    format!("`{name}` must be {wanted}.").into()
}
