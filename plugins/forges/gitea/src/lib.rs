//! Gitea and Forgejo, through their REST API.

mod access;
mod ci;
mod labelling;
mod reviews;

use ralph_forge_api::github_like::{
    self, comments_path, issue_path, pull_path, qualified, read_comment, read_review, repo_path,
};
use ralph_forge_api::{
    Api, Paging, encode, format_time, found, items, number, pick_request, text, without_prefixes,
};
use ralph_plugin_sdk::export_forge;
use ralph_plugin_sdk::forge::{
    CiJob, Comment, Dependency, Forge, ForgeError, Head, InlineComment, Instant, Issue, IssueList,
    Labelling, ListKind, MergeMethod, Mergeability, NewRequest, RepoInfo, Request, RequestList,
    RequestState, Result, Review, Topic,
};
use serde_json::{Value, json};

const API: Api = Api {
    size_parameter: "limit",
    page_size: 50,
    headers: &[],
};
/// How the title of a draft begins.
const DRAFT_PREFIXES: [&str; 2] = ["wip:", "[wip]"];

struct Gitea;

impl Forge for Gitea {
    fn current_user() -> Result<String> {
        Ok(text(&API.get("/user")?["login"]))
    }

    fn get_repo(repo: String) -> Result<RepoInfo> {
        github_like::get_repo(&API, &repo)
    }

    fn can_write(repo: String, user: String) -> Result<bool> {
        access::can_write(&repo, &user)
    }

    fn has_changes(repo: String, kind: ListKind, since: Instant) -> Result<bool> {
        let kind = match kind {
            ListKind::Issues => "issues",
            ListKind::Requests => "pulls",
        };
        let query = format!("state=all&type={kind}&since={}", format_time(since));
        API.has_any(&format!("{}/issues?{query}", repo_path(&repo)))
    }

    fn open_issues(repo: String, label: String) -> Result<IssueList> {
        github_like::open_issues(&API, &repo, &label, "&type=issues")
    }

    fn get_issue(repo: String, number: u64) -> Result<Issue> {
        github_like::get_issue(&API, &repo, number)
    }

    fn get_labelling(repo: String, number: u64, label: String) -> Result<Option<Labelling>> {
        labelling::find(&repo, number, &label)
    }

    fn dependencies(repo: String, issue: u64) -> Result<Vec<Dependency>> {
        let read = |json: Value| Dependency {
            repo: text(&json["repository"]["full_name"]),
            number: number(&json["number"]),
            is_open: json["state"] != "closed",
        };
        // A repository can have dependencies turned off.
        let blockers = found(list(&format!("{}/dependencies", issue_path(&repo, issue))))?;
        Ok(blockers.into_iter().flatten().map(read).collect())
    }

    fn comments(repo: String, topic: Topic) -> Result<Vec<Comment>> {
        // This list has no pages.
        let comments = API.get(&comments_path(&repo, topic))?;
        Ok(items(&comments).iter().map(read_comment).collect())
    }

    fn post_comment(repo: String, topic: Topic, body: String) -> Result<Comment> {
        github_like::post_comment(&API, &repo, topic, &body)
    }

    fn edit_comment(repo: String, _: Topic, id: String, body: String) -> Result<()> {
        github_like::edit_comment(&API, &repo, &id, &body)
    }

    fn open_requests(repo: String) -> Result<RequestList> {
        let path = format!("{}/pulls?state=open", repo_path(&repo));
        let read = |json: &Value| json.is_object().then(|| read_request(json));
        let pages = API.pages(&path, "", Paging::Linked, read)?;
        Ok(RequestList {
            items: pages.items,
            as_of: pages.as_of,
        })
    }

    fn get_request(repo: String, number: u64) -> Result<Request> {
        Ok(read_request(&API.get(&pull_path(&repo, number))?))
    }

    fn find_request(repo: String, head: Head, base: String) -> Result<Option<Request>> {
        let open = Self::open_requests(repo.clone())?.items;
        if let Some(request) = pick_request(open, &head, &base) {
            return Ok(Some(request));
        }
        // This finds only one, which need not be the open one.
        let branches = format!("{}/{}", encode(&base), encode(&head_name(&repo, &head)));
        let other = found(API.get(&format!("{}/pulls/{branches}", repo_path(&repo))))?;
        let other = Vec::from_iter(other.as_ref().map(read_request));
        Ok(pick_request(other, &head, &base))
    }

