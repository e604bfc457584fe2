//! The forms in which a pipeline can be written: in phases or blocks, whole or as an overlay.

use ralph_engine::{CallBounds, Script, Simulation};
use ralph_model::Outcome;
use ralph_model::RunResult::Success;
use serde_json::json;
use toml::Table;

use super::harness::{IN_BLOCKS, IN_PHASES, PIPELINE_FILE, Project, RUNTIME, TERMINALS, phase};
use super::roles::{entered, routes_taken};

#[test]
fn each_form_of_a_whole_pipeline_runs_to_a_commit() {
    let table = Table::from_iter([(
        "pipeline".to_owned(),
        IN_PHASES.parse::<Table>().unwrap().into(),
    )]);
    let wrapped = table.to_string();
    for text in [IN_PHASES, IN_BLOCKS, &wrapped] {
        let run = Project::pipeline()
            .config(PIPELINE_FILE, text)
            .run_to(Success);
        let last = routes_taken(&run).pop().unwrap();
        assert_eq!(last.decided_by(), "post_commit_routes.2, by declared");
        assert_eq!(run.committed(), ["hello.txt"]);
    }
}

/// Asserts that both cycles of the project's overlay, on the user's file, begin with `start`.
#[track_caller]
fn check_overlay(users: &str, overlay: &str, start: &str) {
    let project = Project::pipeline()
        .flags(|flags| flags.cycles = Some(2))
        .config("user/ralph-workflow-pipeline.toml", users)
        .config(PIPELINE_FILE, overlay)
        .on("development", |agent| agent.append("hello.txt", "x"));
    let (_, warnings) = project.compile().unwrap();
    assert_eq!(warnings, [""; 0]);
    let phases = entered(&project.run_to(Success));
    assert_eq!(phases.matches(start).count(), 2, "{phases}");
}

#[test]
fn overlays_of_either_form_lie_on_pipelines_of_either_form() {
    for overlay in [
        "blocks.b_planning.phase.transitions.on_success = 'development'",
        "phases.planning.transitions.on_success = 'development'",
    ] {
        check_overlay(IN_BLOCKS, overlay, "planning development ");
    }
    let with_docs = "
        blocks.developer_iteration.child_blocks = ['planning', 'docs', 'development_final_commit']
        blocks.development.phase.transitions.on_success = 'docs'
        [blocks.docs]
        kind = 'individual'
        phase_name = 'docs'
        phase.role = 'execution'
        phase.drain = 'docs'
        phase.transitions.on_success = 'development_commit'";
    let start = "planning planning_analysis development docs development_commit ";
    check_overlay("", with_docs, start);
}

#[test]
fn a_cycle_that_no_counter_bounds_is_capped() {
    let sends_back = "issues_outcome = 'bad'\ntransitions.on_loopback = 'mend'";
    let review = phase("look", "review", "review", "complete", sends_back);
    let fix = phase("mend", "execution", "job", "look", "");
    let project = Project::pipeline().config(
        PIPELINE_FILE,
        &format!("entry_phase = 'look'\n{review}{fix}{TERMINALS}"),
    );
    let (workflow, _) = project.compile().unwrap();
    assert_eq!(json!(CallBounds::of(&workflow))["without_retries"], 200);

    let outcome = |decision: Option<&str>| Outcome {
        decision: decision.map(String::from),
        ..Outcome::success("scripted")
    };
    let mut script = Script::default();
    script
        .otherwise
        .insert("look".into(), outcome(Some("loopback")));
    script.otherwise.insert("mend".into(), outcome(None));
    let simulation = Simulation::run(workflow, RUNTIME.clone(), script).unwrap();
    assert_eq!(simulation.phases.len(), 200);
    assert!(!simulation.succeeded);
}
