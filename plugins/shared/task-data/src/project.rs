//! Reads what a file says besides its tasks: a title, a branch, gates and the project's context.

use std::collections::HashSet;

use crate::{Entry, Node, Reading, Remark, hierarchy, is_one_of, progress, task, words};

/// The keys under which a list is surely one of stories.
pub const STORY_LISTS: [&str; 3] = ["stories", "userStories", "tasks"];
/// Other keys under which a list is one of stories if its entries have statuses.
pub const OTHER_LISTS: [&str; 8] = [
    "features",
    "items",
    "issues",
    "tickets",
    "todos",
    "backlog",
    "workItems",
    "bugs",
];
/// The keys of lists whose entries each hold stories.
pub const GROUP_LISTS: [&str; 4] = ["phases", "milestones", "sprints", "epics"];
/// Top-level keys that say nothing about what to build.
const BOOKKEEPING: [&str; 10] = [
    "version",
    "schema",
    "$schema",
    "project",
    "branch",
    "branchName",
    "qualityGates",
    "createdAt",
    "updatedAt",
    "metadata",
];
/// The most bytes of one top-level value that go into a prompt.
const CONTEXT_LIMIT: usize = 8 << 10;

/// Reads a file whose top is `root`, and whose stories are `tasks`.
pub fn read(root: &Node, tasks: &[&Node]) -> Result<Reading, Remark> {
    let title = root.text_at(&["project", "name", "projectName", "title"]);
    let mut reading = Reading::new(title.unwrap_or_default());
    reading.backlog.branch = root.text_at(&["branchName"]).map(str::to_owned);
    for gate in root.items_at(&["qualityGates"]) {
        let command =
            gate.text()
                .or(gate.text_at(&["command", "cmd", "run", "text", "description"]));
        // A gate that is passed over in silence would let stories through unchecked.
        let unreadable = || Remark::at(gate, "a quality gate must be text, or have a `command`");
        reading
            .backlog
            .quality_gates
            .push(command.ok_or_else(unreadable)?.to_owned());
    }
    task::read_all(tasks, &mut reading)?;
    hierarchy::defer_dependents(&mut reading);
    for (list, unread) in other_lists(root, tasks) {
        let is_finished =
            |it: &&Node| progress::is_done(it) || progress::word(it).is_some_and(words::is_skipped);
        if is_one_of(&list.key, &GROUP_LISTS) || unread.iter().all(is_finished) {
            continue;
        }
        let key = &list.key;
        let text = format!(
            "`{key:.40}` looks like a second list of tasks, which would not be built; move them \
             to the first list, or else rename it to say that it is no work"
        );
        let has_flags = unread.iter().any(|it| !progress::flags(it).is_empty());
        if is_one_of(key, &STORY_LISTS) || (has_flags && is_one_of(key, &OTHER_LISTS)) {
            return Err(Remark::new(list.key_span.start, text));
        }
        if has_flags || is_one_of(key, &OTHER_LISTS) {
            let text =
                format!("`{key:.40}` is not built; if it has tasks, move them to the others");
            reading
                .warnings
                .push(Remark::new(list.key_span.start, text));
        }
    }
    Ok(reading)
}

/// Finds the lists, outside `tasks`, whose entries have a name and a status. Returns each list with
/// those entries.
pub fn other_lists<'a>(root: &'a Node, tasks: &[&Node]) -> Vec<(&'a Entry, Vec<&'a Node>)> {
    let taken: HashSet<usize> = tasks.iter().map(|task| task.span.start).collect();
    let is_free = |node: &&Node| !taken.contains(&node.span.start);
    let mut found = Vec::new();
    let mut pending = vec![root];
    while let Some(node) = pending.pop() {
        pending.extend(node.as_list().unwrap_or_default().iter().filter(is_free));
        for entry in node
            .entries()
            .iter()
            .filter(|it| !is_one_of(&it.key, &["qualityGates"]))
        {
            pending.push(&entry.node);
            let mut unread = entry.node.items();
            unread.retain(|it| {
                is_free(it)
                    && task::is_named(it)
                    && progress::is_stated(it)
                    && !holds_any(it, &taken)
            });
            if !unread.is_empty() {
                found.push((entry, unread));
            }
        }
    }
    found.sort_by_key(|(entry, _)| entry.key_span.start);
    found
}

/// Whether a map is a group of the tasks that start at these places.
fn holds_any(node: &Node, starts: &HashSet<usize>) -> bool {
    let lists = node
        .entries()
        .iter()
        .filter_map(|entry| entry.node.as_list());
    lists
        .flatten()
        .any(|child| starts.contains(&child.span.start) || holds_any(child, starts))
}

/// Returns a line for each key of `map` that describes the project, such as its overview, non-goals
/// and decisions. The key that holds `task` is not one.
pub fn context(source: &str, map: &Node, task: &Node) -> Vec<String> {
    let is_wanted = |entry: &&Entry| {
        !entry.node.is_blank()
            && !entry.node.span.contains(&task.span.start)
            && !is_one_of(&entry.key, &STORY_LISTS)
            && !is_one_of(&entry.key, &BOOKKEEPING)
    };
    let line = |entry: &Entry| {
        let compact = || Vec::from_iter(entry.node.shown(source).split_whitespace()).join(" ");
        let text = entry.node.text().map_or_else(compact, str::to_owned);
        let shown = &text[..text.floor_char_boundary(CONTEXT_LIMIT)];
        let rest = if shown.len() < text.len() {
            " [cut short: the backlog has the rest]"
        } else {
            ""
        };
        format!("{}: {shown}{rest}", entry.key)
    };
    map.entries().iter().filter(is_wanted).map(line).collect()
}
