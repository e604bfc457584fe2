//! Who put a label on an issue, and whether the issue has been edited since.

use ralph_forge_api::github_like::{get_issue, issue_path, repo_path};
use ralph_forge_api::{has_label, is_since, items, text, time};
use ralph_plugin_sdk::forge::{ForgeError, Instant, LabelledText, Labelling, Result};
use serde_json::Value;

use super::{API, list};

/// Finds the latest time that the label was put on.
pub(crate) fn find(repo: &str, number: u64, label: &str) -> Result<Option<Labelling>> {
    // The issue is read before its history, so that no edit can come between unseen.
    let issue = get_issue(&API, repo, number)?;
    if !has_label(&issue, label) {
        return Ok(None);
    }
    let events = list(&format!("{}/timeline", issue_path(repo, number)))?;
    // The body of such an event is empty if the label was taken off.
    let is_labelling = |event: &Value| {
        let name = text(&event["label"]["name"]);
        let is_added = event["type"] == "label" && event["body"] == "1";
        is_added && name.to_lowercase() == label.to_lowercase()
    };
    let Some(place) = events.iter().rposition(is_labelling) else {
        return Ok(None);
    };
    let at = time(&events[place]["created_at"]);
    let mut later = events[place..].iter();
    let renaming = later.find(|it| it["type"] == "change_title");
    let title = renaming.map_or(issue.title, |it| text(&it["old_title"]));
    // The update's time can be in the second after that of its event.
    let is_untouched = issue.updated_at <= at + 1000;
    let text_then = match is_edited_since(repo, number, at)? {
        Some(true) => LabelledText::Edited,
        None if !is_untouched => LabelledText::Unknown,
        _ => LabelledText::Known((title, issue.body)),
    };
    Ok(Some(Labelling {
        by: text(&events[place]["user"]["login"]),
        at,
        text: text_then,
    }))
}

/// Whether the issue's text has been edited since a time, or `None` if the server does not tell.
///
/// The API has no history of edits. The web page has, for a public repository: it takes no token.
fn is_edited_since(repo: &str, number: u64, start: Instant) -> Result<Option<bool>> {
    let base = API.base_url();
    let site = base.strip_suffix("/api/v1").unwrap_or(&base);
    let page = repo_path(repo).replacen("/repos", site, 1);
    let url = format!("{page}/issues/{number}/content-history/list?comment_id=0");
    let history = match API.get_public(&url) {
        Err(error @ ForgeError::RateLimited(_)) => return Err(error),
        other => other.unwrap_or_default(),
    };
    // Each entry is HTML that ends in its time. There are none before the first edit.
    let is_later = |entry: &Value| {
        let html = text(&entry["name"]);
        let time = html.rsplit("datetime=\"").next();
        is_since(&time.and_then(|it| it.split('"').next()).into(), start)
    };
    let entries = history.get("results");
    Ok(entries.map(|entries| items(entries).iter().any(is_later)))
}
