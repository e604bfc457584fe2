//! Reads which tasks wait for which, under any of the usual keys.

use std::collections::{HashMap, HashSet};

use ralph_plugin_sdk::Story;

use crate::{Entry, Node, Remark, is_one_of};

/// Keys whose every value is a task that must be done first.
pub const DEPENDENCIES: [&str; 5] = ["dependsOn", "dependencies", "blockedBy", "depends", "deps"];
/// Keys that may hold prose, such as "Node 22". Only the ids of tasks in them are dependencies.
const PREREQUISITES: [&str; 7] = [
    "requires",
    "prerequisites",
    "needs",
    "after",
    "predecessors",
    "blockers",
    "waitsFor",
];
/// Keys that name the tasks that wait for this one.
const DEPENDENTS: [&str; 5] = ["blocks", "blocking", "unblocks", "dependents", "requiredBy"];
/// Parts of other keys that seem to put tasks in order.
const STEMS: [&str; 7] = [
    "depend", "prereq", "block", "wait", "after", "before", "preced",
];

/// Gives each story the dependencies of its task.
pub(crate) fn link(tasks: &[&Node], stories: &mut [Story]) -> Result<(), Remark> {
    let ids = stories.iter().map(|story| story.id.clone());
    let positions: HashMap<String, usize> = ids.zip(0..).collect();
    for (index, task) in tasks.iter().enumerate() {
        for entry in task.entries() {
            let known = || {
                let ids = entry.node.items().into_iter().filter_map(reference);
                ids.filter_map(|id| positions.get_key_value(id))
            };
            if is_one_of(&entry.key, &DEPENDENCIES) {
                stories[index].depends_on.extend(references(entry)?);
            } else if is_one_of(&entry.key, &PREREQUISITES) {
                stories[index]
                    .depends_on
                    .extend(known().map(|(id, _)| id.clone()));
            } else if is_one_of(&entry.key, &DEPENDENTS) {
                let id = stories[index].id.clone();
                for (_, &dependent) in known() {
                    stories[dependent].depends_on.push(id.clone());
                }
            } else if entry.has_stem(&STEMS)
                && !entry.has_stem(&["reason", "count"])
                && let Some((id, _)) = known().next()
                // A lone number is more often an amount, such as seconds to wait.
                && (entry.node.as_list().is_some() || id.parse::<f64>().is_err())
            {
                let text = format!(
                    "`{:.40}` looks like a dependency on `{id:.40}`, and is not understood; \
                     rename it to `dependsOn` if it is one, and else to `related`",
                    entry.key
                );
                return Err(Remark::new(entry.key_span.start, text));
            }
        }
    }
    for story in stories {
        let mut seen = HashSet::new();
        story.depends_on.retain(|id| seen.insert(id.clone()));
    }
    Ok(())
}

fn reference(node: &Node) -> Option<&str> {
    node.text().or_else(|| node.text_at(&["id"]))
}

fn references(entry: &Entry) -> Result<Vec<String>, Remark> {
    let read = |item: &Node| {
        reference(item).map(str::to_owned).ok_or_else(|| {
            let key = &entry.key;
            Remark::at(
                item,
                format!("this value of `{key}` is not understood; write a task's id"),
            )
        })
    };
    if let Some(id) = entry.node.text_at(&["id"]) {
        return Ok(vec![id.to_owned()]);
    }
    entry.node.items().into_iter().map(read).collect()
}
