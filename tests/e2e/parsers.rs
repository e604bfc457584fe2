//! The parsers, on recordings of the real programs.

use std::fs;
use std::path::PathBuf;

use ralph_model::{Channel, Event, Exit};
use ralph_runtime::Parser;
use serde_json::{Value, json};

use crate::support::world::RUNTIME;
use crate::support::{Env, Output, RALPH, tests_dir};

const AGENTS: [&str; 2] = ["claude", "codex"];

/// Each case's files without their ending, and what `cases.json` says of it.
fn cases(agent: &str) -> Vec<(PathBuf, Value)> {
    let folder = tests_dir().join("transcripts").join(agent);
    let listing: Value =
        serde_json::from_slice(&fs::read(folder.join("cases.json")).unwrap()).unwrap();
    let cases = listing["cases"].as_object().unwrap();
    assert!(cases.len() > 20);
    cases.iter().map(|(name, case)| (folder.join(name), case.clone())).collect()
}

fn our_kind(word: &str, case: &std::path::Path) -> &'static str {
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

#[test]
fn every_recording_reads_as_its_case_says() {
    let env = Env::empty();
    for (agent, (path, case)) in
        AGENTS.into_iter().flat_map(|it| cases(it).into_iter().map(move |case| (it, case)))
    {
        let mut command = env.command(RALPH);
        command.args(["plugin", "parse", agent, "--json"]);
        command
            .arg("--stdout")
            .arg(path.with_extension("stdout"))
            .arg("--stderr")
            .arg(path.with_extension("stderr"));
        command.args(case["exit"].as_i64().map(|status| format!("--exit={status}")));
        let found = Output::of(&mut command).exits(0).json();

        let (expect, usage) = (&case["expect"], &found["usage"]);
        let tools = |key: &str| {
            expect["tool_calls"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it[key].clone())
                .collect::<Value>()
        };
        let rounded = |cost: &Value| cost.as_f64().map(|cost| format!("{cost:.8}"));
        assert_eq!(
            json!({
                "final_text": found["final_text"],
                "tools": [found["tool_calls"], found["tool_results"]],
                "session": found["session"].is_string(),
                "tokens": [usage["input_tokens"], usage["cache_read_tokens"], usage["output_tokens"]],
                "cost": rounded(&usage["cost_usd"]),
                "failure": found["failure"]["kind"],
                "resets_at": found["failure"]["reset"]["at"].as_u64().map(|ms| ms / 1000),
            }),
            json!({
                "final_text": expect["final_text"],
                "tools": [tools("name"), tools("ok")],
                "session": expect["session_id"],
                "tokens": [expect["tokens"]["input"], expect["tokens"]["cached"], expect["tokens"]["output"]],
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
    let (mut parser, mut events) = (Parser::new(&RUNTIME, agent).unwrap(), Vec::new());
    while streams.iter().any(|stream| !stream.is_empty()) {
        let (index, length) = next();
        let index = if streams[index].is_empty() { 1 - index } else { index };
        let (chunk, rest) = streams[index].split_at(length.min(streams[index].len()));
        events.extend(parser.feed([Channel::Stdout, Channel::Stderr][index], chunk).unwrap());
        streams[index] = rest;
    }
    events.extend(parser.finish(exit).unwrap());
    events
}

#[test]
fn events_do_not_depend_on_how_the_bytes_are_split() {
    for agent in AGENTS {
        for (path, case) in cases(agent) {
            let [stdout, stderr] =
                ["stdout", "stderr"].map(|it| fs::read(path.with_extension(it)).unwrap());
            let exit =
                case["exit"].as_i64().map_or(Exit::EndedByHost, |status| Exit::Code(status as i32));
            let whole = events(agent, [&stdout, &stderr], exit, || (0, usize::MAX));
            assert!(whole.len() > 1, "{}", path.display());
            for (seed, longest) in [1, 7, 50, 50, 400, 400, 5000, 5000].into_iter().enumerate() {
                let mut random = fastrand::Rng::with_seed(seed as u64);
                let split = events(agent, [&stdout, &stderr], exit, || {
                    (random.usize(..2), random.usize(1..=longest))
                });
                assert_eq!(split, whole, "{}, seed {seed}", path.display());
            }
        }
    }
}

#[test]
fn unknown_events_and_broken_lines_are_passed_over() {
    for agent in AGENTS {
        let clean =
            fs::read_to_string(tests_dir().join(format!("transcripts/{agent}/success.stdout")))
                .unwrap();
        let noisy =
            clean.replace('\n', "\r\n{\"type\":\"novelty\",\"message\":7}\n{\"type\":\n\u{0}\n");
        let read =
            |text: &str| events(agent, [text.as_bytes(), b""], Exit::Code(0), || (0, usize::MAX));
        assert_eq!(read(&noisy), read(&clean));
    }
}
