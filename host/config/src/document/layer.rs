//! One TOML file: its values, the position of each key, and the check of its types.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use super::key::Key;
use super::location::{Location, SourceFile};
use super::report::Report;
use super::{schema, table};
use crate::files::{ReadError, read_text};
use crate::names::RetiredKeys;
use crate::spelling::did_you_mean;

/// The position of a key in its file.
#[derive(Debug, Clone)]
struct Spans {
    /// The key as the file has it.
    spelling: Key,
    name: Range<usize>,
    value: Range<usize>,
}

/// One parsed file.
#[derive(Debug, Clone)]
pub(crate) struct Layer {
    /// The file's values, less those that were found invalid or were taken out.
    pub table: Table,
    file: SourceFile,
    /// The position of every key that the file has, even of one that is no longer in `table`.
    spans: BTreeMap<Vec<String>, Spans>,
}

impl Layer {
    /// Reads a file. Returns `None` if it is missing, or has syntax errors, which go to `report`.
    pub(crate) fn read(path: &Path, report: &mut Report) -> Result<Option<Self>, ReadError> {
        let Some(text) = read_text(path)? else {
            return Ok(None);
        };
        tracing::debug!(path = %path.display(), "reading a configuration file");
        let here = std::env::current_dir().unwrap_or_default();
        let name = path.strip_prefix(here).unwrap_or(path).display();
        Ok(Self::parse(name.to_string(), text, report))
    }

    /// Parses `text`. Returns `None` if it has syntax errors, which go to `report`.
    pub(super) fn parse(name: String, text: String, report: &mut Report) -> Option<Self> {
        let file = SourceFile::new(name, text);
        let (parsed, mut errors) = DeTable::parse_recoverable(&file.text);
        let table = file.text.parse().map_err(|error| errors.insert(0, error));
        report_syntax_errors(&file, &errors, report);
        let mut spans = BTreeMap::new();
        record_spans(
            &DeValue::Table(parsed.into_inner()),
            &Key::default(),
            &mut spans,
        );
        Some(Self {
            table: table.ok()?,
            file,
            spans,
        })
    }

    /// Returns the name by which messages call the file.
    pub(crate) fn name(&self) -> &str {
        &self.file.name
    }

    /// Whether the file has `key`, valid or not.
    pub(super) fn has(&self, key: &[String]) -> bool {
        self.spans.contains_key(key)
    }

    /// Moves a key that has two spellings to its usual one, and lays it over what `to` has.
    /// Messages go on showing the file's own spelling.
    pub(crate) fn move_key(&mut self, from: &Key, to: &Key) {
        let Some(value) = table::remove(&mut self.table, from) else {
            return;
        };
        table::merge_at(&mut self.table, to, value);
        let later_keys = self.spans.range(from.0.clone()..).map(|(key, _)| key);
        let old_keys = Vec::from_iter(later_keys.take_while(|key| key.starts_with(from)).cloned());
        let moved = Vec::from_iter(
            old_keys
                .iter()
                .filter_map(|key| self.spans.remove_entry(key)),
        );
        for (key, spans) in moved {
            self.spans.insert(to.extended(&key[from.len()..]).0, spans);
        }
    }

    /// Checks the file against the type `T`. Reports and drops each value of the wrong type, so
    /// that the rest deserializes, and warns of each key that `T` does not have.
    pub(crate) fn check_types<T: DeserializeOwned + JsonSchema>(
        &mut self,
        retired: &[RetiredKeys],
        report: &mut Report,
    ) {
        let unknown_keys = self.drop_invalid_values::<T>(report);
        if unknown_keys.is_empty() {
            return;
        }
        let names = schema::all_names::<T>();
        for key in unknown_keys {
            let inner = table::get(&self.table, &key).and_then(Value::as_table);
            if inner.is_some_and(Table::is_empty) {
                continue;
            }
            let name = key.last().map_or("", String::as_str);
            let why = match retired.iter().find(|keys| keys.contains(name)) {
                Some(keys) => format!(": {}", keys.reason),
                None if names.contains(name) => " under that table".to_owned(),
                None => did_you_mean(name, names.iter().map(String::as_str)).unwrap_or_default(),
            };
            report.no_effect(self.name_at(&key), why);
        }
    }

    /// Deserializes until that succeeds, since serde stops at the first error. Returns the keys
    /// that `T` ignores.
    fn drop_invalid_values<T: DeserializeOwned>(&mut self, report: &mut Report) -> Vec<Key> {
        loop {
            let mut unknown_keys = Vec::new();
            let mut record = |path: serde_ignored::Path| unknown_keys.push(key_of_ignored(&path));
            let values = Value::Table(self.table.clone());
            let source = serde_ignored::Deserializer::new(values, &mut record);
            let Err(error) = serde_path_to_error::deserialize::<_, T>(source) else {
                return unknown_keys;
            };
            let mut key = Key(error.path().iter().filter_map(key_part).collect());
            let (complaint, hint) = in_plain_words(error.inner().message());
            let at = self.value_at(&key);
            let message = format!("`{}` {complaint}", at.spelling);
            report.error(at, message, hint);
            // An item of a list cannot be removed alone, so the whole list goes.
            while !key.is_empty() && table::remove(&mut self.table, &key).is_none() {
                key.0.pop();
            }
            if key.is_empty() || report.is_full() {
                self.table.clear();
            }
            report.dropped_keys.push(key);
        }
    }

