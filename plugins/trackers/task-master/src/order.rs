//! Puts tasks in the order in which `task-master next` would offer them.

use std::collections::{HashMap, HashSet};

use ralph_plugin_sdk::{Status, Story};
use ralph_task_data::{Node, progress, words};

/// Returns a task's sub-tasks.
pub(crate) fn subtasks(task: &Node) -> &[Node] {
    task.get("subtasks")
        .and_then(Node::as_list)
        .unwrap_or_default()
}

/// Whether a sub-task is still to be done.
pub(crate) fn is_left(subtask: &Node) -> bool {
    !progress::is_done(subtask) && !progress::word(subtask).is_some_and(words::is_skipped)
}

/// Turns each dependency on a sub-task of another task, such as `12.3`, into one on that task,
/// since a task is built whole.
pub(crate) fn lift_dependencies(tasks: &[&Node], stories: &mut [Story]) {
    let mut owners = HashMap::new();
    for (task, story) in tasks.iter().zip(&*stories) {
        let ids = subtasks(task)
            .iter()
            .filter_map(|subtask| subtask.text_at(&["id"]));
        owners.extend(ids.map(|id| (format!("{}.{id}", story.id), story.id.clone())));
    }
    for (task, story) in tasks.iter().zip(stories) {
        let of_subtasks = subtasks(task)
            .iter()
            .flat_map(|it| it.items_at(&["dependencies"]));
        let of_subtasks = of_subtasks.filter_map(|id| owners.get(id.text()?));
        let own = story
            .depends_on
            .iter()
            .map(|id| owners.get(id).unwrap_or(id));
        let mut seen = HashSet::from([&story.id]);
        let all = Vec::from_iter(own.chain(of_subtasks).filter(|id| seen.insert(id)).cloned());
        story.depends_on = all;
    }
}

/// Gives each story its rank as its priority: by its level, then the fewest dependencies, then its
/// id. A task in progress that has sub-tasks left goes before all others.
pub(crate) fn rank(tasks: &[&Node], stories: &mut [Story]) {
    const MEDIUM: f64 = 2.0;
    let mut order = Vec::from_iter(0..stories.len());
    let key = |index: usize| {
        let story = &stories[index];
        (story.depends_on.len(), story.id.parse().unwrap_or(u64::MAX))
    };
    let level = |index: usize| stories[index].priority.unwrap_or(MEDIUM);
    order.sort_by(|&a, &b| {
        level(a)
            .total_cmp(&level(b))
            .then_with(|| key(a).cmp(&key(b)))
    });
    let count = stories.len() as f64;
    for (index, rank) in order.into_iter().zip(1..) {
        let story = &mut stories[index];
        let is_begun =
            story.status == Status::InProgress && subtasks(tasks[index]).iter().any(is_left);
        story.priority = Some(f64::from(rank) - if is_begun { count } else { 0.0 });
    }
}
