//! Checks: work counts as done only when they pass.

use std::sync::atomic::{AtomicBool, Ordering};

use ralph_model::RunResult::{Failure, Success};
use ralph_model::Step;
use serde_json::json;

use super::harness::{Agent, PIPELINE_FILE, Project, Run, assert_has};

fn check_runs(run: &Run) -> usize {
    run.count(|step| matches!(step, Step::CheckStarted { .. }))
}

#[test]
fn refused_work_goes_back_with_the_checks_output() {
    let run = Project::pipeline()
        .check("greets")
        .on_check(|_, files| match files.get("hello.txt") {
            Some(text) if text == "hello" => Ok(()),
            found => Err(format!("found {found:?}\n[status 7]")),
        })
        .on("development", |agent| {
            let is_first = agent.once("wrong");
            agent.write("hello.txt", if is_first { "goodbye" } else { "hello" });
        })
        .run_to(Success);
    let output = "    found Some(\"goodbye\")\n    [status 7]";
    assert_has(&run.prompt("development"), output);
    assert_has(&run.prompt("planning"), "fails now");
    assert_eq!(run.subjects(), ["feat: greet"]);
    assert_eq!(run.commits()[0].files["hello.txt"], "hello");
}

#[test]
fn nothing_is_committed_while_a_check_fails_and_the_work_is_kept() {
    let run = Project::pipeline()
        .settings("checks = [{ name = 'never', command = 'false' }]")
        .check("true")
        .on("development", |agent| {
            agent.write("hello.txt", "hello");
            agent.commit("all done");
        })
        .run_to(Failure);
    assert_has(&run.reason(), "`development` failed 3 times in a row");
    assert_eq!(run.subjects(), [""; 0]);
    assert_eq!(run.world.lead_files()["hello.txt"], "hello");
    assert_has(
        &run.remarks(),
        "The agent's own commits were never accepted",
    );

    let receipt = run.receipt();
    let results = receipt.checks.iter().map(|it| (&*it.name, it.passed));
    assert_eq!(Vec::from_iter(results), [("never", false), ("true", true)]);
    assert!(!receipt.verified);
}

#[test]
fn an_empty_plan_ends_nothing_while_a_check_fails() {
    let run = Project::pipeline()
        .flags(|flags| flags.cycles = None)
        .check("test -e hello.txt")
        .on("planning", |agent| agent.submit(json!({"noop": true})))
        .run_to(Success);
    assert_eq!(run.attempts("planning"), 2);
    assert_eq!(run.committed(), ["hello.txt"]);
}

#[test]
fn unchanged_files_are_not_checked_twice() {
    let project = Project::pipeline().flags(|flags| flags.cycles = None);
    let run = project.clone().check("true").run_to(Success);
    assert_eq!(
        check_runs(&run),
        2,
        "at the start, and after the one change"
    );

    let idle = project.check("false").on("development", |_| {});
    assert_eq!(check_runs(&idle.run_to(Failure)), 1);
}

#[test]
fn files_that_a_check_has_rewritten_are_checked_again() {
    let run = Project::pipeline()
        .check("format")
        .on_check(|_, files| match files.get_mut("hello.txt") {
            Some(text) if text == "broken" => Err("it is broken".to_owned()),
            Some(text) if text == "raw" => {
                *text = "broken".to_owned();
                Ok(())
            }
            _ => Ok(()),
        })
        .on("development", |agent| {
            agent.write("hello.txt", if agent.once("raw") { "raw" } else { "fine" });
        })
        .run_to(Success);
    assert_has(&run.prompt("development"), "it is broken");
    assert_eq!(run.commits()[0].files["hello.txt"], "fine");
}

#[test]
fn an_advisory_check_refuses_nothing_and_a_flaky_one_is_retried_and_reported() {
    let has_flaked = AtomicBool::new(false);
    let run = Project::pipeline()
        .settings(
            "checks = [
                { command = 'false', advisory = true },
                { name = 'net', command = 'net', retries = 2 },
            ]",
        )
        .on_check(move |check, files| {
            let has_work = files.contains_key("hello.txt");
            if check.advisory || (has_work && !has_flaked.swap(true, Ordering::Relaxed)) {
                return Err("no".to_owned());
            }
            Ok(())
        })
        .run_to(Success);
    assert_eq!(run.attempts("development"), 1);
    assert_has(&run.remarks(), "Advisory, and failing: `false`.");
    let receipt = run.receipt();
    assert!(receipt.verified);
    let net = &receipt.checks[1];
    assert!(net.flaky);
    assert_eq!([net.runs, net.failures], [3, 1]);
}

#[test]
fn a_slow_check_runs_only_at_the_finish_and_its_failure_reaches_the_agent() {
    let fix_when_told = |agent: &Agent<'_>| {
        agent.write(&format!("{}.txt", agent.story()), "");
        if agent.prompt().contains("the output of test -e fixed") {
            agent.write("fixed", "");
        }
        agent.claim();
    };
    let pipeline = Project::pipeline().flags(|flags| flags.cycles = Some(3));
    for (project, phase) in [
        (Project::looping(), "loop"),
        (Project::three_stories().iterations(3), "story"),
        (pipeline, "development"),
    ] {
        let run = project
            .settings("checks = [{ name = 'slow', command = 'test -e fixed', at_finish = true }]")
            .on(phase, fix_when_told)
            .run_to(Success);
        let receipt = run.receipt();
        assert!(receipt.verified, "{phase}");
        let slow = receipt.checks.iter().find(|check| check.name == "slow");
        assert!(slow.unwrap().runs <= 3, "{phase}");
    }
}

#[test]
fn a_phase_can_ask_for_failing_checks_or_for_none() {
    let phases = "entry_phase = 'red'

        [phases.red]
        role = 'execution'
        drain = 'job'
        checks = 'fail'
        transitions.on_success = 'free'

        [phases.free]
        role = 'execution'
        drain = 'job'
        checks = 'skip'
        transitions.on_success = 'development'";
    let run = Project::pipeline()
        .config(PIPELINE_FILE, phases)
        .check("test ! -e wanted || test -e hello.txt")
        .on("red", |agent| {
            if !agent.once("idle") {
                agent.write("wanted", "");
            }
        })
        .on("free", |agent| agent.write("free", ""))
        .run_to(Success);
    assert!(run.receipt().verified);
    assert_eq!([run.attempts("red"), run.attempts("free")], [2, 1]);
}
