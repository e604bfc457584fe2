//! Layers of TOML, merged, with the place that each key came from.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use ralph_model::{Diagnostic, Manifest};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use crate::files::{self, did_you_mean};
use crate::report::{Report, Spot};
use crate::schema;

/// The way to a value. An item of a list goes by its index.
pub(crate) type Key = Vec<String>;

macro_rules! key {
    ($($part:expr),* $(,)?) => { vec![$($part.to_string()),*] };
}
pub(crate) use key;

pub(crate) fn within(table: &Key, name: impl ToString) -> Key {
    [table.clone(), key![name]].concat()
}

pub(crate) const BUNDLED: &str = "(bundled)";

#[derive(Debug, Clone)]
struct Place {
    /// The key as the file has it.
    spelling: Key,
    name: Range<usize>,
    value: Range<usize>,
}

/// One file.
#[derive(Debug, Clone)]
pub(crate) struct Layer {
    pub name: String,
    pub table: Table,
    text: String,
    lines: Vec<usize>,
    places: BTreeMap<Key, Place>,
}

impl Layer {
    /// `None` if there is no such file, or it is no TOML.
    pub(crate) fn read(path: &Path, report: &mut Report) -> Result<Option<Self>, Diagnostic> {
        let here = std::env::current_dir().unwrap_or_default();
        let name = path
            .strip_prefix(here)
            .unwrap_or(path)
            .display()
            .to_string();
        Ok(files::read_text(path)?.and_then(|text| Self::parse(name, text, report)))
    }

    pub(crate) fn parse(name: String, text: String, report: &mut Report) -> Option<Self> {
        let (parsed, mut errors) = DeTable::parse_recoverable(&text);
        let table = text.parse().map_err(|error| errors.insert(0, error)).ok();
        // One slip often makes several errors on its line.
        let (lines, mut seen): (Vec<_>, _) = (
            [0].into_iter()
                .chain(text.match_indices('\n').map(|(at, _)| at + 1))
                .collect(),
            BTreeSet::new(),
        );
        for error in errors.iter().take(1000) {
            let spot = Spot {
                key: Vec::new(),
                sought: Vec::new(),
                file: &name,
                text: &text,
                lines: &lines,
                span: error.span().unwrap_or_default(),
            };
            let line = if report.is_full() { break } else { spot.line() };
            let hint = match text[lines[line - 1]..].lines().next() {
                Some(it) if it.contains(['“', '”', '‘', '’']) => {
                    format!("Use straight quotes on line {line}.")
                }
                _ => format!("Correct the TOML on line {line}."),
            };
            if seen.insert(line) {
                report.fault(spot, error.message(), hint);
            }
        }
        let mut places = BTreeMap::new();
        note_places(&DeValue::Table(parsed.into_inner()), &[], &mut places);
        Some(Self {
            name,
            table: table?,
            text,
            lines,
            places,
        })
    }

    /// For a key that has two spellings. It is laid over what `to` has.
    pub(crate) fn move_key(&mut self, from: &Key, to: &Key) {
        let Some(value) = remove(&mut self.table, from) else {
            return;
        };
        if let Value::Table(table) = to.iter().rev().fold(value, |it, name| {
            Table::from_iter([(name.clone(), it)]).into()
        }) {
            files::merge(&mut self.table, table);
        }
        let moved: Vec<_> = self
            .places
            .range(from.clone()..)
            .map(|(key, _)| key.clone())
            .take_while(|it| it.starts_with(from))
            .collect();
        let moved: Vec<_> = moved
            .iter()
            .filter_map(|it| self.places.remove_entry(it))
            .collect();
        self.places.extend(
            moved
                .into_iter()
                .map(|(key, place)| ([to, &key[from.len()..]].concat(), place)),
        );
    }

