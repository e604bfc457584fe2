//! The paths and objects of GitHub's API that Gitea's has copied.

use ralph_plugin_sdk::forge::{
    Comment, ForgeError, Head, Issue, IssueList, Mergeability, RepoInfo, Request, RequestState,
    Result, Review, ReviewDecision, Topic,
};
use serde_json::{Value, json};

use crate::{Api, Paging, encode, has_label, items, number, text, time};

/// Returns the path of a repository.
pub fn repo_path(repo: &str) -> String {
    let segments = Vec::from_iter(repo.split('/').map(encode));
    format!("/repos/{}", segments.join("/"))
}

/// Returns the path of an issue.
pub fn issue_path(repo: &str, number: u64) -> String {
    format!("{}/issues/{number}", repo_path(repo))
}

/// Returns the path of a request.
pub fn pull_path(repo: &str, number: u64) -> String {
    format!("{}/pulls/{number}", repo_path(repo))
}

/// Returns the path of a topic's comments. A request is also an issue.
pub fn comments_path(repo: &str, topic: Topic) -> String {
    let (Topic::Issue(number) | Topic::Request(number)) = topic;
    format!("{}/comments", issue_path(repo, number))
}

/// Returns a branch as `OWNER:BRANCH`, which tells it from those of other forks.
pub fn qualified(head: &Head) -> String {
    let owner = head.repo.split('/').next().unwrap_or_default();
    format!("{owner}:{}", head.branch)
}

/// Gets what the forge knows of a repository.
pub fn get_repo(api: &Api, repo: &str) -> Result<RepoInfo> {
    let json = api.get(&repo_path(repo))?;
    Ok(RepoInfo {
        name: text(&json["full_name"]),
        default_branch: text(&json["default_branch"]),
        parent: json["parent"]["full_name"].as_str().map(String::from),
        clone_url: text(&json["clone_url"]),
        url: text(&json["html_url"]),
    })
}

/// Lists the open issues that have a label. `filter` is added to the query.
pub fn open_issues(api: &Api, repo: &str, label: &str, filter: &str) -> Result<IssueList> {
    let mut path = format!("{}/issues?state=open{filter}", repo_path(repo));
    // The forge would take a comma to separate two labels.
    if !label.contains(',') {
        path += &format!("&labels={}", encode(label));
    }
    // Gitea lists every issue if there is no such label.
    let read = |json: &Value| read_issue(json).filter(|issue| has_label(issue, label));
    let pages = api.pages(&path, "", Paging::Linked, read)?;
    Ok(IssueList {
        items: pages.items,
        as_of: pages.as_of,
    })
}

/// Gets an issue.
pub fn get_issue(api: &Api, repo: &str, number: u64) -> Result<Issue> {
    let issue = read_issue(&api.get(&issue_path(repo, number))?);
    issue.ok_or_else(|| ForgeError::NotFound(format!("{number} is a pull request, not an issue")))
}

/// Adds a comment.
pub fn post_comment(api: &Api, repo: &str, topic: Topic, body: &str) -> Result<Comment> {
    let posted = api.write("POST", &comments_path(repo, topic), &json!({"body": body}))?;
    Ok(read_comment(&posted))
}

/// Replaces a comment's text.
pub fn edit_comment(api: &Api, repo: &str, id: &str, body: &str) -> Result<()> {
    let path = format!("{}/issues/comments/{}", repo_path(repo), encode(id));
    api.write("PATCH", &path, &json!({"body": body})).map(drop)
}

/// Reads an issue. Returns `None` for a request.
fn read_issue(json: &Value) -> Option<Issue> {
    let labels = items(&json["labels"]).iter();
    json["pull_request"].is_null().then(|| Issue {
        number: number(&json["number"]),
        title: text(&json["title"]),
        body: text(&json["body"]),
        author: text(&json["user"]["login"]),
        is_open: json["state"] == "open",
        labels: labels.map(|label| text(&label["name"])).collect(),
        updated_at: time(&json["updated_at"]),
        url: text(&json["html_url"]),
    })
}

/// Reads a comment.
pub fn read_comment(json: &Value) -> Comment {
    Comment {
        id: json["id"].to_string(),
        author: text(&json["user"]["login"]),
        body: text(&json["body"]),
        created_at: time(&json["created_at"]),
        updated_at: time(&json["updated_at"]),
    }
}

/// Reads a request, of which each forge tells the mergeability in its own way.
pub fn read_request(json: &Value, mergeability: Mergeability) -> Request {
    let state = match json["state"].as_str() {
        Some("open") => RequestState::Open,
        _ if json["merged_at"].is_string() => RequestState::Merged,
        _ => RequestState::Closed,
    };
    Request {
        number: number(&json["number"]),
        title: text(&json["title"]),
        body: text(&json["body"]),
        author: text(&json["user"]["login"]),
        state,
        is_draft: json["draft"] == true,
        head: Head {
            repo: text(&json["head"]["repo"]["full_name"]),
            branch: text(&json["head"]["ref"]),
        },
        head_commit: text(&json["head"]["sha"]),
        base: text(&json["base"]["ref"]),
        mergeability,
        updated_at: time(&json["updated_at"]),
        url: text(&json["html_url"]),
    }
}

/// Reads a review. Returns `None` for one that is only begun or asked for.
pub fn read_review(json: &Value) -> Option<Review> {
    let decision = match json["state"].as_str()? {
        "PENDING" | "REQUEST_REVIEW" => return None,
        "DISMISSED" => ReviewDecision::Dismissed,
        _ if json["dismissed"] == true => ReviewDecision::Dismissed,
        "APPROVED" => ReviewDecision::Approved,
        "CHANGES_REQUESTED" | "REQUEST_CHANGES" => ReviewDecision::ChangesRequested,
        _ => ReviewDecision::Commented,
    };
    Some(Review {
        id: format!("review-{}", json["id"]),
        author: text(&json["user"]["login"]),
        decision,
        body: text(&json["body"]),
        commit: Some(text(&json["commit_id"])).filter(|id| !id.is_empty()),
        submitted_at: time(&json["submitted_at"]),
    })
}
