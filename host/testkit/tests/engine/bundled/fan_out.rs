//! A plan's work units, done side by side in one checkout.

use ralph_model::RunResult::Success;
use ralph_model::Step;
use serde_json::{Value, json};

use super::harness::{Agent, PIPELINE_FILE, Project, Run, assert_has};

const TWO_WORKERS: &str = "phases.development.parallelization.max_parallel_workers = 2";
const ALL_UNITS: [&str; 3] = ["api/done", "docs/done", "web/done"];

fn unit(id: &str, needs: &[&str]) -> Value {
    json!({
        "unit_id": id,
        "description": format!("Write the {id}."),
        "allowed_directories": [id],
        "dependencies": needs,
    })
}

/// Returns a project whose plan has the units `api` and `web`, and `docs`, which needs both.
///
/// In development, `afterwards` is called with the unit's id, or with `all` for a single agent.
fn with_units(afterwards: fn(&Agent<'_>, &str)) -> Project {
    Project::pipeline()
        .config(PIPELINE_FILE, TWO_WORKERS)
        .on("planning", |agent| {
            agent.submit(json!({
                "steps": [{"title": "Greet", "content": "In three parts."}],
                "work_units": [unit("docs", &["api", "web"]), unit("api", &[]), unit("web", &[])],
            }));
        })
        .on("development", move |agent| {
            let id = agent.variable("RALPH_UNIT").unwrap_or("all");
            agent.submit(json!({
                "status": "completed",
                "summary": format!("Did {id}."),
                "plan_items_proven": [{"plan_item": "Step 1: Greet", "proof": "Seen."}],
            }));
            if id != "all" {
                let found = ALL_UNITS.into_iter().filter(|it| agent.read(it).is_some());
                agent.write(&format!("{id}/done"), &Vec::from_iter(found).join(" "));
            }
            afterwards(agent, id);
        })
}

/// Returns the unit of each attempt in development, sorted, with `all` for a single agent.
fn units(run: &Run) -> String {
    let mut units = Vec::new();
    for (phase, unit) in run.phases().iter().zip(run.values_of("RALPH_UNIT")) {
        if phase == "development" {
            units.push(if unit.is_empty() { "all".into() } else { unit });
        }
    }
    units.sort();
    units.join(" ")
}

#[test]
fn independent_units_run_at_once_and_others_after_what_they_need() {
    let run = with_units(|agent, _| {
        // Neither of the first two workers can end before the other has started.
        agent.wait_for(|records| {
            let steps = records.iter().map(|record| &record.step);
            let starts = steps.filter(|step| matches!(step, Step::WorkerStarted { .. }));
            starts.count() >= 2
        });
    })
    .check("test ! -e api/done || test -e docs/done")
    .run_to(Success);
    assert_eq!(units(&run), "api docs web");
    assert_eq!(run.file("docs/done"), "api/done web/done");
    assert_eq!(run.commits().len(), 1);
    assert_eq!(run.committed(), ALL_UNITS);
    assert_has(&run.file(".agent/DEVELOPMENT_RESULT.md"), "Did web.");
    let prompts = run.prompts_where("RALPH_UNIT", "web");
    assert_has(&prompts[0], "You can write only in web,");
    assert_has(&run.prompt("planning"), "`work_units`");
}

#[test]
fn a_worker_with_no_artifact_has_failed_and_only_what_is_missing_is_done_again() {
    let run = with_units(|agent, id| {
        if id == "web" && agent.once("forget") {
            agent.remove(agent.artifact_path());
        }
    })
    .settings("general.max_same_agent_retries = 0")
    .run_to(Success);
    assert_has(&run.summaries(), "`docs`: it was not started");
    assert_has(&run.summaries(), "`web`: the last answer was refused");
    assert_eq!(units(&run), "api docs web web");
    assert_eq!(run.committed(), ALL_UNITS);
}

#[test]
fn checks_that_fail_after_the_join_and_a_review_that_objects_go_to_one_agent() {
    let no_proof = "phases.development.artifact_proof_policy.require_analysis_proof = false";
    let run = with_units(|agent, id| {
        if id == "all" {
            agent.write("glue", "");
        }
    })
    .config(PIPELINE_FILE, &format!("{TWO_WORKERS}\n{no_proof}"))
    .check("test ! -e api/done || test -e glue")
    .on("development_analysis", |agent| {
        if agent.once("object") {
            let fixes = ["More."];
            agent.submit(json!({"status": "request_changes", "summary": "s", "how_to_fix": fixes}));
        }
    })
    .run_to(Success);
    assert!(run.receipt().verified);
    assert_eq!(units(&run), "all all api docs web");
    let workers = run.count(|step| matches!(step, Step::WorkerStarted { .. }));
    assert_eq!(workers, 3);
}

#[test]
fn after_a_kill_only_the_unfinished_units_are_done() {
    let run = with_units(|agent, id| {
        if id == "docs" && agent.once("kill") {
            agent.user().kill();
        }
    })
    .run_until_killed();
    run.run_to(Success);
    assert_eq!(units(&run), "api docs docs web");
    assert_eq!(run.committed(), ALL_UNITS);
}

#[test]
fn a_unit_is_judged_by_its_artifact_whatever_its_agent_exits_with() {
    let run = with_units(|agent, _| agent.exit_with(7)).run_to(Success);
    assert_eq!(units(&run), "api docs web");
}

#[test]
fn without_workers_a_parallel_plan_is_described_to_one_agent() {
    let part = |id: &str, needs: &[&str]| {
        json!({
            "id": id,
            "description": format!("Write the {id}."),
            "edit_area": {"directories": [id]},
            "depends_on": needs,
        })
    };
    let plan = json!({
        "steps": [{"title": "Greet", "content": "In parts."}],
        "parallel_plan": [part("api", &[]), part("web", &["api"])],
    });
    let run = Project::pipeline()
        .on("planning", move |agent| agent.submit(plan.clone()))
        .run_to(Success);
    let prompt = run.prompt("development");
    assert_has(
        &prompt,
        "- web: Write the web.\n  - Keeps to: web\n  - Comes after: api\n",
    );
    assert_has(&prompt, "sub-agents");
}
