//! The flags that Ralph Workflow's users know.

use serde_json::json;

use crate::support::policies::initials;
use crate::support::{Env, Output, RALPH, assert_has};

#[test]
fn init_writes_the_files_and_links_the_skills_and_overwrites_nothing() {
    let env = Env::empty();
    env.sh("git init -q; touch Cargo.toml; printf 'node_modules\\r\\nmine' >.gitignore");
    env.write(".claude/skills/commit/SKILL.md", "mine");
    env.ralph(["--init", "default"]).exits(0);
    assert_eq!(
        env.sh("echo .agent/* PROMPT.md"),
        ".agent/artifacts.toml .agent/mcp.toml .agent/pipeline.toml PROMPT.md"
    );
    assert_eq!(
        env.sh("cd ~/.config; echo *"),
        "ralph-workflow-artifacts.toml ralph-workflow-mcp.toml \
         ralph-workflow-pipeline.toml ralph-workflow.toml"
    );
    for directory in [
        ".claude",
        ".codex",
        ".opencode",
        ".gemini/antigravity-cli",
        ".agents",
    ] {
        assert_has(
            &env.read(format!("{directory}/skills/ralph-task/SKILL.md")),
            "name: ralph-task",
        );
    }
    assert_eq!(env.read(".claude/skills/commit/SKILL.md"), "mine");
    let ignored = env.sh(
        "git check-ignore .agent/tmp/x target/x .agent/pipeline.toml bin/x doc/x vendor/x mine",
    );
    assert_eq!(
        (
            ignored.as_str(),
            env.read(".gitignore").matches("node_modules").count()
        ),
        (".agent/tmp/x\ntarget/x\nmine", 1)
    );

    env.write(".agents/skills/prd/SKILL.md", "edited");
    let before = env.read(".gitignore");
    env.ralph(["--init-local-config"])
        .exits(0)
        .says("Wrote `.agent/ralph-workflow.toml`")
        .says("Kept your `.agent/pipeline.toml`");
    assert_eq!(
        (
            env.read(".gitignore"),
            env.read(".agents/skills/prd/SKILL.md").as_str()
        ),
        (before, "edited")
    );
    env.ralph(["--force-init-skills"]).exits(0);
    assert_eq!(
        (
            env.read(".agents/skills/prd/SKILL.md")
                .contains("name: prd"),
            env.read(".agents/skills/prd/SKILL.md.bak").as_str()
        ),
        (true, "edited")
    );
    assert_eq!(env.ralph(["--check-policy"]).exits(0).stderr, "");
    assert_eq!(env.sh("git rev-list --all"), "");
}

#[test]
fn regenerating_keeps_every_old_file() {
    let env = Env::new();
    let users = env.read("../home/.config/ralph-workflow.toml");
    for text in ["first = [", "second"] {
        env.write(".agent/pipeline.toml", text);
        env.ralph(["--regenerate-config"]).exits(0);
    }
    assert_eq!(
        [
            env.read(".agent/pipeline.toml.bak"),
            env.read(".agent/pipeline.toml.bak.2")
        ],
        ["first = [", "second"]
    );
    assert_eq!(env.read("../home/.config/ralph-workflow.toml.bak"), users);
    assert!(
        !env.has(".agent/ralph-workflow.toml") && env.read("PROMPT.md") == "Write hello.txt.\n"
    );
    env.ralph(["--check-policy"]).exits(0);
}

#[test]
fn the_checks_before_a_run_start_no_agent() {
    let env = Env::new();
    env.ralph(["--dry-run", "-T"])
        .exits(0)
        .says("It would begin with `planning`, and do at most 10 cycles.");
    env.ralph(["-C"]).exits(0).says("valid");
    env.ralph(["-d"]).exits(0).says("every file reads");
    env.ralph(["--list-agents"]).exits(0).says("opencode");
    assert!(!env.has("../home/.ralph/runs") && env.note("phases").is_empty());
    env.write("other.toml", "agent_drains.planning = 'absent'");
    env.ralph(["--check-config", "-c", "other.toml"])
        .exits(2)
        .complains("other.toml:1:25");
    env.ralph(["--dry-run", "--agent", "codex"])
        .exits(2)
        .complains("not installed");
    env.ralph(["--check-policy", "--diagnose"])
        .exits(2)
        .complains("cannot be used with");
    env.ralph(["star"]).exits(2).complains("not a command");
}

