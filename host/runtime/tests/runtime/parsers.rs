//! The parsers, on recordings of the real programs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ralph_model::{Channel, Event, EventSummary, Exit, FailureKind};
use ralph_runtime::{Catalog, Parser, Runtime};
use serde_json::{Value, json};

/// The bundled plugins. Their compiled code is cached on disk between test runs.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compile-cache");
    Runtime::new(Catalog::bundled().unwrap(), cache, |_, _| {}).unwrap()
});

const AGENTS: [&str; 9] = [
    "acp",
    "claude",
    "codex",
    "opencode",
    "pi",
    "gemini",
    "droid",
    "nanocoder",
    "aider",
];

/// Recordings whose output does not show what went wrong, with the kind that it does show.
const AMBIGUOUS: [(&str, &str); 2] = [
    // It printed nothing at all. The adapter has it log its retries, which this run did not.
    ("opencode/http-429-long", "stalled"),
    // Word for word what a refused connection gives.
    ("gemini/stall", "offline"),
];

fn transcripts() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/transcripts")
}

/// Returns the path of each of an agent's cases, without an ending, and its entry in `cases.json`.
fn cases(agent: &str) -> Vec<(PathBuf, Value)> {
    let directory = transcripts().join(agent);
    let listing: Value =
        serde_json::from_slice(&fs::read(directory.join("cases.json")).unwrap()).unwrap();
    let cases = listing["cases"].as_object().unwrap();
    assert!(cases.len() > 10);
    cases
        .iter()
        .map(|(name, case)| (directory.join(name), case.clone()))
        .collect()
}

/// Returns the kind of failure for the word that `cases.json` has.
fn our_kind(word: &str, case: &Path) -> &'static str {
    if let Some((_, kind)) = AMBIGUOUS.into_iter().find(|(name, _)| case.ends_with(name)) {
        return kind;
    }
    match word {
        "auth" => "auth",
        "rate_limit" | "server" | "overloaded" => "transient",
        "usage_limit" => "usage-limit",
        "context" => "context-overflow",
        "network" if case.ends_with("stream-cut") => "transient",
        "network" => "offline",
        "stall" => "stalled",
        "bad_session" => "bad-session",
        "startup" | "tools_blocked" => "misconfigured",
        other => panic!("no kind for `{other}`"),
    }
}

/// Parses a case, and returns what `cases.json` has expectations about.
fn report(agent: &str, path: &Path, case: &Value) -> Value {
    let ([stdout, stderr], exit) = recording(path, case);
    let mut parser = Parser::new(&RUNTIME, agent).unwrap();
    let mut events = parser.feed(Channel::Stdout, stdout.as_bytes()).unwrap();
    events.extend(parser.feed(Channel::Stderr, stderr.as_bytes()).unwrap());
    events.extend(parser.finish(exit).unwrap());
    let mut calls = Vec::new();
    let mut results = Vec::new();
    for (index, event) in events.iter().enumerate() {
        if let Event::ToolCall { id: call, name, .. } = event {
            calls.push(name);
            results.push(events[index..].iter().find_map(|later| match later {
                Event::ToolResult { id, ok, .. } if id == call => Some(ok),
                _ => None,
            }));
        }
    }
    let summary = summary(&events);
    let answer = summary.final_text();
    let has_answered = summary.failure().is_none() || (exit == Exit::Code(0) && !answer.is_empty());
    json!({
        "final_text": has_answered.then_some(answer),
        "tool_calls": calls,
        "tool_results": results,
        "session": summary.session().map(|it| it.id),
        "usage": summary.usage(None),
        "failure": summary.failure(),
    })
}

