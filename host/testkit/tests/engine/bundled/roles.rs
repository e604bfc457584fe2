//! Each role and each key of a phase, in whole runs.

use ralph_config::WORKFLOWS;
use ralph_model::RunResult::{Failure, Success};
use ralph_model::{Route, Step};
use serde_json::{Value, json};

use super::harness::{
    Agent, PIPELINE_FILE, Project, Run, TERMINALS, assert_has, assert_lacks, phase, routes,
};

/// Returns a project with a whole pipeline of these phases.
fn with_phases(entry: &str, phases: &[String]) -> Project {
    let file = format!("entry_phase = '{entry}'\n{}{TERMINALS}", phases.concat());
    with_file(&file)
}

/// Returns a project with this pipeline file, whose own budget counts.
fn with_file(text: &str) -> Project {
    let project = Project::pipeline().flags(|flags| flags.cycles = None);
    project.config(PIPELINE_FILE, text)
}

fn with_template(name: &str) -> Project {
    let (_, text) = WORKFLOWS.iter().find(|(other, _)| *other == name).unwrap();
    with_file(text)
}

/// Returns a project for one cycle of the default pipeline, under an overlay.
fn with_overlay(text: &str) -> Project {
    Project::pipeline().config(PIPELINE_FILE, text)
}

/// Returns the phases that the run has entered, with a space between them.
pub(super) fn entered(run: &Run) -> String {
    let name = |step| match step {
        Step::PhaseEntered { phase, .. } => Some(phase.to_string()),
        _ => None,
    };
    Vec::from_iter(run.steps().into_iter().filter_map(name)).join(" ")
}

pub(super) fn routes_taken(run: &Run) -> Vec<Route> {
    let route = |step| match step {
        Step::Routed(route) => Some(route),
        _ => None,
    };
    run.steps().into_iter().filter_map(route).collect()
}

fn find_an_issue(agent: &Agent<'_>) {
    let issue = json!({"path": "hello.txt", "summary": "too quiet"});
    agent.submit(json!({"summary": "One flaw.", "issues": [issue]}));
}

/// Returns a project whose pipeline shares no name with the default one.
fn kitchen() -> Project {
    let top = "entry_phase = 'cook'
        terminal_phase = 'eaten'
        recovery.failed_route = 'spoilt'
        loop_counters.tastings = {}
        budget_counters.courses.default_max = 9
        phases.eaten = { role = 'terminal', terminal_outcome = 'success' }
        phases.spoilt = { role = 'terminal', terminal_outcome = 'failure' }\n";
    let judge = "transitions.on_loopback = 'cook'
        loop_policy = { iteration_state_field = 'tastings', loopback_review_outcome = 'sour' }
        decisions.serve = { target = 'plate', reset_loop = true }
        decisions.redo.target = 'cook'
        decisions.bin.target = 'spoilt'";
    let counts = "commit_policy.increments_counter = 'courses'";
    let parts = [
        top,
        &phase("cook", "execution", "kitchen", "taste", ""),
        &phase("taste", "analysis", "palate", "plate", judge),
        &phase("plate", "commit", "commit", "eaten", counts),
        &routes("plate", ["cook", "eaten", "eaten"]),
    ];
    let artifacts = "[artifacts.verdict]
        drain = 'palate'
        artifact_type = 'palate_decision'
        decision_vocabulary = ['serve', 'redo', 'bin']";
    with_file(&parts.concat()).config(".agent/artifacts.toml", artifacts)
}

#[test]
fn a_pipeline_with_all_new_names_runs() {
    let run = kitchen()
        .flags(|flags| flags.counters = [("courses".to_owned(), 2)].into())
        .on("cook", |agent| agent.append("soup", "salt\n"))
        .on("taste", |agent| {
            if agent.once("taste") {
                agent.submit(json!({"status": "redo", "summary": "More salt."}));
            } else {
                agent.submit(json!({"status": "Serve", "summary": "Good."}));
            }
        })
        .run_to(Success);
    assert_eq!(
        entered(&run),
        "cook taste cook taste plate cook taste plate eaten"
    );
    let sent_back = &routes_taken(&run)[1];
    assert_eq!(sent_back.reason, "the phase ended as `redo`: sour");
    assert_eq!(
        sent_back.decided_by(),
        "phases.taste.decisions.redo, by declared"
    );
    let prompts = run.prompts_where("RALPH_PHASE", "cook");
    let has_feedback = prompts.iter().map(|prompt| prompt.contains("More salt"));
    assert_eq!(Vec::from_iter(has_feedback), [false, true, false]);
    assert_eq!(run.commits().len(), 2);
    assert_has(
        &run.prompt("taste"),
        "- `redo`: send it to the phase `cook`\n- `serve`: accept it",
    );
}

#[test]
fn a_decision_can_lead_to_a_failure_terminal() {
    let run = kitchen()
        .on("taste", |agent| {
            agent.submit(json!({"status": "bin", "summary": "Burnt."}))
        })
        .run_to(Failure);
    assert_has(&run.reason(), "`taste` led to `spoilt`: Burnt.");
}

