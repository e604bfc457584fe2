//! The `gitlab` plugin, against answers in the shapes that GitLab's documentation gives.

use ralph_model::forge::{
    CiState, Head, IssueNumber, LabelledText, MergeMethod, Mergeability, NewRequest, RequestNumber,
    ReviewDecision, Topic,
};
use ralph_testkit::WebServer;
use serde_json::{Value, json};

use super::{connect, route, serve};

const PREFIX: &str = "/api/v4/projects/g%2Fs%2Fr";
const REQUEST: RequestNumber = RequestNumber(2);

fn at(minute: u8) -> String {
    format!("2026-01-01T02:{minute:02}:00.250+02:00")
}

fn note(id: u8, author: &str, body: &str, more: Value) -> Value {
    let mut note = json!({"id": id, "author": {"username": author}, "body": body,
        "created_at": at(id), "updated_at": at(id)});
    let more = more.as_object().unwrap().clone();
    note.as_object_mut().unwrap().extend(more);
    note
}

/// Returns the writes that a server has received, each with its body.
fn writes(server: &WebServer) -> Value {
    let requests = server.requests();
    let writes = requests.iter().filter(|it| it.method != "GET");
    writes
        .map(|it| json!([route(it, PREFIX), it.json]))
        .collect()
}

#[test]
fn an_issue_has_its_labelling_its_blockers_and_its_comments() {
    let system = || json!({"system": true});
    for (edit, is_edited) in [
        (note(1, "eve", "changed the description", system()), false),
        (note(9, "eve", "changed the description", system()), true),
        (
            note(
                9,
                "eve",
                "<p>changed title from <code>a</code></p>",
                system(),
            ),
            true,
        ),
        (note(9, "eve", "mentioned in !4", system()), false),
    ] {
        let issue = json!({"iid": 1, "title": "T", "description": null, "state": "opened",
            "labels": ["ralph"], "updated_at": at(9)});
        let event = |action: &str, by: &str, minute| {
            json!({"action": action, "user": {"username": by}, "label": {"name": "ralph"},
                "created_at": at(minute)})
        };
        let routes = json!({
            "GET /issues": [issue],
            "GET /issues/1": issue,
            "GET /issues/1/resource_label_events":
                [event("add", "bob", 2), event("remove", "bob", 3), event("add", "ada", 4)],
            "GET /issues/1/notes": [
                edit,
                note(10, "ada", "Go on.", json!({"updated_at": at(20)})),
                note(11, "ada", "Between us.", json!({"internal": true})),
            ],
            "GET /issues/1/links": [
                {"iid": 5, "state": "opened", "link_type": "is_blocked_by",
                    "references": {"full": "g/other#5"}},
                {"iid": 6, "state": "opened", "link_type": "blocks"},
            ],
        });
        let server = serve(PREFIX, routes);
        let forge = connect("gitlab", "g/s/r", &server);
        let listed = forge.open_issues("ralph").unwrap().items;
        assert_eq!(listed[0].updated_at.to_string(), "2026-01-01T00:09:00.25Z");
        let query = "state=opened&labels=ralph&per_page=100&page=1";
        assert_eq!(
            server.requests()[0].target,
            format!("{PREFIX}/issues?{query}")
        );
        let labelling = forge.labelling(IssueNumber(1), "ralph").unwrap().unwrap();
        assert_eq!(labelling.by, "ada");
        assert_eq!(labelling.text == LabelledText::Edited, is_edited);
        let blockers = forge.dependencies(IssueNumber(1)).unwrap();
        let blockers = Vec::from_iter(blockers.iter().map(|it| (&*it.repository, it.number.0)));
        assert_eq!(blockers, [("g/other", 5)]);
        let comments = forge.comments(Topic::Issue(IssueNumber(1))).unwrap();
        let comments = Vec::from_iter(comments.iter().map(|it| (&*it.body, it.is_edited())));
        assert_eq!(comments, [("Go on.", true)]);
    }
}

#[test]
fn a_developer_can_write_and_a_reporter_cannot() {
    for (level, state, user, expected) in [
        (30, "active", "ada", true),
        (20, "active", "ada", false),
        (50, "blocked", "ada", false),
        (50, "active", "nobody", false),
    ] {
        let routes = json!({
            "GET /api/v4/users": [{"id": 8, "username": "Ada"}],
            "GET /members/all/8": {"access_level": level, "state": state},
        });
        let forge = connect("gitlab", "g/s/r", &serve(PREFIX, routes));
        assert_eq!(
            forge.can_write(&user.into()),
            Ok(expected),
            "{level} {state} {user}"
        );
    }
}

