//! Prompts from the user's own templates.

use ralph_model::RunResult::{Stopped, Success};
use ralph_testkit::PROJECT;

use super::harness::{CONFIG_SH, Project, assert_has};

#[test]
fn a_template_for_another_tool_still_gets_the_task_and_the_way_to_hand_in() {
    let template = "{% include 'shared/rules.jinja' %}\nPlan {{ PROMPT }}";
    let run = Project::pipeline()
        .config(".agent/prompts/planning.jinja", template)
        .config(".agent/prompts/shared/rules.jinja", "House rules.\n")
        .run_to(Success);
    let remark = "The template `planning.jinja` uses `PROMPT`, which ralph leaves empty.";
    assert_has(&run.remarks(), remark);
    for part in [
        "House rules.\nPlan",
        "Write hello.txt.",
        ".agent/artifacts/plan.json",
    ] {
        assert_has(&run.prompt("planning"), part);
    }
}

#[test]
fn a_story_template_has_every_placeholder_filled() {
    let block = "### A: Write A\nStatus: in_progress\nDepends on: None\n\n\
        Description:\n(none)\n\nAcceptance Criteria:\n- (none)";
    let placeholders = [
        ("PRD_PATH", "ROOT/.agents/tasks/prd.json"),
        ("AGENTS_PATH", "ROOT/AGENTS.md"),
        ("PROGRESS_PATH", "ROOT/own.md"),
        ("REPO_ROOT", "ROOT"),
        ("GUARDRAILS_PATH", "ROOT/.ralph/guardrails.md"),
        ("ERRORS_LOG_PATH", "ROOT/.ralph/errors.log"),
        ("ACTIVITY_LOG_PATH", "ROOT/.ralph/activity.log"),
        (
            "GUARDRAILS_REF",
            "ROOT/.agents/ralph/references/GUARDRAILS.md",
        ),
        (
            "CONTEXT_REF",
            "ROOT/.agents/ralph/references/CONTEXT_ENGINEERING.md",
        ),
        ("ACTIVITY_CMD", "say"),
        ("NO_COMMIT", "true"),
        ("RUN_ID", "RUN"),
        ("ITERATION", "1"),
        ("RUN_LOG_PATH", "ROOT/logs/run-RUN-iter-1.log"),
        ("RUN_META_PATH", "ROOT/logs/run-RUN-iter-1.md"),
        ("RUNS_DIR", "ROOT/logs"),
        ("STORY_ID", "A"),
        ("STORY_TITLE", "Write A"),
        ("QUALITY_GATES", "- test ! -e broken"),
        ("STORY_BLOCK", block),
        ("UNKNOWN", "{{UNKNOWN}}"),
    ];
    let template = placeholders.map(|(name, _)| format!("{{{{{name}}}}}\n"));
    let variables = "PROMPT_BUILD=mine.md PROGRESS_PATH=own.md RUNS_DIR=logs
        NO_COMMIT=True MAX_ITERATIONS=1 ACTIVITY_CMD=say";
    let run = Project::three_stories()
        .flags(|flags| flags.in_place = true)
        .config("mine.md", &template.concat())
        .config(CONFIG_SH, variables)
        .run_to(Stopped);
    assert_has(&run.reason(), "reached its cap after 1 iteration");
    assert!(run.commits().is_empty());

    let prompt = run.prompt("story");
    let (filled, _) = prompt.split_once("\n# If it cannot be done").unwrap();
    let expected = placeholders.map(|(_, value)| value).join("\n");
    let expected = expected
        .replace("ROOT", PROJECT)
        .replace("RUN", &run.receipt().run);
    assert_eq!(filled.trim_end(), expected);
}
