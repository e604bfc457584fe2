//! Reads and edits Beads' export, which has one issue on each line.

use ralph_plugin_sdk::{Status, Story, StoryUpdate, terms_hash};
use ralph_task_data::{Editor, Node, Reading, Remark, json, progress, task, words};
use serde_json::Value;

use super::command::ACTOR;
use super::links;

/// Kinds of issue that keep records for other programs, and are no work.
const RECORDS: [&str; 8] = [
    "agent",
    "convoy",
    "event",
    "merge-request",
    "message",
    "molecule",
    "rig",
    "role",
];
/// Keys that do not bear on the work.
const BOOKKEEPING: [&str; 14] = [
    "_type",
    "acceptance_criteria",
    "assignee",
    "close_reason",
    "closed_at",
    "comment_count",
    "content_hash",
    "created_at",
    "created_by",
    "dependency_count",
    "dependent_count",
    "owner",
    "source_repo",
    "schema_version",
];

/// The issues in one export.
pub(crate) struct Issues<'a> {
    source: &'a str,
    nodes: Vec<Node>,
}

/// Whether a text has a line that only an export of Beads would have.
pub(crate) fn has_format(source: &str) -> bool {
    let has = |line: &str, key: &str| line.contains(&format!("\"{key}\""));
    source.lines().take(100).any(|line| {
        has(line, "id")
            && has(line, "title")
            && (has(line, "issue_type") || has(line, "depends_on_id"))
    })
}

impl<'a> Issues<'a> {
    pub(crate) fn parse(source: &'a str) -> Result<Self, Remark> {
        let mut nodes = Vec::new();
        let mut end = 0;
        for line in source.split_inclusive('\n') {
            let start = end;
            end += line.len();
            if line.trim().is_empty() {
                continue;
            }
            if line.starts_with("<<<<<<<") {
                return Err(Remark::new(
                    start,
                    "a merge conflict starts here; resolve it",
                ));
            }
            let node = json::parse_part(source, start..end)?;
            // An export also has memories, and may start with a header.
            let is_header = node.get("_schema").is_some();
            if is_header || node.text_at(&["_type"]).is_some_and(|kind| kind != "issue") {
                continue;
            }
            if node.text_at(&["id"]).is_none() {
                return Err(Remark::at(&node, "an issue must be an object with an `id`"));
            }
            nodes.push(node);
        }
        Ok(Self { source, nodes })
    }

    pub(crate) fn find(&self, id: &str) -> Result<&Node, Remark> {
        let found = self
            .nodes
            .iter()
            .find(|issue| issue.text_at(&["id"]) == Some(id));
        found.ok_or_else(|| format!("there is no issue `{id}`").into())
    }

    pub(crate) fn read(&self) -> Result<Reading, Remark> {
        let mut reading = Reading::new("");
        for issue in &self.nodes {
            let text = |key: &str| issue.text_at(&[key]);
            let is_gate = text("issue_type") == Some("gate");
            let status = match status(issue) {
                Status::Open if is_gate => Status::Blocked,
                status => status,
            };
            match (issue.get("status"), text("status")) {
                (Some(node), Some(word)) if status == Status::Unknown => {
                    reading.warnings.push(progress::unknown_word(node, word));
                }
                (_, Some(_)) => {}
                // Without a word, any other sign of a status is an error.
                (_, None) if progress::read(issue, &mut reading.warnings)?.status == status => {}
                (_, None) if is_gate => {}
                (_, None) => return Err(Remark::at(issue, "give this issue a `status`")),
            }
            let holder = text("assignee").filter(|name| *name != ACTOR);
            let story = Story {
                id: text("id").unwrap_or_default().to_owned(),
                title: text("title").unwrap_or_default().to_owned(),
                status,
                word: text("status").map(str::to_owned),
                reason: match status {
                    Status::Blocked if is_gate => Some("it is a gate".to_owned()),
                    Status::InProgress => holder.map(|name| format!("claimed by {name}")),
                    _ => None,
                },
                priority: text("priority").and_then(words::priority),
                depends_on: Vec::new(),
                started_at: text("started_at").map(str::to_owned),
                terms: terms_hash(&["description", "design", "acceptance_criteria"].map(text)),
            };
            reading.push(story, skipped(issue).filter(|_| status != Status::Done));
        }
        links::apply(&self.nodes, &mut reading)?;
        Ok(reading)
    }

