//! A tree of JSON or YAML, with the place of every value.

use std::ops::Range;

/// The most levels to which lists and maps may be nested.
pub(crate) const NESTING_LIMIT: usize = 128;

/// A value, and the bytes of the text that spell it.
#[derive(Debug)]
pub struct Node {
    pub span: Range<usize>,
    pub value: Value,
}

/// What a [`Node`] holds.
#[derive(Debug)]
pub enum Value {
    Null,
    /// A string, or a number as it is written.
    Text(String),
    Bool(bool),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

/// A key of a map, and its value.
#[derive(Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Range<usize>,
    pub node: Node,
}

impl Node {
    /// Returns the entries of a map. Any other value has none.
    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// Returns the elements, if this is a list.
    pub fn as_list(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(elements) => Some(elements),
            _ => None,
        }
    }

    /// Whether this is a map.
    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    /// Whether this is null, or an empty text, list or map.
    pub fn is_blank(&self) -> bool {
        match &self.value {
            Value::Null => true,
            Value::Text(text) => text.trim().is_empty(),
            Value::Bool(_) => false,
            Value::List(elements) => elements.is_empty(),
            Value::Map(entries) => entries.is_empty(),
        }
    }

    /// Finds a key, in any letter case and with any separators. Of a repeated key the last counts,
    /// as in most readers of JSON.
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        let entries = self.entries();
        let exact = entries.iter().rfind(|entry| entry.key == key);
        exact.or_else(|| entries.iter().rfind(|entry| is_one_of(&entry.key, &[key])))
    }

    /// Finds the first of `keys` whose value is not blank.
    pub fn first_entry(&self, keys: &[&str]) -> Option<&Entry> {
        let mut entries = keys.iter().filter_map(|key| self.entry(key));
        entries.find(|entry| !entry.node.is_blank())
    }

    /// Returns the value of a key.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.node)
    }

    /// Returns the text of a number, or of a string that is not blank.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text.trim()).filter(|text| !text.is_empty()),
            _ => None,
        }
    }

    /// Returns the text under the first of `keys` that has some.
    pub fn text_at(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.get(key)?.text())
    }

    /// Reads a yes or a no, in any of the usual spellings. A blank value is a no.
    pub fn flag(&self) -> Option<bool> {
        match &self.value {
            Value::Bool(flag) => Some(*flag),
            Value::List(_) | Value::Map(_) => None,
            _ => match self.text().map(str::to_ascii_lowercase).as_deref() {
                Some("true" | "yes" | "1") => Some(true),
                Some("false" | "no" | "0") | None => Some(false),
                Some(_) => None,
            },
        }
    }

    /// Whether the value of a key is a yes.
    pub fn is_set(&self, key: &str) -> bool {
        self.get(key).and_then(Node::flag) == Some(true)
    }

    /// Lists the elements of a list, the values of a map, or a lone value, but for blank ones.
    pub fn items(&self) -> Vec<&Node> {
        let mut items = match &self.value {
            Value::List(elements) => elements.iter().collect(),
            Value::Map(entries) => entries.iter().map(|entry| &entry.node).collect(),
            _ => vec![self],
        };
        items.retain(|item| !item.is_blank());
        items
    }

    /// Lists the [`items`](Self::items) under the first of `keys` that has some.
    pub fn items_at(&self, keys: &[&str]) -> Vec<&Node> {
        let entry = self.first_entry(keys);
        entry.map(|entry| entry.node.items()).unwrap_or_default()
    }

    /// Returns a text as it is, and any other value as `source` spells it.
    pub fn shown<'a>(&'a self, source: &'a str) -> &'a str {
        self.text().unwrap_or(&source[self.span.clone()])
    }
}

impl Entry {
    /// Whether the key, in lower case, contains one of `stems`.
    pub(crate) fn has_stem(&self, stems: &[&str]) -> bool {
        let key = self.key.to_ascii_lowercase();
        stems.iter().any(|stem| key.contains(stem))
    }
}

/// Whether `word` is one of `words`, apart from letter case and separators.
pub fn is_one_of(word: &str, words: &[&str]) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = u8> {
        let bytes = word.bytes().map(|byte| byte.to_ascii_lowercase());
        bytes.filter(|byte| !matches!(byte, b'_' | b'-' | b' ' | b'\''))
    }
    words.iter().any(|other| letters(word).eq(letters(other)))
}
