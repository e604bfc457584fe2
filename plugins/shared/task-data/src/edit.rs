//! Changes values in JSON or YAML, and no other byte.

use std::ops::Range;

use serde_json::Value as Json;

use crate::{Entry, Node};

/// The spellings of yes and no, each with its opposite.
const OPPOSITES: [(&str, &str); 7] = [
    ("true", "false"),
    ("True", "False"),
    ("TRUE", "FALSE"),
    ("yes", "no"),
    ("Yes", "No"),
    ("YES", "NO"),
    ("1", "0"),
];

/// Collects changes to the maps of one text. Each key may be changed once.
pub struct Editor<'a> {
    source: &'a str,
    edits: Vec<(Range<usize>, String)>,
}

impl<'a> Editor<'a> {
    /// Starts on the text from which the maps were parsed.
    pub fn new(source: &'a str) -> Self {
        Self {
            source,
            edits: Vec::new(),
        }
    }

    /// Sets a key. One that is missing goes after the last, laid out like it, unless it is null.
    pub fn set(&mut self, map: &Node, key: &str, value: impl Into<Json>) {
        let value = value.into();
        let is_block = !self.source[map.span.start..].starts_with('{');
        match (map.get(key), map.entries().last()) {
            (Some(old), _) => self.replace(old, &value, is_block),
            (None, _) if value.is_null() => {}
            (None, Some(last)) if is_block => self.add_line(last, key, &value),
            (None, last) => self.add_member(map, last, key, &value),
        }
    }

    /// Removes a key from a JSON object. A first key becomes null instead.
    pub fn remove(&mut self, map: &Node, key: &str) {
        let mut pairs = map.entries().windows(2);
        match pairs.rfind(|pair| pair[1].key == key) {
            Some([before, entry]) => {
                let span = before.node.span.end..entry.node.span.end;
                self.edits.push((span, String::new()));
            }
            _ => self.set(map, key, Json::Null),
        }
    }

    /// Returns the changed text.
    pub fn finish(mut self) -> String {
        self.edits.sort_by_key(|(span, _)| span.start);
        let mut edited = String::with_capacity(self.source.len());
        let mut copied = 0;
        for (span, text) in &self.edits {
            edited += &self.source[copied..span.start];
            edited += text;
            copied = span.end;
        }
        edited + &self.source[copied..]
    }

    fn replace(&mut self, old: &Node, value: &Json, is_block: bool) {
        let written = &self.source[old.span.clone()];
        let text = match value {
            Json::Bool(flag) if old.flag() == Some(*flag) => return,
            Json::String(text) if old.text() == Some(text) => return,
            Json::Bool(_) => opposite(written).unwrap_or_else(|| value.to_string()),
            _ if is_block => yaml_scalar(value, written),
            _ => value.to_string(),
        };
        let space = if written.is_empty() { " " } else { "" };
        self.edits
            .push((old.span.clone(), format!("{space}{text}")));
    }

    /// Adds a key to a map in braces.
    fn add_member(&mut self, map: &Node, last: Option<&Entry>, key: &str, value: &Json) {
        let Some(last) = last else {
            let at = map.span.start + 1;
            let is_first = self.edits.iter().all(|(span, _)| span.start != at);
            let comma = if is_first { "" } else { "," };
            return self
                .edits
                .push((at..at, format!("{comma}\"{key}\": {value}")));
        };
        let before = &self.source[..last.key_span.start];
        let gap = &before[before.trim_end().len()..];
        let indent = &gap[gap.rfind("\r\n").or(gap.rfind('\n')).unwrap_or(0)..];
        let colon = &self.source[last.key_span.end..last.node.span.start];
        let colon = if colon.trim() == ":" { colon } else { ": " };
        let at = last.node.span.end;
        self.edits
            .push((at..at, format!(",{indent}\"{key}\"{colon}{value}")));
    }

    /// Adds a key to an indented YAML map, on a line after its last entry.
    fn add_line(&mut self, last: &Entry, key: &str, value: &Json) {
        let start = last.key_span.start;
        let column = start - self.source[..start].rfind('\n').map_or(0, |end| end + 1);
        let rest = &self.source[last.node.span.end..];
        let at = last.node.span.end + rest.find(['\r', '\n']).unwrap_or(rest.len());
        let line_end = if self.source.contains("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        let value = yaml_scalar(value, "");
        self.edits
            .push((at..at, format!("{line_end}{:column$}{key}: {value}", "")));
    }
}

/// Returns the opposite of a yes or a no, in the same style and quotes.
fn opposite(written: &str) -> Option<String> {
    let word = written.trim_matches(['"', '\'']);
    let mut pairs = OPPOSITES
        .iter()
        .flat_map(|&(yes, no)| [(yes, no), (no, yes)]);
    let (_, other) = pairs.find(|(one, _)| *one == word)?;
    Some(written.replace(word, other))
}

/// Spells a value for YAML, in the quotes of the `old` one if it had any.
fn yaml_scalar(value: &Json, old: &str) -> String {
    let is_simple = |text: &&str| !old.starts_with('"') && !text.contains(char::is_control);
    let Some(text) = value.as_str().filter(is_simple) else {
        return value.to_string();
    };
    let is_plain = text.starts_with(char::is_alphabetic)
        && text
            .chars()
            .all(|it| it.is_alphanumeric() || " _-".contains(it))
        && !crate::is_one_of(text, &["true", "false", "null"]);
    if is_plain && !old.starts_with('\'') {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}