#[test]
fn every_recording_reads_as_its_case_says() {
    let all = AGENTS.map(|agent| cases(agent).into_iter().map(move |case| (agent, case)));
    for (agent, (path, case)) in all.into_iter().flatten() {
        let found = report(agent, &path, &case);
        let expect = &case["expect"];
        let usage = &found["usage"];
        let tools = |key: &str| {
            expect["tool_calls"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it[key].clone())
                .collect::<Value>()
        };
        // Where the program does not tell cached tokens apart, they count as input.
        let tokens = &expect["tokens"];
        let cached = tokens
            .is_object()
            .then(|| tokens["cached"].as_u64().unwrap_or(0));
        let token_kinds = ["input_tokens", "cache_read_tokens", "output_tokens"];
        let rounded = |cost: &Value| cost.as_f64().map(|cost| format!("{cost:.8}"));
        assert_eq!(
            json!({
                "final_text": found["final_text"],
                "tools": [found["tool_calls"], found["tool_results"]],
                "session": found["session"].is_string(),
                "tokens": token_kinds.map(|kind| &usage[kind]),
                "cost": rounded(&usage["cost_usd"]),
                "failure": found["failure"]["kind"],
                "resets_at": found["failure"]["reset"]["at"].as_u64().map(|ms| ms / 1000),
            }),
            json!({
                "final_text": expect["final_text"],
                "tools": [tools("name"), tools("ok")],
                "session": expect["session_id"],
                "tokens": [tokens["input"], cached, tokens["output"]],
                "cost": rounded(&expect["cost_usd"]),
                "failure": expect["failure"].as_str().map(|word| our_kind(word, &path)),
                "resets_at": expect["resets_at"],
            }),
            "{}",
            path.display(),
        );
    }
}

/// Feeds both streams in pieces that `next` chooses: which stream, and how many bytes.
fn events(
    agent: &str,
    mut streams: [&[u8]; 2],
    exit: Exit,
    mut next: impl FnMut() -> (usize, usize),
) -> Vec<Event> {
    let mut parser = Parser::new(&RUNTIME, agent).unwrap();
    let mut events = Vec::new();
    while streams.iter().any(|stream| !stream.is_empty()) {
        let (index, length) = next();
        let index = if streams[index].is_empty() {
            1 - index
        } else {
            index
        };
        let (chunk, rest) = streams[index].split_at(length.min(streams[index].len()));
        events.extend(
            parser
                .feed([Channel::Stdout, Channel::Stderr][index], chunk)
                .unwrap(),
        );
        streams[index] = rest;
    }
    events.extend(parser.finish(exit).unwrap());
    // Some come from the other stream, and the order between the two is not defined.
    let is_from_log = |event: &Event| match event {
        Event::Retrying(_) => agent == "gemini",
        Event::Usage(_) | Event::Subagent(_) => ["codex", "opencode"].contains(&agent),
        _ => false,
    };
    let tokens = summary(&events).usage(None).map(|it| it.tokens());
    events.retain(|it| !(is_from_log(it) && matches!(it, Event::Usage(_))));
    events.sort_by_key(is_from_log);
    events.push(Event::Notice(format!("{tokens:?} tokens")));
    events
}

/// Returns a case's two streams, and how its program ended.
fn recording(path: &Path, case: &Value) -> ([String; 2], Exit) {
    let streams =
        ["stdout", "stderr"].map(|it| fs::read_to_string(path.with_extension(it)).unwrap());
    (
        streams,
        case["exit"]
            .as_i64()
            .map_or(Exit::EndedByHost, |status| match status as i32 {
                signal @ ..0 => Exit::Signal(-signal),
                code => Exit::Code(code),
            }),
    )
}

fn read(agent: &str, streams: [&str; 2], exit: Exit) -> Vec<Event> {
    events(agent, streams.map(str::as_bytes), exit, || (0, usize::MAX))
}

#[test]
fn events_do_not_depend_on_how_the_bytes_are_split() {
    for agent in AGENTS {
        for (path, case) in cases(agent) {
            let ([stdout, stderr], exit) = recording(&path, &case);
            let whole = read(agent, [&stdout, &stderr], exit);
            assert!(!whole.is_empty(), "{}", path.display());
            for (seed, longest) in [1, 7, 50, 50, 400, 400, 5000, 5000].into_iter().enumerate() {
                // Feeding every long recording in tiny pieces takes half a minute, so only CI does.
                let is_slow = (stdout.len() + stderr.len()) / longest > 300;
                if is_slow && std::env::var_os("CI").is_none() {
                    continue;
                }
                let mut random = fastrand::Rng::with_seed(seed as u64);
                let split = events(agent, [stdout.as_bytes(), stderr.as_bytes()], exit, || {
                    (random.usize(..2), random.usize(1..=longest))
                });
                assert_eq!(split, whole, "{}, seed {seed}", path.display());
            }
        }
    }
}

