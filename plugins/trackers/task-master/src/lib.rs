//! Reads and edits Task Master's `tasks.json`. A task is a story, and its sub-tasks are its parts.

mod order;
mod tag;
#[cfg(test)]
mod tests;

use ralph_plugin_sdk::{
    Backlog, Status, StoryUpdate, Tracker, export_tracker, terms_hash, tracker_host,
};
use ralph_task_data::{Editor, Reading, Remark, hierarchy, json, progress, project, task};
use serde_json::Value;

use self::order::{is_left, subtasks};
use self::tag::Surroundings;

struct TaskMaster;

impl Tracker for TaskMaster {
    fn read(_: &str, content: &str) -> Result<Option<Backlog>, String> {
        let reading = read(content, &surroundings()?).map_err(|error| error.locate(content))?;
        Ok(reading.map(|reading| {
            tracker_host::resume_in_progress();
            reading.report(content, tracker_host::arrange, tracker_host::warn)
        }))
    }

    fn describe(content: &str, id: &str) -> Result<Value, String> {
        describe(content, id, &surroundings()?).map_err(|error| error.locate(content))
    }

    fn update(content: &str, id: &str, change: &StoryUpdate) -> Result<String, String> {
        update(content, id, change, &surroundings()?).map_err(|error| error.locate(content))
    }
}

export_tracker!(TaskMaster);

fn surroundings() -> Result<Surroundings, String> {
    let settings: Value = serde_json::from_str(&tracker_host::settings()).unwrap_or_default();
    let tag = settings
        .get("tag")
        .map(|tag| tag.as_str().ok_or("the setting `tag` must be text"));
    Ok(Surroundings {
        is_ours: tracker_host::is_chosen() || tracker_host::path().contains(".taskmaster/"),
        tag: tag.transpose()?.map(str::to_owned),
        state: tracker_host::companion("../state.json"),
    })
}

fn read(content: &str, around: &Surroundings) -> Result<Option<Reading>, Remark> {
    let root = match json::parse(content) {
        Ok(root) if around.is_ours || tag::has_format(&root) => root,
        Err(error) if around.is_ours || content.contains("\"testStrategy\"") => return Err(error),
        _ => return Ok(None),
    };
    let list = tag::in_use(&root, around)?;
    let mut reading = project::read(list.holder, &list.tasks)?;
    if let Some(tag) = list.tag {
        reading.backlog.title = format!("Tag {tag}");
    }
    let stories = &mut reading.backlog.stories;
    for (task, story) in list.tasks.iter().zip(stories.iter_mut()) {
        for subtask in subtasks(task) {
            progress::read(subtask, &mut reading.warnings)?;
        }
        let parts = Vec::from_iter(subtasks(task).iter().map(|it| it.text_at(&task::TITLES)));
        story.terms = terms_hash(&(story.terms, task.text_at(&["testStrategy"]), parts));
    }
    order::rank(&list.tasks, stories);
    order::lift_dependencies(&list.tasks, stories);
    hierarchy::defer_dependents(&mut reading);
    Ok(Some(reading))
}

fn describe(content: &str, id: &str, around: &Surroundings) -> Result<Value, Remark> {
    let root = json::parse(content)?;
    let list = tag::in_use(&root, around)?;
    let task = list.tasks[task::position(&list.tasks, id)?];
    let mut details = task::describe(content, task, &["subtasks"]);
    details.context = project::context(content, list.holder, task);
    for (index, subtask) in subtasks(task).iter().enumerate() {
        let title = subtask
            .text_at(&task::TITLES)
            .unwrap_or(subtask.shown(content));
        let name = format!("Sub-task {id}.{}", task::id(index, subtask));
        if is_left(subtask) {
            details.criteria.push(format!("{name}: {title}"));
        }
        let status = progress::word(subtask).unwrap_or("pending");
        let part = task::describe(content, subtask, &["parentTaskId", "parentId"]);
        let after = subtask.items_at(&["dependencies"]).into_iter();
        let mut lines = vec![format!("{name} ({status}): {title}")];
        lines.extend(after.map(|it| format!("after: {}", it.shown(content))));
        lines.extend(
            part.description
                .into_iter()
                .chain(part.criteria)
                .chain(part.extra),
        );
        details.extra.push(lines.join("\n  "));
    }
    Ok(details.into())
}

fn update(
    content: &str,
    id: &str,
    change: &StoryUpdate,
    around: &Surroundings,
) -> Result<String, Remark> {
    let root = json::parse(content)?;
    let list = tag::in_use(&root, around)?;
    let task = list.tasks[task::position(&list.tasks, id)?];
    let word = change.word.as_deref().unwrap_or(match change.status {
        Status::Open | Status::ToRevise => "pending",
        Status::InProgress => "in-progress",
        Status::Done => "done",
        Status::NeedsReview => "review",
        Status::Blocked | Status::InDesign | Status::Unknown => "blocked",
    });
    let mut editor = Editor::new(content);
    editor.set(task, "status", word);
    if task.get("updatedAt").is_some() {
        editor.set(task, "updatedAt", change.at.as_str());
    }
    // A status that is only being put back says nothing new about the sub-tasks.
    if change.status == Status::Done && change.word.is_none() {
        for subtask in subtasks(task)
            .iter()
            .filter(|it| it.is_map() && is_left(it))
        {
            editor.set(subtask, "status", "done");
        }
    }
    Ok(editor.finish())
}
