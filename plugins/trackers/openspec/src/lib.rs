//! Reads and ticks the `tasks.md` of an OpenSpec change.
//!
//! A task is a line such as `- [ ] 1.2 text`, under `## 1. Group`. OpenSpec counts every checkbox,
//! even in a code block, and warns of an open one when the change is archived. So all are ticked.

#[cfg(test)]
mod tests;

use ralph_markdown_tasks::{Format, Kind, Line, Markdown, Rules, number};
use ralph_plugin_sdk::export_tracker;

struct OpenSpec;

impl Format for OpenSpec {
    const RULES: Rules = Rules {
        counts_code: true,
        ..Rules::PLAN
    };

    fn recognises(path: &str, lines: &[Line]) -> bool {
        let mut group = None;
        let mut boxes = 0;
        let mut typical = 0;
        for line in lines.iter().filter(|line| !line.is_nested) {
            match line.kind {
                Kind::Heading(..=2, text) => group = number(text).map(|(id, _)| id),
                Kind::Checkbox(checkbox) => {
                    // `1.2: Title` and `**1.2** Title` are how a plain checklist gives an id.
                    let word = checkbox.text.split_whitespace().next().unwrap_or_default();
                    let parts = word.split_once('.').filter(|_| !word.ends_with(':'));
                    boxes += 1;
                    typical += usize::from(parts.is_some_and(|(first, second)| {
                        Some(first) == group && second.starts_with(char::is_numeric)
                    }));
                }
                _ => {}
            }
        }
        let is_at_home = path.contains("openspec/changes/") && path.ends_with("/tasks.md");
        (is_at_home && boxes > 0) || typical * 2 > boxes
    }
}

type Plugin = Markdown<OpenSpec>;
export_tracker!(Plugin);
