//! Changes one task's status in the file's own keys and words.

use ralph_plugin_sdk::{Status, StoryUpdate};
use serde_json::Value as Json;

use crate::{Editor, Node, progress, words};

pub(crate) const REASONS: [&str; 2] = ["blockedReason", "status_reason"];
pub(crate) const TIMES: [&str; 3] = ["startedAt", "completedAt", "updatedAt"];

/// How to write to a file whose tasks do not show it.
#[derive(Clone, Copy)]
pub enum Dialect<'a> {
    /// With this flag. Other tools refuse a `status` in their files.
    Flag(&'a str),
    /// With a `status`.
    Words,
    /// With a `status`, and the times at which it changed.
    TimedWords,
}

/// Returns the text with `task` updated. The other tasks show which keys and words the file uses.
pub fn apply(
    source: &str,
    tasks: &[&Node],
    task: &Node,
    update: &StoryUpdate,
    dialect: Dialect,
) -> String {
    let mut editor = Editor::new(source);
    let is_done = update.status == Status::Done;
    let flags = progress::flags(task);
    let was_done = progress::is_done(task);
    // While a task is not done, its flags for the steps on the way stay as they are.
    let is_partly_done = progress::word(task).is_none() && !was_done && !is_done;
    for flag in flags.iter().filter(|_| !is_partly_done) {
        editor.set(task, &flag.key, is_done);
    }
    if task
        .get("blocked")
        .is_some_and(|it| it.flag().is_some() && !it.is_blank())
    {
        editor.set(task, "blocked", update.status == Status::Blocked);
    }

    let in_use = tasks
        .iter()
        .find_map(|it| progress::flags(it).first().copied());
    let flag = match dialect {
        Dialect::Flag(key) => Some(key),
        _ => None,
    };
    let flag = in_use.map(|entry| entry.key.as_str()).or(flag);
    let entry = progress::status_entry(task)
        .or_else(|| tasks.iter().find_map(|it| progress::status_entry(it)));
    match (entry, flag) {
        (None, Some(flag)) if is_done && flags.is_empty() => editor.set(task, flag, true),
        (None, Some(_)) => {}
        _ => {
            let key = entry.map_or("status", |entry| &entry.key);
            let changes = word_changes(tasks, task, update, dialect, key);
            for (key, value) in changes {
                editor.set(task, key, value);
            }
        }
    }
    editor.finish()
}

/// Returns the changes for a file that has words for statuses, under `key`.
fn word_changes<'a>(
    tasks: &[&Node],
    task: &Node,
    update: &StoryUpdate,
    dialect: Dialect,
    key: &'a str,
) -> Vec<(&'a str, Json)> {
    let anyone_has = |key: &str| tasks.iter().any(|it| it.get(key).is_some());
    let is_done = update.status == Status::Done;
    let all_words = Vec::from_iter(tasks.iter().filter_map(|it| progress::word(it)));
    let has_hyphens = anyone_has(REASONS[1]) || all_words.iter().any(|word| word.contains('-'));
    let mut in_use = progress::word(task).into_iter().chain(all_words);
    let word = update
        .word
        .as_deref()
        .or(in_use.find(|word| words::status(word) == update.status));
    let word = word.map_or_else(|| spelling(update.status, has_hyphens), str::to_owned);

    let mut changes = vec![(key, word.into())];
    match &update.reason {
        Some(reason) => changes.push((REASONS[usize::from(has_hyphens)], reason.as_str().into())),
        // A story that is done no longer has a reason to be blocked.
        None if is_done => changes.push((REASONS[0], Json::Null)),
        None => {}
    }
    let is_timed = matches!(dialect, Dialect::TimedWords) && !has_hyphens;
    // The times are added only to a file that spells their keys as they are written here.
    let mut keys = tasks.iter().flat_map(|it| it.entries());
    if is_timed || keys.any(|entry| TIMES.contains(&entry.key.as_str())) {
        let [started, completed, updated] = TIMES;
        let time_if = |applies: bool| Json::from(applies.then_some(update.at.as_str()));
        if !is_done {
            changes.push((started, time_if(update.status == Status::InProgress)));
        }
        changes.extend([(completed, time_if(is_done)), (updated, time_if(true))]);
    }
    changes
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
    word.replace('_', if has_hyphens { "-" } else { "_" })
}
