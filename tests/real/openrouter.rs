//! Runs with the `openrouter` adapter, against the rig's model server. How it reads responses is
//! tested in `ralph-agents`.

#[cfg(target_os = "linux")]
use std::fs;
use std::os::unix::fs::FileExt;

use serde_json::{Value, json};

use crate::support::model::{KEY, Model, tool};
use crate::support::{Env, Output, assert_has};

const SIGNAL: &str = "RALPH_COMPLETE";

fn done() -> Value {
    json!({ "text": SIGNAL })
}

fn serving(turns: Vec<Value>) -> Model {
    Model::serving(Env::new(), turns)
}

fn run_once(model: &Model) -> Output {
    model.env.ralph(["run", "Greet.", "-n", "1"])
}

fn data(chunk: Value) -> String {
    format!("data: {chunk}\r\n\r\n")
}

fn delta(delta: Value) -> String {
    data(json!({"choices": [{ "delta": delta }]}))
}

#[test]
fn it_takes_a_spec_through_the_whole_pipeline() {
    let attempt = |mut tools: Vec<Value>, artifact: Value| {
        tools.push(tool(
            "ralph_submit_artifact",
            json!({"content": artifact.to_string()}),
        ));
        [
            json!({"text": "On it.", "tools": tools}),
            json!({"text": "Handed in."}),
        ]
    };
    let completed = json!({"status": "completed", "summary": "Greeted."});
    let edit = json!({"path": "hello.txt", "edits": [{"oldText": "goodbye", "newText": "hello"}]});
    let turns = [
        attempt(
            vec![tool("read_file", json!({"path": "PROMPT.md"}))],
            json!({"steps": [{"title": "Greet", "content": "Write it."}]}),
        ),
        attempt(vec![], completed.clone()),
        attempt(
            vec![json!({"write": "hello.txt", "content": "goodbye\n"})],
            completed.clone(),
        ),
        attempt(
            vec![
                tool("edit_file", edit),
                json!({"shell": "grep -c hello hello.txt"}),
            ],
            completed.clone(),
        ),
        attempt(vec![], json!({"analysis_complete": true, "actions": []})),
        attempt(vec![], json!({"type": "commit", "subject": "feat: greet"})),
        attempt(vec![], completed),
    ];
    let model = serving(turns.concat());
    let env = &model.env;
    env.ralph(["-Q", "--check", "grep -q hello hello.txt"])
        .exits(0)
        .says("refused: ");
    assert_eq!(
        (env.subjects().as_str(), env.committed().as_str()),
        ("feat: greet\nstart", "hello.txt")
    );
    let usage = &env.receipt()["usage"][0];
    assert_eq!(
        [
            &usage["input_tokens"],
            &usage["cache_read_tokens"],
            &usage["output_tokens"]
        ],
        [1400, 280, 420]
    );
    assert_eq!(usage["cost_usd"], Value::Null);
    let request = &model.requests()[0];
    assert_eq!(request["authorization"], format!("Bearer {KEY}"));
    assert_eq!(request["body"]["model"], "~anthropic/claude-opus-latest");
    assert_eq!(
        request["body"]["cache_control"],
        json!({"type": "ephemeral"})
    );
}