/// Returns output as a later version might print it, or `None` for plain text, in which every line
/// is the answer.
fn with_novelties(agent: &str, stdout: &str) -> Option<String> {
    const LINES: &str = "\r\n{\"type\":\"novelty\",\"message\":7}\n{\"type\":\n\u{0}\n";
    const FIELD: &str = r#""novelty":{"type":[7]},"#;
    match agent {
        "aider" => Some(stdout.replace("\nMain model", "\nNovelty: 7\r\nMain model")),
        // The protocol allows no other lines.
        "acp" => Some(
            stdout
                .lines()
                .map(|line| format!("{{{FIELD}{}\r\n{{}}\n", &line[1..]))
                .collect(),
        ),
        _ if !stdout.starts_with('{') => None,
        "nanocoder" => Some(format!("{LINES}{{\n  {FIELD}{}{LINES}", &stdout[1..])),
        _ => Some(
            stdout
                .lines()
                .map(|line| format!("{{{FIELD}{}{LINES}", &line[1..]))
                .collect(),
        ),
    }
}

#[test]
fn unknown_events_and_fields_and_broken_lines_are_passed_over() {
    for agent in AGENTS {
        for (path, case) in cases(agent) {
            let ([clean, stderr], exit) = recording(&path, &case);
            let Some(noisy) = with_novelties(agent, &clean) else {
                continue;
            };
            assert_ne!(noisy, clean);
            let [noisy, clean] = [noisy, clean].map(|it| read(agent, [&it, &stderr], exit));
            assert_eq!(noisy, clean, "{}", path.display());
        }
    }
}

fn read_case(agent: &str, name: &str) -> Vec<Event> {
    let (path, case) = cases(agent)
        .into_iter()
        .find(|(path, _)| path.ends_with(name))
        .unwrap();
    let ([stdout, stderr], exit) = recording(&path, &case);
    read(agent, [&stdout, &stderr], exit)
}

#[test]
fn retries_are_reported_with_their_kind() {
    for agent in ["pi", "gemini", "aider"] {
        for (case, kind) in [
            ("http-529", FailureKind::Transient),
            ("connection-refused", FailureKind::Offline),
        ] {
            let events = read_case(agent, case);
            let retries = events
                .iter()
                .filter(|it| matches!(it, Event::Retrying(why) if why.kind == kind));
            assert!(retries.count() >= 3, "{agent}/{case}: {events:?}");
        }
    }
}

fn summary(events: &[Event]) -> EventSummary {
    let mut summary = EventSummary::default();
    events.iter().for_each(|event| summary.observe(event));
    summary
}

#[test]
fn a_signal_that_nanocoder_joins_to_an_earlier_reply_is_a_message_of_its_own() {
    for (joined, last) in [
        ("I will test it.RALPH_COMPLETE\n", "RALPH_COMPLETE"),
        (
            "One.\nNow a.txt:<promise>COMPLETE</promise>",
            "<promise>COMPLETE</promise>",
        ),
        (
            "I will not say RALPH_COMPLETE",
            "I will not say RALPH_COMPLETE",
        ),
        ("Not yet. RALPH_COMPLETE", "Not yet. RALPH_COMPLETE"),
    ] {
        let report = format!("{:#}", json!({"kind": "success", "finalText": joined}));
        assert_eq!(
            summary(&read("nanocoder", [&report, ""], Exit::Code(0))).final_text(),
            last
        );
    }
}

#[test]
fn aiders_last_reply_counts_though_it_quotes_an_error() {
    let reply = "litellm.AuthenticationError: this is what I repaired.\nRALPH_COMPLETE";
    let stdout = format!(
        "Aider v1\n\nShow me a.py.\n\n\
         Tokens: 12k sent, 1.5k cache write, 2.0k cache hit, 30 received.\n\
         Cost: $0.04 message, $0.04 session.\n{reply}\n\n\
         Tokens: 500 sent, 1.1k received. Cost: $0.02 message, $0.06 session.\n"
    );
    let summary = summary(&read("aider", [&stdout, ""], Exit::Code(0)));
    assert_eq!((summary.final_text(), summary.failure()), (reply, None));
    let usage = summary.usage(None).unwrap();
    assert_eq!(
        (
            usage.input_tokens,
            usage.cache_read_tokens,
            usage.output_tokens,
            usage.cost_usd
        ),
        (9000, 2000, 1130, Some(0.06))
    );
}