    pub(crate) fn describe(&self, id: &str) -> Result<Value, Remark> {
        let issue = self.find(id)?;
        let mut details = task::describe(self.source, issue, &BOOKKEEPING);
        let criteria = details
            .criteria
            .iter()
            .flat_map(|text| text.lines())
            .map(criterion);
        details.criteria = criteria
            .filter(|it| !it.is_empty())
            .map(str::to_owned)
            .collect();
        if let Some(parent) = links::parent(issue).and_then(|id| self.find(id).ok()) {
            let about = ["id", "title", "description"]
                .iter()
                .filter_map(|key| parent.text_at(&[key]));
            details
                .extra
                .push(format!("Part of: {}", Vec::from_iter(about).join(": ")));
        }
        Ok(details.into())
    }

    /// Returns the export with one issue changed as `bd` would change it.
    pub(crate) fn update(&self, id: &str, change: &StoryUpdate) -> Result<String, Remark> {
        let issue = self.find(id)?;
        let mut editor = Editor::new(self.source);
        if !has_already(issue, change) {
            editor.set(issue, "status", word(change));
            editor.set(issue, "updated_at", change.at.as_str());
            if change.status == Status::Done {
                editor.set(issue, "closed_at", change.at.as_str());
            } else {
                editor.remove(issue, "closed_at");
                editor.remove(issue, "close_reason");
            }
        }
        Ok(editor.finish())
    }
}

/// Returns an issue's status. One that is [`skipped`] counts as open.
pub(crate) fn status(issue: &Node) -> Status {
    match issue.text_at(&["status"]).map(str::to_lowercase).as_deref() {
        None | Some("pinned" | "tombstone") => Status::Open,
        Some("hooked") => Status::InProgress,
        Some(word) if words::is_skipped(word) => Status::Open,
        Some(word) => words::status(word),
    }
}

/// Returns the reason why `bd ready` would never offer an issue, if there is one.
pub(crate) fn skipped(issue: &Node) -> Option<String> {
    let word = issue
        .text_at(&["status"])
        .unwrap_or_default()
        .to_lowercase();
    let kind = issue.text_at(&["issue_type"]).unwrap_or_default();
    if word == "tombstone" {
        Some("deleted".to_owned())
    } else if word == "pinned" || words::is_skipped(&word) {
        Some(word)
    } else if let Some(time) = issue.text_at(&["defer_until"]) {
        Some(format!(
            "deferred until {time}; `bd undefer` brings it back"
        ))
    } else if RECORDS.contains(&kind) {
        Some(format!("of the type `{kind}`, which is no work"))
    } else {
        let flag = ["pinned", "is_template", "ephemeral"]
            .into_iter()
            .find(|key| issue.is_set(key));
        flag.map(|key| format!("marked `{key}`"))
    }
}

/// Returns Beads' word for a new status.
pub(crate) fn word(change: &StoryUpdate) -> &str {
    change.word.as_deref().unwrap_or(match change.status {
        Status::Open | Status::ToRevise => "open",
        Status::InProgress => "in_progress",
        Status::Done => "closed",
        Status::Blocked | Status::NeedsReview | Status::InDesign | Status::Unknown => "blocked",
    })
}

/// Whether an update would give an issue the status that it has.
pub(crate) fn has_already(issue: &Node, change: &StoryUpdate) -> bool {
    issue.text_at(&["status"]).unwrap_or("open") == word(change)
}

/// Returns a line of the criteria without its bullet and its box.
fn criterion(line: &str) -> &str {
    let markers = ["- ", "* ", "[ ] ", "[x] "];
    markers.iter().fold(line.trim(), |rest, marker| {
        rest.strip_prefix(marker).unwrap_or(rest)
    })
}
