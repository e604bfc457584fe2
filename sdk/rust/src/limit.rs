//! How agents say that a plan's limit has been reached.

/// In lower case, with plain apostrophes.
const OPENINGS: [&str; 12] = [
    "claude ai usage limit reached",
    "claude usage limit reached",
    "5-hour limit reached",
    "session limit reached",
    "weekly limit reached",
    "weekly usage limit reached",
    "monthly usage limit reached",
    "usage limit reached",
    "you're out of extra usage",
    "you have exhausted your capacity",
    "you have exhausted your daily quota",
    "credit balance is too low",
];

/// Whether `line` is such a message, and does not merely mention one. It may follow a symbol or a
/// label such as `ERROR:`. The host finds the reset time in it.
pub fn is_usage_limit(line: &str) -> bool {
    let line = line[..line.floor_char_boundary(300)].to_lowercase().replace('’', "'");
    let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
    let unlabelled = line
        .split_once("error: ")
        .filter(|(label, _)| label.len() <= 24)
        .map_or(&*line, |(_, rest)| rest);
    let text = unlabelled.trim_start_matches(|it: char| !it.is_alphanumeric());
    let is_hit = text
        .strip_prefix("you've hit your ")
        .is_some_and(|rest| rest.split(' ').take(3).any(|it| it.starts_with("limit")));
    is_hit || OPENINGS.iter().any(|opening| text.starts_with(opening))
}
