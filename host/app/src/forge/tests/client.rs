//! Paging, caching, limits, faults and redirects, which all the plugins share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ralph_model::forge::{CiJob, ForgeError, IssueNumber, Topic};
use ralph_testkit::{WebRequest, WebResponse, WebServer};
use serde_json::{Value, json};

use super::{TOKEN, connect};

const ISSUE: Topic = Topic::Issue(IssueNumber(1));
const DATE: &str = "Thu, 01 Jan 2026 00:01:00 GMT";

/// Answers with a page of `total` labelled issues or comments, as GitHub would.
fn page(request: &WebRequest, total: usize) -> WebResponse {
    let page: usize = request.target.rsplit('=').next().unwrap().parse().unwrap();
    let item = |n| json!({"id": n, "number": n, "state": "open", "labels": [{"name": "ralph"}]});
    let items = Vec::from_iter((1..=total).skip((page - 1) * 100).take(100).map(item));
    let tag = format!("W/\"{page}-{}\"", items.len());
    if request.headers.get("if-none-match") == Some(&tag) {
        return WebResponse::new(304, "").with("date", DATE);
    }
    let response = WebResponse::new(200, Value::from(items));
    let response = response.with("etag", &tag).with("date", DATE);
    let next = format!("<https://other.invalid/x?page={}>; rel=\"next\"", page + 1);
    if page * 100 < total {
        response.with("link", &next)
    } else {
        response
    }
}

#[test]
fn a_list_that_has_not_changed_costs_one_request_however_long_it_is() {
    for (total, first_cost) in [(3, 1), (250, 3)] {
        let added = Arc::new(AtomicUsize::new(0));
        let seen = Arc::clone(&added);
        let server = WebServer::start(move |request| {
            let added = seen.load(Ordering::SeqCst);
            if request.target.contains("since=2026-01-01T00%3A00%3A50Z") {
                return WebResponse::new(200, json!(vec![json!({}); added]));
            }
            page(request, total + added)
        });
        let forge = connect("github", "o/r", &server);
        let first = forge.open_issues("ralph").unwrap();
        assert!(first.has_changed);
        assert_eq!(first.items.len(), total);
        assert_eq!(server.requests().len(), first_cost);

        let idle = forge.open_issues("ralph").unwrap();
        assert!(!idle.has_changed);
        assert_eq!(idle.items, first.items);
        let requests = server.requests();
        assert_eq!(requests.len(), 1);
        assert_eq!(
            requests[0].headers.contains_key("if-none-match"),
            total == 3
        );

        added.store(1, Ordering::SeqCst);
        let grown = forge.open_issues("ralph").unwrap();
        assert!(grown.has_changed);
        assert_eq!(grown.items.len(), total + 1);
    }
}

#[test]
fn a_comment_after_a_full_page_is_seen_though_that_page_is_cached() {
    let total = Arc::new(AtomicUsize::new(100));
    let seen = Arc::clone(&total);
    let server = WebServer::start(move |request| page(request, seen.load(Ordering::SeqCst)));
    let forge = connect("github", "o/r", &server);
    assert_eq!(forge.comments(ISSUE).unwrap().len(), 100);
    total.store(101, Ordering::SeqCst);
    assert_eq!(forge.comments(ISSUE).unwrap().len(), 101);
}

#[test]
fn a_rate_limit_gives_its_wait_and_stops_further_requests() {
    let limited = |status, message: &str| {
        let response = WebResponse::new(status, json!({"message": message}));
        let response = response.with("x-ratelimit-reset", "1767226260");
        response.with("date", DATE)
    };
    for (response, seconds) in [
        (limited(403, "").with("x-ratelimit-remaining", "0"), 601),
        (limited(429, "").with("ratelimit-remaining", "0"), 601),
        (limited(403, "").with("retry-after", "90"), 90),
        (limited(403, "You have exceeded a secondary rate limit"), 60),
        (limited(429, "").with("retry-after", "99999999999"), 3600),
    ] {
        let server = WebServer::start(move |_| response.clone());
        let forge = connect("github", "o/r", &server);
        let wait = Duration::from_secs(seconds);
        assert_eq!(forge.repository(), Err(ForgeError::RateLimited(wait)));
        let again = forge.post_comment(ISSUE, "Hello");
        assert!(matches!(again, Err(ForgeError::RateLimited(left)) if left <= wait));
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn errors_are_told_apart_and_only_a_read_is_repeated() {
    for (status, of_read, tries, of_write) in [
        (401, "NotAllowed", 1, "NotAllowed"),
        (403, "NotAllowed", 1, "NotAllowed"),
        (404, "NotFound", 1, "NotFound"),
        (422, "Refused", 1, "Refused"),
        (502, "Unavailable", 3, "Uncertain"),
        (0, "Unavailable", 1, "Uncertain"),
        // A proxy's page is no answer.
        (200, "Unavailable", 1, "Uncertain"),
    ] {
        let mut response = WebResponse::new(status, "<html>");
        if status == 502 {
            response = response.with("retry-after", "0");
        }
        let server = WebServer::start(move |_| response.clone());
        let forge = connect("github", "o/r", &server);
        let error = format!("{:?}", forge.comments(ISSUE).unwrap_err());
        assert!(error.starts_with(of_read), "{error}");
        assert_eq!(server.requests().len(), tries, "{status}");
        let error = format!("{:?}", forge.post_comment(ISSUE, "Hello").unwrap_err());
        assert!(error.starts_with(of_write), "{error}");
        assert_eq!(server.requests().len(), 1, "{status}");
    }
}

#[test]
fn the_token_is_in_nothing_that_is_posted_or_comes_back() {
    let server = WebServer::start(|request| {
        let message = format!("bad\u{1b}[2J {}", request.headers["authorization"]);
        WebResponse::new(422, json!({"message": message}))
    });
    let forge = connect("github", "o/r", &server);
    let error = forge.post_comment(ISSUE, &format!("It is {TOKEN}."));
    let error = error.unwrap_err().to_string();
    assert!(error.ends_with("bad [2J Bearer [masked KEY]"), "{error}");
    let request = server.requests().remove(0);
    assert_eq!(request.headers["authorization"], format!("Bearer {TOKEN}"));
    assert_eq!(request.json["body"], "It is [masked LOGIN].");
}

#[test]
fn a_redirect_takes_the_token_only_within_the_forge() {
    let store = WebServer::start(|_| WebResponse::new(200, "x".repeat(2 << 20) + "failed"));
    let elsewhere = format!("{}/log?signature=1", store.url);
    let server = WebServer::start(move |request| match &request.target {
        target if target.contains("/o/r/") => {
            WebResponse::new(307, "").with("location", &target.replace("/o/r/", "/o/renamed/"))
        }
        _ => WebResponse::new(307, "").with("location", &elsewhere),
    });
    let forge = connect("github", "o/r", &server);
    let job = CiJob {
        log: Some("7".to_owned()),
        ..CiJob::default()
    };
    let log = forge.job_log(&job).unwrap().unwrap();
    assert!(log.ends_with("xfailed") && log.len() == 1 << 20);
    let has_token = |server: &WebServer| {
        let requests = server.requests();
        Vec::from_iter(
            requests
                .iter()
                .map(|it| it.headers.contains_key("authorization")),
        )
    };
    assert_eq!(has_token(&server), [true, true]);
    assert_eq!(has_token(&store), [false]);

    assert!(forge.post_comment(ISSUE, "Hello").is_err());
    assert!(store.requests().is_empty());
}
