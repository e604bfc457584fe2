//! Reads, changes and merges TOML tables.

use ralph_model::Diagnostic;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

/// Lays `layer` over `base`. Tables merge by key; anything else, lists included, is replaced.
pub(crate) fn merge(base: &mut Table, layer: Table) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(layer)) => merge(base, layer),
            (_, value) => _ = base.insert(key, value),
        }
    }
}

/// Lays `value` over what `base` has at `key`, making the tables on the way.
pub(crate) fn merge_at(base: &mut Table, key: &[String], mut value: Value) {
    for name in key.iter().rev() {
        value = Table::from_iter([(name.clone(), value)]).into();
    }
    if let Value::Table(layer) = value {
        merge(base, layer);
    }
}

/// Converts a table to a `T`. The error has no location, so validate a file's layer first.
pub(crate) fn deserialize<T: DeserializeOwned>(table: &Table) -> Result<T, Diagnostic> {
    let converted = table.clone().try_into();
    converted.map_err(|error| Diagnostic::from_error(&error))
}

/// Returns the value at `key`.
pub(crate) fn get<'a>(table: &'a Table, key: &[String]) -> Option<&'a Value> {
    let (first, rest) = key.split_first()?;
    let mut value = table.get(first)?;
    for part in rest {
        value = match value {
            Value::Array(items) => items.get(part.parse::<usize>().ok()?)?,
            other => other.get(part)?,
        };
    }
    Some(value)
}

/// Removes and returns the value at `key`. A list's item is never removed: the rest would move.
pub(crate) fn remove(table: &mut Table, key: &[String]) -> Option<Value> {
    let (last, parents) = key.split_last()?;
    let Some((first, rest)) = parents.split_first() else {
        return table.remove(last);
    };
    let mut parent = table.get_mut(first)?;
    for part in rest {
        parent = match parent {
            Value::Array(items) => items.get_mut(part.parse::<usize>().ok()?)?,
            other => other.get_mut(part)?,
        };
    }
    parent.as_table_mut()?.remove(last)
}

/// Returns the entries of the table `name`, or none if there is no such table.
pub(crate) fn entries<'a>(table: &'a Table, name: &str) -> Vec<(&'a String, &'a Value)> {
    let inner = table.get(name).and_then(Value::as_table);
    inner.into_iter().flatten().collect()
}
