//! The story commands with `config.sh`, saved choices of agent, and the environment.
//!
//! The settings' precedence and errors are tested in `ralph-compat`.

use crate::support::{Env, PRD, assert_has};

#[test]
fn a_command_line_gets_the_prompt_on_stdin_or_as_a_file_and_runs_in_the_sandbox() {
    for line in [
        "my-agent -",
        "my-agent --file {prompt}",
        r#"my-agent --text \"\$(cat {prompt})\""#,
    ] {
        let env = Env::with_prd();
        env.write(PRD, r#"[{"title": "$(touch ran) `touch ran`"}]"#);
        let script = r#"case $1 in -) cat ;; --file) cat "$2" ;; *) echo "$2" ;; esac >"$NOTES/got"
            touch ~/escaped work; echo '<promise>COMPLETE</promise>'"#;
        env.script("../bin/my-agent", script);
        env.write_trusted(
            ".agents/ralph/config.sh",
            format!("touch ran\r\nAGENT_CMD=\"{line}\" # mine\r\n"),
        );
        env.ralph(["build"])
            .exits(0)
            .complains("`config.sh` is read and never run");
        assert_has(&env.note("got"), "$(touch ran) `touch ran`");
        assert!(!env.has("ran") && !env.has("../home/escaped"));
    }
}

#[test]
fn run_next_remembers_its_agent_and_build_does_not() {
    let env = Env::with_prd();
    for name in ["my-agent", "other"] {
        env.script(
            format!("../{name}.sh"),
            &format!(r#"grep -q "Write $RALPH_STORY" "$1" && echo {name} >$RALPH_STORY.txt"#),
        );
    }
    env.ralph([
        "run-next",
        "--agent",
        "custom",
        "--agent-cmd",
        "../my-agent.sh",
    ])
    .exits(0);
    env.ralph([
        "build",
        "1",
        "--agent-cmd",
        "../other.sh",
        "--progress",
        "../progress.md",
    ])
    .exits(0);
    env.ralph(["run-next"]).exits(0);
    assert_eq!(
        (
            env.sh("cat A.txt B.txt C.txt").as_str(),
            env.status().as_str()
        ),
        ("my-agent\nother\nmy-agent", "")
    );
    assert_eq!(env.json(".ralph-tui/agent-config.json")["agent"], "custom");
    assert!(env.has("../progress.md"));
}

#[test]
fn a_dry_run_shows_the_saved_agent_and_the_environment_can_ask_for_one() {
    let mut env = Env::with_prd();
    env.sh("rm -r ~/.config");
    env.script("../bin/claude", "exit 1");
    env.script("../bin/codex", "exit 1");
    env.ralph(["build", "--dry-run"])
        .says("Agents   codex, then claude\n");
    env.ralph(["config", "--agent", "claude"]).exits(0);
    env.ralph(["build", "--dry-run"]).says("Agents   claude\n");
    env.ralph(["set-agent", "--agent", "claude", "--model", "opus"])
        .exits(0);

    let project = std::mem::replace(&mut env.project, env.root.join("tmp"));
    env.variables = vec![
        ("RALPH_ROOT", project.display().to_string()),
        ("RALPH_DRY_RUN", "1".into()),
    ];
    env.ralph(["build", "1"])
        .exits(0)
        .says("Agents   claude/opus\n")
        .says("Next     A: Write A");
    env.project = project;
    assert!(!env.has(".ralph"));
    assert_eq!(env.buckets(), "B:blocked A:ready C:ready");
}
