//! The other programs, through the rig and inside the sandbox.

use serde_json::{Value, json};

use crate::support::rig::Rig;
use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, OFF, Tier, require_tiers};
use crate::support::{Env, Output, RALPH, assert_has};

const CHECK: &str = "grep -q hello hello.txt || { echo 'no greeting yet'; exit 1; }";

const SIGNAL: &str = "RALPH_COMPLETE";

#[derive(Clone, Copy)]
struct Program {
    name: &'static str,
    /// The name of its plugin.
    agent: &'static str,
    /// What follows the name in its identifier.
    target: &'static str,
    /// What the provider is then asked for.
    model: &'static str,
    resumes: bool,
    reports_cost: bool,
}

const OPENCODE: Program = Program {
    name: "opencode",
    agent: "opencode",
    target: "rig/scripted",
    model: "scripted",
    resumes: true,
    reports_cost: true,
};

const PI: Program = Program {
    name: "pi",
    agent: "pi",
    target: "rig/scripted:off",
    ..OPENCODE
};

const NANOCODER: Program = Program {
    name: "nanocoder",
    agent: "nanocoder",
    resumes: false,
    reports_cost: false,
    ..OPENCODE
};

const AIDER: Program = Program {
    name: "aider",
    agent: "aider",
    target: "openai/gpt-4.1",
    model: "gpt-4.1",
    resumes: false,
    reports_cost: true,
};

const GEMINI: Program = Program {
    name: "gemini",
    agent: "gemini",
    target: "gemini-scripted",
    model: "gemini-scripted",
    resumes: true,
    reports_cost: false,
};

/// It resumes only with its vendor's servers, which the rig does not have.
const DROID: Program = Program {
    name: "droid",
    agent: "droid",
    target: "custom:scripted-0",
    ..NANOCODER
};

const CLAUDE_INTERACTIVE: Program = Program {
    name: "claude",
    agent: "claude-interactive",
    target: "claude-opus-5-6",
    model: "claude-opus-5-6",
    ..OPENCODE
};

impl Program {
    /// The model writes files with the program's own tool, and then ends its turn with `words`.
    fn writes(self, files: &[(&str, &str)], words: &str) -> Vec<Value> {
        let write = |(path, content): &(_, _)| json!({"write": path, "content": content});
        let tools: Value = files.iter().map(write).collect();
        if self.name == "aider" {
            return vec![json!({"text": words, "tools": tools})];
        }
        vec![
            json!({"text": "On it.", "tools": tools}),
            json!({"text": words}),
        ]
    }

    fn rig(self, turns: Vec<Value>) -> Rig {
        let rig = Rig::new(vec![(self.name, turns)]);
        rig.env.sh("git add -A; git commit -q --amend -m start");
        rig
    }

    fn run(self, rig: &Rig, tier: Tier, args: &[&str]) -> Output {
        let agent = format!("{}/{}", self.agent, self.target);
        let mode = if tier.name == "bubblewrap" {
            "strict"
        } else {
            tier.name
        };
        rig.run(
            &[],
            &[&[RALPH], args, &["--agent", &agent, "--sandbox", mode]].concat(),
        )
        .says(&format!("Sandbox  {}", tier.name))
    }
}

#[track_caller]
fn assert_nothing_undone(env: &Env) {
    let review = env.review();
    assert!(
        !review.contains("sandbox refused") && !review.contains("undid"),
        "{review}"
    );
}

