//! Merge requests.

use ralph_forge_api::{
    Paging, encode, found, number, pick_request, require_mergeable, text, time, without_prefixes,
};
use ralph_plugin_sdk::forge::{
    Head, MergeMethod, Mergeability, NewRequest, Request, RequestList, RequestState, Result,
};
use serde_json::{Value, json};

use super::notes::without_quick_actions;
use super::{API, project_path, request_path};

/// How the title of a draft begins.
const DRAFT_PREFIXES: [&str; 3] = ["draft:", "[draft]", "(draft)"];

/// Lists the open requests. The list has only the ids of forks, so their names stay empty.
pub(crate) fn list_open(repo: &str) -> Result<RequestList> {
    let path = format!("{}/merge_requests?state=opened", project_path(repo));
    let read = |json: &Value| {
        Some(read_request(
            json,
            if is_from_fork(json) { "" } else { repo },
        ))
    };
    let pages = API.pages(&path, "", Paging::Linked, read)?;
    Ok(RequestList {
        items: pages.items,
        as_of: pages.as_of,
    })
}

/// Gets a request.
pub(crate) fn get(repo: &str, number: u64) -> Result<Request> {
    let json = API.get(&request_path(repo, number))?;
    if !is_from_fork(&json) {
        return Ok(read_request(&json, repo));
    }
    let fork = match json["source_project_id"].as_u64() {
        Some(id) => found(API.get(&format!("/projects/{id}")))?.unwrap_or_default(),
        None => Value::Null,
    };
    Ok(read_request(&json, &text(&fork["path_with_namespace"])))
}

/// Finds the open request from `head`, or else the newest from there into `base`.
pub(crate) fn find(repo: &str, head: &Head, base: &str) -> Result<Option<Request>> {
    let source = project_id(&head.repo)?;
    let branch = encode(&head.branch);
    let path = format!(
        "{}/merge_requests?source_branch={branch}",
        project_path(repo)
    );
    let read = |json: &Value| {
        (json["source_project_id"] == source).then(|| read_request(json, &head.repo))
    };
    let requests = API.pages(&path, "", Paging::Linked, read)?.items;
    Ok(pick_request(requests, head, base))
}

/// Opens a request. One from a fork is made in the fork, and names its target.
pub(crate) fn create(repo: &str, request: &NewRequest) -> Result<Request> {
    let head = &request.head;
    let prefix = if request.is_draft { "Draft: " } else { "" };
    let mut body = json!({
        "title": format!("{prefix}{}", request.title),
        "description": without_quick_actions(&request.body),
        "source_branch": head.branch,
        "target_branch": request.base,
    });
    // A fork's requests lead to its parent unless they say otherwise.
    body["target_project_id"] = project_id(repo)?.into();
    let path = format!("{}/merge_requests", project_path(&head.repo));
    Ok(read_request(&API.write("POST", &path, &body)?, &head.repo))
}

/// Replaces a request's text.
pub(crate) fn edit(repo: &str, number: u64, body: &str) -> Result<()> {
    let body = json!({"description": without_quick_actions(body)});
    let path = request_path(repo, number);
    API.write("PUT", &path, &body).map(drop)
}

/// Takes the mark of a draft out of a request's title.
pub(crate) fn mark_ready(repo: &str, number: u64) -> Result<()> {
    let path = request_path(repo, number);
    let title = text(&API.get(&path)?["title"]);
    let plain = without_prefixes(&title, &DRAFT_PREFIXES);
    if plain != title {
        API.write("PUT", &path, &json!({"title": plain}))?;
    }
    Ok(())
}

/// Merges a request. Whether that makes a merge commit is the project's own setting.
pub(crate) fn merge(
    repo: &str,
    number: u64,
    commit: &str,
    method: Option<MergeMethod>,
) -> Result<()> {
    let path = request_path(repo, number);
    require_mergeable(&read_request(&API.get(&path)?, repo), commit)?;
    let mut body = json!({"sha": commit});
    if let Some(method) = method {
        body["squash"] = json!(method == MergeMethod::Squash);
    }
    API.write("PUT", &format!("{path}/merge"), &body).map(drop)
}

fn project_id(repo: &str) -> Result<u64> {
    Ok(number(&API.get(&project_path(repo))?["id"]))
}

fn is_from_fork(json: &Value) -> bool {
    json["source_project_id"] != json["target_project_id"]
}

fn read_request(json: &Value, head_repo: &str) -> Request {
    let mergeability = match json["detailed_merge_status"].as_str() {
        Some("mergeable") => Mergeability::Mergeable,
        Some("checking" | "unchecked" | "preparing" | "approvals_syncing") | None => {
            Mergeability::Unknown
        }
        // The status names only the first obstacle.
        _ if json["has_conflicts"] == true => Mergeability::Conflict,
        Some("conflict" | "broken_status") => Mergeability::Conflict,
        Some("need_rebase") => Mergeability::Behind,
        Some(_) => Mergeability::Blocked,
    };
    Request {
        number: number(&json["iid"]),
        title: text(&json["title"]),
        body: text(&json["description"]),
        author: text(&json["author"]["username"]),
        state: match json["state"].as_str() {
            // A request is locked while it is being merged.
            Some("opened" | "locked") => RequestState::Open,
            Some("merged") => RequestState::Merged,
            _ => RequestState::Closed,
        },
        is_draft: json["draft"] == true,
        head: Head {
            repo: head_repo.to_owned(),
            branch: text(&json["source_branch"]),
        },
        head_commit: text(&json["sha"]),
        base: text(&json["target_branch"]),
        mergeability,
        updated_at: time(&json["updated_at"]),
        url: text(&json["web_url"]),
    }
}
