//! Reads how far a task has come, and refuses to guess.

use ralph_plugin_sdk::Status;

use crate::{Entry, Node, Remark, is_one_of, task, words};

/// Flags of which any one says that a task is done.
pub(crate) const DONE_FLAGS: [&str; 11] = [
    "passes",
    "complete",
    "completed",
    "passed",
    "passing",
    "pass",
    "done",
    "finished",
    "isDone",
    "isComplete",
    "isCompleted",
];
/// Flags that may each be only a step on the way. They count if a task has no other status, and
/// then it is done when all of its own are set.
const STEP_FLAGS: [&str; 6] = [
    "implemented",
    "tested",
    "verified",
    "checked",
    "closed",
    "resolved",
];
/// Parts of other keys that seem to say that work has been done.
const DONE_STEMS: [&str; 11] = [
    "done",
    "passe",
    "complete",
    "finish",
    "implemented",
    "verified",
    "shipped",
    "merged",
    "built",
    "delivered",
    "fixed",
];
const REMEDY: &str = "give the task a `status` of `done` or `open`";

/// How far a task has come.
pub struct Progress<'a> {
    pub status: Status,
    /// The status as the file spells it, if it has a word for it.
    pub word: Option<&'a str>,
    /// The reason why the task is not to be built.
    pub skipped: Option<String>,
}

/// Returns the entry that is meant for a task's status word.
pub fn status_entry(task: &Node) -> Option<&Entry> {
    let is_status = |entry: &&Entry| entry.node.text().is_some_and(words::is_known);
    task.entry("status")
        .or_else(|| task.entry("state").filter(is_status))
}

/// Returns a task's status word.
pub fn word(task: &Node) -> Option<&str> {
    status_entry(task)?.node.text()
}

/// Returns the entries that say by a yes or a no whether a task is done.
pub fn flags(task: &Node) -> Vec<&Entry> {
    let find = |keys: &[&str]| {
        let entries = keys.iter().filter_map(|key| task.entry(key));
        Vec::from_iter(entries.filter(|entry| entry.node.flag().is_some()))
    };
    let flags = find(&DONE_FLAGS);
    if flags.is_empty() && word(task).is_none() {
        return find(&STEP_FLAGS);
    }
    flags
}

/// Whether a task has a status word or a flag.
pub fn is_stated(task: &Node) -> bool {
    word(task).is_some() || !flags(task).is_empty()
}

/// Whether a task says that it is done.
pub fn is_done(task: &Node) -> bool {
    match word(task) {
        Some(word) => words::status(word) == Status::Done,
        None => done_flag(task).is_some(),
    }
}

/// Returns the flag by which a task is done.
fn done_flag(task: &Node) -> Option<&Entry> {
    let flags = flags(task);
    let is_set = |entry: &&Entry| entry.node.flag() == Some(true);
    let set = flags.iter().copied().find(is_set)?;
    (is_one_of(&set.key, &DONE_FLAGS) || flags.iter().all(is_set)).then_some(set)
}

/// Reads a task's progress. It is an error if the task might be finished and would be built.
pub fn read<'a>(task: &'a Node, warnings: &mut Vec<Remark>) -> Result<Progress<'a>, Remark> {
    let entry = status_entry(task).filter(|entry| !entry.node.is_blank());
    let mut flagged = task
        .entries()
        .iter()
        .filter(|it| it.node.flag() == Some(true));
    let skip_flag = flagged.find(|entry| words::is_skipped(&entry.key));
    let mut skipped = skip_flag.map(|entry| entry.key.to_lowercase());
    let word = word(task);
    let mut status = match (entry, word) {
        (_, Some(word)) if words::is_skipped(word) => {
            skipped = Some(word.to_lowercase());
            Status::Open
        }
        (Some(entry), Some(word)) => read_word(task, entry, word, warnings)?,
        (Some(entry), None) => {
            let text = format!("`{}` is not a word; set it to `done` or `open`", entry.key);
            return Err(Remark::at(&entry.node, text));
        }
        (None, _) if is_done(task) => Status::Done,
        (None, _) => {
            check_unstated(task)?;
            Status::Open
        }
    };
    if status == Status::Open && task.is_set("blocked") {
        status = Status::Blocked;
    }
    Ok(Progress {
        status,
        word,
        skipped: skipped.filter(|_| status != Status::Done),
    })
}

fn read_word(
    task: &Node,
    entry: &Entry,
    word: &str,
    warnings: &mut Vec<Remark>,
) -> Result<Status, Remark> {
    let status = words::status(word);
    if status == Status::Unknown {
        warnings.push(unknown_word(&entry.node, word));
    }
    if status == Status::Open
        && let Some(flag) = done_flag(task)
    {
        let text = format!(
            "`{}` says that the task is done, but its status is `{word}`; make the two agree",
            flag.key
        );
        return Err(Remark::at(&flag.node, text));
    }
    Ok(status)
}

/// Says that a task waits for a person, because its status is not known.
pub fn unknown_word(node: &Node, word: &str) -> Remark {
    let text = format!(
        "the status `{word:.40}` is not understood, so the task waits for a person; \
         change it to the file's word for done or for open"
    );
    Remark::at(node, text)
}

/// Fails if a task that has no status word, and is about to count as open, seems to say otherwise.
fn check_unstated(task: &Node) -> Result<(), Remark> {
    let has_flag = flags(task).iter().any(|entry| !entry.node.is_blank());
    let is_suspect = |entry: &&Entry| {
        if has_flag {
            // Beside a flag that is understood, such a key may well hold a definition of done.
            return is_one_of(&entry.key, &["passes", "passed"]) && entry.node.flag().is_none();
        }
        looks_like_status(entry)
    };
    let mut entries = task.entries().iter().filter(|entry| !entry.node.is_blank());
    match entries.find(is_suspect) {
        Some(entry) => {
            let key = &entry.key;
            let text = format!("`{key:.40}` looks like a status, and is not understood; {REMEDY}");
            Err(Remark::new(entry.key_span.start, text))
        }
        None => Ok(()),
    }
}

fn looks_like_status(entry: &Entry) -> bool {
    let node = &entry.node;
    if is_one_of(&entry.key, &task::TITLES) || is_one_of(&entry.key, &["id"]) {
        return false;
    }
    // Sub-tasks or criteria, all of them ticked.
    if let Some(parts) = node.as_list() {
        return parts.iter().all(is_done);
    }
    // A status that is kept one level down, as in `"meta": {"done": true}`.
    if node.is_map() {
        return is_done(node) || is_one_of(&entry.key, &DONE_FLAGS);
    }
    if node.flag() == Some(false) {
        return false;
    }
    let text = node.text().unwrap_or_default();
    let is_date_or_count = text.starts_with(|first: char| first.is_ascii_digit());
    is_one_of(
        &entry.key,
        &["passes", "passed", "completed", "complete", "state"],
    ) || (entry.has_stem(&DONE_STEMS) && (node.flag().is_some() || is_date_or_count))
        || (entry.has_stem(&["progress", "percent"]) && text.starts_with("100"))
        || (is_one_of(&entry.key, &DONE_FLAGS) && !text.contains(' '))
        || words::status(text) == Status::Done
        || (entry.has_stem(&["stat"])
            && words::is_known(text)
            && words::status(text) != Status::Open)
}