#[test]
fn a_message_is_written_for_the_users_changes_and_they_are_committed_on_request() {
    let env = Env::new();
    env.ralph(["--show-commit-msg"])
        .exits(2)
        .complains("--generate-commit-msg");
    env.ralph(["--generate-commit"])
        .exits(0)
        .says("nothing to commit");
    env.sh("echo more >>notes.txt; echo new >new.txt; git add new.txt");
    let before = env.status();
    env.agent(
        r#"commit) echo stray >stray.txt
        submit '{"type": "commit", "subject": "docs: note", "body": "Why."}' ;;"#,
    );
    env.ralph(["--generate-commit-msg"]).exits(0);
    assert_eq!(
        (
            env.ralph(["--show-commit-msg"]).exits(0).stdout.as_str(),
            env.status()
        ),
        ("docs: note\n\nWhy.\n", before.clone())
    );

    env.general("git_user_email = 'grace@example.com'");
    env.write(".git/info/exclude", ".agent");
    env.ralph(["--generate-commit", "--git-user-name", "Grace"])
        .exits(0);
    assert_eq!(
        env.sh("git log -1 --format='%an %ce %s'"),
        "Grace grace@example.com docs: note"
    );
    assert_eq!(
        (env.committed().as_str(), env.status().as_str()),
        ("new.txt\nnotes.txt", "")
    );
    env.ralph(["undo", "--yes"]).exits(0);
    assert_eq!((env.subjects().as_str(), env.status()), ("start", before));

    env.write(".env", "TOKEN=abc");
    env.ralph(["--generate-commit"])
        .exits(1)
        .says("A guard refuses the commit");
    assert_eq!(
        (env.subjects().as_str(), env.read(".env").as_str()),
        ("start", "TOKEN=abc")
    );
    env.write(
        ".agent/ralph-workflow.toml",
        "agents.custom.can_commit = false",
    );
    env.ralph(["--generate-commit"])
        .exits(2)
        .complains("`can_commit = false`");
}

#[test]
fn the_prompt_helper_drafts_the_task_until_its_author_is_content() {
    let env = Env::new();
    env.agent(
        r#"spec) t=Draft; grep -q 'in German' "$prompt" && t=Entwurf
        submit '{"title": "'$t'", "scope": "Greet.",
            "goals": ["Be kind"], "success_criteria": ["It greets"]}' ;;"#,
    );
    Output::of(
        env.command(env!("CARGO_BIN_EXE_ralph-prompt"))
            .arg("a greeting"),
    )
    .exits(0)
    .complains("kept as `PROMPT.md.bak`");
    assert_eq!(
        env.read("PROMPT.md"),
        "# Draft\n\nGreet.\n\n## Goals\n\n- Be kind\n\n## Done when\n\n- It greets\n"
    );
    assert_eq!(env.read("PROMPT.md.bak"), "Write hello.txt.\n");
    env.ralph(["--prompt-helper"])
        .exits(2)
        .complains("there is no idea");

    env.ralph_at_terminal("--prompt-helper", "a greeting\nin German\n\n")
        .exits(0);
    assert!(env.read("PROMPT.md").starts_with("# Entwurf"));
}

