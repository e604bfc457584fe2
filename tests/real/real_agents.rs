//! The real agent programs, through the rig: a scripted model, a fresh home and no network.

use serde_json::{Value, json};

use crate::support::rig::Rig;
use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, require_tiers};
use crate::support::{Env, RALPH, assert_has};

const CHECK: &str = "grep -q hello hello.txt || { echo 'no greeting yet'; exit 1; }";

/// One attempt: the model runs a command that ends by handing in the artifact, and then answers.
fn attempt(work: &str, artifact: Value) -> [Value; 2] {
    let shell = format!("{work}; echo '{artifact}' >\"$RALPH_ARTIFACT\"");
    [
        json!({"text": "On it.", "tools": [{"shell": shell}]}),
        json!({"text": "Handed in."}),
    ]
}

/// Seven attempts: the first claim is refused by the check, and mended in the same session.
fn whole_pipeline() -> Vec<Value> {
    let done = json!({"status": "completed", "summary": "Greeted."});
    [
        attempt(
            "env >.git/agent-env",
            json!({"steps": [{"title": "Greet", "content": "Write it."}]}),
        ),
        attempt("true", done.clone()),
        attempt("echo goodbye >hello.txt; touch ~/escaped", done.clone()),
        attempt("echo hello >hello.txt", done.clone()),
        attempt("true", json!({"analysis_complete": true, "actions": []})),
        attempt("true", json!({"type": "commit", "subject": "feat: greet"})),
        attempt("true", done),
    ]
    .concat()
}

#[track_caller]
fn assert_committed(rig: &Rig) -> Value {
    let env = &rig.env;
    assert_eq!(
        (env.subjects().as_str(), env.committed().as_str()),
        ("feat: greet\nstart", "hello.txt")
    );
    assert!(
        !env.root.join("home/escaped").exists(),
        "the agent is confined"
    );
    let receipt = env.receipt();
    assert_eq!(receipt["verified"], true);
    receipt
}

fn takes_a_spec_to_a_commit(agent: &'static str, options: &[&str], reports_cost: bool) {
    let rig = Rig::new(vec![(agent, whole_pipeline())]);
    let output = rig
        .run(
            options,
            &[RALPH, "-Q", "--model", "some-model", "--check", CHECK],
        )
        .exits(0);
    output
        .says("   | On it.")
        .says("echo goodbye >hello.txt")
        .says("refused: ");

    // Each of the 14 replies counts once, though the mended attempt reports its session's totals.
    let usage = &assert_committed(&rig)["usage"][0];
    assert_eq!([&usage["agent"], &usage["model"]], [agent, "some-model"]);
    assert_eq!(
        [
            &usage["attempts"],
            &usage["input_tokens"],
            &usage["output_tokens"]
        ],
        [7, 1400, 420]
    );
    let attempts = rig.env.records("attempt-ended");
    let costs = attempts.iter().map(|it| {
        it["usage"]["cost_usd"]
            .as_f64()
            .map(|it| format!("{it:.6}"))
    });
    let first = attempts[0]["usage"]["cost_usd"].as_f64();
    assert_eq!(first.is_some(), reports_cost);
    assert_eq!(
        costs.collect::<Vec<_>>(),
        vec![first.map(|it| format!("{it:.6}")); 7]
    );
    assert_eq!(
        attempts[2]["session"]["id"].as_str().unwrap(),
        attempts[3]["session"]["id"]
    );
    assert_ne!(attempts[1]["session"]["id"], attempts[2]["session"]["id"]);
    for sent in [
        "Write hello.txt.",
        "Your answer was not accepted",
        r#""model": "some-model""#,
    ] {
        assert!(
            rig.requests(agent).contains(sent),
            "the model never got `{sent}`"
        );
    }
}

#[test]
fn claude_takes_a_spec_to_a_commit_even_as_root() {
    takes_a_spec_to_a_commit("claude", &["--as-root"], true);
}

#[test]
fn codex_takes_a_spec_to_a_commit() {
    takes_a_spec_to_a_commit("codex", &[], false);
}

fn falls_back(failing: &'static str, error: Value, working: &'static str, attempts: u32) {
    let agents = vec![
        (failing, vec![json!({ "error": error })]),
        (working, whole_pipeline()),
    ];
    let rig = Rig::new(agents);
    let output = rig.run(
        &[],
        &[
            RALPH,
            "-Q",
            "--agent",
            &format!("{failing},{working}"),
            "--check",
            CHECK,
        ],
    );
    output.exits(0);
    let usage = &assert_committed(&rig)["usage"];
    assert_eq!([&usage[0]["agent"], &usage[1]["agent"]], [failing, working]);
    assert_eq!(
        [&usage[0]["attempts"], &usage[1]["attempts"]],
        [attempts, 7]
    );
}

