//! The story that a plugin's test gives it.

use ralph_model::Story;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

/// What a test says of the story.
#[derive(Clone, Default)]
pub(super) enum StoryChoice {
    /// The test says nothing, so its plugin must not ask.
    #[default]
    Unsaid,
    /// There is no story, as in a pipeline or a loop.
    Absent,
    Given(Box<ScriptedStory>),
}

/// A story, with what a tracker would tell of it.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScriptedStory {
    id: String,
    title: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    criteria: Vec<String>,
    #[serde(default)]
    context: Vec<String>,
    #[serde(default)]
    extra: Map<String, Value>,
    #[serde(default)]
    depends_on: Vec<String>,
    /// The text of the story's own file.
    file: Option<String>,
}

impl<'de> Deserialize<'de> for StoryChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bool(false) => Ok(Self::Absent),
            table @ Value::Object(_) => serde_json::from_value(table)
                .map(Self::Given)
                .map_err(D::Error::custom),
            _ => Err(D::Error::custom("expected a table or `false`")),
        }
    }
}

impl StoryChoice {
    /// Returns the story and its details, as a build would have them.
    pub(super) fn in_hand(&self) -> Option<(Story, Value)> {
        let Self::Given(given) = self else {
            return None;
        };
        let story = json!({
            "id": given.id,
            "title": given.title,
            "status": "open",
            "depends_on": given.depends_on,
        });
        let details = json!({
            "description": given.description,
            "criteria": given.criteria,
            "context": given.context,
            "extra": given.extra,
            "status": "in_progress",
            "depends_on": given.depends_on,
            "file": given.file,
            "backlog": "/project/prd.json",
        });
        Some((serde_json::from_value(story).ok()?, details))
    }
}
