//! Reads and ticks spec-kit's `tasks.md`.
//!
//! A task is a line such as `- [ ] T014 [P] [US1] text`. Tasks go in order, but for neighbours
//! under one heading that have `[P]`.

#[cfg(test)]
mod tests;

use ralph_markdown_tasks::{Document, Format, Kind, Line, Markdown, Rules, first_word};
use ralph_plugin_sdk::export_tracker;

struct SpecKit;

impl Format for SpecKit {
    const RULES: Rules = Rules {
        split_id,
        parallel: Some("[P]"),
        done: "X",
        ..Rules::PLAN
    };

    fn recognises(path: &str, lines: &[Line]) -> bool {
        let outermost = lines.iter().filter(|line| !line.is_nested);
        let texts = Vec::from_iter(outermost.filter_map(|line| Some(line.checkbox()?.text)));
        let is_at_home = path.contains("specs/") && path.ends_with("/tasks.md");
        // `T001: Title` is also how a plain checklist gives an id.
        let is_typical = |text: &str| {
            split_id(text).is_some_and(|(id, title)| {
                let has_colon = text[..text.len() - title.len()].contains(':');
                is_at_home || (id.len() > 3 && !has_colon) || title.starts_with("[P]")
            })
        };
        let numbered = texts.iter().filter(|text| split_id(text).is_some()).count();
        texts.iter().any(|text| is_typical(text)) && (is_at_home || numbered * 2 > texts.len())
    }

    /// Leaves out the boxes of a section that is no phase and has no ids, such as a checklist for
    /// reviewing the file itself.
    fn find_tasks(document: &mut Document) -> Result<(), String> {
        let has_ids = |lines: &[Line]| {
            let mut boxes = lines.iter().filter_map(Line::checkbox);
            boxes.any(|it| split_id(it.text.trim_start_matches("~~")).is_some())
        };
        let is_numbered = has_ids(&document.lines);
        let is_heading = |line: &Line| matches!(line.kind, Kind::Heading(..));
        let mut phase_level = None;
        for section in document.lines.chunk_by_mut(|_, next| !is_heading(next)) {
            if let Kind::Heading(level, text) = section[0].kind {
                let is_phase = text.to_lowercase().starts_with("phase");
                phase_level = phase_level
                    .filter(|it| *it < level)
                    .or(is_phase.then_some(level));
            }
            if !is_numbered || phase_level.is_some() || has_ids(section) {
                continue;
            }
            let is_open = |line: &&Line| line.checkbox().is_some_and(|it| it.is_empty());
            let problem =
                "has no id and is in no phase, so its list is not built. Give ids to tasks";
            let first_open = section.iter().find(is_open);
            document
                .warnings
                .extend(first_open.map(|line| line.message(problem)));
            for line in section.iter_mut().filter(|line| line.checkbox().is_some()) {
                line.kind = Kind::Text;
            }
        }
        document.read_lists()
    }
}

/// Splits text such as `T014 Title` or `**T014a**: Title` into its id and its title.
fn split_id(text: &str) -> Option<(&str, &str)> {
    let (id, title) = first_word(text);
    let number = id.strip_prefix(['T', 't'])?;
    number
        .starts_with(|it: char| it.is_ascii_digit())
        .then_some((id, title))
}

type Plugin = Markdown<SpecKit>;
export_tracker!(Plugin);
