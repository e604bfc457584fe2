//! The simulator: the path through a pipeline, given how each phase ends.

use ralph_engine::{CallBounds, Script, Simulation};
use ralph_model::{Outcome, Workflow};

use super::harness::{
    IN_BLOCKS, IN_PHASES, PIPELINE_FILE, Project, RUNTIME, TERMINALS, initials, phase,
    pipeline_workflow, routes,
};

/// Returns the outcome that `word` stands for: `success`, `failure` or a decision.
fn outcome(word: &str) -> Outcome {
    let is_decision = !["success", "failure"].contains(&word);
    Outcome {
        succeeded: word != "failure",
        decision: is_decision.then(|| word.to_owned()),
        summary: word.to_owned(),
        feedback: None,
    }
}

/// Asserts the path through a pipeline. `outcomes` has the first outcomes of some phases, and all
/// others are successes.
#[track_caller]
fn check_workflow(workflow: Workflow, outcomes: &[(&str, &[&str])], expected: &str) {
    let mut script = Script::default();
    for (phase, words) in outcomes {
        let outcomes = words.iter().copied().map(outcome).collect();
        script.outcomes.insert((*phase).into(), outcomes);
    }
    for phase in workflow.phases.keys() {
        let is_analysis = phase.ends_with("_analysis");
        let word = if is_analysis { "completed" } else { "success" };
        script.otherwise.insert(phase.clone(), outcome(word));
    }
    let simulation = Simulation::run(workflow, RUNTIME.clone(), script).unwrap();
    let path = Vec::from_iter(simulation.phases.iter().map(|phase| initials(phase)));
    assert_eq!(path.join(" "), expected);
    assert_eq!(simulation.succeeded, expected.ends_with("OK"));
}

/// Calls [`check_workflow`] for one cycle of a pipeline file.
#[track_caller]
fn check(pipeline_file: &str, outcomes: &[(&str, &[&str])], expected: &str) {
    check_workflow(pipeline_workflow(1, "a", pipeline_file), outcomes, expected);
}

#[test]
fn it_follows_decisions_and_stops_at_the_first_terminal() {
    check(
        IN_BLOCKS,
        &[("development_analysis", &["request_changes", "failed"])],
        "P PA D CC C DA D CC C DA D CC C DA FCC FC OK",
    );
    check(
        IN_BLOCKS,
        &[
            ("planning_analysis", &["request_changes"]),
            ("development", &["failure"]),
        ],
        "P PA P D FAIL",
    );
    check("", &[("planning", &["noop"])], "P OK");
}

#[test]
fn it_keeps_to_the_caps_of_loops() {
    check(
        IN_BLOCKS,
        &[("development_commit_cleanup", &["loopback"; 9])],
        "P PA D CC CC CC C DA FCC FC OK",
    );
    check(
        IN_PHASES,
        &[("planning_analysis", &["request_changes"; 9])],
        "P PA P PA P PA P PA P PA P D DA C OK",
    );
}

#[test]
fn a_skipped_phase_succeeds_whatever_its_outcome() {
    check(
        "phases.planning_analysis.skip_invocation = true",
        &[("planning_analysis", &["failed"])],
        "P PA D CC C DA FCC FC OK",
    );
}

#[test]
fn a_failure_takes_the_fallback_then_on_failure_then_the_failed_route() {
    for (keys, expected) in [
        (
            "workflow_fallback.target = 'c'\ntransitions.on_failure = 'b'",
            "a c OK",
        ),
        ("transitions.on_failure = 'b'", "a b c OK"),
        ("", "a FAIL"),
    ] {
        let file = [
            "entry_phase = 'a'\n",
            &phase("a", "execution", "job", "b", keys),
            &phase("b", "execution", "job", "c", ""),
            &phase("c", "execution", "job", "complete", ""),
            TERMINALS,
        ];
        check_workflow(uncapped(&file.concat()), &[("a", &["failure"])], expected);
    }
}

/// Returns the workflow of a pipeline file that has no budget of cycles for a flag to set.
fn uncapped(pipeline_file: &str) -> Workflow {
    let project = Project::pipeline()
        .config(PIPELINE_FILE, pipeline_file)
        .flags(|flags| flags.cycles = None);
    project.compile().unwrap().0
}

#[test]
fn two_budgets_go_through_all_three_states() {
    let commit = |name: &str, counter: &str| {
        let keys = format!(
            "commit_policy.increments_counter = '{counter}'
            commit_policy.skipped_advances_progress = false"
        );
        phase(name, "commit", "development_commit", "complete", &keys)
    };
    let file = [
        "entry_phase = 'a'\n",
        "budget_counters = { builds.default_max = 2, reviews.default_max = 1 }\n",
        &commit("a", "builds"),
        &commit("b", "reviews"),
        TERMINALS,
        &routes("a", ["a", "b", "failed_terminal"]),
        &routes("b", ["b", "failed_terminal", "complete"]),
    ];
    let workflow = uncapped(&file.concat());
    check_workflow(workflow.clone(), &[], "a a b OK");
    check_workflow(workflow, &[("a", &["skipped"])], "a a a b OK");
}

#[test]
fn the_bounds_count_the_most_calls_that_a_pipeline_can_make() {
    let bounds = CallBounds::of(&pipeline_workflow(1, "a", IN_PHASES));
    // Six plans and five reviews of them, as many for the work, and a commit.
    assert_eq!(bounds.without_retries, 23);
    // Each of those may take seven attempts.
    assert_eq!(bounds.with_retries, 161);
    assert_eq!(bounds.with_failures, 161 + 200 * 7);
}