    /// Takes out each value that a `T` cannot have, and warns of each key that it does not know.
    /// `retired` says why a key of another tool's has no effect here.
    pub(crate) fn fit<T: DeserializeOwned + JsonSchema>(
        &mut self,
        retired: fn(&str) -> Option<&'static str>,
        report: &mut Report,
    ) {
        let mut unknown = Vec::new();
        loop {
            unknown.clear();
            let mut note = |path: serde_ignored::Path| unknown.push(key_of(&path));
            let source =
                serde_ignored::Deserializer::new(Value::Table(self.table.clone()), &mut note);
            let Err(error) = serde_path_to_error::deserialize::<_, T>(source) else {
                break;
            };
            let part = |segment: &Segment| match segment {
                Segment::Seq { index } => Some(index.to_string()),
                Segment::Map { key } => Some(key.clone()),
                Segment::Enum { .. } | Segment::Unknown => None,
            };
            let mut key: Key = error.path().iter().filter_map(part).collect();
            let (message, hint) = in_plain_words(error.inner().message());
            let spot = self.spot(&key, |it| &it.value);
            let message = format!("`{}` {message}", spot.key.join("."));
            report.fault(spot, message, hint);
            // Without one of its items, the others of a list would not be found again.
            while remove(&mut self.table, &key).is_none() && key.pop().is_some() {}
            if key.is_empty() || report.is_full() {
                self.table.clear();
            }
            report.mark_broken(key);
        }
        let names = if unknown.is_empty() {
            BTreeSet::new()
        } else {
            schema::key_names::<T>()
        };
        for key in unknown {
            let last = key.last().map_or("", String::as_str);
            let why = match retired(last) {
                _ if get(&self.table, &key)
                    .and_then(Value::as_table)
                    .is_some_and(Table::is_empty) =>
                {
                    continue;
                }
                Some(why) => format!(": {why}"),
                None if names.contains(last) => " under that table".to_owned(),
                None => did_you_mean(last, names.iter().map(String::as_str)).unwrap_or_default(),
            };
            report.no_effect(self.spot(&key, |it| &it.name), &why);
        }
    }

    /// A top-level entry as the file has it, even if it has been taken out of `table`.
    pub(crate) fn written(&self, name: &str) -> Option<(String, Value)> {
        self.text.parse::<Table>().ok()?.remove_entry(name)
    }

    pub(crate) fn name_at(&self, key: &Key) -> Spot<'_> {
        self.spot(key, |it| &it.name)
    }

    fn spot(&self, key: &Key, part: fn(&Place) -> &Range<usize>) -> Spot<'_> {
        let found = (0..=key.len())
            .rev()
            .find_map(|length| Some((self.places.get(&key[..length])?, length)));
        let (spelling, span) = match found {
            Some((place, length)) if length == key.len() => {
                (place.spelling.clone(), part(place).clone())
            }
            Some((place, length)) => (
                [&place.spelling, &key[length..]].concat(),
                place.name.clone(),
            ),
            None => (key.clone(), 0..0),
        };
        Spot {
            key: spelling,
            sought: key.clone(),
            file: &self.name,
            text: &self.text,
            lines: &self.lines,
            span,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Document {
    /// Lowest first.
    pub layers: Vec<Layer>,
    pub table: Table,
}

impl Document {
    pub(crate) fn bundled(text: &str) -> Self {
        let mut document = Self::default();
        document.add_bundled(text);
        document
    }

    pub(crate) fn add_bundled(&mut self, text: &str) {
        Layer::parse(BUNDLED.to_owned(), text.to_owned(), &mut Report::default())
            .into_iter()
            .for_each(|it| self.add(it));
    }

    pub(crate) fn add(&mut self, layer: Layer) {
        files::merge(&mut self.table, layer.table.clone());
        self.layers.push(layer);
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        remove(&mut self.table, key);
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&Value> {
        get(&self.table, key)
    }

    /// The layers that have this key, by their numbers.
    pub(crate) fn layers_with(&self, key: &Key) -> Vec<usize> {
        (0..self.layers.len())
            .filter(|it| self.layers[*it].places.contains_key(key))
            .collect()
    }

    pub(crate) fn is_users(&self, key: &Key) -> bool {
        self.layers_with(key)
            .into_iter()
            .any(|it| self.layers[it].name != BUNDLED)
    }

    /// Warns of each of `keys`, in the table at `key`, that its plugin is known not to read.
    pub(crate) fn check_options<'a>(
        &self,
        key: &Key,
        keys: impl Iterator<Item = &'a String>,
        plugin: Option<&Manifest>,
        report: &mut Report,
    ) {
        let Some((plugin, options)) = plugin.and_then(|it| Some((&it.name, it.options.as_ref()?)))
        else {
            return;
        };
        for name in keys.filter(|it| !options.contains(it)) {
            let hint = did_you_mean(name, options.iter().map(String::as_str));
            let why = hint.unwrap_or_else(|| format!(": plugin `{plugin}` has no such setting"));
            report.no_effect(self.name_at(within(key, name)), &why);
        }
    }

    /// The key's value or, if it has none, the name of the table that lacks it.
    pub(crate) fn at(&self, key: Key) -> Spot<'_> {
        self.spot(key, |it| &it.value)
    }

    pub(crate) fn name_at(&self, key: Key) -> Spot<'_> {
        self.spot(key, |it| &it.name)
    }

    fn spot(&self, key: Key, part: fn(&Place) -> &Range<usize>) -> Spot<'_> {
        let holder = |length: usize| {
            self.layers
                .iter()
                .rfind(|it| it.places.contains_key(&key[..length]))
        };
        match (1..=key.len())
            .rev()
            .find_map(holder)
            .or(self.layers.last())
        {
            Some(layer) => layer.spot(&key, part),
            None => Spot::nowhere(key),
        }
    }
}

