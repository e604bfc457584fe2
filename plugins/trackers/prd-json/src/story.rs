//! Reads a story in any dialect of `prd.json`.

use jsonc_parser::ast::{Object, Value};
use jsonc_parser::common::Ranged;
use ralph_plugin_sdk::{Status, Story, terms_hash};
use serde_json::json;

pub(crate) const DONE_FLAGS: [&str; 3] = ["passes", "complete", "completed"];
pub(crate) const REASONS: [&str; 2] = ["blockedReason", "status_reason"];
pub(crate) const TIMES: [&str; 3] = ["startedAt", "completedAt", "updatedAt"];
const DEPENDENCIES: [&str; 3] = ["dependsOn", "dependencies", "depends_on"];
const CRITERIA: [&str; 4] = [
    "acceptanceCriteria",
    "acceptance_criteria",
    "acceptance",
    "steps",
];

pub(crate) fn read(index: usize, story: &Object) -> Story {
    let word = text_at(story, &["status"]);
    let is_flagged = DONE_FLAGS.iter().any(|key| match value_at(story, &[key]) {
        Some(Value::BooleanLit(flag)) => flag.value,
        other => other
            .and_then(text)
            .is_some_and(|it| it.eq_ignore_ascii_case("true")),
    });
    let dependency = |it| text(it).or_else(|| text_at(it.as_object()?, &["id"]));
    Story {
        id: id(index, story),
        title: text_at(story, &["title", "name", "description"]).unwrap_or_default(),
        status: word.as_deref().map_or(
            if is_flagged {
                Status::Done
            } else {
                Status::Open
            },
            status,
        ),
        word,
        reason: text_at(story, &REASONS),
        priority: text_at(story, &["priority"]).and_then(|it| priority(&it)),
        depends_on: items(value_at(story, &DEPENDENCIES))
            .filter_map(dependency)
            .collect(),
        started_at: text_at(story, &["startedAt"]),
        terms: terms_hash(&(
            text_at(story, &["description"]),
            items(value_at(story, &CRITERIA))
                .map(|it| text(it).or_else(|| text_at(it.as_object()?, &["text"])))
                .collect::<Vec<_>>(),
        )),
    }
}

/// Returns a story's id. One that has none is known by its place in the list, from 1.
pub(crate) fn id(index: usize, story: &Object) -> String {
    text_at(story, &["id"]).unwrap_or_else(|| (index + 1).to_string())
}

pub(crate) fn status(word: &str) -> Status {
    match word.to_lowercase().replace(['-', ' '], "_").as_str() {
        "done" | "complete" | "completed" => Status::Done,
        "open" | "todo" | "to_do" | "pending" => Status::Open,
        "in_progress" => Status::InProgress,
        "to_revise" => Status::ToRevise,
        "needs_review" => Status::NeedsReview,
        "in_design" => Status::InDesign,
        "blocked" => Status::Blocked,
        _ => Status::Unknown,
    }
}

/// Parses a priority that is a number, a level such as `high`, or a code such as `P1`.
fn priority(word: &str) -> Option<f64> {
    let word = word.to_ascii_lowercase();
    let level = ["critical", "high", "medium", "low"]
        .into_iter()
        .zip(0..)
        .find(|(name, _)| *name == word);
    let numbered = || {
        word.strip_prefix('p')?
            .split(|it: char| !it.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    let plain = word.parse().ok().filter(|number: &f64| number.is_finite());
    plain
        .or(level.map(|(_, number)| f64::from(number)))
        .or_else(numbered)
}

/// Returns what a prompt needs of a story. Keys that are not known go into `extra`.
pub(crate) fn describe(source: &str, story: &Object) -> serde_json::Value {
    let as_written = |value: &Value| {
        text(value).unwrap_or_else(|| source[value.start()..value.end()].to_owned())
    };
    let criterion = |value: &Value| {
        let text = value.as_object().and_then(|it| text_at(it, &["text"]));
        text.unwrap_or_else(|| as_written(value))
    };
    let known = [
        &["id", "title", "description", "status", "priority"][..],
        &DONE_FLAGS,
        &TIMES,
        &DEPENDENCIES,
        &CRITERIA,
    ]
    .concat();
    let is_blank = |value: &Value| matches!(as_written(value).as_str(), "null" | "\"\"" | "[]");
    let others = story
        .properties
        .iter()
        .filter(|it| !known.contains(&it.name.as_str()) && !is_blank(&it.value));
    let extra = others.map(|it| format!("{}: {}", it.name.as_str(), as_written(&it.value)));
    json!({
        "description": text_at(story, &["description"]),
        "criteria": Vec::from_iter(items(value_at(story, &CRITERIA)).map(criterion)),
        "extra": Vec::from_iter(extra),
    })
}

/// Returns the value of the first of `keys` that is there and is not null.
pub(crate) fn value_at<'a, 'b>(object: &'b Object<'a>, keys: &[&str]) -> Option<&'b Value<'a>> {
    keys.iter()
        .filter_map(|key| property(object, key))
        .find(|it| !matches!(it, Value::NullKeyword(_)))
}

/// Returns the value of `key`. Of a repeated key the last counts, as in most readers of JSON.
pub(crate) fn property<'a, 'b>(object: &'b Object<'a>, key: &str) -> Option<&'b Value<'a>> {
    object
        .properties
        .iter()
        .rfind(|it| it.name.as_str() == key)
        .map(|it| &it.value)
}

pub(crate) fn text_at(object: &Object, keys: &[&str]) -> Option<String> {
    keys.iter().find_map(|key| text(property(object, key)?))
}

/// Returns the text of a number, or of a string that is not blank.
pub(crate) fn text(value: &Value) -> Option<String> {
    match value {
        Value::StringLit(string) => {
            Some(string.value.trim().to_owned()).filter(|it| !it.is_empty())
        }
        Value::NumberLit(number) => Some(number.value.to_owned()),
        _ => None,
    }
}

/// Lists the items of an array, the values of an object, or a lone value.
pub(crate) fn items<'a, 'b>(value: Option<&'b Value<'a>>) -> impl Iterator<Item = &'b Value<'a>> {
    match value {
        Some(Value::Array(array)) => array.elements.iter().collect(),
        Some(Value::Object(table)) => table.properties.iter().map(|it| &it.value).collect(),
        other => Vec::from_iter(other),
    }
    .into_iter()
}
