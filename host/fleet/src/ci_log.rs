//! Picks the part of a CI job's log that bears on its failure.

use std::sync::LazyLock;

use ralph_model::text::{head, headline, tail};
use regex::Regex;

use crate::text::{legible, pattern};

/// The most bytes of one log that an agent gets.
pub(crate) const LIMIT: usize = 8 << 10;
/// The most characters of one line.
const LINE_LIMIT: usize = 400;
/// How many lines are kept before a line that reports a failure, and after it.
const CONTEXT: (usize, usize) = (3, 12);
/// How many lines are kept before the last such line, which is often only the exit status.
const BEFORE_LAST: usize = 30;
/// Stands for lines that are left out.
const GAP: &str = "[...]\n";

/// Returns the lines around those that report a failure, or else the log's end. If that is too
/// much, it keeps the first failures and the last.
pub(crate) fn excerpt(log: &str) -> String {
    static TIME: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[0-9]{4}-[0-9-]{5}T[0-9:.]+Z ?([0-9]{2}[OE]\+? ?)?"));
    static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i-u:\b(error|errors|fail|failed|failure|failures|fatal|panic|panicked|traceback",
            r"|segmentation fault|timed out)\b)",
            r"|[a-z](Error|Exception)(?-u:\b)|^not ok|^E  |ERR!|✗|✕",
        ))
    });
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i-u)\b(0|no) (errors?|failed|failures?)\b|\b(ok|passed)$",
            r"|^\s*(ok|compiling|download\w*) ",
        ))
    });
    // A progress bar redraws its line, and only the last drawing shows.
    let drawn = log
        .lines()
        .filter_map(|it| it.trim_end().rsplit('\r').next());
    let log = legible(&Vec::from_iter(drawn).join("\n"));
    let lines = Vec::from_iter(log.lines().map(|line| TIME.replace(line, "")));
    let is_failure = |index: &usize| {
        let line = &lines[*index];
        FAILURE.is_match(line) && !HARMLESS.is_match(line)
    };
    let failures = Vec::from_iter((0..lines.len()).filter(is_failure));

    let mut is_kept = vec![false; lines.len()];
    let mut keep = |at: usize, before: usize| {
        let end = lines.len().min(at + CONTEXT.1 + 1);
        is_kept[at.saturating_sub(before)..end].fill(true);
    };
    failures.iter().for_each(|at| keep(*at, CONTEXT.0));
    keep(*failures.last().unwrap_or(&lines.len()), BEFORE_LAST);

    let mut text = String::new();
    for (line, is_kept) in lines.iter().zip(is_kept) {
        if is_kept {
            let indent = head(&line[..line.len() - line.trim_start().len()], LINE_LIMIT);
            text.extend([indent, &headline(line, LINE_LIMIT), "\n"]);
        } else if !text.ends_with(GAP) {
            text += GAP;
        }
    }
    if text.len() <= LIMIT {
        return text;
    }
    let half = LIMIT / 2 - GAP.len();
    format!("{}\n{GAP}{}", head(&text, half), tail(&text, half))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(lines: impl Iterator<Item = String>) -> String {
        let stamped = lines.map(|line| format!("2026-01-02T03:04:05.678Z {line}\r\n"));
        stamped.collect()
    }

    #[test]
    fn the_failure_is_kept_and_the_noise_is_not() {
        let text = excerpt(&log((0..3000).map(|number| match number {
            100 => "test error::is_reported ... ok".to_owned(),
            200 => "Found 0 errors".to_owned(),
            1000 => "\x1b[31mAssertionError\x1b[0m: 2 is not 3".to_owned(),
            2000 => "10%\r100%\r##[error]Process completed with exit code 1.".to_owned(),
            _ => format!("line {number}."),
        })));
        assert!(text.starts_with("[...]\nline 997.\n"), "{text}");
        assert!(text.contains("\nAssertionError: 2 is not 3\nline 1001.\n"));
        assert!(text.contains("[...]\nline 1970.\n") && text.contains(".\n##[error]Process"));
        assert!(text.ends_with("line 2012.\n[...]\n") && text.lines().count() < 70);
    }

    #[test]
    fn a_log_with_no_sign_gives_its_end_and_one_full_of_them_both_ends() {
        let quiet = excerpt(&log((0..500).map(|number| format!("line {number}."))));
        assert!(quiet.starts_with("[...]\nline 470.") && quiet.ends_with("line 499.\n"));
        let loud = excerpt(&log((0..5000).map(|number| format!("error {number}."))));
        assert!(loud.starts_with("error 0.") && loud.ends_with("error 4999.\n"));
        assert!(loud.len() <= LIMIT && excerpt("").is_empty());
    }
}
