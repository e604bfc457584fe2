//! Reads and ticks a ralphex plan.
//!
//! A task is a section such as `### Task 2: Title`. Its checkboxes are its steps, and it is done
//! when none is open.

#[cfg(test)]
mod tests;

use ralph_markdown_tasks::{Document, Format, Kind, Line, Markdown, Rules, Task, first_word};
use ralph_plugin_sdk::export_tracker;

/// The level of a task's heading in the plans that ralphex reads.
const USUAL_LEVEL: usize = 3;

struct Ralphex;

impl Format for Ralphex {
    const RULES: Rules = Rules {
        gate_headings: &["validation commands", "quality gates", "quality gate"],
        ..Rules::PLAN
    };

    fn recognises(path: &str, lines: &[Line]) -> bool {
        let is_at_home = path.contains("docs/plans/");
        let tasks = sections(lines);
        let bodies = tasks.iter().flat_map(|task| &task.body);
        let steps = bodies.filter(|&&it| lines[it].checkbox().is_some()).count();
        let boxes = lines.iter().filter_map(Line::checkbox).count();
        steps > 0 && (is_at_home || (task_level(lines) == USUAL_LEVEL && steps * 2 > boxes))
    }

    fn find_tasks(document: &mut Document) -> Result<(), String> {
        document.tasks = sections(&document.lines);
        let mut is_in_task = vec![false; document.lines.len()];
        for task in &document.tasks {
            if document.steps(task).next().is_none() {
                let problem = "has no step to say whether it is done. Add one as `- [ ] text`";
                return Err(document.lines[task.line].message(problem));
            }
            for &index in &task.body {
                is_in_task[index] = true;
            }
        }
        let is_heading = |line: &Line| matches!(line.kind, Kind::Heading(..));
        for section in document.lines.chunk_by(|_, next| !is_heading(next)) {
            let is_left_out = |line: &&Line| {
                !is_in_task[line.number - 1] && line.checkbox().is_some_and(|it| it.is_empty())
            };
            let problem =
                "is under no `### Task N:`, so its list is not built. Move any work there";
            let first = section.iter().find(is_left_out);
            document
                .warnings
                .extend(first.map(|line| line.message(problem)));
        }
        Ok(())
    }
}

/// Returns the tasks. Each runs to the next, or to a heading of level 1 or 2 or above its own.
fn sections<'a>(lines: &[Line<'a>]) -> Vec<Task<'a>> {
    let task_level = task_level(lines);
    let mut tasks: Vec<Task> = Vec::new();
    let mut is_inside = false;
    for (index, line) in lines.iter().enumerate() {
        if let Kind::Heading(level, text) = line.kind {
            if let Some((id, title)) = split_heading(text).filter(|_| level == task_level) {
                tasks.push(Task::section(line, id, title));
                is_inside = true;
                continue;
            }
            is_inside &= level >= task_level.max(USUAL_LEVEL);
        }
        if let Some(task) = tasks.last_mut().filter(|_| is_inside) {
            task.body.push(index);
        }
    }
    tasks
}

/// Returns the level of the tasks' headings: the usual one if any has it, or else the first one's.
fn task_level(lines: &[Line]) -> usize {
    let levels = lines.iter().filter_map(|line| match line.kind {
        Kind::Heading(level, text) => split_heading(text).map(|_| level),
        _ => None,
    });
    levels
        .min_by_key(|level| *level != USUAL_LEVEL)
        .unwrap_or(USUAL_LEVEL)
}

/// Splits a heading such as `Task 2a: Title` or `Iteration 3 - Title` into its id and its title.
fn split_heading(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start_matches(|it: char| !it.is_alphanumeric());
    let (word, rest) = text.split_once(char::is_whitespace)?;
    if !["task", "iteration"].contains(&word.to_lowercase().as_str()) {
        return None;
    }
    let rest = rest.trim_start_matches([' ', '\t', '#']);
    let labelled = rest
        .split_once(':')
        .map(|(id, title)| (id.trim(), title.trim()));
    let (id, title) = match labelled {
        Some((id, title)) if !id.is_empty() && !id.contains(' ') => (id, title),
        _ => Some(first_word(rest)).filter(|(id, _)| id.starts_with(char::is_numeric))?,
    };
    Some((id, if title.is_empty() { text } else { title }))
}

type Plugin = Markdown<Ralphex>;
export_tracker!(Plugin);
