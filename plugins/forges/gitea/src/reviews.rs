//! Comments on lines of code. Those on one line of one side of a file's diff make a thread.

use std::collections::BTreeSet;

use ralph_forge_api::github_like::{pull_path, read_comment, read_review};
use ralph_forge_api::{items, number, text};
use ralph_plugin_sdk::forge::{ForgeError, InlineComment, Result};
use serde_json::{Value, json};

use super::{API, list};

/// Lists the comments of every submitted review.
pub(crate) fn inline_comments(repo: &str, request: u64) -> Result<Vec<InlineComment>> {
    let path = format!("{}/reviews", pull_path(repo, request));
    let mut comments = Vec::new();
    for review in list(&path)? {
        if read_review(&review).is_some() && number(&review["comments_count"]) > 0 {
            let listed = API.get(&format!("{path}/{}/comments", number(&review["id"])))?;
            comments.extend(items(&listed).iter().map(read_inline_comment));
        }
    }
    // The server marks only one comment of a thread that is resolved.
    let resolved = comments.iter().filter(|it| it.is_resolved);
    let resolved = BTreeSet::from_iter(resolved.map(|it| it.thread.clone()));
    for comment in &mut comments {
        comment.is_resolved = resolved.contains(&comment.thread);
    }
    Ok(comments)
}

/// Replies with a review that has one comment on the thread's line. The API has no other way.
pub(crate) fn reply(repo: &str, request: u64, thread: &str, body: &str) -> Result<()> {
    let Ok((path, old_line, new_line)) = serde_json::from_str::<(String, u64, u64)>(thread) else {
        return Err(ForgeError::NotFound("there is no such thread".to_owned()));
    };
    let comment =
        json!({"path": path, "old_position": old_line, "new_position": new_line, "body": body});
    let review = json!({"event": "COMMENT", "comments": [comment]});
    let path = format!("{}/reviews", pull_path(repo, request));
    API.write("POST", &path, &review).map(drop)
}

fn read_inline_comment(json: &Value) -> InlineComment {
    // One of the two is 0.
    let old_line = number(&json["original_position"]);
    let new_line = number(&json["position"]);
    let line = u32::try_from(old_line.max(new_line)).ok();
    InlineComment {
        comment: read_comment(json),
        thread: json!([json["path"], old_line, new_line]).to_string(),
        path: text(&json["path"]),
        line: line.filter(|line| *line > 0),
        diff: text(&json["diff_hunk"]),
        is_resolved: json["resolver"].is_object(),
    }
}
