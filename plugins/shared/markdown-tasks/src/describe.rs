//! Gathers what a prompt needs of a task: its own text, its parents', its section's and the file's.

use serde_json::{Value, json};

use crate::document::Document;
use crate::line::{Kind, Line, indentation};
use crate::task::Task;

/// The most bytes of the text around a task, and of that about the whole file.
const CONTEXT_LIMIT: usize = 8 << 10;

/// A task's body, sorted for a prompt.
#[derive(Default)]
struct Body {
    description: String,
    criteria: Vec<String>,
    /// Lines such as `_Requirements: 1.2_`, which ask for nothing themselves.
    references: Vec<String>,
}

impl<'a> Document<'a> {
    /// Returns a story's `description`, `criteria`, `extra` and `context`.
    pub fn describe(&self, id: &str) -> Result<Value, String> {
        let index = self.find(id)?;
        let task = &self.tasks[index];
        let mut body = self.body(task);
        let mut extra = body.references;
        // A group is no story, so what it asks for falls to the sub-task that finishes it.
        for group in self.groups_of(index, true) {
            body.criteria
                .push(format!("Task {} is complete: {}", group.id, group.title));
            body.criteria.extend(self.body(group).criteria);
        }
        let parent_of = |task: &Task| task.parent.map(|parent| &self.tasks[parent]);
        for parent in std::iter::successors(parent_of(task), |it| parent_of(it)) {
            let text = self.text(parent.body.iter().chain(&parent.tail).copied());
            let part = format!(
                "This is part of task {}: {}\n{text}",
                parent.id, parent.title
            );
            extra.push(part.trim_end().to_owned());
        }
        let (section, file) = self.surroundings(task);
        extra.extend((!section.is_empty()).then(|| format!("It stands under:\n\n{section}")));
        Ok(json!({
            "description": body.description,
            "criteria": body.criteria,
            "extra": extra,
            "context": Vec::from_iter((!file.is_empty()).then_some(file)),
        }))
    }

    /// Makes criteria of a task's bullets, or of only its boxes if the task is a section. The
    /// description is the text as written, up to the last line that the criteria do not convey.
    fn body(&self, task: &Task) -> Body {
        let mut body = Body::default();
        let mut end = 0;
        // The indentation of the criterion that a line may continue.
        let mut item = None;
        for (position, &index) in task.body.iter().enumerate() {
            let line = &self.lines[index];
            let continued = item.take().filter(|indent| line.indent > *indent);
            match line.kind {
                Kind::Blank => {}
                Kind::Bullet(text) if text.starts_with('_') && text.contains(':') => {
                    body.references.push(text.trim_matches('_').to_owned());
                }
                Kind::Bullet(text) if task.checkbox.is_some() => {
                    body.criteria.push(text.to_owned());
                    item = Some(line.indent);
                }
                Kind::Checkbox(step) if step.is_step() => {
                    body.criteria.push(step.text.to_owned());
                    item = Some(line.indent);
                    if step.is_ticked() {
                        end = task.body.len();
                    }
                }
                Kind::Text if continued.is_some() => {
                    if let Some(criterion) = body.criteria.last_mut() {
                        criterion.extend([" ", line.text]);
                    }
                    item = continued;
                }
                _ => end = end.max(position + 1),
            }
        }
        let parts = [&task.body[..end], &task.tail].map(|it| self.text(it.iter().copied()));
        body.description = parts.join("\n").trim().to_owned();
        body
    }

    /// Returns the headings above a task with their prose, and then the sections that have no task.
    fn surroundings(&self, task: &Task) -> (String, String) {
        let mut is_taken = vec![false; self.lines.len()];
        for task in &self.tasks {
            for &index in task.body.iter().chain(&task.tail).chain([&task.line]) {
                is_taken[index] = true;
            }
        }
        let level = |index: usize| match self.lines[index].kind {
            Kind::Heading(level, _) if !is_taken[index] => Some(level),
            _ => None,
        };
        let is_prose = |index: &usize| {
            !is_taken[*index] && !matches!(self.lines[*index].kind, Kind::Gate | Kind::Comment)
        };
        let indices = Vec::from_iter(0..self.lines.len());
        let mut above = Vec::new();
        let mut others = Vec::new();
        // The level of the last heading that is above the task, or has any task under it.
        let mut above_level = usize::MAX;
        let mut task_level = 0;
        for section in indices.chunk_by(|_, next| level(*next).is_none()).rev() {
            let level = level(section[0]).unwrap_or(1);
            let has_tasks = level < task_level || section.iter().any(|&index| is_taken[index]);
            if has_tasks {
                task_level = level;
            }
            let is_above = section[0] <= task.line && level < above_level;
            if is_above {
                above_level = level;
            }
            if is_above && level > 1 {
                above.push(section);
            } else if is_above || !has_tasks {
                others.push(section);
            }
        }
        let text = |sections: Vec<&[usize]>| {
            let indices = sections.into_iter().rev().flatten().copied();
            cut(self.text(indices.filter(is_prose)))
        };
        (text(above), text(others))
    }

    /// Joins lines, without the indentation that they share and with no two blank ones in a row.
    fn text(&self, indices: impl Iterator<Item = usize>) -> String {
        let is_blank = |line: &Line| matches!(line.kind, Kind::Blank);
        let mut lines = Vec::from_iter(indices.map(|index| &self.lines[index]));
        lines.dedup_by(|a, b| is_blank(a) && is_blank(b));
        let written = lines.iter().filter(|line| !is_blank(line));
        let margin = written.map(|line| line.indent).min().unwrap_or(0);
        let mut text = String::new();
        for line in lines {
            if !is_blank(line) {
                let indent = " ".repeat(indentation(line.raw).saturating_sub(margin));
                text.extend([&indent, line.text]);
            }
            text.push('\n');
        }
        text.trim_matches('\n').to_owned()
    }
}

fn cut(mut text: String) -> String {
    if text.len() > CONTEXT_LIMIT {
        text.truncate(text.floor_char_boundary(CONTEXT_LIMIT));
        text += " [cut short: the backlog has the rest]";
    }
    text
}
