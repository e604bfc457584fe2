//! The arguments with which `bd` changes an issue.

use ralph_plugin_sdk::{Status, StoryUpdate};
use ralph_task_data::Node;

use super::issues;

/// The name under which issues are claimed.
pub(crate) const ACTOR: &str = "ralph";

/// Returns the arguments that claim an issue. `--claim` is atomic, but fails if there is an
/// assignee.
pub(crate) fn claim(issue: &Node) -> Vec<String> {
    let how = match issue.text_at(&["assignee"]) {
        None => "--claim",
        Some(_) => "--status=in_progress",
    };
    arguments(issue, vec!["update".to_owned(), how.to_owned()])
}

/// Returns the arguments that give an issue a status, unless it has that one.
pub(crate) fn update(issue: &Node, change: &StoryUpdate) -> Option<Vec<String>> {
    if issues::has_already(issue, change) {
        return None;
    }
    if change.status == Status::Done {
        return Some(arguments(issue, vec!["close".to_owned()]));
    }
    let mut words = vec![
        "update".to_owned(),
        format!("--status={}", issues::word(change)),
    ];
    if change.status != Status::InProgress && issue.text_at(&["assignee"]) == Some(ACTOR) {
        words.push("--assignee=".to_owned());
    }
    words.extend(
        change
            .reason
            .iter()
            .map(|reason| format!("--append-notes={reason}")),
    );
    Some(arguments(issue, words))
}

fn arguments(issue: &Node, mut words: Vec<String>) -> Vec<String> {
    let id = issue.text_at(&["id"]).unwrap_or_default();
    words.extend([format!("--actor={ACTOR}"), "--".to_owned(), id.to_owned()]);
    words
}
