//! `config.sh`, `agents.sh`, templates, and which agent builds a story.

use crate::support::{Env, PRD, assert_has};

const CLAIM: &str = "echo '<promise>COMPLETE</promise>'";

#[test]
fn a_command_line_gets_the_prompt_on_stdin_or_as_a_file_and_runs_in_the_sandbox() {
    for line in [
        "my-agent -",
        "my-agent --file {prompt}",
        r#"my-agent --text \"\$(cat {prompt})\""#,
    ] {
        let env = Env::with_prd();
        env.write(PRD, r#"[{"title": "$(touch ran) `touch ran`"}]"#);
        env.script("../bin/my-agent", &format!(r#"case $1 in -) cat ;; --file) cat "$2" ;; *) echo "$2" ;; esac >"$NOTES/got"; touch ~/escaped work; {CLAIM}"#));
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
fn a_flag_beats_the_project_which_beats_the_home_folder() {
    let env = Env::with_prd();
    env.sh("rm -r ~/.config");
    for name in ["claude", "codex"] {
        env.script(format!("../bin/{name}"), "exit 1");
    }
    let chosen = |flag: &str| {
        let said = env.ralph(["build", "--dry-run", flag]).exits(0).stdout;
        said.lines()
            .find_map(|line| line.strip_prefix("Agents   "))
            .unwrap()
            .to_owned()
    };
    assert_eq!(chosen("1"), "codex, then claude");
    env.ralph(["config", "--agent", "claude"]).exits(0);
    assert_eq!(chosen("1"), "claude");
    env.write(".agents/ralph/agents.sh", "DEFAULT_AGENT=\"${UNSET:-codex}\"\nAGENT_CODEX_CMD='codex exec --yolo --skip-git-repo-check -'");
    assert_eq!(chosen("1"), "codex");
    env.ralph(["set-agent", "--agent", "claude", "--model", "opus"])
        .exits(0);
    assert_eq!(chosen("1"), "claude/opus");
    env.write_trusted(".agents/ralph/config.sh", "AGENT_CMD=mine");
    assert_eq!(
        (chosen("1").as_str(), chosen("--agent=codex").as_str()),
        ("custom", "codex")
    );
    assert_eq!(
        (env.has(".ralph"), env.buckets().as_str()),
        (false, "B:blocked A:ready C:ready")
    );
}

#[test]
fn an_agents_changed_line_in_agents_sh_is_used() {
    let env = Env::with_prd();
    env.write_trusted(
        ".agents/ralph/agents.sh",
        format!("AGENT_CODEX_CMD=\"touch own.txt; {CLAIM}\""),
    );
    env.ralph(["build", "1", "--agent", "codex"]).exits(0);
    assert_has(&env.committed(), "own.txt");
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
    env.ralph(["build", "1", "--agent-cmd", "../other.sh"])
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
}

#[test]
fn a_projects_template_has_every_placeholder_filled() {
    let env = Env::with_prd().in_place();
    let names = "PRD_PATH AGENTS_PATH PROGRESS_PATH REPO_ROOT GUARDRAILS_PATH ERRORS_LOG_PATH ACTIVITY_LOG_PATH GUARDRAILS_REF CONTEXT_REF \
        ACTIVITY_CMD NO_COMMIT RUN_ID ITERATION RUN_LOG_PATH RUN_META_PATH RUNS_DIR STORY_ID STORY_TITLE QUALITY_GATES STORY_BLOCK UNKNOWN";
    env.write(
        "mine.md",
        names
            .split(' ')
            .map(|name| format!("{{{{{name}}}}}\n"))
            .collect::<String>(),
    );
    env.write(".agents/ralph/config.sh", "PROMPT_BUILD=mine.md\nPROGRESS_PATH=lost.md\nRUNS_DIR=logs\nNO_COMMIT=True\nMAX_ITERATIONS=1\nACTIVITY_CMD=say");
    env.ralph(["build", "--progress", "../progress.md"])
        .exits(3)
        .complains("reached its cap after 1 iteration");
    let prompt = env
        .note("prompt-story")
        .replace(env.root.to_str().unwrap(), "")
        .replace(env.receipt()["run"].as_str().unwrap(), "RUN");
    let (filled, _) = prompt.split_once("\n# If it cannot be done").unwrap();
    insta::assert_snapshot!(filled, @r"
    /project/.agents/tasks/prd.json
    /project/AGENTS.md
    /progress.md
    /project
    /project/.ralph/guardrails.md
    /project/.ralph/errors.log
    /project/.ralph/activity.log
    /project/.agents/ralph/references/GUARDRAILS.md
    /project/.agents/ralph/references/CONTEXT_ENGINEERING.md
    say
    true
    RUN
    1
    /project/logs/run-RUN-iter-1.log
    /project/logs/run-RUN-iter-1.md
    /project/logs
    A
    Write A
    - test ! -e broken
    ### A: Write A
    Status: in_progress
    Depends on: None

    Description:
    (none)

    Acceptance Criteria:
    - (none)
    {{UNKNOWN}}
    ");
    assert_eq!(
        (
            env.subjects().as_str(),
            env.has("../progress.md"),
            env.has("lost.md")
        ),
        ("start", true, false)
    );
}

#[test]
fn bad_settings_are_refused_before_any_agent() {
    for (setting, fault) in [
        ("MAX_ITERATIONS=many", "`MAX_ITERATIONS` is `many`"),
        ("NO_COMMIT=ture", "`NO_COMMIT` is `ture`"),
        (
            "\nAGENT_CMD=\"open",
            "config.sh:2: a closing `\"` is missing",
        ),
        (
            "ACTIVITY_LOG_PATH=../home/.profile",
            "not a plain path inside the project",
        ),
        (
            "PRD_PATH=../outside.md",
            "not a plain path inside the project",
        ),
        ("PROMPT_BUILD=gone.md", "gone.md` is missing"),
    ] {
        let env = Env::with_prd();
        env.write(".agents/ralph/config.sh", setting);
        env.ralph(["build"]).exits(2).complains(fault);
    }
}

#[test]
fn the_environment_can_name_the_project_and_ask_for_a_dry_run() {
    let mut env = Env::with_prd();
    env.variables = vec![
        ("RALPH_ROOT", env.project.display().to_string()),
        ("RALPH_DRY_RUN", "1".into()),
    ];
    env.project = env.root.join("tmp");
    env.ralph(["build", "1"])
        .exits(0)
        .says("Next     A: Write A");
    assert_eq!(env.note("phases"), "");
}
