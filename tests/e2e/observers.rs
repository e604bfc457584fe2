//! Observer plugins in real runs, and in `ralph doctor`. Their queue is tested in `ralph-app`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use serde_json::Value;

use crate::support::{Env, assert_has, tests_dir};

const KEY: &str = "T01/B02/hook-4711";

/// Starts a webhook on loopback. Returns its URL, and each request's first line with its body.
fn webhook() -> (String, Receiver<(String, Value)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let lines = reader.by_ref().lines().map(Result::unwrap);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let length = head
                .iter()
                .find_map(|it| it.strip_prefix("content-length: "));
            let body = serde_json::from_reader(reader.take(length.unwrap().parse().unwrap()));
            sender.send((head[0].clone(), body.unwrap())).unwrap();
            write!(&stream, "HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        }
    });
    (url, requests)
}

#[test]
fn an_observer_hears_of_a_build_once_and_no_agent_or_check_gets_its_key() {
    let mut env = Env::with_prd();
    env.install(&tests_dir().join("plugins/courier.wasm"));
    let note_keys = "echo \"[$HOOK_API_KEY$COURIER_TOKEN]\" >>$NOTES/seen";
    env.agent(&format!("story) {note_keys}; touch $RALPH_STORY; claim ;;"));
    // A script gets every other `*_API_KEY`.
    env.variables.push(("HOOK_API_KEY", KEY.to_owned()));
    env.variables.push(("COURIER_TOKEN", "granted-4711".into()));
    let (url, requests) = webhook();
    let table = format!("[observers.courier]\nbase_url = '{url}'\napi_key_env = 'HOOK_API_KEY'");
    env.allow(&table);

    let check = "--check=test -z \"$HOOK_API_KEY$COURIER_TOKEN\"";
    env.ralph(["build", "1", "--review=off", "--sandbox=off", check])
        .exits(0);
    // Its one iteration is done, so it comes to the same end again.
    env.ralph(["resume"]).exits(0);
    assert_eq!(env.note("seen"), "[]\n");

    let mut events = Vec::new();
    for (line, body) in requests.try_iter() {
        assert_eq!(line, format!("POST /{KEY} HTTP/1.1"));
        events.extend_from_slice(body.as_array().unwrap());
    }
    let journal = env.read(env.run_dir().join("journal.jsonl"));
    assert_eq!(events.len(), journal.lines().count());
    let summaries = Vec::from_iter(events.iter().filter_map(|it| it["summary"].as_str()));
    let starts = Vec::from_iter(summaries.iter().flat_map(|it| it.split(':').next()));
    assert_eq!(
        starts,
        [
            "a build has started",
            "story A (Write A) is done",
            "the run has paused",
        ]
    );
}

#[test]
fn doctor_reports_an_observer_that_is_missing_or_lacks_its_key() {
    let mut env = Env::new();
    env.install(&tests_dir().join("plugins/courier.wasm"));
    env.allow("[observers]\ncourier = true\ngone = true");
    let findings = |env: &Env| {
        let report = env.ralph(["doctor", "--json"]).json();
        let all = report.as_array().unwrap().iter();
        let own = all.filter(|it| it["subject"] == "observers");
        String::from_iter(own.map(|it| format!("{} {}\n", it["health"], it["message"])))
    };
    let found = findings(&env);
    assert_has(
        &found,
        "\"warning\" \"`courier` lacks its key: `COURIER_TOKEN` is not set",
    );
    assert_has(
        &found,
        "\"warning\" \"there is no observer plugin named `gone`",
    );
    env.variables.push(("COURIER_TOKEN", KEY.to_owned()));
    assert_has(&findings(&env), "\"ok\" \"`courier` is on");
}