#[test]
fn what_claude_reports_from_a_terminal_is_read() {
    let recording = |name: &str| {
        fs::read_to_string(transcripts().join(format!("claude/{name}.jsonl"))).unwrap()
    };
    let summarize = |text: &str| summary(&read("claude-interactive", ["", text], Exit::Code(0)));
    let hooks = recording("interactive.hooks");
    let (start, end) = hooks.split_once('\n').unwrap();
    let done = summarize(&format!(
        "{start}\n{}{end}",
        recording("interactive.transcript")
    ));
    assert_eq!(
        (done.final_text(), done.failure()),
        ("Created hello.txt and checked it.", None)
    );
    assert_eq!(
        done.session().unwrap().id,
        "d0a2fad2-e2c7-4bda-9176-d2993ef1f981"
    );
    let usage = done.usage(None).unwrap();
    assert_eq!(
        (usage.input_tokens, usage.output_tokens, usage.cost_usd),
        (300, 90, Some(0.00502))
    );

    let limited = summarize(&recording("interactive-usage-limit.hooks"));
    assert_eq!(limited.failure().unwrap().kind, FailureKind::UsageLimit);
}

#[test]
fn a_transient_error_before_any_output_is_worth_a_retry() {
    for agent in ["claude", "codex", "droid", "opencode", "custom"] {
        for said in [
            "Error: No messages returned",
            "529 overloaded_error",
            "read ECONNRESET",
            "connect ETIMEDOUT",
            "socket hang up",
        ] {
            let events = read(agent, ["", said], Exit::Code(1));
            assert_eq!(
                summary(&events)
                    .failure()
                    .map(|it| it.kind.to_string())
                    .as_deref(),
                Some("transient"),
                "{agent}: {said}"
            );
        }
    }
}

#[test]
fn each_wording_of_a_failure_has_its_kind() {
    let table = fs::read_to_string(transcripts().join("wordings.tsv")).unwrap();
    let misread = table.lines().filter_map(|row| {
        let [agent, kind, words] = row.splitn(3, '\t').collect::<Vec<_>>().try_into().unwrap();
        let reply = json!({"role": "assistant", "stopReason": "error", "errorMessage": words});
        let lines = match agent {
            "claude" => vec![json!({"type": "result", "is_error": true, "result": words})],
            "codex" => vec![json!({"type": "turn.failed", "error": {"message": words}})],
            "gemini" => vec![
                json!({"type": "init"}),
                json!({"type": "result", "error": {"message": words}}),
            ],
            "opencode" => vec![
                json!({"type": "error", "sessionID": "s", "error": {"data": {"message": words}}}),
            ],
            _ => vec![
                json!({"type": "session"}),
                json!({"type": "message_end", "message": reply}),
            ],
        };
        let stdout = String::from_iter(lines.iter().map(|it| format!("{it}\n")));
        // Gemini has a status for a login that it lacks.
        let status = if agent == "gemini" && !words.starts_with('[') {
            41
        } else {
            1
        };
        let found = summary(&read(agent, [&stdout, ""], Exit::Code(status)))
            .failure()
            .unwrap()
            .kind;
        (found.to_string() != kind).then(|| format!("{found}: {row}"))
    });
    assert_eq!(Vec::from_iter(misread), [""; 0]);
}

#[test]
fn claude_shows_work_between_a_retry_and_its_first_whole_block() {
    for case in ["slow-after-529", "slow-after-529-partial"] {
        let events = read_case("claude", case);
        let retry = events
            .iter()
            .position(|it| matches!(it, Event::Retrying(_)))
            .unwrap();
        assert_eq!(events[retry + 1], Event::Thinking(String::new()));
    }
}

#[test]
fn antigravitys_silent_failure_is_explained_by_its_log() {
    use FailureKind::{Agent, Misconfigured, UsageLimit};
    let quota = "RESOURCE_EXHAUSTED (code 429): quota reached. Resets in 2h5m";
    let unknown = "Failed to resolve model flag x: model x is not recognized";
    for (logged, kind, words) in [
        (quota, UsageLimit, "Resets in 2h5m"),
        (unknown, Misconfigured, "not recognized"),
        (
            "Model ID x not in local config",
            Misconfigured,
            "not in local config",
        ),
        ("All is well", Agent, "its log gives no reason"),
    ] {
        let log = format!("E1225 10:00:00 log.go:9] {logged}\n");
        let summary = summary(&read("agy", ["", &log], Exit::Code(0)));
        let failure = summary.failure().unwrap();
        assert_eq!(failure.kind, kind, "{logged}");
        assert!(failure.message.contains(words), "{}", failure.message);
    }
}
