//! *Notes*, which are comments and also GitLab's own records of events.

use ralph_forge_api::{items, text, time};
use ralph_plugin_sdk::forge::{Comment, InlineComment, Result};
use serde_json::{Value, json};

use super::API;

/// Lists every note on the issue or request at `topic`, oldest first.
pub(crate) fn all(topic: &str) -> Result<Vec<Value>> {
    API.list(&format!("{topic}/notes?order_by=created_at&sort=asc"))
}

/// Lists the comments that are on no line of code.
pub(crate) fn comments(topic: &str) -> Result<Vec<Comment>> {
    let mut notes = all(topic)?;
    notes.retain(|note| is_comment(note) && note["type"] != "DiffNote");
    Ok(notes.iter().map(read_comment).collect())
}

/// Lists a request's comments on lines of code.
pub(crate) fn inline_comments(request: &str) -> Result<Vec<InlineComment>> {
    let mut comments = Vec::new();
    for discussion in API.list(&format!("{request}/discussions"))? {
        let notes = items(&discussion["notes"]).iter();
        for note in notes.filter(|note| is_comment(note) && note["type"] == "DiffNote") {
            let place = &note["position"];
            let line = place["new_line"].as_u64().or(place["old_line"].as_u64());
            comments.push(InlineComment {
                comment: read_comment(note),
                thread: text(&discussion["id"]),
                path: text(&place["new_path"]),
                line: line.and_then(|line| line.try_into().ok()),
                diff: String::new(),
                is_resolved: note["resolved"] == true,
            });
        }
    }
    Ok(comments)
}

/// Posts or replaces a note.
pub(crate) fn write(method: &str, path: &str, body: &str) -> Result<Comment> {
    let note = API.write(method, path, &json!({"body": without_quick_actions(body)}))?;
    Ok(read_comment(&note))
}

/// Indents each line that GitLab would carry out as a command, such as `/merge`.
pub(crate) fn without_quick_actions(body: &str) -> String {
    let defuse = |line: &str| {
        let word = line.split_whitespace().next().unwrap_or_default();
        let is_command = line.starts_with('/') && !word[1..].contains('/');
        format!("{}{line}", if is_command { " " } else { "" })
    };
    // GitLab drops these before it looks. It also trims a text, which would undo an indent.
    let body = body.replace('\r', "");
    let guard = if body.trim_start().starts_with('/') {
        "<!-- -->\n"
    } else {
        ""
    };
    guard.to_owned() + &String::from_iter(body.split_inclusive('\n').map(defuse))
}

/// Whether a note is a comment for all to read. An answer to an internal one would give it away.
fn is_comment(note: &Value) -> bool {
    note["system"] != true && note["internal"] != true && note["confidential"] != true
}

fn read_comment(json: &Value) -> Comment {
    let created_at = time(&json["created_at"]);
    let updated_at = time(&json["updated_at"]);
    // Saving a new note can touch it again.
    let is_edited = updated_at > created_at + 1000;
    Comment {
        id: json["id"].to_string(),
        author: text(&json["author"]["username"]),
        body: text(&json["body"]),
        created_at,
        updated_at: if is_edited { updated_at } else { created_at },
    }
}
