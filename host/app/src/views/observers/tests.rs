//! A real observer, whose server answers, fails or hangs.

use std::time::Duration;

use jiff::Timestamp;
use ralph_model::{PluginUse, Record, Step};
use ralph_process::secrets;
use serde_json::{Value, json};

use super::queue::MAX_EVENTS;
use super::{EventFeed, ObserverPlugins};
use crate::service::testing::{DEADLINE, Fixture, Server, assert_has, courier};

fn start(fixture: &Fixture, settings: Value) -> (ObserverPlugins, EventFeed) {
    let mut observers = ObserverPlugins::new(&fixture.app);
    observers.last_wait = DEADLINE;
    observers.start(&fixture.app, &courier(settings));
    let feed = observers.feed("r1", "shop").unwrap();
    (observers, feed)
}

fn notice(text: &str) -> Record {
    let text = text.to_owned();
    Record {
        seq: 1,
        at: Timestamp::UNIX_EPOCH,
        worker: None,
        step: Step::Notice { text },
        snapshot: None,
    }
}

/// Waits for the next events that the observer posts.
fn batch(server: &Server) -> Vec<Value> {
    let request = server.request();
    serde_json::from_str(request.split_once("\r\n\r\n").unwrap().1).unwrap()
}

#[track_caller]
fn only_warning(fixture: &Fixture) -> String {
    let warnings = fixture.warnings.0.lock().unwrap();
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    warnings[0].clone()
}

#[test]
fn an_observer_gets_the_last_record_masked_before_the_run_is_over() {
    let fixture = Fixture::new();
    let server = Server::start();
    server.answer("200 OK", "");
    secrets::learn("login-\"4711\"-key");
    let (observers, feed) = start(&fixture, json!({"base_url": server.url}));
    feed.push(&notice("it is login-\"4711\"-key"), Some("news".into()));
    drop(observers);

    let [request] = server.requests().try_into().unwrap();
    let body = request.split_once("\r\n\r\n").unwrap().1;
    let details = serde_json::to_string(&notice("it is [masked LOGIN]")).unwrap();
    let expected = json!([{
        "run": "r1", "project": "shop", "kind": "notice", "summary": "news", "details": details,
    }]);
    assert_eq!(serde_json::from_str::<Value>(body).unwrap(), expected);
    assert!(fixture.warnings.0.lock().unwrap().is_empty());
}

#[test]
fn a_hung_observer_holds_up_nothing_and_later_gets_what_matters() {
    let fixture = Fixture::new();
    let server = Server::start();
    let (mut observers, feed) = start(&fixture, json!({"base_url": server.url}));
    feed.push(&notice(""), None);
    assert_eq!(batch(&server).len(), 1);
    feed.push(&notice(""), Some("news".into()));
    for _ in 0..2 * MAX_EVENTS {
        feed.push(&notice(""), None);
    }
    server.answer("200 OK", "");
    let events = batch(&server);
    assert_eq!(events.len(), MAX_EVENTS);
    assert_eq!(events[0]["summary"], "news");

    observers.last_wait = Duration::ZERO;
    drop(observers);
    assert_has(&only_warning(&fixture), "`courier` has fallen behind");
}

#[test]
fn the_wait_for_a_hung_observer_ends_with_a_warning() {
    let fixture = Fixture::new();
    let server = Server::start();
    let (mut observers, feed) = start(&fixture, json!({"base_url": server.url}));
    feed.push(&notice(""), None);
    server.request();
    observers.last_wait = Duration::from_millis(10);
    drop(observers);
    assert_has(&only_warning(&fixture), "may have missed the end");
}

#[test]
fn a_failing_observer_is_warned_of_once_and_still_gets_later_events() {
    let fixture = Fixture::new();
    let server = Server::start();
    let (observers, feed) = start(&fixture, json!({"base_url": server.url}));
    server.answer("500 Broken", "first");
    server.answer("500 Broken", "second");
    feed.push(&notice(""), Some("start".into()));
    assert_eq!(batch(&server)[0]["summary"], "start");
    feed.push(&notice(""), Some("end".into()));
    drop(observers);
    let [event] = batch(&server).try_into().unwrap();
    assert_eq!(event["summary"], "end");
    assert_has(&only_warning(&fixture), "the server answered 500: first");
}

#[test]
fn an_observer_that_traps_or_is_missing_costs_a_warning() {
    let fixture = Fixture::new();
    let (observers, feed) = start(&fixture, json!({"behaviour": "trap"}));
    feed.push(&notice(""), None);
    drop(observers);
    assert_has(&only_warning(&fixture), "plugin `courier` trapped");

    let fixture = Fixture::new();
    let missing = PluginUse {
        name: "gone".to_owned(),
        ..PluginUse::default()
    };
    ObserverPlugins::new(&fixture.app).start(&fixture.app, &missing);
    assert_has(&only_warning(&fixture), "no observer plugin named `gone`");
}
