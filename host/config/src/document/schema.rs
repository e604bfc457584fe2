//! The JSON Schema of a file's type, and the names of the keys that it describes.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

/// A table whose keys only a plugin knows.
pub(crate) type AnyTable = serde_json::Map<String, Value>;

/// Returns the schema of `T` in draft 7, the latest that all editors of TOML know.
pub(crate) fn of<T: JsonSchema>() -> Value {
    let generator = SchemaSettings::draft07().into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

/// Returns the names of the top-level keys of `T`.
pub(crate) fn top_level_names<T: JsonSchema>() -> BTreeSet<String> {
    property_names(&of::<T>()).collect()
}

/// Returns the names of the keys of `T`, at any depth.
pub(crate) fn all_names<T: JsonSchema>() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let mut pending = vec![of::<T>()];
    while let Some(value) = pending.pop() {
        names.extend(property_names(&value));
        match value {
            Value::Object(members) => pending.extend(members.into_values()),
            Value::Array(items) => pending.extend(items),
            _ => {}
        }
    }
    names
}

fn property_names(schema: &Value) -> impl Iterator<Item = String> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(|(name, _)| name.clone())
}
