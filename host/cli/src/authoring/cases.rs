//! An author's test cases, `tests/cases.toml`: what a plugin is given, and what it should return.

use std::path::Path;

use ralph_config::read_text;
use ralph_engine::PluginTest;
use ralph_model::text::headline;
use ralph_model::{Diagnostic, Interface};
use ralph_runtime::Plugin;
use serde::Deserialize;
use serde_json::{Value, json};

/// One `[[case]]` of the file.
pub(crate) struct Case {
    pub(super) name: String,
    pub(super) given: Given,
    /// The table `expect`, which [`differences`] compares with what the plugin returned.
    pub(super) expected: Value,
}

/// A case's input, whose form depends on the interface that is tested.
pub(super) enum Given {
    Attempt(Attempt),
    /// The input of a policy, a router or a guard. The value is known to parse as a [`PluginTest`].
    PluginTest(Interface, Value),
    Backlog(BacklogFile),
}

/// The input of an adapter or a parser: a request, and what the agent's program prints.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Attempt {
    pub prompt: String,
    pub model: Option<String>,
    pub session: Option<String>,
    pub settings: serde_json::Map<String, Value>,
    pub stdout: String,
    pub stderr: String,
    pub exit: i32,
}

/// The input of a tracker.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BacklogFile {
    pub file_name: String,
    pub content: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseFile {
    #[serde(default)]
    case: Vec<toml::Table>,
}

/// What is wrong with one case.
#[derive(Debug, thiserror::Error)]
enum CaseError {
    #[error("there is no `name`")]
    NoName,
    #[error("nothing is under `expect`")]
    NoExpectation,
    #[error("the plugin is no {0}")]
    WrongKind(toml::Value),
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error(transparent)]
    Malformed(#[from] toml::de::Error),
}

/// Reads a file of cases for `plugin`.
pub(crate) fn read_cases(file: &Path, plugin: &Plugin) -> Result<Vec<Case>, Diagnostic> {
    let unusable = |reason: &str| {
        Diagnostic::new(
            format!("`{}` cannot be used: {}", file.display(), reason.trim_end()),
            "Correct it. `docs/writing-plugins.md` lists a case's keys.",
        )
    };
    let text = read_text(file)?.ok_or_else(|| unusable("there is no such file"))?;
    let parsed: CaseFile = toml::from_str(&text).map_err(|error| unusable(&error.to_string()))?;
    let read = |(table, number)| {
        read_case(table, file, plugin)
            .map_err(|error| unusable(&format!("in case {number}, {error}")))
    };
    parsed.case.into_iter().zip(1..).map(read).collect()
}

fn read_case(mut table: toml::Table, file: &Path, plugin: &Plugin) -> Result<Case, CaseError> {
    // A long text can be in a file of its own, beside the cases.
    for key in ["stdout", "stderr", "content"] {
        if let Some(name) = table.remove(&format!("{key}_file")) {
            let directory = file.with_file_name("");
            let bytes = fs_err::read(directory.join(name.as_str().unwrap_or_default()))?;
            table.insert(key.to_owned(), ralph_model::text::decode(&bytes).into());
        }
    }
    let Some(toml::Value::String(name)) = table.remove("name") else {
        return Err(CaseError::NoName);
    };
    let expected = match table.remove("expect") {
        Some(toml::Value::Table(expected)) if !expected.is_empty() => json!(expected),
        _ => return Err(CaseError::NoExpectation),
    };
    let interface = match table.remove("kind") {
        Some(kind) => {
            let mut interfaces = plugin.interfaces.iter();
            let found = interfaces.find(|it| kind.as_str() == Some(&it.to_string()));
            *found.ok_or(CaseError::WrongKind(kind))?
        }
        None => plugin.interfaces[0],
    };
    let given = match interface {
        Interface::Adapter | Interface::Parser => Given::Attempt(table.try_into()?),
        Interface::Tracker => Given::Backlog(table.try_into()?),
        _ => {
            table.clone().try_into::<PluginTest>()?;
            Given::PluginTest(interface, json!(table))
        }
    };
    Ok(Case {
        name,
        given,
        expected,
    })
}

/// Describes each way in which `found` is not as `expected`. `place` is the path to both.
///
/// A table names only the keys that matter, `{contains = …}` asks for part of a text or for one
/// item of a list, and `false` also matches null, which TOML lacks.
pub(super) fn differences(place: &str, expected: &Value, found: &Value) -> Vec<String> {
    let mut all = Vec::new();
    match (expected, found) {
        (Value::Object(table), Value::Object(found)) if sought_part(expected).is_none() => {
            for (key, expected) in table {
                if let Some(found) = found.get(key) {
                    all.extend(differences(&format!("{place}.{key}"), expected, found));
                } else {
                    let keys = Vec::from_iter(found.keys().cloned()).join(", ");
                    all.push(format!("{place} has no `{key}`, but {keys}"));
                }
            }
        }
        (Value::Array(items), Value::Array(found)) if items.len() == found.len() => {
            for (index, item) in items.iter().enumerate() {
                all.extend(differences(
                    &format!("{place}[{index}]"),
                    item,
                    &found[index],
                ));
            }
        }
        _ if is_met(expected, found) => {}
        _ => {
            let found = headline(&found.to_string(), 1000);
            all.push(format!("{place} should be {expected}, and is {found}"));
        }
    }
    all
}

/// Returns `X` if `expected` is `{contains = X}`.
fn sought_part(expected: &Value) -> Option<&Value> {
    expected
        .as_object()
        .filter(|it| it.len() == 1)?
        .get("contains")
}

/// Compares two values that [`differences`] does not go into.
fn is_met(expected: &Value, found: &Value) -> bool {
    match (sought_part(expected), found) {
        (Some(Value::String(part)), Value::String(text)) => text.contains(part),
        (Some(part), Value::Array(items)) => {
            items.iter().any(|it| differences("", part, it).is_empty())
        }
        (Some(_), _) => false,
        (None, Value::Number(number)) => expected.as_f64() == number.as_f64(),
        (None, Value::Null) => *expected == false,
        (None, _) => expected == found,
    }
}
