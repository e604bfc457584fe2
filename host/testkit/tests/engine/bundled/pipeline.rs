//! The default pipeline: a task goes in, and checked commits and a receipt come out.

use ralph_model::RunResult::Success;
use ralph_model::{ChangeKind, ChangedFile, Recovery, Step};
use serde_json::json;

use super::harness::{Agent, Project, assert_has};

#[test]
fn a_task_becomes_a_checked_commit_and_a_receipt() {
    let run = Project::pipeline()
        .flags(|flags| flags.cycles = None)
        .check("test -e hello.txt")
        .run_to(Success);
    assert_eq!(run.subjects(), ["feat: greet"]);
    assert_eq!(run.committed(), ["hello.txt"]);
    assert_eq!(run.uncommitted(), [""; 0]);
    let plans = run.attempts("planning");
    assert_eq!(
        plans, 2,
        "the second cycle changes nothing, and is the last"
    );

    let receipt = run.receipt();
    assert!(receipt.verified);
    assert_eq!(receipt.commits.len(), 1);
    assert_eq!(receipt.commits[0].subject, "feat: greet");
    let greeting = ChangedFile {
        path: "hello.txt".to_owned(),
        kind: ChangeKind::Added,
        lines_added: 1,
        lines_removed: 0,
    };
    assert_eq!(receipt.changed_files, [greeting]);
    assert_eq!(receipt.outcome, ["Greeted."]);
    assert_eq!(receipt.checks[0].passed_at_start, Some(false));
    assert!(receipt.checks[0].passed);
    assert_eq!(receipt.usage[0].agent, "custom");
    assert_eq!(receipt.usage[0].spend.usage, None);
    assert_eq!(receipt.plugins.len(), 10);
}

#[test]
fn a_run_without_a_check_is_unverified() {
    assert!(!Project::pipeline().run_to(Success).receipt().verified);
}

#[test]
fn each_cycle_makes_a_commit() {
    for cycles in [1, 3] {
        let run = Project::pipeline()
            .flags(|flags| flags.cycles = Some(cycles))
            .on("development", |agent| agent.append("hello.txt", "more\n"))
            .run_to(Success);
        assert_eq!(run.commits().len(), cycles as usize);
    }
}

#[test]
fn the_task_reaches_the_agent_byte_for_byte() {
    let task = "fix $(touch x) `touch y` 'it\"s' {{ 7 * 7 }} <&> é";
    let run = Project::pipeline().task(task).run_to(Success);
    assert_has(&run.prompt("development"), task);
}

#[test]
fn a_drain_can_have_its_own_chain_and_a_missing_agent_is_passed_over() {
    let project = Project::pipeline()
        .settings(
            "[agent_chains]
            development = { agents = ['codex', 'custom/broken', 'custom'], max_retries = 1 }",
        )
        .on("development", |agent| match agent.request.agent.model {
            Some(_) => agent.exit_with(3),
            None => agent.do_usual_work(),
        });
    let (_, warnings) = project.compile().unwrap();
    assert_has(&warnings.concat(), "agent `codex` is not installed");

    let run = project.run_to(Success);
    let broken = &run.receipt().usage[1];
    assert_eq!(broken.model.as_deref(), Some("broken"));
    assert_eq!(broken.spend.attempts, 2);
    let is_fallback = |step: &Step| match step {
        Step::RecoveryChosen { recovery, .. } => {
            matches!(recovery, Recovery::NextAgent { .. })
        }
        _ => false,
    };
    assert_eq!(run.count(is_fallback), 1);
    assert_eq!(run.committed(), ["hello.txt"]);
}

#[test]
fn feedback_reaches_the_phase_that_work_is_sent_back_to() {
    let object_once = |agent: &Agent<'_>| {
        if agent.once(agent.phase()) {
            agent.submit(json!({
                "status": "request_changes",
                "summary": "No.",
                "how_to_fix": [format!("Heed {}", agent.phase())],
            }));
        }
    };
    let run = Project::pipeline()
        .on("planning_analysis", object_once)
        .on("development_analysis", object_once)
        .run_to(Success);
    assert_has(&run.prompt("planning"), "- Heed planning_analysis");
    assert_has(&run.prompt("planning"), "## Step 1: Greet");
    assert_has(&run.prompt("development"), "- Heed development_analysis");
    assert_has(&run.prompt("development"), "# Work so far");
    assert_has(
        &run.remarks(),
        "`planning_analysis` reached its cap, so nobody saw whether its last objection was met: \
         No.",
    );
}

#[test]
fn a_projects_template_takes_the_place_of_the_plugins() {
    let template = "Mine: {{ task }} to {{ artifact.type }}";
    let run = Project::pipeline()
        .config(".agent/prompts/planning.jinja", template)
        .run_to(Success);
    let prompt = run.prompt("planning");
    let start = "Mine: Write hello.txt. to plan\n\n# If it cannot be done";
    assert!(prompt.starts_with(start), "{prompt}");
}
