//! JSON Schemas of the TOML files, made from the types that read them.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::{contracts, pipeline, settings};

/// Each with its file's name, less the ending.
pub fn schemas() -> [(&'static str, Value); 5] {
    [
        ("ralph-workflow", of::<settings::Settings>()),
        ("pipeline", of::<pipeline::Pipeline>()),
        ("artifacts", of::<contracts::File>()),
        ("agents", of::<settings::AgentsFile>()),
        ("mcp", of::<ralph_model::ToolSettings>()),
    ]
}

/// The latest draft that editors of TOML all know.
fn of<T: JsonSchema>() -> Value {
    SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

pub(crate) fn own_key_names<T: JsonSchema>() -> BTreeSet<String> {
    of::<T>()["properties"]
        .as_object()
        .into_iter()
        .flat_map(|it| it.keys().cloned())
        .collect()
}

/// Those of every table in a `T`.
pub(crate) fn key_names<T: JsonSchema>() -> BTreeSet<String> {
    let (mut names, mut left) = (BTreeSet::new(), vec![of::<T>()]);
    while let Some(value) = left.pop() {
        names.extend(
            value["properties"]
                .as_object()
                .into_iter()
                .flat_map(|it| it.keys().cloned()),
        );
        match value {
            Value::Object(members) => left.extend(members.into_values()),
            Value::Array(items) => left.extend(items),
            _ => {}
        }
    }
    names
}

/// Stands for a table whose keys are a plugin's business.
pub(crate) type AnyTable = serde_json::Map<String, Value>;

/// A number of bytes, or such as "500MB" or "2GiB".
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes")]
pub(crate) enum Size {
    Bytes(u64),
    Text(String),
}

/// Seconds, or such as "90s", "30m" or "8h".
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes")]
pub(crate) enum Duration {
    Seconds(f64),
    Text(String),
}
