//! All of a project's tasks, in Backlog.md's order.

use std::collections::HashMap;

use ralph_plugin_sdk::Status;
use ralph_task_data::{Reading, hierarchy};

use super::config::Config;
use super::task_file::TaskFile;

/// The directory of the tasks that are on the board.
pub(crate) const ACTIVE: &str = "tasks";
/// The directory to which finished tasks are moved.
pub(crate) const COMPLETED: &str = "completed";

/// A task, and its path in the project's backlog directory.
pub(crate) struct Card {
    pub path: String,
    pub task: TaskFile,
}

impl Card {
    pub(crate) fn parse(path: String, text: &str) -> Result<Self, String> {
        let task = TaskFile::parse(text).map_err(|error| error.locate_in(&path, text))?;
        Ok(Self { path, task })
    }

    /// Whether the task has been moved off the board, as finished.
    pub(crate) fn is_completed(&self) -> bool {
        self.path.starts_with(COMPLETED)
    }
}

/// An id, apart from letter case and leading zeros: `TASK-01.2` is `task` and `[1, 2]`.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct IdKey(String, Vec<u64>);

impl IdKey {
    pub(crate) fn of(id: &str) -> Self {
        let (prefix, number) = id.rsplit_once('-').unwrap_or(("", id));
        match number.split('.').map(str::parse).collect() {
            Ok(numbers) => Self(prefix.to_lowercase(), numbers),
            Err(_) => Self(id.to_lowercase(), Vec::new()),
        }
    }
}

/// Reads the tasks. Those of one priority go by their `ordinal`, and then by id.
pub(crate) fn read(mut cards: Vec<Card>, config: &Config) -> Result<Reading, String> {
    cards.sort_by_cached_key(|card| {
        let ordinal = card
            .task
            .front
            .text_at(&["ordinal"])
            .and_then(|it| it.parse::<f64>().ok());
        // The bits of a float that is not negative are in the order of its value.
        (
            ordinal.map_or(u64::MAX, |it| it.max(0.0).to_bits()),
            IdKey::of(card.task.id()),
        )
    });
    let ids: HashMap<_, _> = cards
        .iter()
        .map(|card| (IdKey::of(card.task.id()), card.task.id()))
        .collect();
    let mut reading = Reading::new("");
    let mut parents = Vec::new();
    for card in &cards {
        let task = &card.task;
        // A bare number has the prefix of the task that names it.
        let resolve = |id: &str| {
            let mut key = IdKey::of(id);
            if key.0.is_empty() {
                key.0 = IdKey::of(task.id()).0;
            }
            ids.get(&key).copied()
        };
        let story = task.story(config, &mut Vec::new());
        let mut story = story.map_err(|error| error.locate_in(&card.path, &task.text))?;
        if card.is_completed() {
            story.status = Status::Done;
        }
        for id in &mut story.depends_on {
            *id = resolve(id).unwrap_or(id).to_owned();
        }
        parents.push(
            task.front
                .text_at(&["parent_task_id", "parent"])
                .and_then(resolve),
        );
        reading.push(story, task.skipped().filter(|_| !card.is_completed()));
    }
    hierarchy::link(&mut reading.backlog.stories, &parents);
    hierarchy::defer_dependents(&mut reading);
    Ok(reading)
}
