//! Loops: what completes one, and what uses up its iterations.

use ralph_config::Mode;
use ralph_model::RunResult::{Stopped, Success};

use super::harness::Project;

#[test]
fn only_a_signal_on_a_line_of_its_own_completes() {
    Project::looping()
        .task("Finish with\nRALPH_COMPLETE\n")
        .iterations(1)
        .on("loop", |agent| {
            agent.print(agent.prompt());
            agent.print("I will not say RALPH_COMPLETE yet");
        })
        .run_to(Stopped);
}

#[test]
fn a_claim_needs_the_checks_and_commits_only_when_asked() {
    for (commit, subjects) in [(false, &[][..]), (true, &["Greet (iteration 1)"])] {
        let run = Project::looping()
            .task("Greet")
            .file("draft.txt", "mine")
            .untrack("draft.txt")
            .check("test -e hello.txt")
            .flags(|flags| {
                if let Mode::Loop(flags) = &mut flags.mode {
                    flags.commit = commit;
                }
            })
            .on("loop", |agent| {
                if !agent.once("first") {
                    agent.write("hello.txt", "");
                }
                agent.claim();
            })
            .run_to(Success);
        assert_eq!(run.attempts("loop"), 2);
        assert_eq!(run.subjects(), subjects);
        assert!(run.uncommitted().contains(&"draft.txt".to_owned()));
        assert!(run.receipt().verified);
    }
}

#[test]
fn an_agent_that_fails_uses_up_an_iteration_whatever_it_claims() {
    let run = Project::looping()
        .iterations(4)
        .on("loop", |agent| {
            agent.claim();
            agent.exit_with(1);
        })
        .run_to(Stopped);
    assert_eq!(run.attempts("loop"), 4);
    assert!(run.reason().contains("4 iterations"), "{}", run.reason());
}

#[test]
fn an_outage_uses_up_no_iteration() {
    let run = Project::looping()
        .iterations(1)
        .on("loop", |agent| {
            if agent.once("outage") {
                agent.print("ECONNRESET");
                agent.exit_with(1);
            } else {
                agent.claim();
            }
        })
        .run_to(Success);
    assert_eq!(run.attempts("loop"), 2);
}
