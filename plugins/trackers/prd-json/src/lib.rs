//! Reads and edits `prd.json`, in each of its dialects.

mod layout;
#[cfg(test)]
mod tests;

use ralph_plugin_sdk::{Backlog, Status, StoryUpdate, Tracker, export_tracker, tracker_host};
use ralph_task_data::update::{self, Dialect};
use ralph_task_data::{Node, Reading, Remark, is_one_of, json, progress, project, task, words};
use serde_json::Value;

use self::layout::Layout;

struct PrdJson;

impl Tracker for PrdJson {
    fn read(file_name: &str, content: &str) -> Result<Option<Backlog>, String> {
        let name = file_name.to_ascii_lowercase();
        let is_chosen = tracker_host::is_chosen();
        let is_json = (name.contains(".json") && !name.ends_with(".jsonl"))
            || (!name.ends_with(".md") && !name.ends_with(".jsonl") && starts_like_json(content));
        if !is_json && !is_chosen {
            return Ok(None);
        }
        let reading = read(content, is_chosen).map_err(|error| error.locate(content))?;
        Ok(reading.map(|it| it.report(content, tracker_host::arrange, tracker_host::warn)))
    }

    fn describe(content: &str, id: &str) -> Result<Value, String> {
        describe(content, id).map_err(|error| error.locate(content))
    }

    fn update(content: &str, id: &str, change: &StoryUpdate) -> Result<String, String> {
        update(content, id, change).map_err(|error| error.locate(content))
    }
}

export_tracker!(PrdJson);

/// Whether a text starts with an object, or with an array that is not a heading such as `[table]`.
fn starts_like_json(content: &str) -> bool {
    content
        .trim_start_matches(|it: char| it == '[' || it.is_whitespace())
        .starts_with(['{', '/'])
}

fn layout(root: &Node) -> Result<Layout<'_>, Remark> {
    let error = "it has no story list: an array, at the top or under `stories`, `userStories`, \
                 `tasks` or `features`, or `phases` that each have one";
    Layout::of(root)?.ok_or(error.into())
}

fn read(content: &str, is_chosen: bool) -> Result<Option<Reading>, Remark> {
    let root = json::parse(content)?;
    let found = if is_chosen {
        Some(layout(&root)?)
    } else {
        Layout::of(&root)?
    };
    let is_story = |node: &&Node| task::is_named(node) || progress::is_stated(node);
    let is_backlog = |layout: &Layout| {
        is_chosen
            || is_one_of(layout.key, &["stories", "userStories"])
            || layout.tasks.iter().any(is_story)
            || layout.tasks.iter().all(|node| node.is_blank())
    };
    let Some(layout) = found.filter(is_backlog) else {
        return Ok(None);
    };
    let mut reading = project::read(&root, &layout.tasks)?;
    for (index, place) in layout.places.iter().enumerate() {
        let placement = &mut reading.placements[index];
        placement.stage = place.stage;
        let mut group_words = place
            .groups
            .iter()
            .filter_map(|group| progress::word(group));
        if reading.backlog.stories[index].status != Status::Done
            && let Some(word) = group_words.find(|word| words::is_skipped(word))
        {
            placement.skipped = Some(format!("in a group that is {word}"));
        }
    }
    Ok(Some(reading))
}

fn describe(content: &str, id: &str) -> Result<Value, Remark> {
    let root = json::parse(content)?;
    let layout = layout(&root)?;
    let index = task::position(&layout.tasks, id)?;
    let story = layout.tasks[index];
    let mut details = task::describe(content, story, &[]);
    details.context = project::context(content, &root, story);
    for group in &layout.places[index].groups {
        let about = project::context(content, group, story).join("; ");
        details.extra.push(format!("Part of: {about}"));
    }
    Ok(details.into())
}

fn update(content: &str, id: &str, change: &StoryUpdate) -> Result<String, Remark> {
    let root = json::parse(content)?;
    let layout = layout(&root)?;
    let story = layout.tasks[task::position(&layout.tasks, id)?];
    let is_present = |key: &&str| root.entries().iter().any(|entry| entry.key == *key);
    let dialect = match layout.key {
        "userStories" | "features" => Dialect::Flag("passes"),
        "stories" if ["qualityGates", "version"].iter().any(is_present) => Dialect::TimedWords,
        _ => Dialect::Words,
    };
    Ok(update::apply(
        content,
        &layout.tasks,
        story,
        change,
        dialect,
    ))
}
