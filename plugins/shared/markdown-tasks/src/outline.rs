//! Finds the tasks of a file that lists them, each with a checkbox.

use std::collections::{HashMap, HashSet};

use crate::checkbox::Checkbox;
use crate::document::Document;
use crate::line::{Kind, Line, NESTING};
use crate::task::Task;

impl<'a> Document<'a> {
    /// Makes a task of each outermost checkbox and, in a plan, of each nested one that has an id.
    pub fn read_lists(&mut self) -> Result<(), String> {
        // The tasks that the line may be nested in.
        let mut open: Vec<usize> = Vec::new();
        let mut by_id = HashMap::new();
        let mut heading = None;
        // The task that an unindented line would continue.
        let mut continued: Option<usize> = None;
        let mut bullets = Vec::new();
        for index in 0..self.lines.len() {
            let line = self.lines[index];
            if !matches!(line.kind, Kind::Blank) {
                let indent = |task: usize| self.lines[self.tasks[task].line].indent;
                while open
                    .pop_if(|task| line.indent < indent(*task) + NESTING)
                    .is_some()
                {}
            }
            let owner = open.last().copied();
            let checkbox = line.checkbox().filter(|it| !it.text.is_empty());
            let task = checkbox.map(|checkbox| self.task(index, checkbox));
            let is_sub_task = |task: &Task| self.rules.is_plan && task.own_id.is_some();
            if let Some(mut task) = task.filter(|it| owner.is_none() || is_sub_task(it)) {
                let numbered_parent = task.own_id.and_then(|id| by_id.get(id.rsplit_once('.')?.0));
                task.parent = numbered_parent
                    .copied()
                    .or(owner)
                    .filter(|_| self.rules.is_plan);
                task.heading = heading;
                by_id.extend(task.own_id.map(|id| (id, self.tasks.len())));
                continued = Some(self.tasks.len());
                open.push(self.tasks.len());
                self.tasks.push(task);
                continue;
            }
            match (line.kind, owner, continued) {
                (Kind::Gate, ..) => {}
                (_, Some(task), _) => self.tasks[task].body.push(index),
                (Kind::Text, _, Some(task)) if !is_label(line.text) => {
                    self.tasks[task].tail.push(index);
                    continue;
                }
                (Kind::Heading(..), ..) => heading = Some(index),
                (Kind::Bullet(text), ..) => bullets.push((line, text, heading)),
                (Kind::Checkbox(_), ..) => {
                    let problem = "has no title, and is left out. Give it one, or remove it";
                    self.warnings.push(line.message(problem));
                }
                _ => {}
            }
            continued = owner.filter(|_| !matches!(line.kind, Kind::Blank));
        }
        // A bullet among a plan's tasks, with an id that none of them has, has lost its box.
        let sections: HashSet<_> = self.tasks.iter().map(|task| task.heading).collect();
        for (line, text, heading) in bullets {
            let id = (self.rules.split_id)(text).map(|(id, _)| id);
            let is_new = id.is_some_and(|id| !by_id.contains_key(id));
            if self.rules.is_plan && is_new && sections.contains(&heading) {
                return Err(
                    line.message("has a task's id but no checkbox. Put `[ ]` before the id")
                );
            }
        }
        Ok(())
    }

    fn task(&self, line: usize, checkbox: Checkbox<'a>) -> Task<'a> {
        let starred = checkbox
            .text
            .strip_prefix("* ")
            .filter(|_| self.rules.is_plan);
        let text = starred.unwrap_or(checkbox.text);
        let split = (self.rules.split_id)(text.trim_start_matches("~~"));
        let title = split.map_or(text, |(_, title)| title);
        let after_star = title.strip_prefix("* ").filter(|_| self.rules.is_plan);
        let mut task = Task {
            line,
            own_id: split.map(|(id, _)| id),
            title: after_star.unwrap_or(title),
            checkbox: Some(checkbox),
            is_optional: checkbox.is_optional || starred.or(after_star).is_some(),
            is_struck: checkbox.is_in_strike,
            is_parallel: self.rules.parallel.is_some_and(|it| has_marker(title, it)),
            ..Task::default()
        };
        let problem = task.read_remarks(if text.starts_with("~~") { text } else { title });
        task.doubt = problem.map(|problem| self.lines[line].message(problem));
        task
    }
}

/// Whether `marker` is among the tags with which a title starts, or ends the title.
fn has_marker(title: &str, marker: &str) -> bool {
    let words = title.split_inclusive(|it: char| it.is_whitespace() || it == ']');
    let words = words.map(|word| word.trim().trim_matches(['*', '`']));
    let mut tags = words.take_while(|word| word.is_empty() || word.starts_with(['[', '(']));
    tags.any(|tag| tag.eq_ignore_ascii_case(marker)) || title.ends_with(marker)
}

/// Whether a plain line introduces what follows it, and so does not continue the item above.
fn is_label(text: &str) -> bool {
    text.starts_with("**") || text.ends_with(':')
}

/// Splits off the first word, without the emphasis, brackets and punctuation around it.
pub fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(['*', '[', '`']);
    let is_end = |it: char| !it.is_ascii_alphanumeric() && it != '.';
    let (word, rest) = text.split_at(text.find(is_end).unwrap_or(text.len()));
    let is_joined = |rest: &str| rest.starts_with(char::is_alphanumeric);
    if is_joined(rest) || rest.strip_prefix(['-', '/', '_']).is_some_and(is_joined) {
        return ("", text);
    }
    let rest = rest.trim_start_matches([':', ']', ')', '`']);
    let rest = rest.strip_prefix("**").unwrap_or(rest);
    let rest = rest.trim_start_matches(':').trim_start();
    let after_dash = ["- ", "– ", "— "]
        .iter()
        .find_map(|it| rest.strip_prefix(it));
    (word.trim_end_matches('.'), after_dash.unwrap_or(rest))
}

/// Splits text such as `2. Title` or `2.1a Title` into its number and its title. A bare number, as
/// in `10 fixtures`, is part of a title.
pub fn number(text: &str) -> Option<(&str, &str)> {
    let (id, title) = first_word(text);
    let digits = id
        .strip_suffix(|it: char| it.is_ascii_lowercase())
        .unwrap_or(id);
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
    let is_set_off = text[..text.len() - title.len()].contains(['.', ')', ':']);
    (digits.split('.').all(is_digits) && is_set_off).then_some((id, title))
}

/// Returns the lines outside any task that have an empty box where none is read: in a table, a
/// quotation, a heading with no list under it or the middle of an item, or as a symbol.
pub fn unread_boxes<'a, 'b>(lines: &'b [Line<'a>]) -> impl Iterator<Item = &'b Line<'a>> {
    let has_box = |text: &str| {
        let mut outside_code = text.split('`').step_by(2);
        let is_legend = !text.starts_with('|') && text.to_lowercase().contains("[x]");
        outside_code.any(|it| it.contains("[ ]") || it.contains(['☐', '⬜'])) && !is_legend
    };
    let has_list = |after: &[Line]| {
        let mut section = after
            .iter()
            .take_while(|it| !matches!(it.kind, Kind::Heading(..)));
        section.any(|line| line.checkbox().is_some())
    };
    lines.iter().filter(move |line| match line.kind {
        _ if line.is_nested => false,
        Kind::Bullet(text) => has_box(text) || text.starts_with("( ) "),
        Kind::Text => line.text.starts_with(['|', '>', '☐', '⬜']) && has_box(line.text),
        Kind::Heading(_, text) => has_box(text) && !has_list(&lines[line.number..]),
        _ => false,
    })
}
