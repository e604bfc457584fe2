//! A policy that asks another chain, and reads the project's files.

use ralph_model::RunResult::{Failure, Stopped, Success};
use ralph_model::Step;
use ralph_testkit::Fault;

use super::harness::{Agent, PIPELINE_FILE, Project, assert_has, assert_lacks};

const CHAINS: &str = "agent_chains.development = 'claude/own'\n\
    agent_chains.second = { agents = ['claude/a', 'claude/b'], max_retries = 0 }";

/// Returns a pipeline whose development policy asks its agent, has `chain` judge `hello.txt`, and
/// refuses the first answer with that verdict.
fn project(chain: &str) -> Project {
    let phase = format!(
        "[phases.development]\npolicy = 'unruly'\n\
         settings.unruly = {{ behaviour = 'second-opinion', chain = '{chain}' }}"
    );
    let project = Project::pipeline().config(PIPELINE_FILE, &phase);
    project.settings(CHAINS).on("development", play)
}

/// Plays all three agents. `a` fails, and `b` edits a file and the artifact before it answers.
fn play(agent: &Agent<'_>) {
    match agent.request.agent.model.as_deref() {
        Some("a") => agent.fail("it broke"),
        Some("b") => {
            agent.write("hello.txt", "spoilt");
            agent.write(".agent/artifacts/development_result.json", "spoilt");
            agent.answer("Say more.", 2.0);
        }
        _ => {
            agent.write("hello.txt", "hello");
            agent.answer("Done.", 1.0);
        }
    }
}

#[test]
fn a_second_opinion_leaves_the_files_the_artifact_and_the_session_alone() {
    let run = project("second").run_to(Success);
    let mut requests = run.requests();
    requests.retain(|it| {
        it.env
            .contains(&("RALPH_PHASE".into(), "development".into()))
    });
    let [first, failed, second, again] = &requests[..] else {
        panic!("{requests:#?}");
    };
    let models = [first, failed, second, again].map(|it| it.agent.model.as_deref().unwrap());
    assert_eq!(models, ["own", "a", "b", "own"]);
    assert_eq!(
        run.prompts_where("RALPH_CHAIN", "second"),
        ["Judge: hello"; 2]
    );
    assert!(!second.may_edit && second.artifact.is_none() && second.session.is_none());
    assert_eq!(again.session.as_deref(), Some("s"));
    assert_has(&again.prompt, "Say more.");
    assert_has(&run.summaries(), "artifact kept: true, file: hello");
    assert_has(
        &run.remarks(),
        "edited by the chain `second`, which may not edit",
    );
    let usage = run.receipt().usage;
    assert!(usage.iter().any(|it| it.model.as_deref() == Some("b")));
    let mut answers = run.steps();
    answers.retain(|it| matches!(it, Step::CallAnswered { name, .. } if name == "read-file"));
    assert_lacks(&format!("{answers:?}"), "hello");
}

#[test]
fn a_crash_anywhere_in_it_repeats_no_finished_attempt() {
    let undisturbed = project("second").run_to(Success);
    let steps = undisturbed.steps();
    let is_call =
        |step: &Step, call| matches!(step, Step::CallAnswered { name, .. } if name == call);
    let place = |call| steps.iter().position(|it| is_call(it, call)).unwrap();
    for index in place("read-file")..=place("ask-chain") + 1 {
        let run = project("second").prepare();
        run.world.fail_at(index as u64 + 1, Fault::ALL[0]);
        run.world.run().unwrap_err();
        run.run_to(Success);
        assert_eq!(run.summaries(), undisturbed.summaries(), "at {index}");
        assert_eq!(run.failures(), undisturbed.failures(), "at {index}");
        assert_eq!(run.count(|it| matches!(it, Step::ChainAsked { .. })), 1);
        assert_has(&run.prompt("development"), "Your answer was not accepted.");
    }
}

#[test]
fn its_cost_counts_against_the_budget() {
    let run = project("second").max_cost(2.5).run_to(Stopped);
    assert_eq!(run.values_of("RALPH_CHAIN").last().unwrap(), "second");
}

#[test]
fn an_unknown_chain_stops_the_run_and_the_known_ones_are_named() {
    let reason = project("secnod").run_to(Failure).reason();
    assert_has(&reason, "plugin `unruly` asked the chain `secnod`");
    assert_has(&reason, "`development`");
    assert_has(&reason, "`second`");
}

#[test]
fn its_agents_are_among_those_that_are_looked_at_before_the_run() {
    let (workflow, warnings) = project("second").compile().unwrap();
    assert!(workflow.agents().any(|it| it.id() == "claude/b"));
    assert_lacks(&warnings.concat(), "uses the chain");

    let missing = format!("{CHAINS}\nagent_chains.third = 'codex'");
    let error = project("third").settings(&missing).compile().unwrap_err();
    assert_has(&error.message, "`codex` is not installed");
    let (_, warnings) = project("second").settings(&missing).compile().unwrap();
    assert_has(&warnings.concat(), "the chain `third` cannot be asked");

    let (workflow, _) = Project::pipeline().settings(CHAINS).compile().unwrap();
    assert!(workflow.agents().all(|it| it.id() != "claude/b"));
}

#[test]
fn no_path_leads_out_of_the_project() {
    let phase =
        "[phases.development]\npolicy = 'unruly'\nsettings.unruly.behaviour = 'read-outside'";
    let run = Project::pipeline().config(PIPELINE_FILE, phase).prepare();
    run.world.run().unwrap();
    for path in ["../notes.txt", "/project/notes.txt"] {
        let refusal = format!("`{path}` cannot be read: a path is from the project");
        assert_has(&run.summaries(), &refusal);
    }
}
