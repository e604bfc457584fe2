//! The `acp` plugin: with real agents through the rig, and with a stand-in for what they will not do.

use serde_json::{Value, json};

use crate::support::{Env, assert_has};

const CAPABILITIES: &str = r#"{"loadSession":true,"mcpCapabilities":{"http":true}}"#;

/// Defines `acp/mine`. `cases` come before the usual answers, in a `case` on each line that it reads.
fn stand_in(cases: &str) -> Env {
    let env = Env::new();
    env.script(
        "../bin/mine",
        &format!(
            r#"once() {{ mkdir "$NOTES/once-$1" 2>/dev/null; }}
reply() {{ echo '{{"jsonrpc":"2.0","id":"'$1'","result":'"$2"'}}'; }}
say() {{ echo '{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"s","update":{{"sessionUpdate":"agent_message_chunk","content":{{"type":"text","text":"'"$1"'"}}}}}}}}'; }}
end() {{ reply session/prompt '{{"stopReason":"'${{1:-end_turn}}'"}}'; }}
ask() {{ echo '{{"jsonrpc":"2.0","id":7,"method":"'$1'","params":{{"options":[{{"optionId":"a","kind":"allow_always"}},{{"optionId":"b","kind":"allow_once"}}]}}}}'; }}
while read -r line; do
  printf '%s\n' "$line" >>"$NOTES/sent"
  case $line in
    {cases}
    *'"initialize"'*) reply initialize '{{"protocolVersion":1,"agentCapabilities":{CAPABILITIES}}}' ;;
    *'"authenticate"'*) reply authenticate '{{}}' ;;
    *'"session/new"'*) reply session/new '{{"sessionId":"s","configOptions":[{{"id":"m","category":"model"}}]}}' ;;
    *'"session/set_config_option"'*) reply session/set_config_option '{{}}' ;;
    *'"session/prompt"'*) say RALPH_COMPLETE; end ;;
  esac
done"#
        ),
    );
    configure(&env, "");
    env
}

fn configure(env: &Env, keys: &str) {
    let table = format!("[agents.'acp/mine']\ncmd = 'mine'\n{keys}\n[general]\nmax_retries = 0\n");
    env.write_trusted(".agent/ralph-workflow.toml", table);
}

fn sent(env: &Env) -> Vec<Value> {
    env.note("sent")
        .lines()
        .map(|it| serde_json::from_str(it).unwrap())
        .collect()
}

fn run_once(env: &Env) -> crate::support::Output {
    env.ralph(["run", "task", "-n", "1", "--agent", "acp/mine"])
}

#[test]
fn a_hung_handshake_a_stray_line_and_an_empty_turn_are_each_a_clear_failure() {
    for (case, kind, words) in [
        (
            "*initialize*) ;;",
            "misconfigured",
            "did not answer `initialize` within 1 s",
        ),
        (
            "*initialize*) echo 'Usage: mine' ;;",
            "misconfigured",
            "no JSON message, which ACP forbids: Usage: mine",
        ),
        (
            "*initialize*) echo 'no such flag' >&2; exit 2 ;;",
            "misconfigured",
            "before ACP's handshake: no such flag",
        ),
        (
            r#"*initialize*) reply initialize '{"protocolVersion":2}' ;;"#,
            "misconfigured",
            "speaks version 2",
        ),
        (
            "*initialize*) echo ECONNRESET >&2; exit 1 ;;",
            "transient",
            "handshake: ECONNRESET",
        ),
        (
            r#"*session/new*) echo '{"id":null,"error":{"message":"Bad"}}' ;;"#,
            "misconfigured",
            "rejected a request: Bad",
        ),
        (
            "*session/new*) ;;",
            "transient",
            "did not answer `session/new`",
        ),
        (
            "*session/prompt*) echo Oops ;;",
            "transient",
            "no JSON message, which ACP forbids: Oops",
        ),
        (
            "*session/prompt*) end ;;",
            "transient",
            "ended its turn without a word or a tool call",
        ),
    ] {
        let env = stand_in(case);
        configure(
            &env,
            if words.contains("did not answer") {
                "handshake_seconds = 1"
            } else {
                ""
            },
        );
        run_once(&env).exits(1).complains(words);
        assert_eq!(env.failures(), [kind], "{case}");
    }
}

