//! The command lines and variables with which agents in `[agents.NAME]` and `[ccs_aliases]` start.

use crate::support::{Env, assert_has};

fn with_settings(settings: &str) -> Env {
    let env = Env::new();
    env.fake_claude("result RALPH_COMPLETE 0.1");
    env.sh("cp ../bin/claude ../bin/ccs; cp ../bin/claude ../bin/wrapper");
    env.write_trusted(".agent/ralph-workflow.toml", settings);
    env
}

/// Returns the arguments that an agent is started with, up to those that confine it.
fn arguments(env: &Env, agent: &str) -> String {
    env.ralph(["run", "Greet.", "-n", "1", "--agent", agent])
        .exits(0);
    let args = env.note("args");
    args.lines()
        .last()
        .unwrap()
        .split(" --settings")
        .next()
        .unwrap()
        .to_owned()
}

#[test]
fn each_flag_can_be_replaced() {
    let env = with_settings(
        r#"[agents.mine]
cmd = "wrapper --profile 'night shift'"
transport = "claude"
json_parser = "claude"
display_name = "My Claude"
can_commit = true
print_flag = "-p"
output_flag = "--output-format=stream-json"
streaming_flag = "--include-partial-messages"
verbose_flag = "-v"
yolo_flag = "--permission-mode auto"
model_flag = "--model haiku"
session_flag = "--continue-from {}"
"#,
    );
    let flags = "--profile night shift -p --output-format=stream-json \
        --include-partial-messages -v --permission-mode auto";
    assert_eq!(arguments(&env, "mine"), format!("{flags} --model haiku"));
    assert_eq!(
        arguments(&env, "mine/opus"),
        format!("{flags} --model opus")
    );
    env.ralph(["agents"]).exits(0).says("My Claude");

    env.script(
        "../bin/wrapper",
        "case $* in *--continue-from*) touch mended; esac; exec claude \"$@\"",
    );
    env.ralph([
        "run",
        "Greet.",
        "-n",
        "1",
        "--agent",
        "mine",
        "--check",
        "test -e mended",
    ])
    .exits(0);
    assert_has(&env.note("args"), "--continue-from s");
}

#[test]
fn an_alias_is_a_profile_a_command_or_a_table() {
    let env = with_settings(
        r#"ccs.verbose_flag = ""
ccs.mcp = false
[ccs_aliases]
work = "wrapper work"
glm = { cmd = "ccs glm", yolo_flag = "", model_flag = "--model glm-5" }
"#,
    );
    let usual = "--print --output-format stream-json --include-partial-messages";
    assert_eq!(
        arguments(&env, "ccs/any"),
        format!("any {usual} --dangerously-skip-permissions")
    );
    assert_eq!(
        arguments(&env, "ccs/work/opus"),
        format!("work {usual} --dangerously-skip-permissions --model opus")
    );
    assert_eq!(
        arguments(&env, "ccs/glm"),
        format!("glm {usual} --model glm-5")
    );
    assert_eq!(env.receipt()["usage"][0]["cost_usd"], 0.1);
}

#[test]
fn an_unknown_program_gets_the_prompt_as_its_last_argument() {
    let env = with_settings("agents.other = { cmd = 'other go', yolo_flag = '--yes' }");
    env.script(
        "../bin/other",
        r#"printf '%s|' "$@" >"$NOTES/args"; echo RALPH_COMPLETE"#,
    );
    env.ralph(["run", "Greet $(all).", "--agent", "other"])
        .exits(0);
    assert!(
        env.note("args").starts_with("go|--yes|You are"),
        "{}",
        env.note("args")
    );
    assert_has(&env.note("args"), "Greet $(all).");
}

#[test]
fn a_profiles_settings_are_left_in_force_and_its_lock_is_explained() {
    let env = with_settings("");
    env.ralph(["run", "Greet.", "--agent", "ccs/glm"]).exits(0);
    assert!(!env.note("args").contains("--settings"));
    env.script(
        "../bin/ccs",
        "echo \"EROFS: mkdir '$HOME/.claude.json.ccs-lock.lock'\" >&2; exit 1",
    );
    env.ralph(["run", "Greet.", "--agent", "ccs/glm"])
        .exits(1)
        .complains("~/.ccs/config.yaml");
}

#[test]
fn pi_gets_the_keys_that_it_knows_and_time_for_a_slow_tool() {
    let mut env = Env::new();
    let keys = [
        "ANTHROPIC_AUTH_TOKEN",
        "COPILOT_GITHUB_TOKEN",
        "HF_TOKEN",
        "NPM_TOKEN",
    ];
    env.variables
        .extend(keys.map(|name| (name, "x".to_owned())));
    let script = format!(
        r#"for last; do :; done; cat "$last" >"$NOTES/extension"
        echo "${}." >"$NOTES/keys"; echo RALPH_COMPLETE"#,
        keys.join(",$")
    );
    env.script("../bin/pi", &script);
    env.ralph(["run", "Greet.", "--agent", "pi"]).exits(0);
    assert_eq!(env.note("keys"), "x,x,x,.\n");
    assert!(env.note("extension").contains(r#""timeout":600"#));
}