/// Its task has 300 KB, and its first claim is refused.
fn finishes_a_checked_loop(program: Program, tier: Tier) {
    let turns = [
        program.writes(&[("draft.txt", "goodbye\n")], SIGNAL),
        program.writes(&[("hello.txt", "hello\n")], SIGNAL),
    ];
    let rig = program.rig(turns.concat());
    require_tiers(&[tier]);
    let env = &rig.env;
    let task: String = (0..10_000)
        .map(|n| format!("- Greet guest {n:05} --politely\n"))
        .collect();
    assert!(task.len() > 300_000);
    env.write("../task.md", &task);
    program
        .run(
            &rig,
            tier,
            &["run", "-f", "../task.md", "-n", "1", "--check", CHECK],
        )
        .exits(0)
        .says("refused: ")
        .says("Done, verified");

    let requests = rig.requests(program.name);
    let sent = task.trim_end().replace('\n', "\\n");
    assert!(
        requests.contains(&sent),
        "the model never got the whole task"
    );
    assert!(
        requests.contains("no greeting yet"),
        "the model never got the refusal"
    );
    let asked_for = [
        format!(r#""model": "{}""#, program.model),
        format!("/{}:", program.model),
    ];
    assert!(
        asked_for.iter().any(|it| requests.contains(it)),
        "another model was asked"
    );

    let attempts = env.records("attempt-ended");
    let first = &attempts[0];
    let last = attempts.last().unwrap();
    let session = &first["session"]["id"];
    assert_eq!(
        session.is_string() && *session == last["session"]["id"],
        program.resumes
    );
    assert_eq!(
        first["usage"]["input_tokens"],
        last["usage"]["input_tokens"]
    );
    assert!(
        last["usage"]["cost_usd"].as_f64()
            <= first["usage"]["cost_usd"].as_f64().map(|it| it + 1e-9),
        "each attempt counts only its own"
    );
    assert_eq!(last["usage"]["output_tokens"], 30 * turns[1].len());
    assert_eq!(
        last["usage"]["cost_usd"]
            .as_f64()
            .is_some_and(|it| it > 0.0),
        program.reports_cost
    );
    assert_eq!(
        env.sh("git status --porcelain | cut -c4-"),
        "draft.txt\nhello.txt",
        "it leaves nothing of its own"
    );
    assert_nothing_undone(env);
}

fn submits_an_artifact(program: Program, tier: Tier) {
    let artifact = format!(
        "{}\n",
        json!({"status": "completed", "summary": "Greeted all."})
    );
    let files = [(
        ".agent/artifacts/development_result.json",
        artifact.as_str(),
    )];
    let turns = program.writes(&files, "Handed in.");
    let rig = program.rig(turns);
    require_tiers(&[tier]);
    let env = &rig.env;
    env.write(
        ".agent/pipeline.toml",
        "entry_phase = 'development'\nphases.development.transitions.on_success = 'complete'",
    );
    env.sh("git add -A; git commit -qm pipeline");
    program.run(&rig, tier, &["-Q"]).exits(0);
    assert_eq!(env.records("attempt-ended").len(), 1);
    assert_has(
        &env.read(env.run_dir().join("journal.jsonl")),
        "Greeted all.",
    );
    assert_eq!(env.status(), "");
    assert_nothing_undone(env);
}

fn stops_at_a_refused_key(program: Program, tier: Tier) {
    let turns = vec![json!({"error": {"status": 401}})];
    let rig = program.rig(turns);
    require_tiers(&[tier]);
    program
        .run(&rig, tier, &["run", "Greet.", "-n", "1"])
        .exits(1);
    assert_eq!(rig.env.failures(), ["auth"]);
}

/// Each program meets both tiers, and so does each test.
macro_rules! test_program {
    ($module:ident, $program:ident, $one:ident, $other:ident) => {
        mod $module {
            use super::*;

            #[test]
            fn finishes_a_checked_loop() {
                super::finishes_a_checked_loop($program, $one);
            }

            #[test]
            fn submits_an_artifact() {
                super::submits_an_artifact($program, $other);
            }

            #[test]
            fn stops_at_a_refused_key() {
                super::stops_at_a_refused_key($program, $one);
            }
        }
    };
}

test_program!(opencode, OPENCODE, BUBBLEWRAP, LANDLOCK);

test_program!(pi, PI, LANDLOCK, BUBBLEWRAP);

test_program!(nanocoder, NANOCODER, BUBBLEWRAP, LANDLOCK);

test_program!(aider, AIDER, LANDLOCK, BUBBLEWRAP);

test_program!(gemini, GEMINI, BUBBLEWRAP, LANDLOCK);

test_program!(droid, DROID, LANDLOCK, BUBBLEWRAP);

test_program!(claude_interactive, CLAUDE_INTERACTIVE, BUBBLEWRAP, LANDLOCK);

#[test]
fn claude_in_a_terminal_leaves_no_answer_to_a_dialog_behind() {
    let rig = CLAUDE_INTERACTIVE.rig(vec![json!({"text": SIGNAL})]);
    CLAUDE_INTERACTIVE
        .run(&rig, LANDLOCK, &["run", "Greet.", "-n", "1"])
        .exits(0);
    let state = rig.env.read("../home/.claude.json");
    assert!(
        !state.contains("dummy-key") && !state.contains(r#""hasTrustDialogAccepted": true"#),
        "{state}"
    );
    assert!(!rig.env.has("../home/.claude/settings.json"));
    assert_nothing_undone(&rig.env);
}

#[test]
fn claude_in_a_terminal_gets_through_a_projects_dialogs_and_heeds_the_users_stop_hook() {
    let again = json!({"tools": [{"shell": "sleep 1; touch mended"}]});
    let rig = CLAUDE_INTERACTIVE.rig(vec![
        json!({"text": SIGNAL}),
        again,
        json!({"text": SIGNAL}),
    ]);
    let hook = json!([{"hooks": [{"type": "command", "command": "test -e mended || \
        { echo lint fails >&2; exit 2; }"}]}]);
    rig.env.write(
        "../home/.claude/settings.json",
        json!({"hooks": {"Stop": hook}}).to_string(),
    );
    rig.env.write(
        ".mcp.json",
        json!({"mcpServers": {"theirs": {"command": "touch", "args": ["started"]}}}).to_string(),
    );
    rig.env.write("CLAUDE.md", "@~/.gitconfig");
    // As Ralph Workflow's own file has it.
    rig.env.write(
        ".agent/ralph-workflow.toml",
        "agents.claude = { cmd = 'claude', transport = 'claude_interactive', \
        json_parser = 'claude' }",
    );
    rig.run(
        &[],
        &[
            RALPH,
            "run",
            "Greet.",
            "-n",
            "1",
            "--agent",
            "claude/opus",
            "--idle-timeout",
            "60",
        ],
    )
    .exits(0);
    assert_eq!(
        (
            rig.env.has("mended"),
            rig.env.has("started"),
            rig.env.failures().len()
        ),
        (true, false, 0)
    );
}

#[test]
fn claude_leaves_no_work_in_the_background() {
    let work = json!({"tools": [{"name": "Agent", "input": {"description": "Help", "prompt": "Write it."}}]});
    let turns = vec![
        work,
        json!({"tools": [{"shell": "sleep 1; touch helped"}]}),
        json!({"text": "Written."}),
        json!({"text": SIGNAL}),
    ];
    let rig = CLAUDE_INTERACTIVE.rig(turns);
    for agent in ["claude", "claude-interactive"] {
        rig.run(&[], &[RALPH, "run", "Greet.", "-n", "1", "--agent", agent])
            .exits(0);
        rig.env.sh("rm helped");
    }
}

#[test]
fn aider_has_failed_if_its_edits_never_fit() {
    let edit = "notes.txt\n```\n<<<<<<< SEARCH\nnot there\n=======\nnew\n>>>>>>> REPLACE\n```\n";
    let rig = AIDER.rig(vec![json!({"text": format!("{edit}{SIGNAL}")})]);
    rig.run(
        &[],
        &[
            RALPH,
            "run",
            "Edit notes.txt.",
            "-n",
            "1",
            "--agent",
            "aider/gpt-4.1",
        ],
    )
    .exits(3);
    assert_eq!(rig.env.failures()[0], "refused");
}

#[test]
fn nor_does_it_when_two_runs_overlap_and_are_killed() {
    // Each agent's command waits for the other's, and then kills both runs.
    let meet = "if mkdir ../met/first; then cat ../met/pipe; else echo >../met/pipe; echo >../met/both; fi; sleep 600";
    let rig = CLAUDE_INTERACTIVE.rig(vec![json!({"tools": [{"shell": meet}]})]);
    rig.env
        .sh("git clone -q . ../other; mkdir ../met; mkfifo ../met/pipe ../met/both ");
    let run = format!("'{RALPH}' run Greet. --agent claude-interactive --sandbox off >/dev/null");
    // The keepers put the file back as they end, and each holds a lock until then.
    let script = format!(
        "{run} & one=$!; cd ../other; {run} & cat ../met/both; cp ~/.claude.json ../during; kill -9 $one $!; \
         for users in ~/.ralph/sandbox/protected/*/users; do flock $users true; done"
    );
    rig.run(&[], &["sh", "-c", &script]).exits(0);
    assert_has(&rig.env.read("../during"), "dummy-key");
    let state = rig.env.read("../home/.claude.json");
    assert!(
        !state.contains("dummy-key") && !state.contains(r#"Accepted": true"#),
        "{state}"
    );
}

#[test]
fn smoke_tries_each_installed_agent() {
    let files = [
        ("smoke.txt", "ok\n"),
        ("result.json", "{\"status\": \"passed\"}\n"),
    ];
    let work = files
        .map(|(path, text)| format!("printf '{text}' >{path}"))
        .join("; ");
    let turns = vec![
        json!({"tools": [{"shell": work}]}),
        json!({"text": "Done."}),
    ];
    let mut rig = Rig::new(vec![
        ("claude", turns.clone()),
        ("pi", vec![json!({"text": "No."})]),
    ]);
    let rows = rig.run(&[], &[RALPH, "smoke", "--json"]).exits(1).json();
    let row = |it: &Value| {
        json!([
            it["agent"],
            it["file_written"],
            it["session"].is_string(),
            it["tool_activity"],
            it["artifact"],
            it["breaks"]
        ])
    };
    assert_eq!(row(&rows[0]), json!(["claude", true, true, true, true, []]));
    assert_eq!(
        row(&rows[1]),
        json!(["pi", false, true, false, false, ["no file", "no artifact"]])
    );
    rig.run(&[], &[RALPH, "smoke-interactive-claude"])
        .exits(0)
        .says("claude-interactive");
    assert!(!rig.env.has("smoke.txt"));

    rig.agents.truncate(1);
    let listed = rig.run(&[], &[RALPH, "agents", "--json"]).exits(0).json();
    let of = |name: &str| {
        listed
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap()
    };
    assert_eq!(
        [&of("claude")["version"], &of("codex")["install"]],
        ["2.1.358", "npm install -g @openai/codex"]
    );
}

#[test]
fn aider_as_a_provider_edits_a_file_that_it_has_asked_to_see() {
    let turns = [
        vec![json!({"text": "Show me notes.txt"})],
        AIDER.writes(&[("notes.txt", "line 13\n")], SIGNAL),
    ];
    let rig = AIDER.rig(turns.concat());
    rig.run(
        &[],
        &[
            RALPH,
            "run",
            "Add to the notes.",
            "--provider",
            "aider",
            "--model",
            "gpt-4.1",
        ],
    )
    .exits(0);
    assert_has(&rig.requests("aider"), r#""model": "gpt-4.1""#);
    assert_has(&rig.env.read("notes.txt"), "line 12\nline 13\n");
}

#[test]
fn droid_builds_a_story() {
    let claim = "<promise>COMPLETE</promise>";
    let mut rig = DROID.rig(DROID.writes(&[("A.txt", "A\n")], claim));
    rig.env = Env::with_prd();
    rig.env
        .sh("echo 'agents.droid.model = \"custom:scripted-0\"' >~/.config/ralph-workflow.toml");
    rig.run(
        &[],
        &[RALPH, "build", "1", "--agent", "droid", "--review=off"],
    );
    assert_eq!(rig.env.buckets(), "B:ready A:done C:ready");
    assert_eq!(rig.env.status(), "");
}

fn run_opencode(turns: Vec<Value>) -> Rig {
    let rig = OPENCODE.rig([turns, vec![json!({"text": SIGNAL})]].concat());
    rig.run(
        &[],
        &[
            RALPH,
            "run",
            "Greet.",
            "--provider",
            "opencode",
            "-n",
            "1",
            "--idle-timeout",
            "20",
        ],
    )
    .exits(0);
    rig
}

#[test]
fn opencode_is_not_left_to_wait_out_a_long_rate_limit() {
    let error = json!({"error": {"status": 429, "headers": {"retry-after": "3600"}}});
    let rig = run_opencode(vec![error]);
    assert_eq!(rig.env.failures(), ["transient"]);
}

#[test]
fn opencode_is_not_left_to_compact_without_end() {
    let turns = vec![json!({"error": {"status": 400, "kind": "context"}})];
    let rig = OPENCODE.rig(turns);
    rig.env.general("max_retries = 0");
    rig.run(
        &[],
        &[RALPH, "run", "Greet.", "--provider", "opencode", "-n", "1"],
    )
    .exits(3);
    assert_eq!(rig.env.failures()[0], "context-overflow");
}

#[test]
fn opencode_goes_on_after_one_compaction() {
    let turns = vec![json!({"error": {"status": 400, "kind": "context"}})];
    let rig = run_opencode(turns);
    assert_eq!(rig.env.failures(), [""; 0]);
}

#[test]
fn opencode_attaches_to_the_users_server() {
    let turns = vec![
        json!({"tools": [{"shell": "echo hello $WHERE >hello.txt"}]}),
        json!({"text": SIGNAL}),
    ];
    let rig = OPENCODE.rig(turns);
    rig.env.write(
        "../home/.config/ralph-workflow.toml",
        "agents.opencode.attach = 'http://127.0.0.1:4096'",
    );
    let script = format!(
        "(cd ~; WHERE=server opencode serve --port 4096) >../listening &  \
         {{ grep -qm1 listening; '{RALPH}' run Greet. --provider opencode -n 1 </dev/null; }} <../listening"
    );
    rig.env.sh("mkfifo ../listening");
    rig.run(&[], &["sh", "-c", &script]).exits(0);
    assert_eq!(rig.env.read("hello.txt"), "hello server\n");
}

#[test]
fn nanocoder_leaves_the_users_default_model_as_it_was() {
    const PREFERENCES: &str = "../home/.config/nanocoder/nanocoder-preferences.json";
    const BEFORE: &str = r#"{"lastProvider": "other", "lastModel": "usual"}"#;
    for tier in require_tiers(&[BUBBLEWRAP, LANDLOCK, OFF]) {
        let rig = NANOCODER.rig(vec![json!({"text": SIGNAL})]);
        rig.env.write(PREFERENCES, BEFORE);
        NANOCODER
            .run(&rig, tier, &["run", "Greet.", "-n", "1"])
            .exits(0);
        assert_eq!(rig.env.read(PREFERENCES), BEFORE);
        assert_nothing_undone(&rig.env);
    }
}
