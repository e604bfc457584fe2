//! The one way to start a process: which tier it gets, and what the user is told.

use crate::support::{Env, Output, RALPH};

#[test]
fn with_no_sandbox_nothing_runs_unless_the_user_turns_it_off() {
    let mut env = Env::new();
    env.variables.push(("RALPH_LANDLOCK_ABI", "0".into()));
    for command in ["-Q", "run task", "sandbox true", "ping"] {
        let output = Output::of(env.command(RALPH).args(command.split(' ')));
        output
            .exits(2)
            .complains("has no sandbox")
            .complains("Install bubblewrap.")
            .complains("`--sandbox off`");
    }
    assert_eq!(env.note("phases"), "");
    env.ralph(["doctor"]).exits(1).says("has no sandbox");
    assert_eq!(env.sandbox_state()["tier"], "none");
    env.ralph(["-Q", "--sandbox", "off"]).exits(0);
    env.ralph(["undo", "--yes"]).exits(0);
    env.ralph(["cleanup", "--force"]).exits(0);
    env.ralph(["demo", "../demo"]).exits(0);
}

#[test]
fn the_host_follows_no_link_out_of_the_project() {
    let env = Env::new();
    env.write("../home/precious", "mine");
    env.agent("planning) ln -s ~/precious .agent/PLAN.md ;;");
    env.ralph(["-Q"]).exits(0);
    assert_eq!(env.read("../home/precious"), "mine");
}

#[test]
fn the_context_of_an_outer_run_or_hook_does_not_leak_in() {
    let mut env = Env::new();
    env.agent(r#"planning) echo "$RALPH_PHASE $RALPH_STORY$GIT_DIR" >"$NOTES/told" ;;"#);
    env.variables = ["RALPH_PHASE", "RALPH_STORY", "GIT_DIR", "GIT_INDEX_FILE"]
        .map(|name| (name, "/outer".into()))
        .into();
    env.ralph(["-Q"]).exits(0);
    env.variables.clear();
    assert_eq!(env.note("told"), "planning \n");
    assert_eq!(env.committed(), "hello.txt");
}

#[test]
fn a_path_or_a_host_that_could_match_nothing_is_reported() {
    let env = Env::new();
    env.allow("hide = ['$UNSET/a']");
    env.sandboxed("true")
        .exits(0)
        .complains("`$UNSET/a`, in the sandbox's settings, does not exist");
    env.allow("read = ['~/dat*']");
    env.sandboxed("true").exits(2).complains("with no pattern");

    let env = Env::new();
    env.allow("network = ['pypi.org', 'two words']");
    env.ralph(["-Q"])
        .exits(2)
        .complains("ralph-workflow.toml:6:")
        .complains("`two words` is not a host");
}
