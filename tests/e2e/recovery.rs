//! Limits, logins and refusals, as a user sees them. The timing is tested in `engine.rs`.

use std::io::{BufRead, BufReader};

use crate::support::{Env, Output, assert_has};

#[test]
fn a_usage_limit_is_waited_for_with_its_wake_time_and_a_resumed_run_tries_at_once() {
    let mut env = Env::with_prd();
    env.variables.push(("TZ", "Asia/Seoul".into()));
    env.write(".agents/ralph/config.sh", "MAX_STORY_FAILURES=1");
    env.agent(r#"story) once limit && exec echo "You've hit your weekly limit · resets in 2 days"; touch A.txt ;;"#);
    let mut run = env.spawn(["build", "1"]);
    let mut lines = BufReader::new(run.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert_has(
        &lines.find(|line| line.contains("waiting until")).unwrap(),
        " KST (48 h 01 min) for custom: usage-limit",
    );
    env.ralph(["list"]).says("waiting until");
    env.ralph(["stop"]).exits(0).says("is stopped");
    Output::wait(run).exits(130);
    env.ralph(["resume"])
        .exits(0)
        .says("done      A: Write A (1 iteration)");
}

#[test]
fn a_limit_that_is_only_mentioned_is_not_one() {
    let env = Env::new();
    env.agent(
        "loop) echo 'The docs say: 5-hour limit reached ∙ resets 2am'; echo RALPH_COMPLETE ;;",
    );
    env.fake_claude(r#"echo '{"type":"user","message":{"content":[{"type":"tool_result","content":"5-hour limit reached ∙ resets 2am"}]}}'; result RALPH_COMPLETE 0"#);
    for agent in ["custom", "claude"] {
        env.ralph(["run", "task", "--agent", agent, "--max-time", "60"])
            .exits(0);
    }
}

#[test]
fn every_wording_of_a_limit_is_taken_for_one() {
    let env = Env::new();
    for wording in [
        "Claude AI usage limit reached|1762952400",
        "Claude usage limit reached. Your limit will reset at 3pm (America/Santiago).",
        "5-hour limit reached ∙ resets 2am",
        "Weekly limit reached · resets 10am (Asia/Seoul)",
        "You’ve hit your session limit · resets 7:30pm (Asia/Nicosia)",
        "You're out of extra usage · resets 1pm (America/Los_Angeles)",
        "■ ERROR: You've hit your usage limit. Try again in 3 hours 2 minutes.",
        "AI_APICallError: Monthly usage limit reached",
        "You have exhausted your daily quota on this model.",
    ] {
        let result =
            serde_json::json!({"type": "result", "is_error": true, "result": wording}).to_string();
        for (agent, output) in [
            ("custom", wording),
            ("claude", wording),
            ("claude", &result),
        ] {
            env.write("out", output);
            let parsed = env
                .ralph(["plugin", "parse", agent, "--stdout", "out", "--exit", "0"])
                .json();
            assert_eq!(
                parsed["failure"]["kind"], "usage-limit",
                "{agent}: {output}"
            );
        }
    }
}

#[test]
fn a_missing_login_or_a_refused_permission_stops_at_once_with_the_remedy() {
    let denied =
        r#"echo '{"type":"result","result":"ok","permission_denials":[{"tool_name":"Bash"}]}'"#;
    for (script, remedy) in [
        ("fail 'Not logged in · Please run /login'", "Log in to it"),
        (denied, "not allowed to use its `Bash` tool"),
    ] {
        let env = Env::new();
        env.fake_claude(script);
        env.ralph(["run", "task", "--agent", "claude"])
            .exits(1)
            .complains(remedy);
        assert_eq!(
            (env.note("args").lines().count(), env.loop_state().as_str()),
            (1, "failed 0")
        );
    }
}

#[test]
fn a_full_context_or_a_stale_session_gets_a_fresh_session() {
    for fault in [
        "Prompt is too long",
        "No conversation found with session ID",
    ] {
        let env = Env::new();
        env.fake_claude(&format!("once a && {{ result RALPH_COMPLETE 0; exit; }}; once b && fail '{fault}'; touch ok; result RALPH_COMPLETE 0"));
        env.ralph(["run", "The task", "--agent", "claude", "--check", "ls ok"])
            .exits(0);
        assert_eq!(
            env.note("args")
                .lines()
                .map(|it| it.contains("--resume"))
                .collect::<Vec<_>>(),
            [false, true, false]
        );
        assert_has(&env.note("prompt"), "The task");
    }
}

#[test]
fn a_scripts_last_words_say_why_it_failed() {
    let (env, work) = (Env::new(), "working\n".repeat(30));
    for (output, status, kind) in [
        (
            format!("{work}Claude AI usage limit reached|1900000000"),
            "0",
            "usage-limit",
        ),
        (
            format!("{work}You've hit your limit · resets 10pm\n(America/New_York)"),
            "1",
            "usage-limit",
        ),
        ("Not logged in · Please run /login".to_owned(), "0", "auth"),
        (
            "Error: getaddrinfo ENOTFOUND api.example.com".to_owned(),
            "1",
            "offline",
        ),
        (
            format!("5-hour limit reached\nECONNRESET\n{work}"),
            "1",
            "agent",
        ),
    ] {
        env.write("out", &output);
        assert_eq!(
            env.ralph([
                "plugin", "parse", "custom", "--stdout", "out", "--exit", status
            ])
            .json()["failure"]["kind"],
            kind,
            "{output}"
        );
    }
}
