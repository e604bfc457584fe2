//! Who put a label on an issue, and what the issue said then.

use ralph_forge_api::github_like::{get_issue, issue_path};
use ralph_forge_api::{found, has_label, is_since, items, text, time};
use ralph_plugin_sdk::forge::{Instant, Issue, LabelledText, Labelling, Result};
use serde_json::{Value, json};

use super::{API, graphql};

/// Asks for an issue's text, and its hundred latest versions. Each `diff` is a whole text.
const HISTORY: &str = "query($owner: String!, $name: String!, $number: Int!) { \
    repository(owner: $owner, name: $name) { issue(number: $number) { body lastEditedAt \
    userContentEdits(first: 100) { nodes { editedAt deletedAt diff } } } } }";

/// Finds the latest time that the label was put on.
pub(crate) fn find(repo: &str, number: u64, label: &str) -> Result<Option<Labelling>> {
    // The issue is read before its history, so that no edit can come between unseen.
    let issue = get_issue(&API, repo, number)?;
    if !has_label(&issue, label) {
        return Ok(None);
    }
    let events = API.list(&format!("{}/events", issue_path(repo, number)))?;
    let is_labelling = |event: &Value| {
        let name = text(&event["label"]["name"]);
        event["event"] == "labeled" && name.to_lowercase() == label.to_lowercase()
    };
    let Some(place) = events.iter().rposition(is_labelling) else {
        return Ok(None);
    };
    let at = time(&events[place]["created_at"]);
    let renaming = events[place..].iter().find(|it| it["event"] == "renamed");
    let title = renaming.map_or(issue.title.clone(), |it| text(&it["rename"]["from"]));
    Ok(Some(Labelling {
        by: text(&events[place]["actor"]["login"]),
        at,
        text: text_at(repo, issue, title, at)?,
    }))
}

fn text_at(repo: &str, issue: Issue, title: String, at: Instant) -> Result<LabelledText> {
    let (owner, name) = repo.split_once('/').unwrap_or_default();
    let variables = json!({"owner": owner, "name": name, "number": issue.number});
    let data = found(graphql(HISTORY, &variables))?.unwrap_or_default();
    let history = &data["repository"]["issue"];
    if history.is_null() {
        // This server has no GraphQL.
        return Ok(if issue.updated_at <= at {
            LabelledText::Known((title, issue.body))
        } else {
            LabelledText::Unknown
        });
    }
    let last_edit = &history["lastEditedAt"];
    if last_edit.is_null() || !is_since(last_edit, at) {
        return Ok(LabelledText::Known((title, text(&history["body"]))));
    }
    // An edit in the label's own second may have come before or after it.
    let versions = items(&history["userContentEdits"]["nodes"]).iter();
    let earlier = versions.rev().filter(|it| time(&it["editedAt"]) <= at);
    Ok(match earlier.max_by_key(|it| time(&it["editedAt"])) {
        Some(version) if !is_since(&version["editedAt"], at) && version["deletedAt"].is_null() => {
            LabelledText::Known((title, text(&version["diff"])))
        }
        _ => LabelledText::Edited,
    })
}
