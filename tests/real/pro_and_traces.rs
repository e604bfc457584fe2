//! Ralph under another program: Pro's hooks, traces, and the engine as a library.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use crate::support::{Env, Output, RALPH, assert_has};

/// Starts a web server that always sends `answer`. Returns its port, and each request's head and body.
fn server(answer: &'static str) -> (u16, Receiver<(String, Vec<u8>)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (sender, requests) = mpsc::channel();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().map(Result::unwrap) {
            let mut reader = BufReader::new(&stream);
            let head: Vec<_> = reader
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .take_while(|it| !it.is_empty())
                .collect();
            let length = head
                .iter()
                .find_map(|it| it.strip_prefix("content-length: "))
                .map_or(0, |it| it.parse().unwrap());
            let mut body = vec![0; length];
            reader.read_exact(&mut body).unwrap();
            let _ = sender.send((head.join("\n"), body));
            let _ = write!(
                &stream,
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{answer}",
                answer.len()
            );
        }
    });
    (port, requests)
}

#[test]
fn pro_names_the_project_and_the_task_and_hears_a_heartbeat_though_its_marker_comes_late() {
    let mut env = Env::new();
    let (port, requests) = server("");
    env.write("specs/one.md", "A task of Pro's.");
    env.write(".ralph/heartbeat_token", "token-1\n");
    env.agent("planning) echo >$NOTES/reached; cat $NOTES/go ;;");
    let [reached, go] = ["reached", "go"].map(|it| env.pipe(it));
    let project = env.project.display().to_string();
    env.variables.extend([
        ("RALPH_WORKFLOW_PRO", "1".into()),
        ("RALPH_WORKSPACE", project),
        ("PROMPT_PATH", "specs/one.md".into()),
    ]);
    let ralph = env.start(env.command(RALPH).arg("-Q").current_dir(&env.root));
    std::fs::read(reached).unwrap();
    env.write(
        ".ralph/run.json",
        json!({"runId": "r1", "port": port}).to_string(),
    );
    let (head, body) = requests.recv_timeout(crate::DEADLINE).unwrap();
    assert!(head.starts_with("POST /api/heartbeat "));
    let expected = json!({"run_id": "r1", "token": "token-1", "status": "running", "pid": ralph.id(), "metadata": {}});
    assert_eq!(serde_json::from_slice::<Value>(&body).unwrap(), expected);
    std::fs::write(go, "").unwrap();
    Output::wait(ralph).exits(0);
    assert_has(&env.note("prompt-planning"), "A task of Pro's.");
}

#[test]
fn nobody_is_contacted_unasked() {
    let mut env = Env::new();
    let (port, requests) = server("");
    env.write(
        ".ralph/run.json",
        json!({"runId": "r1", "port": port, "heartbeatToken": "t"}).to_string(),
    );
    env.variables.extend([
        (
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            format!("http://127.0.0.1:{port}"),
        ),
        ("OTEL_SDK_DISABLED", "true".into()),
    ]);
    env.ralph(["-Q"]).exits(0);
    assert!(requests.try_recv().is_err());
}

#[test]
fn traces_nest_attempts_in_phases_in_the_run() {
    let mut env = Env::new();
    let (port, requests) = server("");
    env.variables.extend([
        (
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            format!("http://127.0.0.1:{port}"),
        ),
        ("OTEL_EXPORTER_OTLP_HEADERS", "team=night".into()),
    ]);
    env.ralph(["run", "task"]).exits(0);
    let (head, body) = requests.try_iter().last().unwrap();
    assert!(
        head.starts_with("POST /v1/traces ")
            && head.contains("application/x-protobuf")
            && head.contains("team: night"),
        "{head}"
    );
    assert_has(&String::from_utf8_lossy(&body), "ralph.result");

    env.variables
        .push(("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json".into()));
    env.agent("development) once crash && exit 1; touch work ;;");
    env.ralph(["-Q", "A secret plan."]).exits(0);
    let bodies: Vec<Value> = requests
        .try_iter()
        .map(|it| serde_json::from_slice(&it.1).unwrap())
        .collect();
    let spans: Vec<_> = bodies
        .iter()
        .flat_map(|it| {
            it["resourceSpans"][0]["scopeSpans"][0]["spans"]
                .as_array()
                .unwrap()
        })
        .collect();
    let parent = |span: &Value| {
        *spans
            .iter()
            .find(|it| it["spanId"] == span["parentSpanId"])
            .unwrap()
    };
    let failed: Vec<_> = spans
        .iter()
        .filter(|it| it["status"]["code"] == 2)
        .collect();
    let [attempt] = failed[..] else {
        panic!("{failed:?}")
    };
    assert_eq!(
        [
            &attempt["name"],
            &parent(attempt)["name"],
            &parent(parent(attempt))["name"]
        ],
        ["attempt custom", "phase development", "run"]
    );
    assert_eq!(spans.len(), 1 + 8 + env.records("attempt-ended").len());
    assert!(!json!(bodies).to_string().contains("secret plan"));
}

#[test]
fn providers_are_listed_from_the_catalogue() {
    let mut env = Env::empty();
    let (port, _requests) = server(r#"{"acme": {"name": "Acme", "models": {"a": {}, "b": {}}}}"#);
    env.variables.push((
        "RALPH_MODELS_URL",
        format!("http://127.0.0.1:{port}/api.json"),
    ));
    assert_eq!(
        env.ralph(["--list-providers", "--json"]).exits(0).json(),
        json!([{"id": "acme", "name": "Acme", "models": 2}])
    );
}