#[test]
fn the_review_template_fixes_what_a_review_finds() {
    let run = with_template("plan-build-review-fix")
        .on("build", |agent| agent.write("hello.txt", "hello"))
        .on("review", |agent| {
            if agent.once("review") {
                find_an_issue(agent);
            } else {
                agent.submit(json!({"status": "no_issues", "summary": "Sound.", "issues": []}));
            }
        })
        .on("fix", |agent| {
            agent.write("hello.txt", "HELLO");
            agent.submit(json!({"summary": "Louder."}));
        })
        .run_to(Success);
    assert_eq!(
        entered(&run),
        "plan build commit_build review fix commit_fix review complete"
    );
    assert_has(&run.prompt("fix"), "`hello.txt`: too quiet");
    assert_eq!(run.commits().pop().unwrap().files["hello.txt"], "HELLO");
    assert_eq!(
        run.file(".agent/ISSUES.md").trim(),
        "# Review: clean\n\nSound."
    );
}

#[test]
fn a_review_with_nothing_new_to_see_takes_its_bypass_and_its_objection_stands() {
    let review = "issues_outcome = 'bad'
        clean_outcome = 'same'
        bypass_routes.same = 'other'
        transitions.on_loopback = 'mend'";
    let phases = [
        phase("look", "review", "review", "complete", review),
        phase("mend", "execution", "job", "look", ""),
        phase("other", "execution", "job", "complete", ""),
    ];
    let run = with_phases("look", &phases)
        .on("look", find_an_issue)
        .on("mend", |agent| agent.write("hello.txt", "mended"))
        .run_to(Success);
    assert_eq!(entered(&run), "look mend look mend look other complete");
    assert_eq!(run.attempts("look"), 2);
    assert_has(
        &run.remarks(),
        "Nothing was changed after this review: One flaw.",
    );
}

#[test]
fn the_test_first_template_wants_a_failing_test_and_commits_only_a_passing_one() {
    let run = with_template("test-first")
        .check("test ! -e test.sh || test -e hello.txt")
        .on("write_tests", |agent| {
            if !agent.once("lazy") {
                agent.write("test.sh", "");
            }
        })
        .on("implement", |agent| agent.write("hello.txt", ""))
        .run_to(Success);
    assert_eq!(
        entered(&run),
        "plan write_tests implement judge commit complete"
    );
    assert_eq!(run.committed(), ["hello.txt", "test.sh"]);
    assert!(run.receipt().verified);
    assert_has(&run.prompt("write_tests"), "Write only the tests");
    assert_has(&run.prompt("write_tests"), "a check must fail");
}

#[test]
fn a_failed_gate_takes_its_route_with_the_reason() {
    for (gate, reason, attempts) in [
        (
            "kind = 'command', command = 'test -e mended'",
            "the output of test -e mended",
            0,
        ),
        ("kind = 'artifact', gate_for = 'release'", "It crashes.", 2),
    ] {
        let keys = format!("verification = {{ {gate}, on_failure_route = 'mend' }}");
        let phases = [
            phase("gate", "verification", "qa", "complete", &keys),
            phase("mend", "execution", "job", "gate", ""),
        ];
        let run = with_phases("gate", &phases)
            .check("true")
            .on("gate", |agent| match agent.read("mended") {
                Some(_) => agent.write(agent.artifact_path(), "fine\n"),
                None => agent.print("It crashes."),
            })
            .on("mend", |agent| agent.write("mended", ""))
            .run_to(Success);
        assert!(run.receipt().verified);
        assert_eq!(entered(&run), "gate mend gate complete");
        assert_eq!(run.attempts("gate"), attempts);
        assert_has(&run.prompt("mend"), reason);
    }
}

#[test]
fn a_join_runs_the_checks_and_a_skipped_phase_runs_nothing() {
    let phases = [
        phase("idle", "execution", "job", "join", "skip_invocation = true"),
        phase("join", "fanout_join", "job", "complete", ""),
    ];
    // Neither phase needs the agent, which is not installed.
    let project = with_phases("idle", &phases).agents("codex");
    let run = project.clone().check("true").run_to(Success);
    assert_eq!(entered(&run), "idle join complete");
    let run = project.check("false").run_to(Failure);
    assert_has(&run.reason(), "`join` failed 3 times in a row");
}

#[test]
fn proof_is_demanded_for_each_step_and_each_fix() {
    let run = with_overlay("phases.development.artifact_proof_policy = {}")
        .on("development", |agent| {
            agent.append("hello.txt", "x");
            let mut result = json!({"status": "completed", "summary": "s"});
            let attempt = agent.read("hello.txt").unwrap().len();
            if attempt >= 2 {
                let proof = json!({"plan_item": "step 1 - greet", "proof": "ran it"});
                result["plan_items_proven"] = json!([proof]);
            }
            if attempt == 4 {
                let item = "Add a test for the greetings";
                let proof = json!({"how_to_fix_item": item, "proof": "added"});
                result["analysis_items_addressed"] = json!([proof]);
            }
            agent.submit(result);
        })
        .on("development_analysis", |agent| {
            if agent.once("judge") {
                let fixes = ["Add a test for the greeting."];
                agent.submit(json!({"status": "failed", "summary": "s", "how_to_fix": fixes}));
            }
        })
        .run_to(Success);
    let prompts = run.prompts_where("RALPH_PHASE", "development");
    assert_eq!(prompts.len(), 4);
    assert_has(&prompts[0], "  - Step 1: Greet\n");
    assert_has(&prompts[1], "whose `plan_item` is `Step 1: Greet`");
    assert_has(
        &prompts[3],
        "whose `how_to_fix_item` is `Add a test for the greeting.`",
    );
}

