//! Reads and ticks a Markdown checklist, such as ralphy's `PRD.md` or a `fix_plan.md`.
//!
//! Each outermost `- [ ]` is a story, and what is indented under it describes it.

#[cfg(test)]
mod tests;

use std::collections::HashSet;

use ralph_markdown_tasks::{Document, Format, Kind, Line, Markdown, Rules, number, unread_boxes};
use ralph_plugin_sdk::export_tracker;

const PRIORITIES: [&str; 4] = ["critical", "high", "medium", "low"];

struct Checklist;

impl Format for Checklist {
    const RULES: Rules = Rules {
        split_id: |text| colon_id(text).or_else(|| bold_id(text)),
        is_plan: false,
        ..Rules::PLAN
    };

    fn recognises(_path: &str, lines: &[Line]) -> bool {
        let has_box = |line: &Line| line.checkbox().is_some() || line.text.starts_with("- [ ]");
        lines.iter().any(has_box) || unread_boxes(lines).next().is_some()
    }

    fn find_tasks(document: &mut Document) -> Result<(), String> {
        if let Some(line) = unread_boxes(&document.lines).next() {
            return Err(line.message(
                "looks like a task, but is no list item with a box. Start its line with `- [ ]`, \
                 or remove its box",
            ));
        }
        document.read_lists()?;
        drop_bold_ids_that_repeat(document);
        read_headings(document);
        Ok(())
    }
}

/// Splits a title such as `US-12: Log in` into its id and the rest.
fn colon_id(text: &str) -> Option<(&str, &str)> {
    let (id, rest) = text.split_once(':')?;
    let id = id.trim_matches('*');
    let is_id = id.contains(|it: char| it.is_ascii_digit())
        && id
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    is_id.then(|| (id, rest.trim_start_matches('*').trim()))
}

/// Splits a title such as `**7.1b** Log in`, `**#3** …` or `**US-12** …`. A bold word such as
/// `**OAuth2**` is no id.
fn bold_id(text: &str) -> Option<(&str, &str)> {
    let (id, rest) = text.strip_prefix("**")?.split_once("**")?;
    let id = id.trim_end_matches(['.', ':']);
    let digits = match id.split_once('-') {
        Some((prefix, digits)) if prefix.bytes().all(|it| it.is_ascii_uppercase()) => digits,
        _ => id.trim_start_matches('#'),
    };
    let is_id = number(&format!("{digits}.")).is_some_and(|(whole, _)| whole == digits);
    let title = rest.trim_start_matches([':', ' ', '\t', '-', '–', '—']);
    (is_id && !title.is_empty()).then_some((id, title))
}

/// Goes back to positions if bold numbers repeat, as they do when each section counts from 1.
fn drop_bold_ids_that_repeat(document: &mut Document) {
    let mut seen = HashSet::new();
    let mut ids = document.tasks.iter().filter_map(|task| task.own_id);
    if ids.all(|id| seen.insert(id)) {
        return;
    }
    for task in &mut document.tasks {
        if let Some(checkbox) = task.checkbox.filter(|it| bold_id(it.text).is_some())
            && colon_id(checkbox.text).is_none()
        {
            task.own_id = None;
            task.title = checkbox.text;
        }
    }
}

/// Takes priorities from headings such as "High Priority", if they cover all work, and doubts an
/// open task under "Completed".
fn read_headings(document: &mut Document) {
    let mut covers_all = true;
    for tasks in document.tasks.chunk_by_mut(|a, b| a.heading == b.heading) {
        let heading = match tasks[0].heading.map(|index| document.lines[index].kind) {
            Some(Kind::Heading(_, text)) => text.to_lowercase(),
            _ => String::new(),
        };
        let words = heading.split(|it: char| !it.is_alphabetic());
        let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
        let priority = match words[..] {
            [level, "priority", ..] => (0..).zip(PRIORITIES).find(|(_, it)| *it == level),
            _ => None,
        };
        let is_completed = matches!(words[..], ["completed" | "done"] | ["completed", "tasks"]);
        covers_all &= is_completed || priority.is_some();
        for task in tasks {
            task.priority = priority.map(|(rank, _)| f64::from(rank));
            if is_completed {
                let problem = "is open, but under a heading for finished work. Tick it, or move it";
                task.doubt = Some(document.lines[task.line].message(problem));
            }
        }
    }
    if !covers_all {
        for task in &mut document.tasks {
            task.priority = None;
        }
    }
}

type Plugin = Markdown<Checklist>;
export_tracker!(Plugin);
