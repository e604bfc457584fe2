//! For a plugin that is both a tracker and a work source: its tracker's types as a source's.

use ralph_plugin_sdk::service::ProgramOutput;
use ralph_plugin_sdk::{Item, ItemStatus, ItemUpdate, Page, Status, StoryUpdate};

use crate::Reading;

const STATUSES: [(Status, ItemStatus); 6] = [
    (Status::Open, ItemStatus::Open),
    (Status::InProgress, ItemStatus::InProgress),
    (Status::Done, ItemStatus::Done),
    (Status::Blocked, ItemStatus::Blocked),
    (Status::NeedsReview, ItemStatus::NeedsReview),
    (Status::InDesign, ItemStatus::InDesign),
];

/// Returns a backlog's stories as the only page of a work source.
pub fn page(reading: Reading) -> Page {
    let stories = reading.backlog.stories.into_iter().zip(reading.placements);
    let items = stories.map(|(story, placement)| {
        let known = STATUSES.iter().find(|(status, _)| *status == story.status);
        let status = known.map_or(ItemStatus::Unknown, |(_, status)| *status);
        let unknown = story
            .word
            .as_ref()
            .filter(|_| story.status == Status::Unknown);
        let unknown = unknown.map(|word| format!("the status `{word:.40}` is not understood"));
        Item {
            id: story.id,
            title: story.title,
            status: if placement.skipped.is_some() {
                ItemStatus::Skipped
            } else {
                status
            },
            word: story.word,
            reason: placement.skipped.or(story.reason).or(unknown),
            priority: story.priority,
            depends_on: story.depends_on,
        }
    });
    Page {
        items: items.collect(),
        next: None,
    }
}

/// Returns a work source's update as a tracker's.
pub fn story_update(update: &ItemUpdate) -> StoryUpdate {
    let known = STATUSES.iter().find(|(_, status)| *status == update.status);
    StoryUpdate {
        status: known.map_or(Status::Unknown, |(status, _)| *status),
        word: update.word.clone(),
        reason: update.reason.clone(),
        at: update.at.clone(),
    }
}

/// Returns the update that claims an item.
pub fn claim(at: &str) -> StoryUpdate {
    StoryUpdate {
        status: Status::InProgress,
        word: None,
        reason: None,
        at: at.to_owned(),
    }
}

/// Whether a work source's settings let it use its tool's command, as they do by default.
pub fn uses_command(settings: &serde_json::Value) -> Result<bool, String> {
    let setting = settings.get("use_command");
    let setting = setting.map_or(Some(true), serde_json::Value::as_bool);
    setting.ok_or_else(|| "the setting `use_command` must be true or false".to_owned())
}

/// Returns what a tool's command has printed, or an error with its complaint if it has failed.
pub fn stdout(plugin: &str, command: &str, output: ProgramOutput) -> Result<String, String> {
    if output.succeeded {
        return Ok(output.stdout);
    }
    let complaint = format!("{}{}", output.stderr, output.stdout);
    Err(format!(
        "`{command}` failed: {:.1000}\nMend that, or set `use_command = false` under \
         `[trackers.{plugin}]` to work on the files instead",
        complaint.trim()
    ))
}
