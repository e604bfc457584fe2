//! GitLab, through its REST API.

mod ci;
mod issues;
mod notes;
mod requests;
mod reviews;

use ralph_forge_api::{Api, encode, format_time, found, number, text};
use ralph_plugin_sdk::export_forge;
use ralph_plugin_sdk::forge::{
    CiJob, Comment, Dependency, Forge, Head, InlineComment, Instant, Issue, IssueList, Labelling,
    ListKind, MergeMethod, NewRequest, RepoInfo, Request, RequestList, Result, Review, Topic,
};

const API: Api = Api {
    size_parameter: "per_page",
    page_size: 100,
    headers: &[],
};
/// The access level of a developer, which is the lowest that may push.
const DEVELOPER: u64 = 30;

struct GitLab;

impl Forge for GitLab {
    fn current_user() -> Result<String> {
        Ok(text(&API.get("/user")?["username"]))
    }

    fn get_repo(repo: String) -> Result<RepoInfo> {
        let json = API.get(&project_path(&repo))?;
        let parent = &json["forked_from_project"]["path_with_namespace"];
        Ok(RepoInfo {
            name: text(&json["path_with_namespace"]),
            default_branch: text(&json["default_branch"]),
            parent: parent.as_str().map(String::from),
            clone_url: text(&json["http_url_to_repo"]),
            url: text(&json["web_url"]),
        })
    }

    fn can_write(repo: String, user: String) -> Result<bool> {
        let users = API.get(&format!("/users?username={}", encode(&user)))?;
        if !text(&users[0]["username"]).eq_ignore_ascii_case(&user) {
            return Ok(false);
        }
        let id = number(&users[0]["id"]);
        let member = found(API.get(&format!("{}/members/all/{id}", project_path(&repo))))?;
        let member = member.unwrap_or_default();
        Ok(number(&member["access_level"]) >= DEVELOPER && member["state"] == "active")
    }

    fn has_changes(repo: String, kind: ListKind, since: Instant) -> Result<bool> {
        let list = match kind {
            ListKind::Issues => "issues",
            ListKind::Requests => "merge_requests",
        };
        let since = format_time(since);
        API.has_any(&format!(
            "{}/{list}?updated_after={since}",
            project_path(&repo)
        ))
    }

    fn open_issues(repo: String, label: String) -> Result<IssueList> {
        issues::list_open(&repo, &label)
    }

    fn get_issue(repo: String, number: u64) -> Result<Issue> {
        issues::get(&repo, number)
    }

    fn get_labelling(repo: String, number: u64, label: String) -> Result<Option<Labelling>> {
        issues::labelling(&repo, number, &label)
    }

    fn dependencies(repo: String, number: u64) -> Result<Vec<Dependency>> {
        issues::dependencies(&repo, number)
    }

    fn comments(repo: String, topic: Topic) -> Result<Vec<Comment>> {
        notes::comments(&topic_path(&repo, topic))
    }

    fn post_comment(repo: String, topic: Topic, body: String) -> Result<Comment> {
        let path = format!("{}/notes", topic_path(&repo, topic));
        notes::write("POST", &path, &body)
    }

    fn edit_comment(repo: String, topic: Topic, id: String, body: String) -> Result<()> {
        let path = format!("{}/notes/{}", topic_path(&repo, topic), encode(&id));
        notes::write("PUT", &path, &body).map(drop)
    }

    fn open_requests(repo: String) -> Result<RequestList> {
        requests::list_open(&repo)
    }

    fn get_request(repo: String, number: u64) -> Result<Request> {
        requests::get(&repo, number)
    }

    fn find_request(repo: String, head: Head, base: String) -> Result<Option<Request>> {
        requests::find(&repo, &head, &base)
    }

    fn create_request(repo: String, request: NewRequest) -> Result<Request> {
        requests::create(&repo, &request)
    }

    fn edit_request(repo: String, number: u64, body: String) -> Result<()> {
        requests::edit(&repo, number, &body)
    }

    fn mark_ready(repo: String, number: u64) -> Result<()> {
        requests::mark_ready(&repo, number)
    }

    fn merge(repo: String, number: u64, commit: String, method: Option<MergeMethod>) -> Result<()> {
        requests::merge(&repo, number, &commit, method)
    }

    fn ci_jobs(repo: String, number: u64, commit: String) -> Result<Vec<CiJob>> {
        ci::jobs(&request_path(&repo, number), &commit)
    }

    fn job_log(_: String, log: String) -> Result<Option<String>> {
        ci::log(&log)
    }

    fn reviews(repo: String, number: u64) -> Result<Vec<Review>> {
        reviews::list(&request_path(&repo, number))
    }

    fn inline_comments(repo: String, number: u64) -> Result<Vec<InlineComment>> {
        notes::inline_comments(&request_path(&repo, number))
    }

    fn reply(repo: String, number: u64, thread: String, body: String) -> Result<()> {
        let thread = encode(&thread);
        let path = format!("{}/discussions/{thread}/notes", request_path(&repo, number));
        notes::write("POST", &path, &body).map(drop)
    }
}

fn project_path(repo: &str) -> String {
    format!("/projects/{}", encode(repo))
}

fn issue_path(repo: &str, number: u64) -> String {
    format!("{}/issues/{number}", project_path(repo))
}

fn request_path(repo: &str, number: u64) -> String {
    format!("{}/merge_requests/{number}", project_path(repo))
}

fn topic_path(repo: &str, topic: Topic) -> String {
    match topic {
        Topic::Issue(number) => issue_path(repo, number),
        Topic::Request(number) => request_path(repo, number),
    }
}

export_forge!(GitLab);
