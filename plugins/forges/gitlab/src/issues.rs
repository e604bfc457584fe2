//! Issues, their labels and their links.

use ralph_forge_api::{Paging, encode, has_label, is_since, items, number, text, time};
use ralph_plugin_sdk::forge::{Dependency, Issue, IssueList, LabelledText, Labelling, Result};
use serde_json::Value;

use super::{API, issue_path, notes, project_path};

/// Lists the open issues that have a label.
pub(crate) fn list_open(repo: &str, label: &str) -> Result<IssueList> {
    let query = format!("state=opened&labels={}", encode(label));
    let path = format!("{}/issues?{query}", project_path(repo));
    // In a query, the labels `None` and `Any` have a meaning of their own.
    let read = |json: &Value| Some(read_issue(json)).filter(|issue| has_label(issue, label));
    let pages = API.pages(&path, "", Paging::Linked, read)?;
    Ok(IssueList {
        items: pages.items,
        as_of: pages.as_of,
    })
}

/// Gets an issue.
pub(crate) fn get(repo: &str, number: u64) -> Result<Issue> {
    Ok(read_issue(&API.get(&issue_path(repo, number))?))
}

/// Finds the latest time that a label was put on. Only GitLab's notes tell of later edits.
pub(crate) fn labelling(repo: &str, number: u64, label: &str) -> Result<Option<Labelling>> {
    // The issue is read before its history, so that no edit can come between unseen.
    let issue = get(repo, number)?;
    if !has_label(&issue, label) {
        return Ok(None);
    }
    let path = issue_path(repo, number);
    let events = API.list(&format!("{path}/resource_label_events"))?;
    let labellings = events.iter().filter(|event| {
        let name = text(&event["label"]["name"]);
        event["action"] == "add" && name.to_lowercase() == label.to_lowercase()
    });
    let Some(event) = labellings.max_by_key(|event| time(&event["created_at"])) else {
        return Ok(None);
    };
    let at = time(&event["created_at"]);
    let is_later_edit = |note: &Value| {
        let body = text(&note["body"]);
        let body = body.trim_start_matches("<p>");
        let is_edit =
            body.starts_with("changed the description") || body.starts_with("changed title");
        note["system"] == true && is_edit && is_since(&note["created_at"], at)
    };
    let is_edited = notes::all(&path)?.iter().any(is_later_edit);
    Ok(Some(Labelling {
        by: text(&event["user"]["username"]),
        at,
        text: if is_edited {
            LabelledText::Edited
        } else {
            LabelledText::Known((issue.title, issue.body))
        },
    }))
}

/// Lists the issues that block an issue.
pub(crate) fn dependencies(repo: &str, issue: u64) -> Result<Vec<Dependency>> {
    // This list has no pages.
    let links = API.get(&format!("{}/links", issue_path(repo, issue)))?;
    let read = |json: &Value| {
        let reference = text(&json["references"]["full"]);
        let name = reference.split_once('#').map_or(repo, |(name, _)| name);
        Dependency {
            repo: name.to_owned(),
            number: number(&json["iid"]),
            is_open: json["state"] != "closed",
        }
    };
    let links = items(&links).iter();
    let blockers = links.filter(|link| link["link_type"] == "is_blocked_by");
    Ok(blockers.map(read).collect())
}

fn read_issue(json: &Value) -> Issue {
    Issue {
        number: number(&json["iid"]),
        title: text(&json["title"]),
        body: text(&json["description"]),
        author: text(&json["author"]["username"]),
        is_open: json["state"] == "opened",
        labels: items(&json["labels"]).iter().map(text).collect(),
        updated_at: time(&json["updated_at"]),
        url: text(&json["web_url"]),
    }
}
