//! GitHub and GitHub Enterprise, through the REST API.
//!
//! GraphQL serves only for what REST lacks: an issue's earlier texts, marking a draft as ready,
//! and the name of an app's bot.

mod ci;
mod labelling;

use ralph_forge_api::github_like::{
    self, comments_path, issue_path, pull_path, qualified, read_comment, read_review, repo_path,
};
use ralph_forge_api::{
    Api, Paging, encode, format_time, found, number, pick_request, require_mergeable, text,
};
use ralph_plugin_sdk::export_forge;
use ralph_plugin_sdk::forge::{
    CiJob, Comment, Dependency, Forge, ForgeError, Head, InlineComment, Instant, Issue, IssueList,
    Labelling, ListKind, MergeMethod, Mergeability, NewRequest, RepoInfo, Request, RequestList,
    Result, Review, Topic,
};
use serde_json::{Value, json};

const API: Api = Api {
    size_parameter: "per_page",
    page_size: 100,
    headers: &[
        ("accept", "application/vnd.github+json"),
        ("x-github-api-version", "2022-11-28"),
    ],
};

struct GitHub;

impl Forge for GitHub {
    fn current_user() -> Result<String> {
        match API.get("/user") {
            // The token of an app, such as a workflow's, is no user's.
            Err(ForgeError::NotAllowed(why)) if why.contains("integration") => {
                let data = graphql("query { viewer { login } }", &json!({}))?;
                Ok(text(&data["viewer"]["login"]))
            }
            user => Ok(text(&user?["login"])),
        }
    }

    fn get_repo(repo: String) -> Result<RepoInfo> {
        github_like::get_repo(&API, &repo)
    }

    fn can_write(repo: String, user: String) -> Result<bool> {
        let user = encode(&user);
        let path = format!("{}/collaborators/{user}/permission", repo_path(&repo));
        let access = found(API.get(&path))?.unwrap_or_default();
        let permission = access["permission"].as_str().unwrap_or_default();
        Ok(["admin", "maintain", "write", "push"].contains(&permission))
    }

    fn has_changes(repo: String, _: ListKind, since: Instant) -> Result<bool> {
        // This list has the requests too.
        let since = format_time(since);
        API.has_any(&format!(
            "{}/issues?state=all&since={since}",
            repo_path(&repo)
        ))
    }

    fn open_issues(repo: String, label: String) -> Result<IssueList> {
        github_like::open_issues(&API, &repo, &label, "")
    }

    fn get_issue(repo: String, number: u64) -> Result<Issue> {
        github_like::get_issue(&API, &repo, number)
    }

    fn get_labelling(repo: String, number: u64, label: String) -> Result<Option<Labelling>> {
        labelling::find(&repo, number, &label)
    }

    fn dependencies(repo: String, issue: u64) -> Result<Vec<Dependency>> {
        let path = format!("{}/dependencies/blocked_by", issue_path(&repo, issue));
        let read = |json: Value| {
            let url = text(&json["repository_url"]);
            let name = url.split_once("/repos/").map_or(&*repo, |(_, name)| name);
            Dependency {
                repo: name.to_owned(),
                number: number(&json["number"]),
                is_open: json["state"] != "closed",
            }
        };
        // Older versions of Enterprise have no dependencies.
        let blockers = found(API.list(&path))?.unwrap_or_default();
        Ok(blockers.into_iter().map(read).collect())
    }

    fn comments(repo: String, topic: Topic) -> Result<Vec<Comment>> {
        let comments = API.list(&comments_path(&repo, topic))?;
        Ok(comments.iter().map(read_comment).collect())
    }

    fn post_comment(repo: String, topic: Topic, body: String) -> Result<Comment> {
        github_like::post_comment(&API, &repo, topic, &body)
    }

    fn edit_comment(repo: String, _: Topic, id: String, body: String) -> Result<()> {
        github_like::edit_comment(&API, &repo, &id, &body)
    }

    fn open_requests(repo: String) -> Result<RequestList> {
        let path = format!("{}/pulls?state=open", repo_path(&repo));
        let pages = API.pages(&path, "", Paging::Linked, |it| Some(read_request(it)))?;
        Ok(RequestList {
            items: pages.items,
            as_of: pages.as_of,
        })
    }

    fn get_request(repo: String, number: u64) -> Result<Request> {
        Ok(read_request(&API.get(&pull_path(&repo, number))?))
    }

    fn find_request(repo: String, head: Head, base: String) -> Result<Option<Request>> {
        let filter = encode(&qualified(&head));
        let listed = API.list(&format!(
            "{}/pulls?state=all&head={filter}",
            repo_path(&repo)
        ))?;
        let requests = listed.iter().map(read_request).collect();
        Ok(pick_request(requests, &head, &base))
    }