#[test]
fn a_budget_of_cost_stops_at_tokens_that_have_no_price() {
    let model = serving(vec![json!({"tools": [{"shell": "true"}]})]);
    let run = [
        "run",
        "Greet.",
        "-d",
        "0",
        "--model",
        "my-own",
        "--max-cost",
        "1",
    ];
    model
        .env
        .ralph(run)
        .exits(3)
        .complains("has used tokens and told no cost");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn it_runs_the_next_story_with_a_long_prompt() {
    let turns = vec![
        json!({"tools": [{"write": "A.txt", "content": "A"}]}),
        json!({"text": "<promise>COMPLETE</promise>"}),
    ];
    let model = Model::serving(Env::with_prd(), turns);
    let env = &model.env;
    let long = "Mind the details. ".repeat(17_000);
    let mut prd = env.json(crate::support::PRD);
    prd["stories"][1]["description"] = long.trim().into();
    env.write(crate::support::PRD, prd.to_string());
    env.ralph([
        "run-next",
        "--review=off",
        "--agent",
        "openrouter",
        "--model",
        "openai/gpt-4o",
    ])
    .exits(0);
    assert_eq!(env.buckets(), "B:ready A:done C:ready");
    let body = &model.requests()[0]["body"];
    assert_eq!(body["model"], "openai/gpt-4o");
    assert!(
        body["messages"][1]["content"]
            .as_str()
            .unwrap()
            .contains(long.trim())
    );
}

#[test]
fn it_is_ended_at_its_time_limit_and_at_the_budget() {
    let sleep = json!({"tools": [{"shell": "sleep 600"}]});
    for (turn, status, kind) in [
        (json!({"stall": 600}), 1, "transient"),
        (sleep, 3, "stalled"),
    ] {
        let model = serving(vec![turn]);
        model.env.allow("timeout = 1");
        run_once(&model).exits(status);
        assert_eq!(model.env.failures(), [kind]);
    }
    let model = serving(vec![json!({"tools": [{"shell": "true"}]})]);
    model
        .env
        .ralph(["run", "Greet.", "--max-tokens", "400"])
        .exits(3);
    assert_eq!(model.requests().len(), 3);
    assert_has(
        &model.env.sh("cat ~/.ralph/runs/*/blobs/*"),
        r#""timeout_ms":600000"#,
    );
}

#[test]
fn another_endpoint_needs_no_key_and_a_project_cannot_choose_one_unasked() {
    let mut model = serving(vec![done()]);
    model.env.variables.clear();
    let table = format!(
        "[agents.local]\nbase_url = {:?}\nmodel = 'qwen'\nrequest.seed = 7\n",
        model.url
    );
    model.env.write(".agent/ralph-workflow.toml", table);
    let run = || model.env.ralph(["run", "Greet.", "--agent", "local"]);
    run().exits(2).complains("ralph trust");
    model.env.ralph(["trust", "--yes"]).exits(0);
    run().exits(0);
    let request = &model.requests()[0];
    assert_eq!(
        json!([
            request["authorization"],
            request["body"]["model"],
            request["body"]["seed"]
        ]),
        json!([null, "qwen", 7])
    );

    Env::new()
        .ralph(["run", "Greet.", "--agent", "openrouter"])
        .exits(2)
        .complains("`OPENROUTER_API_KEY` is not set");
}

/// Wasmtime reserves gigabytes for each linear memory, and makes only their start accessible.
#[cfg(target_os = "linux")]
fn linear_memories(process: u32) -> Vec<Vec<u8>> {
    let memory = fs::File::open(format!("/proc/{process}/mem")).unwrap();
    let mut found = Vec::new();
    let mut current = Vec::new();
    for line in fs::read_to_string(format!("/proc/{process}/maps"))
        .unwrap()
        .lines()
    {
        let words: Vec<_> = line.split(['-', ' ']).take(2).collect();
        let [start, end] = [0, 1].map(|it| u64::from_str_radix(words[it], 16).unwrap());
        if line.contains(" rw-p ") {
            let mut bytes = vec![0; (end - start) as usize];
            memory.read_exact_at(&mut bytes, start).unwrap();
            current.extend(bytes);
        } else if line.contains(" ---p ") && end - start > 1 << 30 {
            found.push(std::mem::take(&mut current));
        } else {
            current.clear();
        }
    }
    found
}

#[test]
#[cfg(target_os = "linux")]
fn the_key_is_in_neither_the_plugins_memory_nor_any_log() {
    let (head, tail) = KEY.split_at(10);
    let echo = delta(json!({"content": format!("From the server: {KEY}")}));
    let (before, after) = echo.split_at(echo.find(tail).unwrap());
    let turns = vec![
        json!({
            "error": {
                "status": 500,
                "headers": {"retry-after": "0", "x-key": KEY},
                "body": {"error": format!("Bad key {KEY}")},
            },
        }),
        json!({"raw": [before, after, data(json!({"choices": [{"finish_reason": "length"}]}))]}),
        json!({"tools": [
            tool("read_file", json!({"path": "key.txt"})),
            {"shell": "cat key.txt; env"},
        ]}),
        json!({"tools": [{"shell": "echo >$NOTES/reached; cat $NOTES/go"}]}),
        done(),
    ];
    let model = serving(turns);
    let env = &model.env;
    env.write("key.txt", format!("From a file: {head}{tail}"));
    env.write(".git/info/exclude", "key.txt");
    let [reached, go] = ["reached", "go"].map(|it| env.pipe(it));
    let ralph = env.spawn(["run", "Greet.", "-n", "1"]);
    fs::read(reached).unwrap();
    let memories = linear_memories(ralph.id());
    fs::write(go, "").unwrap();
    let output = Output::wait(ralph).exits(0);

    let holds = |words: &str| {
        memories
            .iter()
            .any(|it| String::from_utf8_lossy(it).contains(words))
    };
    assert!(
        holds("From the server: ") && holds("From a file: "),
        "the plugin's memory was not found"
    );
    assert!(!holds(tail));
    assert_eq!(
        model.requests()[0]["authorization"],
        format!("Bearer {KEY}")
    );
    assert!(!model.tool_results()[1].contains("OPENROUTER_API_KEY="));
    assert!(!output.stdout.contains(tail) && !output.stderr.contains(tail));
    let files_with = |words: &str| {
        env.sh(&format!(
            "grep -rl '{words}' ~/.ralph/runs ~/.ralph/loops . || true"
        ))
    };
    assert_has(&files_with("From the server: "), "/stdout");
    assert_eq!(files_with(tail), "./key.txt");
}
