//! Reads and edits `prd.json`, in each of its dialects.

mod document;
mod story;
mod update;

use ralph_plugin_sdk::{Backlog, StoryUpdate, Tracker, export_tracker};
use serde_json::Value;

use self::document::Document;

struct PrdJson;

impl Tracker for PrdJson {
    fn read(file_name: &str, content: &str) -> Result<Option<Backlog>, String> {
        let name = file_name.to_ascii_lowercase();
        let is_json = name.contains(".json")
            || (!name.ends_with(".md") && content.trim_start().starts_with(['{', '[']));
        if !is_json {
            return Ok(None);
        }
        let document = Document::parse(content)?;
        let title = document
            .top_level(&["project", "name", "projectName", "title"])
            .and_then(story::text);
        let gates = story::items(document.top_level(&["qualityGates", "quality_gates"]));
        let gate = |gate| {
            story::text(gate).or_else(|| {
                story::text_at(
                    gate.as_object()?,
                    &["command", "cmd", "run", "text", "description"],
                )
            })
        };
        // A gate that is passed over in silence would let stories through unchecked.
        let unreadable =
            |value| document.error_at(value, "a quality gate must be text, or have a `command`");
        Ok(Some(Backlog {
            title: title.unwrap_or_default(),
            branch: document
                .top_level(&["branchName", "branch_name"])
                .and_then(story::text),
            quality_gates: gates
                .map(|it| gate(it).ok_or_else(|| unreadable(it)))
                .collect::<Result<_, _>>()?,
            stories: document
                .stories()
                .enumerate()
                .map(|(index, it)| story::read(index, it))
                .collect(),
        }))
    }

    fn describe(content: &str, id: &str) -> Result<Value, String> {
        let document = Document::parse(content)?;
        let mut details = story::describe(content, document.story(id)?);
        details["context"] = document.context().into();
        Ok(details)
    }

    fn update(content: &str, id: &str, change: &StoryUpdate) -> Result<String, String> {
        let document = Document::parse(content)?;
        Ok(update::apply(&document, document.story(id)?, change))
    }
}

export_tracker!(PrdJson);
