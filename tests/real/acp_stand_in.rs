//! The `acp` plugin, with a stand-in. What needs no process is tested in `ralph-agents`.

use serde_json::json;

use crate::support::Env;
use crate::support::stand_ins::{self, configure_acp, sent_to_acp};

fn run_once(env: &Env) -> crate::support::Output {
    env.ralph(["run", "task", "-n", "1", "--agent", "acp/mine"])
}

#[test]
fn a_hung_handshake_is_a_clear_failure() {
    for (case, kind, words) in [
        (
            "*initialize*) ;;",
            "misconfigured",
            "did not answer `initialize` within 1 s",
        ),
        (
            "*session/new*) ;;",
            "transient",
            "did not answer `session/new`",
        ),
    ] {
        let env = stand_ins::acp(case);
        configure_acp(&env, "handshake_seconds = 1");
        run_once(&env).exits(1).complains(words);
        assert_eq!(env.failures(), [kind], "{case}");
    }
}

#[test]
fn an_interruption_and_the_watchdog_cancel_the_turn() {
    let cancelled =
        "*session/cancel*) ask session/request_permission ;; *'\"id\":7'*) end cancelled ;;";
    for (work, status, flag) in [("signal TERM", 130, "600"), ("true", 1, "1")] {
        let env = stand_ins::acp(&format!("*session/prompt*) {work} ;; {cancelled}"));
        env.ralph(["run", "task", "--agent", "acp/mine", "--idle-timeout", flag])
            .exits(status);
        let sent = sent_to_acp(&env);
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
            "(cat ~/.mine/login ~/.qwen/login; echo $MINE_LOGIN $COPILOT_GITHUB_TOKEN) \
             >$NOTES/{note} 2>/dev/null"
        )
    };
    let mut env = stand_ins::acp(&format!(
        "*session/prompt*) {}; say \"RALPH_COMPLETE $MINE_LOGIN\"; end ;;",
        look("agent")
    ));
    env.sh("mkdir ~/.mine ~/.qwen; echo mine >~/.mine/login; echo qwen >~/.qwen/login");
    env.sh("cp ../bin/mine ../bin/qwen");
    env.variables.extend([
        ("MINE_LOGIN", "my-token-1".to_owned()),
        ("COPILOT_GITHUB_TOKEN", "other-token-2".to_owned()),
    ]);
    let grants = "[agents.'acp/mine']\ncmd = 'mine'\n\
                  grants = { state = ['~/.mine/'], secrets = ['MINE_*'] }";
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
