//! Changes one story in the file's own dialect, and no other byte.

use std::ops::Range;

use jsonc_parser::ast::Object;
use jsonc_parser::common::Ranged;
use ralph_plugin_sdk::{Status, StoryUpdate};
use serde_json::{Value, json};

use super::document::Document;
use super::story::{self, DONE_FLAGS, REASONS, TIMES, property};

/// Returns the document's text with `story` updated. The other stories show which keys and
/// spellings the file uses.
pub(crate) fn apply(document: &Document, story: &Object, update: &StoryUpdate) -> String {
    let anyone_has = |key: &str| document.stories().any(|it| property(it, key).is_some());
    let list_key = document.list().map_or("", |(key, _)| key);
    let flags: Vec<_> = DONE_FLAGS
        .into_iter()
        .filter(|key| anyone_has(key))
        .collect();
    // Other tools refuse a `status` in their files, even in one that has no flag yet.
    let has_words = anyone_has("status") || (flags.is_empty() && list_key != "userStories");
    let is_done = update.status == Status::Done;

    let mut changes: Vec<(&str, Value)> = Vec::new();
    changes.extend(
        flags
            .iter()
            .filter(|key| property(story, key).is_some())
            .map(|key| (*key, json!(is_done))),
    );
    if !has_words {
        if is_done && changes.is_empty() {
            changes.push((flags.first().unwrap_or(&DONE_FLAGS[0]), json!(true)));
        }
        return splice(document.source, story, &changes);
    }

    let words: Vec<_> = document
        .stories()
        .filter_map(|it| story::text_at(it, &["status"]))
        .collect();
    let has_hyphens = anyone_has(REASONS[1]) || words.iter().any(|word| word.contains('-'));
    let in_use = words
        .iter()
        .find(|word| story::status(word) == update.status);
    let word = update.word.as_ref().or(in_use).cloned();
    changes.push((
        "status",
        json!(word.unwrap_or_else(|| spelling(update.status, has_hyphens))),
    ));
    if let Some(reason) = &update.reason {
        changes.push((REASONS[usize::from(has_hyphens)], json!(reason)));
    }

    // A story that is done no longer has a reason to be blocked.
    if is_done && update.reason.is_none() {
        changes.push((REASONS[0], Value::Null));
    }
    let is_timed = list_key == "stories"
        && !has_hyphens
        && document.top_level(&["qualityGates", "version"]).is_some();
    if is_timed || TIMES.iter().any(|key| anyone_has(key)) {
        let [started, completed, updated] = TIMES;
        let time_if = |applies: bool| json!(applies.then_some(&update.at));
        if !is_done {
            changes.push((started, time_if(update.status == Status::InProgress)));
        }
        changes.extend([(completed, time_if(is_done)), (updated, time_if(true))]);
    }
    splice(document.source, story, &changes)
}

/// Returns the word for a status that no story in the file has yet.
fn spelling(status: Status, has_hyphens: bool) -> String {
    let word = match status {
        Status::Open => "open",
        Status::InProgress => "in_progress",
        Status::Done => "done",
        Status::Blocked | Status::Unknown => "blocked",
        Status::ToRevise => "to_revise",
        Status::NeedsReview => "needs_review",
        Status::InDesign => "in_design",
    };
    if has_hyphens {
        word.replace('_', "-")
    } else {
        word.to_owned()
    }
}

/// Replaces the values that are there. New keys go after the last, laid out like it.
fn splice(source: &str, story: &Object, changes: &[(&str, Value)]) -> String {
    let last = story.properties.last();
    let (indent, colon) = last.map_or(("", ": "), |last| {
        let before = &source[..last.start()];
        let gap = &before[before.trim_end().len()..];
        let line_end = gap.rfind("\r\n").or(gap.rfind('\n'));
        let colon = &source[last.name.end()..last.value.start()];
        (
            &gap[line_end.unwrap_or(0)..],
            if colon.trim() == ":" { colon } else { ": " },
        )
    });

    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    let mut added = String::new();
    for (key, value) in changes {
        match property(story, key) {
            Some(old) => edits.push((old.start()..old.end(), value.to_string())),
            None if value.is_null() => {}
            None => {
                let comma = if last.is_some() || !added.is_empty() {
                    ","
                } else {
                    ""
                };
                added += &format!("{comma}{indent}\"{key}\"{colon}{value}");
            }
        }
    }
    let end = last.map_or(story.start() + 1, |last| last.value.end());
    edits.push((end..end, added));
    edits.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));

    let mut edited = source.to_owned();
    for (range, text) in edits {
        edited.replace_range(range, &text);
    }
    edited
}
