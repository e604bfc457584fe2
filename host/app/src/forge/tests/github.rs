//! What the `github` plugin makes of answers that the emulator cannot give.

use ralph_model::forge::{CiState, ForgeError, IssueNumber, LabelledText, RequestNumber};
use ralph_testkit::{WebResponse, WebServer};
use serde_json::{Value, json};

use super::{connect, serve};

const PREFIX: &str = "/api/v3/repos/o/r";

fn at(minute: u8) -> String {
    format!("2026-01-01T00:{minute:02}:00Z")
}

#[test]
fn an_issue_is_read_as_it_was_when_it_was_last_labelled() {
    let labelled = |by: &str, minute| {
        json!({"event": "labeled", "actor": {"login": by}, "label": {"name": "Ralph"},
            "created_at": at(minute)})
    };
    let renamed = |from: &str| json!({"event": "renamed", "rename": {"from": from}});
    let version = |minute, text: &str| json!({"editedAt": at(minute), "diff": text});
    let deleted = json!({"editedAt": at(5), "deletedAt": at(40), "diff": "deleted"});
    let known = |body: &str| LabelledText::Known {
        title: "Then".to_owned(),
        body: body.to_owned(),
    };
    for (versions, expected) in [
        (vec![], known("now")),
        (vec![version(5, "now"), version(0, "first")], known("now")),
        (
            vec![version(30, "now"), version(5, "then"), version(0, "first")],
            known("then"),
        ),
        (
            vec![version(30, "now"), deleted, version(0, "first")],
            LabelledText::Edited,
        ),
        (
            vec![version(10, "now"), version(0, "first")],
            LabelledText::Edited,
        ),
    ] {
        let last_edit = versions.first().map_or(&Value::Null, |it| &it["editedAt"]);
        let history = json!({"body": "now", "lastEditedAt": last_edit, "userContentEdits": {"nodes": versions}});
        let routes = json!({
            "GET /issues/1": {"number": 1, "title": "Now", "labels": [{"name": "Ralph"}]},
            "GET /issues/1/events": [
                labelled("eve", 1), renamed("First"), labelled("ada", 10), renamed("Then"),
                renamed("Later"),
            ],
            "POST /api/graphql": {"data": {"repository": {"issue": history}}},
        });
        let forge = connect("github", "o/r", &serve(PREFIX, routes));
        let labelling = forge.labelling(IssueNumber(1), "ralph").unwrap().unwrap();
        assert_eq!(labelling.by, "ada");
        assert_eq!(labelling.text, expected);
    }
}

#[test]
fn a_merge_that_only_an_administrator_could_make_is_not_sent() {
    for (state, head, is_sent) in [
        ("clean", "abc", true),
        ("clean", "moved", false),
        ("blocked", "abc", false),
        ("behind", "abc", false),
        ("dirty", "abc", false),
        ("unknown", "abc", false),
    ] {
        let routes = json!({
            "GET ": {"allow_merge_commit": false, "allow_squash_merge": true},
            "GET /pulls/2": {"state": "open", "head": {"sha": head}, "mergeable_state": state},
            "PUT /pulls/2/merge": {"merged": true},
        });
        let server = serve(PREFIX, routes);
        let merged = connect("github", "o/r", &server).merge(RequestNumber(2), &"abc".into(), None);
        assert_eq!(merged.is_ok(), is_sent, "{state}");
        assert_eq!(
            merged.as_ref().is_err_and(ForgeError::is_transient),
            state == "unknown"
        );
        let sent = server.requests().into_iter().find(|it| it.method == "PUT");
        let expected = json!({"sha": "abc", "merge_method": "squash"});
        assert_eq!(sent.map(|it| it.json), is_sent.then_some(expected));
    }
}

#[test]
fn ci_is_the_check_runs_and_the_statuses() {
    let run = |id: u8, name: &str, conclusion: Option<&str>, app: &str| json!({"id": id, "name": name, "conclusion": conclusion, "app": {"slug": app}});
    let routes = json!({
        "GET /commits/abc/check-runs": {"check_runs": [
            run(4, "test", Some("timed_out"), "github-actions"),
            run(3, "lint", None, "other"),
            run(2, "deploy", Some("cancelled"), "other"),
            run(1, "test", Some("cancelled"), "github-actions"),
        ]},
        "GET /commits/abc/status": {"statuses": [{"context": "cla", "state": "success"}]},
    });
    let forge = connect("github", "o/r", &serve(PREFIX, routes));
    let jobs = forge.ci_jobs(RequestNumber(2), &"abc".into()).unwrap();
    let found = Vec::from_iter(
        jobs.iter()
            .map(|it| (&*it.name, it.state, it.log.as_deref())),
    );
    let expected = [
        ("test", CiState::Failed, Some("4")),
        ("lint", CiState::Pending, None),
        ("deploy", CiState::Stopped, None),
        ("cla", CiState::Passed, None),
    ];
    assert_eq!(found, expected);
    assert_eq!(CiState::of(&jobs), Some(CiState::Failed));
}

#[test]
fn a_blocker_may_be_in_another_repository() {
    let url = "https://api.github.com/repos/o/other";
    let blocker = json!({"number": 5, "state": "closed", "repository_url": url});
    let routes = json!({"GET /issues/1/dependencies/blocked_by": [blocker]});
    let forge = connect("github", "o/r", &serve(PREFIX, routes));
    let blocker = forge.dependencies(IssueNumber(1)).unwrap().remove(0);
    assert_eq!(
        (&*blocker.repository, blocker.number.0, blocker.is_open),
        ("o/other", 5, false)
    );
}

#[test]
fn graphql_readies_a_draft_and_names_an_apps_bot() {
    let server = WebServer::start(|request| match request.json["query"].as_str() {
        Some(query) if query.contains("viewer") => {
            WebResponse::new(200, json!({"data": {"viewer": {"login": "app[bot]"}}}))
        }
        Some(_) => WebResponse::new(200, json!({"errors": [{"type": "FORBIDDEN"}]})),
        None if request.target.ends_with("/user") => WebResponse::new(
            403,
            json!({"message": "Resource not accessible by integration"}),
        ),
        None => {
            let is_draft = request.target.ends_with("/2");
            WebResponse::new(200, json!({"draft": is_draft, "node_id": "PR_2"}))
        }
    });
    let forge = connect("github", "o/r", &server);
    assert_eq!(forge.current_user().unwrap(), "app[bot]");
    assert_eq!(forge.mark_ready(RequestNumber(3)), Ok(()));
    let readied = forge.mark_ready(RequestNumber(2));
    assert!(matches!(readied, Err(ForgeError::NotAllowed(_))));
    let mutation = server.requests().pop().unwrap();
    assert_eq!(mutation.line(), "POST /api/graphql");
    assert_eq!(mutation.json["variables"], json!({"id": "PR_2"}));
}
