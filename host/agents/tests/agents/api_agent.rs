//! The `openrouter` adapter, which calls a model's API itself, against a scripted server.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use ralph_model::FailureKind::{
    Agent, Auth, ContextOverflow, Misconfigured, Refused, Transient, UsageLimit,
};
use ralph_model::Reset;
use ralph_model::ports::Agents;
use serde_json::{Value, json};

use crate::support::{Events, Project, assert_has, request};

const DONE: &str = "data: [DONE]\n\n";

/// One response of the server's, in the pieces in which it is written.
type Turn = Vec<String>;

/// What came of an attempt.
struct Outcome {
    project: Project,
    events: Arc<Events>,
    /// The body of each request.
    requests: Vec<Value>,
}

impl Outcome {
    /// Returns what the tools had answered by the last request.
    fn tool_results(&self) -> Vec<&str> {
        let messages = self.requests.last().unwrap()["messages"].as_array();
        let results = messages.unwrap().iter().filter(|it| it["role"] == "tool");
        results.map(|it| it["content"].as_str().unwrap()).collect()
    }

    fn file(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.project.agents.project.join(path)).ok()
    }
}

/// Makes an attempt against a server that gives these responses in order, and repeats the last.
fn attempt(turns: Vec<Turn>) -> Outcome {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut request = request("openrouter");
    request.agent.base_url = Some(format!("http://{}/v1", listener.local_addr().unwrap()));
    request.agent.model = Some("deepseek-chat".to_owned());
    // This keeps any real key of the developer's out of the requests.
    request.agent.key_variable = Some("NO_SUCH_KEY".to_owned());
    request.watchdog.session_ceiling = 60_000;
    let requests = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&requests);
    std::thread::spawn(move || {
        for (index, mut stream) in listener.incoming().flatten().enumerate() {
            log.lock().unwrap().push(read_body(&stream));
            stream.set_nodelay(true).unwrap();
            for piece in &turns[index.min(turns.len() - 1)] {
                let _ = stream.write_all(piece.as_bytes());
            }
        }
    });
    let project = Project::new();
    fs::write(
        project.agents.project.join("notes.txt"),
        "line 1\n".repeat(40),
    )
    .unwrap();
    let events = Arc::new(Events::default());
    project.agents.attempt(request, events.clone()).unwrap();
    let requests = requests.lock().unwrap().clone();
    Outcome {
        project,
        events,
        requests,
    }
}

fn read_body(stream: &TcpStream) -> Value {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while reader.read_line(&mut head).unwrap() > "\r\n".len() {}
    let length = head
        .lines()
        .find_map(|it| it.strip_prefix("content-length: "));
    serde_json::from_reader(reader.take(length.unwrap().parse().unwrap())).unwrap()
}

fn stream(pieces: impl IntoIterator<Item = String>) -> Turn {
    let head = "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n".to_owned();
    [head].into_iter().chain(pieces).collect()
}

/// Returns an error response. Each of `headers` ends its line.
fn refusal(status: u16, headers: &str, error: Value) -> Turn {
    let body = json!({ "error": error });
    vec![format!(
        "HTTP/1.1 {status} No\r\nconnection: close\r\n{headers}\r\n{body}"
    )]
}

fn data(chunk: Value) -> String {
    format!("data: {chunk}\r\n\r\n")
}

fn delta(delta: Value) -> String {
    data(json!({"choices": [{ "delta": delta }]}))
}

fn finish(reason: &str) -> String {
    data(json!({"choices": [{"delta": {}, "finish_reason": reason}]}))
}

fn tool_call(name: &str, arguments: Value) -> String {
    let function = json!({"name": name, "arguments": arguments.to_string()});
    delta(json!({"tool_calls": [{"index": 0, "id": "a", "function": function}]}))
}

fn call_turn(name: &str, arguments: Value) -> Turn {
    stream([
        tool_call(name, arguments),
        finish("tool_calls"),
        DONE.to_owned(),
    ])
}

fn answer_turn() -> Turn {
    stream([
        delta(json!({"content": "Done."})),
        finish("stop"),
        DONE.to_owned(),
    ])
}

#[test]
fn what_a_model_needs_of_its_reasoning_is_sent_back() {
    let signature = json!({"google": {"thought_signature": "abc"}});
    let function = json!({"name": "read_file", "arguments": "{}"});
    let call = json!({"id": "1", "function": function, "extra_content": signature});
    let reasoning = stream([
        delta(json!({"reasoning_content": "Let me "})),
        delta(json!({"reasoning_content": "look."})),
        delta(json!({ "tool_calls": [call] })),
        DONE.to_owned(),
    ]);
    let outcome = attempt(vec![reasoning, answer_turn()]);
    assert_eq!(outcome.events.answer(), "Done.");
    let body = &outcome.requests[1];
    let reply = &body["messages"][2];
    assert_eq!(reply["reasoning_content"], "Let me look.");
    assert_eq!(reply["tool_calls"][0]["extra_content"], signature);
    assert_eq!(body.get("cache_control"), None);
}