    fn create_request(repo: String, request: NewRequest) -> Result<Request> {
        let prefix = if request.is_draft { "WIP: " } else { "" };
        let body = json!({
            "title": format!("{prefix}{}", request.title),
            "body": request.body,
            "head": head_name(&repo, &request.head),
            "base": request.base,
        });
        let path = format!("{}/pulls", repo_path(&repo));
        Ok(read_request(&API.write("POST", &path, &body)?))
    }

    fn edit_request(repo: String, number: u64, body: String) -> Result<()> {
        let path = pull_path(&repo, number);
        API.write("PATCH", &path, &json!({"body": body})).map(drop)
    }

    fn mark_ready(repo: String, number: u64) -> Result<()> {
        let path = pull_path(&repo, number);
        let title = text(&API.get(&path)?["title"]);
        let plain = without_prefixes(&title, &DRAFT_PREFIXES);
        if plain != title {
            API.write("PATCH", &path, &json!({"title": plain}))?;
        }
        Ok(())
    }

    fn merge(repo: String, number: u64, commit: String, method: Option<MergeMethod>) -> Result<()> {
        let method = match method {
            Some(MergeMethod::Merge) => json!("merge"),
            Some(MergeMethod::Squash) => json!("squash"),
            Some(MergeMethod::Rebase) => json!("rebase"),
            None => API.get(&repo_path(&repo))?["default_merge_style"].take(),
        };
        // Without `force_merge`, the server holds an administrator to the protection too.
        let body = json!({"Do": method, "head_commit_id": commit, "force_merge": false});
        let path = format!("{}/merge", pull_path(&repo, number));
        match API.write("POST", &path, &body) {
            // It says so while it is checking the request, and also of one that conflicts.
            Err(ForgeError::Refused(why)) if why.contains("try again later") => {
                Err(ForgeError::Unavailable(why))
            }
            other => other.map(drop),
        }
    }

    fn ci_jobs(repo: String, _: u64, commit: String) -> Result<Vec<CiJob>> {
        ci::jobs(&repo, &commit)
    }

    fn job_log(repo: String, log: String) -> Result<Option<String>> {
        Ok(found(ci::log(&repo, &log))?.flatten())
    }

    fn reviews(repo: String, number: u64) -> Result<Vec<Review>> {
        let reviews = list(&format!("{}/reviews", pull_path(&repo, number)))?;
        Ok(reviews.iter().filter_map(read_review).collect())
    }

    fn inline_comments(repo: String, number: u64) -> Result<Vec<InlineComment>> {
        reviews::inline_comments(&repo, number)
    }

    fn reply(repo: String, number: u64, thread: String, body: String) -> Result<()> {
        reviews::reply(&repo, number, &thread, &body)
    }
}

/// Reads one of the lists whose pages have no links.
fn list(path: &str) -> Result<Vec<Value>> {
    API.list_at(path, "", Paging::UntilEmpty)
}

/// Returns a request's head as the API takes it.
fn head_name(repo: &str, head: &Head) -> String {
    if head.repo.eq_ignore_ascii_case(repo) {
        head.branch.clone()
    } else {
        qualified(head)
    }
}

fn read_request(json: &Value) -> Request {
    let mut request = github_like::read_request(json, Mergeability::Unknown);
    // Once the branch is deleted, only the label has its name.
    request.head.branch = text(&json["head"]["label"]);
    request.is_draft |= without_prefixes(&request.title, &DRAFT_PREFIXES) != request.title;
    request.mergeability = match json["mergeable"].as_bool() {
        _ if request.is_draft || request.state != RequestState::Open => Mergeability::Blocked,
        Some(true) => Mergeability::Mergeable,
        // It is also false while the server is checking. A head that has the base cannot conflict.
        Some(false) if json["merge_base"] != json["base"]["sha"] => Mergeability::Conflict,
        _ => Mergeability::Unknown,
    };
    request
}

export_forge!(Gitea);
