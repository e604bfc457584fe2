//! The scenario against GitHub's emulator, with each request checked against GitHub's description
//! of its API.

use ralph_model::CommitId;
use ralph_model::forge::{CiState, LabelledText, Request};
use ralph_testkit::{WebRequest, WebResponse, WebServer};
use serde_json::{Value, json};

use super::openapi::Description;
use super::{
    BRANCH, ISSUE, People, connect, merge_a_request, new_request, open_a_request, take_up_an_issue,
};
use crate::support::github::GitHubEmulator;
use crate::support::servers::send;

impl People for GitHubEmulator {
    #[track_caller]
    fn api(&self, user: &str, request: &str, body: Value) -> Value {
        self.api(user, &request.replacen(' ', " /repos/owner/app", 1), body)
    }

    fn push(&self) -> CommitId {
        let api = |request, body| People::api(self, "owner", request, body);
        let main = api("GET /git/ref/heads/main", Value::Null)["object"]["sha"].take();
        api(
            "POST /git/refs",
            json!({"ref": format!("refs/heads/{BRANCH}"), "sha": main}),
        );
        let file = json!({"message": "Greet", "content": "aGVsbG8K", "branch": BRANCH});
        let pushed = api("PUT /contents/hello.txt", file);
        pushed["commit"]["sha"].as_str().unwrap().into()
    }

    fn report(&self, commit: &CommitId, has_passed: bool) {
        let conclusion = if has_passed { "success" } else { "failure" };
        let run = json!({"name": "test", "head_sha": commit, "status": "completed",
            "conclusion": conclusion, "output": {"title": "3 tests", "summary": ""}});
        People::api(self, "owner", "POST /check-runs", run);
    }

    fn object(&self, request: &Request) {
        let path = format!("POST /pulls/{}", request.number);
        let review = json!({"event": "REQUEST_CHANGES", "body": "Not yet."});
        People::api(self, "owner", &format!("{path}/reviews"), review);
        let comment = json!({"path": "hello.txt", "line": 1, "body": "Louder."});
        People::api(self, "owner", &format!("{path}/comments"), comment);
    }

    fn approve(&self, request: &Request) {
        let path = format!("POST /pulls/{}/reviews", request.number);
        People::api(self, "owner", &path, json!({"event": "APPROVE"}));
    }
}

/// Passes a request on to the emulator, but for a few that it lacks.
fn relay(emulator: &str, request: &WebRequest) -> WebResponse {
    let target = request.target.trim_start_matches("/api/v3");
    let is = |part: &str| target.contains(part);
    let scripted = match () {
        () if is("/replies") => json!({}),
        () if is("/private/check-runs") => return WebResponse::new(403, "{}"),
        () if is("/actions/runs?") => json!({"workflow_runs": [{"id": 5}]}),
        () if is("/runs/5/jobs") => json!({"jobs": [{"id": 6, "conclusion": "failure"}]}),
        () if is("/jobs/6/logs") => json!("1 failed"),
        () if is("labels=many") => {
            let next = "<http://localhost/?labels=other&page=2>; rel=\"next\"";
            let response = WebResponse::new(200, "[]").with("link", next);
            return response.with("date", "Thu, 01 Jan 2026 00:00:00 GMT");
        }
        () if is("labels=other") => json!([{"number": 1}]),
        () => {
            let token = request.headers["authorization"].strip_prefix("Bearer ");
            let line = format!("{} {emulator}{target}", request.method);
            let (status, body) = send(&line, token, &request.json);
            return WebResponse::new(status, body);
        }
    };
    WebResponse::new(200, scripted)
}

#[test]
fn an_issue_becomes_a_merged_request_on_github_with_only_documented_requests() {
    let emulator = GitHubEmulator::start();
    emulator.create_repository("app");
    let url = emulator.url.clone();
    let front = WebServer::start(move |request| relay(&url, request));
    let address = format!("{}/owner/app.git", front.url);
    let forge = connect("github", &address, &GitHubEmulator::token("bot"));

    take_up_an_issue(&*forge, &emulator);
    People::api(
        &emulator,
        "owner",
        "PATCH /issues/1",
        json!({"body": "Print the keys."}),
    );
    let labelling = forge.labelling(ISSUE, "ralph").unwrap().unwrap();
    assert_eq!(labelling.text, LabelledText::Unknown);
    let request = open_a_request(&*forge, &emulator);
    let number = request.number;
    let thread = forge.inline_comments(number).unwrap().remove(0).thread;
    forge.reply(number, &thread, "Done.").unwrap();
    merge_a_request(&*forge, &emulator, &request);

    emulator.api("stranger", "POST /repos/owner/app/forks", json!({}));
    let mut from_fork = new_request();
    from_fork.head.repository = "stranger/app".into();
    from_fork.head.branch = "main".to_owned();
    let opened = forge.create_request(&from_fork).unwrap();
    let found = forge
        .find_request(&from_fork.head, "main")
        .unwrap()
        .unwrap();
    assert_eq!((found.number, found.head), (opened.number, from_fork.head));

    // These have scripted answers, so that their requests are checked too.
    let jobs = forge.ci_jobs(number, &"private".into()).unwrap();
    assert_eq!(CiState::of(&jobs), Some(CiState::Failed));
    assert!(
        forge
            .job_log(&jobs[0])
            .unwrap()
            .unwrap()
            .contains("1 failed")
    );
    for _ in 0..2 {
        forge.open_issues("many").unwrap();
    }

    let description = Description::read();
    let mut requests = front.requests();
    requests.retain(|request| request.target != "/api/graphql");
    assert!(requests.iter().any(|it| it.target.contains("since=")));
    let mut operations = Vec::from_iter(requests.iter().map(|it| description.check(it).unwrap()));
    operations.sort();
    operations.dedup();
    let expected = "actions/download-job-logs-for-workflow-run actions/list-jobs-for-workflow-run \
        actions/list-workflow-runs-for-repo checks/list-for-ref issues/create-comment issues/get \
        issues/list-comments issues/list-dependencies-blocked-by issues/list-events \
        issues/list-for-repo issues/update-comment pulls/create \
        pulls/create-reply-for-review-comment pulls/get pulls/list pulls/list-review-comments \
        pulls/list-reviews pulls/merge pulls/update repos/get \
        repos/get-collaborator-permission-level repos/get-combined-status-for-ref \
        users/get-authenticated";
    assert_eq!(operations.join(" "), expected);

    let merge = requests.iter().find(|it| it.method == "PUT").unwrap();
    for (query, body) in [
        ("?force=1", json!({})),
        ("", json!({"commit": "abc"})),
        ("", json!({"merge_method": "fast"})),
    ] {
        let mut wrong = merge.clone();
        wrong.target += query;
        wrong.json = body;
        assert!(description.check(&wrong).is_err(), "{wrong:?}");
    }
}