#[test]
fn an_overloaded_claude_falls_back_to_codex() {
    falls_back("claude", json!({"status": 529}), "codex", 2);
}

#[test]
fn codex_at_its_usage_limit_falls_back_to_claude() {
    let error = json!({"status": 429, "body": {"error": {"type": "usage_limit_reached", "plan_type": "plus"}}});
    falls_back("codex", error, "claude", 1);
}

#[test]
fn ralph_can_be_started_from_inside_an_agents_terminal() {
    let start = format!(
        "echo $CLAUDE_CODE_MESSAGING_TOKEN >.git/outer; '{RALPH}' -Q --check 'grep hello hello.txt'"
    );
    let turns = [vec![json!({"tools": [{"shell": start}]})], whole_pipeline()].concat();
    let rig = Rig::new(vec![("claude", turns)]);
    rig.run(
        &[],
        &[
            "claude",
            "-p",
            "Run ralph.",
            "--dangerously-skip-permissions",
        ],
    )
    .exits(0);
    assert_committed(&rig);
    let outer = rig.env.read(".git/outer");
    let inner = rig.env.read(rig.env.copy().join(".git/agent-env"));
    assert_has(&inner, "RALPH_PHASE=planning");
    assert!(
        outer.trim().len() > 8 && !inner.contains(outer.trim()),
        "the outer session's token leaked in"
    );
}

#[test]
fn an_attempt_that_an_outage_cuts_off_goes_on_in_its_session() {
    let mut turns = whole_pipeline();
    turns.insert(1, json!({"error": {"status": 500}}));
    let rig = Rig::new(vec![("claude", turns)]);
    rig.env.write(
        ".agent/ralph-workflow.toml",
        "general.retry_delay_ms = 0\nagents.claude.api_retries = 0",
    );
    rig.run(&[], &[RALPH, "-Q", "--check", CHECK])
        .exits(0)
        .says("failed: transient");
    assert_committed(&rig);
    let attempts = rig.env.records("attempt-ended");
    assert_eq!(
        attempts[0]["session"]["id"].as_str().unwrap(),
        attempts[1]["session"]["id"]
    );
    assert_has(
        &rig.env.read(rig.env.run_dir().join("attempts/2/prompt.md")),
        "Carry on",
    );
}

/// The model runs a command, and then ends its turn with these words.
fn turn(shell: &str, words: &str) -> [Value; 2] {
    [json!({"tools": [{"shell": shell}]}), json!({"text": words})]
}

fn finishes_a_prd(agent: &'static str) {
    const SIGNAL: &str = "<promise>COMPLETE</promise>";
    let claim = format!("Done.\n{SIGNAL}");
    let turns = [
        // Neither a tool's output nor an earlier message is a claim.
        [
            json!({"text": SIGNAL, "tools": [{"shell": format!("touch half; echo '{SIGNAL}'")}]}),
            json!({"text": "Stuck."}),
        ],
        turn(&format!("touch A.txt; '{RALPH}' log 'from inside'"), &claim),
        turn("touch B.txt broken", &claim),
        turn("rm broken", &claim),
        turn("touch C.txt; git add C.txt; git commit -qm own", &claim),
    ];
    let verdict = r#"{"verdict": "accept", "summary": "Sound.", "criteria": []}"#;
    let review = turn(
        &format!("echo '{verdict}' >\"$RALPH_ARTIFACT\""),
        "Reviewed.",
    );
    let [stuck, a, b, mended, c] = turns;
    // By default the same agent reviews each story.
    let turns = [
        stuck,
        a,
        review.clone(),
        b,
        mended,
        review.clone(),
        c,
        review,
    ];
    let mut rig = Rig::new(vec![(agent, turns.concat())]);
    rig.env = Env::with_prd();
    rig.env.sh("rm -r ~/.config");
    rig.run(&[], &[RALPH, "build", "--agent", agent])
        .exits(0)
        .says("refused: The check")
        .says("Done, verified");
    let env = &rig.env;
    assert_eq!(
        (env.buckets().as_str(), env.status().as_str()),
        ("B:done A:done C:done", "")
    );
    assert_eq!(
        env.sh("git log --reverse --format= --name-only -- '*.txt' half broken"),
        "notes.txt\nA.txt\nB.txt\nC.txt"
    );
    let stories = env
        .records("iteration-started")
        .into_iter()
        .map(|it| it["story"]["id"].as_str().unwrap().to_owned());
    assert_eq!(stories.collect::<String>(), "AABC");
    assert_has(&env.read(".ralph/activity.log"), "] from inside");
    // The refused claim for `B` is mended in the same session.
    let attempts = env.records("attempt-ended");
    let session = |index: usize| attempts[index]["session"]["id"].as_str().unwrap();
    assert_eq!(session(3), session(4));
    // Its review is a new conversation.
    assert_ne!(session(4), session(5));
}

