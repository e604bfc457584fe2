//! A PRD's syntax tree, with the place of every value.

use jsonc_parser::ast::{Array, Object, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::story;

const LIST_KEYS: [&str; 4] = ["stories", "userStories", "user_stories", "tasks"];
/// Top-level keys that say nothing about what to build, in lower case and without separators.
const BOOKKEEPING: &str =
    "version schema project branch branchname qualitygates createdat updatedat metadata";
/// The most bytes of one top-level value that go into a prompt.
const CONTEXT_LIMIT: usize = 8 << 10;
const NESTING_LIMIT: usize = 128;

/// A parsed `prd.json`, whose values know their places in its text.
pub(crate) struct Document<'a> {
    pub source: &'a str,
    root: Value<'a>,
}

impl<'a> Document<'a> {
    pub(crate) fn parse(source: &'a str) -> Result<Self, String> {
        // Comments and trailing commas are how people type JSON. Anything looser is a mistake.
        let options = ParseOptions {
            allow_comments: true,
            allow_trailing_commas: true,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        let too_deep = || format!("it is nested deeper than the limit of {NESTING_LIMIT} levels");
        let parsed =
            parse_to_ast(source, &CollectOptions::default(), &options).map_err(|error| {
                let reason = error.kind().to_string();
                let reason = if reason.contains("nesting") {
                    too_deep()
                } else {
                    reason.to_lowercase()
                };
                format!(
                    "{}:{}: {reason}",
                    error.line_display(),
                    error.column_display()
                )
            })?;
        let document = Self {
            source,
            root: parsed.value.ok_or("it is empty")?,
        };
        if depth(&document.root) > NESTING_LIMIT {
            return Err(too_deep());
        }
        let no_list = || {
            format!(
                "it has no story list: an array, at the top or under `{}`",
                LIST_KEYS.join("`, `")
            )
        };
        let (_, list) = document.list().ok_or_else(no_list)?;
        match list
            .elements
            .iter()
            .find(|story| story.as_object().is_none())
        {
            Some(story) => Err(document.error_at(story, "a story must be an object")),
            None => Ok(document),
        }
    }

    /// Returns the list of stories and its key, which is empty for a top-level array.
    pub(crate) fn list(&self) -> Option<(&'static str, &Array<'a>)> {
        let under = |key: &'static str| Some((key, self.top_level(&[key])?.as_array()?));
        self.root
            .as_array()
            .map(|list| ("", list))
            .or_else(|| LIST_KEYS.into_iter().find_map(under))
    }

    pub(crate) fn top_level(&self, keys: &[&str]) -> Option<&Value<'a>> {
        story::value_at(self.root.as_object()?, keys)
    }

    /// Returns a line for each top-level key that describes the project, such as its overview,
    /// non-goals and decisions.
    pub(crate) fn context(&self) -> Vec<String> {
        let properties = self
            .root
            .as_object()
            .into_iter()
            .flat_map(|root| &root.properties);
        let described = properties.filter_map(|property| {
            let name = property.name.as_str();
            let plain = name.to_lowercase().replace(['_', '$', '-'], "");
            let written = &self.source[property.value.start()..property.value.end()];
            let text = story::text(&property.value)
                .unwrap_or_else(|| Vec::from_iter(written.split_whitespace()).join(" "));
            let is_wanted = !LIST_KEYS.contains(&name)
                && !BOOKKEEPING.split(' ').any(|it| it == plain)
                && !["null", "\"\"", "[]", "{}"].contains(&text.as_str());
            let shown = &text[..text.floor_char_boundary(CONTEXT_LIMIT)];
            let rest = if shown.len() < text.len() {
                " [cut short: the backlog has the rest]"
            } else {
                ""
            };
            is_wanted.then(|| format!("{name}: {shown}{rest}"))
        });
        described.collect()
    }

    pub(crate) fn stories(&self) -> impl Iterator<Item = &Object<'a>> {
        self.list()
            .into_iter()
            .flat_map(|(_, list)| &list.elements)
            .filter_map(Value::as_object)
    }

    pub(crate) fn story(&self, id: &str) -> Result<&Object<'a>, String> {
        let found = self
            .stories()
            .enumerate()
            .find(|(index, it)| story::id(*index, it) == id);
        found
            .map(|(_, story)| story)
            .ok_or_else(|| format!("it has no story `{id}`"))
    }

    /// Puts the line and column of `value` before an error's message.
    pub(crate) fn error_at(&self, value: &Value, message: &str) -> String {
        let before = &self.source[..value.start()];
        let column = before.chars().rev().take_while(|it| *it != '\n').count() + 1;
        format!("{}:{column}: {message}", before.matches('\n').count() + 1)
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(array) => 1 + array.elements.iter().map(depth).max().unwrap_or(0),
        Value::Object(object) => {
            1 + object
                .properties
                .iter()
                .map(|it| depth(&it.value))
                .max()
                .unwrap_or(0)
        }
        _ => 0,
    }
}