#[test]
fn a_request_from_a_fork_is_opened_found_readied_and_merged() {
    let request = |iid: u8, source: u8| {
        json!({"iid": iid, "title": "Draft: Greet", "state": "opened", "sha": "abc",
            "source_branch": "greet", "target_branch": "main", "source_project_id": source,
            "target_project_id": 1, "detailed_merge_status": "mergeable"})
    };
    let fork = json!({"id": 7, "path_with_namespace": "me/r"});
    let routes = json!({
        "GET ": {"id": 1},
        "GET /api/v4/projects/me%2Fr": fork,
        "GET /api/v4/projects/7": fork,
        "POST /api/v4/projects/me%2Fr/merge_requests": request(2, 7),
        "GET /merge_requests": [request(3, 9), request(2, 7)],
        "GET /merge_requests/2": request(2, 7),
        "PUT /merge_requests/2": {},
        "PUT /merge_requests/2/merge": {},
    });
    let server = serve(PREFIX, routes);
    let forge = connect("gitlab", "g/s/r", &server);
    let head = Head {
        repository: "me/r".into(),
        branch: "greet".to_owned(),
    };
    let new = NewRequest {
        head: head.clone(),
        base: "main".to_owned(),
        title: "Greet".to_owned(),
        body: "Done.\n\r/merge\n/usr/bin/env".to_owned(),
        is_draft: true,
    };
    let created = forge.create_request(&new).unwrap();
    assert_eq!(created.head, head);
    assert_eq!(created.mergeability, Mergeability::Mergeable);
    assert_eq!(forge.find_request(&head, "main"), Ok(Some(created.clone())));
    assert_eq!(forge.request(REQUEST), Ok(created));
    forge.edit_request(REQUEST, "/close").unwrap();
    forge.mark_ready(REQUEST).unwrap();
    assert!(forge.merge(REQUEST, &"old".into(), None).is_err());
    let squash = Some(MergeMethod::Squash);
    forge.merge(REQUEST, &"abc".into(), squash).unwrap();
    let expected = json!([
        ["POST /api/v4/projects/me%2Fr/merge_requests", {
            "title": "Draft: Greet", "description": "Done.\n /merge\n/usr/bin/env",
            "source_branch": "greet", "target_branch": "main", "target_project_id": 1,
        }],
        ["PUT /merge_requests/2", {"description": "<!-- -->\n /close"}],
        ["PUT /merge_requests/2", {"title": "Greet"}],
        ["PUT /merge_requests/2/merge", {"sha": "abc", "squash": true}],
    ]);
    assert_eq!(writes(&server), expected);
}

#[test]
fn a_review_has_its_commit_and_a_thread_takes_a_reply() {
    let on_line = json!({"type": "DiffNote", "resolved": true,
        "position": {"new_path": "a.txt", "new_line": 3}});
    let on_line = note(6, "bob", "Rename this.", on_line);
    let routes = json!({
        "GET /merge_requests/2/approvals": {"approved_by": [{"user": {"username": "ada"}}]},
        "GET /merge_requests/2/reviewers": [
            {"user": {"username": "bob"}, "state": "requested_changes"},
            {"user": {"username": "cy"}, "state": "unreviewed"},
        ],
        "GET /merge_requests/2/notes": [
            note(3, "ada", "approved this merge request", json!({"system": true})),
            on_line,
            note(7, "bob", "requested changes", json!({"system": true})),
        ],
        "GET /merge_requests/2/versions": [
            {"head_commit_sha": "new", "created_at": at(5)},
            {"head_commit_sha": "old", "created_at": at(1)},
        ],
        "GET /merge_requests/2/discussions": [{"id": "6a9c", "notes": [on_line]}],
        "POST /merge_requests/2/discussions/6a9c/notes": {"id": 8},
    });
    let server = serve(PREFIX, routes);
    let forge = connect("gitlab", "g/s/r", &server);
    let reviews = forge.reviews(REQUEST).unwrap();
    let reviews = reviews
        .iter()
        .map(|it| (&*it.author, it.decision, it.commit.as_deref()));
    let expected = [
        ("ada", ReviewDecision::Approved, Some("old")),
        ("bob", ReviewDecision::ChangesRequested, Some("new")),
    ];
    assert_eq!(Vec::from_iter(reviews), expected);
    assert_eq!(forge.comments(Topic::Request(REQUEST)), Ok(Vec::new()));
    let inline = forge.inline_comments(REQUEST).unwrap().remove(0);
    assert_eq!(
        (&*inline.path, inline.line, inline.is_resolved),
        ("a.txt", Some(3), true)
    );
    forge.reply(REQUEST, &inline.thread, "Done.").unwrap();
    let expected = json!([["POST /merge_requests/2/discussions/6a9c/notes", {"body": "Done."}]]);
    assert_eq!(writes(&server), expected);
}

#[test]
fn ci_is_the_pipeline_for_the_head_or_for_its_merged_result() {
    let routes = json!({
        "GET /merge_requests/2": {"head_pipeline": {"id": 40, "project_id": 7, "sha": "merged",
            "ref": "refs/merge-requests/2/merge", "status": "failed"}},
        "GET /api/v4/projects/7/repository/commits/merged": {"parent_ids": ["base", "abc"]},
        "GET /api/v4/projects/7/repository/commits/merged/statuses": [
            {"id": 41, "name": "test", "status": "failed", "allow_failure": false},
            {"id": 42, "name": "flaky", "status": "failed", "allow_failure": true},
            {"id": 43, "name": "deploy", "status": "manual", "allow_failure": false},
        ],
        "GET /api/v4/projects/7/jobs/41/trace": "1 failed",
    });
    let forge = connect("gitlab", "g/s/r", &serve(PREFIX, routes));
    let jobs = forge.ci_jobs(REQUEST, &"abc".into()).unwrap();
    let states = Vec::from_iter(jobs.iter().map(|job| job.state));
    assert_eq!(states, [CiState::Failed, CiState::Passed, CiState::Stopped]);
    assert!(
        forge
            .job_log(&jobs[0])
            .unwrap()
            .unwrap()
            .contains("1 failed")
    );
    assert_eq!(forge.job_log(&jobs[1]), Ok(None));
    assert_eq!(forge.ci_jobs(REQUEST, &"newer".into()), Ok(Vec::new()));
}
