//! A provider's trouble never blocks a story, and a working agent is never ended.

use serde_json::Value;

use crate::support::{Env, assert_has};

#[test]
fn a_failure_in_unknown_words_is_the_providers_unless_the_agent_has_done_something() {
    let call = r#"echo '{"type":"assistant","message":{"content":[{"type":"tool_use","id":"1","name":"Read"}]}}'"#;
    for (work, kind) in [
        ("true", "transient"),
        ("touch half", "agent"),
        (call, "agent"),
    ] {
        let env = Env::new();
        env.general("retry_delay_ms = 0");
        env.fake_claude(&format!(
            "once fail && {{ {work}; fail 'The moon is full'; }}; result RALPH_COMPLETE 0"
        ));
        env.ralph(["run", "task", "-d", "0", "--agent", "claude"])
            .exits(0);
        assert_eq!(env.failures(), [kind], "{work}");
    }
    let env = Env::new();
    env.agent("loop) exit 1 ;;");
    env.ralph(["run", "task", "-n", "1"]);
    assert_eq!(env.failures(), ["agent"]);
}

#[test]
fn it_backs_off_moves_down_the_chain_notifies_and_blocks_no_story() {
    let env = Env::with_prd();
    env.general("retry_delay_ms = 0");
    env.agent("story) touch $RALPH_STORY.txt; echo '<promise>COMPLETE</promise>' ;;");
    env.fake_claude("fail 'The moon is full'");
    let notify = format!(
        "echo \"$RALPH_EVENT $RALPH_MESSAGE\" >>{:?}",
        env.root.join("notes/told")
    );
    let build = |agents, limit| {
        env.ralph([
            "build",
            "--agent",
            agents,
            "--review",
            "off",
            "--max-time",
            limit,
            "--notify",
            &notify,
        ])
    };
    build("claude", "14")
        .exits(3)
        .complains("before agent `claude` can work again");
    assert_eq!(env.records("iteration-ended"), [Value::Null; 0]);
    assert_has(&env.note("told"), "waiting ");
    build("claude,custom", "1h").exits(0);
    assert_eq!(env.buckets(), "B:done A:done C:done");
    let told = env.note("told");
    assert_eq!(
        told.matches("`claude` has trouble with its provider, so `custom` takes over")
            .count(),
        1,
        "{told}"
    );
}
