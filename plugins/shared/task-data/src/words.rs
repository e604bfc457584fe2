//! The words that people use for statuses and priorities.

use ralph_plugin_sdk::Status;

use crate::is_one_of;

const STATUSES: [(Status, &[&str]); 7] = [
    (
        Status::Done,
        &[
            "done",
            "complete",
            "completed",
            "closed",
            "finished",
            "passed",
            "passing",
            "resolved",
            "merged",
            "shipped",
        ],
    ),
    (
        Status::Open,
        &[
            "open",
            "todo",
            "pending",
            "not started",
            "unstarted",
            "new",
            "ready",
            "planned",
            "queued",
            "incomplete",
            "failing",
        ],
    ),
    (
        Status::InProgress,
        &["in progress", "doing", "started", "active", "wip"],
    ),
    (Status::ToRevise, &["to revise"]),
    (
        Status::NeedsReview,
        &["needs review", "in review", "review"],
    ),
    (Status::InDesign, &["in design", "draft"]),
    (Status::Blocked, &["blocked", "on hold"]),
];
const SKIPPED: [&str; 11] = [
    "cancelled",
    "canceled",
    "deferred",
    "postponed",
    "skip",
    "skipped",
    "dropped",
    "obsolete",
    "duplicate",
    "wont do",
    "wont fix",
];

/// Returns the status that a word names. One for which [`is_skipped`] holds names none.
pub fn status(word: &str) -> Status {
    let found = STATUSES.iter().find(|(_, words)| is_one_of(word, words));
    found.map_or(Status::Unknown, |(status, _)| *status)
}

/// Whether a word says that a task is not to be built.
pub fn is_skipped(word: &str) -> bool {
    is_one_of(word, &SKIPPED)
}

/// Whether a word names a status, or says that a task is skipped.
pub fn is_known(word: &str) -> bool {
    status(word) != Status::Unknown || is_skipped(word)
}

/// Parses a priority that is a number, a level such as `high`, or a code such as `P1`.
pub fn priority(word: &str) -> Option<f64> {
    let word = word.to_ascii_lowercase();
    let mut levels = ["critical", "high", "medium", "low"].into_iter().zip(0..);
    let level = levels.find(|(name, _)| *name == word);
    let numbered = || {
        let mut parts = word
            .strip_prefix('p')?
            .split(|it: char| !it.is_ascii_digit());
        parts.next()?.parse().ok()
    };
    let plain = word.parse().ok().filter(|number: &f64| number.is_finite());
    plain
        .or(level.map(|(_, number)| f64::from(number)))
        .or_else(numbered)
}
