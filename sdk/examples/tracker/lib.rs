//! A tracker: it reads and edits one format of backlog. It is given the text, and ralph saves it.

use ralph_plugin_sdk::{Backlog, Status, Story, StoryUpdate, Tracker, export_tracker, terms_hash};
use serde_json::{Value, json};

const WORDS: [(&str, Status); 3] = [
    ("open", Status::Open),
    ("done", Status::Done),
    ("blocked", Status::Blocked),
];

struct Tasks;

/// A line's status, id and title.
fn parts(line: &str) -> Option<(&str, &str, &str)> {
    let (word, rest) = line.split_once(' ')?;
    rest.split_once(' ').map(|(id, title)| (word, id, title))
}

impl Tracker for Tasks {
    fn read(file_name: &str, content: &str) -> Result<Option<Backlog>, String> {
        let story = |(word, id, title): (&str, &str, &str)| Story {
            id: id.to_owned(),
            title: title.to_owned(),
            status: WORDS
                .iter()
                .find(|it| it.0 == word)
                .map_or(Status::Unknown, |it| it.1),
            word: Some(word.to_owned()),
            reason: None,
            priority: None,
            depends_on: Vec::new(),
            started_at: None,
            terms: terms_hash(&title),
        };
        Ok(file_name.strip_suffix(".tasks").map(|title| Backlog {
            title: title.to_owned(),
            branch: None,
            quality_gates: Vec::new(),
            stories: content.lines().filter_map(parts).map(story).collect(),
        }))
    }

    fn describe(content: &str, id: &str) -> Result<Value, String> {
        let found = content.lines().filter_map(parts).find(|it| it.1 == id);
        found
            .map(|it| json!({"description": it.2}))
            .ok_or_else(|| format!("there is no task `{id}`"))
    }

    fn update(content: &str, id: &str, update: &StoryUpdate) -> Result<String, String> {
        let new = WORDS.iter().find(|it| it.1 == update.status);
        let change = |line: &str| match (parts(line), new) {
            (Some((word, found, _)), Some((new, _))) if found == id => line.replacen(word, new, 1),
            _ => line.to_owned(),
        };
        Ok(content.split_inclusive('\n').map(change).collect())
    }
}

export_tracker!(Tasks);