#[test]
fn history_keeps_each_version_until_a_fresh_entry() {
    // The first cycle has two plans, and each later one has one.
    for (cycles, clears, kept) in [(1, true, 2), (2, true, 1), (2, false, 3)] {
        let history = format!("{{ enabled = true, clear_on_fresh_entry = {clears} }}");
        let run = with_overlay(&format!("phases.planning.artifact_history = {history}"))
            .flags(|flags| flags.cycles = Some(cycles))
            .on("planning_analysis", |agent| {
                if agent.once("plan") {
                    agent.submit(json!({"status": "failed", "summary": "s", "how_to_fix": ["f"]}));
                }
            })
            .on("development", |agent| agent.append("hello.txt", "x"))
            .run_to(Success);
        let is_version = |path: &String| path.starts_with(".agent/artifacts/history/plan/");
        assert_eq!(
            run.user().files().into_keys().filter(is_version).count(),
            kept
        );
        assert!(!run.commits().pop().unwrap().files.keys().any(is_version));
    }
}

#[test]
fn a_guard_can_be_for_one_phase() {
    let guarded = "guards = ['protect-paths']\nsettings.protect-paths.paths = ['notes.txt']";
    let phases = [
        phase("a", "execution", "job", "b", guarded),
        phase("b", "execution", "job", "complete", ""),
    ];
    let run = with_phases("a", &phases)
        .on("a", |agent| {
            let text = if agent.once("edit") { "a\n" } else { "notes\n" };
            agent.write("notes.txt", text);
        })
        .on("b", |agent| agent.append("notes.txt", "b\n"))
        .run_to(Success);
    assert_eq!(run.phases(), ["a", "a", "b"]);
    assert_has(&run.prompt("a"), "guard protect-paths");
    assert_eq!(run.file("notes.txt"), "notes\nb\n");
}

#[test]
fn a_commit_that_needs_no_artifact_gets_the_task_as_its_message() {
    let run = with_overlay("phases.development_commit.commit_policy.requires_artifact = false")
        .on("development_commit", |agent| {
            agent.remove(agent.artifact_path())
        })
        .run_to(Success);
    assert_eq!(run.subjects(), ["Write hello.txt."]);
}

#[test]
fn a_retry_continues_the_session_if_the_pipeline_says_so() {
    for in_session in [true, false] {
        let retries = format!("retry_policy.retry_in_session = {in_session}");
        let run = with_phases("a", &[phase("a", "execution", "job", "complete", &retries)])
            .agents("claude")
            .on("a", |agent| {
                agent.use_tokens(1);
                agent.write("half", "");
                if agent.once("fail") {
                    agent.fail("crashed");
                } else {
                    agent.answer("done", 0.0);
                }
            })
            .run_to(Success);
        let session = run.requests().remove(1).session;
        assert_eq!(session.as_deref(), in_session.then_some("s"));
    }
}

/// Returns a plan with these work units, each an id, a directory and the units that it needs.
fn plan(units: &[(&str, &str, &[&str])]) -> Value {
    let units = units.iter().map(|(id, directory, needs)| {
        json!({"unit_id": id, "allowed_directories": [directory], "dependencies": needs})
    });
    json!({"steps": [{"title": "t", "content": "c"}], "work_units": Vec::from_iter(units)})
}

#[test]
fn a_plan_is_refused_until_its_work_units_can_go_side_by_side() {
    let run = with_overlay("phases.development.parallelization.dispatch_mode = 'agent_subagents'")
        .on("planning", |agent| {
            agent.submit(plan(&[("a", "src", &[]), ("b", "src2", &["a"])]));
            if agent.once("first") {
                agent.submit(plan(&[
                    ("a", "./src/", &["b"]),
                    ("b", "src/api", &["a"]),
                    ("c", ".git", &["z"]),
                    ("c", "src2", &[]),
                    ("d", "lib/**", &[]),
                    ("e", "docs/guide.md", &[]),
                ]));
            }
        })
        .run_to(Success);
    let refusal = run.prompt("planning");
    for words in [
        "two have the `unit_id` `c`",
        "depends on `z`",
        "`a`, `b` can never start",
        "cannot have `.git`",
        "cannot have `lib/**`",
        "cannot have `docs/guide.md`",
        "`a` and `b` both have `src/api`",
    ] {
        assert_has(&refusal, words);
    }
    assert_lacks(&refusal, "src2");
    assert_eq!(run.attempts("planning"), 2);
    assert_has(&run.prompt("development"), "give each work unit to one");
}
