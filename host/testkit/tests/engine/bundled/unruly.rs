//! Policies and routers that break a rule: the run stops, and names the plugin.

use ralph_model::RunResult::{Failure, Success};

use super::harness::{PIPELINE_FILE, Project, assert_has};

const AS_POLICY: &str = "policy = 'unruly'";
const AS_ROUTER: &str = "routers = ['unruly']";

/// Returns a pipeline in whose development phase `unruly` takes a role, and behaves so.
fn project(role: &str, behaviour: &str) -> Project {
    let phase = format!("[phases.development]\n{role}\nsettings.unruly.behaviour = '{behaviour}'");
    Project::pipeline().config(PIPELINE_FILE, &phase)
}

/// Asserts that the run stops with the message and commits nothing, and that it finishes once the
/// plugin is taken out. Returns the reason for which it stopped.
#[track_caller]
fn check(role: &str, behaviour: &str, message: &str) -> String {
    let mut run = project(role, behaviour)
        .check("test -e hello.txt")
        .on("development", |agent| {
            let is_for_unruly = agent.prompt().contains("Change something.");
            agent.write(
                if is_for_unruly {
                    "wrong.txt"
                } else {
                    "hello.txt"
                },
                "",
            );
        })
        .run_to(Failure);
    let reason = run.reason();
    assert_has(&reason, &format!("plugin `unruly` {message}"));
    assert_eq!(run.subjects(), [""; 0]);

    let without_unruly = Project::pipeline().check("test -e hello.txt");
    let (workflow, _) = without_unruly.compile().unwrap();
    assert_eq!(run.world.run_reloaded(workflow).unwrap().result, Success);
    assert_eq!(run.attempts("planning"), 1);
    assert!(run.committed().contains(&"hello.txt".to_owned()));
    reason
}

#[test]
fn a_plugin_that_loops_for_ever_is_stopped() {
    check(
        AS_POLICY,
        "loop",
        "ran past its limit of 5 s of processor time",
    );
}

#[test]
fn a_plugin_that_waits_or_calls_without_end_is_stopped() {
    check(AS_ROUTER, "sleep", "tried to sleep");
    check(
        AS_POLICY,
        "call-for-ever",
        "called the host more than 1000 times",
    );
    check(
        AS_POLICY,
        "ask-for-ever",
        "asked the agents more than 20 times",
    );
}

#[test]
fn a_plugin_that_floods_the_host_is_stopped() {
    check(
        AS_POLICY,
        "flood",
        "handed over more than its limit of 64 MiB",
    );
}

#[test]
fn a_trap_is_explained_by_what_the_plugin_has_printed() {
    for role in [AS_POLICY, AS_ROUTER] {
        assert_has(&check(role, "trap", "trapped: "), "on purpose");
    }
}

#[test]
fn a_router_cannot_choose_an_undeclared_edge() {
    let message = "chose the edge `shortcut`, but `development` declares only `success`";
    check(AS_ROUTER, "undeclared-edge", message);
}

#[test]
fn a_policy_cannot_commit_without_passing_the_checks() {
    let message = "tried to commit without passing the checks";
    check(AS_POLICY, "commit-unchecked", message);
}

#[test]
fn a_policy_cannot_go_beyond_its_grants() {
    let message = "used `run-checks`, which it was not granted";
    check(AS_POLICY, "ungranted-action", message);
}

#[test]
fn a_plugin_has_no_ambient_authority_and_cannot_declare_success() {
    let run = project(AS_POLICY, "look-around")
        .check("false")
        .run_to(Failure);
    assert_has(&run.reason(), "came to its end, but `false` fails");
    let found = "variables: 0, files: false, sockets: false, clock: Some(0ns)";
    assert_has(&run.summaries(), found);
}