    fn create_request(repo: String, request: NewRequest) -> Result<Request> {
        let path = format!("{}/pulls", repo_path(&repo));
        let mut body = json!({
            "title": request.title,
            "body": request.body,
            "head": qualified(&request.head),
            "base": request.base,
            "draft": request.is_draft,
        });
        // The owner does not tell a fork from its parent if one organisation has both.
        let owner = |name: &str| name.split('/').next().map(str::to_lowercase);
        let head_repo = &request.head.repo;
        if owner(head_repo) == owner(&repo) && !head_repo.eq_ignore_ascii_case(&repo) {
            body["head_repo"] = json!(head_repo);
        }
        let created = match API.write("POST", &path, &body) {
            Err(ForgeError::Refused(why)) if why.contains("Draft pull requests are not") => {
                body["draft"] = json!(false);
                API.write("POST", &path, &body)
            }
            other => other,
        };
        Ok(read_request(&created?))
    }

    fn edit_request(repo: String, number: u64, body: String) -> Result<()> {
        let path = pull_path(&repo, number);
        API.write("PATCH", &path, &json!({"body": body})).map(drop)
    }

    fn mark_ready(repo: String, number: u64) -> Result<()> {
        let request = API.get(&pull_path(&repo, number))?;
        if request["draft"] == true {
            let mutation = "mutation($id: ID!) { \
                markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }";
            graphql(mutation, &json!({"id": request["node_id"]}))?;
        }
        Ok(())
    }

    fn merge(repo: String, number: u64, commit: String, method: Option<MergeMethod>) -> Result<()> {
        let method = match method {
            Some(MergeMethod::Merge) => "merge",
            Some(MergeMethod::Squash) => "squash",
            Some(MergeMethod::Rebase) => "rebase",
            None => match API.get(&repo_path(&repo))? {
                settings if settings["allow_merge_commit"] != false => "merge",
                settings if settings["allow_squash_merge"] != false => "squash",
                _ => "rebase",
            },
        };
        let path = pull_path(&repo, number);
        require_mergeable(&read_request(&API.get(&path)?), &commit)?;
        let body = json!({"sha": commit, "merge_method": method});
        API.write("PUT", &format!("{path}/merge"), &body).map(drop)
    }

    fn ci_jobs(repo: String, _: u64, commit: String) -> Result<Vec<CiJob>> {
        ci::jobs(&repo, &commit)
    }

    fn job_log(repo: String, log: String) -> Result<Option<String>> {
        let job = encode(&log);
        API.get_log(&format!("{}/actions/jobs/{job}/logs", repo_path(&repo)))
    }

    fn reviews(repo: String, number: u64) -> Result<Vec<Review>> {
        let reviews = API.list(&format!("{}/reviews", pull_path(&repo, number)))?;
        Ok(reviews.iter().filter_map(read_review).collect())
    }

    fn inline_comments(repo: String, number: u64) -> Result<Vec<InlineComment>> {
        let comments = API.list(&format!("{}/comments", pull_path(&repo, number)))?;
        Ok(comments.iter().map(read_inline_comment).collect())
    }

    fn reply(repo: String, number: u64, thread: String, body: String) -> Result<()> {
        let thread = encode(&thread);
        let path = format!("{}/comments/{thread}/replies", pull_path(&repo, number));
        API.write("POST", &path, &json!({"body": body})).map(drop)
    }
}

fn graphql(query: &str, variables: &Value) -> Result<Value> {
    let base = API.base_url();
    let url = format!("{}/graphql", base.strip_suffix("/v3").unwrap_or(&base));
    API.graphql(&url, query, variables)
}

fn read_request(json: &Value) -> Request {
    let mergeability = match json["mergeable_state"].as_str() {
        Some("dirty") => Mergeability::Conflict,
        _ if json["draft"] == true => Mergeability::Blocked,
        // `unstable` is a failure of a check that the branch's protection does not require.
        Some("clean" | "has_hooks" | "unstable") => Mergeability::Mergeable,
        Some("behind") => Mergeability::Behind,
        Some("unknown") | None => Mergeability::Unknown,
        Some(_) => Mergeability::Blocked,
    };
    github_like::read_request(json, mergeability)
}

fn read_inline_comment(json: &Value) -> InlineComment {
    let first = json["in_reply_to_id"].as_u64();
    let line = json["original_line"].as_u64().or(json["line"].as_u64());
    InlineComment {
        comment: Comment {
            // These are numbered apart from other comments.
            id: format!("line-{}", json["id"]),
            ..read_comment(json)
        },
        thread: first.unwrap_or(number(&json["id"])).to_string(),
        path: text(&json["path"]),
        line: line.and_then(|line| line.try_into().ok()),
        diff: text(&json["diff_hunk"]),
        is_resolved: false,
    }
}

export_forge!(GitHub);
