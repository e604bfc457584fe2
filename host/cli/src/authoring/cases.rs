//! An author's cases: what a plugin is given, and what should come of it.

use std::path::Path;

use ralph_config::read_text;
use ralph_engine::Scene;
use ralph_model::text::headline;
use ralph_model::{Diagnostic, Interface};
use ralph_runtime::Plugin;
use serde::Deserialize;
use serde_json::Value;

pub(crate) struct Case {
    pub(super) name: String,
    pub(super) given: Given,
    pub(super) expected: Value,
}

pub(super) enum Given {
    Attempt(Attempt),
    /// It has been seen to be a [`Scene`].
    Scene(Interface, Value),
    Backlog(BacklogFile),
}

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

pub(crate) fn read_cases(file: &Path, plugin: &Plugin) -> Result<Vec<Case>, Diagnostic> {
    let broken = |fault: String| {
        Diagnostic::new(
            format!("`{}` cannot be used: {}", file.display(), fault.trim_end()),
            "Correct it. `docs/writing-plugins.md` lists a case's keys.",
        )
    };
    let text = read_text(file)?.ok_or_else(|| broken("there is no such file".to_owned()))?;
    let cases = toml::from_str::<CaseFile>(&text)
        .map_err(|it| broken(it.to_string()))?
        .case;
    let read = |(table, number)| {
        read_case(table, file, plugin).map_err(|it| broken(format!("in case {number}, {it}")))
    };
    cases.into_iter().zip(1..).map(read).collect()
}

fn read_case(mut table: toml::Table, file: &Path, plugin: &Plugin) -> Result<Case, String> {
    for key in ["stdout", "stderr", "content"] {
        if let Some(name) = table.remove(&format!("{key}_file")) {
            let bytes = fs_err::read(
                file.with_file_name("")
                    .join(name.as_str().unwrap_or_default()),
            )
            .map_err(|it| it.to_string())?;
            table.insert(key.to_owned(), ralph_model::text::decode(&bytes).into());
        }
    }
    let name = table
        .remove("name")
        .and_then(|it| it.try_into().ok())
        .ok_or("there is no `name`")?;
    let expected = table
        .remove("expect")
        .filter(|it| it.as_table().is_some_and(|it| !it.is_empty()))
        .ok_or("nothing is under `expect`")?;
    let interface = match table.remove("kind") {
        Some(kind) => *plugin
            .interfaces
            .iter()
            .find(|it| kind.as_str() == Some(&it.to_string()))
            .ok_or(format!("the plugin is no {kind}"))?,
        None => plugin.interfaces[0],
    };
    let given = match interface {
        Interface::Adapter | Interface::Parser => table.try_into().map(Given::Attempt),
        Interface::Tracker => table.try_into().map(Given::Backlog),
        other => table
            .clone()
            .try_into::<Scene>()
            .map(|_| Given::Scene(other, serde_json::json!(table))),
    };
    Ok(Case {
        name,
        given: given.map_err(|it| it.to_string())?,
        expected: serde_json::json!(expected),
    })
}

/// Where `found` is not as expected. A table names only the keys that matter, `{contains = …}` asks
/// for part of a text or for one item of a list, and `false` also stands for nothing.
pub(super) fn differences(place: &str, expected: &Value, found: &Value) -> Vec<String> {
    let is_met = match (expected, found) {
        (Value::Object(table), _) if table.len() == 1 && table.contains_key("contains") => {
            match (&table["contains"], found) {
                (Value::String(part), Value::String(text)) => text.contains(part),
                (item, Value::Array(items)) => items
                    .iter()
                    .any(|it| differences(place, item, it).is_empty()),
                _ => false,
            }
        }
        (Value::Object(table), Value::Object(found)) => {
            let of_key = |(key, expected): (&String, _)| match found.get(key) {
                Some(found) => differences(&format!("{place}.{key}"), expected, found),
                None => vec![format!(
                    "{place} has no `{key}`, but {}",
                    Vec::from_iter(found.keys().cloned()).join(", ")
                )],
            };
            return table.iter().flat_map(of_key).collect();
        }
        (Value::Array(items), Value::Array(found)) if items.len() == found.len() => {
            return items
                .iter()
                .zip(found)
                .zip(0..)
                .flat_map(|((item, found), at)| differences(&format!("{place}[{at}]"), item, found))
                .collect();
        }
        (Value::Number(number), Value::Number(found)) => number.as_f64() == found.as_f64(),
        (Value::Bool(false), Value::Null) => true,
        _ => expected == found,
    };
    Vec::from_iter((!is_met).then(|| {
        format!(
            "{place} should be {expected}, and is {}",
            headline(&found.to_string(), 1000)
        )
    }))
}