    /// Returns a top-level entry as the file has it, even if it has been taken out of `table`.
    pub(crate) fn original_entry(&self, name: &str) -> Option<(String, Value)> {
        self.file.text.parse::<Table>().ok()?.remove_entry(name)
    }

    /// Locates the key's value or, if it has none, the name of the table that lacks it.
    pub(super) fn value_at(&self, key: &Key) -> Location<'_> {
        let mut location = self.name_at(key);
        if let Some(spans) = self.spans.get(&key.0) {
            location.span = spans.value.clone();
        }
        location
    }

    /// Locates the key's name or, if it is missing, the name of the table that lacks it.
    pub(crate) fn name_at(&self, key: &Key) -> Location<'_> {
        let mut location = Location::nowhere(key.clone());
        location.file = Some(&self.file);
        for length in (0..=key.len()).rev() {
            if let Some(spans) = self.spans.get(&key[..length]) {
                location.spelling = spans.spelling.extended(&key[length..]);
                location.span = spans.name.clone();
                break;
            }
        }
        location
    }
}

/// Reports the first error of each line, since one slip often causes several.
fn report_syntax_errors(file: &SourceFile, errors: &[toml::de::Error], report: &mut Report) {
    let mut lines = BTreeSet::new();
    for error in errors.iter().take(1000) {
        let at = Location {
            file: Some(file),
            span: error.span().unwrap_or_default(),
            ..Location::default()
        };
        let line = at.line();
        if report.is_full() || !lines.insert(line) {
            continue;
        }
        let hint = if file.line(line).1.contains(['“', '”', '‘', '’']) {
            format!("Use straight quotes on line {line}.")
        } else {
            format!("Correct the TOML on line {line}.")
        };
        report.error(at, error.message(), hint);
    }
}

/// Records the position of everything inside `value`, which is at `key`.
fn record_spans(value: &DeValue, key: &Key, all: &mut BTreeMap<Vec<String>, Spans>) {
    let members = value.as_table().into_iter().flatten();
    let members = members.map(|(name, child)| (key.child(name.get_ref()), name.span(), child));
    let items = value.as_array().into_iter().flatten().enumerate();
    let items = items.map(|(index, child)| (key.child(index), child.span(), child));
    for (spelling, name, child) in members.chain(items) {
        record_spans(child.get_ref(), &spelling, all);
        let is_table = child.get_ref().is_table();
        let spans = Spans {
            value: if is_table { name.clone() } else { child.span() },
            name,
            spelling,
        };
        all.insert(spans.spelling.0.clone(), spans);
    }
}

fn key_part(segment: &Segment) -> Option<String> {
    match segment {
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Map { key } => Some(key.clone()),
        Segment::Enum { .. } | Segment::Unknown => None,
    }
}

fn key_of_ignored(path: &serde_ignored::Path) -> Key {
    use serde_ignored::Path;
    match path {
        Path::Root => Key::default(),
        Path::Seq { parent, index } => key_of_ignored(parent).child(index),
        Path::Map { parent, key } => key_of_ignored(parent).child(key),
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => key_of_ignored(parent),
    }
}

/// Rewords serde's message, which speaks of Rust's types. Returns the words that follow the key in
/// our message, and the hint.
fn in_plain_words(error: &str) -> (String, String) {
    let Some((found, wanted)) = error.rsplit_once(", expected ") else {
        return (format!("cannot be used: {error}"), "Correct it.".to_owned());
    };
    let wanted = match wanted {
        "u8" | "u32" | "u64" => "a whole number, 0 or more",
        "f64" => "a number",
        "a boolean" => "`true` or `false`",
        "a sequence" => "a list",
        _ if wanted.starts_with("a nonzero") => "a whole number, 1 or more",
        _ if wanted == "a map" || wanted.starts_with("struct ") => "a table",
        _ => wanted,
    };
    let found = match found.split_once(": ") {
        _ if found.starts_with("unknown variant") => found.replace("unknown variant", "cannot be"),
        Some((_, "map")) => "cannot be a table".to_owned(),
        Some((_, "sequence")) => "cannot be a list".to_owned(),
        Some((_, value)) => format!("cannot be the {value}"),
        None => format!("has an {found}"),
    };
    (found, format!("Use {wanted}."))
}
