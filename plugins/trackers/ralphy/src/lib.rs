//! Reads and edits ralphy's list of tasks, in YAML or JSON.

#[cfg(test)]
mod tests;

use ralph_plugin_sdk::{Backlog, StoryUpdate, Tracker, export_tracker, tracker_host};
use ralph_task_data::update::{self, Dialect};
use ralph_task_data::{Node, Reading, Remark, json, progress, project, task, yaml};
use serde_json::Value;

const GROUP: &str = "parallel_group";

struct Ralphy;

impl Tracker for Ralphy {
    fn read(_: &str, content: &str) -> Result<Option<Backlog>, String> {
        let reading = read(content, tracker_host::is_chosen());
        let reading = reading.map_err(|error| error.locate(content))?;
        Ok(reading.map(|it| it.report(content, tracker_host::arrange, tracker_host::warn)))
    }

    fn describe(content: &str, id: &str) -> Result<Value, String> {
        describe(content, id).map_err(|error| error.locate(content))
    }

    fn update(content: &str, id: &str, change: &StoryUpdate) -> Result<String, String> {
        update(content, id, change).map_err(|error| error.locate(content))
    }
}

export_tracker!(Ralphy);

fn is_json(content: &str) -> bool {
    content.trim_start().starts_with(['{', '[', '/'])
}

fn parse(content: &str) -> Result<Node, Remark> {
    if is_json(content) {
        json::parse(content)
    } else {
        yaml::parse(content)
    }
}

fn tasks(root: &Node) -> Result<Vec<&Node>, Remark> {
    let list = root.get("tasks").and_then(Node::as_list);
    Ok(list.ok_or("it has no list under `tasks`")?.iter().collect())
}

/// Whether a file's tasks are ralphy's. JSON needs more proof, since a PRD may have `tasks` too.
fn has_format(content: &str, root: &Node) -> bool {
    let tasks = tasks(root).unwrap_or_default();
    let any_has = |key: &str| tasks.iter().any(|task| task.get(key).is_some());
    if !is_json(content) {
        return any_has("title") || tasks.iter().any(|task| progress::is_stated(task));
    }
    any_has(GROUP)
        || (any_has("title") && any_has("completed") && !any_has("id") && root.entries().len() == 1)
}

fn read(content: &str, is_chosen: bool) -> Result<Option<Reading>, Remark> {
    let has_line = |start: &str| {
        content
            .lines()
            .any(|line| line.trim_start().starts_with(start))
    };
    let root = match parse(content) {
        Ok(root) if is_chosen || has_format(content, &root) => root,
        Err(error) if is_chosen || (has_line("tasks:") && content.contains("title:")) => {
            return Err(error);
        }
        _ => return Ok(None),
    };
    let tasks = tasks(&root)?;
    let mut reading = project::read(&root, &tasks)?;
    let groups = tasks
        .iter()
        .map(|task| group(task))
        .collect::<Result<Vec<_>, _>>()?;
    if groups.iter().any(Option::is_some) {
        for (placement, group) in reading.placements.iter_mut().zip(groups) {
            placement.stage = Some(group.unwrap_or(0));
        }
    }
    Ok(Some(reading))
}

fn group(task: &Node) -> Result<Option<u32>, Remark> {
    let Some(entry) = task.first_entry(&[GROUP]) else {
        return Ok(None);
    };
    let number = entry.node.text().and_then(|text| text.parse().ok());
    let error = || {
        Remark::at(
            &entry.node,
            format!("`{GROUP}` must be a whole number, from 0"),
        )
    };
    number.map(Some).ok_or_else(error)
}

fn describe(content: &str, id: &str) -> Result<Value, Remark> {
    let root = parse(content)?;
    let tasks = tasks(&root)?;
    let task = tasks[task::position(&tasks, id)?];
    let mut details = task::describe(content, task, &[GROUP]);
    details.context = project::context(content, &root, task);
    Ok(details.into())
}

fn update(content: &str, id: &str, change: &StoryUpdate) -> Result<String, Remark> {
    let root = parse(content)?;
    let tasks = tasks(&root)?;
    let task = tasks[task::position(&tasks, id)?];
    Ok(update::apply(
        content,
        &tasks,
        task,
        change,
        Dialect::Flag("completed"),
    ))
}
