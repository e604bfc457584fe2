//! Approvals and requests for changes.
//!
//! GitLab tells who stands by a decision now. Its notes tell when they made it, and the request's
//! versions which commit was the head then.

use ralph_forge_api::{found, items, text, time};
use ralph_plugin_sdk::forge::{Result, Review, ReviewDecision};
use serde_json::Value;

use super::{API, notes};

/// Lists the decisions that stand on the request at `path`.
pub(crate) fn list(path: &str) -> Result<Vec<Review>> {
    let approvals = API.get(&format!("{path}/approvals"))?;
    let approvers = items(&approvals["approved_by"]);
    let mut objectors = found(API.list(&format!("{path}/reviewers")))?.unwrap_or_default();
    objectors.retain(|reviewer| reviewer["state"] == "requested_changes");
    if approvers.is_empty() && objectors.is_empty() {
        return Ok(Vec::new());
    }
    let notes = notes::all(path)?;
    let versions = API.list(&format!("{path}/versions"))?;
    let review = |person: &Value, decision, words: &str| {
        let author = text(&person["user"]["username"]);
        let note = notes.iter().rfind(|note| {
            note["system"] == true && note["author"]["username"] == *author && note["body"] == words
        });
        let submitted_at = note.map_or(0, |note| time(&note["created_at"]));
        let begun = |version: &&Value| time(&version["created_at"]);
        let earlier = versions.iter().filter(|it| begun(it) <= submitted_at);
        Review {
            id: format!("review-{author}-{submitted_at}"),
            author,
            decision,
            body: String::new(),
            commit: earlier
                .max_by_key(begun)
                .map(|it| text(&it["head_commit_sha"])),
            submitted_at,
        }
    };
    let approved = |it| review(it, ReviewDecision::Approved, "approved this merge request");
    let objected = |it| review(it, ReviewDecision::ChangesRequested, "requested changes");
    let approvals = approvers.iter().map(approved);
    Ok(approvals.chain(objectors.iter().map(objected)).collect())
}