#[test]
fn a_checkpoint_resumes_at_its_phase_with_its_counters_and_artifacts() {
    for (file, phase) in [
        (".agent/checkpoint.json", "development"),
        ("checkpoint.json", "failed_terminal"),
    ] {
        let env = Env::new();
        let checkpoint = json!({
            "phase": phase,
            "previous_phase": "development",
            "policy_format_version": 2,
            "phase_chains": {},
            "loop_iterations": {"development_analysis_iteration": 9},
            "outer_progress": {"iteration": 2},
            "budget_caps": {"iteration": 3},
        });
        env.write(file, checkpoint.to_string());
        env.write(
            ".agent/artifacts/plan.json",
            json!({"type": "plan", "content": {"steps": [{"title": "Old step", "content": "c"}]}})
                .to_string(),
        );
        env.agent(
            r#"development) echo x >>hello.txt ;;
            development_analysis)
                submit '{"status": "failed", "summary": "s", "how_to_fix": ["f"]}' ;;"#,
        );
        env.ralph(["--inspect-checkpoint"])
            .exits(0)
            .says(phase)
            .says("iteration 2");
        env.ralph(["--resume"]).exits(0).says("Dev 3/3");
        assert_eq!(
            env.entered()
                .split(' ')
                .map(initials)
                .collect::<Vec<_>>()
                .join(" "),
            "D CC C DA D CC C FCC FC OK"
        );
        assert_has(&env.note("prompt-development"), "Old step");
        env.ralph(["--inspect-checkpoint"])
            .says("There is no checkpoint");

        env.write(file, r#"{"phase": "gone"}"#);
        env.sh(&format!("touch -d tomorrow {file}"));
        env.ralph(["-r"])
            .exits(2)
            .complains("the phase `gone`, which the policy does not have");
    }
}

#[test]
fn resume_takes_up_ralphs_own_run_or_else_starts_one() {
    let env = Env::new();
    env.agent("development) echo hello >hello.txt; test -e $NOTES/mended ;;");
    env.general("max_retries = 0");
    env.ralph(["--resume", "-Q"])
        .exits(1)
        .complains("There is nothing to resume");
    assert_eq!(
        env.ralph(["--inspect-checkpoint", "--json"]).json()["phase"],
        "failed_terminal"
    );
    env.sh("touch $NOTES/mended");
    env.ralph(["--resume"]).exits(0);
    assert_eq!(env.attempts("planning"), 1);
}

#[test]
fn verbosity_decides_how_much_of_an_agent_is_shown() {
    let env = Env::new();
    env.agent("loop) yes said | head -50; echo RALPH_COMPLETE ;;");
    for (flag, lines) in [("-q", 0), ("-vnormal", 1), ("--debug", 50)] {
        assert_eq!(
            env.ralph(["run", "task", flag])
                .exits(0)
                .stdout
                .matches("| said")
                .count(),
            lines,
            "{flag}"
        );
    }
}

#[test]
fn cleanup_removes_workers_directories_only_when_told() {
    let env = Env::new();
    env.write(".agent/workers/a/artifacts/x.json", "{}");
    env.sh("ln -s $NOTES .agent/workers/link; touch $NOTES/kept");
    env.ralph(["cleanup", "--dry-run"])
        .exits(0)
        .says(".agent/workers/a");
    env.ralph(["cleanup"]).exits(2).complains("--force");
    assert!(env.has(".agent/workers/a"));
    env.ralph(["cleanup", "--force"]).exits(0);
    assert_eq!(env.sh("ls .agent/workers; cd $NOTES; ls kept"), "kept");
}

#[test]
fn completions_work_in_bash() {
    let mut env = Env::empty();
    env.variables.push(("SHELL", "/bin/bash".to_owned()));
    assert_eq!(
        env.ralph(["--show-completion"]).exits(0).stdout,
        env.ralph(["completions", "bash"]).stdout
    );
    env.ralph(["--install-completion"]).exits(0);
    let complete = r#". ~/.local/share/bash-completion/completions/ralph
        COMP_WORDS=(ralph --check-p); COMP_CWORD=1
        _ralph ralph --check-p ralph; echo "${COMPREPLY[@]}""#;
    assert_eq!(
        Output::of(env.command("bash").args(["-c", complete])).stdout,
        "--check-policy\n"
    );
    Output::of(env.command(RALPH).args(["help", "pipeline"]))
        .exits(0)
        .says("--regenerate-config");
}

#[test]
fn the_work_that_a_checkpoint_left_uncommitted_is_committed() {
    let env = Env::new();
    env.write("hello.txt", "half done");
    env.write(
        "checkpoint.json",
        json!({"phase": "development_commit_cleanup", "outer_progress": {"iteration": u32::MAX}})
            .to_string(),
    );
    env.agent("");
    env.ralph(["--resume"]).exits(0);
    assert_eq!(env.committed(), "hello.txt");
}
