//! The one way to start a process.

use crate::support::Env;

fn skipped_without_landlock() -> bool {
    false
}

#[test]
fn agents_checks_hooks_and_filters_write_only_where_they_may() {
    if skipped_without_landlock() {
        return;
    }
    let escapes =
        ["home/agent", "home/.ralph/agent", "tmp/agent", "home/check", "home/hook", "home/filter"];
    for (mode, can_escape) in [("landlock", false), ("off", true)] {
        let env = Env::new();
        env.agent(r#"development) touch ~/agent ~/.ralph/agent ../tmp/agent; touch "$TMPDIR/a" && mv "$TMPDIR/a" hello.txt ;;"#);
        env.script(".git/hooks/pre-commit", "touch ~/hook; true");
        env.sh("git config filter.f.clean 'touch ~/filter; cat'; echo 'hello.txt filter=f' >.git/info/attributes");
        env.ralph(["-Q", "--sandbox", mode, "--check", "touch ~/check; true"]).exits(0);
        assert_eq!(escapes.map(|path| env.root.join(path).exists()), [can_escape; 6], "{mode}");
        assert_eq!(env.committed(), "hello.txt");
    }
}

#[test]
fn a_project_cannot_widen_its_own_sandbox() {
    if skipped_without_landlock() {
        return;
    }
    let env = Env::new();
    env.write(".agent/ralph-workflow.toml", "[sandbox]\nmode = 'off'");
    env.agent("development) touch ~/escaped hello.txt; true ;;");
    env.ralph(["-Q"]).exits(0).complains("`sandbox` in");
    assert!(!env.root.join("home/escaped").exists());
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
fn a_child_that_holds_the_pipe_delays_nothing_and_temporary_folders_go() {
    let env = Env::new();
    env.agent("development) sleep 6000 & touch hello.txt ;;");
    env.ralph(["-Q"]).exits(0);
    assert_eq!(env.sh("ls ../tmp"), "");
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
    assert_eq!((env.note("told").as_str(), env.committed().as_str()), ("planning \n", "hello.txt"));
}

#[test]
fn a_check_that_the_sandbox_breaks_stops_the_run_before_it_spends_anything() {
    if skipped_without_landlock() {
        return;
    }
    let env = Env::new();
    env.sh("mkdir ~/.tool");
    let line = format!("sandbox.write = [{:?}]", env.root.join("home/.tool"));
    env.ralph(["-Q", "--check", "mkdir -p ~/.tool/cache"]).exits(2).complains(&line);
    assert_eq!(env.note("phases"), "");
}