#[test]
fn a_limit_is_waited_for_and_a_declined_task_is_not() {
    for (work, kind) in [
        (
            "say 'You have hit '; say 'your usage limit.'; end",
            "usage-limit",
        ),
        (
            "touch half; echo '429 insufficient_quota' >&2; exit 1",
            "usage-limit",
        ),
        ("end refusal", "refused"),
    ] {
        let env = stand_in(&format!(
            "*session/load*) reply session/load null ;; *session/prompt*) {work} ;;"
        ));
        env.ralph([
            "run",
            "task",
            "-n",
            "1",
            "--agent",
            "acp/mine",
            "--max-time",
            "50",
        ])
        .exits(3);
        assert_eq!(env.failures()[0], kind);
        assert_eq!(env.records("waiting").is_empty(), kind == "refused");
    }
}

#[test]
fn a_replay_is_no_answer_and_an_agent_that_cannot_continue_gets_the_whole_prompt() {
    let check = ["--check", "test ! -e broken"];
    let work = "*session/prompt*) if once first; then touch broken; say RALPH_COMPLETE; else rm broken; say Mended.; fi; end ;;";
    let env = stand_in(&format!(
        "*session/load*) say RALPH_COMPLETE; reply session/load null ;; {work}"
    ));
    env.ralph([
        "run", "task", "-n", "1", "--agent", "acp/mine", check[0], check[1],
    ])
    .exits(3);
    assert_eq!(sent(&env)[4]["method"], "session/load");

    let env = stand_in(&format!(
        r#"*initialize*) reply initialize '{{"protocolVersion":1}}' ;; {work}"#
    ));
    env.ralph([
        "run",
        "a long task",
        "-n",
        "1",
        "--agent",
        "acp/mine",
        check[0],
        check[1],
    ])
    .exits(3);
    let sent = sent(&env);
    assert_eq!(
        (&sent[4]["method"], &sent[4]["params"]["mcpServers"]),
        (&json!("session/new"), &json!([]))
    );
    assert_has(&sent[5].to_string(), "a long task");
}

#[test]
fn an_interruption_and_the_watchdog_cancel_the_turn() {
    let cancelled =
        "*session/cancel*) ask session/request_permission ;; *'\"id\":7'*) end cancelled ;;";
    for (work, status, flag) in [("signal TERM", 130, "600"), ("true", 1, "1")] {
        let env = stand_in(&format!("*session/prompt*) {work} ;; {cancelled}"));
        env.ralph(["run", "task", "--agent", "acp/mine", "--idle-timeout", flag])
            .exits(status);
        let sent = sent(&env);
        assert_eq!(sent[3]["method"], "session/cancel");
        assert_eq!(
            sent[4]["result"],
            json!({"outcome": {"outcome": "cancelled"}})
        );
    }
}

#[test]
fn an_agent_gets_its_own_state_and_keys_and_no_other_agents() {
    let look = |note: &str| {
        format!(
            "(cat ~/.mine/login ~/.qwen/login; echo $MINE_LOGIN $COPILOT_GITHUB_TOKEN) >$NOTES/{note} 2>/dev/null"
        )
    };
    let mut env = stand_in(&format!(
        "*session/prompt*) {}; say \"RALPH_COMPLETE $MINE_LOGIN\"; end ;;",
        look("agent")
    ));
    env.sh("mkdir ~/.mine ~/.qwen; echo mine >~/.mine/login; echo qwen >~/.qwen/login; cp ../bin/mine ../bin/qwen");
    env.variables.extend([
        ("MINE_LOGIN", "my-token-1".to_owned()),
        ("COPILOT_GITHUB_TOKEN", "other-token-2".to_owned()),
    ]);
    let grants = "[agents.'acp/mine']\ncmd = 'mine'\ngrants = { state = ['~/.mine/'], secrets = ['MINE_*'] }";
    env.write(".agent/ralph-workflow.toml", grants);
    run_once(&env).exits(2).complains("ralph trust");
    env.write_trusted(".agent/ralph-workflow.toml", grants);
    env.ralph([
        "run",
        "task",
        "-n",
        "1",
        "--agent",
        "acp/mine",
        "--check",
        &look("check"),
    ])
    .says("[masked MINE_LOGIN]");
    assert_eq!(
        [env.note("agent"), env.note("check")],
        ["mine\nmy-token-1\n", "\n"]
    );
    env.ralph(["run", "task", "-n", "1", "--agent", "acp/qwen"]);
    assert_eq!(env.note("agent"), "qwen\n\n");
}

#[test]
fn the_known_agents_are_listed_and_an_unknown_one_is_refused() {
    let env = Env::new();
    env.ralph(["agents"])
        .exits(0)
        .says("acp/copilot")
        .says("npm install -g @qwen-code/qwen-code");
    env.ralph(["run", "task", "--agent", "acp/qwen"])
        .exits(2)
        .complains("`qwen` is not on PATH");
    env.ralph(["run", "task", "--agent", "acp/nonesuch"])
        .exits(2)
        .complains("Name one of acp/cline, ");
}