fn note_places(value: &DeValue, key: &[String], places: &mut BTreeMap<Key, Place>) {
    let members = value
        .as_table()
        .into_iter()
        .flatten()
        .map(|(name, it)| (name.get_ref().to_string(), name.span(), it));
    let items = value
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(|(index, it)| (index.to_string(), it.span(), it));
    for (part, name, child) in members.chain(items) {
        let key = [key, &[part]].concat();
        note_places(child.get_ref(), &key, places);
        let value = if child.get_ref().is_table() {
            name.clone()
        } else {
            child.span()
        };
        places.insert(
            key.clone(),
            Place {
                spelling: key,
                name,
                value,
            },
        );
    }
}

fn get<'a>(table: &'a Table, key: &[String]) -> Option<&'a Value> {
    let (first, rest) = key.split_first()?;
    rest.iter().try_fold(table.get(first)?, |it, part| {
        it.get(part).or_else(|| it.get(part.parse::<usize>().ok()?))
    })
}

/// Only from a table.
fn remove(table: &mut Table, key: &[String]) -> Option<Value> {
    let (last, parents) = key.split_last()?;
    let Some((first, rest)) = parents.split_first() else {
        return table.remove(last);
    };
    let parent = rest
        .iter()
        .try_fold(table.get_mut(first)?, |it, part| match it {
            Value::Array(items) => items.get_mut(part.parse::<usize>().ok()?),
            other => other.get_mut(part),
        });
    parent?.as_table_mut()?.remove(last)
}

fn key_of(path: &serde_ignored::Path) -> Key {
    use serde_ignored::Path::*;
    match path {
        Root => Vec::new(),
        Seq { parent, index } => [key_of(parent), key![index]].concat(),
        Map { parent, key } => [key_of(parent), key![key]].concat(),
        Some { parent } | NewtypeStruct { parent } | NewtypeVariant { parent } => key_of(parent),
    }
}

/// What follows the key in a message, and the remedy.
fn in_plain_words(error: &str) -> (String, String) {
    let Some((found, wanted)) = error.rsplit_once(", expected ") else {
        return (format!("cannot be used: {error}"), "Correct it.".to_owned());
    };
    let wanted = match wanted {
        "u8" | "u32" | "u64" => "a whole number, 0 or more",
        "f64" => "a number",
        "a boolean" => "`true` or `false`",
        "a sequence" => "a list",
        it if it.starts_with("a nonzero") => "a whole number, 1 or more",
        it if it == "a map" || it.starts_with("struct ") => "a table",
        other => other,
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