#[test]
fn a_stream_is_put_together_however_it_is_cut() {
    let piece = |index: u32, id: Option<&str>, arguments: &str| {
        let mut function = json!({ "arguments": arguments });
        if id.is_some() {
            function["name"] = "write_file".into();
        }
        delta(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}))
    };
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 4, "cost": 0.25});
    let calls = [
        ": OPENROUTER PROCESSING\n\n".to_owned(),
        piece(0, Some("a"), r#"{"path": "a."#),
        piece(1, Some("b"), r#"{"path": "b.txt", "#),
        ": OPENROUTER PROCESSING\n\nevent: novelty\n".to_owned(),
        piece(0, None, r#"txt", "content": "é€"}"#),
        piece(1, None, r#""content": "b"}"#),
        piece(2, Some("c"), "{broken"),
        data(json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}], "novelty": 7})),
        data(json!({"choices": [], "usage": usage})),
        DONE.to_owned(),
    ];
    let unstreamed = json!({
        "choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}],
        "usage": {"completion_tokens": 1, "cost": 0.5},
    });
    let outcome = attempt(vec![
        stream(calls.concat().chars().map(String::from)),
        stream([format!("{unstreamed:#}")]),
    ]);
    assert_eq!(outcome.events.answer(), "Done.");
    assert_eq!(outcome.file("a.txt").unwrap(), "é€");
    assert_eq!(outcome.file("b.txt").unwrap(), "b");
    assert_has(outcome.tool_results()[2], "no JSON object");
    let usage = outcome.events.summary().usage(None).unwrap();
    assert_eq!((usage.output_tokens, usage.cost_usd), (5, Some(0.75)));
}

#[test]
fn a_transient_error_is_retried_in_the_same_conversation_and_half_a_reply_counts_for_nothing() {
    let half = tool_call("write_file", json!({"path": "half.txt", "content": ""}));
    let error = data(json!({
        "error": {"code": 502, "message": "Provider disconnected"},
        "choices": [{"finish_reason": "error"}],
    }));
    let outcome = attempt(vec![
        call_turn("report_progress", json!({"status": "first"})),
        stream([delta(json!({"content": "Half"})), half.clone(), error]),
        refusal(429, "retry-after: 0\r\n", json!({"message": "Rate limit"})),
        call_turn("report_progress", json!({"status": "second"})),
        stream([half]),
        answer_turn(),
    ]);
    assert_eq!(outcome.events.answer(), "Done.");
    assert_has(&outcome.events.text(), "Provider disconnected");
    let results = ["Progress noted: first", "Progress noted: second"];
    assert_eq!(outcome.tool_results(), results);
    assert_eq!(outcome.file("half.txt"), None);
}

#[test]
fn a_refusal_is_reported_with_its_kind_and_its_time() {
    let blocked = json!({"message": "Request blocked", "metadata": {"patterns": ["a"]}});
    let credits = json!({"code": 402, "message": "Insufficient credits"});
    let says = |message: &str| json!({ "message": message });
    let elsewhere = "location: /elsewhere/chat/completions\r\n";
    for (status, headers, error, kind) in [
        (402, "", credits, UsageLimit),
        (429, "retry-after: 3600\r\n", says("Rate limit"), Transient),
        (401, "", says("Incorrect API key provided"), Auth),
        (400, "", says("x/y is not a valid model ID"), Misconfigured),
        (307, elsewhere, says("Moved"), Misconfigured),
        (403, "", says("Your input was flagged"), Refused),
        (403, "", blocked, Refused),
        (403, "", says("Forbidden"), Auth),
    ] {
        let outcome = attempt(vec![refusal(status, headers, error)]);
        let failure = outcome.events.failure();
        assert_eq!(
            (failure.kind, outcome.requests.len()),
            (kind, 1),
            "{status}"
        );
        let reset = (status == 429).then_some(Reset::AfterMs(3_600_000));
        assert_eq!(failure.reset, reset);
    }
}

#[test]
fn a_full_context_costs_the_older_results_and_never_the_task() {
    let message = "This model's maximum context length is 128000 tokens.";
    let error = json!({"code": "context_length_exceeded", "message": message});
    let full = refusal(400, "", error);
    let read = call_turn("read_file", json!({"path": "notes.txt"}));
    let outcome = attempt(vec![read.clone(), read, full.clone(), answer_turn()]);
    assert_eq!(outcome.events.answer(), "Done.");
    assert_has(&outcome.events.text(), "its context is full");
    let results = outcome.tool_results();
    assert!(results[0].starts_with("[Dropped"), "{results:?}");
    assert!(results[1].starts_with("line 1\n"), "{results:?}");
    assert_has(&outcome.requests[3]["messages"][1].to_string(), "Greet.");

    assert_eq!(attempt(vec![full]).events.failure().kind, ContextOverflow);
}

#[test]
fn a_reply_that_is_no_answer_is_a_failure() {
    for (body, kind, requests) in [
        (finish("length"), Agent, 3),
        (DONE.to_owned(), Agent, 1),
        ("<html>Welcome</html>".to_owned(), Misconfigured, 1),
    ] {
        let outcome = attempt(vec![stream([body])]);
        let failure = outcome.events.failure();
        assert_eq!((failure.kind, outcome.requests.len()), (kind, requests));
    }
}
