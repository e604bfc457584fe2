//! A work source: the tasks of a service with this API, under `/projects/PROJECT/tasks`.
//!
//! - `GET ?cursor=` gives `tasks`, and the `next` cursor unless the page is the last.
//! - `GET /ID` gives a task's `description` and `criteria`.
//! - `POST /ID/claim` takes a task, or answers 409 if somebody else has it.
//! - `PATCH /ID` sets a task's `state` and `note`.

use ralph_plugin_sdk::service::{self, HttpRequest};
use ralph_plugin_sdk::{Item, ItemStatus, ItemUpdate, Page, WorkSource, export_work_source};
use serde::Deserialize;
use serde_json::{Value, json};

/// The service's states, each with the status that it stands for.
const STATES: [(&str, ItemStatus); 7] = [
    ("todo", ItemStatus::Open),
    ("doing", ItemStatus::InProgress),
    ("done", ItemStatus::Done),
    ("blocked", ItemStatus::Blocked),
    ("review", ItemStatus::NeedsReview),
    ("draft", ItemStatus::InDesign),
    ("cancelled", ItemStatus::Skipped),
];

#[derive(Deserialize)]
struct Settings {
    project: Option<String>,
    base_url: Option<String>,
}

#[derive(Deserialize)]
struct Listing {
    tasks: Vec<Task>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Task {
    id: String,
    title: String,
    state: String,
    note: Option<String>,
    priority: Option<f64>,
    blocked_by: Option<Vec<String>>,
}

impl From<Task> for Item {
    fn from(task: Task) -> Self {
        let known = STATES.iter().find(|(state, _)| *state == task.state);
        Self {
            id: task.id,
            title: task.title,
            status: known.map_or(ItemStatus::Unknown, |(_, status)| *status),
            word: Some(task.state),
            reason: task.note,
            priority: task.priority,
            depends_on: task.blocked_by.unwrap_or_default(),
        }
    }
}

/// Percent-encodes text, so that it stays one part of a URL.
fn encode(text: &str) -> String {
    let encode_byte = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    text.bytes().map(encode_byte).collect()
}

/// Makes a request about the project's tasks. The host puts the key in place of `{key}`.
fn request(method: &str, path: &str) -> Result<HttpRequest, String> {
    let settings: Settings = service::settings()?;
    let project = settings.project.unwrap_or_default();
    if project.is_empty() {
        return Err("set `project` under `[trackers.example-work-source]`".to_owned());
    }
    let base = settings.base_url.as_deref();
    let base = base.unwrap_or("https://tasks.example.com");
    let base = base.trim_end_matches('/');
    let url = format!("{base}/projects/{}/tasks{path}", encode(&project));
    Ok(HttpRequest::new(method, url).with_header("authorization", "Bearer {key}"))
}

struct Tasks;

impl WorkSource for Tasks {
    fn list(cursor: Option<&str>) -> Result<Page, String> {
        let query = cursor.map_or(String::new(), |it| format!("?cursor={}", encode(it)));
        let listing: Listing = request("GET", &query)?.send()?.error_for_status()?.json()?;
        Ok(Page {
            items: listing.tasks.into_iter().map(Item::from).collect(),
            next: listing.next,
        })
    }

    fn describe(id: &str) -> Result<Value, String> {
        let response = request("GET", &format!("/{}", encode(id)))?.send()?;
        let task: Value = response.error_for_status()?.json()?;
        Ok(json!({"description": task["description"], "criteria": task["criteria"]}))
    }

    fn claim(id: &str, at: &str) -> Result<bool, String> {
        let request = request("POST", &format!("/{}/claim", encode(id)))?;
        let response = request.with_json(&json!({"at": at})).send()?;
        if response.status == 409 {
            return Ok(false);
        }
        response.error_for_status().map(|_| true)
    }

    fn update(id: &str, update: &ItemUpdate) -> Result<(), String> {
        let known = STATES.iter().find(|(_, status)| *status == update.status);
        // An update has a word when it puts back a state that this plugin has listed.
        let state = update.word.as_deref().or(known.map(|(state, _)| *state));
        let body = json!({"state": state.unwrap_or("blocked"), "note": update.reason});
        let request = request("PATCH", &format!("/{}", encode(id)))?;
        request.with_json(&body).send()?.error_for_status()?;
        Ok(())
    }
}

export_work_source!(Tasks);
