//! Reads and ticks the `tasks.md` of a Kiro spec.
//!
//! Tasks are numbered `2.`, and their sub-tasks `2.1`, indented or not. A star after the box makes
//! one optional. `(P)` and `_Depends: 1.1_` are from the variant that cc-sdd writes.

#[cfg(test)]
mod tests;

use ralph_markdown_tasks::{Format, Kind, Line, Markdown, Rules, number};
use ralph_plugin_sdk::export_tracker;

struct Kiro;

impl Format for Kiro {
    const RULES: Rules = Rules {
        parallel: Some("(P)"),
        started: Some("-"),
        queued: Some("~"),
        ..Rules::PLAN
    };

    fn recognises(path: &str, lines: &[Line]) -> bool {
        let boxes = Vec::from_iter(lines.iter().filter_map(Line::checkbox));
        let numbered = boxes.iter().filter(|it| number(it.text).is_some()).count();
        let cites_requirements = |line: &Line| {
            let text = match line.kind {
                Kind::Bullet(text) => text,
                _ => line.text,
            };
            let text = text.to_lowercase();
            text.starts_with("_requirements:") || text.starts_with("*requirements:")
        };
        // Numbers alone could be a plain checklist's.
        let is_typical =
            boxes.iter().any(|it| it.is_optional) || lines.iter().any(cites_requirements);
        let is_at_home = path.contains(".kiro/specs/") && path.ends_with("/tasks.md");
        (is_at_home && !boxes.is_empty()) || (is_typical && numbered * 2 > boxes.len())
    }
}

type Plugin = Markdown<Kiro>;
export_tracker!(Plugin);