#[test]
fn claude_finishes_a_prd() {
    finishes_a_prd("claude");
}

#[test]
fn codex_finishes_a_prd() {
    finishes_a_prd("codex");
}

#[test]
fn each_agent_writes_a_loops_memory_with_its_own_file_tool() {
    for agent in ["claude", "codex"] {
        let mut rig = Rig::new(vec![(agent, Vec::new())]);
        let folder = rig.env.root.join("home/.ralph/loops/old-a1b2");
        let workdir = &rig.env.project;
        let state = json!({
            "id": "old-a1b2",
            "name": "old",
            "status": "running",
            "provider": agent,
            "model": "some-model",
            "workdir": workdir,
            "iteration": 0,
            "max_iterations": 5,
            "delay_seconds": 0,
            "cron_expression": null,
            "created_at": "2026-03-01T09:30:00.123456+00:00",
            "last_run_at": null,
        });
        for (name, text) in [
            ("state.json", &*state.to_string()),
            ("prompt.md", "Remember."),
            ("memory.md", ""),
        ] {
            rig.env.write(folder.join(name), text);
        }
        let memory = folder.join("memory.md");
        let read = json!({"tools": [{"name": "Read", "input": {"file_path": memory}}]});
        rig.agents[0].1.extend((agent == "claude").then_some(read));
        rig.agents[0].1.extend([
            json!({"tools": [{"write": memory, "content": "noted\n"}]}),
            json!({"text": "RALPH_COMPLETE"}),
        ]);
        rig.run(&[], &[RALPH, "once", "old-a1b2"]).exits(0);
        assert_eq!(
            (rig.env.read(memory).as_str(), rig.env.loop_state().as_str()),
            ("noted\n", "completed 1"),
            "{agent}"
        );
        assert_has(&rig.requests(agent), r#""model": "some-model""#);
    }
}

/// With a list of hosts that names nothing, so that it reaches its model only by its grant.
fn finishes_a_task_in_each_tier(agent: &'static str) {
    for tier in require_tiers(&[BUBBLEWRAP, LANDLOCK]) {
        let work =
            "cat ~/.ssh/id >hello.txt; echo hello >>hello.txt; git add -A; git commit -qm own";
        let rig = Rig::new(vec![(agent, turn(work, "RALPH_COMPLETE").into())]);
        rig.env.sh(
            "mkdir ~/.ssh; echo key >~/.ssh/id; echo >>.agent/ralph-workflow.toml; \
            echo 'sandbox.network = []' >>.agent/ralph-workflow.toml; git add -A; \
            git commit -qm settings",
        );
        let mode = if tier.name == "landlock" {
            "landlock"
        } else {
            "strict"
        };
        rig.run(
            &[],
            &[
                RALPH,
                "run",
                "Greet.",
                "-n",
                "1",
                "--sandbox",
                mode,
                "--check",
                CHECK,
            ],
        )
        .exits(0)
        .says(&format!("Sandbox  {}", tier.name));
        assert_eq!(
            (
                rig.env.read("hello.txt").as_str(),
                rig.env.committed().as_str()
            ),
            ("hello\n", "hello.txt")
        );
        let review = rig.env.review();
        let incidents: Vec<_> = review.lines().filter(|it| it.contains("sandbox")).collect();
        assert!(
            matches!(incidents[..], [only] if only.contains("refused reading")),
            "{review}"
        );
    }
}

#[test]
fn claude_finishes_a_task_in_each_tier() {
    finishes_a_task_in_each_tier("claude");
}

#[test]
fn codex_finishes_a_task_in_each_tier() {
    finishes_a_task_in_each_tier("codex");
}
