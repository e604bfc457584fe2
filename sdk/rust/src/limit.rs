//! Recognises the messages with which agents say that a plan's limit has been reached.

/// The openings of such messages, in lower case and with plain apostrophes. All three SDKs have
/// this list.
const OPENINGS: [&str; 27] = [
    "5-hour limit reached",
    "claude ai usage limit reached",
    "claude usage limit reached",
    "credit balance is too low",
    "free usage exceeded",
    "monthly google ai ultra allowance reached",
    "monthly usage limit reached",
    "quota exceeded. check your plan",
    "session limit reached",
    "the organization you're using is out of usage",
    "to use codex with your chatgpt plan",
    "usage limit reached",
    "weekly limit reached",
    "weekly usage limit reached",
    "you have exhausted your capacity",
    "you have exhausted your daily quota",
    "you hit your spend cap",
    "you're out of extra usage",
    "you're out of usage",
    "your group's usage limit is set to",
    "your org is out of usage",
    "your project has exceeded its monthly spending cap",
    "your seat type doesn't include extra usage",
    "your seat type doesn't include usage",
    "your usage allocation has been disabled",
    "your workspace is out of credits",
    "400 you have reached your specified api usage limits",
];
/// Further openings, which count if "limit" is among the next few words.
const LIMIT_OPENINGS: [&str; 3] = [
    "you've hit your ",
    "you have hit your ",
    "you've reached your ",
];

/// Whether `line` says that a plan's limit has been reached, and does not merely mention one. The
/// message may follow a symbol or a label such as `ERROR:`. The host finds the reset time in it.
pub fn is_usage_limit(line: &str) -> bool {
    let line = line[..line.floor_char_boundary(300)]
        .to_lowercase()
        .replace('’', "'");
    let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
    let unlabelled = match line.split_once("error: ") {
        Some((label, rest)) if label.len() <= 24 => rest,
        _ => &line,
    };
    let text = unlabelled.trim_start_matches(|it: char| !it.is_alphanumeric());
    let names_limit = |rest: &str| rest.split(' ').take(4).any(|it| it.starts_with("limit"));
    let rest = LIMIT_OPENINGS.iter().find_map(|it| text.strip_prefix(it));
    rest.is_some_and(names_limit) || OPENINGS.iter().any(|opening| text.starts_with(opening))
}
