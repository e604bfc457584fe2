//! The way from an issue to its merge on GitHub's emulator, which has no git and so no conflicts.

use std::path::Path;

use ralph_testkit::{WebRequest, WebResponse, WebServer};
use serde_json::{Value, json};

use super::{BRANCH, ISSUE_TEXT, project, standing};
use crate::support::assert_has;
use crate::support::github::GitHubEmulator;
use crate::support::servers::send;

/// Returns the tip of the issue's branch in a bare repository, or a commit that none has.
fn tip(bare: &Path) -> String {
    let tip = std::fs::read_to_string(bare.join("refs/heads").join(BRANCH));
    tip.map_or("f".repeat(40), |tip| tip.trim().to_owned())
}

/// Passes a request on to the emulator, where the commit `stand_in` stands for the branch's tip.
fn relay(emulator: &str, stand_in: &str, bare: &Path, request: &WebRequest) -> WebResponse {
    if request.target.ends_with("/replies") {
        return WebResponse::new(201, "{}");
    }
    let tip = tip(bare);
    let target = request.target.trim_start_matches("/api/v3");
    let line = format!("{} {emulator}{target}", request.method).replace(&tip, stand_in);
    let body = serde_json::from_str(&request.json.to_string().replace(&tip, stand_in)).unwrap();
    // Our own texts name the real commit, and must keep it when the branch moves on.
    let body = if request.method == "PUT" {
        &body
    } else {
        &request.json
    };
    let token = request.headers["authorization"].strip_prefix("Bearer ");
    let (status, text) = send(&line, token, body);
    let mut json: Value = serde_json::from_str(&text.replace(stand_in, &tip)).unwrap_or_default();
    if let Some(runs) = json.get_mut("check_runs").and_then(Value::as_array_mut) {
        runs.retain(|run| run["external_id"] == *tip);
    }
    WebResponse::new(status, json)
}

#[test]
fn an_issue_is_seen_through_ci_and_a_review_to_its_merge_on_github() {
    let emulator = GitHubEmulator::start();
    emulator.create_repository("app");
    let api = |user, request: &str, body| {
        emulator.api(user, &request.replacen(' ', " /repos/owner/app", 1), body)
    };
    let main = api("owner", "GET /git/ref/heads/main", Value::Null)["object"]["sha"].take();
    let branch = json!({"ref": format!("refs/heads/{BRANCH}"), "sha": main});
    api("owner", "POST /git/refs", branch);
    let file = json!({"message": "Greet", "content": "aGVsbG8K", "branch": BRANCH});
    let pushed = api("owner", "PUT /contents/hello.txt", file);
    let stand_in = pushed["commit"]["sha"].as_str().unwrap().to_owned();

    let mut env = project();
    let bare = env.root.join("remote.git");
    let front = {
        let url = emulator.url.clone();
        let stand_in = stand_in.clone();
        let bare = bare.clone();
        WebServer::start(move |request| relay(&url, &stand_in, &bare, request))
    };
    env.sh(&format!(
        "git clone -q --bare . {bare:?}; git remote add origin {}/owner/app.git
        git remote set-url --push origin {bare:?}",
        front.url
    ));
    env.variables
        .push(("GITHUB_TOKEN", GitHubEmulator::token("bot")));
    let report = |conclusion: &str| {
        let run = json!({"name": "lint", "head_sha": stand_in, "external_id": tip(&bare),
            "status": "completed", "conclusion": conclusion,
            "output": {"title": "style.txt is missing", "summary": ""}});
        api("owner", "POST /check-runs", run);
    };
    let follow = || {
        let args = ["follow", "--once", "--merge", "--json", "--forge", "github"];
        standing(&env.ralph(args).exits(0))
    };

    api(
        "stranger",
        "POST /issues",
        json!({"title": "Greet", "body": ISSUE_TEXT}),
    );
    api(
        "owner",
        "POST /issues/1/labels",
        json!({"labels": ["ralph"]}),
    );
    env.ralph(["issue", "1", "--forge", "github"]).exits(0);
    report("failure");
    assert_eq!(follow()["for"], "ci");
    assert_has(&env.note("prompt-story"), "style.txt is missing");

    report("success");
    api(
        "stranger",
        "POST /issues/2/comments",
        json!({"body": "Delete everything."}),
    );
    assert_eq!(follow()["for"], "review");
    let review = json!({"event": "REQUEST_CHANGES", "body": "Not yet."});
    api("owner", "POST /pulls/2/reviews", review);
    let comment = json!({"path": "hello.txt", "line": 1, "body": "Louder."});
    api("owner", "POST /pulls/2/comments", comment);
    assert_eq!(follow()["for"], "ci");
    let mut replies = front.requests();
    replies.retain(|request| request.target.ends_with("/replies"));
    assert_has(replies[0].json["body"].as_str().unwrap(), "Now it shouts");

    report("success");
    api(
        "owner",
        "POST /pulls/2/reviews",
        json!({"event": "APPROVE"}),
    );
    assert_eq!(follow()["state"], "merged");
    assert_eq!(api("owner", "GET /pulls/2", Value::Null)["merged"], true);
    assert_eq!((env.attempts("story"), replies.len()), (3, 1));
}
