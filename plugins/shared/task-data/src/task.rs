//! Reads a list of tasks, each a map with the keys that people give them.

use std::ptr;

use ralph_plugin_sdk::{Story, terms_hash};
use serde_json::{Value as Json, json};

use crate::update::{REASONS, TIMES};
use crate::{DEPENDENCIES, Entry, Node, Reading, Remark, dependencies, is_one_of, progress, words};

/// The keys that can give a task its title.
pub const TITLES: [&str; 8] = [
    "title",
    "name",
    "description",
    "task",
    "story",
    "feature",
    "summary",
    "text",
];
const CRITERIA: [&str; 3] = ["acceptanceCriteria", "acceptance", "steps"];

/// Adds a story to an empty backlog for each task.
pub fn read_all(tasks: &[&Node], reading: &mut Reading) -> Result<(), Remark> {
    for (index, task) in tasks.iter().enumerate() {
        if !task.is_map() {
            return Err(Remark::at(
                task,
                "a story must be an object, with a `title`",
            ));
        }
        let progress = progress::read(task, &mut reading.warnings)?;
        let criteria = Vec::from_iter(task.items_at(&CRITERIA).into_iter().map(criterion));
        let story = Story {
            id: id(index, task),
            title: task.text_at(&TITLES).unwrap_or_default().to_owned(),
            status: progress.status,
            word: progress.word.map(str::to_owned),
            reason: task.text_at(&REASONS).map(str::to_owned),
            priority: task.text_at(&["priority"]).and_then(words::priority),
            depends_on: Vec::new(),
            started_at: task.text_at(&["startedAt"]).map(str::to_owned),
            terms: terms_hash(&(
                task.text_at(&["description"]),
                task.text_at(&["details"]),
                criteria,
            )),
        };
        reading.push(story, progress.skipped);
    }
    dependencies::link(tasks, &mut reading.backlog.stories)
}

/// Returns a task's id. One that has none is known by its place in the list, from 1.
pub fn id(index: usize, task: &Node) -> String {
    task.text_at(&["id"])
        .map_or_else(|| (index + 1).to_string(), str::to_owned)
}

/// Returns the place in the list of the task that has this id.
pub fn position(tasks: &[&Node], wanted: &str) -> Result<usize, Remark> {
    let mut ids = tasks
        .iter()
        .enumerate()
        .map(|(index, task)| id(index, task));
    let found = ids.position(|id| id == wanted);
    found.ok_or_else(|| format!("it has no story `{wanted}`").into())
}

/// Whether a map has an id or a title, as a task would.
pub fn is_named(task: &Node) -> bool {
    task.text_at(&["id"]).or(task.text_at(&TITLES)).is_some()
}

/// What a prompt needs of a task.
#[derive(Debug, Default)]
pub struct Details {
    pub description: Option<String>,
    pub criteria: Vec<String>,
    /// All else that the task says, a line or a paragraph for each key.
    pub extra: Vec<String>,
    /// What the file says of the whole project.
    pub context: Vec<String>,
}

impl From<Details> for Json {
    fn from(details: Details) -> Self {
        json!({
            "description": details.description,
            "criteria": details.criteria,
            "extra": details.extra,
            "context": details.context,
        })
    }
}

/// Describes a task. Every key that is not bookkeeping or among `left_out` is in the result.
pub fn describe(source: &str, task: &Node, left_out: &[&str]) -> Details {
    let criteria = task.first_entry(&CRITERIA);
    let flags = progress::flags(task);
    let is_shown_elsewhere = |entry: &Entry| {
        let key = &entry.key;
        (is_one_of(key, &["id", "title", "description"]) && entry.node.text().is_some())
            || [&["status", "priority"], &TIMES[..], &DEPENDENCIES, left_out]
                .iter()
                .any(|keys| is_one_of(key, keys))
            || flags
                .iter()
                .chain(&criteria)
                .any(|used| ptr::eq(*used, entry))
    };
    let others = task
        .entries()
        .iter()
        .filter(|it| !is_shown_elsewhere(it) && !it.node.is_blank());
    let criteria = task.items_at(&CRITERIA).into_iter();
    Details {
        description: task.text_at(&["description"]).map(str::to_owned),
        criteria: criteria
            .map(|it| criterion(it).unwrap_or(it.shown(source)).to_owned())
            .collect(),
        extra: others
            .map(|it| format!("{}: {}", it.key, it.node.shown(source)))
            .collect(),
        context: Vec::new(),
    }
}

fn criterion(node: &Node) -> Option<&str> {
    node.text().or_else(|| node.text_at(&["text"]))
}
