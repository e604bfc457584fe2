//! Reads an issue's Markdown: what a person sees of it, its criteria and its dependencies.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ralph_model::forge::IssueNumber;
use regex::Regex;

use crate::text::pattern;

/// The most criteria that are each reviewed. Any others still count as part of the issue.
const MOST_CRITERIA: usize = 40;
/// The most dependencies that are taken from a text.
const MOST_DEPENDENCIES: usize = 50;

/// Follows the fenced blocks of code through a text's lines.
#[derive(Default)]
struct Fences<'a> {
    open: Option<&'a str>,
}

impl<'a> Fences<'a> {
    /// Takes the next line, and returns whether it is part of a block.
    fn is_code(&mut self, line: &'a str) -> bool {
        let line = line.trim();
        let Some(mark) = line.chars().next().filter(|it| matches!(it, '`' | '~')) else {
            return self.open.is_some();
        };
        let rest = line.trim_start_matches(mark);
        let run = &line[..line.len() - rest.len()];
        match self.open {
            Some(open) if rest.is_empty() && run.starts_with(open) => self.open = None,
            None if run.len() >= 3 && !rest.contains('`') => self.open = Some(run),
            _ => return self.open.is_some(),
        }
        true
    }
}

/// Returns Markdown without its HTML comments, which whoever approved the text has not seen.
pub(crate) fn visible(text: &str) -> String {
    static CODE_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern("`[^`]+`|<!--"));
    let mut shown = String::new();
    let mut fences = Fences::default();
    let mut is_hidden = false;
    let last_end = text.rfind("-->");
    let mut read = 0;
    for mut line in text.split_inclusive('\n') {
        read += line.len();
        let opens_block = line.trim_start().starts_with("<!--");
        if !is_hidden && fences.is_code(line) {
            shown += line;
            continue;
        }
        while !line.is_empty() {
            if is_hidden {
                let end = line.split_once("-->");
                is_hidden = end.is_none();
                line = end.map_or("", |(_, rest)| rest);
            } else if let Some(found) = CODE_OR_COMMENT.find(line) {
                // Within a line, it is plain text unless it has an end.
                let has_end = last_end > Some(read - line.len() + found.start());
                is_hidden = found.as_str() == "<!--" && (has_end || opens_block);
                shown += &line[..if is_hidden {
                    found.start()
                } else {
                    found.end()
                }];
                line = &line[found.end()..];
            } else {
                shown += std::mem::take(&mut line);
            }
        }
    }
    shown
}

/// Returns the items of the list under a heading such as "Acceptance criteria" or, if there is
/// none, the boxes that are not ticked.
pub(crate) fn criteria(text: &str) -> Vec<String> {
    static HEADING: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(#{1,6}\s|\*\*[^*]+\*\*:?\s*$|\w[\w ]*:\s*$)"));
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| pattern("(?i)acceptance|criteria|done when|definition of done"));
    static ITEM: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^\s*(?:[-*+]|[0-9]+[.)])\s+(\[[ xX]\]\s+)?(.*\w.*)"));
    // Each item, with whether it is under such a heading and whether it is an open box.
    let mut items: Vec<(String, bool, bool)> = Vec::new();
    let mut is_in_section = false;
    let mut is_in_item = false;
    for line in prose(text) {
        if let Some(item) = ITEM.captures(line) {
            let is_open = item.get(1).is_some_and(|it| it.as_str().starts_with("[ ]"));
            items.push((item[2].trim().to_owned(), is_in_section, is_open));
            is_in_item = true;
        } else if HEADING.is_match(line) {
            is_in_section = NAME.is_match(line);
            is_in_item = false;
        } else if line.trim().is_empty() {
            is_in_item = false;
        } else if let Some((item, ..)) = items.last_mut().filter(|_| is_in_item) {
            item.extend([" ", line.trim()]);
        }
    }
    let has_section = items.iter().any(|(_, is_in_section, _)| *is_in_section);
    items.retain(|(_, is_in_section, is_open)| {
        if has_section {
            *is_in_section
        } else {
            *is_open
        }
    });
    let texts = items.into_iter().map(|(text, ..)| text);
    texts.take(MOST_CRITERIA).collect()
}

/// Returns the issues that the visible part of an issue's text depends on.
pub fn declared_dependencies(body: &str) -> Vec<IssueNumber> {
    dependencies(&visible(body)).into_iter().collect()
}

/// Returns the issues that follow the words "Depends on" or "Blocked by".
pub(crate) fn dependencies(text: &str) -> BTreeSet<IssueNumber> {
    static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)\b(?:depends on|blocked by)[:*_\s]*((?:#[0-9]+|,|\s|and\b|&)+)")
    });
    let phrases = prose(text).flat_map(|line| PHRASE.captures_iter(line));
    let lists = phrases.filter_map(|phrase| phrase.get(1));
    let numbers = lists.flat_map(|list| list.as_str().split(|it: char| !it.is_ascii_digit()));
    let issues = numbers.filter_map(|number| number.parse().ok().map(IssueNumber));
    issues.take(MOST_DEPENDENCIES).collect()
}

/// Returns the lines that are not in a block of code.
fn prose(text: &str) -> impl Iterator<Item = &str> {
    let mut fences = Fences::default();
    text.lines().filter(move |line| !fences.is_code(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_are_dropped_except_in_code() {
        for (text, expected) in [
            ("a <!-- x --> b<!--y-->", "a  b"),
            ("a\n<!--\n```\nx\n-->b\n", "a\nb\n"),
            ("a\n<!-- never closed\nx", "a\n"),
            ("a <!-- is text\nx", "a <!-- is text\nx"),
            ("`<!-- x -->` <!-- y -->", "`<!-- x -->` "),
            (
                "```html\n<!-- x -->\n```\n<!-- y -->",
                "```html\n<!-- x -->\n```\n",
            ),
        ] {
            assert_eq!(visible(text), expected);
        }
    }

    #[test]
    fn criteria_come_from_their_section_or_else_from_open_boxes() {
        let table: [(&str, &[&str]); 5] = [
            (
                "- [ ] Z\r\n## Done when\r\n- A is\r\n  long\r\n2. [x] B\r\n## Notes\r\n- C",
                &["A is long", "B"],
            ),
            ("**Acceptance criteria:**\n\n* A\n\nThanks!", &["A"]),
            ("Acceptance criteria:\n- A\nOut of scope:\n- B", &["A"]),
            ("- [x] I searched\n- [ ] A\n- B\n```\n- [ ] C\n```", &["A"]),
            ("Just prose.\n- [ ] ...", &[]),
        ];
        for (text, expected) in table {
            assert_eq!(criteria(text), expected, "{text}");
        }
    }

    #[test]
    fn dependencies_are_only_those_that_are_declared() {
        let text = "See #1. Depends on #2, #3 and #4 (not #5).\n**Blocked by:** #6\n\
                    ```\ndepends on #7\n```\ndepends on o/r#8";
        let numbers = Vec::from_iter(dependencies(text).iter().map(|it| it.0));
        assert_eq!(numbers, [2, 3, 4, 6]);
    }
}
